"""Lower a curve to a table that is sized to the price of its error, and an angle's wrap."""

from __future__ import annotations

import functools
import math

from qsmith.compiler.analysis.guide import coarse
from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.arithmetic import SATURATED, WIDE
from qsmith.compiler.ir.intervals import EVERYTHING, Interval
from qsmith.compiler.ir.program import Node, Op
from qsmith.compiler.lowering.context import Context
from qsmith.compiler.lowering.numbers import Fixed, Number, Scaled, fit, shift_between
from qsmith.compiler.lowering.products import settled
from qsmith.compiler.lowering.tables import FINEST, Table, design_table, without_flat_ends
from qsmith.language.curves import Curve, Reduction
from qsmith.language.flags import Flag

_BIT_COST = 2  # instructions, roughly, for a table to gain one bit
_COARSEST = 2.0**-6  # of a curve's largest magnitude
_DIRECT_RATIO = 64  # of largest to smallest, up to which exp and log need no exponent
_SINE_AND_COSINE = 2  # uses of one table, beyond which a larger one would gain little
_TURN_BITS = 31  # the most that an angle has in 32 bits
ARGUMENT = 2**29  # the largest count that a table takes


def lower_curve(cx: Context, node: Node) -> Number:
    curve, (lo, hi) = node.curve, _argument_span(cx, node)
    if curve.reduction is Reduction.TURNS:
        return _periodic(cx, node)
    if curve.reduction is Reduction.NONE:
        return _direct(cx, node, curve, _uses(cx, node))
    grows = curve.reduction is Reduction.EXPONENT
    if hi - lo <= math.log2(_DIRECT_RATIO) if grows else 0 < hi <= _DIRECT_RATIO * lo:
        lo, hi = max(lo, curve.lo), min(hi, curve.hi)
        if lo < hi:
            return _direct(cx, node, _part_of(curve, lo, hi), [node])
    return _exponential(cx, node) if grows else _logarithm(cx, node)


@functools.lru_cache(maxsize=64)
def _part_of(curve: Curve, lo: float, hi: float) -> Curve:
    return Curve(curve.name, curve.function, lo, hi)


def _argument_span(cx: Context, node: Node) -> Interval:
    lo, hi = cx.guide.derived.get(node.args[0], EVERYTHING)
    return coarse(lo if lo < 0 else 0.98 * lo), coarse(hi if hi > 0 else 0.98 * hi)


def _uses(cx: Context, node: Node) -> list[Node]:
    """The nodes that share a curve's table, which the most demanding of them sizes."""
    return [n for n in cx.users if n.op is Op.CURVE and n.curve.table is node.curve.table]


def wanted_error(price: float, size: float) -> float:
    wanted = min(max(_BIT_COST / (price + 1e-300), FINEST * size), _COARSEST * size)
    return fit(wanted, 1.0, 2)


def _table(
    cx: Context, curve: Curve, span: Interval, step: float, base: float, error: float
) -> Table:
    lo, hi = math.floor(span[0] / step + 1e-6), math.ceil(span[1] / step - 1e-6)
    return design_table(curve, lo, max(hi, lo + 1), step, base, error, cx.costs)


def _counts_within(cx: Context, node: Node, step: float, span: Interval) -> Node:
    """The argument in counts of `step`. It is clamped first, so that it cannot grow wide."""
    value = cx.number(node.args[0])
    if isinstance(value, Fixed):
        ends = math.floor(span[0] / value.unit), math.ceil(span[1] / value.unit)
        if value.magnitude > 2 * intervals.magnitude(span):
            value = Fixed(cx.builder.clamped(value.node, *ends), value.unit)
    return cx.in_units(value, step, node.args[0]).node


def _direct(cx: Context, node: Node, curve: Curve, uses: list[Node]) -> Fixed:
    span = intervals.meet(
        intervals.hull(*(_argument_span(cx, use) for use in uses)), (curve.lo, curve.hi)
    )
    span = span if span[0] < span[1] else (curve.lo, curve.hi)
    size = coarse(intervals.magnitude(curve.bounds(*span))) or 1.0
    error = wanted_error(max(cx.weight(use).of_rounding for use in uses), size)
    span = without_flat_ends(curve, *span, error / 64)
    step = fit(intervals.magnitude(span), cx.scales.bases[uses[0].args[0]], ARGUMENT)
    table = _table(cx, curve, span, step, cx.scales.bases[uses[0]], error)
    cx.charge(node, table.error)
    return Fixed(cx.builder.looked_up(table, _counts_within(cx, node, step, span)), table.unit)


def _in_turns(cx: Context, arg: Node, period: float, key: Node) -> tuple[Node, int]:
    """An angle in counts of which a power of two make a turn, and that power."""
    value, reach, finest = cx.number(arg), cx.reach(arg), math.ldexp(period, -_TURN_BITS)
    if isinstance(value, Scaled) and reach and reach.magnitude < finest * WIDE / 2:
        # However many turns there are, they must not crowd out the part of one that is left.
        return cx.in_range(value, finest, key, reach).node, _TURN_BITS
    value = cx.static(arg)
    bits = shift_between(period / value.unit)
    if bits is None:
        bits = shift_between(period / fit(value.magnitude * 1.01, period))
    assert bits is not None
    bits = min(max(bits, 8), _TURN_BITS)
    return cx.in_units(value, math.ldexp(period, -bits), key).node, bits


