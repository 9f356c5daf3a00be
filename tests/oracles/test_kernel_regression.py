import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.utils import check_array
from sklearn.utils.estimator_checks import parametrize_with_checks

from skstructest.datasets import make_single_index
from skstructest.oracles import CrossValidatedKernelRegressor, KernelOracleRegressor

X, y, truth = make_single_index(200, 3, link="cusp", noise=0.2, random_state=0)
fresh = 0.6 * truth.sample(100, 1)[0]


class AnyWidthOracle(KernelOracleRegressor):
    """The common checks vary the width, which a true index cannot follow; this one does."""

    def fit(self, X, y):
        try:
            self.index = np.linalg.lstsq(check_array(X), check_array(y, ensure_2d=False))[0].ravel()
        except (ValueError, TypeError):
            self.index = None
        try:
            return super().fit(X, y)
        finally:
            self.index = None


@pytest.mark.filterwarnings("ignore:The data do not follow")
@parametrize_with_checks(
    [CrossValidatedKernelRegressor(), AnyWidthOracle(link="linear", bandwidth="pointwise")]
)
def test_common_checks(estimator, check):
    check(estimator)


def smoother_row(u, at, h, degree):
    """The weights of a local polynomial fit, by least squares."""
    roots = np.exp(-(((u - at) / h) ** 2) / 4)
    return np.linalg.pinv(np.vander(u - at, degree + 1) * roots[:, None])[-1] * roots


def exact_error(at, h, degree, noise):
    row = smoother_row(X @ truth.index, at @ truth.index, h, degree)
    return (row @ truth.predict(X) - truth.predict([at])[0]) ** 2 + noise**2 * row @ row


@pytest.mark.parametrize("degree", [0, 1])
def test_the_oracle_against_plain_loops(degree):
    model = KernelOracleRegressor(truth.index, "cusp", degree=degree).fit(X, y)
    rows = [
        smoother_row(X @ truth.index, at, model.bandwidth_, degree) for at in fresh @ truth.index
    ]
    assert_allclose(model.predict(fresh), np.array(rows) @ y, atol=1e-8)
    risks = [
        sum(exact_error(at, model.bandwidth_ * factor, degree, model.noise_) for at in X)
        for factor in (1 / 1.2, 1, 1.2)
    ]
    assert np.argmin(risks) == 1


def test_the_pointwise_oracle_is_never_worse_and_narrows_at_a_cusp():
    model = KernelOracleRegressor(truth.index, "cusp", bandwidth="pointwise").fit(X, y)
    for at, h in zip(fresh[:20], model.local_bandwidth(fresh[:20]), strict=True):
        overall = exact_error(at, model.bandwidth_, 1, model.noise_)
        assert exact_error(at, h, 1, model.noise_) <= overall + 1e-12
    at_cusp, away = model.local_bandwidth([0 * truth.index, truth.index])
    assert at_cusp < model.bandwidth_ < away


def test_the_bandwidth_minimises_the_leave_one_out_error():
    model = CrossValidatedKernelRegressor().fit(X, y)
    u = X @ model.index_

    def error(h):
        rows = np.argsort(u)[4:-4]  # 2% is trimmed at each end.
        fits = [smoother_row(np.delete(u, i), u[i], h, 1) @ np.delete(y, i) for i in rows]
        return np.mean((y[rows] - fits) ** 2)

    assert error(model.bandwidth_) < min(error(model.bandwidth_ * k) for k in (1 / 1.5, 1.5))


@pytest.mark.parametrize("link", ["linear", "sine", "square", "step"])
def test_cross_validation_finds_the_direction(link):
    X, y, truth = make_single_index(400, 6, link=link, random_state=3)
    assert abs(CrossValidatedKernelRegressor().fit(X, y).index_ @ truth.index) > 0.995


def test_units_copies_and_useless_columns_change_little():
    def predict(X, y, at):
        return CrossValidatedKernelRegressor().fit(X, y).predict(at)

    def moved(X):
        return X * [1e-8, 1, 1e5] + [0, 1e6, 0]

    def padded(X):
        return np.c_[X, X[:, 0], np.ones(len(X))]

    plain = predict(X, y, fresh)
    assert_allclose(predict(moved(X), 1e200 * y, moved(fresh)) / 1e200, plain, atol=1e-4)
    assert_allclose(predict(np.tile(X, (3, 1)), np.tile(y, 3), fresh), plain, atol=1e-6)
    assert_allclose(predict(padded(X), y, padded(fresh)), plain, atol=0.05)
    assert_allclose(predict(np.r_[X, [[99999, 0, 0]]], np.r_[y, 0], fresh), plain, atol=0.1)


def test_misuse():
    with pytest.warns(UserWarning, match="remove any scaler"):
        KernelOracleRegressor(truth.index, "cusp").fit(9 * X, y)
    for model, message in [
        (KernelOracleRegressor(), "true link"),
        (KernelOracleRegressor([1, 0], "cusp"), "3 columns"),
        (KernelOracleRegressor(truth.index, lambda u: 1), "as many finite"),
        (KernelOracleRegressor(truth.index, "cusp", bandwidth=0.1), "bandwidth must be"),
        (CrossValidatedKernelRegressor(degree=2), "degree"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, y)
