"""Lower a product of two signals, a reciprocal or a square root."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from qsmith.compiler.ir.arithmetic import WIDE, WORD, Care
from qsmith.compiler.ir.intervals import EVERYTHING
from qsmith.compiler.ir.program import Node, Op
from qsmith.compiler.lowering.context import Context
from qsmith.compiler.lowering.numbers import (
    SHORT,
    Fixed,
    Number,
    Scaled,
    excess_bits,
    fit,
    shift_between,
)
from qsmith.compiler.lowering.pricing import MARGIN, WIDE_COST
from qsmith.compiler.lowering.sums import tightened
from qsmith.compiler.lowering.whole_bytes import byte_products

_MANY_USERS = 6
_LOOSE = 4  # times a range, from which bounds waste two bits
_ROOT_ERROR = 2.0**-27  # the usual share by which the kernel's root is off
_TAKING_ANY_WIDTH = (Op.SUM, Op.LESS, Op.SQRT, Op.RECIPROCAL)


class _Way(NamedTuple):
    cost: float
    cuts: tuple[int, int]  # the bits rounded off each factor first; negative to shift it up
    shift: int  # and off the product
    multiply: Callable[[Node, Node], Node]


def lower_product(cx: Context, node: Node, sum_unit: float | None) -> Number:
    """`sum_unit` is that of the total which the product is added to, if that is known."""
    prices = cx.weight(node).operands
    factors = [_within_reach(cx, arg, price) for arg, price in zip(node.args, prices, strict=True)]
    if long := _long_product(cx, node, *factors):
        return long
    # A total may be far below its range, and a root magnifies what a small value loses.
    is_rooted = any(user.op is Op.SQRT for user in cx.users[node])
    has_exponent = any(isinstance(x, Scaled) for x in factors)
    prices = prices if has_exponent or cx.may_scale(node) else (0.0, 0.0)
    a, b = (
        _factor(
            cx,
            x,
            math.inf if (is_rooted and arg in cx.scales.exact) or arg in cx.totals else price,
        )
        for arg, x, price in zip(node.args, factors, prices, strict=True)
    )
    for x in (a, b):
        if isinstance(x, Fixed) and not x.node.magnitude:
            return Fixed(x.node, a.unit * b.unit)
    if node.args[0] in cx.invariant:
        a = _to_suit(cx, node.args[0], a, cx.scales.bases[node] / b.unit)
    elif node.args[1] in cx.invariant:
        b = _to_suit(cx, node.args[1], b, cx.scales.bases[node] / a.unit)
    if isinstance(a, Fixed) and isinstance(b, Fixed):
        return _fixed_product(cx, node, cx.narrow(a), cx.narrow(b), sum_unit)
    if isinstance(a, Scaled) and isinstance(b, Scaled):
        product = cx.builder.scaled(Op.SCALED_MUL, cx.as_scaled(a).node, cx.as_scaled(b).node)
        return settled(cx, node, Scaled(product, a.unit * b.unit))
    scaled, fixed = (a, b) if isinstance(b, Fixed) else (b, a)
    assert isinstance(fixed, Fixed)
    return _deferred(cx, node, scaled, cx.narrow(fixed))


def _to_suit(cx: Context, key: Node, value: Number, base: float) -> Number:
    """A factor that NAME_configure works out, in the scale that its product is wanted in."""
    if shift_between(value.unit / base) is not None:
        return value
    if isinstance(value, Scaled):
        return Scaled(cx.scaled_in(value, base), base)
    return cx.in_units(value, fit(value.magnitude * (1 + MARGIN), base), key)


def _within_reach(cx: Context, factor: Node, price: float) -> Number:
    """A product takes the top bits of a wide value, which are empty if its bounds are loose."""
    value = cx.number(factor)
    if not isinstance(value, Fixed) or not value.node.is_wide or not cx.policy.is_measured:
        return value
    reach = cx.reach(factor)
    if reach is None or reach.harmless or value.magnitude < _LOOSE * reach.magnitude:
        return value
    loss = price * fit(value.magnitude, value.unit) / 2
    return cx.confined(value, factor, reach.enforced) if loss > 2 * cx.costs.limit else value


def _long_product(cx: Context, node: Node, a: Number, b: Number) -> Fixed | None:
    """About 58 bits of a product, where a mantissa or a factor's top 32 would lose too much."""
    if not isinstance(a, Fixed) or not isinstance(b, Fixed) or not cx.policy.is_measured:
        return None
    price = cx.weight(node)
    wide = (
        w * fit(x.magnitude, x.unit) / 2
        for w, x in zip(price.operands, (a, b), strict=True)
        if x.node.is_wide
    )
    of_factors = 0.0 if cx.may_scale(node) else sum(wide)  # which could else take exponents
    if max(price.relative * 2**-29, of_factors) <= WIDE_COST:
        return None
    # A norm cancels nothing, and matters most when it is too small for any static format.
    if cx.may_scale(node) and all(_is_squared_norm(cx, user) for user in cx.users[node]):
        return None
    builder, most = cx.builder, a.node.magnitude * b.node.magnitude
    cut = excess_bits(most, WIDE >> 4)
    halves = functools.cache(builder.halves)  # so that a square has one cross product
    (a_high, a_low, a_shift), (b_high, b_low, b_shift) = map(halves, (a.node, b.node))
    parts = (a_high, b_high, a_shift + b_shift), (a_high, b_low, a_shift), (a_low, b_high, b_shift)
    terms = [(1, builder.shifted(builder.product(x, y), shift - cut)) for x, y, shift in parts]
    unit = math.ldexp(a.unit * b.unit, cut)
    cx.charge(node, 2 * unit * bool(cut) + a_low.hi * b_low.hi * a.unit * b.unit)
    return Fixed(builder.sum(terms), unit)


