"""Pair tables with curves, through the reductions that bring an argument within a table."""

from __future__ import annotations

import math
from collections.abc import Hashable
from fractions import Fraction
from typing import Any

import numpy as np

from qsmith.compiler.ir.arithmetic import POINT
from qsmith.compiler.ir.program import Node, Op, Program
from qsmith.compiler.proofs.curves import COSINE, EXP2, LOG2, SMOOTH, Smooth, TableError
from qsmith.compiler.proofs.forms import Value, constant, weighted
from qsmith.compiler.proofs.formulas import FormulaPairing
from qsmith.compiler.proofs.partners import ALIKE, Site, is_positive
from qsmith.compiler.proofs.reference import held
from qsmith.compiler.proofs.spans import FLOAT_ERROR, ZERO, Span
from qsmith.compiler.proofs.straight import Stopped
from qsmith.language.curves import COS

_TURNS_A_COUNT = Fraction(1, 2**30)  # in the cosine's table


def _is_cosine(node: Node) -> bool:
    return node.op is Op.CURVE and node.curve.name == COS.name and not node.curve.argument_unit


def folds(program: Program) -> dict[Node, Fraction]:
    """The absolute values that are taken because the cosine is even, and their counts' turns."""
    found = {}
    for lookup in filter(_is_cosine, program.body):
        node, turns = lookup.args[0], _TURNS_A_COUNT
        while node.op in (Op.MIN, Op.MAX, Op.ROUND, Op.SUM):
            turns *= Fraction(node.weights[0]) if node.weights else Fraction(1, 2**node.own)
            node = node.args[0]
        if node.op is Op.ABS and turns > 0:
            found[node] = turns
    return found


