"""All that can be learned of one real program, by analysis and by simulation."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

from qsmith.analysis.error_bounds import LinearView
from qsmith.analysis.guide import Guide, Ranges, Weight
from qsmith.analysis.ranges import derive_ranges, is_finite
from qsmith.dataset import Dataset
from qsmith.graph import intervals
from qsmith.graph.program import Program, Role
from qsmith.lowering.lower import pinned_format
from qsmith.lowering.scales import Key, choose_scales
from qsmith.runners.twin import Twin
from qsmith.spec.declarations import Spec
from qsmith.spec.signal import Floats
from qsmith.tuning import survey
from qsmith.tuning.goals import Goals


class Study:
    """With no `datasets`, nothing is simulated: a proof has to do."""

    def __init__(
        self, spec: Spec, program: Program, view: LinearView, datasets: Sequence[Dataset]
    ) -> None:
        self.spec, self.program, self.view, self.datasets = spec, program, view, datasets
        self.derived = derive_ranges(program)
        formats = {v: pinned_format(spec, v) for v in program.variables(Role.OUTPUT)}
        self.scales = choose_scales(program, {v: found[0] for v, found in formats.items() if found})

    @functools.cached_property
    def twin(self) -> Twin:
        return Twin(self.spec, self.program)

    @functools.cached_property
    def runs(self) -> list[Floats]:
        return survey.recordings(self.twin, self.datasets)

    @functools.cached_property
    def seen(self) -> Ranges:
        """Measured ranges, and no less than a linear program reaches with every input present."""
        if not self.datasets:
            return {}
        seen = dict(survey.settled_ranges(self.twin, self.datasets, self.derived))
        for key, span in self.view.ranges.items() if self.view.is_complete else ():
            if is_finite(span):
                seen[key] = intervals.hull(span, seen.get(key, span))
        return seen

    def weights(self, goals: Goals, slack: Floats, aims: Mapping[int, float]) -> dict[Key, Weight]:
        """`slack` is the error that each element of the outputs may have."""
        view = self.view
        derived = view.weights(dict(zip(view.cells, slack.tolist(), strict=True)))
        if not self.datasets:
            return derived
        found = survey.sensitivities(self.twin, self.runs, goals.flat("after"), slack, aims)
        return {key: weight.or_heavier(derived.get(key)) for key, weight in found.items()}

    def guide(self, goals: Goals, aims: Mapping[int, float]) -> Guide:
        return Guide(self.derived, self.weights(goals, goals.slack, aims), self.seen)
