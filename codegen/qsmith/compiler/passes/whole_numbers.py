"""Where float64 is exact on whole numbers, a floor or a comparison is exact too, and has no ties.

A quotient or a root is rounded in any format, so each such decision is restated on the whole
numbers that it comes from.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

from qsmith.compiler.analysis.grids import CONSTANT_BITS, Key, divisor_of, grid_steps, lowest_bit
from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.intervals import Interval
from qsmith.compiler.ir.program import Kind, Node, Op, Program, users
from qsmith.compiler.ir.rewrite import Rewriter
from qsmith.compiler.passes.simplify import is_power_of_two
from qsmith.language.backend import EXACT_IN_FLOATS
from qsmith.language.flags import Flag
from qsmith.language.signal import Signal

_MOST_NESTED = 16  # sums around one quotient or root
_NO_LIMIT = 2.0**62


def with_whole_numbers(program: Program, physical: Mapping[str, Signal] | None = None) -> Program:
    """Run this before any weights are merged, whose product may be whole only in the C.

    The inputs are counts, unless their Signals are given as `physical`.
    """
    return _Wholes(program, physical).run()


def _input_step(signal: Signal) -> float:
    numbers = {*signal.resolution.flat, *signal.offset.flat}
    return min(lowest_bit(float(number), CONSTANT_BITS) for number in numbers)


def _spans(program: Program) -> dict[Node, Interval]:
    """Each node's range by plain intervals, with nothing known of what is stored."""
    spans: dict[Node, Interval] = {}
    for node in program.nodes():
        args = [spans.get(arg, (arg.lo, arg.hi)) for arg in node.args]
        if node.op in (Op.SUM, Op.MUL, Op.ABS, Op.FLOOR) or node.op.chooses:
            spans[node] = node.op.bounds(args, node.own)
    return spans


def _as_multiple(node: Node) -> tuple[float, Node]:
    if node.op is not Op.SUM or len(node.args) != 1 or node.value:
        return 1.0, node
    weight, inner = _as_multiple(node.args[0])
    return node.weights[0] * weight, inner


class _Ratio(NamedTuple):
    """A quotient of two whole numbers, whose denominator is positive."""

    above: Node
    below: Node


class _Linear(NamedTuple):
    """weight × core + the sum of `rest` + constant, in which only the core is off the grid."""

    weight: float
    core: Node | None
    rest: list[tuple[float, Node]]
    constant: float


