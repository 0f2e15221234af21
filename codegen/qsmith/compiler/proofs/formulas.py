"""Pair a table of a whole formula with the real value that it stands for, count by count."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from qsmith.compiler.ir.copying import Copier, load
from qsmith.compiler.ir.program import Kind, Node, Program, Role, Variable
from qsmith.compiler.lowering.formulas import SMOOTH_OPERATIONS
from qsmith.compiler.lowering.tables import Table
from qsmith.compiler.proofs.curves import LocalError
from qsmith.compiler.proofs.forms import Value, weighted
from qsmith.compiler.proofs.partners import Partners
from qsmith.compiler.proofs.reference import Enclosure
from qsmith.compiler.proofs.spans import Span
from qsmith.compiler.proofs.straight import Stopped

_ALIKE = 2  # counts, by which rounded weights and constants may part the two arguments
_LEAST_GAP = 2.0**-24  # of a count, so that all exact arguments share one result


class FormulaPairing(Partners):
    def _formula(self, node: Node, counts: Value) -> Value:
        table: Table = node.curve
        multiple = 1 / Fraction(table.argument_unit)

        def is_alike(real: Node) -> bool:
            left = weighted([(1, counts), (-multiple, self._values[real])])
            return bool(np.all(self._span(left.form).size <= _ALIKE))

        reals = (real for real in self.real.body if real.kind is Kind.REAL)
        arguments = self._once((node, "arguments"), lambda: tuple(filter(is_alike, reals)))
        gaps = [np.max(self._gap(counts, self._values[x], multiple).size) for x in arguments]
        if not gaps or not np.isfinite(gaps).all():
            raise Stopped
        gap = 2.0 ** math.ceil(math.log2(max(_LEAST_GAP, *gaps)))
        result, error = self._once(
            (table, arguments, gap), lambda: self._nearest(table, arguments, gap)
        )
        ours = self._values[result].off_by(error.on(counts.span))
        value = weighted([(1 / Fraction(table.unit), ours)])
        return Value(value.form, value.error, value.span.meet(Span(node.lo, node.hi)))

    def _nearest(
        self, table: Table, arguments: Sequence[Node], gap: float
    ) -> tuple[Node, LocalError]:
        """Of all that is made from these alone, if each is within `gap` of the table's counts."""
        source, copier = arguments[0].source, Copier({})
        given = Variable("argument", Role.STATE, Kind.REAL, source)
        copier.new |= dict.fromkeys(arguments, load(given, None, source))
        for node in self.real.body:
            if node.op in SMOOTH_OPERATIONS and all(arg in copier.new for arg in node.args):
                copier.new.setdefault(node, copier.copy(node))
        step = dataclasses.replace(self.step, real=Program(tuple(copier.new.values()), ()))
        counts = np.arange(table.lo, table.hi + 1)
        spans = Span.around(counts - gap, counts + gap).times(table.argument_unit)
        ideal, found = Enclosure(step, {(given, 0): spans}), table(counts).astype(float)
        ours = Span(found, found).times(table.unit)
        errors = {node: ours - ideal[copy] for node, copy in copier.new.items()}
        result = min(errors, key=lambda x: np.nan_to_num(np.max(errors[x].size), nan=np.inf))
        return result, LocalError(table, counts, errors[result])
