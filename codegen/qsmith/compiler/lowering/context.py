"""The integer program as it is being built, and conversions between the formats of its values."""

from __future__ import annotations

import math
from collections.abc import Iterable

from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.arithmetic import MOST_FACTOR, SATURATED, WIDE, WORD, scaled_constant
from qsmith.compiler.ir.program import Node, Op
from qsmith.compiler.ir.types import INT32, fixed_type
from qsmith.compiler.lowering.integers import IntegerBuilder
from qsmith.compiler.lowering.numbers import (
    Fixed,
    Number,
    Scaled,
    excess_bits,
    fit,
    inward,
    shift_between,
)
from qsmith.compiler.lowering.plan import FormatPlan
from qsmith.compiler.lowering.pricing import MARGIN, OUTPUT_HEADROOM, Prices, Reach
from qsmith.compiler.lowering.recipes import Multiplier
from qsmith.compiler.lowering.scales import Key
from qsmith.language.flags import Flag

NEGLIGIBLE_BIAS = 1 / 64  # of the tolerance
_LONG_SUM = 8
_NEAR_A_SHIFT = 1 / 16  # of a factor, which can then be a shift and a short correction
_LOW_HALF = 30  # bits, which still leave it room to be rounded
_MANY_COUNTS = 2**16  # in a range that loses nothing by ending on a whole one


