"""The scalar program: statements on single numbers, with variables, branches and counted loops.

The same structure holds the real-valued program and the integer one, so that one analysis and
one printer serve both.
"""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from qsmith.compiler.ir import types
from qsmith.compiler.ir.entry_points import EntryPoint
from qsmith.compiler.ir.operations import Op as Op
from qsmith.compiler.ir.operations import Operation
from qsmith.compiler.ir.types import FixedType, IntegerType, Type, fixed_type
from qsmith.language.flags import Flag
from qsmith.language.source import Source


class Kind(enum.Enum):
    BOOL = enum.auto()
    INTEGER = enum.auto()  # exact, within [lo, hi]
    REAL = enum.auto()
    SCALED = enum.auto()  # a mantissa with a run-time exponent
    NONE = enum.auto()


class Role(enum.Enum):
    INPUT = enum.auto()
    OUTPUT = enum.auto()
    STATE = enum.auto()
    LOCAL = enum.auto()
    TABLE = enum.auto()


Number = bool | int | float | tuple[int, int]  # the pair is a mantissa and its exponent
INFINITY = float("inf")
_TYPES = {
    Kind.BOOL: types.BOOL,
    Kind.REAL: types.REAL,
    Kind.SCALED: types.SCALED,
    Kind.NONE: types.NOTHING,
}


class Bounded:
    lo: float
    hi: float

    @property
    def magnitude(self) -> float:
        return max(-self.lo, self.hi)

    @property
    def counts(self) -> FixedType:
        """The type of what an integer's bounds allow, whatever it is declared as."""
        return fixed_type(self.lo, self.hi)

    @property
    def is_wide(self) -> bool:
        return self.counts.is_wide


@dataclass(frozen=True)
class Bounds(Bounded):
    """A value's bounds alone, to compare and to keep without the program that it is in."""

    lo: float
    hi: float


class _Typed(Bounded):
    """What a variable and a node share."""

    kind: Kind
    dtype: IntegerType | None
    is_long: bool

    @property
    def type(self) -> Type:
        if self.dtype and self.kind in (Kind.INTEGER, Kind.REAL):
            return self.dtype
        return types.LONG if self.is_long else _TYPES.get(self.kind) or self.counts


@dataclass(frozen=True, eq=False)
class Variable(_Typed):
    """One number, or a buffer of `length` numbers that share a format."""

    name: str  # the user's, such as `kf.x`
    role: Role
    kind: Kind
    source: Source
    length: int | None = None
    shape: tuple[int, ...] = ()  # of the user's array, of which this may be just one element
    element: int = 0
    initial: tuple[Number, ...] = ()  # of a state or a table
    lo: float = -INFINITY
    hi: float = INFINITY
    unit: float = 1.0  # what one count is worth
    slack: int = 0  # as a Node's
    is_long: bool = False  # its integers are numbers in the long format, and not counts
    is_configured: bool = False  # a Parameter, or a state that only NAME_configure sets
    is_cached: bool = False  # a state that only saves time: it follows from the others
    dtype: IntegerType | None = None  # if it holds machine integers
    least_bits: int = 0  # of an output's signed type, however few its range needs

    @property
    def size(self) -> int:
        return self.length or 1


@dataclass(frozen=True, eq=False)
class Node(_Typed):
    op: Operation
    kind: Kind
    args: tuple[Node, ...] = field(default=(), repr=False)
    source: Source = field(default=Source("", 0, "", ""), repr=False)
    value: Number = 0
    weights: tuple[float, ...] = ()
    variable: Variable | None = None
    blocks: tuple[Block, ...] = field(default=(), repr=False)
    rare_arm: int | None = None  # of an IF: the block that the scenarios seldom take
    counter: Node | None = field(default=None, repr=False)  # of a FOR
    curve: Any = None  # a Curve, or in an integer program a Table
    flag: int = 0
    site: int | None = None  # numbers the decisions, which rounding can tip either way
    # A decision that has no ties: it is exact, or leads to the same result either way. A MIN or a
    # MAX that never acts. Straight after unrolling, a SUM or MUL that was written as a division.
    free: bool = False
    claimed: bool = False  # its bounds come from analysis, not from its arguments' bounds
    slack: int = 0  # the leading bits that a SCALED number's mantissa may lack
    dtype: IntegerType | None = None  # of the machine integers that it gives or compares
    # An INTEGER's bounds. For a SCALED number, the bounds of its exponent.
    lo: float = -INFINITY
    hi: float = INFINITY

    @property
    def number(self) -> float:
        assert not isinstance(self.value, tuple)
        return self.value

    @property
    def own(self) -> Any:
        """What its operation takes besides its arguments."""
        if self.op is Op.SUM:
            return self.value, self.weights
        return (self.dtype or self.value) if self.curve is None else self.curve

    @property
    def is_long(self) -> bool:  # type: ignore[override]
        """A long number's bits are in its order, so choices and negation take it as an integer."""
        return self.target.is_long if self.op is Op.LOAD else self.op.integer.endswith("l")

    @property
    def target(self) -> Variable:
        assert self.variable is not None
        return self.variable

    @property
    def loop_counter(self) -> Node:
        assert self.counter is not None
        return self.counter

    @property
    def index(self) -> Node | None:
        """The index of a LOAD or a STORE, or None if its variable is no buffer."""
        return self.args[-1] if self.target.length else None

    @property
    def terms(self) -> list[tuple[float, Node]]:
        """The weights and arguments of a SUM. Any other node has none."""
        return list(zip(self.weights, self.args, strict=False))

    @property
    def sets_a_state(self) -> bool:
        return self.op is Op.STORE and self.target.role is Role.STATE

    @property
    def checks_a_format(self) -> bool:
        """Whether it only keeps a value within the constant bounds that its format was made for."""
        has_ends = self.op is Op.LIMIT and all(end.op is Op.CONST for end in self.args[1:])
        return has_ends and self.flag == Flag.OVERFLOW and not (self.dtype or self.args[0].dtype)

    @property
    def always_flags(self) -> bool:
        """Whether the node must stay for its flag, even if nothing uses its value."""
        return self.op is Op.RAISE or bool(self.flag & _UNCONDITIONAL)


