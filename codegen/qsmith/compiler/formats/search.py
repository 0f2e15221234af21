"""Find the least price of error at which a realisation meets its goals."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

from qsmith.compiler.analysis.ranges import failed_claims
from qsmith.compiler.formats.judge import Candidate, Judge
from qsmith.compiler.formats.study import Study
from qsmith.compiler.ir.program import Role
from qsmith.compiler.lowering.lower import Lowered, lower
from qsmith.compiler.lowering.plan import MOST_HEADROOM, FormatPlan
from qsmith.compiler.lowering.scales import Key

# Prices are tried as powers of two, so that small differences in what a machine measures do
# not change what is tried next.
HIGHEST_LEVEL = 40
_LOWEST_LEVEL = -6
_PROOF_LEVEL = 5  # to start from: a tolerance is worth about as much as a small linear step
_NO_CHANGE = 1 / 16  # of the strain; a rise that does less has met a fault that it cannot mend
_LONG_RISE, _LONG_RISES = 4, 5  # levels at once, and how often, when long values are allowed
_LONG_FALLS = (3, 6, 9)  # levels, from that at which long values are bought to that of the rest
_FEWER_LONG = (2, 4)  # levels, by which long values are then bought at less
_MOST_FALL = 6  # levels at once, since errors stop following the price when formats bottom out


class _Effort(NamedTuple):
    rises: int  # of the price, after which the widest formats are tried
    tries: int  # for a cheaper candidate, once one has passed
    finest: float  # levels apart
    worth: float  # of the best cost so far; a smaller gain is better kept as accuracy


_TRIALS = _Effort(rises=3, tries=6, finest=1 / 2, worth=0.96)
_PROOFS = _Effort(rises=5, tries=8, finest=1 / 4, worth=1.0)  # which take far less time
_LONG_PROOFS = _Effort(rises=5, tries=1, finest=1, worth=0.9)  # each of which takes seconds
_MANY_STATES = 128  # that are apart, and not in a buffer; a proof's work goes as their cube


class Search:
    def __init__(
        self,
        realisation: str,
        study: Study,
        plan: FormatPlan,
        judge: Judge,
        cost_to_beat: float = math.inf,
        least_level: float | None = None,
    ) -> None:
        """A search that goes on from an earlier one tries nothing under `least_level`."""
        self.least_level = least_level
        self.realisation, self.study, self.plan, self.judge = realisation, study, plan, judge
        self.cost_to_beat = cost_to_beat
        is_long = len(study.program.variables(Role.STATE)) > _MANY_STATES
        self._effort = _TRIALS if study.is_measured else _LONG_PROOFS if is_long else _PROOFS
        self.tried: list[Candidate] = []
        # Checking claims would take longer than all else, to save little beside the exponents.
        self._distrusted: set[Key] = set(study.derived if study.dividing and study.is_large else ())
        self._distrusted |= plan.distrusted

    def run(self) -> list[Candidate]:
        """Where trials stand behind the result, a claim that does not check out is enforced."""
        limit = self.cost_to_beat
        while tried := self._try_prices():
            best = self.judge.best(tried)
            if not self._distrusts(best):
                return [best]
            self.tried, self.cost_to_beat, self.least_level = [], limit, best.level
        return []

    def _distrusts(self, candidate: Candidate) -> bool:
        doubted = candidate.lowered.doubted() if self.study.is_measured else set()
        self._distrusted |= doubted
        return bool(doubted)

    def is_cheaper_at(self, level: float) -> bool:
        """A price buys much the same accuracy under any policy, so this tells whether to search."""
        return self._lowered(level)[1].cost < self.cost_to_beat * self._effort.worth

    def passing_at(self, level: float) -> Candidate | None:
        limit = self.cost_to_beat
        while self._strain_at(level) <= 1 and self.tried:
            if not self._distrusts(found := self.tried.pop()):
                return found
            self.cost_to_beat = limit
        return None

    def widest(self) -> Candidate:
        """The candidate at the highest price. Unless it passes, no cheaper one will."""
        return Search(
            self.realisation, self.study, self.plan, self.judge, math.inf, HIGHEST_LEVEL
        ).run()[0]

    def with_long_values_alone(self) -> list[Candidate]:
        """One price buys long values and wide formats together, where few of either are of use."""
        passing = [c for c in self.tried if c.passes and c.plan.policy.allows_long]
        if not passing or not (best := self.judge.best(passing)).lowered.has_long:
            return []
        self.tried, self.cost_to_beat = [], best.lowered.cost
        self._try_in_turn(best, [(fall, 2.0**fall) for fall in _LONG_FALLS])
        best = self.judge.best([best, *self.tried])
        self._try_in_turn(best, [(0, 2.0**-fall) for fall in _FEWER_LONG])
        return [c for c in self.tried if c.passes and not failed_claims(c.lowered.program)]

    def _try_in_turn(self, start: Candidate, changes: Sequence[tuple[int, float]]) -> None:
        """Until one fails. Each is a fall in level, and a factor for the premium on long values."""
        for fall, factor in changes:
            premium = start.plan.policy.long_premium * factor
            policy = dataclasses.replace(start.plan.policy, long_premium=premium)
            self.plan = dataclasses.replace(start.plan, policy=policy)
            if self._strain_at(start.level - fall) > 1:
                return

    def _try_prices(self) -> list[Candidate]:
        """Raise the price until a candidate passes, and then look for a cheaper one below it."""
        size = sum(1 for _ in self.plan.program.nodes())
        level: float = round(math.log2(size) / 2) if self.study.is_measured else _PROOF_LEVEL
        if not self.plan.guide.weights and self.study.is_measured:  # every price gives the same
            self._strain_at(level)
            return self.tried
        failing, strains = self.least_level, list[float]()
        level = level if failing is None else min(failing, HIGHEST_LEVEL)
        while (strain := self._strain_at(level)) > 1:
            if level >= HIGHEST_LEVEL:
                return self.tried
            strains.append(strain)
            failing, level = level, min(level + self._rise(strains), HIGHEST_LEVEL)
        last_try = len(self.tried) + self._effort.tries
        if failing is None and strain and self.tried[-1].verdict.forecast > 1:
            return self.tried  # it needs more of a margin, so cheaper formats are of no use
        while len(self.tried) < last_try:
            fall = min(max(math.floor(-math.log2(strain or 1 / 16)), 1), _MOST_FALL)
            below = level - fall if failing is None else (level + failing) / 2
            if below < _LOWEST_LEVEL or level - below < self._effort.finest:
                break
            if (found := self._strain_at(below)) > 1:
                failing = below
            else:
                level, strain = below, found
        return self.tried

    def _rise(self, strains: Sequence[float]) -> float:
        """In levels, after these failures. The error goes roughly as one over the price."""
        usual = math.ceil(math.log2(min(strains[-1], 256.0))) + len(strains) - 1
        if self.plan.policy.allows_long:  # nothing changes until the price buys the first of those
            return max(usual, _LONG_RISE) if len(strains) < _LONG_RISES else HIGHEST_LEVEL
        is_stuck = len(strains) > 1 and abs(strains[-1] / strains[-2] - 1) < _NO_CHANGE
        is_stuck &= bool(self.study.dividing)  # elsewhere, a table or a width may be about to grow
        return HIGHEST_LEVEL if is_stuck or len(strains) > self._effort.rises else usual

    def _lowered(self, level: float) -> tuple[FormatPlan, Lowered]:
        distrusted = frozenset(self._distrusted)
        plan = dataclasses.replace(self.plan, price=2.0**level, distrusted=distrusted)
        return plan, lower(self.study.spec, plan)

    def _strain_at(self, level: float) -> float:
        """Zero if the result would cost too much to be of use, whether it passes or not."""
        plan, lowered = self._lowered(level)
        policy, thorough = plan.policy, level >= HIGHEST_LEVEL
        if lowered.cost >= self.cost_to_beat * self._effort.worth:
            return 0.0
        verdict = self.judge.verdict(lowered, thorough)
        can_widen = not policy.prefers_exponents and policy.headroom < MOST_HEADROOM
        if verdict.trial and verdict.overflows and can_widen:
            roomier = dataclasses.replace(policy, headroom=4 * policy.headroom)
            self.plan = dataclasses.replace(plan, policy=roomier)
            return self._strain_at(level)
        self.tried.append(Candidate(self.realisation, self.study, plan, level, lowered, verdict))
        if self.tried[-1].passes:
            self.cost_to_beat = lowered.cost
        return verdict.strain
