"""The quick step's own copies of the states that the general step holds in dearer formats.

While a latch is set, the copies are the state. Giving them back loses nothing, so what a step does
follows from the general step's states alone, and a saved state needs no copies.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

from qsmith.compiler.analysis.guide import Ranges
from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.arithmetic import MAX_EXPONENT, SATURATED, ZERO
from qsmith.compiler.ir.program import Kind, Node, Op, Program, Role, Variable
from qsmith.compiler.lowering.context import Context
from qsmith.compiler.lowering.integers import IntegerBuilder
from qsmith.compiler.lowering.numbers import (
    Fixed,
    Number,
    Scaled,
    fit,
    inward,
    shift_between,
    testable,
)
from qsmith.compiler.lowering.pricing import Reach

QUICK_LATCH = "step.is_quick"  # no state of a spec has this name, or that of a copy
COPY = ".quick"
_IN_A_LONG = 2**51  # counts, which a long number holds even after a product with their unit


class StateCopies:
    def __init__(
        self,
        cx: Context,
        real: Program,
        general: Program,
        wanted: Mapping[Variable, Variable],
        ranges: Ranges,
    ) -> None:
        """`wanted` are the formats that the quick step would choose by itself."""
        self._cx, self._ranges = cx, ranges
        held = {(v.name, v.element): v for v in general.variables(Role.STATE)}
        states = [v for v in real.variables(Role.STATE) if (v.name, v.element) in held]
        self._general = {v: held[v.name, v.element] for v in states}
        self.formats = {v: self._copy(v, wanted[v]) or self._general[v] for v in states}
        self._copied = [v for v in states if self.formats[v].is_cached]
        source = dataclasses.replace(real.ports[0].source, target="", is_implicit=True)
        self._source = dataclasses.replace(source, text="its own copies of the states")
        latch = Variable(
            QUICK_LATCH, Role.STATE, Kind.BOOL, source, initial=(False,), is_cached=True
        )
        self.latch = latch if self._copied else None

    def _copy(self, state: Variable, wanted: Variable) -> Variable | None:
        held, whole = self._general[state], self._cx.derived(state)
        span = self._ranges.get(state) or (whole.span if whole else None)
        copy = dataclasses.replace(wanted, name=state.name + COPY, is_cached=True, initial=())
        if held.is_long and (wanted.kind is Kind.SCALED or span is None):
            lo, hi = -MAX_EXPONENT, MAX_EXPONENT
            return dataclasses.replace(copy, kind=Kind.SCALED, unit=1.0, slack=0, lo=lo, hi=hi)
        if span is None or wanted.kind is not Kind.INTEGER or wanted.dtype:
            return None
        most = _IN_A_LONG if wanted.is_wide else SATURATED - 2
        unit = max(wanted.unit, fit(intervals.magnitude(span), wanted.unit, most))
        is_dearer = held.kind is Kind.SCALED or (held.is_wide and held.unit <= unit)
        is_shift = shift_between(unit / held.unit) is not None
        if not held.is_long and not (is_dearer and is_shift and not wanted.is_wide):
            return None
        if held.kind is Kind.INTEGER and not held.is_long:
            span = intervals.meet(span, (held.lo * held.unit, held.hi * held.unit))
        lo, hi = testable(*inward(span, unit))
        return dataclasses.replace(copy, lo=lo, hi=hi, unit=unit)

    def _is_mantissa(self, copy: Variable) -> bool:
        """Whether a short mantissa holds its counts, and a long number its value, as they are."""
        return not copy.is_wide and shift_between(copy.unit) is not None

    def take(self) -> None:
        """From the general step's states, unless the copies are in use already."""
        builder = self._cx.builder

        def copy_all() -> None:
            for state in self._copied:
                builder.store(self.formats[state], self._taken(state))

        if self.latch:
            builder.source = self._source
            builder.branch(builder.load(self.latch), lambda: None, copy_all, rare_arm=1)

    def _taken(self, state: Variable) -> Node:
        builder, held, copy = self._cx.builder, self._general[state], self.formats[state]
        loaded = builder.load(held)
        if copy.kind is Kind.SCALED:
            return builder.held(builder.scaled(Op.SHORTEN, loaded))
        value: Number
        if not held.is_long:
            value = (Scaled if held.kind is Kind.SCALED else Fixed)(loaded, held.unit)
        elif self._is_mantissa(copy):
            value = Scaled(builder.scaled(Op.SHORTEN, loaded), 1.0)
        else:
            counts = builder.long(Op.FROM_LONG, builder.long_times(loaded, 1 / copy.unit))
            value = Fixed(counts, copy.unit)
        return self._in_format(value, state)

    def _in_format(self, value: Number, state: Variable) -> Node:
        cx, held = self._cx, self.formats[state]
        if held.kind is Kind.SCALED:
            return cx.builder.held(cx.scaled_in(value, held.unit), held.slack)
        room = Reach((held.lo * held.unit, held.hi * held.unit), False)
        return cx.in_range(value, held.unit, state, room).node

    def store(self, state: Variable, value: Number) -> None:
        if state in self.formats:  # or else the general step has found no use for it
            self._cx.builder.store(self.formats[state], self._in_format(value, state))

    def keep(self) -> None:
        if self.latch:
            self._cx.builder.store(self.latch, self._cx.builder.constant(True))

    def given_back(self) -> Program | None:
        if not self.latch:
            return None
        builder, latch = IntegerBuilder(self._source, self._cx.costs), self.latch

        def give_all() -> None:
            for state in self._copied:
                builder.store(self._general[state], self._given(builder, state))
            builder.store(latch, builder.constant(False))

        builder.branch(builder.load(latch), give_all, lambda: None)
        return Program(builder.finish(), ())

    def _given(self, builder: IntegerBuilder, state: Variable) -> Node:
        held, copy = self._general[state], self.formats[state]
        loaded, shift = builder.load(copy), shift_between(copy.unit / held.unit) or 0
        if copy.kind is Kind.SCALED:
            return builder.scaled(Op.LENGTHEN, loaded)
        if held.is_long and not self._is_mantissa(copy):
            return builder.long_times(builder.long(Op.TO_LONG, loaded), copy.unit)
        if held.kind is Kind.INTEGER and not held.is_long:
            return builder.shifted(loaded, shift)
        scaled = builder.scaled(Op.SCALED_SHIFT, builder.scaled(Op.TO_SCALED, loaded), value=shift)
        if held.is_long:
            return builder.scaled(Op.LENGTHEN, scaled)
        is_zero = builder.apply(Op.EQUAL, loaded, builder.constant(0))  # whose exponent is fixed
        if is_zero.op is Op.CONST:
            return scaled
        return builder.scaled(Op.SELECT, is_zero, builder.constant(ZERO), scaled)