def _is_squared_norm(cx: Context, node: Node) -> bool:
    """A sum of squares of which only the root or the reciprocal is taken."""
    if node.op is not Op.SUM or node.number:
        return False
    squares = (w > 0 and x.op is Op.MUL and x.args[0] is x.args[1] for w, x in node.terms)
    return all(squares) and all(x.op in (Op.SQRT, Op.RECIPROCAL) for x in cx.users[node])


def _factor(cx: Context, value: Number, price: float) -> Number:
    """A product takes 32 bits of a wide value: its top ones, or by an exponent its first."""
    if isinstance(value, Fixed) and cx.policy.is_measured and value.node.is_wide:
        loss = price * fit(value.magnitude, value.unit) / 2
        return cx.as_scaled(value) if loss > 2 * cx.costs.to_scaled + cx.costs.scaled_add else value
    return value


def lower_root(cx: Context, node: Node) -> Number:
    builder, (arg,) = cx.builder, node.args
    if _is_inverse_root(cx, node):
        square, unit = _radicand(cx, arg)
        inverse = builder.scaled(Op.SCALED_INVERSE_ROOT, square, flag=node.flag)
        return settled(cx, node, Scaled(inverse, 1 / unit))
    if node.op is Op.RECIPROCAL:
        value = cx.as_scaled(cx.number(arg))
        inverse = builder.scaled(Op.SCALED_RECIPROCAL, value.node, flag=node.flag)
        return settled(cx, node, Scaled(inverse, 1 / value.unit))
    extra = cx.costs.fine_root + cx.costs.scaled_sqrt * cx.costs.multiplies_bytes  # it has no table
    care = Care.FINE if cx.weight(node).relative * _ROOT_ERROR > extra else Care.FULL
    square, unit = _radicand(cx, node)
    root = builder.scaled(Op.SCALED_SQRT, square, value=care, flag=node.flag)
    return settled(cx, node, Scaled(root, unit))