class TablePairing(FormulaPairing):
    """The rules for a table, and for the parts of a number that a logarithm or a power takes."""

    def _part(self, node: Node, bits: Node, span: Span) -> Value:
        """The fraction that is left of a number, as an atom of its own."""
        self._parts[node] = weighted([(Fraction(1, 2**bits.own), self._value(bits.args[0]))])
        return weighted([(2**bits.own, self._atom(node, span))])

    def _table_error(self, node: Node, smooth: Smooth, step: Fraction, counts: Span) -> Span:
        table: TableError = self._once(
            (node.curve, smooth, step), lambda: TableError(node.curve, smooth, float(step))
        )
        return table.on(counts)

    def _moved(self, atom: Hashable, smooth: Smooth, x: Value, multiple: Fraction) -> Span:
        """f(x / multiple), less the exact curve at the reference's argument."""
        site = self._sites[atom]
        curve, (s,) = site.node.curve, site.args
        ours, theirs = weighted([(1 / multiple, x)]), held(curve, s.span)
        gap = self._gap(ours, s, Fraction(1)) + Span.of(curve.lag)
        gap += (s.span - Span.of(curve.hi)).most(ZERO) if curve.hi < math.inf else ZERO
        gap += (s.span - Span.of(curve.lo)).least(ZERO) if curve.lo > -math.inf else ZERO
        error = smooth.slope(ours.span.hull(theirs)) * gap
        error = error.meet(smooth.value(ours.span) - smooth.value(theirs))
        return error + Span.within(FLOAT_ERROR * (1 + theirs.size) * (smooth is COSINE))

    def _curve(self, node: Node, args: list[Value]) -> Value:
        (x,), worth = args, 1 / Fraction(node.curve.unit)
        if node.curve.argument_unit:
            return self._formula(node, x)
        part = next(iter(x.form)) if len(x.form) == 1 else None
        if part in self._parts:
            return weighted([(worth, self._reduced(node, x, part))])
        if _is_cosine(node):
            error = self._table_error(node, COSINE, _TURNS_A_COUNT, x.span)
            return weighted([(worth, self._cosine(node, weighted([(_TURNS_A_COUNT, x)]), error))])
        for smooth in SMOOTH.values():
            try:
                atom, (p,), _, _ = self._partner(
                    (node, smooth),
                    smooth,
                    args,
                    lambda at, _: at.node.curve.name == node.curve.name,
                )
            except Stopped:
                continue
            error = self._moved(atom, smooth, x, p) + self._table_error(node, smooth, 1 / p, x.span)
            return self._multiple(atom, worth, error.times(worth))
        raise Stopped

    def _reduced(self, node: Node, x: Value, part: Any) -> Value:
        """A table of a fraction of a turn, of a power's fraction, or of a mantissa."""
        step, whole = 1 / x.form[part], self._parts[part]
        smooth = {Op.ABS: COSINE, Op.LOW_BITS: EXP2, Op.MANTISSA: LOG2}.get(part.op)
        if smooth is None:
            raise Stopped
        error = smooth.slope(x.span.times(step).hull(self._atoms[part])) * x.error.times(step)
        error += self._table_error(node, smooth, step, x.span)
        if smooth is not COSINE:
            key = smooth, part.args[0], part.own
            self._parts[key] = whole
            return self._atom(key, smooth.value(self._atoms[part])).off_by(error)
        return self._cosine(node, whole, error)

    def _cosine(self, node: Node, whole: Value, error: Span) -> Value:
        """`error` is the table's from the cosine of `whole`, which is in turns."""
        lags = {site.node.curve.lag for site in self._sites.values() if site.kind is COSINE}
        for lag in sorted(lags):
            try:
                atom, *_ = self._partner(
                    (node, lag),
                    COSINE,
                    [weighted([(1, whole), (1, constant(lag))])],
                    lambda site, p, lag=lag: site.node.curve.lag == lag and _is_one(site, p),  # type: ignore[misc]
                )
            except Stopped:
                continue
            error += self._moved(atom, COSINE, whole, Fraction(1))
            return self._multiple(atom, Fraction(1), error)
        raise Stopped

    def _mantissa(self, node: Node, args: list[Value]) -> Value:
        """Of a positive number in normal form. Any other gets an unknown error."""
        if node.args[0].slack:
            raise Stopped
        self._parts[node] = args[0]
        value = weighted([(2 ** (POINT - 1), self._atom(node, Span(1.0, 2 - 2.0 ** (1 - POINT))))])
        is_positive = args[0].span.lo > 0
        return Value(value.form, ZERO.given(is_positive), value.span.given(is_positive))

    def _exponent(self, node: Node, args: list[Value]) -> Value:
        """It is one more than the number's logarithm, less its mantissa's."""
        if node.args[0].slack:
            raise Stopped
        atom, (p,), _, _ = self._partner(node, LOG2, args, is_positive)
        shift = LOG2.value(Span.of(p))
        error = self._moved(atom, LOG2, args[0], p) + (shift - Span.of(shift.lo))
        fraction = self._atom((LOG2, node.args[0], 0), Span(0.0, 1.0))
        terms = self._multiple(atom, Fraction(1), error), constant(float(shift.lo)), constant(1)
        value = weighted([*((1, term) for term in terms), (-1, fraction)])
        size = LOG2.value(args[0].span)
        return Value(value.form, value.error, Span(np.floor(size.lo) + 1, np.floor(size.hi) + 1))

    def _power(self, node: Node, args: list[Value]) -> Value:
        """2 to the power of a number's fraction, with its whole part for an exponent."""
        mantissa, floor = args[0], node.args[1]
        key = (EXP2, floor.args[0], floor.own) if floor.op is Op.SHIFT_DOWN else None
        if set(mantissa.form) != {key}:
            raise Stopped
        whole, multiple = self._parts[key], mantissa.form[key] / 2**POINT
        atom, *_ = self._partner(node, EXP2, [whole], _is_one)
        error = self._moved(atom, EXP2, whole, Fraction(1)).times(multiple)
        exponents = Span(np.floor(whole.span.lo), np.floor(whole.span.hi))
        error += mantissa.error.times(2.0**-POINT) * EXP2.value(exponents)
        return self._multiple(atom, multiple, error)


def _is_one(_: Site, multiple: Fraction) -> bool:
    return abs(multiple - 1) < ALIKE
