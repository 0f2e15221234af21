"""Ways to multiply an integer by a real constant, each with its cost and its error."""

from __future__ import annotations

import enum
import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from qsmith.compiler.ir.arithmetic import WORD
from qsmith.compiler.ir.operations.fixed import wide_product_cost
from qsmith.compiler.ir.program import Bounds, Node, Op
from qsmith.compiler.ir.types import fixed_type
from qsmith.compiler.lowering import whole_bytes
from qsmith.compiler.lowering.costs import Costs
from qsmith.compiler.lowering.integers import IntegerBuilder, Roundings
from qsmith.compiler.lowering.numbers import SHORT, excess_bits, fit, shift_between

_LEAST_PIECE = 2  # instructions
_MOST_DIGITS = 16  # a 32-bit number has no more signed digits than this


class Method(enum.Enum):
    PLAIN = enum.auto()  # one 32-bit product, or just a shift
    ROUNDED = enum.auto()  # the product, rounded as it is shifted down
    HIGH = enum.auto()
    WIDE = enum.auto()  # an exact 64-bit product


class Piece(NamedTuple):
    """(x rounded by `before` bits) × factor / 2^within × 2^after."""

    method: Method
    before: int
    factor: int
    within: int
    after: int
    floors: bool = False  # its two shifts truncate, for up to twice the error

    @property
    def multiplier(self) -> float:
        return math.ldexp(self.factor, self.after - self.within - self.before)


class Recipe(NamedTuple):
    pieces: tuple[Piece, ...]
    cost: float
    rounding: float  # the worst, in counts of the result
    miss: float  # what is left of the constant

    def then(self, rest: Recipe) -> Recipe:
        """With the recipe for what this one misses."""
        cost, rounding = self.cost + rest.cost, self.rounding + rest.rounding
        return Recipe(self.pieces + rest.pieces, cost, rounding, rest.miss)


def _room(magnitude: float, limit: int) -> int:
    """The largest shift up, or the least down, after which `magnitude` is within `limit`."""
    return 1 - math.frexp(fit(magnitude, 1.0, limit))[1]


