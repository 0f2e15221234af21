"""Add a quick step, in cheaper formats, for while every value is near its size in the scenarios.

The dearest formats are bought for a few hard inputs, such as those that wind a covariance up. The
values are then far from their usual sizes, so a step can tell by itself when it needs those.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from qsmith.compiler.analysis.guide import Weight
from qsmith.compiler.analysis.integrators import PROMISED_STEPS
from qsmith.compiler.formats.accuracy import DRIFT_SPREAD, accuracy_of
from qsmith.compiler.formats.challenge import Challenger, has_room, lessons
from qsmith.compiler.formats.judge import Candidate, Judge
from qsmith.compiler.formats.opponent import Attack
from qsmith.compiler.formats.trial import Case, Outcome, Trial
from qsmith.compiler.formats.tuning import Tuning
from qsmith.compiler.formats.usual_steps import UsualSteps
from qsmith.compiler.ir.program import Kind, Role, repeats
from qsmith.compiler.lowering.lower import Lowered
from qsmith.compiler.lowering.quick import lower_quick, quick_plan
from qsmith.compiler.lowering.scales import Key

_LEVELS = range(2, 19, 2)  # of the price
_MOST_COST = 2 / 3  # of the general step's, so that it saves half of what it adds to the worst case
_MOST_FLASH = 7 / 8  # of a chip's, for both steps; the firmware needs the rest
_FOR_MARGIN = 17 / 16  # times the cost of the cheapest that passes, which more bits may take
_PATIENCE = 9  # searches, after which no other price is tried: a fault so rare could be missed
_MOST_ADDED = 1 / 8  # of a tolerance, to the general step's worst error
_NO_WEIGHT = Weight(1e-30, 1e-30, 1e-30)  # none at all would mean that no trial reaches the value


class _Option(NamedTuple):
    level: int  # of the quick step's price
    candidate: Candidate


class QuickSteps:
    """Each try has a higher price than any that failed, or it would only try its luck again."""

    def __init__(self, challenger: Challenger) -> None:
        self._challenger, self._failed_level, self._searches = challenger, 0, 0

    def added(self, tuning: Tuning, general: Candidate, attack: Attack) -> tuple[Candidate, Attack]:
        """`general`, with a quick step if one holds; or with a search that leaves it no room."""
        may_try = self._searches < _PATIENCE and _is_suited(general)
        if not may_try or not (search := _Search(tuning.judge, general)).may_repay():
            return general, attack
        judge, most = tuning.judge, general.verdict.shares.max() + _MOST_ADDED
        while self._searches < _PATIENCE:
            levels = [level for level in _LEVELS if level > self._failed_level]
            if not (option := search.tuned(levels)):
                break
            tried, found, holds = self._searched(judge, general, option.candidate, most)
            if holds:
                return _with_trial(judge, tried, general.verdict.trial), attack
            self._failed_level = option.level
            for case in (learnt := lessons(judge, tried, found, most)):
                general = _with_trial(judge, general, Trial.of(_outcome(judge, general, case)))
            if not has_room(general):
                return general, found
            tuning.add(learnt)
        return general, attack

    def _searched(
        self, judge: Judge, general: Candidate, option: Candidate, most: float
    ) -> tuple[Candidate, Attack, bool]:
        """The last search, and whether all found that the option is about as good as `general`."""
        first = self._challenger.attacked(judge, option)
        for tried, found in itertools.chain([first], self._challenger.further(judge, first[0])):
            hard = (x.case for x in found.hardest if x.share > most)
            pairs = ([_outcome(judge, of, x).share for of in (tried, general)] for x in hard)
            self._searches += 1
            if not has_room(tried) or any(ours > theirs + _MOST_ADDED for ours, theirs in pairs):
                return tried, found, False
        return tried, found, True


def _lasts_as_long(judge: Judge, quick: Candidate, general: Candidate) -> bool:
    """Whether any drift leaves its errors within the tolerances for about as many steps.

    Both verdicts have to be on the same data, since more of them always show a faster drift.
    """

    def steps(candidate: Candidate) -> float:
        times = (x.holds_for for x in accuracy_of(judge, judge.goals, candidate).values())
        return float(np.nanmin(np.hstack([PROMISED_STEPS, *(x for x in times if x is not None)])))

    return DRIFT_SPREAD * steps(quick) >= steps(general)


def _outcome(judge: Judge, candidate: Candidate, case: Case) -> Outcome:
    return judge.referee.judge(judge.runner(candidate.lowered), case, usual=0)


def _with_trial(judge: Judge, tried: Candidate, trial: Trial | None) -> Candidate:
    assert trial is not None
    return dataclasses.replace(tried, verdict=judge.joined(tried.lowered, tried.verdict, trial))


def _is_suited(general: Candidate) -> bool:
    """A proof is of one step. A step can be given up only while it has set no state."""
    spec, program, lowered = general.study.spec, general.study.program, general.lowered
    is_measured = np.isnan(general.verdict.proved).all() and not spec.enclosures
    stores = {node for node in program.nodes() if node.sets_a_state}
    has_buffer = any(state.length for state in program.variables(Role.STATE))
    sets_last = stores <= set(program.body) and not has_buffer
    is_dear = any(node.kind is Kind.SCALED or node.is_wide for node in lowered.program.nodes())
    is_wanted = spec.quick_step and has_room(general) and not lowered.settled
    return bool(is_wanted and is_measured and stores and sets_last and is_dear)


class _Search:
    def __init__(self, judge: Judge, general: Candidate) -> None:
        self._judge, self._general = judge, general
        self._steps = UsualSteps(general.study)
        self._study = general.study.confined(self._steps.counted)

    def _lowered(self, weights: Mapping[Key, Weight], level: int) -> Lowered | None:
        """None unless it saves enough."""
        general, plan, seen = self._general.lowered, self._general.plan, self._steps.seen
        guide = dataclasses.replace(
            plan.guide, weights=weights, seen=seen, shrinking=frozenset(), rare_arms={}
        )
        plan = quick_plan(dataclasses.replace(plan, guide=guide), self._judge.target, 2.0**level)
        both = lower_quick(self._study.spec, plan, general, self._steps.usual)
        return both if both.cost <= _MOST_COST * general.cost and self._fits(both) else None

    def _fits(self, both: Lowered) -> bool:
        chip, parts = self._judge.target, (both.shipped, *both.shipped.entries.values())
        work = sum(both.costs.of(node) for part in parts for node, _ in repeats(part.body))
        return not chip.memory or chip.flash_per_cost * work <= _MOST_FLASH * chip.memory[0]

    def may_repay(self) -> bool:
        """Whether it would if no error mattered, which is far quicker to find out."""
        return bool(self._lowered(dict.fromkeys(self._steps.seen, _NO_WEIGHT), 0))

    def _options(self, levels: Sequence[int]) -> Iterator[tuple[int, Lowered]]:
        weights = self._study.weights(self._judge.goals)
        for level in levels:
            if not (lowered := self._lowered(weights, level)):
                return
            yield level, lowered

    def tuned(self, levels: Sequence[int]) -> _Option | None:
        """About the cheapest that adds little to any error on the tuning data."""
        judge, options = self._judge, self._options(levels)
        known = judge.verdict(self._general.lowered, thorough=True)
        general = dataclasses.replace(self._general, verdict=known)
        most = known.shares + _MOST_ADDED

        def passing(level: int, lowered: Lowered) -> _Option | None:
            verdict = judge.verdict(lowered, thorough=False)
            tried = dataclasses.replace(self._general, lowered=lowered, verdict=verdict)
            if not has_room(tried) or (verdict.shares > most).any():
                return None
            return _Option(level, tried) if _lasts_as_long(judge, tried, general) else None

        cheapest = next(filter(None, itertools.starmap(passing, options)), None)
        limit = _FOR_MARGIN * cheapest.candidate.lowered.cost if cheapest else 0
        dearer = list(itertools.takewhile(lambda option: option[1].cost <= limit, options))
        return (passing(*dearer[-1]) if dearer else None) or cheapest
