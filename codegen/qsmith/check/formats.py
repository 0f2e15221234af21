"""Each variable's format in the C, beside the range that the data used."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from qsmith.compiler.backend.build import Build
from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.intervals import Interval
from qsmith.compiler.ir.program import Kind, Node, Op, Program, Role, Variable, users
from qsmith.compiler.ir.types import FloatingType
from qsmith.language.signal import Floats, element_name
from qsmith.report.findings import Format

_EXPONENT = "mantissa and exponent"


def variable_formats(
    build: Build, program: Program | None = None, reached: Floats | None = None
) -> Iterator[Format]:
    """`reached` has the ends of each statement of `program`, the real one, if anything ran."""
    used: dict[tuple[str, Role, int], Interval] = {}
    for node, seen in _spans(program, reached).items():
        if node.variable and node.target.kind is not Kind.BOOL:
            key = node.target.name, node.target.role, node.target.element
            used[key] = intervals.hull(seen, used.get(key, seen))
    interface = build.interface
    for item in (*interface.given, *interface.stepped, *interface.outputs):
        for v in (v for v in item.variables if v.kind is not Kind.BOOL):
            span = used.get((v.name, v.role, v.element))
            if v.role is Role.INPUT:
                yield _input_format(build, v, item.member.ctype, span)
            elif isinstance(v.type, FloatingType):
                yield Format(_label(v), v.role.name.lower(), _EXPONENT, None, None, span)
            else:
                offset = build.lowered.offsets.get(v, 0.0)
                ends = v.lo * v.unit + offset, v.hi * v.unit + offset
                if v.role is Role.OUTPUT and (pinned := build.spec.outputs.get(v.name)):
                    ends = (
                        pinned.lo.item(v.element % pinned.size),
                        pinned.hi.item(v.element % pinned.size),
                    )
                role, saturates = v.role.name.lower(), v in build.lowered.saturating
                yield Format(_label(v), role, item.member.ctype, v.unit, ends, span, saturates)


def named_values(
    build: Build, program: Program, reached: Floats | None, pairs: Mapping[Node, Node]
) -> Iterator[Format]:
    """The formats of the values that one line of the spec assigns and another reads."""
    readers = users(program.body)
    for node, span in _spans(program, reached).items():
        line = node.source
        is_read = any(u.source != line and not u.source.is_implicit for u in readers[node])
        is_stored = any(user.op is Op.STORE for user in readers[node])
        if (
            node in pairs
            and line.target
            and line != build.spec.source
            and is_read
            and not is_stored
        ):
            integer, unit = pairs[node], build.lowered.units[pairs[node]]
            if integer.kind is Kind.SCALED:
                yield Format(line.target, str(line), _EXPONENT, None, None, span)
            else:
                ctype, ends = (
                    integer.counts.storage.ctype,
                    (integer.lo * unit, integer.hi * unit),
                )
                yield Format(line.target, str(line), ctype, unit, ends, span)


def _spans(program: Program | None, reached: Floats | None) -> dict[Node, Interval]:
    if program is None or reached is None:
        return {}
    ends = zip(program.nodes(), reached.tolist(), strict=True)
    return {node: (lo, hi) for node, (lo, hi) in ends if lo <= hi}


def _label(variable: Variable) -> str:
    if variable.length:
        return f"{variable.name}[:]"
    return element_name(variable.name, variable.shape, variable.element)


def _input_format(build: Build, v: Variable, ctype: str, counts: Interval | None) -> Format:
    signal = build.spec.inputs[v.name]
    step, offset = signal.resolution.item(v.element), signal.offset.item(v.element)
    used = counts and (offset + step * counts[0], offset + step * counts[1])
    ends = signal.lo.item(v.element), signal.hi.item(v.element)
    return Format(_label(v), "parameter" if v.is_configured else "input", ctype, step, ends, used)
