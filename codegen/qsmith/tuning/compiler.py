"""A spec to a Build: through every stage, with the cheapest formats that meet its tolerance."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Mapping

import numpy as np

from qsmith.analysis.criteria import Accuracy
from qsmith.analysis.error_bounds import Comparison, LinearView
from qsmith.analysis.guide import Guide, Weight, coarse
from qsmith.analysis.ranges import (
    Ranges,
    derive_ranges,
    failed_claims,
    is_finite,
    require_stable,
    without_idle_limits,
)
from qsmith.analysis.realisation import realisations
from qsmith.dataset import Dataset
from qsmith.emit.build import Build
from qsmith.emit.files import integer_module
from qsmith.errors import ToleranceError
from qsmith.graph import intervals
from qsmith.graph.program import Program, Role, Variable, repeats
from qsmith.graph.simplify import number_decisions, simplify
from qsmith.graph.tracer import trace
from qsmith.graph.unroll import unroll
from qsmith.lowering.context import Plan
from qsmith.lowering.costs import Costs
from qsmith.lowering.lower import Lowered, lower, pinned_format
from qsmith.lowering.scales import Key, Scales, choose_scales
from qsmith.runners.twin import Twin
from qsmith.spec.declarations import Spec
from qsmith.spec.signal import Floats
from qsmith.targets import Target
from qsmith.tuning import survey
from qsmith.tuning.goals import Goals, decision_aims, set_goals
from qsmith.tuning.search import HIGHEST_PRICE, Candidate, search
from qsmith.tuning.trials import Trials
from qsmith.verify.scenarios import repeated, scenarios

MAX_OPERATIONS = 500_000  # in one step, with loops counted out
MEASURED_ROOM = 2  # a measured error must be this far under its tolerance, for unseen data
_LONG_RUN_WORK = 4e7
_SURVEY_SEED, _TRIAL_SEED, _FINAL_SEEDS = 101, 102, (103, 104, 105)


def real_program(spec: Spec, counts: bool = True) -> Program:
    program = simplify(unroll(trace(spec, counts)))
    operations = sum(times for _, times in repeats(program.body))
    if operations > MAX_OPERATIONS:
        raise spec.source.error(
            f"One step of `{spec.name}` does {operations:,} operations; the limit is {MAX_OPERATIONS:,}."
        )
    return simplify(without_idle_limits(program))


def compile_spec(spec: Spec, target: Target) -> Build:
    written = number_decisions(real_program(spec))
    require_stable(written)
    return _Compiler(spec, target, written).build()


class _Compiler:
    def __init__(self, spec: Spec, target: Target, written: Program) -> None:
        self.spec, self.target, self.written = spec, target, written
        self.view = view = LinearView(written)
        self.is_linear = np.array([cell in view.linear for cell in view.cells])
        pointwise = all(t.rms is None and not t.after for t in spec.tolerance.values())
        decides = any(node.site is not None for node in written.nodes())
        self.by_proof_alone = view.is_complete and pointwise and not view.conditions and not decides
        self.aims: dict[int, float] = {}
        self.margins: dict[int, float] = {}
        self.datasets: list[Dataset] = []
        noise, sizes = self._flat(view.quantisation_noise(), 0.0), view.ranges
        if not self.by_proof_alone:
            self.datasets = [*scenarios(spec, _SURVEY_SEED), *self._fresh(_TRIAL_SEED)]
            self.twin = Twin(spec, written)
            sizes = self._seen(self.twin)
            measured, site_noise = survey.quantisation_noise(
                self.twin, self._survey_runs(self.twin)
            )
            noise = np.where(self.is_linear, noise, measured)
            self.aims, self.margins = decision_aims(
                written, self._scales(written), site_noise, sizes
            )
        self.goals = set_goals(spec, written, noise, sizes)

    def _fresh(self, seed: int) -> list[Dataset]:
        """The scenarios that another seed changes."""
        own = self.spec.scenarios
        found = scenarios(self.spec, seed)
        return [dataset for i, dataset in enumerate(found) if not own or callable(own[i])]

    def _survey_runs(self, twin: Twin) -> list[Floats]:
        return survey.recordings(twin, scenarios(self.spec, _SURVEY_SEED))

    def _flat(self, by_cell: Mapping[tuple[Variable, int], float], otherwise: float) -> Floats:
        return np.array([by_cell.get(cell, otherwise) for cell in self.view.cells])

    @functools.cache  # noqa: B019  (lives as long as one compilation does)
    def _view(self, program: Program) -> LinearView:
        return self.view if program is self.written else LinearView(program)

    @functools.cache  # noqa: B019
    def _derived(self, program: Program) -> Ranges:
        return derive_ranges(program)

    @functools.cache  # noqa: B019
    def _scales(self, program: Program) -> Scales:
        formats = {
            output: pinned_format(self.spec, output) for output in program.variables(Role.OUTPUT)
        }
        return choose_scales(
            program, {output: found[0] for output, found in formats.items() if found}
        )

    @functools.cache  # noqa: B019
    def _seen(self, twin: Twin) -> Ranges:
        """Measured ranges, and no less than a linear block would reach with every input present."""
        seen = dict(survey.settled_ranges(twin, self.datasets, self._derived(twin.program)))
        view = self._view(twin.program)
        for key, span in view.ranges.items() if view.is_complete else ():
            if is_finite(span):
                seen[key] = intervals.hull(span, seen.get(key, span))
        return seen

    def _plan(self, program: Program, goals: Goals) -> Plan:
        view, slack = self._view(program), goals.slack
        weights = (
            view.weights(dict(zip(view.cells, slack.tolist(), strict=True))) if view.linear else {}
        )
        seen: Ranges = {}
        if not self.by_proof_alone:
            twin = self.twin if program is self.written else Twin(self.spec, program)
            seen, criteria = self._seen(twin), list(goals.criteria.values())
            found = survey.sensitivities(twin, self._survey_runs(twin), criteria, slack, self.aims)
            weights = {key: _heavier(weight, weights.get(key)) for key, weight in found.items()}
        guide = Guide(self._derived(program), weights, seen)
        return Plan(program, guide, self._scales(program), Costs(self.target))

    def _lower(self, plan: Plan, distrusted: set[Key], price: float) -> Lowered:
        """Where simulation stands behind the result, a bound that does not check out is enforced."""
        while True:
            lowered = lower(self.spec, plan, price, distrusted)
            failed = [] if self.by_proof_alone else failed_claims(lowered.program, lowered.claims)
            if not failed:
                return lowered
            distrusted.update(lowered.claims[node] for node in failed)

    def _judge(self, realisation: str, plan: Plan, price: float, lowered: Lowered) -> Candidate:
        goals, view = self.goals, self.view
        proved = self._flat(
            Comparison(view, lowered.program, lowered.offsets).bounds() if view.linear else {},
            np.nan,
        )
        pointwise = self.is_linear & (goals.flat("after") == 0)
        shares = np.where(
            pointwise,
            np.nan_to_num(proved / goals.flat("max"), nan=np.inf if self.by_proof_alone else 0),
            0,
        )
        strain = (shares - goals.unavoidable) / (1 - goals.unavoidable)
        measured = None
        if self.by_proof_alone:
            if strain.max() <= 1 and failed_claims(lowered.program, lowered.claims):
                shares, strain = shares + np.inf, strain * 0 + 4
        elif strain.max() <= 1 or price >= HIGHEST_PRICE:
            long_run = repeated(
                self.datasets[0], int(min(_LONG_RUN_WORK / self.twin.work, 1 << 17)) + 1
            )
            measured = Trials(self.twin, self.target, goals, self.margins).measure(
                lowered, [*self.datasets, long_run]
            )
            used = (measured.shares - goals.unavoidable) / (1 - goals.unavoidable)
            shares = np.maximum(shares, measured.shares)
            strain = np.maximum(strain, np.maximum(MEASURED_ROOM * used, 2 * measured.overflowed))
        return Candidate(
            realisation, plan, price, lowered, proved, measured, shares, float(strain.max())
        )

    def _search(self) -> list[Candidate]:
        tried: list[Candidate] = []
        for name, program in realisations(self.written):
            plan = self._plan(program, self.goals)
            size = sum(1 for _ in program.nodes())
            first, refinements = (32, 5) if self.by_proof_alone else (16 * math.sqrt(size), 3)
            cheapest = min((c.lowered.cost for c in tried if c.strain <= 1), default=math.inf)
            judge = functools.partial(self._judge, name, plan)
            tried += search(
                functools.partial(self._lower, plan, set()), judge, first, refinements, cheapest
            )
        return tried

    def _choose(self) -> Candidate:
        tried = self._search()
        passing = [candidate for candidate in tried if candidate.strain <= 1]
        if passing:
            return min(passing, key=lambda candidate: candidate.lowered.cost)
        is_default = self.goals.flat("is_default")
        best = min(
            tried, key=lambda c: (max(c.shares[~is_default].max(initial=0), 1), c.shares.max())
        )
        needs_more = best.shares * (1 if self.by_proof_alone else MEASURED_ROOM) > 1
        if best.shares[~is_default].max(initial=0) > 1 or not np.isfinite(best.shares).all():
            raise self._refusal(
                best,
                int(np.argmax(np.where(is_default & np.isfinite(best.shares), 0, best.shares))),
            )
        # A tolerance that the user did not set gives way to what is reachable.
        relaxed = self.goals.flat("max") * np.where(
            is_default & needs_more, best.shares * MEASURED_ROOM, 1
        )
        limits = self.goals.by_output(
            np.where(is_default & needs_more, [coarse(x, 2) for x in relaxed], relaxed)
        )
        criteria = {
            n: dataclasses.replace(c, max=limits[n]) for n, c in self.goals.criteria.items()
        }
        self.goals = dataclasses.replace(self.goals, criteria=criteria)
        return best

    def _verified(self) -> Candidate:
        """Try the choice on seeds that it has not met. One that it fails joins the scenarios."""
        chosen = self._choose()
        for seed in () if self.by_proof_alone else _FINAL_SEEDS:
            fresh = self._fresh(seed)
            if not fresh:
                break
            found = Trials(self.twin, self.target, self.goals, self.margins).measure(
                chosen.lowered, fresh
            )
            if found.shares.max() <= 1 and not found.overflowed:
                break
            self.datasets += fresh
            self._seen.cache_clear()
            chosen = self._choose()
        return chosen

    def _refusal(self, best: Candidate, element: int) -> ToleranceError:
        goals, share = self.goals, float(best.shares[element])
        tolerance, label = float(goals.flat("tightest")[element]), goals.labels[element]
        how = "proved for every input"
        if best.measured and best.measured.shares[element] >= share:
            how = f'measured on the scenario "{best.measured.worst_scenarios[element]}"'
        reachable = f"The least reachable is {coarse(share * tolerance, 2):g}, {how}."
        lines = [
            f"{self.spec.source}: `{label}` of `{self.spec.name}` cannot be held within {tolerance:g}.",
            reachable if math.isfinite(share) else "No formats were found that keep it bounded.",
        ]
        only = np.where(np.arange(len(goals.labels)) == element, goals.unavoidable, -np.inf)
        weights = self._plan(
            best.plan.program, dataclasses.replace(goals, unavoidable=only)
        ).guide.weights
        blame: dict[object, float] = {}
        for key, error in best.lowered.blame.items():
            blame[key.source] = (
                blame.get(key.source, 0.0) + error * weights.get(key, Weight()).absolute
            )
        if blame:
            source = max(blame, key=blame.__getitem__)
            lines += [f"Most of the error comes from {source}:", f"    {source.text}"]
        if goals.unavoidable[element] > 0.9:
            lines.append("Rounding to the pinned scale alone takes half its resolution.")
        return ToleranceError("\n".join(lines))

    def build(self) -> Build:
        chosen = self._verified()
        measured = chosen.measured.largest if chosen.measured else chosen.proved * np.nan
        parts = self.goals.by_output(chosen.proved), self.goals.by_output(measured)
        accuracy = {
            n: Accuracy(c, parts[0][n], parts[1][n]) for n, c in self.goals.criteria.items()
        }
        module, interface = integer_module(
            self.spec, chosen.lowered, self.target, accuracy, self._remarks(chosen)
        )
        return Build(
            self.spec,
            self.target,
            self.written,
            chosen.realisation,
            chosen.lowered,
            module,
            interface,
            accuracy,
            self.view.conditions,
            self.margins,
        )

    def _remarks(self, chosen: Candidate) -> list[str]:
        remarks = ["An error is the difference from the NumPy reference, given the same counts."]
        if np.isfinite(chosen.proved).any():
            assumed = " and ".join(self.view.conditions)
            remarks.append(
                f"Proved bounds hold for every input, on every step{f', as long as {assumed}' * bool(assumed)}."
            )
        if chosen.measured:
            names = ", ".join(
                dict.fromkeys(dataset.name.rpartition("/")[2] for dataset in self.datasets)
            )
            remarks.append(f"Measured figures are from these scenarios: {names}.")
        if chosen.realisation != "written":
            remarks.append(
                f"Linear feedback is computed in {chosen.realisation} form, so its states are not the spec's own."
            )
        return remarks


def _heavier(measured: Weight, derived: Weight | None) -> Weight:
    if derived is None:
        return measured
    left, right = map(max, measured.operands, derived.operands)
    return Weight(*map(max, measured[:3], derived[:3]), (left, right))  # type: ignore[call-arg]
