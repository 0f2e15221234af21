"""Whether a candidate meets its goals: by proof where there is one, and else by trial."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from qsmith.compiler.analysis.criteria import Widths
from qsmith.compiler.analysis.error_bounds import Comparison
from qsmith.compiler.analysis.feedback import effects, reached
from qsmith.compiler.analysis.integrators import PROMISED_STEPS
from qsmith.compiler.analysis.ranges import failed_claims
from qsmith.compiler.formats.goals import Goals
from qsmith.compiler.formats.study import Study
from qsmith.compiler.formats.tails import SEARCHES, Tail
from qsmith.compiler.formats.trial import MEASURED_ROOM, Case, Outcome, Referee, Trial
from qsmith.compiler.host import Runner
from qsmith.compiler.ir.program import Kind, Role, Variable
from qsmith.compiler.ir.text import program_text
from qsmith.compiler.lowering.lower import Lowered
from qsmith.compiler.lowering.plan import FormatPlan, Policy
from qsmith.language.declarations import DEFAULT_GIVE
from qsmith.language.signal import Floats
from qsmith.targets import Target

_AS_GOOD = 1.125  # times the least strain; a smaller gain is not worth dearer formats
_FOR_SAFETY = 17 / 16  # a little over the least gain that the search takes for cheaper formats
MOST_BIAS = 1 / 12  # of a tolerance, from truncating where the proof allows it


@dataclass(frozen=True)
class Verdict:
    """Arrays have an entry for each element of the outputs."""

    proved: Floats  # NaN where there is no proof
    trial: Trial | None
    shares: Floats  # of each tolerance, by whichever of the two says more
    strain: float  # at most 1 if every goal is met with room to spare
    overflows: bool = False
    is_too_biased: bool = False
    is_cut_short: bool = False  # it failed so clearly that the rest of the data was not tried

    @property
    def forecasts(self) -> Floats:
        """The share of each tolerance that a far longer search would find, with no proof."""
        trial = self.trial
        measured = trial.shares * SEARCHES**trial.tail.heaviness if trial else 0.0
        return np.where(np.isnan(self.proved), measured, 0.0)

    @property
    def forecast(self) -> float:
        return float(self.forecasts.max())


@dataclass(frozen=True)
class Candidate:
    realisation: str
    study: Study
    plan: FormatPlan
    level: float
    lowered: Lowered
    verdict: Verdict

    @property
    def passes(self) -> bool:
        return self.verdict.strain <= 1

    @property
    def is_frail(self) -> bool:
        """A loop that needs long values magnifies roundings a millionfold, whatever is forecast."""
        return bool(self.study.dividing) and self.lowered.has_long


def handicap(study: Study, policy: Policy) -> float:
    """Times a cost. After a division a measured range may be passed, and an exponent cannot be."""
    return _FOR_SAFETY if study.dividing and not policy.prefers_exponents else 1.0


class Judge:
    def __init__(self, written: Study, target: Target, goals: Goals) -> None:
        self.written, self.target, self.goals = written, target, goals
        self._last_shares: dict[Case, float] = {}
        # By the program's text, since different prices often give the same program.
        self._runners: dict[str, Runner] = {}
        self._text = functools.lru_cache(maxsize=2)(program_text)  # of a candidate and its rival
        self._results: dict[tuple[Runner, Case], tuple[float, Trial]] = {}

    @functools.cached_property
    def referee(self) -> Referee:
        return Referee(self.written.twin, self.goals.promise)

    def following(self, states: Iterable[Variable]) -> Floats:
        """1 for each element of the outputs that these states reach, but not by a condition."""
        names = {(state.name, state.element) for state in states}  # of any realisation
        program = self.written.program
        own = (v for v in program.variables(Role.STATE) if (v.name, v.element) in names)
        links = effects(program) if names else {}
        follows = reached({k: x for k, x in links.items() if k.kind is not Kind.BOOL}, set(own))
        return np.array([output in follows for output, _ in self.written.view.cells], float)

    def runner(self, lowered: Lowered) -> Runner:
        written, text = self.written, self._text(lowered.shipped)
        if text not in self._runners:
            host = written.data.host
            self._runners[text] = host.runner(written.spec, written.program, lowered, self.target)
        return self._runners[text]

    def verdict(self, lowered: Lowered, thorough: bool) -> Verdict:
        """Judge an integer program. Unless `thorough`, stop at the first clear failure."""
        goals, view, is_measured = self.goals, self.written.view, self.written.is_measured
        comparison = Comparison(view, lowered.program, lowered.offsets) if view.linear else None
        bounds = comparison.bounds() if comparison else {}
        proved = np.array([bounds.get(cell, np.nan) for cell in view.cells])
        known = np.where(np.isnan(proved), 0 if is_measured else np.inf, proved)
        shares = np.where(goals.flat("is_pointwise") > 0, known / goals.flat("max"), 0)
        strain = goals.strain(shares)
        if comparison and lowered.is_biased and strain <= 1:
            biases = comparison.biases()
            off = np.array([biases.get(cell, 0.0) for cell in view.cells]) / goals.flat("max")
            if off.max() > MOST_BIAS:
                return Verdict(proved, None, shares, off.max() / MOST_BIAS, is_too_biased=True)
        if not is_measured:
            overflows = (strain <= 1 or thorough) and any(failed_claims(lowered.program))
            return Verdict(proved, None, shares, max(strain, 4 * overflows), overflows)
        verdict = Verdict(proved, None, shares, strain, is_cut_short=strain > 1 and not thorough)
        return verdict if verdict.is_cut_short else self._tried(verdict, lowered, thorough)

    def _tried(self, verdict: Verdict, lowered: Lowered, thorough: bool) -> Verdict:
        run, widths, trials = self.runner(lowered), dict[tuple[str, str], Widths](), []
        # What was hardest for the last candidate is likeliest to fail this one.
        for case in sorted(
            self.written.data.cases, key=lambda c: -self._last_shares.get(c, np.inf)
        ):
            enclosures = self.written.spec.enclosures if case.is_scenario else ()
            if enclosures or (run, case) not in self._results:
                outcome = self.referee.judge(run, case)
                self._results[run, case] = outcome.share, Trial.of(outcome)
                for pair in enclosures:
                    tally = widths.setdefault((case.data.name, pair.lower), Widths(pair))
                    tally.add(*(self._by_name(x) for x in (outcome.ours, outcome.ideal)))
            self._last_shares[case], trial = self._results[run, case]
            trials.append(trial)
            if self._last_shares[case] > DEFAULT_GIVE and not thorough:
                verdict = dataclasses.replace(verdict, is_cut_short=True)
                break
        trials += (self._of_widths(name, tally) for (name, _), tally in widths.items())
        return self.joined(lowered, verdict, functools.reduce(Trial.__or__, trials))

    def _by_name(self, flat: Floats) -> dict[str, Floats]:
        shapes = {output.name: output.shape for output, _ in self.written.view.cells}
        return {n: x.T.reshape(-1, *shapes[n]) for n, x in self.goals.by_output(flat.T).items()}

    def _of_widths(self, scenario: str, tally: Widths) -> Trial:
        ends = tally.pair.lower, tally.pair.upper
        is_end = np.array([output.name in ends for output, _ in self.written.view.cells])
        zeros = np.zeros(len(is_end))
        names, tail = [scenario] * len(is_end), Tail(zeros[None][:0], 0)
        return Trial(tally.share * is_end, zeros, zeros, names, False, tail)

    def drift_shares(self, lowered: Lowered, trial: Trial) -> tuple[Floats, Floats]:
        """What drift comes to in the time that was demanded, and in the time that is aimed at."""
        lasts, rates = self.goals.flat("lasts"), trial.drift / self.goals.flat("tightest")
        is_demanded = np.isfinite(lasts)
        demanded = rates * np.where(is_demanded, lasts, 0)
        return demanded, np.where(
            is_demanded, demanded, rates * PROMISED_STEPS * self.following(lowered.drifting)
        )

    def joined(self, lowered: Lowered, verdict: Verdict, trial: Trial) -> Verdict:
        """A verdict with the results of a further trial taken in."""
        trial = verdict.trial | trial if verdict.trial else trial
        demanded, aimed = self.drift_shares(lowered, trial)
        measured = max(self.goals.strain(trial.shares), aimed.max(), trial.overflowed)
        return dataclasses.replace(
            verdict,
            trial=trial,
            shares=np.max([verdict.shares, trial.shares, demanded], axis=0),
            strain=max(verdict.strain, MEASURED_ROOM * measured),
            overflows=trial.overflowed,
        )

    def failures(self, lowered: Lowered) -> list[Outcome]:
        run = self.runner(lowered)
        known = {case: self._results.get((run, case)) for case in self.written.data.cases}
        doubted = (case for case, result in known.items() if result is None or result[0] > 1)
        return [o for case in doubted if (o := self.referee.judge(run, case)).share > 1]

    def best(self, tried: Sequence[Candidate]) -> Candidate:
        """The cheapest that passes. If none does, the cheapest that is about as near as any."""
        near = [candidate for candidate in tried if candidate.passes]
        if not near:
            nearest = min(tried, key=lambda candidate: self._shortfall(candidate.verdict))
            *kind, worst, strain = self._shortfall(nearest.verdict)
            if worst > 1 or not self.written.is_measured:
                return nearest
            most = (*kind, worst, _AS_GOOD * strain)
            near = [candidate for candidate in tried if self._shortfall(candidate.verdict) <= most]
        return min(near, key=lambda x: x.lowered.cost * handicap(x.study, x.plan.policy))

    def _shortfall(self, verdict: Verdict) -> tuple[float, ...]:
        """Orders those that fail: first by what the user asked for, and then by the defaults."""
        declared = verdict.shares[self.goals.flat("is_default") == 0].max(initial=1)
        worst = verdict.shares.max(initial=1)
        return verdict.is_cut_short, verdict.overflows, declared, worst, verdict.strain
