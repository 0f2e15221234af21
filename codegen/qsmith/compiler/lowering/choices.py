"""Lower what compares or chooses: min, max, clamps, selects, comparisons and floor."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction

from qsmith.compiler.analysis.grids import lowest_bit
from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.arithmetic import SATURATED, WIDE, WORD, ZERO
from qsmith.compiler.ir.intervals import EVERYTHING
from qsmith.compiler.ir.program import Kind, Node, Op, Variable
from qsmith.compiler.lowering.context import Context
from qsmith.compiler.lowering.numbers import (
    Fixed,
    Number,
    Scaled,
    fit,
    inward,
    shift_between,
    toward_zero,
)
from qsmith.compiler.lowering.pricing import Reach
from qsmith.language.flags import Flag

_SCALED_PENALTY = 30  # the instructions that an exponent goes on to cost its users


def lower_choice(cx: Context, node: Node, home: Variable | None) -> Number:
    args = node.args[1:] if node.op is Op.SELECT else node.args
    if node.op is Op.LIMIT and all(arg.op is Op.CONST for arg in args[1:]):
        clamped = _clamp(cx, node, home)
        if clamped:
            return clamped
    spans = [cx.number(arg).span for arg in args if _is_fixed(cx, arg)]  # type: ignore[union-attr]
    if len(spans) < len(args):
        static = _static_clip(cx, node, home) or _static_extreme(cx, node, home)
        static = static or _static_hold(cx, node, home)
        return static or _scaled_choice(cx, node, args, home)
    idle = node.op.passes_through(spans) if node.op in (Op.MIN, Op.MAX) else None
    if idle is not None and args[idle].op is not Op.CONST:  # a far bound must not coarsen it
        return cx.values[args[idle]]
    size = intervals.magnitude(intervals.hull(*spans))
    loss = cx.weight(node).absolute * fit(size, 1.0) * (not cx.is_exact(node))
    wide = any(arg.op is not Op.CONST and cx.values[arg].node.is_wide for arg in args)
    if (
        cx.may_scale(node)
        and not wide
        and loss > 2 * (_SCALED_PENALTY + sum(map(cx.scaled_cost, args)))
    ):
        signals = [cx.values[arg] for arg in args if arg.op is not Op.CONST]
        if any(value.unit < fit(size, 1.0) / 4 for value in signals) or len(signals) < len(args):
            return _scaled_choice(cx, node, args, home)
    unit = _common_unit(cx, node, args, cx.scales.bases[node], wide or node in cx.scales.exact)
    operands = [_counts(cx, arg, unit, node) for arg in args]
    if node.op is Op.SELECT:
        operands.insert(0, cx.condition(node.args[0]))
    return Fixed(cx.builder.apply(node.op, *operands, flag=node.flag), unit)


def _is_fixed(cx: Context, node: Node) -> bool:
    return isinstance(cx.number(node), Fixed)


def _common_unit(cx: Context, key: Node, args: Sequence[Node], base: float, wide: bool) -> float:
    """Fine enough to lose nothing that matters, if the word allows."""
    units, size, price = [], 0.0, cx.weight(key).absolute
    for arg in args:
        value = cx.number(arg)
        assert isinstance(value, Fixed)
        size = max(size, value.magnitude)
        if arg.op is Op.CONST:
            enough = fit(1 / price, base, 2) if price else math.inf
            units.append(max(base * lowest_bit(arg.number / base, 31), enough))
        else:
            units.append(value.unit if shift_between(value.unit / base) is not None else 0.0)
    unit = max(min(units), fit(size, base, WIDE if wide else 2**31))
    return unit if math.isfinite(unit) else base


def _counts(cx: Context, arg: Node, unit: float, key: Node) -> Node:
    if arg.op is Op.CONST:
        return cx.builder.constant(toward_zero(arg.number, unit))
    return cx.in_units(cx.values[arg], unit, key).node


def _clamp(cx: Context, node: Node, home: Variable | None) -> Fixed | None:
    """Constant bounds round inward, so that the C stays within what was declared."""
    value, bounds = cx.number(node.args[0]), (node.args[1].number, node.args[2].number)
    base = cx.scales.bases[node]
    if isinstance(value, Scaled):
        unit = (
            fit(intervals.magnitude(bounds), base, SATURATED - 2)
            if math.isfinite(sum(bounds))
            else math.inf
        )
        if home is not None and home.kind is Kind.INTEGER and home.hi > WORD >> 8:
            unit = max(unit, home.unit)
        stays_scaled = home is not None and home.kind is Kind.SCALED
        if stays_scaled or not cx.weight(node).absolute * unit < 2 * _SCALED_PENALTY:
            return None
    elif intervals.within(value.span, bounds):
        return value
    elif node in cx.totals and value.node.is_wide:  # as fine as the state that it goes back to
        unit = value.unit
    else:
        acting = [end for end in node.args[1:] if value.span[0] < end.number < value.span[1]]
        unit = _common_unit(cx, node, [node.args[0], *acting], base, value.node.is_wide)
    lo, hi = inward(bounds, unit)
    counts = cx.in_units(value, unit, node).node
    if _is_never_passed(cx, node) and cx.is_exact(node):  # and nothing is rounded
        return cx.confined(Fixed(counts, unit), node, Reach(bounds, derived=True))
    if _is_never_passed(cx, node):
        return Fixed(cx.builder.clamped(counts, min(lo, hi), hi), unit)
    return Fixed(cx.builder.limit(counts, min(lo, hi), hi, node.flag), unit)


def _is_never_passed(cx: Context, limit: Node) -> bool:
    """Whether only a rounding can take a value past its declared bounds, as after a clip."""
    is_declared = limit.flag in (Flag.STATE_BOUND, Flag.OUTPUT_RANGE)
    ends = limit.args[1].number, limit.args[2].number
    return is_declared and intervals.within(cx.guide.derived.get(limit.args[0], EVERYTHING), ends)


def _static_clip(cx: Context, node: Node, home: Variable | None) -> Fixed | None:
    """Between constants, a value with an exponent can lose it first: the conversion saturates."""
    inner, (lo, hi) = node, EVERYTHING
    while inner.op in (Op.MIN, Op.MAX) and any(arg.op is Op.CONST for arg in inner.args):
        end, signal = sorted(inner.args, key=lambda arg: arg.op is not Op.CONST)
        held = min(max(end.number, lo), hi)
        lo, hi = (held, hi) if inner.op is Op.MAX else (lo, held)
        inner = signal
    if cx.guide.derived.get(inner, EVERYTHING)[0] >= 0:
        lo = min(max(lo, 0.0), hi)
    value = cx.values.get(inner)
    if not math.isfinite(hi - lo) or not isinstance(value, Scaled):
        return None
    if not (unit := _static_unit(cx, node, max(-lo, hi), home)):
        return None
    least, most = inward((lo, hi), unit)
    counts = cx.in_units(value, unit, node).node
    return Fixed(cx.builder.clamped(counts, min(least, most), most), unit)


def _static_extreme(cx: Context, node: Node, home: Variable | None) -> Fixed | None:
    """Of a static signal and one with an exponent, as in a peak hold, the second can lose it."""
    signals = [arg for arg in node.args if arg.op is not Op.CONST]
    if node.op not in (Op.MIN, Op.MAX) or not any(_is_fixed(cx, arg) for arg in signals):
        return None
    size = max(intervals.magnitude(cx.guide.derived.get(arg, EVERYTHING)) for arg in node.args)
    if not math.isfinite(size) or not (unit := _static_unit(cx, node, size, home)):
        return None
    return Fixed(cx.builder.apply(node.op, *(_counts(cx, x, unit, node) for x in node.args)), unit)


def _static_hold(cx: Context, node: Node, home: Variable | None) -> Fixed | None:
    """Where a static state keeps its value or takes a new one, only the new one is converted."""
    if node.op is not Op.SELECT or home is None or not (reach := cx.reach(node)):
        return None
    values, most = [cx.number(x) for x in node.args[1:]], WIDE if home.is_wide else WORD
    is_held = any(isinstance(x, Fixed) and x.node.variable is home for x in values)
    if not is_held or reach.magnitude > most * home.unit:
        return None
    arms = (x if isinstance(x, Fixed) else cx.in_range(x, home.unit, node, reach) for x in values)
    chosen = cx.builder.apply(Op.SELECT, cx.condition(node.args[0]), *(x.node for x in arms))
    return Fixed(chosen, home.unit)


def _static_unit(cx: Context, node: Node, size: float, home: Variable | None) -> float | None:
    """That in which a choice can do without its exponent, unless it would lose too much."""
    unit = fit(size, cx.scales.bases[node], SATURATED - 2)
    stays_scaled = home is not None and home.kind is Kind.SCALED
    is_fine = cx.weight(node).absolute * unit < _SCALED_PENALTY / 4
    return unit if is_fine and not stays_scaled else None


def _scaled_choice(cx: Context, node: Node, args: Sequence[Node], home: Variable | None) -> Number:
    builder = cx.builder
    if node.op is Op.ABS:
        x = cx.as_scaled(cx.number(args[0]))
        negative = builder.apply(Op.LESS, builder.scaled(Op.MANTISSA, x.node), builder.constant(0))
        return Scaled(
            _select(cx, negative, builder.scaled(Op.SCALED_NEGATE, x.node), x.node), x.unit
        )
    unit = _scaled_unit(cx, args, cx.scales.bases[node])
    unit = home.unit if home is not None and home.kind is Kind.SCALED else unit
    finite = [arg for arg in args if arg.op is not Op.CONST or math.isfinite(arg.number)]
    operands = {arg: cx.scaled_in(cx.number(arg), unit) for arg in finite}
    result = operands[args[0]]
    if node.op is Op.SELECT:
        return Scaled(_select(cx, cx.condition(node.args[0]), result, operands[args[1]]), unit)
    if node.op is Op.LIMIT and all(arg.op is Op.CONST and arg in operands for arg in args[1:]):
        bounds = (operands[arg] for arg in args[1:])
        if home is not None and result.slack > home.slack and home.kind is Kind.SCALED:
            result = builder.scaled(Op.SCALED_NORMALISE, result)  # then it is fit to store
        return Scaled(builder.scaled(Op.SCALED_LIMIT, result, *bounds, flag=node.flag), unit)
    for op, arg in zip(
        (Op.MAX, Op.MIN) if node.op is Op.LIMIT else (node.op,), args[1:], strict=True
    ):
        if arg in operands:
            pair = (result, operands[arg]) if op is Op.MAX else (operands[arg], result)
            beyond = _less(cx, *pair)
            if node.flag:
                builder.effect(Op.RAISE, beyond, node.flag)
            result = _select(cx, beyond, operands[arg], result)
    return Scaled(result, unit)


def _scaled_unit(cx: Context, args: Sequence[Node], otherwise: float) -> float:
    scaled = (cx.values.get(arg) for arg in args)
    return next((value.unit for value in scaled if isinstance(value, Scaled)), otherwise)


def _select(cx: Context, condition: Node, a: Node, b: Node) -> Node:
    if condition.op is Op.CONST:
        return a if condition.value else b
    return a if a is b else cx.builder.scaled(Op.SELECT, condition, a, b)


def lower_comparison(cx: Context, node: Node) -> Node:
    builder, (a, b) = cx.builder, node.args
    if not (_is_fixed(cx, a) and _is_fixed(cx, b)):
        return _scaled_comparison(cx, node)
    if Op.CONST not in (a.op, b.op):
        wide = any(cx.values[arg].node.is_wide for arg in node.args)
        exact = cx.is_exact(a) and cx.is_exact(b)
        unit = _common_unit(cx, a, node.args, cx.scales.bases[a], wide or exact)
        return builder.apply(node.op, *(_counts(cx, arg, unit, arg) for arg in node.args))
    signal, threshold = (b, a) if a.op is Op.CONST else (a, b)
    value = cx.values[signal]
    above, below = inward((threshold.number, threshold.number), value.unit)
    if not cx.is_exact(signal):
        above = below = toward_zero(threshold.number, value.unit)
    if node.op is Op.EQUAL and above != below:
        return builder.constant(False)
    edge = builder.constant(below if threshold is a else above)
    return builder.apply(node.op, *((edge, value.node) if threshold is a else (value.node, edge)))


def _scaled_comparison(cx: Context, node: Node) -> Node:
    builder = cx.builder
    unit = _scaled_unit(cx, node.args, 1.0)
    a, b = (cx.scaled_in(cx.number(arg), unit) for arg in node.args)
    if node.op is Op.LESS:
        return _less(cx, a, b)
    return builder.apply(Op.NOT, builder.apply(Op.OR, _less(cx, a, b), _less(cx, b, a)))


def _less(cx: Context, a: Node, b: Node) -> Node:
    if ZERO in (a.value, b.value):  # the sign alone tells
        return cx.builder.apply(Op.LESS, *(cx.builder.scaled(Op.MANTISSA, x) for x in (a, b)))
    return cx.builder.scaled(Op.SCALED_LESS, a, b)


def lower_floor(cx: Context, node: Node) -> Fixed:
    builder, arg = cx.builder, node.args[0]
    value = cx.static(arg)
    if value.unit == 1:
        return value
    if shift_between(value.unit) is None or not cx.wants_64_bits(arg, value.magnitude):
        value = cx.narrow(value)
    ratio = Fraction(value.unit).limit_denominator(1 << 16)
    rational = cx.is_exact(arg) and abs(ratio / Fraction(value.unit) - 1) < 1e-12
    if (
        shift_between(value.unit) is None
        and rational
        and value.node.magnitude * ratio.numerator < 2**28
    ):
        # Aiming at the middle of each step leaves half a step for the factor's rounding.
        odd = builder.sum([(2 * ratio.numerator, value.node)], 1)
        shift = int(odd.magnitude * ratio.denominator).bit_length() + 1
        factor = builder.constant(round(Fraction(1 << shift, 2 * ratio.denominator)))
        return Fixed(builder.floored(builder.product(odd, factor), shift), 1.0)
    unit = value.unit if shift_between(value.unit) is not None else fit(value.magnitude * 1.01, 1.0)
    shift = max(0, -(shift_between(unit) or 0))
    return Fixed(builder.floored(cx.in_units(value, unit, arg).node, shift), max(unit, 1.0))
