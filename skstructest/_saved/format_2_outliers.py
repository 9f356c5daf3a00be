"""The detector of release 0.2.0, which scored whole rows alone. Its pickles still score so."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils import gen_batches

from skstructest._saved.records import record
from skstructest._typing import Array
from skstructest.density.ensemble.encoding import Encoding
from skstructest.density.ensemble.folds import FoldedViews, as_columns, blank
from skstructest.density.ensemble.outliers import BATCH_ROWS
from skstructest.density.ensemble.views import Views
from skstructest.density.joint.smooth.mixture import Mixture, normalise


@record("0.2.0 outlier views")
@dataclass(frozen=True, eq=False)
class ClusteredViews(Views):
    """Today's two views, with one by clusters between them."""

    clusters: Mixture

    def log_pdfs(self, encoding: Encoding, columns: Array) -> Array:
        """Return each view's log density (rows) of the cells that each row has."""
        clustered = self.clusters.log_pdf(encoding.points(columns))
        return np.insert(super().log_pdfs(encoding, columns), 1, clustered, axis=0)


@record("0.2.0 outlier model")
@dataclass(frozen=True, eq=False)
class RowModel:
    """The folds, what each column usually adds to each view, and each view's centre and unit."""

    folds: FoldedViews
    usual: Array
    centres: Array
    units: Array

    def score(self, X: Array) -> Array:
        """Return the soft minimum of the views, each in its own units."""
        batches = (as_columns(X[batch]) for batch in gen_batches(len(X), BATCH_ROWS))
        return np.concatenate([self._score(one, self.folds.voters(one)) for one in batches])

    def explain(self, X: Array) -> Array:
        """Return how much each row's score would rise if each cell were an ordinary one."""
        blames = np.zeros(X.shape)
        for batch in gen_batches(len(X), max(BATCH_ROWS // X.shape[1], 1)):
            columns = as_columns(X[batch])
            voters, (blanked, rows) = self.folds.voters(columns), np.nonzero(~np.isnan(columns))
            without = self._score(blank(columns, blanked, rows), voters[:, rows])
            blames[batch][rows, blanked] = without - self._score(columns, voters)[rows]
        return blames

    def suggest(self, X: Array, threshold: float) -> Array:
        """Refuse, since this model predicts no cell."""
        raise ValueError(
            "suggest needs a newer fit than this one of release 0.2.0. Call fit again."
        )

    def _score(self, columns: Array, voters: Array) -> Array:
        log_pdfs = self.folds.log_pdfs(columns, voters) + self.usual @ np.isnan(columns)
        return -normalise((self.centres[:, None] - log_pdfs) / self.units[:, None])[1]
