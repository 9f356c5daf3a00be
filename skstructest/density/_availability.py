"""Methods that only some density models have, and the reason that each is absent."""

from collections.abc import Callable
from functools import wraps
from types import MethodType
from typing import Any, TypeVar, cast

from skstructest.density._options import is_automatic

Method = TypeVar("Method", bound=Callable[..., Any])


class _Conditional:
    """A method that some models lack. Unlike ``available_if``, its own message says why."""

    def __init__(self, method: Callable[..., Any], obstacle: Callable[[Any], str | None]) -> None:
        self.method, self.obstacle = method, obstacle
        wraps(method)(self)  # type: ignore[arg-type]

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if model is None:
            return self.method
        if reason := self.obstacle(model):
            raise AttributeError(f"{self.method.__name__} {reason}")
        return MethodType(self.method, model)


def unless(obstacle: Callable[[Any], str | None]) -> Callable[[Method], Method]:
    """Withhold a method from any model for which ``obstacle`` gives a reason."""

    def decorate(method: Method) -> Method:
        return cast(Method, _Conditional(method, obstacle))

    return decorate


def no_distribution(model: Any) -> str | None:
    """Say why a model is not the distribution of one column of numbers."""
    if not is_automatic(getattr(model, "bandwidth_", model.bandwidth)):
        return "needs bandwidth='auto'. A fixed bandwidth gives the methods of KernelDensity."
    if (n_columns := getattr(model, "n_features_in_", 1)) != 1:
        return (
            f"needs a model of one column, and this one has {n_columns}. "
            "Fit that column alone, or take it with marginal."
        )
    if hasattr(model, "schema_") and model.schema_.categories:
        return "needs one column of numbers, and this one holds categories. Use pdf."
    return None


def no_stream(model: Any) -> str | None:
    """Say why a model cannot take more rows."""
    if model.method != "adaptive" or not is_automatic(model.bandwidth):
        return "needs method='adaptive' and bandwidth='auto'."
    return no_distribution(model)


def not_classic(model: Any) -> str | None:
    """Say why a model has no raw estimate."""
    fitted = hasattr(model, "density_")
    if not (hasattr(model, "classic_") if fitted else model.method == "classic"):
        return "needs a fit with method='classic'."
    return None
