"""Save a model of each kind, with its results: ``python tests/saved/make_fixture.py``.

Run it once, when a release introduces a format. A released format's fixture never changes.
"""

import gzip
import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd

import skstructest as sk
from skstructest import _saved, datasets, oracles
from skstructest._saved.records import BUILDERS, convert

HERE = Path(__file__).parent
ROW_METHODS = (
    "score_samples",
    "cdf",
    "signed_density",
    "predict",
    "predict_proba",
    "predict_interval",
    "decision_function",
    "transform",
    "explain",
    "suggest",
)


def as_fitted(model, rows):
    """Give rows the names that the model was fitted with. The fixtures hold no data frames."""
    names = getattr(model, "feature_names_in_", None)
    return rows if names is None else pd.DataFrame(rows, columns=names)


def replay(model, method, arguments, keywords=None):
    if method in ROW_METHODS:
        arguments = as_fitted(model, arguments[0]), *arguments[1:]
    member = getattr(model, method)
    result = member(*arguments, **keywords or {}) if callable(member) else member
    # As text, since a frame of mixed types cannot be compared to within a tolerance.
    return result.round(4).to_numpy().astype(str) if isinstance(result, pd.DataFrame) else result


def classes_in(saved):
    """Return the package's classes that a pickle names."""
    found = set()

    class Lister(pickle.Unpickler):
        def find_class(self, module, name):
            found.add(kind := super().find_class(module, name))
            return kind

    Lister(io.BytesIO(saved)).load()
    return {k for k in found if isinstance(k, type) and k.__module__.startswith("skstructest")}


def records_in(models):
    """Return the names of the records that hold the models' fits."""
    found = set()
    notes = {name: lambda name=name, /, **_: found.add(name) for name in BUILDERS}
    convert([model.__getstate__() for model in models], notes)
    return found


def recorded(model, rows, methods=ROW_METHODS):
    """Return a model, and its calls at the rows."""
    calls = [(method, (rows,)) for method in methods if hasattr(model, method)]
    if hasattr(model, "ppf"):
        calls.append(("ppf", (np.array([1e-6, 0.1, 0.5, 0.9, 1 - 1e-6]),)))
    if hasattr(model, "link_slope"):
        index = replay(model, "transform", (rows,))
        links = ("link", "link_slope", "link_bandwidth", "link_interval")
        calls += [(method, (index,)) for method in links if hasattr(model, method)]
    results = [(*call, replay(model, *call)) for call in calls]
    if hasattr(model, "summary"):
        results.append(("summary", (), dict(model.summary())))
    return model, results


def near_and_far(X):
    """Return some of the rows as they are, and again with their numbers ever further out."""
    near = pd.DataFrame(X)[:8]
    numbers = near.select_dtypes("number").astype(float)
    copies = [near, *(near.copy() for _ in range(3))]
    for copy, factor in zip(copies[1:], (1.1, -10, 1e4), strict=True):
        copy[numbers.columns] = factor * numbers
    cells = pd.concat(copies).to_numpy()
    return np.vectorize(plain_cell, otypes=[cells.dtype])(cells)


def plain_cell(cell):
    return cell.to_pydatetime() if isinstance(cell, pd.Timestamp) else cell