@dataclass(frozen=True)
class _Operand:
    """All that the pieces and their costs depend on. It has no price, so all prices share them."""

    x: Bounds
    roundings: Roundings
    costs: Costs
    wide: bool
    may_truncate: bool

    def options(self, constant: float, ways: tuple[bool, ...], most: int | None) -> list[Recipe]:
        """The first `most` pieces, of which two are shifts, each floored in these `ways`."""
        pieces = itertools.islice(self._pieces(constant), most)
        return [self._priced(p._replace(floors=way), constant) for p in pieces for way in ways]

    def _pieces(self, constant: float) -> Iterator[Piece]:
        size, sign = abs(constant), 1 if constant > 0 else -1
        if size * self.x.magnitude < 0.25:
            return
        exponent = math.frexp(size)[1]
        for shift in (exponent - 1, exponent):
            yield Piece(Method.PLAIN, max(0, -shift), sign, 0, max(0, shift))
        if self.costs.multiplies_bytes:
            yield from dict.fromkeys(self._byte_pieces(constant))
            return
        bits, least = int(self.x.magnitude).bit_length(), excess_bits(self.x.magnitude)
        balanced = (bits - 16, (bits - exponent) // 2)
        cuts = {0, *(middle + i for middle in balanced for i in (-2, -1, 0, 1))}
        cuts |= {cut for cut, _ in self.roundings.done}
        for cut in sorted(cut for cut in cuts if least <= cut < bits):
            scaled, reach = math.ldexp(constant, cut), (int(self.x.magnitude) >> cut) + bool(cut)
            up = _room(abs(scaled), max(1, WORD // reach))
            for bits_up in {up, 0} if up > 0 or not self.wide else {up}:
                if abs(scaled) < WORD or bits_up:
                    yield _piece(Method.PLAIN, cut, scaled, bits_up, 0)
            if self.costs.digit and abs(scaled) < WORD:
                for factor in _leading_digits(math.ldexp(scaled, up)):
                    if abs(factor) * reach <= WORD:
                        yield _piece(Method.PLAIN, cut, math.ldexp(factor, -up), up, 0)
        scaled, reach = math.ldexp(constant, least), (int(self.x.magnitude) >> least) + bool(least)
        down = excess_bits(abs(scaled) * reach * (1 + 2**-12))
        for limit in (SHORT - 1, WORD):
            up = _room(abs(scaled), limit)
            if limit < WORD and up + down < 16:  # a shorter shift leaves room for a longer factor
                up = max(up, (30 - math.frexp(scaled)[1] - down) // 2)
            if 0 < up + down < 63:
                yield _piece(Method.ROUNDED, least, scaled, up, up + down)
        up = min(32, _room(abs(scaled), WORD))
        if not self.costs.wide_multiply and reach > SHORT:
            yield Piece(Method.HIGH, least, round(math.ldexp(scaled, up)), 32, 32 - up)
        if self.wide:
            yield _piece(Method.WIDE, least, scaled, _room(abs(scaled), WORD), 0)
            if self.costs.multiplies_halves:
                yield _piece(Method.WIDE, least, scaled, _room(abs(scaled), SHORT), 0)
            if 2 <= abs(scaled) < WORD:  # which needs no shift
                yield _piece(Method.WIDE, least, scaled, 0, 0)

    def _byte_pieces(self, constant: float) -> Iterator[Piece]:
        """Each width of x by each width of factor, with a shift by whole bytes in the product."""
        cuts = whole_bytes.cuts_of(self.x)
        done = (cut for cut, _ in self.roundings.done if cut > cuts[0])
        for cut in sorted({*cuts, *done}):
            scaled, reach = math.ldexp(constant, cut), (int(self.x.magnitude) >> cut) + bool(cut)
            for limit in whole_bytes.FACTOR_LIMITS:
                most = _room(abs(scaled), limit)
                for up in (whole_bytes.bytes_below(most), most):
                    size = abs(round(math.ldexp(scaled, up)))
                    least = whole_bytes.bytes_above(excess_bits(size * reach))
                    for near in (whole_bytes.bytes_below(up), whole_bytes.bytes_above(up)):
                        within = min(max(least, near), whole_bytes.MOST_DROPPED)
                        if size > 1:
                            method = Method.ROUNDED if within else Method.PLAIN
                            yield _piece(method, cut, scaled, up, within)
        if self.wide:
            scaled = math.ldexp(constant, cuts[0])
            yield _piece(Method.WIDE, cuts[0], scaled, _room(abs(scaled), WORD), 0)

    def _cost_by_bytes(self, piece: Piece) -> float:
        costs, (method, before, factor, within, after, floors) = self.costs, piece
        cost, x = 3.0 if self.wide else 1.0, whole_bytes.type_after(self.x, before)
        if before and not self.roundings.has(before, self.truncates(piece)):
            cost += costs.shifting(self.x.counts, before, not self.truncates(piece))
        if method is Method.PLAIN and after >= 0 and not self.wide:  # one weight in the sum
            weight = abs(factor) << after
            return cost + (costs.weighting(x, weight) if weight > 1 else 0.0)
        size = fixed_type(0, abs(factor))
        if method is Method.WIDE:
            cost += costs.wide_product
        elif abs(factor) > 1:
            cost += costs.by_bytes(x, size, within) or costs.wide_rounded
        if after > 0 and self.wide:
            return cost + costs.wide_round
        most = math.ldexp(self.x.magnitude * abs(factor), -before - within)
        rounds = not (self.may_truncate or floors)
        return cost + (costs.shifting(fixed_type(-most, most), -after, rounds) if after else 0.0)

    def _priced(self, piece: Piece, constant: float) -> Recipe:
        costs, (method, before, factor, within, after, floors) = self.costs, piece
        cost, rounding = 3.0 if self.wide else 1.0, 0.0
        if before:
            truncates = self.truncates(piece)
            if not self.roundings.has(before, truncates):
                rounds = costs.shift if truncates else costs.round
                cost += costs.wide_round if self.x.is_wide else rounds
            rounding += abs(math.ldexp(piece.multiplier, before)) / (1 if floors else 2)
        if method is Method.ROUNDED:
            split = (abs(factor) + 1) << min(within, 16) < 2**31
            cost += min(costs.split, costs.wide_rounded) if split else costs.wide_rounded
        elif method is Method.HIGH:
            cost += costs.high
        elif abs(factor) > 1 and method is Method.WIDE:
            most = math.ldexp(self.x.magnitude, -before)
            cost += wide_product_cost(
                costs, Bounds(-most * (self.x.lo < 0), most), Bounds(0, abs(factor))
            )
        elif abs(factor) > 1:
            cost += costs.times(factor)
        if within:
            rounding += math.ldexp(0.75 if method is Method.HIGH else 0.5, after)
        if after < 0:
            rounds = costs.shift if self.may_truncate or floors else costs.round
            cost += costs.wide_round if method is Method.WIDE else rounds
            rounding += 1.0 if floors else 0.5
        elif after and (within or abs(factor) == 1 or self.wide):
            cost += 4 if self.wide else costs.shift
        if costs.multiplies_bytes:
            cost = self._cost_by_bytes(piece)
        miss = constant - piece.multiplier
        return Recipe((piece,), cost, rounding, miss if abs(miss) > 1e-12 * abs(constant) else 0.0)

    def truncates(self, piece: Piece) -> bool:
        """Only a shift straight into the result's units, since a factor would enlarge the bias."""
        is_shift = abs(piece.factor) == 1 and not piece.within and not piece.after
        return piece.floors or (self.may_truncate and is_shift)


_options = functools.lru_cache(2**13)(_Operand.options)


@dataclass(frozen=True)
class Multiplier:
    builder: IntegerBuilder
    costs: Costs
    x: Node
    rounding_price: float  # instructions that one count of rounding error is worth
    miss_price: float  # and an error of one in the constant
    wide: bool  # whether the result has 64 bits
    may_truncate: bool  # whether a bias of half a count is nothing beside the tolerance
    buys_bias: bool  # whether any shift may truncate, at the price of the larger error
    _rests: dict[tuple[float, int], Recipe] = field(default_factory=dict)

    @functools.cached_property
    def _operand(self) -> _Operand:
        bounds, roundings = Bounds(self.x.lo, self.x.hi), self.builder.roundings_of(self.x)
        return _Operand(bounds, roundings, self.costs, self.wide, self.may_truncate)

    def loss(self, recipe: Recipe) -> float:
        return self.rounding_price * recipe.rounding + self.miss_price * abs(recipe.miss)

    def score(self, recipe: Recipe) -> float:
        return recipe.cost + self.loss(recipe)

    def best(self, constant: float, depth: int = 3) -> Recipe:
        """The best single piece, or a piece followed by the best for what it misses."""
        most = None if shift_between(abs(constant)) is None else 2  # nothing beats a shift
        ways = (False, True) if self.buys_bias and not self.wide else (False,)
        options = _options(self._operand, constant, ways, most)
        sums = [] if self.costs.has_multiplier else [self._shifts(constant, way) for way in ways]
        best = min([Recipe((), 0, 0.0, constant), *options, *sums], key=self.score)
        starts = [option for option in options if option.miss]
        # A shift leaves the most to do, but costs least: x - 0.02·x beats 0.98·x.
        shifts = [option for option in starts if abs(option.pieces[0].factor) == 1]
        few = 2 * len(ways)
        for start in (*shifts[:few], *sorted(starts, key=self.score)[:few]) if depth > 1 else ():
            if start.cost + _LEAST_PIECE + self.rounding_price * start.rounding >= self.score(best):
                continue
            if (start.miss, depth) not in self._rests:
                self._rests[start.miss, depth] = self.best(start.miss, depth - 1)
            best = min(best, start.then(self._rests[start.miss, depth]), key=self.score)
        return best

    def _shifts(self, constant: float, floors: bool) -> Recipe:
        """A sum of shifts of x: the constant's signed digits, for as long as each repays itself."""
        best = total = Recipe((), 0, 0.0, constant)
        for _ in range(_MOST_DIGITS):
            digits = _options(self._operand, total.miss, (floors,), 2)
            if not digits:
                break
            total = total.then(min(digits, key=lambda digit: abs(digit.miss)))
            best = min(best, total, key=self.score)
        return best

    def terms(self, recipe: Recipe) -> Iterator[tuple[int, Node]]:
        """The recipe as whole multiples of values, for the caller to add up."""
        builder = self.builder
        for piece in recipe.pieces:
            method, before, factor, within, after, floors = piece
            x = (
                builder.floored(self.x, before)
                if self._operand.truncates(piece)
                else builder.shifted(self.x, -before)
            )
            sign = 1 if factor > 0 else -1
            if method is Method.PLAIN and after >= 0 and (abs(factor) == 1 or not self.wide):
                yield factor << after, x
                continue
            size = builder.constant(abs(factor))
            if method is Method.ROUNDED:
                product = builder.bounded(Op.MUL_ROUND, x, size, own=within)
            else:
                product = (
                    builder.bounded(Op.MUL_HIGH, x, size) if within else builder.product(x, size)
                )
            if after >= 0:
                yield sign << after, product
            else:
                yield (
                    sign,
                    builder.floored(product, -after)
                    if self.may_truncate or floors
                    else builder.shifted(product, after),
                )


def _leading_digits(number: float) -> Iterator[int]:
    """Ever nearer whole numbers, with two signed digits, then three, and so on."""
    total = 0
    while abs(left := number - total) >= 1:
        is_first = not total
        total += int(math.copysign(2 ** math.floor(math.log2(abs(left) * 4 / 3)), left))
        if not is_first:
            yield total


def _piece(method: Method, before: int, constant: float, up: int, within: int) -> Piece:
    """Round `constant` to `up` fraction bits, and drop those that turn out to be zero."""
    factor, after = round(math.ldexp(constant, up)), within - up
    while not within and after < 0 and factor and factor % 2 == 0:
        factor, after = factor // 2, after + 1
    return Piece(method, before, factor, within, after)
