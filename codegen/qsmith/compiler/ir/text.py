"""The array graph, and real and integer programs, as text for people, tests and cache keys.

The text has every field of every node, and nothing that differs from one process to the next.
Source lines only give the C its names, comments and layout, so they are printed on request.
"""

from __future__ import annotations

import dataclasses
import enum
import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from qsmith.compiler.ir.array_graph import ArrayGraph, ArrayNode, Form, Region
from qsmith.compiler.ir.program import Block, Kind, Node, Op, Program, Variable
from qsmith.language.curves import Curve

_MOST_LISTED = 8  # numbers; a longer list is shown by its digest
_INDENT = "  "

Notes = Mapping[Node | Variable, str]  # to print at the ends of their lines


def program_text(program: Program, sources: bool = False, notes: Notes | None = None) -> str:
    printer = _Printer(sources, notes)
    parts = {"step": program} | {point.name: entry for point, entry in program.entries.items()}
    lines = [line for name, part in parts.items() for line in printer.program(name, part)]
    return "\n".join([*printer.declarations, *lines, ""])


def graph_text(graph: ArrayGraph, sources: bool = False) -> str:
    printer = _Printer(sources)
    lines = [f"state {path} = {_plain(state.initial)}" for path, state in graph.spec.all_states()]
    parts = {"step": graph} | {point.name: entry for point, entry in graph.entries.items()}
    for name, part in parts.items():
        lines.append(f"{name}({', '.join(part.inputs)}) -> ({', '.join(part.output_shapes)}):")
        lines += _indented(printer.region(part.body))
    return "\n".join([*printer.declarations, *lines, ""])


def _digest(text: str) -> str:
    return "#" + hashlib.sha256(text.encode()).hexdigest()[:16]


def _plain(value: Any) -> str:
    """Floats keep every digit."""
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.ravel().tolist() if value.shape else value.item())
    if isinstance(value, tuple | list):
        listed = f"[{', '.join(map(_plain, value))}]"
        return _digest(listed) if len(value) > _MOST_LISTED else listed
    if isinstance(value, enum.Enum):
        return _plain(value.value) if isinstance(value, int) else value.name.lower()
    return repr(value)


def _indented(lines: Iterator[str]) -> list[str]:
    return [_INDENT + line for line in lines]


def _other_fields(item: Any, shown: str) -> str:
    """Those that are not at their defaults. A field that is added later is printed unasked."""
    return "".join(
        f" {field.name}" + (f"={_plain(value)}" if value is not True else "")
        for field in dataclasses.fields(item)
        if field.name not in shown.split() and (value := getattr(item, field.name)) != field.default
    )


def _type(item: Node | Variable) -> str:
    is_usual = item.kind is Kind.BOOL and (item.lo, item.hi) == (0, 1)
    is_usual |= (item.lo, item.hi) == (-np.inf, np.inf)
    return repr(item.type) + f"[{_plain(item.lo)}, {_plain(item.hi)}]" * (not is_usual)


class _Printer:
    def __init__(self, sources: bool, notes: Notes | None = None) -> None:
        self.declarations: list[str] = []
        self._sources, self._notes = sources, notes or {}
        self._numbers: dict[Node | ArrayNode, int] = {}
        self._names: dict[object, str] = {}

    def _remark(self, item: Node | Variable | ArrayNode) -> str:
        if not isinstance(item, ArrayNode) and item in self._notes:
            return f"  # {self._notes[item]}"
        source = item.source
        facts = source.heading, source.target, *["implicit"] * source.is_implicit
        return f"  # {' '.join(map(repr, facts))}" if self._sources else ""

    def _value(self, node: Node | ArrayNode) -> str:
        if isinstance(node, Node) and node.op is Op.CONST:
            return _plain(node.value)
        if isinstance(node, ArrayNode) and node.op is Form.CONSTANT:
            return _plain(node.detail) + f":{list(node.shape)}" * bool(node.shape)
        return f"%{self._numbers.setdefault(node, len(self._numbers))}"

    def _declared(self, item: Any) -> str:
        """The name of a variable or a curve. One whose name is taken gets a number."""
        if item not in self._names:
            name = f"@{item.name}"
            if isinstance(item, Variable):
                element = f"[{item.element}]" * bool(item.shape and not item.length)
                name = f"{_plain(item.role)}.{item.name}{element}"
            name += f"'{len(self._names)}" * (name in self._names.values())
            self._names[item] = name
            if isinstance(item, Variable):
                rest = _other_fields(item, "name role kind source element lo hi dtype is_long")
                rest += self._remark(item)
                self.declarations.append(f"{name}: {_type(item)}{rest}")
            elif isinstance(item, Curve):
                table = _digest(repr(item.table.precise.coefficients.tolist()))
                rest = _other_fields(item, "name function core source")
                self.declarations.append(f"curve {name}:{rest} {table}")
            else:
                self.declarations.append(f"table {name}:{_other_fields(item, 'name')}")
        return self._names[item]

    def program(self, name: str, program: Program) -> list[str]:
        ports = ", ".join(map(self._declared, program.ports))
        return [f"{name}({ports}):", *_indented(self._block(program.body))]

    def _block(self, block: Block) -> Iterator[str]:
        for node in block:
            args, shown = list(map(self._value, node.args)), "op kind args source lo hi"
            shown += " dtype" * (node.type is node.dtype)
            if node.op is Op.SUM:
                terms = [f"{_plain(w)}*{arg}" for w, arg in zip(node.weights, args, strict=True)]
                args = [" + ".join(terms + [_plain(node.value)] * bool(node.value))]
                shown += " weights value"
            if node.counter:
                args = [f"{self._value(node.counter)} < {node.hi + 1}"]
            owners = [self._declared(x) for x in (node.variable, node.curve) if x is not None]
            text = f"{node.op} {', '.join(owners + args)}"
            if node.kind is not Kind.NONE:
                text = f"{self._value(node)}: {_type(node)} = {text}"
            text += _other_fields(node, f"{shown} variable curve counter blocks")
            yield text + self._remark(node)
            for i, inner in enumerate(node.blocks):
                yield from ["else"] * i + _indented(self._block(inner))

    def region(self, region: Region) -> Iterator[str]:
        yield f"takes {', '.join(map(self._typed, region.parameters))}".rstrip()
        for node in (node for node in region.nodes if node not in region.parameters):
            args, detail = list(map(self._value, node.args)), node.detail
            if detail is not None:
                args.append(self._declared(detail) if isinstance(detail, Curve) else _plain(detail))
            text = f"{self._typed(node)} = {node.op.name.lower()} {', '.join(args)}"
            yield text + self._remark(node)
            for inner in node.regions:
                yield from _indented(self.region(inner))
        yield f"gives {', '.join(map(self._value, region.results))}".rstrip()

    def _typed(self, node: ArrayNode) -> str:
        shape = str(list(node.shape)) if node.shape else ""
        return f"{self._value(node)}: {'bool' if node.is_bool else 'real'}{shape}"
