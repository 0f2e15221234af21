"""What an estimator costs on a core, beside the same graph in float32."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rich.console import Group, RenderableType
from rich.text import Text

from qsmith.compiler.backend.build import Build
from qsmith.compiler.backend.files import float_module
from qsmith.compiler.backend.interface import Interface
from qsmith.compiler.ir.program import Program
from qsmith.compiler.passes.simplify import with_divisions
from qsmith.cost.breakdown import Breakdown, break_down
from qsmith.cost.measure import Cost
from qsmith.cost.on_board import cycles_on
from qsmith.cost.provoking import Provoked, provoked
from qsmith.cost.sampling import leading, sampled_cost
from qsmith.cost.worst_case import Bound, worst_case
from qsmith.language.dataset import Dataset
from qsmith.language.declarations import Spec
from qsmith.report.findings import BoardCycles
from qsmith.report.report import plain_text, table
from qsmith.run.compiled import encode
from qsmith.run.other_code import OtherBuild
from qsmith.run.protocol import Rows
from qsmith.scenarios.patterns import CHECK_SEED, scenarios
from qsmith.targets import get_target

_TIGHT = 1.25  # a bound within this of the scenarios' worst step leaves little to search for
_ROWS = {
    "board.mean": "mean cycles a step, on the board",
    "board.worst": "worst cycles, on the board",
    "mean_cycles": "mean cycles a step",
    "worst_cycles": "worst cycles, measured",
    "mean_instructions": "mean instructions a step",
    "worst_instructions": "worst instructions, measured",
    "provoked.worst_instructions": "worst instructions, provoked",
    "bound.instructions": "worst instructions, bounded",
    "mean_estimated_cycles": "mean estimated cycles a step",
    "worst_estimated_cycles": "worst estimated cycles, measured",
    "provoked.worst_estimated_cycles": "worst estimated cycles, provoked",
    "bound.estimated_cycles": "worst estimated cycles, bounded",
    "flash": "flash, bytes",
    "state": "state, bytes",
    "stack": "stack, bytes",
}


@dataclass(frozen=True)
class WorstCycles:
    """The figure to budget an interrupt with."""

    cycles: int
    is_bounded: bool  # for every input, or else the most that was seen
    is_estimated: bool  # from published timings, or else counted

    def __str__(self) -> str:
        how = "bounded" if self.is_bounded else "measured"
        return f"{self.cycles:,} {'estimated ' * self.is_estimated}cycles ({how})"


@dataclass(frozen=True)
class CostReport:
    """What `Estimator.cost` measured. Printing it gives the table of `qsmith cost`.

    The attributes `fixed` and `float32` have the figures of each kind of C, such as
    `mean_instructions`. `bound` has the longest path through the step. Where that is far above the
    scenarios' worst, `provoked` has the slowest step that a search found. `breakdown` has the
    instructions by line, and `board` a board's cycles, if those were asked for.
    """

    estimator: str
    target: str
    steps: int
    fixed: Cost
    float32: Cost
    bound: Bound  # of the fixed-point step
    breakdown: Breakdown | None = None
    board: BoardCycles | None = None
    code: str = ""  # the source file that `fixed` is of, if qsmith did not write it
    generated: Cost | None = None  # and then, the cost of qsmith's own C
    timings: str = ""  # what estimated cycles are from
    flags: str = ""  # the compiler's
    provoked: Provoked | None = None

    @property
    def speedup(self) -> float:
        """Float's cost over fixed point's: in cycles where they are counted, else instructions."""
        ours, theirs = (c.mean_cycles or c.mean_instructions for c in (self.fixed, self.float32))
        return theirs / ours

    @property
    def worst_cycles(self) -> WorstCycles | None:
        """A board's own count, or else the bound if there is one."""
        if self.board and self.board.worst:
            return WorstCycles(self.board.worst, is_bounded=False, is_estimated=False)
        if self.bound.estimated_cycles is not None:
            return WorstCycles(self.bound.estimated_cycles, is_bounded=True, is_estimated=True)
        counted = self.fixed.worst_cycles
        cycles = counted or (self.provoked or self.fixed).worst_estimated_cycles
        return WorstCycles(cycles, is_bounded=False, is_estimated=not counted) if cycles else None

    def to_dict(self) -> dict[str, Any]:
        """Give every figure as plain values, fit for JSON."""
        worst = self.worst_cycles
        derived = {"speedup": self.speedup, "worst_cycles": worst and dataclasses.asdict(worst)}
        return dataclasses.asdict(self) | derived

    def __rich__(self) -> RenderableType:
        rows = []
        for key, label in _ROWS.items():
            part, _, figure = key.rpartition(".")
            ours = getattr(getattr(self, part or "fixed"), figure, None)
            twin, own = (
                None if part else getattr(c, key, None) for c in (self.float32, self.generated)
            )
            if ours is not None:
                others = [own] * bool(self.generated) + [twin]
                beside = ["" if other is None else f"{other:,.0f}" for other in others]
                ratio = f"{twin / ours:.1f}" if ours and twin is not None else ""
                rows.append([label, f"{ours:,.0f}", *beside, ratio])
        names = [self.code, "qsmith's"] if self.generated else ["fixed point"]
        return Group(
            Text(f"{self.estimator} on {self.target}", "bold"),
            table(["", *names, "float32 twin", "ratio"], rows),
            *(self.breakdown.tables() if self.breakdown else ()),
            Text("\n".join(self._method())),
        )

    def _method(self) -> Iterator[str]:
        core = get_target(self.target)
        place = "simavr" if core.simulated_chip else "an emulator"
        yield f"Measured in {place}, on {self.steps:,} steps of seeded scenarios."
        if self.provoked:
            yield "Provoked is the slowest step that a search of hard inputs found."
        if self.bound.obstacle:
            yield f"The worst case has no bound: {self.bound.obstacle}."
        else:
            yield "Bounded is for every input: the longest path through the machine code."
        if self.fixed.mean_estimated_cycles:
            multiplier = " and a one-cycle multiplier" * bool(core.scarce_registers)
            yield f"Cycles are from {self.timings}, for memory with no wait states{multiplier}."
        if self.board:
            yield str(self.board)
        if core.memory:
            flash, ram = self.fixed.flash, self.fixed.state + self.fixed.stack
            yield (
                f"It takes {flash / core.memory[0]:.0%} of the chip's flash, and "
                f"{ram / core.memory[1]:.0%} of its RAM."
            )
        yield f"Built with {self.fixed.compiler}, at {self.flags}."

    def __str__(self) -> str:
        return plain_text(self)

    __repr__ = __str__


