"""Explanations: their sums, their errors, and their frames."""

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skstructest as sk


def table(seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(5, 1, 300), "b": rng.normal(0, 3, 300)}, 7 * np.arange(300))
    X["kind"] = rng.choice(list("pqr"), 300)
    return X, 2 * X.a - X.b / 2 + (X.kind == "q") + rng.normal(size=300)


def test_a_single_index_is_explained_by_its_coefficients():
    X, y = table()
    model = sk.SingleIndexLepskiRegressor().fit(X, y)
    terms, numbers = model.explain(X), X[["a", "b"]]
    assert_allclose(terms[:, :2], (numbers - numbers.mean()) * model.index_[:2], atol=1e-12)
    assert_allclose(model.link(model.intercept_ + terms.sum(axis=1)), model.predict(X))
    assert not hasattr(sk.SingleIndexLepskiRegressor("pointwise"), "explain")


def test_a_single_indexs_errors_match_the_spread_over_new_noise():
    X, _ = table()
    mean, found = 2 * X.a - X.b / 2 + (X.kind == "q"), []
    for noise in np.random.default_rng(1).normal(size=(30, 300)):
        model = sk.SingleIndexLepskiRegressor().fit(X, mean + noise)
        found.append(np.array(model.explain(X[:20], return_std=True)) / model.transform(X).std())
    terms, errors = np.swapaxes(found, 0, 1)
    assert_allclose(terms.std(axis=0).mean(axis=0), errors.mean(axis=(0, 1)), rtol=0.35)


@pytest.mark.parametrize("kind", [sk.SingleIndexLepskiClassifier, sk.AdditiveIndexLepskiClassifier])
def test_many_classes_have_a_column_for_each_term_and_class(kind):
    X, y = table()
    model = kind().fit(X, pd.qcut(y, 3, list("xyz")).astype(str))
    terms, frame = model.explain(X), model.explain(X, as_frame=True)
    assert_allclose(model.intercept_ + terms.sum(axis=1), model.transform(X), atol=1e-9)
    assert_array_equal(frame["b [z]"], terms[:, 1, 2])


@pytest.mark.parametrize(
    "kind",
    [sk.SingleIndexLepskiRegressor, sk.AdditiveIndexLepskiRegressor, sk.BlockSteinOutlierDetector],
)
def test_a_frame_has_the_library_index_and_names_of_x(kind):
    X, y = table()
    model = kind().fit(X, y)
    assert model.explain(X, as_frame=True).index.equals(X.index)
    for rows in X, pl.from_pandas(X), pa.Table.from_pandas(X, preserve_index=False):
        frame = model.explain(rows, as_frame=True)
        assert type(frame) is type(rows)
        assert nw.from_native(frame).columns[:3] == ["a", "b", "kind"]
        assert_array_equal(nw.from_native(frame).to_numpy(), model.explain(X))
    numbers = X[["a", "b"]].to_numpy()
    assert kind().fit(numbers, y).explain(numbers, as_frame=True).columns[0] == "x0"


def test_a_column_named_like_another_term_is_not_lost():
    X, y = table()
    X = X.rename(columns={"a": "remainder"})
    model = sk.AdditiveIndexLepskiRegressor(remainder=True).fit(X, y)
    with pytest.raises(ValueError, match="named 'remainder'"):
        model.explain(X, as_frame=True)
