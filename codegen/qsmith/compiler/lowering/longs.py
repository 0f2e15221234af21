"""Lower the values for which a 30-bit mantissa is too short."""

from __future__ import annotations

import dataclasses
import math

from qsmith.compiler.ir.arithmetic import MAX_EXPONENT, WIDE, WORD
from qsmith.compiler.ir.long_numbers import MOST, encoded
from qsmith.compiler.ir.program import Kind, Node, Op, Role, Variable
from qsmith.compiler.lowering.context import Context
from qsmith.compiler.lowering.numbers import Fixed, Number, Scaled, fit
from qsmith.compiler.lowering.plan import FormatPlan, Policy
from qsmith.compiler.lowering.pricing import OUTPUT_HEADROOM, Prices, Reach
from qsmith.compiler.lowering.scales import Key
from qsmith.language.curves import Reduction
from qsmith.language.flags import Flag

_MOST_STORED = encoded(2.0**MAX_EXPONENT)
_LAST_BIT = 2.0**-30  # of a short mantissa
_LIKE_THE_HEAVIEST = 8  # times less weight, which a state may have and still be long with it
_FOR_STATIC = 2**12  # times the size at which a value matters most, which its range may be


def _is_worth_it(prices: Prices, key: Key) -> bool:
    if not prices.policy.allows_long or prices.is_exact(key) or key in prices.carriers:
        return False
    # A product needs long factors, and makes a sum of two long numbers of the sum that it is in.
    is_product = isinstance(key, Node) and key.op.power
    cost = 2 * prices.costs.long_mul if is_product else prices.costs.long_total
    return _is_dearer_than(prices, prices.weight(key).relative, cost)


def _is_dearer_than(prices: Prices, weight: float, cost: float) -> bool:
    """Whether the last bit of a short mantissa is."""
    return weight * prices.policy.long_premium * _LAST_BIT > cost


def _is_held_statically(prices: Prices, variable: Variable | None) -> bool:
    """Whether 64 static bits would hold a variable about as finely as a long mantissa."""
    reach = prices.derived(variable) if variable else None
    if variable is None or reach is None or variable in prices.guide.shrinking:
        return False
    weight = prices.weight(variable)
    return weight.absolute * reach.magnitude <= _FOR_STATIC * weight.relative


def long_variable(prices: Prices, variable: Variable) -> Variable | None:
    """64 static bits are cheaper for a total, and do not lose what is added to a large one."""
    is_static = variable in prices.totals or _is_held_statically(prices, variable)
    if is_static or not _is_worth_it(prices, variable):
        return None
    initial = tuple(encoded(n) for n in variable.initial if not isinstance(n, tuple))
    return dataclasses.replace(
        variable, kind=Kind.INTEGER, lo=-MOST, hi=MOST, initial=initial, is_long=True
    )


def with_long_states(plan: FormatPlan) -> Policy | None:
    """The policy that makes long the states which need it most, and little else."""
    policy = dataclasses.replace(plan.policy, allows_long=True, long_premium=math.inf)
    prices = Prices(dataclasses.replace(plan, policy=policy))
    states = [v for v in plan.program.variables(Role.STATE) if long_variable(prices, v)]
    if not states:
        return None
    heaviest = max(prices.weight(state).relative for state in states)
    premium = _LIKE_THE_HEAVIEST * prices.costs.long_total / (heaviest * _LAST_BIT)
    return dataclasses.replace(policy, long_premium=premium)


def is_long(cx: Context, node: Node) -> bool:
    op = node.op
    keeps_digits = op in (Op.SUM, Op.LESS, Op.EQUAL, Op.ABS) or op.chooses
    if not (keeps_digits or op.power) or node in cx.totals:
        return False
    # A power cancels nothing, so it can shorten its operands.
    if keeps_digits and any(arg in cx.longs for arg in node.args):
        return op is not Op.SUM or _needs_long_terms(cx, node)
    if node.kind is not Kind.REAL or not _is_worth_it(cx, node):
        return False
    # A factor with an exponent leaves a product 30 bits, however many its variable has.
    is_static = op is Op.MUL and all(isinstance(cx.number(arg), Fixed) for arg in node.args)
    return not ((keeps_digits or is_static) and _is_held_statically(cx, cx.bound_for.get(node)))


def _needs_long_terms(cx: Context, total: Node) -> bool:
    """A state is long to gather changes too small for 30 bits. Most who read it need no more."""
    weight = cx.weight(total)
    return _is_dearer_than(cx, max(weight.relative, *weight.terms), cx.costs.long_total)


