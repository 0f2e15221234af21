"""Constant tables, and the statements that give states their initial values."""

from __future__ import annotations

import textwrap
from collections import Counter

from qsmith.emit.dialects import Dialect
from qsmith.emit.kernels import KERNELS
from qsmith.emit.names import Namespace
from qsmith.emit.text import WIDTH
from qsmith.graph.program import Number, Variable

_OWN_NAMES = (
    "init",
    "init_from",
    "step",
    "state",
    "input",
    "output",
    "start",
    "flags",
    "scaled",
    "shift_far",
    "limit_far",
)
_MAX_EXCEPTIONS = 16


class Data:
    def __init__(self, prefix: str, dialect: Dialect) -> None:
        self.prefix, self.dialect = prefix, dialect
        self.names = Namespace(*(f"{prefix}_{name}" for name in (*KERNELS, *_OWN_NAMES)))
        self.tables: list[str] = []

    def _entry(self, number: Number, ctype: str) -> str:
        if isinstance(number, tuple):  # a table's entry cannot call the function that packs it
            return f"0x{number[1] % 2**32:08X}{number[0] % 2**32:08X}u"
        return self.dialect.literal(number, ctype)

    def table(self, variable: Variable, name: str) -> str:
        """Define a table of a variable's initial values, and give its C name."""
        ctype, name = self.dialect.storage_type(variable), self.names.claim(f"{self.prefix}_{name}")
        entries = ", ".join(self._entry(number, ctype) for number in variable.initial)
        rows = textwrap.indent(textwrap.fill(entries, WIDTH - 4), "    ")
        self.tables.append(f"static const {ctype} {name}[{variable.size}] = {{\n{rows}\n}};")
        return name

    def initialisation(self, variable: Variable, place: str) -> list[str]:
        ctype = self.dialect.storage_type(variable)
        literals = [self.dialect.literal(number, ctype) for number in variable.initial]
        if not variable.length:
            return [f"{place} = {literals[0]};"]
        usual = Counter(literals).most_common(1)[0][0]
        others = [f"{place}[{i}] = {text};" for i, text in enumerate(literals) if text != usual]
        if len(others) > _MAX_EXCEPTIONS:
            usual, others = f"{self.table(variable, f'first_{variable.name}')}[i]", []
        loop = f"for (int32_t i = 0; i < {variable.size}; i++) {{"
        return [loop, f"    {place}[i] = {usual};", "}", *others]
