"""Single steps of the C, with every value inside them.

The C gives its state before and after a step. The interpreter, set to the state before, gives the
values between.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from qsmith.check.streams import pieces
from qsmith.compiler.backend.build import Build
from qsmith.compiler.ir.interpreter import BoundsViolated, Interpreter
from qsmith.compiler.ir.program import Node, Op
from qsmith.language.dataset import Dataset
from qsmith.run.compiled import encode
from qsmith.run.host.probe import Memory, Probe, as_memory


@dataclass(frozen=True)
class Step:
    before: Memory  # the inputs and the states
    after: Memory  # the outputs and the states
    values: dict[Node, list[Any]]  # each time that a statement ran
    decisions: dict[int, list[Any]]  # by site
    clamped: list[Node]  # the statements that had cause to raise their flag, in order
    is_quick: bool  # the quick step took it


class _Recorder(Interpreter):
    def takes(self, before: Memory, may_give_up: bool) -> bool:
        """Run one step from the C's own states, and say whether it was this program's to take."""
        self.history: dict[Node, list[Any]] = defaultdict(list)
        self.decisions: dict[int, list[Any]] = defaultdict(list)
        self.clamped: list[Node] = []
        latches = {v: v.initial for v in self.memory if v.is_cached and v.initial}
        self.memory.update({v: list(cells) for v, cells in {**before, **latches}.items()})
        try:
            return (self.attempt if may_give_up else self.step)(before) is not None
        except BoundsViolated:  # the C has left what was analysed; its own state still tells
            self.history.clear()
            return True

    def _run(self, node: Node, args: list[Any]) -> None:
        if node.flag and node.op.fault and node.op.fault(*args):
            self.clamped.append(node)
        if node.op is Op.DECIDED and node.site is not None:
            self.decisions[node.site].append(args[0])
        super()._run(node, args)
        if node in self._values:
            self.history[node].append(self._values[node])


def recorded_steps(build: Build, dataset: Dataset, first: int, end: int) -> Iterator[Step]:
    """The steps must lie in one recording."""
    interface, quick = build.interface, build.lowered.quick
    recorders = [_Recorder(step.program) for step in (quick, build.lowered) if step]
    probe = Probe(build.spec, build.module, interface, dataset.start)
    opening = max(start for start in dataset.starts if start <= first)
    probe.reset(None if opening else dataset.saved)
    for piece in pieces(build, dataset.cut(opening, first)) if opening < first else ():
        probe.run(piece.data)
    rows = encode(build.spec, interface, dataset.cut(first, end))[0]
    state = probe.memory()
    for step, row in enumerate(rows):
        before = state | as_memory(interface.given, row)
        outputs = probe.run_rows(rows[step : step + 1])[0]
        recorder = next(x for x in recorders if x.takes(before, x is not recorders[-1]))
        state = probe.memory()
        after = state | as_memory(interface.outputs, outputs[0])
        found = recorder.history, recorder.decisions, recorder.clamped
        yield Step(before, after, *found, is_quick=recorder is not recorders[-1])
