"""Constant tables, and the statements that give states their initial values."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Callable

from qsmith.compiler.backend import machine_integers
from qsmith.compiler.backend.dialects import Dialect
from qsmith.compiler.backend.kernels import KERNELS
from qsmith.compiler.backend.names import Namespace
from qsmith.compiler.backend.text import WIDTH
from qsmith.compiler.ir.entry_points import ENTRY_POINTS
from qsmith.compiler.ir.program import Number, Variable

_OWN_NAMES = (
    *("init", "step", "advance", "unusual", "batch"),
    *("limit_rarely", "limit64_rarely", "shift_far", "limit_far"),
    *("inverses", "inverse_roots", "shift_near", "bound", "store"),
    *(
        f"{kernel}_{part}"
        for kernel in (*KERNELS, "shift_near", "limit_far")
        for part in ("routine", "code")
    ),
    *("state", "input", "output", "flags", "scaled"),
    *(name for point in ENTRY_POINTS for name in (point.name, point.struct)),
)
_MAX_EXCEPTIONS = 16  # initial values that get a statement each; for more, a table is smaller

Reader = Callable[[str], str]  # from the C for an index to the C for that entry


class Data:
    def __init__(self, prefix: str, dialect: Dialect, in_flash: bool = False) -> None:
        """`in_flash` is for a core that would otherwise copy every table to its RAM."""
        self.prefix, self.dialect, self.in_flash = prefix, dialect, in_flash
        self.names = Namespace(*(f"{prefix}_{name}" for name in (*KERNELS, *_OWN_NAMES)))
        self.tables: list[str] = []
        self.flash_readers: dict[str, str] = {}  # the function that reads each C type

    def _literal(self, number: Number, variable: Variable) -> str:
        """Unsigned machine integers are mostly patterns of bits."""
        dtype = variable.dtype
        if dtype and not dtype.is_signed and number and not isinstance(number, tuple):
            return machine_integers.literal(int(number), dtype, in_hex=True).text
        return self.dialect.literal(number, self.dialect.storage_type(variable))

    def _entry(self, number: Number, variable: Variable) -> str:
        if isinstance(number, tuple):
            return self.dialect.entry(number)
        return self._literal(number, variable)

    def table(self, variable: Variable, name: str) -> Reader:
        """Define a table of a variable's initial values.

        Its name is not given out: a plain read of a table in flash would get whatever RAM holds
        at that address, with no warning.
        """
        ctype, name = self.dialect.storage_type(variable), self.names.claim(f"{self.prefix}_{name}")
        entries = ", ".join(self._entry(number, variable) for number in variable.initial)
        rows = textwrap.indent(textwrap.fill(entries, WIDTH - 8), "    ")
        where = f" {self.prefix.upper()}_FLASH" * self.in_flash
        self.tables.append(f"static const {ctype} {name}[{variable.size}]{where} = {{\n{rows}\n}};")
        if not self.in_flash:
            return lambda index: f"{name}[{index}]"
        if ctype not in self.flash_readers:
            kind = ctype.removeprefix(f"{self.prefix}_").removesuffix("_t")
            self.flash_readers[ctype] = self.names.claim(f"{self.prefix}_flash_{kind}")
        return lambda index: f"{self.flash_readers[ctype]}(&{name}[{index}])"

    def initialisation(self, variable: Variable, place: str) -> list[str]:
        literals = [self._literal(number, variable) for number in variable.initial]
        if not variable.length:
            return [f"{place} = {literals[0]};"]
        usual = Counter(literals).most_common(1)[0][0]
        others = [f"{place}[{i}] = {text};" for i, text in enumerate(literals) if text != usual]
        if len(others) > _MAX_EXCEPTIONS:
            usual, others = self.table(variable, f"first_{variable.name}")("i"), []
        loop = f"for (int32_t i = 0; i < {variable.size}; i++) {{"
        return [loop, f"    {place}[i] = {usual};", "}", *others]