def problems():
    """Yield a name, an estimator and its data for each kind of fitted state."""
    rng = np.random.default_rng(0)
    a, b, c, noise = rng.normal(size=(4, 300))
    X, y = np.c_[a, 100 * b + 5, c], np.sin(2 * a) + b * c + 0.1 * noise
    spend = np.where(a < -0.5, 0, rng.lognormal(3, 1, 300))
    team = np.array(["ops", "sales", "legal"])[np.digitize(b + noise, [-1, 1])]
    staff = pd.DataFrame({"a": a, "b": np.where(c > 1, np.nan, b), "c": c, "team": team})
    ages = rng.normal(40, 12, (2000, 1))
    ages = np.where(rng.random((2000, 1)) < 0.5, ages.round(), 5 * (ages / 5).round())
    density = sk.BlockSteinDensity
    yield "atom and bound", density(bounds=(0, None)), spend[:, None]
    yield "two roundings", density(), ages
    yield "pooled stream", density(), rng.normal(size=(50_000, 1))
    yield "period", density(period=24), (3 * a[:, None]) % 24
    yield "classic", density(method="classic"), X[:60, :1]
    yield "one category", density(), staff[["team"]]
    yield "unmixed columns", density(), rng.exponential(size=(500, 2)) @ [[1, 0.6], [-0.7, 1]]
    yield "chained columns", density(), np.c_[a, a**2 + 0.2 * noise]
    yield "raw frame", density(), staff.assign(spend=spend, total=a + c, n=rng.poisson(2, 300))
    yield "one-hot columns", density(), np.c_[a, team[:, None] == np.unique(team)]
    yield "detector", sk.BlockSteinOutlierDetector(), staff
    yield "density classifier", sk.BlockSteinClassifier(), X, team
    yield "single index", sk.SingleIndexLepskiRegressor(), staff, y
    yield "counts", sk.SingleIndexLepskiRegressor(), X, rng.poisson(np.exp(a))
    yield "two indices", sk.MultiIndexLepskiRegressor(2), X, a * c + 0.1 * noise
    yield "two classes", sk.SingleIndexLepskiClassifier(), staff, y > 0
    yield "three classes", sk.SingleIndexLepskiClassifier(), X, team
    additive = sk.AdditiveIndexLepskiRegressor(periods={"a": 4}, linear_features=["c"])
    yield "additive, steered", additive, staff, y
    yield "additive", sk.AdditiveIndexLepskiRegressor(), staff, y + (a > 0)
    yield "additive classes", sk.AdditiveIndexLepskiClassifier(), X, team
    yield "imputer", sk.BlockSteinImputer(add_indicator=True), staff
    yield "remainder", sk.AdditiveIndexLepskiRegressor(remainder=True), staff, y + a * b * c
    yield "remainder of classes", sk.AdditiveIndexLepskiClassifier(remainder=True), X, team
    yield "amounts with zeros", sk.AdditiveIndexLepskiRegressor(link_function="log"), X, spend
    exposures = rng.uniform(0.5, 4, 300)
    rates = rng.poisson(exposures * np.exp(a / 2)) / exposures
    yield "exposures", sk.SingleIndexLepskiRegressor(), X, rates, exposures
    days = pd.DataFrame({"day": pd.bdate_range("2024-01-01", periods=300), "a": a})
    yield "dates", density(), days[["day"]]
    yield "dated rows", density(), days.assign(later=a + np.abs(b), team=team)
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=1500)})
    sales = days.day.dt.day_of_week - 9 * (days.day.dt.strftime("%m-%d") == "12-25")
    yield "cycles", sk.AdditiveIndexLepskiRegressor(), days, sales + rng.normal(size=1500)
    yield "shares", sk.AdditiveIndexLepskiRegressor(link_function="logit"), X, 1 / (1 + np.exp(y))
    pointwise = sk.SingleIndexLepskiRegressor("pointwise", n_directions=4)
    yield "pointwise", pointwise, X[:80, ::2], y[:80]
    published = sk.SingleIndexLepskiRegressor("pointwise", design_density=0.1)
    yield "pointwise, as published", published, X[:80, ::2], y[:80]
    for name in "gamma2", "bimodal":
        truth = datasets.DENSITIES[name]
        yield f"oracle of {name}", oracles.KernelOracleDensity(truth), truth.sample(50, 0)
    yield "validated density", oracles.CrossValidatedKernelDensity(), X[:50, :1]
    X, y, truth = datasets.make_single_index(100, 3, random_state=0)
    yield "oracle regressor", oracles.KernelOracleRegressor(truth.index, truth.link), X, y
    yield "validated regressor", oracles.CrossValidatedKernelRegressor(), X, y


def main():
    target = HERE / f"format_{_saved.FORMAT}.pickle.gz"
    saved = {name: recorded(model.fit(X, *y), near_and_far(X)) for name, model, X, *y in problems()}
    conditional = saved["raw frame"][0].conditional({"team": "ops"})
    saved["conditional"] = recorded(conditional, near_and_far(conditional.sample(8, 0)))
    # Older fixtures hold records that none of these fits makes. Their detectors cannot suggest.
    for path in sorted(set(HERE.glob("*.pickle.gz")) - {target}, reverse=True):
        for name, (model, calls) in pickle.loads(gzip.decompress(path.read_bytes())).items():
            if records_in([model]) - records_in(one for one, _ in saved.values()):
                saved[f"converted {name}"] = recorded(model, calls[0][1][0], ROW_METHODS[:-1])
    lacking = set(BUILDERS) - records_in(model for model, _ in saved.values())
    assert not lacking, lacking
    target.write_bytes(gzip.compress(pickle.dumps(saved, protocol=4), mtime=0))


if __name__ == "__main__":
    main()
