"""The format number of fitted state. Older formats are converted as they are opened."""

from typing import Any

from sklearn.base import BaseEstimator

FORMAT = 2


class Saved(BaseEstimator):
    """An estimator whose pickle states its format, ahead of anything that depends on it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return open_format, (FORMAT, type(self)), self.__getstate__()

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Format 1 has no number, and does not pass through `open_format`.
        if self.__dict__.pop("_format", 1) == 1:
            from skstructest._saved.format_1 import convert_state  # it imports the estimators

            state = convert_state(self, state)
        super().__setstate__(state)


def open_format(number: int, kind: type[Saved]) -> Saved:
    """Return a blank estimator for a pickle to fill. Pickles name this function: keep it here."""
    if number > FORMAT:
        raise ValueError(
            f"This {kind.__name__} was saved in format {number}, and this release of skstructest "
            f"opens formats up to {FORMAT}. Upgrade skstructest."
        )
    estimator = kind.__new__(kind)
    estimator._format = number
    return estimator
