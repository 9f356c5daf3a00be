"""
Which rows are unusual?
=======================

Those of low density. Here the model sees benign tumours only, from scikit-learn's Wisconsin breast
cancer data (Wolberg, Street and Mangasarian), and malignant ones are the anomalies to find.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from skstructest import BlockSteinDensity
from skstructest.plotting import DensityDisplay

X, benign = load_breast_cancer(return_X_y=True, as_frame=True)
X = X[["worst radius", "worst concave points"]]
X_train, X_test, benign_train, benign_test = train_test_split(X, benign == 1, random_state=0)
normal = X_train[benign_train]

# %%
# The density ranks the rows about as well as an isolation forest does.

model = BlockSteinDensity().fit(normal)
for detector in (model, IsolationForest(random_state=0).fit(normal)):
    area = roc_auc_score(benign_test, detector.score_samples(X_test))
    print(f"{type(detector).__name__}: area under the ROC curve {area:.3f}")

# %%
# Unlike the forest, it can draw new rows. They turn a rate of false alarms into a threshold, with
# no rows set aside. The rate on new data is only as right as the density, so check it.

draws = pd.DataFrame(model.sample(5000, random_state=0), columns=X.columns)
threshold = np.quantile(model.score_samples(draws), 0.05)
flagged = model.score_samples(X_test) < threshold
print(f"Flagged {flagged[benign_test].mean():.0%} of new benign tumours, aiming at 5%,")
print(f"and {flagged[~benign_test].mean():.0%} of malignant ones.")

ax = DensityDisplay.from_estimator(model, normal, limits=[(6, 34), (-0.02, 0.3)], data=False).ax_
ax.plot(*X_test[benign_test].T.values, ".", color="0.2", markersize=4, label="new, benign")
ax.plot(*X_test[~benign_test].T.values, ".", color="C3", label="new, malignant")
ax.plot(*X_test[flagged].T.values, "o", color="C1", fillstyle="none", markersize=8, label="flagged")
ax.legend(loc="lower right")
plt.show()
