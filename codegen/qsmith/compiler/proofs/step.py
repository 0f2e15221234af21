"""The two programs that a proof compares, and what is given about their inputs and states."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from qsmith.compiler.analysis.forms import Cell
from qsmith.compiler.ir.arithmetic import POINT
from qsmith.compiler.ir.program import Kind, Node, Number, Op, Program, Role, Variable
from qsmith.compiler.lowering.lower import Lowered
from qsmith.compiler.proofs.idioms import recognised
from qsmith.compiler.proofs.spans import Span
from qsmith.compiler.proofs.straight import Absent, Stopped, Visit, stopped_at, straightened
from qsmith.language.flags import Flag
from qsmith.language.signal import Signal

DECLARED = Flag.STATE_BOUND | Flag.INNER_RANGE  # the flags of a spec's own bounds
_MOST_STATEMENTS = 1500  # of both programs, with loops counted out
_MOST_CELLS = 32  # of inputs and states
_MOST_WAYS = 8  # for inputs to be present or absent, each of which is a proof of its own
_LARGEST_COUNT = 2**48  # float64 holds it, also after outward rounding


def cell(access: Node) -> Cell:
    return access.target, int(access.index.number) if access.index else 0


def counts_of(number: Number) -> Fraction:
    """Of an integer, or of a mantissa and its exponent."""
    if isinstance(number, tuple):
        return number[0] * Fraction(2) ** (number[1] - POINT) if number[0] else Fraction(0)
    return Fraction(number)


def absences(inputs: Mapping[str, Signal]) -> list[Absent]:
    """Every way for elements to be absent, the first being none. Nothing if there are too many."""
    bits: dict[tuple[str, int], list[bool | None]] = {}
    for name, signal in inputs.items():
        for i in np.flatnonzero(signal.may_be_absent).tolist():
            is_optional, has_rails = bool(signal.optional.flat[i]), signal.rails == "missing"
            bits[name, i] = [None, *[False] * is_optional, *[True] * has_rails]
    if math.prod(map(len, bits.values())) > _MOST_WAYS:
        return []
    ways = (zip(bits, way, strict=True) for way in itertools.product(*bits.values()))
    return [{key: bit for key, bit in way if bit is not None} for way in ways]


@dataclass(frozen=True)
class Step:
    """Both programs are straight, with ports that correspond. Cells are the real program's."""

    real: Program
    integer: Program
    paired: Program  # the integer one, as the error rules read it
    copies: Mapping[Node, Node]  # from `integer` to `paired`
    visits: Mapping[Node, Sequence[Visit]]  # of the C's clamps, in terms of `integer`
    offsets: Mapping[Variable, float]
    inputs: Mapping[Cell, Span]  # in counts
    exact: Collection[Cell] = ()  # the states that are the same whole number in both

    @classmethod
    def of(
        cls,
        real: Program,
        lowered: Lowered,
        absent: Absent | None = None,
        idle: int = DECLARED,
    ) -> Step:
        """Where there are states, clamps with a flag in `idle` are taken not to act."""
        too_large = Stopped("the spec is too large for a proof")
        if real.operations + lowered.program.operations > _MOST_STATEMENTS:
            raise too_large
        held = {(v.name, v.element, v.size): v for v in lowered.program.variables(Role.STATE)}
        states = real.variables(Role.STATE)
        twins = [held.pop((v.name, v.element, v.size), v) for v in states]
        for v in (*held.values(), *(v for v in twins if v in states and v.kind is not Kind.BOOL)):
            raise Stopped(f"the C does not hold the state {v.name} as the spec does")
        idle = idle if states else 0
        real = straightened(real, states, Kind.REAL, absent, idle).program
        integer, visits = straightened(lowered.program, twins, Kind.INTEGER, absent, idle)
        inputs = {}
        for load in (n for n in real.body if n.op is Op.LOAD and n.target.role is Role.INPUT):
            signal, element = lowered.inputs[load.target.name], load.target.element + cell(load)[1]
            ends = Span(*(float(x.flat[element]) for x in (signal.count_lo, signal.count_hi)))
            if ends.size >= _LARGEST_COUNT:
                raise Stopped(stopped_at(load.source))
            inputs[cell(load)] = ends
        if len(inputs) + sum(v.size for v in states) > _MOST_CELLS:
            raise too_large
        for v in (v for v in twins if v.is_long):
            raise Stopped(f"the state {v.name} has a 53-bit mantissa")
        copies: dict[Node, Node] = {}
        paired = recognised(integer, copies)
        return cls(real, integer, paired, copies, visits, lowered.offsets, inputs)

    def paired_with(self, statement: Node) -> Node | None:
        """What stands for a statement of `integer`, unless no result needs it."""
        return statement if statement.op is Op.CONST else self.copies.get(statement)

    @functools.cached_property
    def held(self) -> dict[Variable, Variable]:
        """The C's variable for each of the real program's."""
        return dict(zip(self.real.ports, self.integer.ports, strict=True))

    def real_cell(self, access: Node) -> Cell:
        """What a load or a store of the integer program stands for."""
        return self.real.ports[self.integer.ports.index(access.target)], cell(access)[1]

    @functools.cached_property
    def loads(self) -> dict[Cell, Node]:
        loads = (node for node in self.real.body if node.op is Op.LOAD)
        return {cell(node): node for node in loads if node.target.role is not Role.TABLE}

    @functools.cached_property
    def results(self) -> dict[Cell, Node]:
        """Each output, and each state's next value."""
        return {cell(node): node.args[0] for node in self.real.body if node.op is Op.STORE}

    @functools.cached_property
    def states(self) -> list[Cell]:
        return [key for key in self.results if key[0].role is Role.STATE]

    @functools.cached_property
    def behind(self) -> dict[Node, frozenset[Cell]]:
        """The inputs and states that each real value is made from, in one step."""
        found = {node: frozenset([key]) for key, node in self.loads.items()}
        for node in self.real.body:
            made_from = (found.get(arg, frozenset()) for arg in node.args)
            found.setdefault(node, frozenset().union(*made_from))
        return found

    def sources(self, key: Cell) -> frozenset[Cell]:
        """What a result is made from, over any number of steps."""
        found, pending = frozenset[Cell](), [key]
        while pending:
            new = self.behind.get(self.results[pending.pop()], frozenset()) - found
            found, pending = found | new, [*pending, *(c for c in new if c in self.results)]
        return found

    def worth(self, state: Cell, number: Number) -> Fraction:
        return counts_of(number) * Fraction(self.held[state[0]].unit)

    def first_error(self, state: Cell) -> Span:
        v, i = state
        return Span.of(self.worth(state, self.held[v].initial[i]) - counts_of(v.initial[i]))

    def capacity(self, state: Cell) -> Span:
        """What the C's state can be."""
        held = self.held[state[0]]
        if held.kind is not Kind.INTEGER:
            return Span(0.0, 1.0) if held.kind is Kind.BOOL else Span(-math.inf, math.inf)
        return Span.of(self.worth(state, int(held.lo))).hull(
            Span.of(self.worth(state, int(held.hi)))
        )
