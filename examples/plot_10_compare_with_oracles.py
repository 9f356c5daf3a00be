"""
How close is the density to the best possible kernel?
=====================================================

With simulated data the truth is known, and so is the kernel estimator's best bandwidth. That
oracle can enter a ``GridSearchCV`` like any other candidate. The truth here is the "claw" of
Marron and Wand (1992): five narrow peaks on a broad one.
"""

import matplotlib.pyplot as plt
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import Pipeline

from skstructest import BlockSteinDensity
from skstructest.datasets import DENSITIES
from skstructest.oracles import CrossValidatedKernelDensity, KernelOracleDensity, mean_log_density
from skstructest.plotting import RiskDisplay, SpectrumDisplay

truth = DENSITIES["claw"]
X = truth.sample(1000, random_state=0)
candidates = {
    "Stein, default": BlockSteinDensity(),
    "Stein, classic": BlockSteinDensity(method="classic"),
    "cross-validated kernel": CrossValidatedKernelDensity(),
    "kernel oracle": KernelOracleDensity(truth),
    "Scott's rule": KernelDensity(bandwidth="scott"),
    "three normals": GaussianMixture(3, random_state=0),
}

# %%
# Pass a scorer, because the estimators' own scores are on different scales.

search = GridSearchCV(
    Pipeline([("model", BlockSteinDensity())]),
    {"model": list(candidates.values())},
    scoring=mean_log_density,
    cv=3,
).fit(X)
for name, score in zip(candidates, search.cv_results_["mean_test_score"], strict=True):
    print(f"{name:<24} held-out log density {score:.3f}")

# %%
# One sample decides little. ``RiskDisplay`` repeats the fit on fresh samples, and measures the
# integrated squared error from the truth. Stein's rule trails the oracle on few rows and passes it
# on many, since it is not tied to one kernel and one bandwidth.

rivals = {name: candidates[name] for name in ("Stein, default", "cross-validated kernel")}
_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
risks = RiskDisplay.from_estimator(rivals, truth, [100, 500, 2500], n_repeats=8, verbose=0, ax=left)
risks.plot(right, relative=True)
plt.show()

# %%
# Stein's rule needs no truth because it knows the level of the noise. It keeps the blocks of
# frequencies that stand above that floor, such as the bump that the claw's peaks make near 12.

SpectrumDisplay.from_estimator(BlockSteinDensity(method="classic").fit(X))
plt.show()