def as_long(cx: Context, node: Node) -> Node:
    builder = cx.builder
    if node.op is Op.CONST:
        return builder.constant(encoded(node.number))
    if node in cx.longs:
        return cx.longs[node]
    value = cx.values[node]
    if isinstance(value, Fixed):
        return builder.long_times(builder.long(Op.TO_LONG, value.node), value.unit)
    scaled = cx.as_scaled(value)
    return builder.long_times(builder.scaled(Op.LENGTHEN, scaled.node), scaled.unit)


def fit_to_store(cx: Context, node: Node) -> Node:
    return cx.builder.limit(as_long(cx, node), -_MOST_STORED, _MOST_STORED, Flag.OVERFLOW)


def lower_long(cx: Context, node: Node) -> Node:
    """A comparison gives a condition, and anything else a long number."""
    if node.op is Op.SUM:
        return _long_sum(cx, node)
    builder = cx.builder
    args = [cx.condition(a) if a.kind is Kind.BOOL else as_long(cx, a) for a in node.args]
    if node.op is Op.MUL:
        return builder.long(Op.LONG_MUL, *args)
    if node.op.power:
        return _refined(cx, node, args[0])
    return builder.apply(node.op, *args, flag=node.flag)


def _long_sum(cx: Context, node: Node) -> Node:
    """A term with a short mantissa is added as it is, which takes a fraction of the time."""
    builder = cx.builder

    def is_short(term: tuple[float, Node]) -> bool:
        return term[1] not in cx.longs and isinstance(cx.number(term[1]), Scaled)

    (weight, first), *others = sorted(node.terms, key=is_short)
    total = builder.long_times(as_long(cx, first), weight)
    for weight, arg in others:
        if is_short((weight, arg)):
            term = cx.scaled_in(cx.values[arg], 1.0, weight)
            total = builder.long(Op.LONG_ADD_SCALED, total, term)
        else:
            total = builder.long(Op.LONG_ADD, total, builder.long_times(as_long(cx, arg), weight))
    constant = builder.constant(encoded(node.number))
    return builder.long(Op.LONG_ADD, total, constant) if node.value else total


def _refined(cx: Context, node: Node, x: Node) -> Node:
    """A reciprocal or a root in 30 bits, and a Newton step on what that leaves in all 53."""
    builder, is_root = cx.builder, node.op is Op.SQRT
    builder.spare = 0
    rough = Op.SCALED_SQRT if is_root else Op.SCALED_RECIPROCAL
    first = builder.scaled(rough, builder.scaled(Op.SHORTEN, x), flag=node.flag)
    long = builder.scaled(Op.LENGTHEN, first)
    product = builder.long(Op.LONG_MUL, long, long if is_root else x)
    goal = x if is_root else builder.constant(encoded(1.0))
    left = builder.scaled(
        Op.SHORTEN, builder.long(Op.LONG_ADD, goal, builder.long_times(product, -1))
    )
    inverse = builder.scaled(Op.SCALED_RECIPROCAL, first) if is_root else first
    slope = builder.scaled(Op.SCALED_SHIFT, inverse, value=-is_root)
    return builder.long(Op.LONG_ADD_SCALED, long, builder.scaled(Op.SCALED_MUL, left, slope))


def noted_long(cx: Context, node: Node, bits: Node) -> Number:
    """Keep a long number, and give it in the format that its other users need, if it has any."""
    cx.longs[node] = bits
    short = Scaled(cx.builder.scaled(Op.SHORTEN, bits), 1.0)
    if not any(map(_needs_static, cx.users[node])) or not (reach := _static_reach(cx, node)):
        return short
    return cx.in_range(short, fit(reach.magnitude, cx.scales.bases[node], WIDE >> 4), node, reach)


def _static_reach(cx: Context, node: Node) -> Reach | None:
    """After a division, a derived range may be so loose that even 64 bits leave the value none."""
    reach, size = cx.reach(node), OUTPUT_HEADROOM * cx.typical(node)
    if reach and not (size < reach.magnitude and cx.wants_64_bits(node, reach.magnitude / WORD)):
        return reach
    return Reach((-size, size), False) if size < 2.0**MAX_EXPONENT else None


def _needs_static(user: Node) -> bool:
    if user.op is Op.CURVE:
        return user.curve.reduction is not Reduction.MANTISSA
    return user.op in (Op.WRAP, Op.FLOOR) or (
        user.op is Op.STORE and user.target.role is Role.OUTPUT
    )
