"""What there is to know about an operation."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from qsmith.compiler.ir.intervals import Interval, absolute

if TYPE_CHECKING:
    from qsmith.compiler.ir.program import Node
    from qsmith.compiler.lowering.costs import Costs

OPERATIONS: dict[str, Operation] = {}


class Inlining(enum.Enum):
    ALWAYS = enum.auto()  # it takes no more flash than a call to it would
    FOR_SPEED = enum.auto()
    NEVER = enum.auto()


class Kernel(NamedTuple):
    """A helper function of the generated C. Its text is in the templates."""

    name: str
    callees: tuple[str, ...]  # a long one is listed once for each call
    inlining: Inlining


def _kernels(inlining: Inlining) -> Callable[..., tuple[Kernel, ...]]:
    return lambda names, callees="": tuple(
        Kernel(name, tuple(callees.split()), inlining) for name in names.split()
    )


short, inlined, called = map(_kernels, Inlining)


class InTwin(NamedTuple):
    """C for the twin's machine. A, B and C are the arguments' values, and x is the result."""

    value: str = ""
    slopes: tuple[str, ...] = ()  # the derivative in A, and in B
    chosen: str = ""  # or else the argument that it passes on: i->a, i->b or i->c
    also: str = ""  # a statement to run afterwards


@dataclass(eq=False, repr=False)
class Operation:
    """`value`, `interval` and `rounding` take `Node.own` first, such as the size of a shift."""

    # The kinds of its arguments and then of its result, in a real program and in an integer one:
    # bool, integer, word (an integer of 32 bits at most), factor (a word with room to round),
    # number, scaled, long, any, or "-" for none. Alternatives are apart by spaces.
    real: str = ""
    integer: str = ""
    blocks: int = 0

    # Exact on integers, where it defines the bits that the C must give.
    value: Callable[..., Any] = NotImplemented
    # What it can give. That of a scaled number is of its exponent, and a condition's is in [0, 1].
    interval: Callable[..., Interval] = NotImplemented
    fault: Callable[..., bool] | None = None  # when it raises its node's flag
    idle: Callable[..., int | None] | None = None  # which argument it gives, on such intervals
    # It is a factor times the product of its arguments, plus an error within an interval.
    rounding: Callable[..., tuple[float, Interval | None]] | None = None
    # The most that a scaled operation is off by, short of saturating. It takes each integer's
    # magnitude, and 2 to the power of each scaled number's exponent.
    error: Callable[..., Any] | None = None
    relative_error: Callable[..., Interval] | None = None  # or else, in shares of the exact result
    twin: InTwin | None = None

    numpy: str = ""  # the name of the function that it is, on machine integers
    infix: str = ""  # its operator in C. Without one, it calls the kernel of its own name.
    kernels: tuple[Kernel, ...] = ()
    kernel_takes_own: bool = False
    # In instructions. A string names an entry in the core's table.
    cost: str | Callable[[Costs, Node], float] = NotImplemented
    noun: str = "value"  # names its result in the C, if the spec does not
    suffix: str = ""  # does that instead, if it only changes how a named value is held

    power: float = 0  # it is a product of its arguments, each to this power
    is_symmetric: bool = False
    chooses: bool = False  # it gives one of its arguments
    keeps_grid: bool = False  # it gives one of its arguments, or the negative of one
    decides: bool = False  # it jumps, so rounding an argument can tip it
    is_curved: bool = False  # whole numbers do not stay whole, nor linear values linear
    is_steep: bool = False  # its slope has no bound that holds for every argument
    takes_arrays: bool = True  # `value` does, to try many inputs at once
    finishes: bool = False  # it is among the last things done to a result
    may_wrap: bool = False
    is_on_bits: bool = False  # its constants are masks
    has_care: bool = False  # its own number is a `Care`
    keeps_slack: bool = False
    needs_normal: bool = False  # its scaled arguments may have no slack

    def __set_name__(self, family: type, name: str) -> None:
        self.name, OPERATIONS[name] = name, self

    def __repr__(self) -> str:
        return self.name.lower()

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)

    @property
    def is_condition(self) -> bool:
        return all(kinds.endswith("b") for kinds in (self.real or self.integer).split())

    def bounds(self, args: Sequence[Interval], own: Any = 0, square: bool = False) -> Interval:
        """The interval of the result. With `square`, the two arguments are the same value."""
        return self.interval(own, *(map(absolute, args) if square and self.power == 1 else args))

    def passes_through(self, args: Sequence[Interval]) -> int | None:
        return self.idle(*args) if self.idle else None

    def has_kernel(self, name: str) -> bool:
        return any(kernel.name == name for kernel in self.kernels)


def _named(name: str) -> Operation:
    return OPERATIONS[name]
