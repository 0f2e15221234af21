"""Drop work that the derived ranges show to have no effect."""

from __future__ import annotations

from collections.abc import Mapping

from qsmith.compiler.analysis.dependence import multiplicative
from qsmith.compiler.analysis.guide import Ranges
from qsmith.compiler.analysis.ranges import derive_ranges, limits
from qsmith.compiler.analysis.sweep import Assumptions
from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.program import Kind, Node, Op, Program
from qsmith.compiler.ir.rewrite import Rewriter
from qsmith.language.flags import Flag

_CLEARANCE = 0.1  # of a value's magnitude, left for rounding between it and a dropped bound
_CLEAR_OF_ZERO = 2.0**-12  # of a value's largest; every format keeps more bits than that


def without_idle_limits(program: Program) -> Program:
    """Drop declared bounds that cannot be reached. By induction, they never act."""
    idle = limits(program, Flag.STATE_BOUND | Flag.INNER_RANGE) - multiplicative(program)
    while idle:
        ranges = derive_ranges(program, Assumptions(inactive=idle))
        still = frozenset(node for node in idle if _stays_clear(node, ranges))
        if still == idle:
            return _Substitution(program, {node: node.args[0] for node in idle}).run()
        idle = still
    return program


def _stays_clear(node: Node, ranges: Ranges) -> bool:
    if any(arg.op is not Op.CONST for arg in node.args[1:]):
        return False
    lo, hi = ranges.get(node.args[0], (node.args[0].lo, node.args[0].hi))
    room = _CLEARANCE * intervals.magnitude((lo, hi))
    return intervals.within((lo - room, hi + room), (node.args[1].number, node.args[2].number))


def without_idle_divisions(program: Program) -> Program:
    """Drop a guard against a zero that cannot come, and x / x where x is never zero.

    A covariance's structural zeros leave many of these.
    """
    guards = [node for node in program.nodes() if _is_guard(node)]
    guarded = {guard: guard.args[1] for guard in guards}
    ratios = {
        node: x
        for node in program.nodes()
        for inverse, x in ((node.args, node.args[::-1]) if node.op is Op.MUL else ())
        if inverse.op is Op.RECIPROCAL and guarded.get(inverse.args[0], inverse.args[0]) is x
    }
    tests = {node: x for node in program.nodes() if (x := _compared_with_zero(node))}
    ranges = derive_ranges(program) if ratios or guards or tests else {}
    idle = (guard for guard, x in guarded.items() if ranges.get(x, (0, 0))[0] > 0)
    equals = {guard.args[0]: Node(Op.CONST, Kind.BOOL, value=True) for guard in idle}
    for test, x in tests.items():
        lo, hi = ranges.get(x, (0, 0))
        if lo > _CLEAR_OF_ZERO * hi > 0:
            equals[test] = Node(Op.CONST, Kind.BOOL, value=test.op is Op.LESS)
    for node, x in ratios.items():
        is_unguarded = all(arg.args[0] is x for arg in node.args if arg.op is Op.RECIPROCAL)
        lo, hi = ranges.get(x, (0, 0))
        if lo > 0 or (hi < 0 and is_unguarded):
            equals[node] = Node(Op.CONST, Kind.REAL, value=1.0)
    return _Substitution(program, equals).run() if equals else program


def _compared_with_zero(node: Node) -> Node | None:
    """The x of `x == 0` or `0 < x`, with which a power is guarded."""
    if node.op not in (Op.EQUAL, Op.LESS) or node.dtype:
        return None
    x, zero = node.args if node.op is Op.EQUAL else node.args[::-1]
    return x if zero.op is Op.CONST and not zero.value and x.kind is Kind.REAL else None


def _is_guard(node: Node) -> bool:
    """Whether it is `np.where(x > 0, x, ...)`."""
    if node.op is not Op.SELECT or node.args[0].op is not Op.LESS:
        return False
    zero, x = node.args[0].args
    return zero.op is Op.CONST and not zero.value and x is node.args[1]


class _Substitution(Rewriter):
    """Put an earlier value, or a constant, in the place of each of some nodes."""

    def __init__(self, program: Program, equals: Mapping[Node, Node]) -> None:
        super().__init__(program)
        self.equals = equals

    def statement(self, node: Node) -> Node | None:
        return self.get(self.equals[node]) if node in self.equals else super().statement(node)
