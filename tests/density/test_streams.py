import pickle
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from skstructest import BlockSteinDensity
from skstructest.datasets import DENSITIES
from skstructest.density.univariate.curve import UNBOUNDED
from skstructest.density.univariate.fit import fit_tally
from skstructest.density.univariate.tally import merge, tally_rows

truth = DENSITIES["claw"]
X = truth.sample(60_000, 3)
rng = np.random.default_rng(3)
grid = np.linspace(-4, 4, 4001)[:, None]

STREAMS = {
    "shuffled": X,
    "sorted": np.sort(X, axis=0),
    "drifting": X[np.argsort(X[:, 0] + rng.normal(size=len(X)))],
    "late outlier": np.r_[X, [[1e12]]],
    "rounded": X.round(2),
    "finely rounded": X.round(3),
    "partly rounded": np.where(rng.random(X.shape) < 0.6, X.round(2), X),
}


def error(model):
    return np.mean((model.pdf(grid) - truth.pdf(grid[:, 0])) ** 2)


def stream(chunks, model=None):
    return reduce(
        lambda model, chunk: model.partial_fit(chunk), chunks, model or BlockSteinDensity()
    )


@pytest.mark.parametrize("name", STREAMS)
def test_chunks_and_shards_are_as_accurate_as_one_fit(name):
    chunks = np.array_split(STREAMS[name], 12)
    merged = stream(chunks[:3]).merge(BlockSteinDensity().fit(np.concatenate(chunks[3:])))
    limit = 1.1 * error(BlockSteinDensity().fit(STREAMS[name]))
    assert error(stream(chunks)) < limit
    assert error(merged) < limit


def test_a_short_stream_equals_one_fit_even_row_by_row():
    whole = BlockSteinDensity().fit(X[:25])
    assert_allclose(stream(X[:25, None]).score_samples(grid), whole.score_samples(grid), atol=1e-9)


def test_weights_count_across_chunks():
    model = BlockSteinDensity().partial_fit(X[:9000], sample_weight=np.full(9000, 0.3))
    model.partial_fit(X[9000:12000] + 20, sample_weight=np.full(3000, 2.7))
    assert model.cdf([[10]]) == pytest.approx(0.25, abs=1e-3)


def test_a_heap_survives_the_stream():
    model = stream(np.array_split(np.where(rng.random(X.shape) < 0.4, 0.25, X), 6))
    assert_allclose(model.pdf([[0], [0.5]]), 0.6 * truth.pdf([0, 0.5]), rtol=0.06)


def test_a_saved_stream_resumes_and_stays_small():
    chunks = np.array_split(X, 6)
    resumed = stream(chunks[3:], pickle.loads(pickle.dumps(stream(chunks[:3]))))
    assert_array_equal(resumed.score_samples(grid), stream(chunks).score_samples(grid))
    assert len(pickle.dumps(resumed)) < 250_000


@pytest.mark.parametrize(
    "chunk", [[[np.inf]], [[1.0, 2.0]], [[-99.0]], [[1e305]], np.empty((0, 1))]
)
def test_a_refused_chunk_changes_nothing(chunk):
    model = BlockSteinDensity(bounds=(-9, None)).partial_fit(X[:500])
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=r"infinity|features|bounds|beyond|0 sample"):
        model.partial_fit(chunk)
    assert pickle.dumps(model) == before


def test_merging_leaves_the_other_model_alone():
    first, second = BlockSteinDensity().fit(X[:5000]), BlockSteinDensity().fit(X[5000:9000])
    before = pickle.dumps(second)
    assert first.merge(second) is first
    assert pickle.dumps(second) == before


def test_streams_are_unavailable_or_say_why():
    joint = BlockSteinDensity().fit(X[:40].reshape(20, 2))
    for model in (joint, BlockSteinDensity(bandwidth=1), BlockSteinDensity(method="classic")):
        assert not hasattr(model, "partial_fit")
        assert not hasattr(model, "merge")
    with pytest.raises(ValueError, match="one column"):
        BlockSteinDensity().partial_fit([[0, 1]])
    model = BlockSteinDensity().fit(pd.DataFrame({"age": X[:50, 0]}))
    for other, message in [
        (joint, "one column"),
        (BlockSteinDensity(), "fitted"),
        (BlockSteinDensity(bounds=(-9, 9)).fit(X[:50]), "bounds"),
        (BlockSteinDensity().fit(pd.DataFrame({"pay": X[:50, 0]})), "two columns"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.merge(other)
    with pytest.raises(ValueError, match="mid-stream"):
        model.set_params(bounds=(-9, 9)).partial_fit(pd.DataFrame({"age": [0]}))


def test_many_small_chunks_do_not_blur_fine_detail():
    comb = DENSITIES["smooth_comb"]
    x = comb.sample(500_000, 0)[:, 0]
    tallies = reduce(merge, map(tally_rows, np.split(x, 100))), tally_rows(x)
    fits = [np.exp(fit_tally(tally, UNBOUNDED).log_pdf(grid[:, 0])) for tally in tallies]
    streamed, whole = np.mean((fits - comb.pdf(grid[:, 0])) ** 2, axis=1)
    assert streamed < 1.1 * whole


def test_weighted_chunks_are_as_accurate_as_one_fit():
    weights, model = np.random.default_rng(0).lognormal(size=len(X)), BlockSteinDensity()
    for rows in np.split(np.arange(len(X)), [10, 500, 30_000, 31_000]):
        model.partial_fit(X[rows], sample_weight=weights[rows])
    assert error(model) < 1.1 * error(BlockSteinDensity().fit(X, sample_weight=weights))


def test_gaps_are_skipped_even_if_they_fill_a_chunk():
    model = stream([np.r_[X[:500], [[np.nan]]], [[np.nan]]])
    assert_array_equal(model.pdf(grid), stream([X[:500]]).pdf(grid))
    with pytest.raises(ValueError, match="only gaps"):
        stream([[[np.nan]]])


def test_short_chunks_do_not_turn_survey_weights_into_counts():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=(1500, 1)).round(2), rng.integers(1, 50, 1500)
    model, at = BlockSteinDensity(), np.linspace(-3, 3, 601)
    for rows in np.split(np.arange(1500), 100):
        model.partial_fit(x[rows], sample_weight=weights[rows])
    assert_allclose(model.pdf(at), stats.norm.pdf(at), atol=0.04)
    assert len(model.modes()) == 1


def test_a_stream_of_frequency_tables_is_its_rows():
    x = np.random.default_rng(0).poisson(4, size=(5, 400))
    model, at = BlockSteinDensity(), np.arange(12)
    for values, counts in (np.unique(chunk, return_counts=True) for chunk in x):
        model.partial_fit(values[:, None], sample_weight=counts)
    assert_allclose(model.pdf(at), BlockSteinDensity().fit(x.reshape(-1, 1)).pdf(at), rtol=1e-6)
