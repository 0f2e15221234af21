"""State, Tolerance, and the inert Spec that holds all that a user declared."""

from __future__ import annotations

import functools
import inspect
import numbers
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from qsmith.errors import SpecError
from qsmith.language.complex_value import packed
from qsmith.language.flags import FIRST_USER_BIT, MAX_USER_FLAGS, Failure, Flag
from qsmith.language.gaps import Gaps
from qsmith.language.residuals import ResidualRule
from qsmith.language.signal import (
    MAX_COUNT_BITS,
    Floats,
    Parameter,
    Signal,
    finite_array,
    integer_array,
    integer_dtype,
)
from qsmith.language.source import Source
from qsmith.language.value import has_complex

MAX_NAME_LENGTH = 64
PROMISES = ("range", "scenarios")
DEFAULT_GIVE = 4  # times its first value, the most that a default tolerance gives way to

Arrays = Mapping[str, Floats]
Deviation = Callable[[Arrays, Arrays, Arrays], ArrayLike]


class State:
    """A state's initial value, with bounds where the compiler can derive none.

    The reference and the C both hold the state within [lo, hi] at the end of each step.
    A complex state has a last axis for its two parts, and the bounds hold each.
    With a `dtype` it is a machine integer, and what is assigned to it wraps.
    """

    def __init__(
        self,
        initial: ArrayLike,
        lo: ArrayLike | None = None,
        hi: ArrayLike | None = None,
        *,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.dtype = None if dtype is None else _checked_dtype(dtype, initial, lo, hi)
        self.is_complex = has_complex(initial)
        numbers = packed(np.asarray(initial)) if self.is_complex else initial
        self.initial = finite_array(numbers, "A state's initial value")
        self.is_bool = dtype is None and np.asarray(initial).dtype == bool
        self.bounds: tuple[Floats, Floats] | None = None
        if lo is None and hi is None:
            return
        if lo is None or hi is None:
            raise SpecError("A State needs both lo and hi, or neither.")
        ends = finite_array(lo, "A State's lo"), finite_array(hi, "A State's hi")
        if self.is_complex:
            ends = ends[0][..., None], ends[1][..., None]
        try:
            self.initial, low, high = np.broadcast_arrays(self.initial, *ends)
        except ValueError:
            shapes = [array.shape for array in (self.initial, *ends)]
            raise SpecError(f"A State's initial, lo and hi have shapes {shapes}.") from None
        if ((self.initial < low) | (self.initial > high)).any():
            raise SpecError(f"A State's initial value {initial!r} is not within [{lo!r}, {hi!r}].")
        self.bounds, self.is_bool = (low, high), False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.initial.shape


def _checked_dtype(given: DTypeLike, initial: Any, lo: Any, hi: Any) -> np.dtype[Any]:
    dtype = integer_dtype(given, "A State")
    if 8 * dtype.itemsize > MAX_COUNT_BITS and hi is None:
        raise SpecError(
            f"A State of {dtype} needs lo and hi, within {MAX_COUNT_BITS} bits. Keep all 64 as "
            "two halves of np.uint32."
        )
    for name, value in {"initial value": initial, "lo": lo, "hi": hi}.items():
        if value is not None:
            integer_array(value, dtype, f"The {name} of a State of {dtype}")
    return dtype


class Tolerance:
    """The largest difference that you allow between the C and the Python function.

    It is in the output's own unit. A plain number in `tolerance=` stands for `Tolerance(max)`.

    - `max` limits every step, and `rms` the root mean square of a run. Each is a number, or one for
      each element. Both ignore the first `after` steps of a recording.
    - `relative` adds that share of the output's own magnitude to `max`.
    - `period` compares the output as an angle. An element that is no angle has an infinite period.
    - `over` demands that an output which drifts holds the tolerance for that many seconds, or
      `steps` for that many steps. Its error may grow in proportion after that.
    - `firm=False` makes the tolerance an aim, which is widened to what can be reached, by a factor
      of at most `give`.
    - `deviation(before, after, inputs)` gives the estimator's own uncertainty in the output, from
      dicts of its states and inputs with a row for each step. A twentieth of it is added to `max`.
    """

    def __init__(
        self,
        max: ArrayLike | None = None,
        rms: ArrayLike | None = None,
        after: int = 0,
        *,
        relative: float = 0.0,
        firm: bool = True,
        period: ArrayLike | None = None,
        give: float | None = None,
        over: float | None = None,
        steps: float | None = None,
        deviation: Deviation | None = None,
    ) -> None:
        if max is None and rms is None:
            raise SpecError("A Tolerance needs max, rms or both.")
        if not isinstance(after, numbers.Integral) or after < 0:
            raise SpecError(f"A Tolerance's after is a number of steps, not {after!r}.")
        self.max: Floats | None = _positive(max)
        self.rms: Floats | None = _positive(rms)
        self.after: int = int(after)
        self.relative: float = relative and positive_number(relative, "A Tolerance's relative")
        self.firm: bool = firm
        self.period: Floats | None = None if period is None else np.array(period, float)
        _positive(None if self.period is None else np.where(self.period == np.inf, 1, self.period))
        if relative and max is None:
            raise SpecError("A relative Tolerance needs a max too, for where the output is zero.")
        self.give: float | None = _if_given(give, "A Tolerance's give")
        self.over: float | None = _if_given(over, "A Tolerance's over")
        self.steps: float | None = _if_given(steps, "A Tolerance's steps")
        if over and steps:
            raise SpecError("A Tolerance takes over, in seconds, or steps, but not both.")
        if deviation is not None and (max is None or not callable(deviation)):
            raise SpecError("A Tolerance's deviation must be a function, and needs a max too.")
        self.deviation: Deviation | None = deviation


@dataclass(frozen=True)
class Enclosure:
    """Names two outputs that are a lower and an upper bound, to be judged as a pair.

    Two sound algorithms can give different bounds, so no tolerance applies. The C's interval must
    overlap the reference's on every step, and on average be at most `width` times as wide. Widths
    under `floor` count as equal. `inner(inputs)` may give the two ends of an interval that the
    bounds must hold after those inputs, or None.
    """

    lower: str = "lower"
    upper: str = "upper"
    width: float = 1.25
    floor: ArrayLike = 1e-9
    inner: Callable[[Mapping[str, Floats]], tuple[Floats, Floats] | None] | None = None

    def __post_init__(self) -> None:
        if positive_number(self.width, "An Enclosure's width") <= 1:
            raise SpecError(f"An Enclosure's width is a ratio above 1, not {self.width!r}.")
        _positive(self.floor)


class Composite:
    """A state made of several, with methods of its own. qs.Covariance is one.

    A subclass sets `state`, as the decorator takes it. In a step, `s.NAME` is what `bind` gives
    for an `s` of those states alone.
    """

    state: Mapping[str, State]

    def bind(self, s: Any) -> Any:
        """Give the object that a step sees as `s.NAME`. Here `s` holds this Composite's states."""
        raise NotImplementedError


class Start:
    """A way to start from values known only at run time, which becomes NAME_init_from.

    `function(s, **inputs)` assigns to states, after they have taken their initial values.
    """

    def __init__(self, function: Callable[..., Any], /, **inputs: Signal) -> None:
        _check_function(function, inputs, "A Start")
        if any(signal.may_be_absent.any() for signal in inputs.values()):
            raise SpecError("A Start's inputs cannot be optional.")
        if any(isinstance(signal, Parameter) for signal in inputs.values()):
            raise SpecError("A Start's inputs are Signals. A Parameter belongs in inputs=.")
        self.function, self.inputs = function, inputs


def _check_function(function: Callable[..., Any], inputs: Mapping[str, Signal], what: str) -> None:
    if not inputs:
        raise SpecError(f"{what} needs at least one input.")
    _check_signals(inputs, "input")
    try:
        inspect.signature(function).bind(None, **dict.fromkeys(inputs))
    except TypeError as error:
        wanted = ", ".join(["s", *inputs])
        raise SpecError(f"{what}'s function must take ({wanted}): {error}.") from None


def _check_signals(signals: Mapping[str, Signal], what: str) -> None:
    for name, signal in signals.items():
        check_name(name, f"An {what}")
        if not isinstance(signal, Signal):
            raise SpecError(f"The {what} `{name}` must be a qs.Signal, not {signal!r}.")


def _if_given(number: float | None, what: str) -> float | None:
    return None if number is None else positive_number(number, what)


def _positive(limit: ArrayLike | None) -> Floats | None:
    if limit is None:
        return None
    array = finite_array(limit, "A tolerance")
    if (array <= 0).any():
        raise SpecError(f"A tolerance must be positive, not {limit!r}.")
    return array


def positive_number(value: object, what: str) -> float:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or not 0 < value <= sys.float_info.max:  # type: ignore[operator]
        raise SpecError(f"{what} must be a positive number, not {value!r}.")
    return float(value)  # type: ignore[arg-type]


def check_name(name: object, what: str) -> None:
    if not isinstance(name, str) or not name.isidentifier() or len(name) > MAX_NAME_LENGTH:
        raise SpecError(
            f"{what} must be named like a variable, in at most {MAX_NAME_LENGTH} letters, "
            f"not {name!r}."
        )


@dataclass(frozen=True, eq=False)
class Spec:
    name: str
    step: Callable[..., Any]
    inputs: Mapping[str, Signal]
    state: Mapping[str, State | Composite | Spec]
    tolerance: Mapping[str, Tolerance]
    outputs: Mapping[str, Signal]  # the pinned ones
    units: Mapping[str, str | Sequence[str]]  # of outputs that are not pinned
    flags: Mapping[str, str | Failure]  # the spec's own flags, and what each means
    scenarios: tuple[Any, ...]
    stress: tuple[Any, ...]  # hard data, for the adversary to start from; none of it may overflow
    start: Start | None
    rate: float | None
    source: Source
    enclosures: tuple[Enclosure, ...] = ()
    promise: str = "range"  # the inputs on which the tolerances hold
    require_proof: bool = False  # of every output's tolerance, whatever it costs
    quick_step: bool = True  # may be tried ahead of the general one
    gaps: Gaps | None = None  # that the proofs cover
    residuals: ResidualRule | None = None  # by default, they are found by the outputs' names

    # Only the step can tell, so this is filled when it first runs or is traced.
    complex_outputs: set[str] = field(default_factory=set, init=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(r"[A-Za-z]\w*", self.name, re.ASCII):
            raise SpecError(
                f"The name {self.name!r} cannot start C names. Give name= a letter followed by "
                "ASCII letters, digits or underscores."
            )
        check_name(self.name, "An estimator")
        _check_function(self.step, self.inputs, "An estimator")
        _check_signals(self.outputs, "output")
        if not isinstance(self.start, Start | None):
            raise SpecError(f"start= takes a qs.Start, not {self.start!r}.")
        if not all(isinstance(enclosure, Enclosure) for enclosure in self.enclosures):
            raise SpecError(f"enclosures= takes qs.Enclosure, not {self.enclosures!r}.")
        if not isinstance(self.gaps, Gaps | None):
            raise SpecError(
                f"gaps= takes a qs.Gaps, such as qs.Gaps(3, apart=50), not {self.gaps!r}."
            )
        if self.gaps and not any(signal.may_be_absent.any() for signal in self.inputs.values()):
            raise SpecError("gaps= needs an input that can be absent. Give it optional=True.")
        if self.promise not in PROMISES:
            raise SpecError(f'promise= is "range" or "scenarios", not {self.promise!r}.')
        if self.rate is None and any(tolerance.over for tolerance in self.tolerance.values()):
            raise SpecError("A Tolerance's over is in seconds, so the estimator needs rate=.")
        for name in self.state:
            check_name(name, "A state")
        self._check_parameters()
        for name in self.flags:
            if not re.fullmatch(r"[a-z][a-z0-9_]*", name) or name.upper() in Flag.__members__:
                raise SpecError(f"A flag needs a lower-case name of its own, not {name!r}.")
        if len(self.user_flags) > MAX_USER_FLAGS:
            raise SpecError(f"An estimator has at most {MAX_USER_FLAGS} flags of its own.")

    def _check_parameters(self) -> None:
        if len(self.parameters) == len(self.inputs):
            raise SpecError(
                f"`{self.name}` has only Parameters, so no data can say how many steps to take. "
                "Give it an input, or make one of them a qs.Tunable."
            )
        for name in self.parameters.keys() & self.state.keys():
            raise SpecError(
                f"`{name}` is both a Parameter and a state. The C keeps its Parameters among its "
                "states, so they need different names."
            )

    @functools.cached_property
    def parameters(self) -> dict[str, Parameter]:
        return {name: x for name, x in self.inputs.items() if isinstance(x, Parameter)}

    def all_states(self, prefix: str = "") -> Iterator[tuple[str, State]]:
        """Every state by its path, such as `kf.x`, those of inner estimators included."""
        for name, state in self.state.items():
            if isinstance(state, Spec):
                yield from state.all_states(f"{prefix}{name}.")
            elif isinstance(state, Composite):
                yield from ((f"{prefix}{name}.{key}", part) for key, part in state.state.items())
            else:
                yield prefix + name, state

    @functools.cached_property
    def user_flags(self) -> dict[str, str]:
        found = {name: str(meaning) for name, meaning in self.flags.items()}
        for state in self.state.values():
            if isinstance(state, Spec):
                found = state.user_flags | found
        return found

    @functools.cached_property
    def failures(self) -> dict[str, Failure]:
        """The flags that fail a check. A spec may declare an inner estimator's flag anew."""
        inner = (state.failures for state in self.state.values() if isinstance(state, Spec))
        declared = {name: x for flags in (*inner, self.flags) for name, x in flags.items()}
        return {name: x for name, x in declared.items() if isinstance(x, Failure)}

    @functools.cached_property
    def flag_bits(self) -> dict[str, int]:
        """Every flag that a step can return, by its lower-case name."""
        built_in = {name.lower(): int(flag) for name, flag in Flag.__members__.items()}
        return built_in | {name: 1 << FIRST_USER_BIT + i for i, name in enumerate(self.user_flags)}
