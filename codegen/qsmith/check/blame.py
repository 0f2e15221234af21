"""Which lines of a spec the C's error comes from, measured on the steps around the worst."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from qsmith.check.error_tracking import Worlds, followed
from qsmith.check.recorder import Step, recorded_steps
from qsmith.compiler.analysis.error_bounds import output_cells
from qsmith.compiler.backend.build import Build
from qsmith.compiler.ir.program import Kind, Node, Op, Program, Role
from qsmith.language.dataset import Dataset
from qsmith.language.signal import Floats, element_name
from qsmith.language.source import Source
from qsmith.report.findings import Blame, Culprit, OutputError
from qsmith.run.host.probe import worth

_WORK = 150_000  # operations, real and integer, in the steps that are measured
_MOST_STEPS = 1000
_PAIRING_STEPS = 24
_MOST_LINES = 5
_LEAST_SHARE = 0.01
# A line with more than this many times the output's whole error shows that the worlds have come
# apart, as they do where the C's decisions make sense only with its own values.
_MOST_CANCELLING = 8


class Inquiry:
    """A window of steps up to `last`. It has none if a single step is over the budget."""

    def __init__(self, build: Build, program: Program, dataset: Dataset, last: int) -> None:
        """`program` is the real one that the C was lowered from."""
        self._build, self._program, self._name = build, program, dataset.name
        length = min(_WORK // (program.operations + build.lowered.program.operations), _MOST_STEPS)
        part = next(part for part in dataset.recordings if last < part.stop)
        self._first = max(part.start, last + 1 - length)
        end = min(part.stop, self._first + length)
        self._steps = list(recorded_steps(build, dataset, self._first, end)) if length else []
        by_kind = ([x for x in self._steps if x.is_quick == kind] for kind in (False, True))
        most = max(by_kind, key=len)
        self.pairs = _pair(build, program, most[:: -max(len(most) // _PAIRING_STEPS, 1)])

    def blames(self, errors: Sequence[OutputError]) -> Iterator[Blame]:
        worlds, wanted = Worlds(self._build, self._program, self.pairs), {e.output for e in errors}
        labelled = {
            element_name(v.name, v.shape, v.element + i): (v, i)
            for v, i in output_cells(self._program)
        }
        cells = {label: labelled[label] for label in wanted}
        squares = {label: np.zeros(len(worlds.lines)) for label in cells}
        for number, step in enumerate(self._steps):
            worlds.step(step, afresh=not number)
            for label, (variable, i) in cells.items():
                ideal, *others, _ = worlds.memory[variable][i]
                squares[label] += np.minimum(abs(np.nan_to_num(others - ideal)), 1e100) ** 2
        window = self._first, self._first + len(self._steps) - 1
        for error in errors:
            rms = np.sqrt(squares[error.output] / max(len(self._steps), 1))
            is_credible = rms.max() <= _MOST_CANCELLING * error.max_error
            if is_credible and (culprits := _culprits(worlds.lines, rms)):
                yield Blame(error.output, self._name, window, culprits)


def _culprits(lines: Sequence[Source], rms: Floats) -> tuple[Culprit, ...]:
    return tuple(
        Culprit(str(lines[i]), lines[i].text, rms.item(i), rms.item(i) / rms.sum().item())
        for i in np.argsort(-rms, kind="stable")[:_MOST_LINES]
        if rms[i] > _LEAST_SHARE * rms.sum()
    )


def _pair(build: Build, program: Program, steps: Sequence[Step]) -> dict[Node, Node]:
    """The integer statement of each real one: on the same line, and each the other's nearest.

    One that finds no partner hands its error on to the next that has.
    """
    units, worlds = build.lowered.units, Worlds(build, program, {})
    ours: dict[Node, Floats] = defaultdict(lambda: np.zeros(len(steps)))
    theirs: dict[Node, Floats] = defaultdict(lambda: np.zeros(len(steps)))
    for number, step in enumerate(steps):
        worlds.step(step, afresh=True)
        for node, value in worlds.values.items():
            is_input = node.op is Op.LOAD and node.target.role is Role.INPUT
            if node.kind is Kind.REAL and not is_input:
                ours[node][number] = followed(value)
        for node, history in step.values.items():
            if node in units and node.op is not Op.COUNTER:
                theirs[node][number] = worth(history[-1], units[node])
    lines: dict[Source, tuple[list[Node], list[Node]]] = defaultdict(lambda: ([], []))
    for side, nodes in enumerate((ours, theirs)):
        for node in nodes:
            lines[node.source][side].append(node)
    pairs = {}
    for reals, integers in (sides for sides in lines.values() if all(sides)):
        candidates = np.array([theirs[node] for node in integers])
        with np.errstate(all="ignore"):
            gaps = np.array([abs(candidates - ours[node]).sum(1) for node in reals])
        nearest, taken = (gaps == gaps.min(0)) & (gaps == gaps.min(1)[:, None]), set[int]()
        for i, j in np.argwhere(nearest).tolist():  # equals, such as a sum and its clamp, in order
            is_free = j not in taken and reals[i] not in pairs
            if is_free and gaps[i, j] < abs(ours[reals[i]]).sum() / 2:
                pairs[reals[i]] = integers[j]
                taken.add(j)
    return pairs
