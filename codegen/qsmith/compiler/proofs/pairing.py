"""Bound an integer program's error on boxes of inputs, by running it beside the real program.

Each nonlinear integer operation is paired with the real one whose arguments its own are nearly
multiples of. Any pairing is sound, since all that differs is counted. A wrong one is only loose.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from qsmith.compiler.analysis.forms import Cell
from qsmith.compiler.ir.arithmetic import MAX_EXPONENT
from qsmith.compiler.ir.operations import Operation
from qsmith.compiler.ir.program import Kind, Node, Op, Role
from qsmith.compiler.proofs.forms import CONSTANT, Value, constant, proportion, weighted
from qsmith.compiler.proofs.idioms import remainders
from qsmith.compiler.proofs.partners import by_maxima, is_positive, sure_arm
from qsmith.compiler.proofs.spans import (
    FLOAT_ERROR,
    ONE,
    UNKNOWN,
    ZERO,
    Span,
    chosen,
    decoding_error,
    truth,
)
from qsmith.compiler.proofs.step import Step
from qsmith.compiler.proofs.straight import SATURATING, Stopped
from qsmith.compiler.proofs.tables import TablePairing, folds
from qsmith.language.source import Source

_EXACT = 2.0**-20  # of a count: no more than the rounding of the reference
_FLUSHED = Span.within(2.0**-MAX_EXPONENT)  # a stored number that is smaller becomes zero
_SCALED_PRODUCTS = (Op.SCALED_MUL, Op.SCALED_TIMES, Op.SCALED_TIMES_SHORT)


class _Tie(NamedTuple):
    """A decision can differ from the reference's only where `difference` is within `reach`."""

    difference: Value
    reach: Span


class _Decision(NamedTuple):
    truth: Span  # in the integer program
    real: Node | None  # the comparison that it stands for
    is_opposite: bool
    agrees: bool  # for every input
    tie: _Tie | None = None


class _Square(NamedTuple):
    """An atom that is what a square gains from the error of its argument."""

    real: Hashable  # the square in the real program
    multiple: Fraction  # of that, which this one is
    size: Any  # the most that the argument is off by


