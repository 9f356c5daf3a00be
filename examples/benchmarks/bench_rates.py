"""Error at a point of known smoothness, beside the rate of Theorem 1 of Serdyukova's note."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.base import clone

from skstructest.regression import SingleIndexLepskiRegressor

SMOOTHNESS = (0.5, 1.0, 2.0)
SIZES = (300, 3_000, 30_000)
REPEATS, NOISE, SIDE = 12, 0.3, 3
METHODS = {
    "Global": SingleIndexLepskiRegressor(),
    "Pointwise, the note's": SingleIndexLepskiRegressor("pointwise", design_density=SIDE**-2),
}


def rate(n, smoothness):
    return (np.log(n) / n) ** (smoothness / (2 * smoothness + 1))


def link(u, smoothness):
    """Bounded, zero at the origin, and like |u| to the given power there."""
    return np.minimum(np.abs(u), 0.5) ** smoothness / 0.5**smoothness


def errors_at_origin(n, smoothness, seed):
    rng = np.random.default_rng([n, seed, 7])
    X, angle = rng.uniform(-SIDE / 2, SIDE / 2, (n, 2)), rng.uniform(0, np.pi)
    y = link(X @ [np.cos(angle), np.sin(angle)], smoothness) + NOISE * rng.normal(size=n)
    models = [clone(model) for model in METHODS.values()]
    # The theorem's form of threshold, sqrt(log n) standard errors, with our constant.
    models[-1].set_params(threshold=1.2 * SIDE * NOISE * np.sqrt(np.log(n)))
    return [model.fit(X, y).predict([[0.0, 0.0]])[0] for model in models]


def measure():
    rows = []
    for smoothness in SMOOTHNESS:
        errors = [[errors_at_origin(n, smoothness, s) for s in range(REPEATS)] for n in SIZES]
        risks = np.sqrt(np.mean(np.square(errors), axis=1))
        rates = rate(np.array(SIZES), smoothness)
        for name, risk in zip(METHODS, risks.T, strict=True):
            ratios = {f"n = {n:,}": ratio for n, ratio in zip(SIZES, risk / rates, strict=True)}
            slope = np.polyfit(np.log(rates), np.log(risk), 1)[0]
            rows.append({"β": f"{smoothness:g}", "Method": name, **ratios, "Slope": slope})
    return {"regression_rates": rows}


def draw(tables):
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    for panel, smoothness in zip(figure.subplots(1, 3, sharey=True), SMOOTHNESS, strict=True):
        rates = rate(np.array(SIZES), smoothness)
        for row in tables["regression_rates"]:
            if float(row["β"]) == smoothness:
                ratios = [row[f"n = {n:,}"] for n in SIZES]
                panel.loglog(SIZES, rates * ratios, "o-", label=row["Method"])
        panel.loglog(SIZES, rates, "k--", label=r"$(\log n / n)^{\beta / (2\beta + 1)}$")
        panel.set(title=f"β = {smoothness:g}", xlabel="n")
    figure.axes[0].set_ylabel("Root mean squared error at the point")
    figure.axes[0].legend(fontsize="small")
    return {"regression_rates": figure}
