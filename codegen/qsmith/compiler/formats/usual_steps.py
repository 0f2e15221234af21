"""The ranges that values keep to on nearly all of the scenarios' steps, start-ups aside."""

from __future__ import annotations

import functools

import numpy as np
from numpy.typing import NDArray

from qsmith.compiler.analysis.guide import coarse
from qsmith.compiler.analysis.parameters import Invariance
from qsmith.compiler.analysis.simulation import Recording
from qsmith.compiler.formats import survey
from qsmith.compiler.formats.study import Study
from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.intervals import EVERYTHING, Interval
from qsmith.compiler.ir.program import Kind, Node, Op, Program, Role, Variable, unclamped, walk
from qsmith.compiler.lowering.pricing import MARGIN
from qsmith.compiler.lowering.quick import Usual
from qsmith.language.signal import Floats

_HEADROOM = 4  # times a usual size. A variance is a square, so it may fall by that twice
_STRETCHES = 64  # of each recording, which are taken or left whole
_UNUSUAL = 1 / 16  # of the steps
_SELDOM = 1 / 64  # of the steps; an arm that takes fewer is left to the general step
_MOST_OCTAVES = 8  # by which one value can count against a stretch
_VANISHED = 2.0**-31  # of its usual size; trials have then seen all that a fading state can do
_UNTESTED = 2  # times its range, which a value may reach where that is not worth a test


class UsualSteps:
    def __init__(self, study: Study) -> None:
        self._study, twin = study, study.twin
        self._runs = survey.recordings(twin, [d for d in study.datasets if not d.is_stress])
        repeated = (twin.afresh(case.inputs) for case in study.data.cases if case.is_scenario)
        self._long_run = max([*self._runs, *repeated], key=len)
        self._on_long_run = survey.seen_ranges(twin, [self._long_run])
        ends, arms, steps = self._stretches()
        # NAME_configure cannot give up, so what it works out must hold for every Parameter.
        invariant = Invariance(study.program)
        branches = [node for node in twin.nodes if node.op is Op.IF]
        branches = [node for node in branches if node.args[0] not in invariant.from_parameters]
        self._left_out = {
            node: int(taken.argmin())
            for node in branches
            if (taken := arms[twin.nodes[node]]).min() <= _SELDOM * steps.sum()
        }
        # The quick step rounds the states as it takes them over, which a skipped step must not do.
        self._left_out |= {x: i for x in branches for i in (0, 1) if _skips(study.program, x, i)}
        self.seen = survey.hulls(twin, ends[_least_unusual(ends, steps)])
        whole = {key for key in study.seen if key in invariant}
        self.seen |= {key: study.seen[key] for key in whole}
        whole.update(study.program.variables(Role.TABLE))
        whole.update(key for total in study.scales.integrators for key in total.carriers)
        found = ((key, self._range(key)) for key in self.seen if key not in whole)
        self._ranges = {key: span for key, span in found if span}

    def _stretches(self) -> tuple[Floats, NDArray[np.int64], NDArray[np.int64]]:
        """Each one's lowest and highest values, how often each arm is taken, and their lengths."""
        twin, ends, steps = self._study.twin, [], []
        arms = np.zeros((len(twin.nodes), 2), np.int64)
        for run in self._runs:
            carried = twin.first_states(run).copy()
            for inputs in np.array_split(run.inputs, min(_STRETCHES, len(run))):
                ends.append(found := np.full((2, len(twin.nodes)), [[np.inf], [-np.inf]]))
                parts = {"lowest": found[0], "highest": found[1], "arms": arms, "carried": carried}
                twin.run(Recording(inputs, run.memory), None, **parts)
                steps.append(len(inputs))
        return np.array(ends), arms, np.array(steps)

    def _range(self, key: Node | Variable) -> Interval | None:
        """A sign that the scenarios happen to keep says nothing, unless hard inputs keep it too."""
        study, (lo, hi) = self._study, self.seen[key]
        size = _HEADROOM * coarse(intervals.magnitude((lo, hi)))
        derived = study.derived.get(key, EVERYTHING)
        may_shrink = key in study.dividing and study.seen[key][0] >= 0 < lo
        may_shrink = may_shrink and self._on_long_run.get(key, (lo, hi))[0] > _VANISHED * lo
        if key.kind is not Kind.REAL or key.dtype or not 0 < size < np.inf:
            return None
        if size >= intervals.magnitude(derived) and not may_shrink:
            return None
        margin = MARGIN * min(size, coarse(intervals.magnitude(derived)))
        least = coarse(lo) / _HEADROOM**2 if may_shrink else -size
        return intervals.meet((least, size), (derived[0] - margin, derived[1] + margin))

    @functools.cached_property
    def _per_usual(self) -> Floats:
        nodes = self._study.twin.nodes
        sizes = [intervals.magnitude(self._ranges.get(node, EVERYTHING)) for node in nodes]
        found: Floats = 1 / (_UNTESTED * np.array(sizes))
        arms = (node.blocks[arm] for node, arm in self._left_out.items())
        found[[nodes[node] for arm in arms for node in walk(arm) if node in nodes]] = 2.0**200
        return found

    def counted(self, run: Recording) -> NDArray[np.bool_]:
        """The steps of a recording that the quick step may take."""
        twin, steps = self._study.twin, len(run)
        excess, states = np.empty(steps), np.empty((steps + 1, twin.sizes[Role.STATE]))
        states[0] = twin.first_states(run)
        parts = {"excess": excess, "undefined": np.empty(steps, bool), "states": states[1:]}
        twin.run(run, None, per_usual=self._per_usual, **parts)
        lo, hi = np.array([self._ranges.get(v, EVERYTHING) for v in twin.variables[Role.STATE]]).T
        return np.asarray((excess <= 1) & ((lo <= states[:-1]) & (states[:-1] <= hi)).all(1))

    @functools.cached_property
    def usual(self) -> Usual:
        """A long run counts too, since some states never stop growing or shrinking."""
        kinds = self._runs, [self._long_run]
        share = min(np.concatenate([*map(self.counted, runs)]).mean() for runs in kinds)
        return Usual(self._ranges, self._left_out, round(float(share), 2))


def _skips(program: Program, branch: Node, arm: int) -> bool:
    """Whether every state keeps its value when this arm is taken."""
    results = {node.target: node.args[0] for node in branch.blocks[arm] if node.op is Op.STORE}

    def origin(value: Node) -> Variable | None:
        read = unclamped(value).variable
        return results[read].variable if read in results else read

    return all(origin(n.args[0]) is n.target for n in program.nodes() if n.sets_a_state)


def _least_unusual(ends: Floats, steps: NDArray[np.int64]) -> NDArray[np.intp]:
    """All stretches but those in which most values are furthest beyond their usual sizes."""
    sizes = np.maximum(-ends[:, 0], ends[:, 1]).clip(2.0**-200, 2.0**200)
    octaves = np.frexp(sizes)[1]
    typical = np.quantile(octaves, 1 - 2 * _UNUSUAL, axis=0, method="higher")
    order = np.argsort((octaves - typical).clip(0, _MOST_OCTAVES).sum(1), kind="stable")
    most = max((1 - _UNUSUAL) * steps.sum(), steps[order[0]])
    return np.asarray(order[np.cumsum(steps[order]) <= most])
