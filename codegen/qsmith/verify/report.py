"""What a check found."""

from __future__ import annotations

import dataclasses
import io
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text


@dataclass(frozen=True)
class OutputError:
    """One element of one output, on one dataset."""

    output: str
    max_error: float
    rms_error: float
    share: float  # of the tolerance; above 1 it fails
    worst_step: int


@dataclass(frozen=True)
class Run:
    data: str
    steps: int
    recordings: int
    errors: tuple[OutputError, ...]  # none for a stress scenario, which only must not overflow
    flags: Mapping[str, int]  # the steps on which the C raised each
    reference_flags: Mapping[str, int]
    ties: int  # steps on which the reference took the C's side of a near tie
    failures: tuple[str, ...]


@dataclass(frozen=True)
class OutputSummary:
    """One element of one output, over all datasets. None where a figure does not exist."""

    output: str
    unit: str
    max_error: float
    rms_error: float
    max_tolerance: float | None
    rms_tolerance: float | None
    relative_tolerance: float | None
    proved_bound: float | None
    provoked_error: float | None  # under the input that was built to be the worst

    @property
    def bound_ratio(self) -> float | None:
        """How far the proved bound lies above the worst error that could be provoked."""
        return (
            self.proved_bound / self.provoked_error
            if self.proved_bound and self.provoked_error
            else None
        )


@dataclass(frozen=True)
class ValueRange:
    name: str
    lo: float
    hi: float
    step: float
    basis: str  # "proved" or "measured"


@dataclass(frozen=True)
class Report:
    estimator: str
    target: str
    on: str
    outputs: tuple[OutputSummary, ...]
    ranges: tuple[ValueRange, ...]
    conditions: tuple[str, ...]  # what the proved bounds assume
    runs: tuple[Run, ...]

    @property
    def failures(self) -> list[str]:
        return [failure for run in self.runs for failure in run.failures]

    @property
    def passed(self) -> bool:
        return not self.failures

    def to_dict(self) -> dict[str, Any]:
        """Plain values, fit for JSON."""
        found = dataclasses.asdict(
            self, dict_factory=lambda items: {k: _finite(v) for k, v in items}
        )
        for output, summary in zip(found["outputs"], self.outputs, strict=True):
            output["bound_ratio"] = summary.bound_ratio
        return {"passed": self.passed, **found}

    def __rich__(self) -> RenderableType:
        verdict = Text("PASSED", "bold green") if self.passed else Text("FAILED", "bold red")
        title = Text.assemble(verdict, f" {self.estimator} for {self.target}, on {self.on}")
        worst = sorted(self.outputs, key=lambda o: -o.max_error / (o.max_tolerance or math.inf))
        shown = self.outputs if len(self.outputs) <= _MAX_ROWS else worst[:_MAX_ROWS]
        outputs = table(
            [
                "output",
                "unit",
                "tolerance",
                "max error",
                "rms error",
                "proved bound",
                "bound/provoked",
            ],
            [
                [
                    o.output,
                    o.unit,
                    _tolerance(o),
                    *map(number, (o.max_error, o.rms_error)),
                    number(o.proved_bound, "measured"),
                    number(o.bound_ratio),
                ]
                for o in shown
            ],
        )
        runs = table(
            ["data", "steps", "tolerance used", "flags (steps)"],
            [[r.data, f"{r.steps:,}", _used(r), _flags(r)] for r in self.runs],
        )
        ranges = table(
            ["state", "from", "to", "step", "range is"],
            [
                [r.name, *map(number, (r.lo, r.hi, r.step)), r.basis]
                for r in self.ranges[:_MAX_ROWS]
            ],
        )
        notes = [f"The {len(shown)} worst of {len(self.outputs)} outputs are shown."] * (
            len(shown) < len(self.outputs)
        )
        if self.conditions and any(output.proved_bound for output in self.outputs):
            notes.append(f"The proved bounds hold as long as {' and '.join(self.conditions)}.")
        parts = [outputs, *[ranges] * bool(self.ranges), runs]
        return Group(title, *parts, *(Text(line) for line in (*notes, *self.failures)))

    def __str__(self) -> str:
        return plain_text(self)

    __repr__ = __str__


_MAX_ROWS = 16


def _finite(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _tolerance(output: OutputSummary) -> str:
    relative = f" + {100 * output.relative_tolerance:g}%" if output.relative_tolerance else ""
    limits = ((output.max_tolerance, relative), (output.rms_tolerance, " rms"))
    return ", ".join(f"{limit:g}{kind}" for limit, kind in limits if limit)


def _used(run: Run) -> str:
    return f"{max(error.share for error in run.errors):.0%}" if run.errors else "stress only"


def _flags(run: Run) -> str:
    counts = {**run.flags, "ties followed": run.ties}
    return ", ".join(f"{name} {count:,}" for name, count in counts.items() if count)


def number(value: float | None, otherwise: str = "") -> str:
    return (
        otherwise
        if value is None
        else f"{value:.6g}"
        if 1000 <= abs(value) < 1e6
        else f"{value:.3g}"
    )


def table(headings: list[str], rows: list[list[str]]) -> Table:
    """Cells are text, never markup."""
    made = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in headings:
        made.add_column(heading, overflow="fold")
    for row in rows:
        made.add_row(*map(Text, row))
    return made


def plain_text(thing: Any) -> str:
    file = io.StringIO()
    Console(file=file, width=110, force_jupyter=False, color_system=None).print(thing)
    return "\n".join(line.rstrip() for line in file.getvalue().splitlines()).rstrip()