class Context(Prices):
    def __init__(self, plan: FormatPlan) -> None:
        super().__init__(plan)
        self.builder = IntegerBuilder(plan.program.ports[0].source, plan.costs)
        self.values: dict[Node, Number] = {}
        self.unrounded: set[Node] = set()  # those that `lowering.exact` has made
        self.longs: dict[Node, Node] = {}  # those that are in the long format too
        self.integers: dict[Node, Node] = {}  # the machine integers, in their own types
        self.conditions: dict[Node, Node] = {}
        self.origins: dict[Node, Scaled] = {}  # of the integers that were made from one, in counts
        self.claims: dict[Node, Key] = {}
        self.blame: dict[Key, float] = {}  # the most error that each value adds
        self.is_biased = False

    def charge(self, key: Key, error: float) -> None:
        self.blame[key] = self.blame.get(key, 0.0) + error

    def units(self) -> dict[Node, float]:
        """Of the integer nodes that stand for a real value."""
        values = reversed(self.values.values())
        return {x.node: x.unit for x in values if not (isinstance(x, Scaled) and x.times)}

    def confined(self, value: Fixed, key: Key, reach: Reach) -> Fixed:
        """Bring a value's bounds within a range: on trust if that is derived, else by force."""
        lo, hi = inward(reach.span, value.unit)
        node = value.node
        if lo <= node.lo and node.hi <= hi:
            return value
        if reach.harmless:
            return Fixed(self.builder.clamped(node, lo, hi), value.unit)
        is_trusted = reach.derived and key not in self.distrusted  # an array may share its reach
        if not is_trusted or node.op is Op.CONST or hi < max(lo, node.lo) or lo > node.hi:
            return Fixed(self.builder.limit(node, min(lo, hi), hi, Flag.OVERFLOW), value.unit)
        claimed = self.builder.claim(node, lo, hi)
        self.claims[claimed] = key
        return Fixed(claimed, value.unit)

    def narrow(self, value: Fixed) -> Fixed:
        """The value in at most 32 bits, with its low bits rounded off if need be."""
        shift = excess_bits(value.node.magnitude)
        return Fixed(self.builder.shifted(value.node, -shift), math.ldexp(value.unit, shift))

    def combination(
        self,
        key: Key,
        terms: Iterable[tuple[float, Fixed, float]],
        constant: float,
        unit: float,
        wide: bool,
    ) -> Fixed:
        """Σ weight × value + constant, in counts of `unit`. Each value comes with its size."""
        price = self.weight(key)
        terms = [part for term in terms for part in self._in_halves(key, term, unit, wide)]
        bias = price.coherent * self.runs.get(key, 1) / self.price * unit * len(terms)
        # A long sum may truncate its terms and add back their mean, if zero need not stay zero.
        shifts = [shift_between(abs(weight) * x.unit / unit) or 0 for weight, x, _ in terms]
        restores = (
            self.policy.is_measured
            and sum(s < 0 for s in shifts) >= _LONG_SUM
            and not self.is_exact(key)
        )
        # The low bits of a square are far from even, so their mean is not known.
        restores &= not any(x.node.op is Op.MUL and len(set(x.node.args)) == 1 for _, x, _ in terms)
        truncates = restores or bias < NEGLIGIBLE_BIAS
        parts: list[tuple[int, Node]] = []
        offset, error, given = constant / unit, 0.0, {x.node for _, x, _ in terms}
        for weight, x, size in terms:
            multiplier, counts = weight * x.unit / unit, min(size / x.unit, x.node.magnitude)
            if x.node.op is Op.CONST:
                offset += multiplier * x.node.number
                continue
            prices = price.absolute * unit, price.coherent * unit * counts
            chooser = Multiplier(
                self.builder, self.costs, x.node, *prices, wide, truncates, self.policy.buys_bias
            )
            recipe = chooser.best(multiplier)
            parts += chooser.terms(recipe)
            self.is_biased |= any(piece.floors for piece in recipe.pieces)
            error += recipe.rounding + abs(recipe.miss) * counts
        for sign, part in parts if restores else ():
            if part.op is Op.SHIFT_DOWN and part not in given:
                offset += sign * (1 - 2.0**-part.number) / 2
        self.charge(key, unit * (error + abs(offset - round(offset))))
        return Fixed(self.builder.sum(parts, round(offset)), unit)

    def _in_halves(
        self, key: Key, term: tuple[float, Fixed, float], unit: float, wide: bool
    ) -> list[tuple[float, Fixed, float]]:
        """A constant multiplies 32 bits, so a value whose low bits matter is taken in two parts."""
        weight, x, size = term
        multiplier = abs(weight) * x.unit / unit
        if not wide or shift_between(multiplier) is not None or not excess_bits(x.node.magnitude):
            return [term]
        # A proof is worked out in float64, which could not vouch for so many bits.
        if not self.policy.is_measured or not self.wants_64_bits(key, abs(weight) * x.magnitude):
            return [term]
        whole = weight * 2.0 ** round(math.log2(multiplier)) / multiplier
        if abs(weight - whole) < _NEAR_A_SHIFT * abs(whole):  # x - 0.01·x, for 0.99·x
            return [(whole, x, size), *self._in_halves(key, (weight - whole, x, size), unit, wide)]
        # The longer the low half, the more bits the constant has with no shift of the product.
        high, low, shift = self.builder.halves(x.node, _LOW_HALF)
        upper = Fixed(high, math.ldexp(x.unit, shift))
        return [(weight, upper, size), (weight, Fixed(low, x.unit), upper.unit)]

    def in_units(self, value: Number, unit: float, key: Key, offset: float = 0.0) -> Fixed:
        """`value + offset` in counts of `unit`, with one rounding of that size at most."""
        builder = self.builder
        if isinstance(value, Scaled) and offset:
            reach = self.measured(key)
            value = self.in_units(
                value, fit(reach.magnitude, unit, SATURATED - 2) if reach else unit, key
            )
        if isinstance(value, Scaled):
            node = self.scaled_in(Scaled(value.node, value.unit), unit)
            if value.times is None:
                return Fixed(builder.scaled(Op.TO_FIXED, node), unit)
            cut = excess_bits(value.times.magnitude, 2**16 - 2)
            if (
                self._short_loss(key, value, cut)
                < self.costs.scaled_times - self.costs.scaled_times_short
            ):
                node = builder.scaled(Op.SCALED_SHIFT, node, value=cut)
                return Fixed(
                    builder.scaled(Op.SCALED_TIMES_SHORT, node, builder.shifted(value.times, -cut)),
                    unit,
                )
            up = max(0, INT32.bits - fixed_type(min(value.times.lo, -1), value.times.hi).bits)
            up -= up and value.times.hi * 2**up > MOST_FACTOR
            node = builder.scaled(Op.SCALED_SHIFT, node, value=-up)
            return Fixed(
                builder.scaled(Op.SCALED_TIMES, node, builder.shifted(value.times, up)), unit
            )
        if value.node.op is Op.CONST:
            return Fixed(builder.constant(round((value.span[0] + offset) / unit)), unit)
        if offset or shift_between(value.unit / unit) is None:
            span = value.span[0] + offset, value.span[1] + offset
            finest = fit(intervals.magnitude(span) * (1 + MARGIN), unit)
            wide = (
                finest > unit / 4 and self.weight(key).absolute * finest > self.costs.wide_product
            )
            if wide:
                finest = max(unit / 256, fit(intervals.magnitude(span), unit, WIDE // 4))
            value = self.combination(key, [(1.0, value, math.inf)], offset, finest, wide)
        shift = shift_between(value.unit / unit)
        assert shift is not None
        if shift < 0:
            self.charge(key, unit / 2)
        elif excess_bits(value.node.magnitude * 2.0**shift, WIDE):
            most = WIDE >> shift
            value = Fixed(builder.limit(value.node, -most, most, Flag.OVERFLOW), value.unit)
        return Fixed(builder.shifted(value.node, shift), unit)

    def _short_loss(self, key: Key, value: Scaled, cut: int) -> float:
        """The price of leaving out half a mantissa, and the low `cut` bits of the other factor."""
        if not isinstance(key, Node) or key.op is not Op.MUL:
            return math.inf
        price = self.weight(key)
        for weight, arg in zip(price.operands, key.args, strict=True):
            factor = self.values[arg]
            if isinstance(factor, Fixed) and factor.node is value.times:
                return price.relative * 2**-16 + (
                    weight * math.ldexp(factor.unit, cut - 1) + self.costs.round
                ) * bool(cut)
        return math.inf

    def in_range(self, value: Number, unit: float, key: Key, reach: Reach) -> Fixed:
        """`value` in a format that is given."""
        if isinstance(value, Fixed):
            is_coarser = (shift_between(value.unit / unit) or 0) > 0
            if is_coarser and not reach.derived and reach.magnitude > _MANY_COUNTS * value.unit:
                value = self.confined(value, key, reach)  # first, so that the shift cannot overflow
            return self.confined(self.in_units(value, unit, key), key, reach)
        is_cheap = self.weight(key).absolute * unit < self.costs.wide_round
        if (SATURATED - 1) * unit <= reach.magnitude < (SATURATED - 1) * 2 * unit and is_cheap:
            coarser = self.in_range(value, 2 * unit, key, reach)  # since 30 bits are quickest
            return self.in_units(coarser, unit, key)
        if reach.magnitude >= (SATURATED - 1) * unit:
            fixed = Fixed(self._wide_counts(value, unit), unit)
        else:
            fixed = self.in_units(value, unit, key)
            if reach.harmless and isinstance(key, Node):  # the conversion saturates by itself
                return fixed
        self.charge(key, unit / 2)
        # No analysis follows a value through an exponent, so its range has to be enforced.
        return self.confined(fixed, key, reach.enforced)

    def _wide_counts(self, value: Scaled, unit: float) -> Node:
        """What was shortened from a long number is taken from that, so that it keeps every bit."""
        builder = self.builder
        if value.node.op is not Op.SHORTEN or value.times is not None:
            return builder.scaled(Op.TO_WIDE, self.scaled_in(value, unit))
        return builder.long(Op.FROM_LONG, builder.long_times(value.node.args[0], value.unit / unit))

    def as_fixed(self, value: Number, key: Key, at_least: float = 0.0) -> Fixed:
        """A static format for a value whose range is known, in units no finer than `at_least`."""
        if isinstance(value, Fixed):
            return value
        reach = self.reach(key)
        assert reach is not None
        unit = fit(reach.magnitude, at_least or value.unit, SATURATED - 2)
        if reach.derived and self.policy.is_measured:  # so its own saturation is bound enough
            fixed = self.in_units(value, unit, key)
            self.charge(key, unit / 2)
        else:
            fixed = self.in_range(value, max(at_least, unit), key, reach)
        self.origins[fixed.node] = Scaled(value.node, value.unit / fixed.unit, value.times)
        return fixed

    def static(self, node: Node) -> Fixed:
        """A node's value in a static format, even if no range is known for it."""
        value = self.number(node)
        if isinstance(value, Scaled) and self.reach(node) is None:
            size = OUTPUT_HEADROOM * min(self.typical(node), 2.0**23)
            unit = fit(size, 1.0, SATURATED - 2)
            return self.in_range(value, unit, node, Reach((-size, size), False))
        return self.as_fixed(value, node)

    def fixed_cost(self, node: Node) -> float:
        """What it takes to have a node's value in a static format, lost accuracy included."""
        value = self.values.get(node)
        if not isinstance(value, Scaled):
            return 0.0
        reach = self.reach(node)
        if reach is None:
            return math.inf
        work = self.costs.to_fixed if value.times is None else self.costs.scaled_times
        return work + self.costs.limit

    def as_scaled(self, value: Number) -> Scaled:
        builder = self.builder
        if isinstance(value, Scaled):
            if value.times is None:
                return value
            other = self.as_scaled(Fixed(value.times, value.unit))
            return Scaled(builder.scaled(Op.SCALED_MUL, value.node, other.node), other.unit)
        if value.node in self.origins:
            origin = self.as_scaled(self.origins[value.node])
            return Scaled(origin.node, origin.unit * value.unit)
        return Scaled(builder.scaled(Op.TO_SCALED, value.node), value.unit)

    def scaled_cost(self, node: Node) -> float:
        value = self.values.get(node)
        integer = value.times if isinstance(value, Scaled) else value.node if value else None
        if integer is None:
            return 0.0
        done = integer in self.origins or self.builder.find(Op.TO_SCALED, (integer,))
        return (0 if done else self.costs.to_scaled) + self.costs.scaled_mul * isinstance(
            value, Scaled
        )

    def scaled_in(self, value: Number, unit: float, weight: float = 1.0) -> Node:
        """`weight × value` as a scaled number of `unit`s."""
        builder, scaled = self.builder, self.as_scaled(value)
        ratio = weight * scaled.unit / unit
        shift = shift_between(abs(ratio))
        if shift is None:
            return builder.scaled(
                Op.SCALED_MUL, scaled.node, builder.constant(scaled_constant(ratio))
            )
        node = builder.scaled(Op.SCALED_SHIFT, scaled.node, value=shift)
        return node if ratio > 0 else builder.scaled(Op.SCALED_NEGATE, node)

    def number(self, node: Node) -> Number:
        if node.op is not Op.CONST:
            return self.values[node]
        if not math.isfinite(node.number):
            raise self.builder.source.error("A constant here is infinite, which the C cannot hold.")
        whole = float(node.number).is_integer() and abs(node.number) <= WORD
        if whole:
            return Fixed(self.builder.constant(int(node.number)), 1.0)
        return Fixed(self.builder.constant(1 if node.number > 0 else -1), abs(node.number))

    def condition(self, node: Node) -> Node:
        return self.builder.constant(node.value) if node.op is Op.CONST else self.conditions[node]