def cost_report(
    build: Build, physical: Program, by_line: bool = False, on: str | None = None
) -> CostReport:
    """`physical` is the real program that takes its inputs in physical units, as floats would."""
    spec, target = build.spec, build.target
    datasets = usual_scenarios(spec)
    rows = recordings(spec, build.interface, datasets)
    fixed = sampled_cost(build.module, target, rows, profiles=by_line)
    twin, interface = float_module(spec, with_divisions(physical), "float")
    float32 = sampled_cost(twin, target, recordings(spec, interface, datasets), fixed.steps)
    breakdown = break_down(build.module, fixed.profile) if fixed.profile else None
    bound, slowest = worst_case(build.module, target), None
    is_loose = (bound.instructions or math.inf) > _TIGHT * fixed.cost.worst_instructions
    if is_loose and target.emulated_cpu and not isinstance(build, OtherBuild):
        slowest = provoked(build.module, target, rows, fixed.cost)
    bound = bound.checked_against(slowest or fixed.cost)
    report = CostReport(
        spec.name,
        target.name,
        fixed.steps,
        fixed.cost,
        float32.cost,
        bound,
        breakdown,
        board=cycles_on(build.module, on, target, leading(rows, fixed.steps)) if on else None,
        timings=target.timings.source if target.timings else "",
        flags=" ".join((target.optimisation, *target.own_flags)),
        provoked=slowest,
    )
    if not isinstance(build, OtherBuild):
        return report
    own_rows = recordings(spec, build.own.interface, datasets)
    generated = sampled_cost(build.own.module, target, own_rows, fixed.steps).cost
    return dataclasses.replace(report, code=build.label, generated=generated)


def usual_scenarios(spec: Spec) -> list[Dataset]:
    return [dataset for dataset in scenarios(spec, CHECK_SEED) if not dataset.is_stress]


def recordings(spec: Spec, interface: Interface, datasets: Sequence[Dataset]) -> list[Rows]:
    encoded = ((encode(spec, interface, d)[0], d.recordings) for d in datasets)
    return [rows[part] for rows, parts in encoded for part in parts]
