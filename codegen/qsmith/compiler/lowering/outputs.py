"""The format of each output. Firmware is written against it, so no price has a say in it.

Unless the output is pinned, its type follows from its range and its tolerance, and its scale is
the finest at which that type holds the range.
"""

from __future__ import annotations

import dataclasses
import math
from typing import NamedTuple

from qsmith.compiler.analysis.dependence import downstream
from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.arithmetic import SATURATED, WIDE, WORD
from qsmith.compiler.ir.program import Kind, Node, Op, Program, Role, Variable
from qsmith.compiler.ir.types import integer_type_of
from qsmith.compiler.lowering.context import Context
from qsmith.compiler.lowering.numbers import SHORT, Fixed, Number, Scaled, fit, shift_between
from qsmith.compiler.lowering.pricing import Reach
from qsmith.compiler.lowering.variables import count_type, integer_variable
from qsmith.language.declarations import Spec

# Of a range over its tolerance. Within it, rounding to 32 bits takes at most a quarter of that.
_SPAN_OF_32_BITS = 2.0**28
_MOST_COUNTS = {16: SHORT, 32: WORD, 64: WIDE // 2}


class _Format(NamedTuple):
    bits: int
    reach: Reach | None = None  # None where only the value's own bounds give a range
    unit: float | None = None  # None where the value keeps its own
    most: int = 0  # counts; an element may need fewer than its array's type holds


def pinned_format(spec: Spec, output: Variable) -> tuple[float, float, int, int] | None:
    """A pinned output's resolution, offset and range of counts."""
    signal = spec.outputs.get(output.name) if output.role is Role.OUTPUT else None
    if signal is None:
        return None
    parts = signal.resolution, signal.values(0), signal.count_lo, signal.count_hi
    if output.length and any((part != part.flat[0]).any() for part in parts):
        raise spec.source.error(
            f"The output `{output.name}` is a long array, so pin it to one scale."
        )
    resolution, offset, lo, hi = (part.flat[output.element % signal.size] for part in parts)
    return float(resolution), float(offset), int(lo), int(hi)


class Outputs:
    def __init__(self, spec: Spec, program: Program, cx: Context) -> None:
        self.spec, self.cx = spec, cx
        self.offsets: dict[Variable, float] = {}  # of the pinned outputs
        self.alike: set[str] = set()  # arrays whose elements have one range, and so one scale
        sums = {*cx.totals, *cx.counters}
        # No trial runs for long enough to measure the range of these.
        self._growing = downstream(program, lambda node: node.variable in sums)
        arrays: dict[str, dict[Variable, _Format]] = {}
        for output in program.variables(Role.OUTPUT):
            if output.kind is not Kind.BOOL and not output.dtype:
                arrays.setdefault(output.name, {})[output] = self._format(output)
        self._formats: dict[Variable, _Format] = {}
        for name, elements in arrays.items():
            self._formats |= self._as_one_array(name, elements)

    def _format(self, output: Variable) -> _Format:
        cx, derived = self.cx, self.cx.derived(output)
        step, tolerance = cx.scales.steps.get(output), cx.guide.tolerances.get(output, math.inf)
        if output in cx.carriers:  # a bound is never rounded
            return _Format(32)
        if derived and step:
            for bits, most in _MOST_COUNTS.items():
                if derived.magnitude <= most * step and (bits < 64 or output in cx.scales.exact):
                    return _Format(bits, derived, step, most)
        if output in cx.scales.exact:
            return _Format(64)
        is_held = derived and derived.magnitude <= _SPAN_OF_32_BITS * tolerance
        reach = derived if is_held or output in self._growing else cx.measured(output)
        if reach is None or reach.magnitude > _MOST_COUNTS[64] * tolerance:
            reach = None if output in self._growing else reach
        if reach is None:
            return _Format(32)
        bits = 32 if reach.magnitude <= _SPAN_OF_32_BITS * tolerance else 64
        size = reach.magnitude + (tolerance if tolerance < math.inf else 0)
        most = _MOST_COUNTS[bits]
        return _Format(bits, reach, fit(size, cx.scales.bases[output], most), most)

    def _as_one_array(self, name: str, formats: dict[Variable, _Format]) -> dict[Variable, _Format]:
        bits = max(found.bits for found in formats.values())
        spans = {f.reach and f.reach.span for f in formats.values()}
        is_derived = all(f.unit and f.reach == self.cx.derived(v) for v, f in formats.items())
        if len(spans) == 1 and is_derived:
            for shared in sorted(formats.values(), key=lambda f: (f.most, f.unit), reverse=True):
                if all(self._suits(shared, output, own) for output, own in formats.items()):
                    formats = dict.fromkeys(formats, shared)
                    self.alike.add(name)
                    break
        return {output: found._replace(bits=bits) for output, found in formats.items()}

    def _suits(self, shared: _Format, output: Variable, own: _Format) -> bool:
        """Whether an element keeps its accuracy in the format of another."""
        assert shared.unit and own.unit
        ratio, tolerance = own.unit / shared.unit, self.cx.guide.tolerances.get(output, math.inf)
        is_fine = output not in self.cx.scales.exact and shared.unit <= tolerance / 2
        return is_fine or math.isclose(ratio, round(ratio))

    def stored(self, output: Variable, value: Number) -> tuple[Variable, Node]:
        """The output's integer variable, and the value in its counts."""
        if pinned := pinned_format(self.spec, output):
            return self._pinned(output, value, *pinned)
        bits, reach, unit, most = self._formats[output]
        if reach and unit:
            fixed = self._in_format(output, value, reach, unit, most)
        else:
            fixed, bits = self._as_it_is(output, value, bits)
        typed = dataclasses.replace(output, least_bits=bits)
        ends = int(fixed.node.lo), int(fixed.node.hi)
        return integer_variable(typed, *ends, fixed.unit), fixed.node

    def _in_format(
        self, output: Variable, value: Number, reach: Reach, unit: float, most: int
    ) -> Fixed:
        cx = self.cx
        if isinstance(value, Scaled):
            # A number with an exponent is quickest to turn into 30 bits.
            is_finest = (SATURATED - 2) * unit < reach.magnitude <= WORD * unit
            is_finest &= output not in cx.scales.steps
            coarser = fit(reach.magnitude, unit, SATURATED - 2) if is_finest else unit
            value = cx.in_range(value, coarser, output, reach)
        room = Reach((-most * unit, most * unit), reach.derived)
        if shift_between(value.unit / unit) is not None and value.unit > unit:
            value = cx.confined(value, output, room)  # first, so that the shift needs no 64 bits
        return cx.in_range(value, unit, output, room)

    def _as_it_is(self, output: Variable, value: Number, bits: int) -> tuple[Fixed, int]:
        cx = self.cx
        reach = cx.reach(output) or Reach((-value.unit, value.unit), derived=False)
        size = value.magnitude if isinstance(value, Fixed) else reach.magnitude
        if size > _SPAN_OF_32_BITS * cx.guide.tolerances.get(output, math.inf):
            bits = bits if output in cx.carriers else 64
        if isinstance(value, Scaled):
            most = _MOST_COUNTS[64] if bits == 64 else SATURATED - 2
            value = cx.in_range(value, fit(size, value.unit, most), output, reach)
        fixed = value if bits == 64 else cx.narrow(value)
        cx.charge(output, fixed.unit / 2 * (fixed.unit > value.unit))
        return fixed, bits

    def _pinned(
        self, output: Variable, value: Number, unit: float, offset: float, lo: int, hi: int
    ) -> tuple[Variable, Node]:
        builder, signal = self.cx.builder, self.spec.outputs[output.name]
        counts = self.cx.in_units(value, unit, output, -offset).node
        for op, end in ((Op.MAX, lo), (Op.MIN, hi)):  # rounding may step past an end
            counts = builder.apply(op, counts, builder.constant(end))
        dtype = integer_type_of(signal.dtype)
        ends = intervals.meet(dtype.span, (-WIDE, WIDE)) if dtype else count_type(signal)
        typed = dataclasses.replace(output, dtype=dtype)
        variable = integer_variable(typed, int(ends[0]), int(ends[1]), unit)
        self.offsets[variable] = offset
        return variable, counts