def _radicand(cx: Context, root: Node) -> tuple[Node, float]:
    """And its root's unit, which a shift can keep from being off by a factor of √2."""
    value = cx.as_scaled(cx.number(root.args[0]))
    is_odd = shift_between(math.sqrt(2 * value.unit) / cx.scales.bases[root]) is not None
    unit = value.unit * (1 + is_odd)
    return cx.scaled_in(value, unit), math.sqrt(unit)


def _is_inverse_root(cx: Context, node: Node) -> bool:
    """Whether to save a root that is only divided by. It would raise no flag of its own."""
    (root,) = node.args
    if (node.op, root.op) != (Op.RECIPROCAL, Op.SQRT) or cx.users[root] != [node]:
        return False
    is_defined = cx.guide.derived.get(root.args[0], EVERYTHING)[0] >= 0
    is_enough = cx.weight(node).relative * _ROOT_ERROR < cx.costs.fine_root
    return is_defined and is_enough and cx.costs.word_bits == 32 and root not in cx.longs


def _deferred(cx: Context, node: Node, scaled: Number, fixed: Fixed) -> Number:
    return settled(
        cx, node, Scaled(cx.as_scaled(scaled).node, scaled.unit * fixed.unit, fixed.node)
    )


def settled(cx: Context, node: Node, value: Scaled) -> Number:
    """Keep the exponent only if a static format would lose too much, or save nothing."""
    users, reach = cx.users[node], cx.reach(node)
    is_invariant = node in cx.invariant  # so that a conversion costs the step nothing
    if len(users) == 1 and users[0].op is not Op.MUL:
        return value
    loss = cx.weight(node).absolute * fit(reach.magnitude, value.unit) * 2 if reach else math.inf
    if node.op is Op.MUL and cx.policy.is_measured and not cx.may_scale(node) and loss < WIDE_COST:
        return cx.as_fixed(value, node)
    if cx.policy.prefers_exponents and len(users) < _MANY_USERS:
        return cx.as_scaled(value)
    saving = (cx.costs.scaled_times - cx.costs.high) * len(users)
    if value.times is None and not is_invariant:
        saving -= cx.costs.to_fixed
    if loss < saving:
        return cx.as_fixed(value, node)
    return cx.as_scaled(value)


def _fixed_product(cx: Context, node: Node, a: Fixed, b: Fixed, sum_unit: float | None) -> Number:
    builder, costs, price = cx.builder, cx.costs, cx.weight(node)
    reach, unit = cx.reach(node), a.unit * b.unit

    def errors(way: _Way) -> tuple[float, float, float]:
        first, second = (
            math.ldexp(x.unit, cut - 1) * (cut > 0) for x, cut in zip((a, b), way.cuts, strict=True)
        )
        return first, second, math.ldexp(unit, sum(way.cuts) + way.shift - 1) * (way.shift > 0)

    def score(way: _Way) -> float:
        first, second, result = errors(way)
        work = sum(
            costs.shifting(x.node.counts, cut, rounds=True)
            * (cut < 0 or (cut > 0 and not builder.roundings_of(x.node).has(cut)))
            for x, cut, arg in zip((a, b), way.cuts, node.args, strict=True)
            if arg not in cx.invariant
        )
        return (
            way.cost
            + work
            + price.operands[0] * first
            + price.operands[1] * second
            + price.absolute * result
        )

    ways = list(_ways(cx, a.node, b.node, reach.magnitude / unit if reach else math.inf))
    cut = shift_between(sum_unit / unit) if sum_unit else None
    if cut == 0 and costs.multiplies_pairs:  # the instruction that adds it takes all 64 bits
        return Fixed(builder.product(a.node, b.node), unit)
    needs_no_shift = cut and cut > excess_bits(a.node.magnitude * b.node.magnitude)
    if cut and needs_no_shift and not costs.multiplies_bytes:
        times = functools.partial(builder.apply, Op.MUL)
        ways += [_Way(0, cuts, 0, times) for cuts in ((cut, 0), (0, cut))]
        rounded = functools.partial(builder.bounded, Op.MUL_ROUND, own=cut)
        ways += [_Way(costs.wide_rounded - costs.round, (0, 0), cut, rounded)] * (cut < 63)
    way = min(ways, key=score)
    if (
        cx.policy.is_measured
        and score(way) > 2 * costs.to_scaled + costs.scaled_mul + costs.scaled_times
    ):
        if all(user.op in _TAKING_ANY_WIDTH for user in cx.users[node]):
            return Fixed(builder.product(a.node, b.node), unit)  # exact, and cheaper than exponents
        if cx.may_scale(node):
            return _deferred(cx, node, a, b)
    is_long = way.shift and not any(way.cuts) and way.cost == costs.wide_rounded
    if is_long and all(user.op is Op.LESS for user in cx.users[node]):
        return Fixed(builder.product(a.node, b.node), unit)  # comparing costs less than rounding
    first, second, result = errors(way)
    sizes = [min(cx.typical(arg), x.magnitude) for arg, x in zip(node.args, (a, b), strict=True)]
    cx.charge(node, first * sizes[1] + second * sizes[0] + result)
    factors = (builder.shifted(x.node, -cut) for x, cut in zip((a, b), way.cuts, strict=True))
    product = Fixed(way.multiply(*factors), math.ldexp(unit, sum(way.cuts) + way.shift))
    if reach and product.node.op is Op.MUL_SATURATED:
        return cx.confined(product, node, reach.enforced)
    return tightened(cx, node, product)


