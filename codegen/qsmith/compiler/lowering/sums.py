"""Lower a weighted sum: in 32 bits, in 64, or with a run-time exponent."""

from __future__ import annotations

import dataclasses
import functools
import math

from qsmith.compiler.analysis.grids import lowest_bit
from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.arithmetic import INT32_MAX, WIDE, WORD, scaled_constant
from qsmith.compiler.ir.builder import span as span_of
from qsmith.compiler.ir.intervals import Interval
from qsmith.compiler.ir.operations.fixed import wide_product_cost
from qsmith.compiler.ir.program import Kind, Node, Op, Variable
from qsmith.compiler.lowering.context import Context
from qsmith.compiler.lowering.numbers import Fixed, Number, Scaled, fit, shift_between
from qsmith.compiler.lowering.pricing import Reach
from qsmith.compiler.lowering.whole_bytes import aligned_unit

_WIDE_TERM = 10  # the extra instructions for one term of a 64-bit sum
_SLACK = 1 + 2**-7  # rounded coefficients can carry a sum a little past its true bounds


def lower_sum(cx: Context, node: Node, home: Variable | None) -> Number:
    """`home` is the integer variable that the result is bound for, if there is one."""
    values = [cx.number(arg) for arg in node.args]
    if len(values) == 1 and not node.value and (free := _rescaled(cx, node, values[0])):
        return free
    costs, price, count = cx.costs, cx.weight(node), len(values) + bool(node.value)
    multiplied = sum(
        shift_between(abs(w) * v.unit / cx.scales.bases[node]) is None
        for w, v in zip(node.weights, values, strict=True)
    )
    scaled_cost = sum(map(cx.scaled_cost, node.args)) + costs.scaled_add * (count - 1)
    scaled_cost += costs.scaled_mul * multiplied + price.relative * 2**-30
    fixed_cost = sum(map(cx.fixed_cost, node.args)) + costs.multiply * multiplied
    for place, (weight, value) in enumerate(zip(node.weights, values, strict=True)):
        size = abs(weight) * cx.telling_size(node, place)
        if isinstance(value, Fixed) and value.node.is_wide and cx.wants_64_bits(node, size):
            scaled_cost += price.absolute * size * 2**-30  # a mantissa drops what may not cancel
    if home is not None and home.kind is Kind.SCALED:
        fixed_cost = math.inf
    elif (
        home is None and cx.policy.prefers_exponents and any(isinstance(v, Scaled) for v in values)
    ):
        fixed_cost += 2 * costs.to_scaled * any(user.op is not Op.STORE for user in cx.users[node])
    else:
        scaled_cost += costs.to_fixed
    if math.isinf(fixed_cost):
        return _scaled_sum(cx, node, values)

    spans = [_span(cx, arg, value) for arg, value in zip(node.args, values, strict=True)]
    bounds = intervals.weighted(zip(node.weights, spans, strict=True), node.number)
    size, claim = intervals.magnitude(bounds) * _SLACK, _claim(cx, node, bounds, home)
    size = min(size, claim.magnitude) if claim else size
    base, exact = cx.scales.bases[node], _exact_unit(node, values, cx.scales.bases[node])
    narrow_unit, wide_unit = max(exact, fit(size, base)), max(exact, fit(size, base, WIDE // 2))
    stays_wide = home is not None and home.kind is Kind.INTEGER and home.hi > INT32_MAX
    if (
        home is not None
        and home.kind is Kind.INTEGER
        and shift_between(home.unit / base) is not None
    ) and (home.hi > WORD >> 8 or cx.is_exact(node)):
        narrow_unit, wide_unit = max(narrow_unit, home.unit), max(wide_unit, home.unit)
    reach = cx.reach(node)
    if (
        home is None
        and cx.policy.is_measured
        and cx.wants_64_bits(node, reach.magnitude if reach else size)
    ):
        # Among exponents, 64 static bits gain nothing.
        is_static = not cx.may_scale(node) or all(isinstance(value, Fixed) for value in values)
        stays_wide = node in cx.totals or is_static
        if stays_wide:
            wide_unit = _wide_unit(values, wide_unit, fit(size, base, WIDE >> 4))
    final_unit = fit(reach.magnitude, base) if reach and not stays_wide else wide_unit
    wide_unit = max(wide_unit, final_unit / 256)
    entering = sum(
        min(_entry_loss(cx, node, weight, span), _wide_entry_cost(cx))
        for weight, span, value in zip(node.weights, spans, values, strict=True)
        if isinstance(value, Scaled)
    )
    roundings = (
        math.sqrt(count) if cx.policy.is_measured else count
    )  # a proof takes them all one way
    narrow_cost = fixed_cost + price.of_rounding * narrow_unit * roundings / 2 * (
        narrow_unit > exact
    )
    wide_cost = (
        fixed_cost + _WIDE_TERM * count + (0 if stays_wide else costs.wide_round + costs.limit)
    )
    wide_cost += price.of_rounding * final_unit * (final_unit > exact) / 2 + entering
    if cx.may_scale(node) and scaled_cost < min(narrow_cost, wide_cost) and node not in cx.totals:
        return _scaled_sum(cx, node, values)
    is_narrow = narrow_cost <= wide_cost and not stays_wide
    if is_narrow and costs.multiplies_bytes and not cx.is_exact(node):
        terms = [(w, v) for w, v in zip(node.weights, values, strict=True) if isinstance(v, Fixed)]
        stored = home.unit if home is not None and home.kind is Kind.INTEGER else 0.0
        narrow_unit = aligned_unit(costs, narrow_unit, terms, stored, price.of_rounding)
    total = _fixed_sum(cx, node, values, narrow_unit if is_narrow else wide_unit, not is_narrow)
    total = cx.confined(total, node, claim) if claim else total
    if stays_wide:
        return total
    return tightened(cx, node, total)


def _wide_unit(values: list[Number], finest: float, usual: float) -> float:
    """That of a term of 64 bits if it will do, since each shift of one takes four instructions."""
    own = (x.unit for x in values if isinstance(x, Fixed) and x.node.is_wide)
    suiting = (x for x in own if finest <= x <= usual and shift_between(x / usual) is not None)
    return max(suiting, default=max(finest, usual))


def tightened(cx: Context, node: Node, value: Fixed) -> Fixed:
    """Saturate a value whose bounds are far looser than its range, and fit it to 32 bits."""
    reach = cx.reach(node)
    if (
        reach
        and not reach.derived
        and not (reach.harmless and node.op is Op.SUM and not value.node.is_wide)
        and value.magnitude > (1 if value.node.is_wide else 4) * reach.magnitude
    ):
        unit = max(value.unit, fit(reach.magnitude, value.unit))
        value = cx.confined(cx.in_units(value, unit, node), node, reach)
    narrow = cx.narrow(value)
    cx.charge(node, narrow.unit / 2 * (narrow.unit > value.unit))
    return narrow


def _rescaled(cx: Context, node: Node, value: Number) -> Number | None:
    """A constant factor is free where the result may simply count in other units."""
    weight = node.weights[0]
    unit = value.unit * abs(weight)
    is_rooted = node.args[0] in cx.scales.exact and all(u.op is Op.SQRT for u in cx.users[node])
    if shift_between(unit / cx.scales.bases[node]) is None and not is_rooted:
        return None
    if isinstance(value, Fixed):
        return Fixed(cx.builder.sum([(1 if weight > 0 else -1, value.node)]), unit)
    negated = value.node if weight > 0 else cx.builder.scaled(Op.SCALED_NEGATE, value.node)
    return Scaled(negated, unit, value.times)


def _span(cx: Context, node: Node, value: Number) -> Interval:
    if isinstance(value, Fixed):
        return value.span
    reach = cx.reach(node)
    assert reach is not None
    return reach.span


def _claim(cx: Context, node: Node, bounds: Interval, home: Variable | None) -> Reach | None:
    """The derived range, where it is worth the trouble of checking it afterwards."""
    derived = cx.derived(node)
    if derived is None or not derived.derived:
        return None
    stored = home is not None and cx.reach(node) == derived
    return derived if stored or intervals.magnitude(bounds) > 1.25 * derived.magnitude else None


def _exact_unit(node: Node, values: list[Number], base: float) -> float:
    """The coarsest unit in which the sum needs no rounding, or 0."""
    bits = [lowest_bit(node.number / base, 31)]
    for weight, value in zip(node.weights, values, strict=True):
        bits.append(lowest_bit(weight * value.unit / base, 12) if isinstance(value, Fixed) else 0.0)
    return base * min(bits)


def _fixed_sum(cx: Context, node: Node, values: list[Number], unit: float, wide: bool) -> Fixed:
    terms = []
    for place, ((weight, arg), value) in enumerate(zip(node.terms, values, strict=True)):
        if isinstance(value, Scaled) and wide:
            span = _span(cx, arg, value)
            if _entry_loss(cx, node, weight, span) > _wide_entry_cost(cx):
                terms.append((1.0, _wide_term(cx, weight, arg, value, unit), math.inf))
                continue
        fixed = cx.as_fixed(value, arg, _entry_unit(value, unit / abs(weight)))
        if len(cx.users[arg]) == 1:
            fixed = _rounded_once(cx, node, fixed, unit / abs(weight))
            fixed = _unrounded(cx, fixed, unit / abs(weight)) if wide else fixed
        terms.append((weight, fixed, cx.telling_size(node, place)))
    return cx.combination(node, terms, node.number, unit, wide)


def _rounded_once(cx: Context, total: Node, term: Fixed, unit: float) -> Fixed:
    """A term that ends in a shift of its own can take the sum's shift with it."""
    old, more = term.node, shift_between(unit / term.unit) or 0
    if old.op not in (Op.ROUND, Op.MUL_ROUND) or more <= 0 or 2 * old.magnitude <= 1 << more:
        return term
    new = dataclasses.replace(old, value=old.own + more)
    if cx.costs.of(new) >= cx.costs.of(old) + cx.costs.shifting(old.counts, more, rounds=True):
        return term
    cx.charge(total, unit / 2)
    known = (int(old.lo) >> more) - 1, (int(old.hi) >> more) + 2  # from a test of its factors
    ends = old.op.bounds([span_of(x) for x in old.args], new.own, old.args[0] is old.args[-1])
    shorter = cx.builder.bounded(old.op, *old.args, own=new.own, ends=intervals.meet(ends, known))
    return Fixed(shorter, math.ldexp(term.unit, more))


def _unrounded(cx: Context, term: Fixed, unit: float) -> Fixed:
    """A product need not be rounded to 32 bits, if a wide sum would only shift it back up."""
    old, costs = term.node, cx.costs
    if old.op is not Op.MUL_ROUND or (shift_between(term.unit / unit) or 0) < old.own:
        return term
    if costs.word_bits < 32 or wide_product_cost(costs, *old.args) > costs.of(old) + costs.round:
        return term
    a, b = old.args
    return Fixed(cx.builder.product(a, b), math.ldexp(term.unit, -old.own))


def _entry_loss(cx: Context, node: Node, weight: float, span: Interval) -> float:
    """The price of rounding a term with an exponent to 32 bits, on its way into a static sum."""
    return cx.weight(node).of_rounding * abs(weight) * intervals.magnitude(span) / WORD / 2


def _wide_entry_cost(cx: Context) -> float:
    return cx.costs.scaled_mul + cx.costs.wide_round + cx.costs.limit


def _wide_term(cx: Context, weight: float, arg: Node, value: Scaled, unit: float) -> Fixed:
    """Straight into the sum's units, so that a small change to a large total is not lost."""
    reach = cx.reach(arg)
    assert reach is not None
    weighted = reach._replace(span=intervals.weighted([(weight, reach.span)], 0))
    return cx.in_range(Scaled(cx.scaled_in(value, unit, weight), unit), unit, arg, weighted)


def _entry_unit(value: Number, wanted: float) -> float:
    """A scaled term goes straight into the sum's units, if no multiplication lies between."""
    return wanted if shift_between(value.unit / wanted) is not None else 0.0


def _scaled_sum(cx: Context, node: Node, values: list[Number]) -> Scaled:
    builder, base = cx.builder, cx.scales.bases[node]
    parts = [cx.scaled_in(v, base, weight) for weight, v in zip(node.weights, values, strict=True)]
    if node.value:
        parts.append(builder.constant(scaled_constant(node.number / base)))
    return Scaled(functools.reduce(functools.partial(builder.scaled, Op.SCALED_ADD), parts), base)
