"""Kernel estimators that know the truth, exact risks, and fair ways to compare fits."""

from skstructest.oracles._kernel_density import CrossValidatedKernelDensity, KernelOracleDensity
from skstructest.oracles._kernel_regression import (
    CrossValidatedKernelRegressor,
    KernelOracleRegressor,
)
from skstructest.oracles._law_scorers import (
    make_pinball_scorer,
    mean_log_likelihood,
    neg_crps,
    neg_pinball_loss,
)
from skstructest.oracles._rates import index_rate, pinsker_risk
from skstructest.oracles._risks import (
    block_oracle_risk,
    kernel_oracle_bandwidth,
    kernel_oracle_risk,
    kernel_risk,
    linear_oracle_risk,
    linear_risk,
    monotone_oracle_risk,
    sobolev_radius,
)
from skstructest.oracles._scorers import mean_log_density, neg_integrated_squared_error
from skstructest.oracles._simulation import compare_with_oracle
from skstructest.oracles._tables import TableComparison, compare_tables

__all__ = [
    "CrossValidatedKernelDensity",
    "CrossValidatedKernelRegressor",
    "KernelOracleDensity",
    "KernelOracleRegressor",
    "TableComparison",
    "block_oracle_risk",
    "compare_tables",
    "compare_with_oracle",
    "index_rate",
    "kernel_oracle_bandwidth",
    "kernel_oracle_risk",
    "kernel_risk",
    "linear_oracle_risk",
    "linear_risk",
    "make_pinball_scorer",
    "mean_log_density",
    "mean_log_likelihood",
    "monotone_oracle_risk",
    "neg_crps",
    "neg_integrated_squared_error",
    "neg_pinball_loss",
    "pinsker_risk",
    "sobolev_radius",
]
