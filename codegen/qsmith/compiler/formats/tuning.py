"""The cheapest formats for one program, one set of goals, and tuning data that may grow."""

from __future__ import annotations

import copy
import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator, Sequence

from qsmith.compiler.analysis.dependence import downstream
from qsmith.compiler.analysis.error_bounds import LinearView
from qsmith.compiler.analysis.parameters import Invariance, has_parameters
from qsmith.compiler.analysis.ranges import is_finite
from qsmith.compiler.analysis.simulation import side_by_side
from qsmith.compiler.formats.goals import Goals
from qsmith.compiler.formats.judge import Candidate, Judge, handicap
from qsmith.compiler.formats.search import HIGHEST_LEVEL, Search
from qsmith.compiler.formats.study import Study
from qsmith.compiler.formats.trial import Case
from qsmith.compiler.ir.arithmetic import MOST_SLACK
from qsmith.compiler.ir.program import Op
from qsmith.compiler.lowering.costs import Costs
from qsmith.compiler.lowering.longs import with_long_states
from qsmith.compiler.lowering.plan import MOST_HEADROOM, FormatPlan, Policy
from qsmith.compiler.passes.realisation import realisations
from qsmith.compiler.passes.simplify import is_count
from qsmith.targets import Target

_DEARER = 1.25  # times the last choice's cost, past which another policy may be the better


class Tuning:
    def __init__(
        self,
        written: Study,
        target: Target,
        goals: Goals,
        allows_long: bool = False,
        is_doubtful: bool = False,
    ) -> None:
        """It `is_doubtful` if even the widest formats have failed, and so may again."""
        self.written, self.target, self.goals = written, target, goals
        self.allows_long, self._is_doubtful = allows_long, is_doubtful
        self.judge = Judge(written, target, goals)
        self.given: list[Case] = []  # whole, before the promise's exceptions are cut from them

    def add(self, cases: Sequence[Case]) -> None:
        self.given += cases
        self.written.data.cases.extend(
            filter(None, side_by_side(self.judge.referee.admitted, cases))
        )

    def with_goals(self, goals: Goals, view: LinearView | None = None) -> Tuning:
        """A tuning for other goals on the same data.

        `view` is given if the program changes too, which may then do without long values.
        """
        study = self.written.with_no_cases()
        study = Study(study.spec, view, study.data) if view else study
        goals = goals.promising(usual=study.unbounded_sizes)
        tuning = Tuning(study, self.target, goals, self.allows_long and not view, is_doubtful=True)
        tuning.add(self.given)
        return tuning

    def with_long_values(self) -> Tuning:
        """It keeps all that has been found out so far."""
        tuning = copy.copy(self)
        tuning.allows_long = True
        return tuning

    @functools.cached_property
    def _studies(self) -> dict[str, Study]:
        """A study of each realisation of the program, by its name."""
        written = self.written
        return {
            name: written
            if program is written.program
            else Study(written.spec, LinearView(program), written.data)
            for name, program in realisations(written.program)
        }

    def choose(self, last: Candidate | None = None, rise: float = 0.0) -> Candidate:
        """The cheapest that passes, or else the nearest miss.

        After more data has come, the `last` choice is tried first, at `rise` levels higher.
        """
        tried: list[Candidate] = []
        if last is not None and last.passes:
            plan = dataclasses.replace(last.plan, guide=last.study.guide(self.goals))
            level = last.level + rise
            search = Search(last.realisation, last.study, plan, self.judge, math.inf, level)
            tried = search.run()
            if tried and tried[0].level > level:
                tried += search.with_long_values_alone()
        most = _DEARER * last.lowered.cost if last else 0
        if not any(candidate.passes and candidate.lowered.cost < most for candidate in tried):
            # New gains can make everything dearer, though the new data broke nothing.
            verdict = self.judge.verdict(last.lowered, False) if last and not rise else None
            if last and verdict and verdict.strain <= 1:
                return dataclasses.replace(last, verdict=verdict)
            self._search(tried, self._options(is_usual=True))
        if not any(candidate.passes for candidate in tried):
            self._search(tried, self._options(is_usual=False))
        if last and not any(candidate.passes for candidate in tried):
            # What no price mends, such as chatter about a balance, is no reason to pay more.
            tried.append(dataclasses.replace(last, verdict=self.judge.verdict(last.lowered, True)))
        return self.judge.best(tried)

    def is_mended_by_long_states(self, miss: Candidate) -> bool:
        plan = dataclasses.replace(miss.plan, price=2.0**HIGHEST_LEVEL)
        if self.allows_long or not (policy := with_long_states(plan)):
            return False
        plan = dataclasses.replace(plan, policy=policy)
        return Search(miss.realisation, miss.study, plan, self.judge).widest().passes

    def _options(self, is_usual: bool) -> Iterator[tuple[str, Study, FormatPlan]]:
        for name, study in self._studies.items():
            usual, others = _policies(study)
            if Costs(self.target).multiplies_bytes and not study.is_measured:
                # A shorter state may need dearer products, to leave room for its own rounding.
                usual += [dataclasses.replace(policy, allows_24_bits=False) for policy in usual]
            if self.allows_long:  # which leaves little for a policy to decide, and is slow to try
                usual, others = [max(usual, key=_use_of_exponents)], [*usual, *others]
            for policy in usual if is_usual else others:
                known = study.program, study.guide(self.goals), study.scales, Costs(self.target)
                allowed = dataclasses.replace(policy, allows_long=self.allows_long)
                yield name, study, FormatPlan(*known, allowed)

    def _search(
        self, tried: list[Candidate], options: Iterable[tuple[str, Study, FormatPlan]]
    ) -> None:
        for name, study, plan in options:
            for buys_bias in (False,) if study.is_measured else (True, False):
                passing = [candidate for candidate in tried if candidate.passes]
                best = self.judge.best(passing) if passing else None
                cheapest = math.inf
                if best:
                    odds = handicap(best.study, best.plan.policy) / handicap(study, plan.policy)
                    cheapest = best.lowered.cost * odds
                policy = dataclasses.replace(plan.policy, buys_bias=buys_bias)
                option = dataclasses.replace(plan, policy=policy)
                search = Search(name, study, option, self.judge, cheapest)
                is_rival = study.is_measured and best and best.study is study
                if best and is_rival and not search.is_cheaper_at(best.level - 1):
                    break
                has_failed = (tried or self._is_doubtful) and math.isinf(cheapest)
                if has_failed and study.is_measured and (tried or not self.allows_long):
                    tried.append(search.widest())
                    if not tried[-1].passes:
                        break
                tried += search.run()
                tried += search.with_long_values_alone()
                if not any(candidate.verdict.is_too_biased for candidate in search.tried):
                    break


