"""All that can be learned of one real program, by analysis and by simulation."""

from __future__ import annotations

import copy
import dataclasses
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from qsmith.compiler.analysis.dependence import dividing_states, following_inputs, pushed_both_ways
from qsmith.compiler.analysis.error_bounds import LinearView
from qsmith.compiler.analysis.guide import Guide, Ranges, Weight, coarse
from qsmith.compiler.analysis.memory import Memory, accumulating, is_adding
from qsmith.compiler.analysis.ranges import derive_ranges, is_finite
from qsmith.compiler.analysis.repeats import repeats_in
from qsmith.compiler.analysis.simulation import MEASURES, Twin, side_by_side
from qsmith.compiler.formats import survey
from qsmith.compiler.formats.goals import Goals
from qsmith.compiler.formats.tails import Tail
from qsmith.compiler.formats.trial import Case
from qsmith.compiler.host import Host
from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.intervals import Interval
from qsmith.compiler.ir.program import Node, Role, Variable
from qsmith.compiler.lowering.outputs import pinned_format
from qsmith.compiler.lowering.scales import Key, choose_scales
from qsmith.language.dataset import Dataset
from qsmith.language.declarations import Spec
from qsmith.language.signal import Floats

_LARGE = 5000  # operations a step, beyond which the search takes short cuts
_BEYOND_TRIALS = 256  # about the ratio of the ten million steps aimed at to the longest trial
_WHILE_HELD = 8  # the same, for a static format that few trials' held inputs have yet stalled
_UNTESTED_BITS = 28  # that every value keeps, if some branch comes too late for any trial


@dataclass(frozen=True)
class TuningData:
    """What formats are tuned on. With no `scenarios`, nothing is simulated: a proof must do."""

    host: Host
    scenarios: Sequence[Dataset] = ()  # formats hold every value on these, stress data included
    extremes: Sequence[Dataset] = ()  # on which, held, a state must settle
    memory: Memory = field(default_factory=Memory)
    has_untested_branch: bool = False
    cases: list[Case] = field(default_factory=list)  # the tolerances apply to these. It grows


