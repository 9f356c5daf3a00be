import pandas as pd
import pytest
from joblib import parallel_config
from sklearn.linear_model import LinearRegression
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from skstructest.datasets import make_multi_index, make_single_index
from skstructest.oracles import (
    compare_with_oracle,
    kernel_oracle_risk,
    kernel_risk,
    mean_log_density,
)


@pytest.mark.parametrize("truth", ["claw", "cauchy", "unbounded"])
def test_simulated_risks_match_exact_ones(truth):
    kernel, oracle = compare_with_oracle({"wide": KernelDensity()}, truth, [40], n_repeats=8)
    assert kernel["risk"] == pytest.approx(kernel_risk(truth, 40, 1), abs=3 * kernel["risk_se"])
    assert oracle["risk"] == pytest.approx(kernel_oracle_risk(truth, 40), abs=3 * oracle["risk_se"])
    assert kernel["ratio"] == pytest.approx(kernel["risk"] / oracle["risk"])
    assert (oracle["ratio"], oracle["ratio_se"]) == (1, 0)


def test_a_scaler_changes_no_risk():
    scaled = {"scaled": make_pipeline(StandardScaler(), GaussianMixture(reg_covar=0))}
    plain = GaussianMixture(reg_covar=0)
    row, _ = compare_with_oracle(scaled, "outlier", [50], oracle=plain, n_repeats=2)
    assert row["ratio"] == pytest.approx(1)


def test_regressors():
    _, _, truth = make_single_index(link="linear", noise=0.5, random_state=0)
    rows = compare_with_oracle({"line": LinearRegression()}, truth, [50, 100], n_repeats=10)
    table = pd.DataFrame(rows).set_index(["estimator", "n"])
    for n in (50, 100):
        line = table.loc["line", n]
        assert line.risk == pytest.approx(0.25 * 6 / (n - 7), abs=3 * line.risk_se)
        assert line.ratio > 1


def test_results_do_not_depend_on_the_workers_and_progress_shows(capsys):
    def run(**options):
        mixture = {"mixture": GaussianMixture(3)}
        return compare_with_oracle(mixture, "claw", [30, 60], n_repeats=2, **options)

    serial = run(verbose=0)
    assert not capsys.readouterr().err
    with parallel_config(backend="threading"):
        assert run(n_jobs=2) == serial
    assert "4 out of" in capsys.readouterr().err


def test_refusals():
    with pytest.raises(ValueError, match="pass `oracle`"):
        compare_with_oracle({}, make_multi_index()[2])
    with pytest.raises(ValueError, match="dict"):
        compare_with_oracle([KernelDensity()], "claw")
    with pytest.raises(ValueError, match="n_repeats"):
        compare_with_oracle({}, "claw", n_repeats=1)


def test_a_searchs_splitter_and_candidates_are_seeded_in_a_copy():
    splitter, mixture = ShuffleSplit(1), GaussianMixture(4, init_params="random")
    candidates = {"model": [mixture, *(KernelDensity(bandwidth=h) for h in (0.2, 0.3, 0.4, 0.5))]}
    search = GridSearchCV(
        Pipeline([("model", KernelDensity())]), candidates, scoring=mean_log_density, cv=splitter
    )
    first, second = (
        compare_with_oracle({"search": search}, "claw", [100], n_repeats=4, verbose=0)
        for _ in range(2)
    )
    assert first == second
    assert splitter.random_state is mixture.random_state is None
