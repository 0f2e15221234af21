"""A module's C as structure: functions, kernels, tables, loop counts and spec lines.

Text is made from it last. What other stages need to know of the C, they read here.
"""

from __future__ import annotations

import hashlib
import io
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from qsmith.compiler.backend.kernels import TEMPLATE_MODULES, Calls, worth_sharing
from qsmith.compiler.backend.stamp import MARKER
from qsmith.compiler.backend.text import WIDTH, fitted_line, without_comments
from qsmith.compiler.ir.entry_points import CATCH_UP, QUICK, REFRESH, EntryPoint
from qsmith.language.source import Source
from qsmith.targets import Target
from qsmith.templating import render, stream
from qsmith.version import VERSION

if TYPE_CHECKING:
    from qsmith.compiler.backend.header import Description
    from qsmith.compiler.backend.input_checks import Check


class Line(NamedTuple):
    text: str
    source: Source | None = None  # the spec line that asks for it
    passes: int | None = None  # of the loop that it opens


class Function(NamedTuple):
    name: str
    parameters: str
    unused: list[str]  # parameters
    body: list[Line]
    statements: int


@dataclass(frozen=True)
class CUnit:
    name: str
    command: str  # that makes it
    remarks: Sequence[str]
    rate: float | None
    target: Target | None
    real: str | None  # the floating type of a twin
    flags: Sequence[tuple[str, int, str]]  # each macro, its bit and its meaning
    structs: Mapping[str, Sequence[Description]]
    kernels: Calls  # by the number of places that call each
    step_calls: Calls  # those of them that are in the step
    step_runs: Calls  # and how often they run in a usual step
    tables: Sequence[str]
    flash_readers: Mapping[str, str]  # the function that reads each C type
    init: Sequence[str]
    entries: Mapping[EntryPoint, Function]
    upkeep: Mapping[EntryPoint, Function]  # of the states that only save time
    step: Function
    quick: Function | None  # is tried before the step
    check: Check | None  # of the input, ahead of the step
    has_many_products: bool
    has_many_limits: bool
    has_limits_in_loops: bool
    batch: Function | None = None  # several steps at once, for NAME_block
    is_compact: bool = False  # flash matters more than speed

    def header(self, hash_digits: str) -> str:
        return render("c/header.h.j2", hash=hash_digits, **self._values())

    def source(self, for_hash: bool = False) -> list[Line]:
        written, facts = io.StringIO(), dict[int, tuple[Source | None, int | None]]()

        def note(source: Source | None = None, passes: int | None = None) -> str:
            """A template calls this at the start of a line, to say what is known of it."""
            facts[written.tell()] = source, passes
            return ""

        for piece in stream("c/source.c.j2", note=note, for_hash=for_hash, **self._values()):
            written.write(piece)
        lines, start = [], 0
        for text in written.getvalue().removesuffix("\n").split("\n"):
            lines += [Line(part, *facts.get(start, (None, None))) for part in fitted_line(text)]
            start += len(text) + 1
        return lines

    def hash_digits(self) -> str:
        """Saved states depend on it, so it leaves out comments and what guides a debug build."""
        code = without_comments(self.header("") + text_of(self.source(for_hash=True)))
        return hashlib.sha256(code.encode()).hexdigest()[:8]

    def _values(self) -> dict[str, Any]:
        name = self.name
        places = {**self.kernels, **self.step_calls}  # rare callers must not slow the step
        runs = {} if self.is_compact else self.step_runs
        shared = worth_sharing(self.kernels if self.is_compact else places, runs, self.target)
        if self.has_many_limits:  # so the long part of a clamp has one copy already
            shared.discard("limit")

        def prototype(function: Function) -> str:
            opening = f"{name}_flags {name}_{function.name}("
            gap = "\n    " * (len(opening + function.parameters) + 2 > WIDTH)
            return f"{opening}{gap}{function.parameters})"

        return vars(self) | {
            "NAME": name.upper(),
            "banner": f"{MARKER} {VERSION}",
            **TEMPLATE_MODULES,
            "refresh": REFRESH in self.upkeep,
            "catches_up": CATCH_UP in self.upkeep,
            "QUICK": QUICK,
            "shared": shared,
            "inline": lambda kernel: f"{name.upper()}_{'SHARED' if kernel in shared else 'INLINE'}",
            "prototype": prototype,
            "wrap": lambda text: textwrap.wrap(text, WIDTH - 10),
        }


def text_of(lines: Sequence[Line]) -> str:
    return "".join(f"{line.text}\n" for line in lines)
