"""What the library's constructors share: their options, and checks on their arguments."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from qsmith.api import Tolerances
from qsmith.errors import SpecError
from qsmith.spec.signal import Floats, Signal, finite_array


class Options(TypedDict, total=False):
    name: str
    tolerance: Tolerances
    outputs: Mapping[str, Signal]
    scenarios: Any


class RateOptions(Options, total=False):
    rate: float


def settings(options: Mapping[str, Any], **defaults: Any) -> dict[str, Any]:
    """For qs.estimator. A default tolerance holds unless its output is named or pinned."""
    unknown = set(options) - set(RateOptions.__annotations__)
    if unknown:
        raise SpecError(f"There is no option named {', '.join(sorted(unknown))}.")
    merged = defaults | {key: value for key, value in options.items() if value is not None}
    given, pinned = options.get("tolerance") or {}, options.get("outputs") or {}
    if isinstance(given, Mapping):
        usual = {k: v for k, v in defaults.get("tolerance", {}).items() if k not in pinned}
        merged["tolerance"] = usual | dict(given)
    return merged


def require_signal(value: object, what: str, dimensions: tuple[int, ...] = (0,)) -> Signal:
    if not isinstance(value, Signal):
        raise SpecError(f"{what} must be a qs.Signal, not {value!r}.")
    if len(value.shape) not in dimensions:
        kinds = " or ".join(("one number", "a vector")[d] for d in dimensions)
        raise SpecError(f"{what} must be {kinds}, not of shape {value.shape}.")
    return value


def require_matrix(value: ArrayLike, what: str, rows: int | None, columns: int | None) -> Floats:
    """A number or a vector will do where only one row or one column fits."""
    array = finite_array(value, what)
    if array.ndim < 2:
        is_column = columns == 1 or (columns is None and rows not in (None, 1))
        array = array.reshape((-1, 1) if is_column else (1, -1))
    if array.ndim != 2 or rows not in (None, len(array)) or columns not in (None, array.shape[1]):
        wanted = f"{rows or 'some'} rows and {columns or 'some'} columns"
        raise SpecError(f"{what} must have {wanted}, but has shape {np.shape(value)}.")
    return array
