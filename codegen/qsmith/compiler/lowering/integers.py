"""Build an integer program, in which every value's bounds follow from its arguments'."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterable, Sequence

from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.arithmetic import (
    LOOSE_SUM,
    MAX_EXPONENT,
    MOST_SLACK,
    WIDE,
    ZERO,
    Care,
    normalised,
    round_shift,
)
from qsmith.compiler.ir.builder import Builder, span
from qsmith.compiler.ir.intervals import Interval
from qsmith.compiler.ir.long_numbers import encoded
from qsmith.compiler.ir.operations import Operation
from qsmith.compiler.ir.program import Kind, Node, Op, Role, Variable
from qsmith.compiler.ir.types import fixed_type
from qsmith.compiler.lowering.costs import Costs
from qsmith.compiler.lowering.numbers import excess_bits
from qsmith.compiler.lowering.tables import Table
from qsmith.language.flags import Flag
from qsmith.language.source import Source

_LOST_BITS = {Care.THREE_BYTES: 10, Care.FOUR_BYTES: 2}  # of a product of mantissas
_SPARE_HALF = 16  # bits, from which half a mantissa will do; with 14, real logs lost their margin

_KEEPING_SIGN = (
    Op.TO_SCALED,
    Op.SCALED_SHIFT,
    Op.SCALED_NORMALISE,
    Op.SCALED_HOLD,
    Op.SELECT,
    Op.SCALED_MUL,
    Op.SCALED_ADD,
    Op.SCALED_RECIPROCAL,
)
_DEEPEST = 6  # operations back, to find a sign; each may double the work


@dataclasses.dataclass(frozen=True)
class Roundings:
    """The shifts down of a value that cost nothing more."""

    done: frozenset[tuple[int, bool]]  # each with whether it truncates
    of_entry: bool

    def has(self, shift: int, down: bool = False) -> bool:
        return (shift, down) in self.done or (self.of_entry and not down)


class IntegerBuilder(Builder):
    machine_kind = Kind.INTEGER

    def __init__(self, source: Source, costs: Costs) -> None:
        super().__init__(source)
        self.costs = costs
        self.spare = 2  # the bits of a mantissa that the numbers now being made can do without
        # The shifts that later users get for free, and whether each truncates.
        self._roundings: dict[Node, set[tuple[int, bool]]] = {}
        self._tables: dict[tuple[Variable, int], Variable] = {}

    @property
    def slack(self) -> int:
        """How many of a mantissa's spare bits may be leading zeros."""
        return min(self.spare, MOST_SLACK)

    def is_integer(self, args: Iterable[Node], numbers: Iterable[float], ends: Interval) -> bool:
        return True

    def bounded(
        self, op: Operation, *args: Node, own: int = 0, ends: Interval | None = None
    ) -> Node:
        """An integer whose bounds follow from its arguments', unless `ends` are known."""
        lo, hi = ends or op.bounds([span(arg) for arg in args], own, args[0] is args[-1])
        if lo == hi:
            return self.constant(int(lo))
        return self.share(op, Kind.INTEGER, args, value=own, lo=lo, hi=hi)

    def shifted(self, x: Node, left: int) -> Node:
        """x·2^left, rounded."""
        if left >= 0:
            return self.sum([(1 << left, x)])
        if _is_multiple(x, -left):
            return self.sum(((int(w) >> -left, arg) for w, arg in x.terms), int(x.number) >> -left)
        if 2 * x.magnitude <= 1 << -left:
            return self.constant(0)
        if _is_entry(x):
            return self.load(self._rounded_table(x.target, -left), x.index)
        self._roundings.setdefault(x, set()).add((-left, False))
        return self.bounded(Op.ROUND, x, own=-left)

    def roundings_of(self, x: Node) -> Roundings:
        return Roundings(frozenset(self._roundings.get(x, ())), _is_entry(x))

    def _rounded_table(self, table: Variable, shift: int) -> Variable:
        lo, hi, *entries = (round_shift(n, shift) for n in (table.lo, table.hi, *table.initial))
        rounded = dataclasses.replace(
            table, lo=lo, hi=hi, unit=math.ldexp(table.unit, shift), initial=tuple(entries)
        )
        return self._tables.setdefault((table, shift), rounded)

    def floored(self, x: Node, shift: int) -> Node:
        if _is_multiple(x, shift):
            return self.shifted(x, -shift)
        shift = min(shift, int(x.magnitude).bit_length())
        self._roundings.setdefault(x, set()).add((shift, True))
        return self.bounded(Op.SHIFT_DOWN, x, own=shift) if shift else x

    def low_bits(self, x: Node, bits: int, signed: bool = False) -> Node:
        op = Op.SIGNED_BITS if signed else Op.LOW_BITS
        if x.op is Op.CONST:
            return self.constant(op.value(bits, x.value))
        fits = intervals.within(span(x), op.bounds([span(x)], bits))
        return x if fits else self.bounded(op, x, own=bits)

    def clamped(self, x: Node, lo: int, hi: int) -> Node:
        """The value held within two constants, with no flag raised."""
        return self.apply(Op.MIN, self.apply(Op.MAX, x, self.constant(lo)), self.constant(hi))

    def looked_up(self, table: Table, x: Node) -> Node:
        x = self.clamped(x, table.lo, table.hi)
        lo, hi = table.bounds(x.lo, x.hi)
        if lo == hi:
            return self.constant(lo)
        return self.share(Op.CURVE, Kind.INTEGER, (x,), curve=table, lo=lo, hi=hi)

    def parts(self, x: Node) -> tuple[Node, Node]:
        """A scaled number's mantissa and exponent. The exponent of zero is far below all others."""
        x = self._normal(self._best_known(x))
        if isinstance(x.value, tuple):
            return self.constant(x.value[0]), self.constant(x.value[1])
        exponent = self.bounded(Op.EXPONENT, x)
        return self.scaled(Op.MANTISSA, x), self.clamped(exponent, int(x.lo) - 1, int(x.hi))

    def known(self, x: Node, lo: int, hi: int) -> Node:
        """`x` with bounds that hold by construction. If they fit 32 bits, so does all its work."""
        lo, hi = max(lo, int(x.lo)), min(hi, int(x.hi))
        if lo == hi or (lo, hi) == span(x):
            return self.constant(lo) if lo == hi else x
        terms, constant = (x.terms, x.value) if x.op is Op.SUM and not x.claimed else ([(1, x)], 0)
        if not fixed_type(lo, hi).is_wide:
            terms = [_as_multiple(weight, arg) for weight, arg in terms]
        weights, args = zip(*terms, strict=True)
        fields = {"weights": weights, "value": constant, "lo": lo, "hi": hi}
        return self.emit(Node(Op.SUM, Kind.INTEGER, args, self.source, **fields))  # type: ignore[arg-type]

    def long_sum(self, terms: Sequence[tuple[int, Node]], constant: int = 0) -> Node:
        """A sum that may need 64 bits, in which only shifts are left to the C compiler."""
        ends = intervals.weighted(((k, span(x)) for k, x in terms), constant)
        if fixed_type(*ends).is_wide:
            terms = [
                (k, x)
                if abs(k).bit_count() < 2
                else (k // abs(k), self.product(x, self.constant(abs(k))))
                for k, x in terms
            ]
        return self.sum(terms, constant)

    def halves(self, x: Node, least: int = 0) -> tuple[Node, Node, int]:
        """Two values of 32 bits, and the shift with which x = high × 2^shift + low."""
        shift = min(max(excess_bits(x.magnitude), least), 31)
        high = self.floored(x, shift)
        low = self.sum([(1, x), (-1 << shift, high)])  # a difference, which the analysis can follow
        return high, self.known(low, 0, (1 << shift) - 1) if shift else self.constant(0), shift

    def divided(self, x: Node, by: Node) -> Node:
        """x / by, rounded down, for a positive divisor."""
        lo, hi = Op.DIVIDE.bounds([span(x), span(by)])
        ends, divisor = (int(lo), int(hi)), int(by.lo)
        if by.op is not Op.CONST or ends[0] == ends[1]:
            return self.bounded(Op.DIVIDE, x, by)
        if divisor.bit_count() == 1:
            return self.floored(x, divisor.bit_length() - 1)
        if ends[1] - ends[0] == 1:  # which `passes.short_forms` makes a comparison
            return self.bounded(Op.DIVIDE, x, by)
        rest = self.sum([(1, x)], -ends[0] * divisor * (x.lo < 0))
        most = int(rest.hi)
        # Granlund and Montgomery: a reciprocal that is rounded up by little enough is exact.
        shift = next(s for s in itertools.count() if -(1 << s) % divisor * most < 1 << s)
        factor = -(-(1 << shift) // divisor)
        if factor * most <= WIDE:
            quotient = self.floored(self.product(rest, self.constant(factor)), shift)
            return self.known(self.sum([(1, quotient)], min(ends[0], 0)), *ends)
        # Else the top bits give a quotient that is a little short, and what is left is divided.
        cut, shift = max(most.bit_length() - 30, 0), divisor.bit_length() + 29
        top = self.product(self.floored(rest, cut), self.constant((1 << shift) // divisor))
        first = self.floored(top, shift - cut) if shift > cut else self.shifted(top, cut - shift)
        short = (1 << cut) + (most * divisor >> shift) + divisor + 1
        left = self.known(self.long_sum([(1, rest), (-divisor, first)]), 0, short)
        is_reduced = 2 * left.hi < most
        second = (
            self.divided(left, by)
            if is_reduced
            else self.bounded(Op.DIVIDE, left, by, ends=(0, int(left.hi) // divisor))
        )
        return self.known(self.sum([(1, first), (1, second)], min(ends[0], 0)), *ends)

    def product(self, a: Node, b: Node, known: Interval | None = None) -> Node:
        """Exact, even in 64 bits with a constant, where a sum would call the C library."""
        ends = intervals.times(span(a), span(b))
        if known is not None and known != ends:
            return self.bounded(Op.MUL, a, b, ends=known)
        if fixed_type(*ends).is_wide and Op.CONST in (a.op, b.op):
            return self.bounded(Op.MUL, a, b, ends=ends)
        return self.apply(Op.MUL, a, b)

    def limit(self, x: Node, lo: int, hi: int, flag: int) -> Node:
        if x.op is Op.CONST and not lo <= x.number <= hi:
            self.effect(Op.RAISE, self.constant(True), flag)
            return self.constant(min(max(int(x.number), lo), hi))
        if x.hi < lo or x.lo > hi:  # always clamped; the bounds need not fit x's type
            return self.limit(self.constant(lo - 1 if x.hi < lo else hi + 1), lo, hi, flag)
        ends = self.constant(max(lo, int(x.lo))), self.constant(min(hi, int(x.hi)))
        return self.apply(Op.LIMIT, x, *ends, flag=flag)

    def claim(self, x: Node, lo: int, hi: int) -> Node:
        """`x` with bounds that are taken on trust here, and checked on the finished program."""
        plain = x if x.op is Op.SUM else Node(Op.SUM, x.kind, (x,), weights=(1,))
        lo, hi = max(lo, int(x.lo)), min(hi, int(x.hi))
        return self.emit(dataclasses.replace(plain, source=self.source, lo=lo, hi=hi, claimed=True))

    def decided(self, site: int | None, value: Node) -> None:
        if site is not None:
            self.emit(Node(Op.DECIDED, Kind.NONE, (value,), self.source, site=site))

    def scaled(self, op: Operation, *args: Node, value: int = 0, flag: int = 0) -> Node:
        """An operation that takes or gives numbers with a run-time exponent."""
        if op is Op.SCALED_SHIFT and (not value or args[0].op is op):
            inner = args[0]
            return (
                self.scaled(op, inner.args[0], value=value + int(inner.number)) if value else inner
            )
        args = tuple(map(self._best_known, args))
        if op is Op.SCALED_NORMALISE and not args[0].slack:
            return args[0]
        while op is Op.SCALED_MUL and args[0].slack + args[1].slack >= max(self.slack, 1):
            args = tuple(
                self._normal(x) if x.slack == max(y.slack for y in args) else x for x in args
            )
        if op.has_care:
            value = value or self._care(op, args)
        if op.needs_normal:
            args = tuple(map(self._normal, args))
        if all(arg.op is Op.CONST for arg in args):
            numbers = [arg.value for arg in args]
            if not (op.fault and op.fault(*numbers)):
                result = op.value(value, *numbers)
                return self.constant(normalised(*result) if isinstance(result, tuple) else result)
        lo, hi = op.bounds([_nonzero_exponents(arg) for arg in args], value)
        if op in (Op.TO_FIXED, Op.TO_WIDE) and _is_never_negative(args[0]):
            lo = 0
        if not op.integer.endswith("s"):
            kind = Kind.BOOL if op.is_condition else Kind.INTEGER
            return self.share(op, kind, args, value=value, lo=lo, hi=hi)
        slacks = [arg.slack for arg in args]
        slack = sum(slacks) + 1 if op is Op.SCALED_MUL else max(slacks) * op.keeps_slack
        slack = LOOSE_SUM * bool(value) if op is Op.SCALED_ADD else slack
        slack *= not (op.has_care and value == Care.FINE)
        node = self.share(op, Kind.SCALED, args, value=value, flag=flag, lo=lo, hi=hi, slack=slack)
        is_final = op in (Op.SCALED_NORMALISE, Op.SCALED_HOLD)
        is_final |= node.magnitude <= self.costs.most_exponent
        return node if is_final else self.held(node)

    def long(self, op: Operation, *args: Node) -> Node:
        """An operation that takes or gives numbers in the long format."""
        numbers = [arg.value for arg in args if arg.op is Op.CONST]
        own = Care.WIDE if op.has_care and self.costs.multiplies_words else 0
        if len(numbers) == len(args):
            return self.constant(op.value(own, *numbers))
        lo, hi = op.bounds([span(arg) for arg in args])
        return self.share(op, Kind.INTEGER, args, value=own, lo=lo, hi=hi)

    def long_times(self, x: Node, factor: float) -> Node:
        if abs(factor) == 1:
            return self.sum([(int(factor), x)])
        return self.long(Op.LONG_MUL, x, self.constant(encoded(factor)))

    def _care(self, op: Operation, args: tuple[Node, ...]) -> Care:
        if op is Op.SCALED_SQRT:
            return Care.TABLE if self.costs.multiplies_bytes else Care.FULL
        if self.costs.multiplies_bytes:
            return self._care_by_bytes(op, args)
        is_rough, wide = self.slack == MOST_SLACK, self.costs.wide_multiply
        if op is Op.SCALED_ADD:
            return Care.ROUGH if is_rough else Care.LOOSE if self.slack > LOOSE_SUM else Care.FULL
        if op is Op.SCALED_RECIPROCAL and self.spare >= _SPARE_HALF - 1:
            return Care.WIDE_SHORT if self.costs.divide else Care.SHORT
        if op is Op.SCALED_RECIPROCAL and self.costs.divide:
            return Care.WIDE if self.slack > 1 else Care.FULL
        if op is Op.SCALED_RECIPROCAL:
            return Care.ROUGH if self.slack > LOOSE_SUM else Care.FULL
        if op is Op.SCALED_MUL and not self.spare:
            return Care.FINE
        if wide and self.slack > 1:
            return Care.WIDE
        if op is Op.SCALED_TIMES and self.costs.multiplies_words:
            return Care.FINE
        if op is Op.SCALED_MUL and self.spare >= _SPARE_HALF + max(x.slack for x in args):
            return Care.SHORT
        return Care.ROUGH if is_rough and op is Op.SCALED_MUL else Care.FULL

    def _care_by_bytes(self, op: Operation, args: tuple[Node, ...]) -> Care:
        if op is Op.SCALED_TIMES:
            return Care.WIDE
        if op is Op.SCALED_ADD:  # rounding takes no time, since the carry holds the last bit
            return Care.LOOSE if self.slack > LOOSE_SUM else Care.FULL
        if op is Op.SCALED_RECIPROCAL:
            return Care.TABLE_SHORT if self.spare >= _SPARE_HALF - 1 else Care.TABLE
        spare = self.spare - max(x.slack for x in args)
        if self.slack <= LOOSE_SUM:
            return Care.WIDE if self.slack > 1 else Care.FINE
        return next((care for care, lost in _LOST_BITS.items() if spare >= lost), Care.WIDE)

    def _normal(self, x: Node) -> Node:
        if x.slack and x.op in (Op.SCALED_NEGATE, Op.SCALED_SHIFT):  # other users then share it
            return self.scaled(x.op, self._normal(x.args[0]), value=int(x.number))
        return self.scaled(Op.SCALED_NORMALISE, x) if x.slack else x

    def _best_known(self, x: Node) -> Node:
        if x.op in (Op.SCALED_NEGATE, Op.SCALED_SHIFT) and x.slack:
            inner = self._best_known(x.args[0])
            if inner is not x.args[0]:
                return self.scaled(x.op, inner, value=int(x.number))
        return self.find(Op.SCALED_NORMALISE, (x,)) or x

    def held(self, x: Node, slack: int = 0) -> Node:
        """A scaled number that is fit to store in a variable whose mantissa has this slack."""
        x = self._normal(x) if x.slack > slack else x
        in_range = intervals.magnitude(_nonzero_exponents(x)) <= MAX_EXPONENT
        if in_range and x.op is not Op.SCALED_SHIFT:  # a shift would let a zero's exponent drift
            return x
        return self.scaled(Op.SCALED_HOLD, x, flag=Flag.OVERFLOW)


def _is_never_negative(x: Node, depth: int = _DEEPEST) -> bool:
    if x.kind is Kind.INTEGER or isinstance(x.value, tuple):
        return bool((x.value[0] if isinstance(x.value, tuple) else x.lo) >= 0)
    if x.op in (Op.SCALED_SQRT, Op.SCALED_INVERSE_ROOT):
        return True
    parts = (arg for arg in x.args if arg.kind is not Kind.BOOL)
    return (
        depth > 0 and x.op in _KEEPING_SIGN and all(_is_never_negative(p, depth - 1) for p in parts)
    )


def _as_multiple(weight: float, x: Node) -> tuple[float, Node]:
    is_multiple = x.op is Op.MUL and x.args[1].op is Op.CONST
    return (weight * x.args[1].number, x.args[0]) if is_multiple else (weight, x)


def _is_multiple(x: Node, shift: int) -> bool:
    is_plain = x.op is Op.SUM and not x.claimed
    return is_plain and not any(w % (1 << shift) for w in (*x.weights, x.number))


def _is_entry(x: Node) -> bool:
    """Whether the value is a table's entry, which can be rounded ahead of time."""
    return x.op is Op.LOAD and x.target.role is Role.TABLE and not x.dtype


def _nonzero_exponents(x: Node) -> Interval:
    return (0, 0) if x.value == ZERO else span(x)
