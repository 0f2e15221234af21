"""What the library's constructors share: their options, and checks on their arguments."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from qsmith.api import Tolerances
from qsmith.errors import SpecError
from qsmith.language.declarations import DEFAULT_GIVE, Start, State, Tolerance, positive_number
from qsmith.language.gaps import Gaps
from qsmith.language.signal import Floats, Parameter, Signal, finite_array


class Options(TypedDict, total=False):
    name: str
    tolerance: Tolerances
    outputs: Mapping[str, Signal]
    scenarios: Any
    promise: str
    require_proof: bool
    quick_step: bool
    gaps: Gaps


class RateOptions(Options, total=False):
    rate: float


def settings(options: Mapping[str, Any], **defaults: Any) -> dict[str, Any]:
    """For qs.estimator. A default tolerance holds unless its output is named or pinned."""
    unknown = set(options) - set(RateOptions.__annotations__)
    if unknown:
        raise SpecError(f"There is no option named {', '.join(sorted(unknown))}.")
    options = {key: value for key, value in options.items() if value is not None}
    merged = defaults | options
    # The library's own cases stay among the hard ones, whatever scenarios the user gives.
    if "scenarios" in options and merged.get("promise", "range") == "range":
        merged["stress"] = [*merged.get("stress", ()), *defaults.get("scenarios", ())]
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


def positive_setting(value: object, what: str) -> tuple[float, float]:
    """The least and the most of a positive number, or of a Parameter that is one."""
    if not isinstance(value, Parameter):
        return (positive_number(value, what),) * 2
    ends = require_signal(value, what).values([value.count_lo, value.count_hi])
    return positive_number(float(ends[0]), f"{what}, at its lowest,"), float(ends[1])


def parameters_among(**given: object) -> dict[str, Signal]:
    return {name: value for name, value in given.items() if isinstance(value, Parameter)}


def require_matrix(value: ArrayLike, what: str, rows: int | None, columns: int | None) -> Floats:
    """A number or a vector will do where only one row or one column fits."""
    array = finite_array(value, what)
    if array.ndim < 2:
        is_column = columns == 1 or (columns is None and rows not in (None, 1))
        array = array.reshape((-1, 1) if is_column else (1, -1))
    if array.ndim != 2 or rows not in (None, len(array)) or columns not in (None, array.shape[1]):
        wanted = f"shape ({rows or 'any'}, {columns or 'any'})"
        raise SpecError(f"{what} must have {wanted}, not {np.shape(value)}.")
    return array


def require_vector(value: ArrayLike, what: str, size: int) -> Floats:
    """A vector of this size, for which one number may stand."""
    array = finite_array(value, what)
    if array.size not in (1, size) or array.ndim > 1:
        raise SpecError(f"{what} must be one number or {size}, but has shape {array.shape}.")
    return np.broadcast_to(array, size)


def require_count(value: object, what: str, least: int, most: int) -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise SpecError(f"{what} must be a whole number from {least} to {most}, not {value!r}.")
    return int(value)


@dataclass(frozen=True, eq=False)
class Box:
    """The set of vectors in which each element lies between its `lo` and its `hi`.

    It serves as an estimator's `bound`, and as a `disturbance`.
    """

    lo: ArrayLike
    hi: ArrayLike


def parameter_state(
    bound: ArrayLike | Box, theta0: ArrayLike | None, size: int, what: str
) -> State:
    """Parameters within `bound`, from `theta0`, or else from as near zero as they can be."""
    if isinstance(bound, Box):
        lo, hi = (require_vector(end, f"{what}'s bound", size) for end in (bound.lo, bound.hi))
    else:
        hi = require_vector(bound, f"{what}'s bound", size)
        lo = -hi
    if (lo >= hi).any():
        raise SpecError(f"{what}'s bound must be positive, or a Box whose lo is below its hi.")
    first = (
        np.clip(0.0, lo, hi) if theta0 is None else require_vector(theta0, f"{what}'s theta0", size)
    )
    if ((first < lo) | (first > hi)).any():
        raise SpecError(f"{what}'s theta0 must lie within its bound.")
    return State(first, lo, hi)


def bounds_of(state: State) -> tuple[Floats, Floats]:
    assert state.bounds is not None
    return state.bounds


def full_scale(signal: Signal) -> Floats:
    """The largest magnitude of each element, or 1 for one that is always zero."""
    largest = np.maximum(-signal.lo, signal.hi)
    return np.where(largest > 0, largest, 1.0)


def rounded(values: ArrayLike, digits: int) -> Floats:
    """So that the last bits of a machine's linear algebra reach no generated file."""
    nudged = np.asarray(values, float) * (1 + 10.0 ** -(digits + 3) / 3)
    return np.array([float(f"{value:.{digits}g}") for value in nudged.flat]).reshape(nudged.shape)


def aim(limit: ArrayLike, relative: float = 0.0, **options: Any) -> Tolerance:
    """A default tolerance."""
    return Tolerance(rounded(limit, 2), relative=relative, firm=False, give=DEFAULT_GIVE, **options)


def start_from_estimate(name: str, lo: Floats, hi: Floats, most_variance: Floats) -> Start:
    """NAME_init_from for an estimator with the state `name`, and a Covariance named P."""

    def start(s: Any, variance: Any, **estimate: Any) -> None:
        setattr(s, name, estimate[name])
        s.P.restart(variance)

    def step_for(largest: Floats, bits: int) -> Floats:
        return np.asarray(np.ldexp(1.0, np.frexp(largest)[1] - bits))

    # A narrow range that is far from zero needs more than 30 bits.
    step = np.minimum(step_for(np.maximum(-lo, hi), 30), step_for(hi - lo, 10))
    estimate = Signal(lo, hi, resolution=step)
    variance = Signal(0, most_variance, resolution=step_for(most_variance, 52))
    return Start(start, **{name: estimate}, variance=variance)


def solve_positive(matrix: Any, right: Any) -> list[Any]:
    """Solve a small positive definite system, which needs no pivots, from its upper triangle."""
    rows, values, size = [list(row) for row in matrix], list(right), len(matrix)
    for k in range(size):
        shares = [entry / rows[k][k] for entry in rows[k][k + 1 :]]
        for i, share in enumerate(shares, k + 1):
            rows[i][i:] = [
                entry - share * above for entry, above in zip(rows[i][i:], rows[k][i:], strict=True)
            ]
            values[i] = values[i] - share * values[k]
        rows[k][k + 1 :], values[k] = shares, values[k] / rows[k][k]
    for k in reversed(range(size)):
        values[k] = values[k] - sum(rows[k][i] * values[i] for i in range(k + 1, size))
    return values
