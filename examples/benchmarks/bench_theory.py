"""Rigollet's theorems as measured."""

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import sem

from skstructest import oracles
from skstructest.datasets import DENSITIES
from skstructest.density.classic.fit import invert, stein_weights, weakly_geometric_edges
from skstructest.density.classic.signed import centre_and_spread

# Samples of each size. The largest take most of the time.
REPEATS = {10**2: 100, 10**3: 40, 10**4: 12, 10**5: 8, 10**6: 10}
# The pole's loss varies little between samples, so fewer will do.
POLE_REPEATS = REPEATS | {10**5: 4, 10**6: 2}
# Each density with the smoothness of a Sobolev class that holds it. Those need more than 1/2.
SMOOTHNESS = {"gaussian": 2, "claw": 2, "laplace": 1, "unbounded": None}
KERNELS = {"Gaussian": "gaussian", "Fejér": "fejer", "Silverman": "silverman"}
SEED = 2005

# Cells that close in on zero, where the kink and the pole are.
NEAR = np.geomspace(1e-12, 0.05, 500)
EDGES = np.unique(np.r_[-NEAR, NEAR, np.sinh(np.linspace(-5, 5, 10_001))])
MIDDLES = (EDGES[1:] + EDGES[:-1]) / 2


def classic_loss(truth, n, repeat, **options):
    """The signed estimate's squared error, and its block edges. This skips the proper density."""
    x, masses = truth.sample(n, np.random.RandomState([SEED, n, repeat]))[:, 0], np.full(n, 1 / n)
    _, spread = centre_and_spread(x, masses)
    edges = weakly_geometric_edges(n, **options) / spread
    if n >= 10**6 and np.isfinite(truth.pdf(0)):
        # Rounding to half the shortest period is five times faster, and far below the noise.
        step = np.pi / edges[-1]
        x, counts = np.unique(np.round(x / step) * step, return_counts=True)
        masses = counts / n
    estimate = invert(x, masses, edges, stein_weights(x, masses, edges, n), MIDDLES)
    return (estimate - truth.pdf(MIDDLES)) ** 2 @ np.diff(EDGES), edges


def theorem_rows(name, n):
    truth, repeats = DENSITIES[name], (REPEATS if SMOOTHNESS[name] else POLE_REPEATS)[n]
    losses, edges = zip(*(classic_loss(truth, n, i) for i in range(repeats)), strict=True)
    risk, block = np.mean(losses), oracles.block_oracle_risk(truth, n, np.mean(edges, axis=0))
    ratios = {
        "Density": name,
        "n": n,
        "Samples": repeats,
        "Standard error, %": round(100 * sem(losses) / risk),
        "Block": risk / block,
        "Monotone": risk / oracles.monotone_oracle_risk(truth, n),
        **{key: risk / oracles.kernel_oracle_risk(truth, n, k) for key, k in KERNELS.items()},
        "Excess": n * (risk - block) / (len(edges[0]) - 1) / truth.squared_norm,
    }
    return ratios, risk


def pinsker_row(name, risks):
    smoothness = SMOOTHNESS[name]
    radius = oracles.sobolev_radius(name, smoothness)
    ratios = {
        f"n = {n:,}": risks[name, n] / oracles.pinsker_risk(n, smoothness, radius) for n in REPEATS
    }
    return {"Density": name, "β": smoothness, "Q": radius, **ratios}


def settings(n=1000):
    choices = {
        "Defaults": {},
        "Theorem 2.2's cut-off, n (log n)²": {"cutoff": n * np.log(n) ** 2},
        "Block parameter log n": {"block_parameter": np.log(n)},
        "Cut-off √n": {"cutoff": n**0.5},
    }

    def ratio(name, options):
        losses = [classic_loss(DENSITIES[name], n, i, **options)[0] for i in range(15)]
        return np.mean(losses) / oracles.kernel_oracle_risk(name, n)

    return [
        {"Setting": setting, **{name: ratio(name, options) for name in SMOOTHNESS}}
        for setting, options in choices.items()
    ]


def measure():
    results = {(name, n): theorem_rows(name, n) for name in SMOOTHNESS for n in REPEATS}
    risks = {key: risk for key, (_, risk) in results.items()}
    return {
        "classic_oracles": [ratios for ratios, _ in results.values()],
        "classic_pinsker": [pinsker_row(name, risks) for name in SMOOTHNESS if SMOOTHNESS[name]],
        "classic_settings": settings(),
    }


def draw(tables):
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    panels = figure.subplots(1, len(SMOOTHNESS), sharey=True)
    for axes, name in zip(panels, SMOOTHNESS, strict=True):
        rows = [row for row in tables["classic_oracles"] if row["Density"] == name]
        errors = np.array([row["Standard error, %"] / 100 for row in rows])
        for oracle in ("Block", "Monotone", *KERNELS):
            ratios = np.array([row[oracle] for row in rows])
            axes.errorbar(list(REPEATS), ratios, ratios * errors, marker=".", label=oracle)
        axes.axhline(1, color="black", linewidth=0.8)
        axes.set(xscale="log", yscale="log", title=name, xlabel="n")
    panels[0].set_ylabel("Classic risk / oracle's risk")
    panels[0].set_yticks([0.1, 0.3, 1, 3, 10], ["0.1", "0.3", "1", "3", "10"])
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right", title="Oracle")
    return {"classic_oracles": figure}
