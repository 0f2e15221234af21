"""Cheaper arithmetic for the quick step, which may test an operand and give up, not saturate."""

from __future__ import annotations

import dataclasses
import math

from qsmith.compiler.ir.arithmetic import WORD, Care
from qsmith.compiler.ir.program import Kind, Node, Op
from qsmith.compiler.lowering.context import Context
from qsmith.compiler.lowering.costs import Costs
from qsmith.compiler.lowering.numbers import Fixed, Number, excess_bits, inward, testable
from qsmith.language.flags import Flag
from qsmith.targets import Target

_INVERSE_ERROR = 2.0**-26  # a share of it
_FINEST_TEST = 1 / 8  # of a product's range, by which that of its factors' upper halves may be off


def tested_costs(target: Target) -> Costs:
    """A test is a comparison and a jump, with no clamp after it."""
    costs = target.costs
    saturated = min(costs.saturated, costs.wide_rounded + costs.round)
    saturated = saturated if Costs(target).multiplies_halves else costs.saturated
    cheaper = dataclasses.replace(costs, limit=min(costs.plain, costs.limit), saturated=saturated)
    return Costs(dataclasses.replace(target, costs=cheaper))


def static_inverse(cx: Context, node: Node) -> Fixed | None:
    """Of a divisor that is usually positive, with no exponent on the way."""
    (arg,), builder, costs = node.args, cx.builder, cx.costs
    x, reach = cx.number(arg), cx.reach(node)
    is_positive = cx.guide.seen.get(arg, (0, 0))[0] > 0 and node not in cx.invariant
    if not (isinstance(x, Fixed) and reach and is_positive and costs.has_multiplier):
        return None
    x = cx.narrow(x)
    least = math.ceil(1 / (reach.magnitude * x.unit))
    if costs.word_bits < 32 or not least <= x.node.hi or x.node.op is Op.CONST:
        return None
    up = 31 - int(x.node.hi).bit_length()
    up -= x.node.hi * 2**up > WORD
    down = -(int(max(least, x.node.lo)) << up).bit_length()
    unit, price = math.ldexp(1 / x.unit, up + down - 29), cx.weight(node)
    loss = price.of_rounding * unit + price.relative * _INVERSE_ERROR
    if loss > costs.to_scaled + costs.scaled_times * len(cx.users[node]):
        return None
    positive = builder.shifted(builder.limit(x.node, least, int(x.node.hi), Flag.OVERFLOW), up)
    care = Care.WIDE if costs.divide and costs.wide_multiply else Care.ROUGH
    cx.charge(node, unit)
    return Fixed(builder.bounded(Op.INVERSE, positive, builder.constant(down), own=care), unit)


def with_tested_product(cx: Context, node: Node, value: Number) -> Number:
    """In place of a product that saturates, one whose factors' upper halves show that it fits."""
    if not isinstance(value, Fixed) or not cx.costs.multiplies_halves or node in cx.invariant:
        return value
    builder, held = cx.builder, value.node
    product = held.args[0] if held.op is Op.LIMIT else held
    if product.op is not Op.MUL_SATURATED:
        return value
    a, b = product.args
    cuts = [excess_bits(x.magnitude, 2**15) for x in (a, b)]
    grain = 2.0 ** (sum(cuts) - product.own)  # in the product's counts
    slack = math.ceil((a.magnitude * 2 ** cuts[1] + b.magnitude * 2 ** cuts[0]) / 2**product.own)
    slack += math.ceil(grain) + 1
    if slack > _FINEST_TEST * held.magnitude or max(a.magnitude, b.magnitude) > WORD:
        return value
    most = min(held.magnitude, WORD - slack)
    rough = builder.apply(Op.MUL, builder.floored(a, cuts[0]), builder.floored(b, cuts[1]))
    lo, hi = testable(*inward((-most, most), grain))
    tested = builder.share(
        Op.OUTSIDE, Kind.BOOL, (rough, *map(builder.constant, (lo, hi))), lo=0, hi=1
    )
    builder.effect(Op.RAISE, tested, Flag.OVERFLOW)
    ends = Op.MUL_ROUND.bounds([(a.lo, a.hi), (b.lo, b.hi)], product.own, a is b)
    ends = max(ends[0], math.floor(lo * grain) - slack), min(ends[1], math.ceil(hi * grain) + slack)
    return Fixed(builder.bounded(Op.MUL_ROUND, a, b, own=product.own, ends=ends), value.unit)
