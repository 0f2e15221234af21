"""What may give way when even the widest formats miss a tolerance, before the spec is refused."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence

import numpy as np

from qsmith.compiler.analysis.error_bounds import LinearView
from qsmith.compiler.analysis.feedback import causes, magnifying, reached
from qsmith.compiler.analysis.guide import coarse
from qsmith.compiler.analysis.ranges import is_finite
from qsmith.compiler.formats.accuracy import DRIFT_SPREAD
from qsmith.compiler.formats.goals import LOOSEST_SHARE, Goals
from qsmith.compiler.formats.judge import Candidate
from qsmith.compiler.formats.study import Study
from qsmith.compiler.formats.trial import MEASURED_ROOM, Outcome, Referee
from qsmith.compiler.formats.tuning import Tuning
from qsmith.compiler.ir.intervals import EVERYTHING
from qsmith.compiler.ir.program import Node, Op, Role
from qsmith.compiler.passes.pole_guards import with_pole_guards
from qsmith.language.declarations import DEFAULT_GIVE
from qsmith.language.signal import Floats

_LEAST_LASTING = 1024  # steps; an error that outgrows its tolerance sooner is no slow drift
# Times a value's usual size, at which a guard acts: the loosest first. Any less is no divergence.
_GUARDS = (2.0**24, 2.0**16, 2.0**12, 2.0**8, 2.0**6, 2.0**4)
_FAINT = 2.0**-20  # of the usual dither; its sum over 10^7 steps is far under one usual draw
_USUAL_QUANTILE = 0.9  # the largest value may itself be next to a pole


def unmet(goals: Goals, best: Candidate) -> np.ndarray:
    """The elements that miss their tolerance by more than it can give way."""
    shares = best.verdict.shares
    useless = shares * goals.flat("tightest") > LOOSEST_SHARE * goals.sizes
    return np.asarray((shares > 1) & ((shares > goals.flat("give")) | useless))


def _is_drift(goals: Goals, best: Candidate, failure: Outcome) -> bool:
    """Whether the error is about what the fastest steady drift comes to, by then."""
    assert best.verdict.trial is not None
    drifted = DRIFT_SPREAD * best.verdict.trial.drift * failure.step / goals.flat("tightest")
    return not failure.overflowed and bool((failure.shares <= np.maximum(drifted, 1)).all())


class Concessions:
    def __init__(self, first: Study) -> None:
        self._unguarded, self._guard = first, math.inf

    def next(self, tuning: Tuning, best: Candidate) -> Tuning | None:
        """The tuning to try instead, or None if nothing can give way."""
        goals, shares = tuning.goals, best.verdict.shares
        is_tight = (shares * MEASURED_ROOM > 1) & (goals.flat("give") > 1)
        # A default gives way in one go. Twice the error seen so far would seldom survive a search.
        wanted = np.maximum(DEFAULT_GIVE, MEASURED_ROOM * shares)
        relaxed = goals.relaxed(np.where(is_tight, wanted, 1)) if is_tight.any() else None
        if shares.max() <= 1 and not best.verdict.overflows:
            if relaxed:
                return tuning.with_goals(relaxed)
            if tuning.allows_long or shares.max() * MEASURED_ROOM <= 1:
                return None
        failures = tuning.judge.failures(best.lowered)
        suffices = not best.verdict.overflows and not unmet(goals, best).any()
        # Beside a deviation, a looser default would change little.
        has_deviations = tuning.judge.referee.exceptions.has_deviations
        found = failures and (
            self._drifting(tuning, best, failures)
            or self._chaotic(tuning, failures)
            or (relaxed if suffices and not has_deviations else None)
        )
        # A few long states cost little, and leave the promise whole.
        if failures and not found and not tuning.is_mended_by_long_states(best):
            found = self._forgiving(tuning, best, failures) or (relaxed if suffices else None)
        if found:
            return tuning.with_goals(found)
        if not tuning.allows_long:
            return tuning.with_long_values()
        return self._guarded(tuning, failures)

    def _chaotic(self, tuning: Tuning, failures: Sequence[Outcome]) -> Goals | None:
        """A loop of clamps is ill-conditioned only if it magnifies what no sum could add up."""
        twin, promise = tuning.written.twin, tuning.goals.promise
        if magnifying(twin.program, True) == magnifying(twin.program, promise.is_chaotic):
            return None
        faint = dataclasses.replace(promise, is_chaotic=True, dither=_FAINT * promise.dither)
        referees = [Referee(twin, x) for x in (faint, dataclasses.replace(faint, is_chaotic=False))]
        counts = ([x.ill_conditioned_steps(o.case) for x in referees] for o in failures)
        is_chaotic = any(with_clamps > without for with_clamps, without in counts)
        return tuning.goals.promising(is_chaotic=True) if is_chaotic else None

    def _drifting(
        self, tuning: Tuning, best: Candidate, failures: Sequence[Outcome]
    ) -> Goals | None:
        """An output that nothing corrects holds its tolerance for as long as it can."""
        goals, spec = tuning.goals, tuning.written.spec
        failing = [n for n, x in goals.by_output(best.verdict.shares).items() if x.max() > 1]
        demanded = [n for n, t in spec.tolerance.items() if t.firm and (t.over or t.steps)]
        drifting = set(failing) & tuning.written.data.memory.lasting_outputs - set(demanded)
        if not drifting or not all(_is_drift(goals, best, outcome) for outcome in failures):
            return None
        lasts, criteria = min(goals.criteria[name].lasts for name in drifting), dict(goals.criteria)
        reachable = math.inf
        for outcome in failures:
            steps = np.flatnonzero(outcome.by_step * MEASURED_ROOM > 1)
            spans = np.minimum(steps, lasts) / (outcome.by_step[steps] * MEASURED_ROOM)
            reachable = spans.min(initial=reachable)
        if not _LEAST_LASTING <= reachable < lasts:
            return None
        for name in drifting:
            lasts = 2.0 ** math.floor(math.log2(reachable))
            criteria[name] = dataclasses.replace(criteria[name], lasts=lasts)
        return goals.promising(criteria=criteria)

    def _forgiving(
        self, tuning: Tuning, best: Candidate, failures: Sequence[Outcome]
    ) -> Goals | None:
        if tuning.goals.promise.is_forgiving:
            return None
        goals, run = tuning.goals.promising(is_forgiving=True), tuning.judge.runner(best.lowered)
        referee = Referee(tuning.written.twin, goals.promise)
        return goals if any(referee.judge(run, o.case).share <= 1 for o in failures) else None

    def _guarded(self, tuning: Tuning, failures: Sequence[Outcome]) -> Tuning | None:
        """Next to a pole no format can follow the reference, so there the C raises `overflow`."""
        sizes = self._pole_sizes()
        if not sizes or not failures:
            return None
        furthest = max(self._excess(sizes, outcome.case.inputs).max() for outcome in failures)
        tighter = [guard for guard in _GUARDS if guard < min(self._guard, furthest)]
        if not tighter:
            return None
        self._guard = tighter[0]
        limits = {node: coarse(self._guard * size, 2) for node, size in sizes.items()}
        program = with_pole_guards(self._unguarded.program, limits)
        return tuning.with_goals(tuning.goals, LinearView(program))

    def _pole_sizes(self) -> dict[Node, float]:
        """The usual size of each reciprocal that has no bound, and of each output after one."""
        study = self._unguarded
        program, in_feedback = study.program, magnifying(study.program)[1]
        loose = [n for n in program.nodes() if not is_finite(study.derived.get(n, EVERYTHING))]
        poles = [n for n in loose if n.op is Op.RECIPROCAL and n not in in_feedback]
        links = causes(program)
        results = [
            n.args[0]
            for n in loose
            if n.op is Op.STORE and n.target.role is Role.OUTPUT and n not in in_feedback
            if not reached(links, {n}).isdisjoint(poles)
        ]
        scenarios = [case.inputs for case in study.data.cases if case.is_scenario]
        sizes = {}
        for node in (*poles, *results):
            seen = np.concatenate([self._excess({node: 1.0}, inputs) for inputs in scenarios])
            if seen.any():
                sizes[node] = float(np.quantile(seen[seen > 0], _USUAL_QUANTILE, method="lower"))
        return sizes

    def _excess(self, sizes: Mapping[Node, float], inputs: Floats) -> Floats:
        """On each step, the most that any of these values is of its size."""
        twin, excess = self._unguarded.twin, np.empty(len(inputs))
        per_usual = np.array([1 / sizes.get(node, np.inf) for node in twin.nodes])
        undefined = np.empty(len(inputs), bool)
        twin.run(twin.afresh(inputs), per_usual=per_usual, excess=excess, undefined=undefined)
        return excess