def _ways(cx: Context, a: Node, b: Node, largest: float) -> Iterator[_Way]:
    """`largest` is the most that the exact product of the two integers is expected to be."""
    builder, costs = cx.builder, cx.costs

    def after(x: Node, cut: int) -> int:
        return (int(x.magnitude) >> cut) + bool(cut)

    def rounded(shift: int) -> Callable[[Node, Node], Node]:
        if not shift:
            return functools.partial(builder.apply, Op.MUL)
        return functools.partial(builder.bounded, Op.MUL_ROUND, own=shift)

    excess = excess_bits(a.magnitude * b.magnitude)
    if costs.multiplies_bytes:
        for cost, cuts, shift in byte_products(costs, a, b):
            yield _Way(cost, cuts, shift, rounded(shift))
    # Neither factor is cut to under 8 bits.
    bits = int(a.magnitude).bit_length()
    for cut in range(max(0, min(bits - 23, excess)), min(excess, max(bits - 8, 0)) + 1):
        other = excess_bits(b.magnitude, max(1, WORD // after(a, cut) - bool(excess)))
        if after(a, cut) * after(b, other) <= WORD and not costs.multiplies_bytes:
            yield _Way(1, (cut, other), 0, rounded(0))
    if not excess:
        return
    for swap, (long, short) in enumerate(((a, b), (b, a))):
        cut = excess_bits(short.magnitude, SHORT + 1)
        shift = excess_bits((long.magnitude + 2**17) * after(short, cut))
        if shift and not costs.multiplies_bytes:

            def split(x: Node, y: Node, swap: int = swap, shift: int = shift) -> Node:
                return builder.bounded(Op.MUL_ROUND, *((y, x) if swap else (x, y)), own=shift)

            yield _Way(costs.split, (cut, 0) if swap else (0, cut), shift, split)
    yield _Way(costs.wide_rounded, (0, 0), excess, rounded(excess))
    if not costs.wide_multiply:
        first, second = (excess_bits(x.magnitude * 2.0**31) - 31 for x in (a, b))
        yield _Way(costs.high, (first, second), 32, functools.partial(builder.bounded, Op.MUL_HIGH))
    if largest < a.magnitude * b.magnitude / 2 and (down := max(1, excess_bits(largest))) < 32:
        saturated = functools.partial(builder.bounded, Op.MUL_SATURATED, own=down)
        yield _Way(costs.saturated + costs.limit, (0, 0), down, saturated)