class Pairing(TablePairing):
    """The first call must cover every input: what it finds idle is taken to be so from then on."""

    def __init__(self, step: Step, unrounded: Collection[Node] = ()) -> None:
        super().__init__(step, unrounded)
        self._folds = folds(step.paired)
        self._remainders = remainders(step.paired)
        self.stops: dict[Cell, Source] = {}  # of the results that no rule reaches
        self.unpaired: dict[Cell, Source] = {}  # a term of theirs that only its size bounds

    def errors(self, box: Mapping[Cell, Span], given: Mapping[Cell, Span]) -> dict[Cell, Span]:
        """The C's results less the reference's, if its states are off by what is `given`."""
        self._enclose(box)
        self._given, self._decisions = given, dict[Node, _Decision]()
        self._squares: dict[Hashable, _Square] = {}
        self._ties: dict[Hashable, _Tie] = {}  # atoms that are what a choice is off by at a tie
        errors, stops = {}, dict[Node, Source]()
        for node in self.step.paired.body:
            if stop := next((stops[arg] for arg in node.args if arg in stops), None):
                stops[node] = stop
            elif node.kind is not Kind.NONE:
                try:
                    self._run(node)
                except Stopped:
                    stops[node] = node.source
            if node.op is Op.STORE and node in stops:
                self.stops[self.step.real_cell(node)] = stops[node]
            elif node.op is Op.STORE:
                errors[self.step.real_cell(node)] = self._stored(node)
        return errors

    def _stored(self, store: Node) -> Span:
        key, offset = self.step.real_cell(store), constant(self.step.offsets.get(store.target, 0))
        ours = weighted([(store.target.unit, self._value(store.args[0])), (1, offset)])
        theirs = self._value(self.step.results[key])
        for atom in theirs.form:
            if atom in self._sites and atom not in ours.form:
                self.unpaired.setdefault(key, self._sites[atom].node.source)
        error = self._gap(ours, theirs, Fraction(1))
        if store.target.role is Role.STATE:
            return error
        return error + decoding_error(ours.span.size + offset.span.size)

    def recurrence(self, state: Cell) -> tuple[Fraction, Span]:
        """On the last boxes, the reference multiplies a state by the first and adds the second."""
        load, after = self.step.loads[state], self._value(self.step.results[state])
        factor = after.form.get(load, Fraction(0))
        return factor, self._gap(after, self._value(load), factor)

    def counts(self, node: Node) -> Span:
        """What a statement of the integer program gives, on the last boxes."""
        return self._value(node).span if node in self._values or node.op is Op.CONST else UNKNOWN

    def truth(self, test: Node) -> Span:
        """The same of a condition."""
        return self._decisions[test].truth if test in self._decisions else UNKNOWN

    def ideal(self, result: Cell) -> Span:
        """What the reference gives, on the last boxes."""
        return self._reference[self.step.results[result]]

    def _run(self, node: Node) -> None:
        if node.kind is Kind.BOOL:
            self._decisions[node] = self._decision(node)
            return
        if node.dtype and node.op is not Op.LOAD:
            raise Stopped
        args = [self._value(arg) for arg in node.args if arg.kind is not Kind.BOOL]
        if floor := self._floor(node, args):
            self._values[node] = floor
            return
        value = self._unrounded(node, args)
        if node in self._remainders.values():  # what it drops is used too, so that is an atom
            dropped = self._atom(node, Span(0.0, 2.0**node.own - 1))
            value = weighted([(Fraction(1, 2**node.own), x) for x in (value, -dropped)])
        elif node.op.rounding:
            factor, error = node.op.rounding(node.own)
            value = weighted([(factor, value)]).off_by(Span(*error) if error else ZERO)
        if node.op.error:
            tops = (_top(arg, x.span) for arg, x in zip(node.args, args, strict=True))
            value = value.off_by(Span.within(node.op.error(node.own, *tops)))
        if node.op.relative_error:
            value = value.off_by(Span(*node.op.relative_error(node.own)) * value.span)
        if node.op in SATURATING and not node.free:
            lo, hi = map(constant, node.op.interval(node.own))
            value = -self._held_above(-self._held_above(value, lo), -hi)
        span = value.span.whole() if node.kind is Kind.INTEGER else value.span
        if node.op is Op.LOAD or (node.op in (Op.SUM, Op.MUL) and not node.claimed):
            span = span.meet(_bounds(node)).unless(np.isnan(span.size), span)
        is_exact = self._once((node, "exact"), lambda: bool(np.all(value.error.size == 0)))
        self._values[node] = Value(value.form, ZERO if is_exact else value.error, span)

    def _unrounded(self, node: Node, args: list[Value]) -> Value:
        op = node.op
        if op is Op.LOAD and node.target.role is not Role.TABLE:
            if (key := self.step.real_cell(node)) not in self.step.loads:
                raise Stopped
            value = self._values[self.step.loads[key]].off_by(self._given.get(key, ZERO))
            return weighted([(1 / Fraction(node.target.unit), value)])
        if (shift := self._remainders.get(node)) in self._atoms:
            return self._atom(shift, self._atoms[shift])
        if op is Op.SUM:
            return weighted([*zip(node.weights, args, strict=True), (1, constant(node.number))])
        if op in (Op.SCALED_HOLD, Op.SCALED_LIMIT):
            value = args[0].off_by(_FLUSHED.given(args[0].span.size < 2.0 ** (MAX_EXPONENT - 8)))
            return value if len(args) == 1 else by_maxima(node, [value, *args[1:]], self._most)
        if op is Op.DIVIDE and (divisor := args[1].constant):
            return weighted([(1 / divisor, args[0])]).off_by(Span.of(1 / divisor - 1).hull(ZERO))
        if op in (Op.ROUND, Op.SHIFT_DOWN, Op.TO_SCALED, Op.TO_FIXED, Op.TO_WIDE):
            return args[0]
        if op in (Op.SCALED_NORMALISE, Op.SCALED_SHIFT):
            return weighted([(Fraction(2) ** node.own if op is Op.SCALED_SHIFT else 1, args[0])])
        if op is Op.SCALED_NEGATE:
            return -args[0]
        if op is Op.SCALED_ADD:
            return weighted((1, arg) for arg in args)
        if op in (Op.MUL, Op.MUL_ROUND, Op.MUL_HIGH, *_SCALED_PRODUCTS):
            return self._product(node, *args)
        if op is Op.ABS and node.args[0].op is Op.SIGNED_BITS:  # the cosine is even
            return self._part(node, node.args[0], Span(0.0, 0.5))
        if node in self._folds:
            self._parts[node] = turns = weighted([(self._folds[node], args[0])])
            return weighted([(1 / self._folds[node], self._atom(node, abs(turns.span)))])
        if op in (Op.ABS, Op.MIN, Op.MAX, Op.LIMIT):
            value = by_maxima(node, args, self._most)
            span = value.span.meet(abs(args[0].span)) if op is Op.ABS else value.span
            return Value(value.form, value.error, span)
        if op in (Op.LOW_BITS, Op.SIGNED_BITS):
            lo, hi = op.interval(node.own, None)
            return self._part(node, node, Span(lo, hi).times(2.0**-node.own))
        rules: dict[Operation, Callable[[Node, list[Value]], Value]] = {
            Op.SCALED_RECIPROCAL: self._reciprocal,
            Op.SCALED_SQRT: self._root,
            Op.SCALED_INVERSE_ROOT: lambda *_: self._reciprocal(
                (node, 0), [self._root(node, args)]
            ),
            Op.SELECT: self._select,
            Op.CURVE: self._curve,
            Op.MANTISSA: self._mantissa,
            Op.EXPONENT: self._exponent,
            Op.PACK: self._power,
        }
        if op not in rules:
            raise Stopped
        return rules[op](node, args)

    def _floor(self, node: Node, args: list[Value]) -> Value | None:
        """A quotient or a root of exact numbers, which the reference rounds down too."""
        if node.op not in (Op.SHIFT_DOWN, Op.DIVIDE, Op.ROOT):
            return None
        ours = [*args, constant(2**node.own)] if node.op is Op.SHIFT_DOWN else args
        for site in self._sites.values():
            if site.kind is not Op.FLOOR or len(site.args) != len(ours):
                continue
            are_exact = all(x.error is ZERO for x in (*ours, *site.args))
            if not are_exact or not all(map(self._reference.is_whole, site.node.args[1:])):
                continue
            if (extra := _apart(ours, site.args)) is not None:
                return weighted([(1, self._values[site.node]), (extra, constant(1))])
        return None

    def _product(self, node: Node, a: Value, b: Value) -> Value:
        for x, y in ((a, b), (b, a)):
            if x.constant is not None:
                return weighted([(x.constant, y)])
        for gain, other in ((a, b), (b, a)):  # a gain that jumps where the other factor is small
            for key in (key for key in gain.form if key in self._ties):
                difference, reach = self._ties[key]
                _, multiple = proportion([other], [difference], self._sizes)
                there = self._gap(other, difference, multiple) + reach.times(multiple)
                jump = self._atoms[key].times(gain.form[key]) * there.meet(other.span)
                steady = self._near({k: w for k, w in gain.form.items() if k != key}, gain.error)
                pair = (steady, b) if gain is a else (a, steady)
                return self._product(node, *pair).off_by(jump)
        atom, (p, q), (s, t), (d, e) = self._partner(node, Op.MUL, (a, b))
        error = s.span.times(p) * e + t.span.times(q) * d + d * e
        if a is not b or s is not t or not self._once((node, "moved"), lambda: np.any(d.size)):
            return self._multiple(atom, p * q, error)
        self._squares[node, "square"] = _Square(atom, p * q, d.size)
        moved = self._atom((node, "square"), error)
        return weighted([(1, self._multiple(atom, p * q, ZERO)), (1, moved)])

    def _reciprocal(self, key: Hashable, args: list[Value]) -> Value:
        atom, (p,), (s,), (d,) = self._partner(key, Op.RECIPROCAL, args)
        value = self._multiple(atom, 1 / p, -d * (s.span.times(p) * args[0].span).inverse())
        return Value(value.form, value.error, value.span.meet(args[0].span.inverse()))

    def _root(self, node: Node, args: list[Value]) -> Value:
        cut = ZERO
        if node.args[0].op is Op.TO_SCALED and Op.TO_SCALED.relative_error:
            # A relative error stays one under the root. As an absolute one it would swell near 0.
            args, cut = [self._value(node.args[0].args[0])], Span(*Op.TO_SCALED.relative_error(0))
        atom, (p,), (s,), (d,) = self._partner(node, Op.SQRT, args, is_positive)
        ours, theirs = args[0].span.root(), s.span.times(p).root()
        # Raising a negative argument to zero only brings it nearer.
        d = d.hull(ZERO).unless(args[0].span.lo >= 0, d)
        error = (d * (ours + theirs).inverse()).meet(Span.within(abs(d).root().hi))
        error = error.meet(self._of_norm(args[0], s, p))
        error += Span.within(FLOAT_ERROR * theirs.size)  # the multiple's root is rounded
        return self._multiple(atom, Fraction(math.sqrt(p)), error + cut * ours)

    def _of_norm(self, ours: Value, theirs: Value, multiple: Fraction) -> Span:
        """The error of a root of squares: a norm moves by no more than its vector, even near 0."""
        squares = {key: w for key, w in ours.form.items() if key in self._squares and w > 0}
        if not squares:
            return UNKNOWN
        unmoved = self._near({k: w for k, w in ours.form.items() if k not in squares}, ours.error)
        others, moved = weighted([(multiple, theirs)]), ZERO
        for key, weight in squares.items():
            atom, factor, size = self._squares[key]
            others = weighted([(1, others), (-weight, self._multiple(atom, factor, ZERO))])
            moved += (Span(size, size) * Span(size, size)).times(weight)
        # The rule needs the radicand's other terms to be positive, and what they lack is an error.
        lack = (-self._near(others.form, others.error).span).most(ZERO)
        ends = (
            (self._gap(unmoved, theirs, multiple) - lack, ours.span),
            (lack, theirs.span.times(multiple)),
        )
        roots = (abs(x).root().meet(abs(x) * radicand.root().inverse()).hi for x, radicand in ends)
        return Span.within(moved.root().hi + sum(roots))

    def _most(self, key: tuple[Node, int], a: Value, b: Value) -> Value:
        try:
            atom, (p, _), (s, t), (d, e) = self._partner(key, Op.MAX, (a, b), is_positive)
        except Stopped:  # a clamp that only the integer program has
            return self._held_above(*((a, b) if a.constant is None else (b, a)))
        error = d.hull(e).unless((a.span.lo >= b.span.hi) & (s.span.lo >= t.span.hi), d)
        error = error.unless((b.span.lo >= a.span.hi) & (t.span.lo >= s.span.hi), e)
        return Value({atom: p}, error, a.span.most(b.span))

    def _held_above(self, a: Value, floor: Value) -> Value:
        error = a.error.most(floor.span - self._span(a.form))
        error = error.unless(a.span.lo >= floor.span.hi, a.error)
        is_idle = a.error is ZERO and np.all(a.span.lo >= floor.span.hi)
        return a if is_idle else Value(a.form, error, a.span.most(floor.span))

    def _decision(self, node: Node) -> _Decision:
        if node.op is Op.NOT and node.args[0] in self._decisions:
            inner = self._decisions[node.args[0]]
            flipped = (ONE - inner.truth).whole()
            return inner._replace(truth=flipped, is_opposite=not inner.is_opposite)
        if node.op not in (Op.LESS, Op.SCALED_LESS) or node.dtype:
            raise Stopped
        a, b = map(self._value, node.args)
        ours = weighted([(1, a), (-1, b)])
        found = truth(a.span.hi < b.span.lo, a.span.lo >= b.span.hi)
        try:
            atom, (p,), (theirs,), (gap,) = self._partner(node, Op.LESS, [ours])
        except Stopped:
            return _Decision(found, None, False, False)
        real = self._sites[atom].node
        # Exact counts can only differ from the reference where they are equal, which is harmless
        # for a decision that has no ties.
        is_harmless = real.free and node.op is Op.LESS and p > 0 and np.all(gap.size < _EXACT)
        agrees = self._once((node, "agrees"), lambda: is_harmless or self._agree(ours, theirs, p))
        return _Decision(found, real, p < 0, agrees, _Tie(theirs, gap.hull(-gap).times(1 / p)))

    def _agree(self, ours: Value, theirs: Value, multiple: Fraction) -> bool:
        """Whether both are thresholds on one whole number, and no whole number is between them."""
        left = weighted([(1 / multiple, ours), (-1, theirs)])
        if left.constant is None:
            return False
        if not self._is_whole({key: w for key, w in theirs.form.items() if key != CONSTANT}):
            return multiple > 0 and not left.constant
        cut = -ours.form.get(CONSTANT, 0) / multiple
        first_above = math.ceil(cut) if multiple > 0 else math.floor(cut) + 1
        return first_above == math.ceil(-theirs.form.get(CONSTANT, 0))

    def _select(self, node: Node, args: list[Value]) -> Value:
        if not (test := self._decisions.get(node.args[0])):
            raise Stopped
        ours = (ONE - test.truth).whole() if test.is_opposite else test.truth
        a, b = args[::-1] if test.is_opposite else args
        if (arm := self._once((node, "arm"), lambda: sure_arm(ours))) is not None:
            return (a, b)[arm]
        span = chosen(ours, a.span, b.span)
        try:
            atom, (p, _), (s, t), (d, e) = self._partner(
                node, Op.SELECT, (a, b), lambda site, _: site.node.args[0] is test.real
            )
        except Stopped:  # a guard that only the integer program has
            kept = a if a.constant is None else b
            gaps = (x.error if x is kept else x.span - self._span(kept.form) for x in (a, b))
            return Value(kept.form, chosen(ours, *gaps), span)
        theirs = self._reference[self._sites[atom].node.args[0]]
        if test.agrees:
            return Value({atom: p}, chosen(theirs, d, e), span)
        if_a, if_b = chosen(theirs, d, self._gap(a, t, p)), chosen(theirs, self._gap(b, s, p), e)
        error, steady = chosen(ours, if_a, if_b), chosen(theirs, d, e)
        if not test.tie or a.constant is None or b.constant is None:
            return Value({atom: p}, error, span)
        self._ties[node, "tie"] = test.tie
        self._atoms[node, "tie"] = (error - steady).hull(ZERO)
        self._sizes[node, "tie"] = 0.0  # it is rare, so it has no say in what is paired
        return Value({atom: p, (node, "tie"): Fraction(1)}, steady, span)


def _apart(ours: Sequence[Value], theirs: Sequence[Value]) -> int | None:
    """The whole number by which two quotients differ, or zero if two radicands are the same."""
    if len(ours) == 1 or not ours[1].constant or not theirs[1].constant:
        return 0 if all(a.form == b.form for a, b in zip(ours, theirs, strict=True)) else None
    gap = weighted([(1 / ours[1].constant, ours[0]), (-1 / theirs[1].constant, theirs[0])]).constant
    return int(gap) if gap is not None and gap.denominator == 1 else None


def _bounds(node: Node) -> Span:
    return Span.of(node.lo).hull(Span.of(node.hi)) if node.kind is Kind.INTEGER else UNKNOWN


def _top(node: Node, span: Span) -> Any:
    """The most that an integer's size can be, or 2 to the power of a scaled number's exponent."""
    if node.kind is not Kind.SCALED:
        return span.size
    power = np.ldexp(1.0, np.frexp(span.size)[1] + node.slack)
    return np.where(np.isfinite(span.size), power * (span.size > 0), UNKNOWN.hi)