def _periodic(cx: Context, node: Node) -> Fixed:
    builder, uses = cx.builder, _uses(cx, node)
    error = wanted_error(max(cx.weight(use).of_rounding for use in uses), 1.0)
    base = cx.scales.bases[uses[0]]
    runs = min(len(uses), _SINE_AND_COSINE) if cx.costs.word_bits == 32 else 1  # or flash is scarce
    table = design_table(node.curve.table, 0, ARGUMENT, 0.5 / ARGUMENT, base, error, cx.costs, runs)
    counts, bits = _in_turns(cx, node.args[0], 1.0, node.args[0])
    lagged = builder.sum([(1, counts)], -round(node.curve.lag * 2**bits))
    size = builder.apply(Op.ABS, builder.low_bits(lagged, bits, signed=True))
    cx.charge(node, table.error)
    return Fixed(builder.looked_up(table, builder.shifted(size, 30 - bits)), table.unit)


def _needs_64_bits(cx: Context, exponent: Node, size: float) -> bool:
    """Whether an exponent's whole part would crowd out a fraction that is worth keeping."""
    return cx.policy.is_measured and cx.wants_64_bits(exponent, size)


def _exponential(cx: Context, node: Node) -> Number:
    builder, curve = cx.builder, node.curve
    lo, hi = (min(max(end, curve.lo), curve.hi) for end in _argument_span(cx, node))
    size = max(-lo, hi, 1.0)
    step = fit(1.0 if _needs_64_bits(cx, node.args[0], size) else size, 1.0, ARGUMENT)
    bits = round(-math.log2(step))
    counts = _counts_within(cx, node, step, (lo, hi))
    counts = builder.clamped(counts, math.floor(lo / step), math.ceil(hi / step))
    error = wanted_error(max(cx.weight(use).relative for use in _uses(cx, node)), 1.0)
    table = _table(cx, curve.table, (0, 1 - 1 / ARGUMENT), 1 / ARGUMENT, 1.0, error)
    power = builder.looked_up(table, builder.shifted(builder.low_bits(counts, bits), 29 - bits))
    mantissa = builder.shifted(power, 29 + round(math.log2(table.unit)))
    packed = builder.scaled(
        Op.PACK, builder.clamped(mantissa, 2**29, SATURATED - 1), builder.floored(counts, bits)
    )
    return settled(cx, node, Scaled(packed, 2.0))


def _logarithm(cx: Context, node: Node) -> Fixed:
    builder, value = cx.builder, cx.as_scaled(cx.number(node.args[0]))
    mantissa, exponent = builder.parts(value.node)
    error = wanted_error(max(cx.weight(use).of_rounding for use in _uses(cx, node)), 1.0)
    table = _table(cx, node.curve.table, (1, 2), 1 / ARGUMENT, 1.0, error)
    positive = builder.limit(mantissa, 2**29, SATURATED, Flag.DOMAIN)
    fraction = builder.looked_up(table, positive)
    offset = math.log2(value.unit) - 1
    size = max(abs(end + offset) for end in (exponent.lo, exponent.hi + 1))
    wide = _needs_64_bits(cx, node, size)
    unit = table.unit if wide else max(fit(size * 1.01, 1.0), table.unit)
    terms = [(1.0, Fixed(exponent, 1.0), math.inf), (1.0, Fixed(fraction, table.unit), 1.0)]
    total = cx.combination(node, terms, offset, unit, wide).node
    cx.charge(node, table.error)
    if _argument_span(cx, node)[0] <= 0:
        outside = builder.apply(Op.LESS, mantissa, positive)
        total = builder.apply(Op.SELECT, outside, builder.constant(0), total)
    return Fixed(total, unit)


def lower_wrap(cx: Context, node: Node) -> Fixed:
    builder, (arg, period) = cx.builder, (node.args[0], node.args[1].number)
    counts, bits = (
        _counted(cx, arg, period) or _in_long_turns(cx, node) or _in_turns(cx, arg, period, node)
    )
    if bits <= 32:
        angle = builder.low_bits(counts, bits, signed=True)
    else:
        left = builder.sum([(1, counts), (-1 << bits, builder.shifted(counts, -bits))])
        angle = builder.known(left, -1 << bits - 1, (1 << bits - 1) - 1)
    builder.decided(node.site, builder.apply(Op.LESS, angle, builder.constant(0)))
    return Fixed(angle, math.ldexp(period, -bits))


def _in_long_turns(cx: Context, node: Node) -> tuple[Node, int] | None:
    """An angle in more than 32 bits to the turn, if it has them and they are worth keeping."""
    value, period = cx.number(node.args[0]), node.args[1].number
    if not isinstance(value, Fixed) or not cx.wants_64_bits(node, period):
        return None
    unit = max(fit(value.unit, period, 1), fit(max(value.magnitude, period), period, WIDE >> 2))
    bits = shift_between(period / unit)
    return (cx.in_units(value, unit, node).node, bits) if bits and bits > 32 else None


def _counted(cx: Context, arg: Node, period: float) -> tuple[Node, int] | None:
    """A difference of counters, exactly, although it may not fit 32 bits until it wraps."""
    step = cx.scales.steps.get(arg)
    bits = shift_between(period / step) if step and arg.op is Op.SUM else None
    if not step or bits is None or not 0 < bits <= 53:
        return None
    terms = []
    for weight, term in arg.terms:
        value = cx.number(term)
        ratio = weight * value.unit / step
        if not isinstance(value, Fixed) or abs(ratio - round(ratio)) > 1e-9 or abs(ratio) > 2**20:
            return None
        terms.append((round(ratio), value.node))
    return cx.builder.sum(terms, round(arg.number / step)), bits
