"""What a reader is told of a remainder: its size, its error and the columns that it uses."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from sklearn.utils import gen_batches

from skstructest._numerics.statistics import spaced_rows
from skstructest._typing import Array
from skstructest.regression.index.inference.term_tests import REMAINDER, TermTests
from skstructest.regression.index.model import IndexModel
from skstructest.regression.index.remainder.function import Remainder
from skstructest.regression.index.sample import BATCH_ENTRIES, Sample
from skstructest.regression.index.solver.state import Fit
from skstructest.regression.index.terms.remainder import RemainderTerm

# The columns' shares in the remainder are measured on this many rows.
SHARE_ROWS = 100


class RemainderFit(NamedTuple):
    """The remainder of one index, as measured on held-out rows."""

    fit: Fit  # with the remainder as its last term, and held-out values as its index
    size: float  # its standard deviation
    share: float  # of its own variance plus that of the other terms' sum
    leverage: float
    dof: float

    def listed_in(self, tests: TermTests, model: IndexModel) -> TermTests:
        """Add its row to the table of terms. It has no test, as held-out rows judged it."""
        return replace(
            tests,
            terms=(*tests.terms, REMAINDER),
            importance=np.append(tests.importance, self.size * _coefficient(model) / model.lengths),
            degrees_of_freedom=np.append(tests.degrees_of_freedom, self.dof),
            p_value=np.append(tests.p_value, np.nan),
            marginal_effect=np.append(tests.marginal_effect, np.nan),
            marginal_effect_error=np.append(tests.marginal_effect_error, np.nan),
            suffixes=(*tests.suffixes, ""),
        )

    def with_errors(
        self, readable: IndexModel, fit: Fit, model: IndexModel, unexplained: float
    ) -> IndexModel:
        """Give the finished fit's model the errors of the readable curves, and the remainder's."""
        working, (*others, term) = fit.working, model.design.others
        assert isinstance(term, RemainderTerm)
        # Of a process's held-out variance, the leverage is the share that is error and not noise.
        information = working.weights @ fit.smooth.slopes[0] ** 2 / fit.sample.size
        error = np.sqrt(self.leverage * working.dispersion / (information or np.inf))
        term = replace(term, error=float(error), faded_error=self.size * _coefficient(model))
        curves = _stretch(readable, model) * readable.error_factor
        # The remainder's second function is its error.
        if sparse.issparse(curves):
            factor = sparse.block_diag([curves, sparse.diags_array([0.0, 1.0])], "csr")
        else:
            factor = linalg.block_diag(curves.T, 0, 1).T
        return replace(
            model,
            design=replace(model.design, others=(*others, term)),
            error_factor=factor,
            # Neighbours make up for the curves' error, as they do for the rest of the residuals.
            error_shares=np.append(np.full(curves.shape[1], unexplained), [1, 1])[:, None],
        )


def in_units_of(readable: IndexModel, model: IndexModel) -> IndexModel:
    """Show users the same curves as the readable model does."""
    stretch = _stretch(readable, model)
    return replace(model, origins=stretch * readable.origins, lengths=stretch * readable.lengths)


def _coefficient(model: IndexModel) -> float:
    return float(model.directions[-2, 0])


def _stretch(readable: IndexModel, model: IndexModel) -> float:
    """Return the multiple that the model's coefficients are of the readable model's."""
    old, new = np.linalg.norm(readable.directions), np.linalg.norm(model.directions[:-2])
    return float(new / old) if old and new else _coefficient(model) or 1.0


def column_shares(remainder: Remainder, sample: Sample) -> Array:
    """Share it among the columns, by how far it moves when a row takes another row's value."""
    values = sample.values[:, spaced_rows(len(sample.y), SHARE_ROWS)]
    n_rows, columns = values.shape[1], np.array(remainder.coordinates.columns)
    shuffled = values[:, np.random.default_rng(0).permutation(n_rows)]
    present, squares = remainder(values, sample.workers)[:-1, None], np.zeros(len(values))
    for batch in gen_batches(len(columns), BATCH_ENTRIES // (values.size + present.size) + 1):
        is_changed = np.arange(len(values))[:, None, None] == columns[batch, None]
        changed = np.where(is_changed, shuffled[:, None], values[:, None]).reshape(len(values), -1)
        moved = remainder(changed, sample.workers)[:-1].reshape(len(present), -1, n_rows)
        squares[columns[batch]] = np.sum((moved - present) ** 2, axis=(0, 2))
    return squares / (squares.sum() or 1)