class _Wholes(Rewriter):
    def __init__(self, program: Program, physical: Mapping[str, Signal] | None) -> None:
        super().__init__(program)
        self._users = users(program.body)
        ones: dict[Key, float] = dict.fromkeys([*program.variables(), *program.nodes()], 1.0)
        inputs = {name: _input_step(signal) for name, signal in (physical or {}).items()}
        self.steps = grid_steps(program, ones, True, inputs or None)
        for node, span in _spans(program).items():
            most = EXACT_IN_FLOATS * self.steps.get(node, math.inf)
            if most < intervals.magnitude(span) < math.inf:
                del self.steps[node]

    def statement(self, node: Node) -> Node | None:
        found = None
        if node.op is Op.FLOOR:
            found = self._floor(self._linear([(1.0, node.args[0])]))
        elif node.op in (Op.LESS, Op.EQUAL) and not node.free:
            found = self._comparison(node)
        elif node.op is Op.SUM:
            found = self._remainder(node) if self._step(node) else self._angle(node)
        elif node.op is Op.WRAP:
            found = self._wrap(node)
        return found or super().statement(node)

    def _step(self, node: Node) -> float:
        if node.op is Op.CONST:
            return min(1.0, lowest_bit(node.number, CONSTANT_BITS))
        return 1.0 if node.kind is Kind.BOOL else self.steps.get(node, 0.0)

    def _times(self, factor: float, x: Node) -> Node:
        return self.builder.sum([(factor, x)])

    def _linear(self, terms: list[tuple[float, Node]]) -> _Linear | None:
        """Floats add whole numbers to a rounded value, and double it, without moving a tie."""
        core: Node | None = None
        factor, rest, constant, pending = 1.0, [], 0.0, list(terms)
        budget = _MOST_NESTED
        while pending:
            weight, node = pending.pop()
            if node.op is Op.CONST:
                constant += weight * node.number
            elif self._step(node):
                rest.append((weight, node))
            elif node.op is Op.SUM and not node.free:
                if not all(map(is_power_of_two, node.weights)) or not (budget := budget - 1):
                    return None
                pending += [(weight * inner, arg) for inner, arg in node.terms]
                constant += weight * node.number
            elif core:
                return None
            else:
                factor, core = weight, node
        if not lowest_bit(constant, CONSTANT_BITS):
            return None
        return _Linear(factor, core, rest, constant)

    def _grid_part(self, form: _Linear, finest: float = 1.0) -> tuple[Node, float]:
        """All but the core as a whole number, and the power of two that makes it one."""
        steps = (abs(weight) * self._step(node) for weight, node in form.rest)
        scale = 1 / min(1.0, finest, lowest_bit(form.constant, CONSTANT_BITS), *steps)
        terms = [(weight * scale, self.get(node)) for weight, node in form.rest]
        return self.builder.sum(terms, form.constant * scale), scale

    def _ratio(self, form: _Linear | None) -> _Ratio | None:
        builder = self.builder
        core = self._core_ratio(form.core) if form and form.core else None
        if form is None or (form.core and core is None):
            return None
        whole, scale = self._grid_part(form, abs(form.weight))
        if core is None:
            return _Ratio(whole, builder.constant(scale))
        terms = [(form.weight * scale, core.above), (1.0, builder.apply(Op.MUL, whole, core.below))]
        return _Ratio(builder.sum(terms), self._times(scale, core.below))

    def _operands(self, node: Node) -> tuple[Node, Node] | None:
        """The dividend and the divisor, if the spec divides here."""
        constant = self.builder.constant
        if node.op is Op.RECIPROCAL:
            return constant(1.0), node.args[0]
        if node.op is Op.MUL and node.free and node.args[1].op is Op.RECIPROCAL:
            return node.args[0], node.args[1].args[0]
        if node.op is Op.SUM and node.free and node.args[0].op is Op.RECIPROCAL:
            return constant(node.weights[0]), node.args[0].args[0]
        if node.op is Op.SUM and node.free:
            return node.args[0], constant(divisor_of(node.weights[0]))
        if node.op is Op.SUM and len(node.args) == 1 and not node.value:
            weight = node.weights[0]
            return (node.args[0], constant(1 / weight)) if is_power_of_two(weight) else None
        return None

    def _core_ratio(self, node: Node) -> _Ratio | None:
        builder = self.builder
        if pair := self._operands(node):
            return self._quotient(*pair)
        if node.op not in (Op.ABS, Op.MIN, Op.MAX):
            return None
        parts = [part for x in node.args if (part := self._ratio(self._linear([(1.0, x)])))]
        if len(parts) < len(node.args):
            return None
        if node.op is Op.ABS:
            return _Ratio(builder.apply(Op.ABS, parts[0].above), parts[0].below)
        a, b = parts
        crossed = builder.apply(Op.MUL, a.above, b.below), builder.apply(Op.MUL, b.above, a.below)
        return _Ratio(builder.apply(node.op, *crossed), builder.apply(Op.MUL, a.below, b.below))

    def _quotient(self, dividend: Node, divisor: Node) -> _Ratio | None:
        builder, step = self.builder, min(1.0, self._step(dividend), self._step(divisor))
        if not step:
            return None
        above, below = (self._times(1 / step, self.get(x)) for x in (dividend, divisor))
        zero = builder.constant(0.0)
        above = builder.apply(
            Op.SELECT,
            builder.apply(Op.LESS, below, zero, free=True),
            self._times(-1.0, above),
            above,
        )
        above = builder.apply(
            Op.SELECT, builder.apply(Op.EQUAL, below, zero, free=True), zero, above
        )
        return _Ratio(above, self._at_least(builder.apply(Op.ABS, below), 1.0, Flag.DIVIDE_BY_ZERO))

    def _at_least(self, x: Node, least: float, flag: int) -> Node:
        ends = map(self.builder.constant, (least, _NO_LIMIT))
        return self.builder.apply(Op.LIMIT, x, *ends, flag=flag)

    def _divided(self, ratio: _Ratio) -> Node:
        """Aiming between two dividends keeps a float twin's rounded reciprocal off the edge."""
        builder, (above, below) = self.builder, ratio
        if below.op is Op.CONST and below.number == 1:
            return above
        inverse = builder.apply(Op.RECIPROCAL, below, flag=Flag.DIVIDE_BY_ZERO)
        rounded = builder.apply(Op.MUL, builder.sum([(1.0, above)], 0.5), inverse)
        return builder.apply(Op.FLOOR, rounded, above, below, free=True)

    def _floor(self, form: _Linear | None) -> Node | None:
        if form and form.core and form.core.op is Op.SQRT:
            return self._floor_of_root(form, form.core)
        ratio = self._ratio(form)
        return ratio and self._divided(ratio)

    def _floor_of_root(self, form: _Linear, root: Node) -> Node | None:
        builder, square = self.builder, self._ratio(self._linear([(1.0, root.args[0])]))
        if square is None:
            return None
        whole, scale = self._grid_part(form, abs(form.weight))
        above = self._times(
            (form.weight * scale) ** 2, self._at_least(square.above, 0.0, root.flag)
        )
        radicand = self._divided(_Ratio(above, square.below))
        rounded = builder.apply(Op.SQRT, builder.sum([(1.0, radicand)], 0.5), flag=root.flag)
        found = builder.apply(Op.FLOOR, rounded, radicand, free=True)
        if form.weight < 0:  # so the root is rounded up
            back = builder.apply(Op.MUL, builder.apply(Op.MUL, found, found), square.below)
            is_short = builder.apply(Op.LESS, back, above, free=True)
            up = builder.apply(Op.SELECT, is_short, builder.sum([(1.0, found)], 1.0), found)
            found = self._times(-1.0, up)
        return self._divided(
            _Ratio(builder.sum([(1.0, found), (1.0, whole)]), builder.constant(scale))
        )

    def _comparison(self, node: Node) -> Node | None:
        builder, (a, b), zero = self.builder, node.args, self.builder.constant(0.0)
        if all(arg.op is Op.CONST or self._step(arg) for arg in node.args):
            return builder.apply(node.op, self.get(a), self.get(b), free=True)
        gap = self._linear([(1.0, a), (-1.0, b)])
        if ratio := self._ratio(gap):
            return builder.apply(node.op, ratio.above, zero, free=True)
        if gap is None or gap.core is None or gap.core.op is not Op.SQRT:
            return None
        square = self._ratio(self._linear([(1.0, gap.core.args[0])]))
        if square is None:
            return None
        # Squaring keeps the order of two numbers if each keeps its sign.
        whole, scale = self._grid_part(gap, abs(gap.weight))
        signed = builder.apply(Op.MUL, whole, builder.apply(Op.ABS, whole))
        weight = gap.weight * abs(gap.weight) * scale**2
        left = self._times(weight, self._at_least(square.above, 0.0, gap.core.flag))
        right = self._times(-1.0, builder.apply(Op.MUL, signed, square.below))
        return builder.apply(node.op, left, right, free=True)

    def _modulo(self, ratio: _Ratio) -> Node:
        """A ratio's remainder, with bounds that cost nothing and that no analysis would find."""
        builder, (above, below) = self.builder, ratio
        taken = builder.apply(Op.MUL, below, self._divided(ratio))
        left = builder.sum([(1.0, above), (-1.0, taken)])
        left = builder.apply(Op.MAX, left, builder.constant(0.0), free=True)
        return builder.apply(Op.MIN, left, builder.sum([(1.0, below)], -1.0), free=True)

    def _remainder(self, node: Node) -> Node | None:
        """a − b × floor(a / b), as `%` is traced."""
        if node.weights not in ((1, 1), (1,)):
            return None
        builder, (weight, taken) = self.builder, _as_multiple(node.args[-1])
        by, floor = taken.args if taken.op is Op.MUL else (builder.constant(-weight), taken)
        by, floor = (floor, by) if floor.op is not Op.FLOOR else (by, floor)
        pair = self._operands(floor.args[0]) if floor.op is Op.FLOOR else None
        if pair is None or (taken.op is Op.MUL and weight != -1):
            return None
        a, b = pair
        same_a = node.args[:-1] == (a,) and not node.value
        same_a |= a.op is Op.CONST and len(node.args) == 1 and a.value == node.value
        same_b = b is by or (b.op is by.op is Op.CONST and b.value == by.value)
        ratio = self._quotient(a, b) if same_a and same_b else None
        if ratio is None:
            return None
        size = self._times(min(1.0, self._step(a), self._step(b)), self._modulo(ratio))
        divisor, zero = self.get(b), builder.constant(0.0)
        is_negative = builder.apply(Op.LESS, divisor, zero, free=True)
        signed = builder.apply(Op.SELECT, is_negative, self._times(-1.0, size), size)
        is_zero = builder.apply(Op.EQUAL, divisor, zero, free=True)
        flagged = builder.sum([(1.0, self.get(a)), (1.0, size)])  # size is 0, and has the flag
        return builder.apply(Op.SELECT, is_zero, flagged, signed)

    def _angle(self, node: Node) -> Node | None:
        """A rounded value modulo a constant is wrapped, unless its turns are counted too."""
        weight, floor = _as_multiple(node.args[-1])
        if node.weights != (1, 1) or node.value or floor.op is not Op.FLOOR or weight >= 0:
            return None
        turns, period, builder = floor.args[0], -weight, self.builder
        if turns.op is not Op.SUM or turns.args != node.args[:1] or turns.value:
            return None
        if len(self._users[floor]) > 1 or not math.isclose(
            turns.weights[0] * period, 1, rel_tol=1e-15
        ):
            return None
        centred = builder.sum([(1.0, self.get(node.args[0]))], -period / 2)
        wrapped = builder.apply(Op.WRAP, centred, builder.constant(period))
        return builder.sum([(1.0, wrapped)], period / 2)

    def _wrap(self, node: Node) -> Node | None:
        """A period that is a power of two needs only the top bits dropped."""
        if not all(map(self._step, node.args)) or is_power_of_two(node.args[1].number):
            return None
        return self.builder.apply(Op.WRAP, *map(self.get, node.args), free=True)