def _policies(study: Study) -> tuple[list[Policy], list[Policy]]:
    """Those that are usually tried, and those that are tried only if none of them passes."""
    if not study.is_measured:
        return [Policy()], []
    # Feedback through a division can stray far from mild data, which also hides what half words
    # cost. And among many exponents, a lone static value can cost more to convert than it saves.
    is_mild = study.spec.promise == "scenarios" and not study.spec.stress
    static = Policy(is_measured=True)
    if study.dividing and is_mild:
        static = dataclasses.replace(static, most_spare=MOST_SLACK)
    exponents = dataclasses.replace(static, prefers_exponents=True)
    bounded = dataclasses.replace(static, avoids_exponents=True)
    invariant = Invariance(study.program) if has_parameters(study.program) else ()
    if all(node in invariant for node in study.program.nodes() if node.op is Op.RECIPROCAL):
        return [bounded, static], [exponents]
    if study.shrinking or not all(is_finite(study.derived[state]) for state in study.dividing):
        # The ratios of variances that an input shrinks grow for as long as it is held.
        if not study.shrinking.isdisjoint(downstream(study.program, is_count)):
            return [exponents], [dataclasses.replace(static, headroom=MOST_HEADROOM)]
        if study.is_large or is_mild:
            return [exponents], [static]
        return [exponents, static, *[bounded] * (not study.shrinking)], []
    return [bounded, static, exponents], []


def _use_of_exponents(policy: Policy) -> int:
    return policy.prefers_exponents - policy.avoids_exponents
