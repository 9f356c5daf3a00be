"""Fit both estimators to real data, print held-out scores, and save quickstart.png.

The data ship with scikit-learn: the Wisconsin breast cancer measurements (Wolberg, Street and
Mangasarian) and the diabetes study (Efron, Hastie, Johnstone and Tibshirani).
"""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.neighbors import KernelDensity

from skstructest import BlockSteinDensity, SingleIndexLepskiRegressor
from skstructest.oracles import mean_log_density
from skstructest.plotting import DensityDisplay, LinkDisplay

folds = KFold(5, shuffle=True, random_state=0)


def report(task, models, X, y=None, scoring=None):
    print(f"  {task}")
    for name, model in models.items():
        score = cross_val_score(model, X, y, cv=folds, scoring=scoring).mean()
        print(f"    {name:<36}{score:7.3f}")


cancer = load_breast_cancer()
area = cancer.data[:, cancer.feature_names == "worst area"]
measurements, malignant = cancer.data[:, :10], 1 - cancer.target

# The bandwidth is searched afresh inside each training fold, by the score that is reported.
bandwidths = {"bandwidth": area.std() * np.geomspace(0.05, 0.6, 8)}
searched = GridSearchCV(KernelDensity(), bandwidths, scoring=mean_log_density, cv=folds)
densities = {
    "BlockSteinDensity": BlockSteinDensity(),
    "KernelDensity, searched bandwidth": searched,
}
regressors = {
    "SingleIndexLepskiRegressor": SingleIndexLepskiRegressor(),
    "LinearRegression": LinearRegression(),
}

print("Held-out log density per row (higher is better)")
report("Breast cancer: area of the largest nuclei", densities, area, scoring=mean_log_density)
print("Held-out R^2 (higher is better)")
report("Breast cancer: malignancy, where the link bends", regressors, measurements, malignant)
report("Diabetes: progression, where a line is enough", regressors, *load_diabetes(return_X_y=True))

# A figure made without pyplot never opens a window.
figure = Figure(figsize=(11, 4), layout="constrained")
left, right = figure.subplots(1, 2)
density = BlockSteinDensity().fit(area)
DensityDisplay.from_estimator(density, area, ax=left, name="BlockSteinDensity", lw=2, zorder=3)
DensityDisplay.from_estimator(
    searched.fit(area), area, ax=left, name="KernelDensity, searched bandwidth", data=False, lw=1.2
)
left.set(title="A density, with nothing to tune", xlabel="area of the largest nuclei")

regressor = SingleIndexLepskiRegressor().fit(measurements, malignant)
LinkDisplay.from_estimator(regressor, measurements, malignant, kind="mean", ax=right)
right.set(title="One index and its link", xlabel="index of ten measurements", ylabel="malignant")
figure.savefig("quickstart.png", dpi=120)
print("Saved quickstart.png")