class Study:
    def __init__(self, spec: Spec, view: LinearView, data: TuningData) -> None:
        self.spec, self.program, self.view, self.data = spec, view.program, view, data
        self.datasets, self.is_measured = data.scenarios, bool(data.scenarios)
        self.derived = derive_ranges(self.program)
        self.is_large = self.program.operations > _LARGE
        self.dividing = dividing_states(self.program)
        formats = {v: pinned_format(spec, v) for v in self.program.variables(Role.OUTPUT)}
        pinned = {v: found[0] for v, found in formats.items() if found}
        self.scales = choose_scales(self.program, pinned)
        self._counted: survey.Counted | None = None
        self._forget_cases()

    def _forget_cases(self) -> None:
        self._seen: dict[Key, Interval] = {}
        self._sizes: Tail | None = None
        self._peaks: Floats | None = None
        self._ranged = self._weighed = 0  # the cases that have gone into each

    def with_no_cases(self) -> Study:
        """It keeps what was learned of the program and of its scenarios."""
        study = copy.copy(self)
        study.data = dataclasses.replace(self.data, cases=[])
        study._forget_cases()
        return study

    def confined(self, counted: survey.Counted) -> Study:
        """Its weights are those of the errors that are made on some steps. It shares the cases."""
        study = copy.copy(self)
        study._peaks, study._weighed, study._counted = None, 0, counted
        study._seen = dict(self._seen)
        adapting = accumulating(self.program, frozenset(self.dividing))
        study._stalling = dict.fromkeys(adapting, _WHILE_HELD) | self._stalling
        return study

    @functools.cached_property
    def twin(self) -> Twin:
        return Twin(self.spec, self.program, self.data.host.load)

    @functools.cached_property
    def usual(self) -> Ranges:
        """Each value's range on the scenarios, and at least what a complete linear run reaches."""
        if not self.is_measured:
            return {}
        seen = dict(
            survey.settled_ranges(self.twin, self.datasets, self.data.extremes, self.derived)
        )
        linear = self.view.ranges.items() if self.view.is_complete else ()
        survey.widen(seen, {key: span for key, span in linear if is_finite(span)})
        return seen

    @property
    def unbounded_sizes(self) -> dict[Node, float]:
        """The usual size of each value that has no derived range."""
        loose = (n for n in self.program.nodes() if not is_finite(self.derived.get(n, (0, 0))))
        sizes = {node: coarse(intervals.magnitude(self.usual.get(node, (0, 0)))) for node in loose}
        return {node: size for node, size in sizes.items() if size}

    @property
    def seen(self) -> Ranges:
        """The range that each value reached on all the tuning data."""
        new, self._ranged = self.data.cases[self._ranged :], len(self.data.cases)
        if new or not self._seen:
            survey.widen(self._seen, self.usual)
        if new:
            ends = survey.extremes(self.twin, [self.twin.afresh(case.inputs) for case in new])
            survey.widen(self._seen, survey.hulls(self.twin, ends))
            sizes = np.maximum(-ends[:, 0], ends[:, 1]).clip(0)[[not c.is_edited for c in new]]
            self._sizes = (self._sizes or Tail(sizes[:0], 0)) | Tail(sizes, len(sizes))
        return self._seen

    def _proved_weights(self, slack: Floats) -> dict[Key, Weight]:
        return self.view.weights(dict(zip(self.view.cells, slack.tolist(), strict=True)))

    def _raise_peaks(
        self, goals: Goals, cases: Sequence[Case], share: Floats, peaks: Floats
    ) -> None:
        """`share` is the part of each element's tolerance that is left for the arithmetic."""
        twin, margins = self.twin, goals.promise.margins

        def own_peaks(case: Case) -> Floats:
            assert case.allowed is not None
            found, shares = np.zeros_like(peaks), 1 / (case.allowed * share)
            run = twin.afresh(case.inputs)
            survey.raise_peaks(twin, run, shares, goals.aims, margins, found, self._counted)
            return found

        for found in side_by_side(own_peaks, cases):
            np.maximum(peaks, found, out=peaks)

    def weights(self, goals: Goals) -> dict[Key, Weight]:
        """A study serves one set of goals, and takes in each case once."""
        proved = self._proved_weights(goals.slack)
        if not self.is_measured:
            return proved
        if all(criterion.width for criterion in goals.criteria.values()):
            # Bounds hardly move with the values that steer them, until a choice changes. With no
            # weight, each of those keeps all its bits.
            return {}
        if self._peaks is None:
            self._peaks = np.zeros((len(self.twin.nodes), MEASURES))
            for run in survey.recordings(self.twin, [d for d in self.datasets if d.start]):
                shares = np.tile(1 / goals.slack, (len(run), 1))
                if goals.flat("relative").any():
                    shares = 1 / (goals.slack + goals.flat("relative") * abs(self.twin.run(run)))
                shares[np.arange(len(run))[:, None] < goals.flat("after")] = 0
                survey.raise_peaks(
                    self.twin,
                    run,
                    shares,
                    goals.aims,
                    goals.promise.margins,
                    self._peaks,
                    self._counted,
                )
        new, self._weighed = self.data.cases[self._weighed :], len(self.data.cases)
        self._raise_peaks(goals, new, 1 - goals.unavoidable, self._peaks)
        found = survey.weights_of(self.twin, self._peaks)
        for key, times in ((key, x) for key, x in self._stalling.items() if key in found):
            stalled = times * max(found[key][:2])  # each lost change errs the same way
            # A factor's roundings are added up too, but their signs are random.
            left, right = (math.sqrt(times) * x for x in found[key].operands)
            # A mantissa loses a change that is small beside the total, as a static format does.
            size = coarse(intervals.magnitude(self.seen.get(key, (0, 0)))) * is_adding(key)
            relative = max(found[key].relative, stalled * size if size < math.inf else 0)
            found[key] = Weight(stalled, stalled, relative, (left, right))
        for key, span in self.seen.items() if self.data.has_untested_branch else ():
            if key in found and (size := coarse(intervals.magnitude(span))):
                least = 2.0**_UNTESTED_BITS / size
                found[key] = found[key].or_heavier(Weight(least, least, least * size))
        return {key: weight.or_heavier(proved.get(key)) for key, weight in found.items()}

    @functools.cached_property
    def _stalling(self) -> dict[Key, float]:
        """Where ever smaller changes are added up, as by a gain that shrinks, and could stall.

        Each has the factor by which it then errs more than trials show.
        """
        lasting = {(state.name, state.element) for state in self.data.memory.lasting_states}
        lasting -= {(total.state.name, total.state.element) for total in self.scales.integrators}
        states = (v for v in self.program.variables(Role.STATE) if (v.name, v.element) in lasting)
        return dict.fromkeys(accumulating(self.program, frozenset(states)), _BEYOND_TRIALS)

    def weights_for_one(self, goals: Goals, element: int) -> dict[Key, Weight]:
        """How much each value's error matters to one element of the outputs."""
        alone = np.where(np.arange(len(goals.labels)) == element, 1, np.inf)
        if not self.is_measured:
            return self._proved_weights(alone * goals.slack)
        peaks = np.zeros((len(self.twin.nodes), MEASURES))
        no_aims = dataclasses.replace(goals, aims=dict.fromkeys(goals.aims, np.inf))
        self._raise_peaks(no_aims, self.data.cases, alone, peaks)
        return survey.weights_of(self.twin, peaks)

    @functools.cached_property
    def _rare_arms(self) -> dict[Node, int]:
        usual = [dataset for dataset in self.datasets if not dataset.is_stress]
        return survey.rare_arms(self.twin, survey.recordings(self.twin, usual)) if usual else {}

    @property
    def shrinking(self) -> frozenset[Variable]:
        seen = self.seen
        positive = frozenset(v for v in self.dividing if seen.get(v, (-1, 0))[0] >= 0)
        steady = () if self.data.memory.lasting_states else following_inputs(self.program)
        return positive.difference(self.scales.steps, pushed_both_ways(self.program), steady)

    @functools.cached_property
    def _alike(self) -> list[tuple[Key, ...]]:
        statements = [alike for repeat in repeats_in(self.program) for alike in repeat.statements]
        return [*statements, *(tuple(x.target for x in xs) for xs in statements if xs[0].variable)]

    def guide(self, goals: Goals) -> Guide:
        seen, weights = dict(self.seen), self.weights(goals)
        headrooms = survey.headrooms(self.twin, self._sizes) if self._sizes else {}
        for alike in self._alike:  # so that they get the same formats, and can share their code
            if found := [weights[key] for key in alike if key in weights]:
                weights |= dict.fromkeys(alike, functools.reduce(Weight.or_heavier, found))
            if spans := [seen[key] for key in alike if key in seen]:
                seen |= dict.fromkeys(alike, intervals.hull(*spans))
            if rooms := [headrooms[key] for key in alike if key in headrooms]:
                headrooms |= dict.fromkeys(alike, max(rooms))
        known = self.derived, weights, seen, self.shrinking, self._rare_arms
        return Guide(*known, self._tolerances(goals), headrooms)

    def _tolerances(self, goals: Goals) -> dict[Variable, float]:
        found: dict[Variable, float] = {}
        limits = zip(self.view.cells, goals.flat("tightest"), goals.flat("relative"), strict=True)
        for (output, _), absolute, relative in limits:
            lo, hi = self.derived.get(output, intervals.EVERYTHING)
            least = float(absolute + relative * max(lo, -hi, 0))
            found[output] = min(least, found.get(output, least))
        return found