_UNCONDITIONAL = Flag.INPUT_RANGE | Flag.STATE_BOUND | Flag.OUTPUT_RANGE | Flag.INNER_RANGE

FAULTS = int(Flag.OVERFLOW | Flag.DIVIDE_BY_ZERO | Flag.DOMAIN)  # which a format can cause

RARE = 1 / 8  # of the steps. An instruction that runs less often costs more in flash than in time
_MOST_ANALYSED = 25_000  # operations a step, for which one sweep takes about a second
_MOST_UNPOOLED = 24  # elements; a longer array is a buffer with one format in any case

Block = tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Program:
    """One step. Constants and loop counters belong to no block."""

    body: Block
    ports: tuple[Variable, ...]  # every input and output, used or not
    entries: Mapping[EntryPoint, Program] = field(default_factory=dict)  # on the same states

    def nodes(self) -> Iterator[Node]:
        return iter(self._nodes)

    @functools.cached_property
    def _nodes(self) -> Block:
        return tuple(walk(self.body))

    @functools.cached_property
    def started(self) -> set[Variable]:
        """The states that an entry point may set, so that their initial values settle nothing."""
        return {
            n.target for entry in self.entries.values() for n in entry.nodes() if n.sets_a_state
        }

    @functools.cached_property
    def is_vast(self) -> bool:
        """Whether it divides within loops that are too long to analyse pass by pass.

        No such loop is linear, so little is lost by taking all its passes at once.
        """
        if self.operations <= _MOST_ANALYSED or any(n.op is Op.LOWER for n in self.nodes()):
            return False
        return any(n.op is Op.RECIPROCAL and times > 1 for n, times in repeats(self.body))

    @functools.cached_property
    def pooled(self) -> set[Variable]:
        """Long buffers that the data index, whose elements an analysis takes as all alike."""
        if self.is_vast:
            return {v for v in self.variables(Role.STATE, Role.LOCAL) if v.length}
        from_data: set[Node] = set()
        for node in self.nodes():
            if node.op is Op.LOAD or not from_data.isdisjoint(node.args):
                from_data.add(node)
        return {
            node.target
            for node in self.nodes()
            if node.variable and node.index in from_data and node.target.size > _MOST_UNPOOLED
            if node.target.role in (Role.STATE, Role.LOCAL)
        }

    def cells(self, variable: Variable) -> range:
        return range(1 if variable in self.pooled else variable.size)

    @functools.cached_property
    def operations(self) -> int:
        """The most that one step can run, with loops counted out."""
        return sum(times for _, times in repeats(self.body))

    def variables(self, *roles: Role) -> list[Variable]:
        used = (node.variable for node in self.nodes() if node.variable)
        return [v for v in dict.fromkeys((*self.ports, *used)) if not roles or v.role in roles]


def unclamped(node: Node) -> Node:
    return unclamped(node.args[0]) if node.op is Op.LIMIT else node


def walk(block: Block) -> Iterator[Node]:
    """Every statement and every loop counter, each before its uses."""
    for node in block:
        yield node
        if node.counter:
            yield node.counter
        for inner in node.blocks:
            yield from walk(inner)


def repeats(block: Block, times: int = 1) -> Iterator[tuple[Node, int]]:
    """Each node, and how often a step can run it."""
    for node in block:
        yield node, times
        for inner in node.blocks:
            yield from repeats(inner, times * (int(node.hi) + 1 if node.op is Op.FOR else 1))


def usual_repeats(
    block: Block, times: float = 1, most: float = math.inf
) -> Iterator[tuple[Node, float]]:
    """As `repeats`, but an arm that is rarely taken counts for no more than its flash.

    However many passes a loop in such an arm may make, it counts for one on each step at most.
    """
    for node in block:
        yield node, times
        for i, inner in enumerate(node.blocks):
            is_rare = node.op is not Op.FOR and i == node.rare_arm
            more = int(node.hi) + 1 if node.op is Op.FOR else RARE if is_rare else 1
            limit = min(most, times) if is_rare else most
            yield from usual_repeats(inner, min(times * more, limit), limit)


def users(block: Block) -> dict[Node, list[Node]]:
    found: dict[Node, list[Node]] = {node: [] for node in walk(block)}
    for node in walk(block):
        for arg in node.args:
            found.setdefault(arg, []).append(node)
    return found
