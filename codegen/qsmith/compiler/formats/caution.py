"""Dearer formats than the tuning data ask for, where a far longer search would break those.

Where feedback magnifies roundings, a value that mattered on none of the tuning data may matter on
the next recording. The last few instructions that were saved are its bits.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator

from qsmith.compiler.analysis.dependence import is_nonlinear
from qsmith.compiler.formats.judge import Candidate, Judge
from qsmith.compiler.formats.search import HIGHEST_LEVEL, Search
from qsmith.compiler.lowering.longs import with_long_states
from qsmith.compiler.lowering.plan import Policy

_CAUTIOUS_RISES = (2, 4, 6)  # levels; errors fall in jumps, as one product after another widens
_RIVAL_RISES = (6, 12)  # under another policy, which has to buy some wide formats to do better
_RISES_BESIDE_LONG = (12, 9, 6, 3)  # if the highest price is too dear
_MOST_FOR_CAUTION = 1.5  # times the cost of formats that no input has broken
_CHEAP_RISES, _CHEAP = (12, 9, 6), 1.3  # levels, if they come to under this times the cost
_WORTH_CAUTION = 2  # times the least forecast, if none is within the tolerance


def with_margin(judge: Judge, best: Candidate, has_seen_a_tail: bool) -> Candidate:
    """It `has_seen_a_tail` if an earlier search's forecast was beyond the tolerance."""
    if (has_seen_a_tail or best.verdict.forecast > 1) and not best.is_frail:
        best = _with_cheap_bits(judge, best)
    is_frail = best.is_frail and best.level < HIGHEST_LEVEL
    if best.verdict.forecast <= 1 and not is_frail:
        return best
    options = []
    for search, level in _searches(judge, best):
        if found := search.passing_at(level):
            if found.verdict.forecast <= 1:
                return found
            options.append(found)
    options = options if is_frail and options else [best, *options]
    enough = _WORTH_CAUTION * min(option.verdict.forecast for option in options)
    return next(option for option in options if option.verdict.forecast <= enough)


def _with_cheap_bits(judge: Judge, best: Candidate) -> Candidate:
    """On its way to chaos a loop magnifies any rounding, and no tuning data can show which."""
    is_near_chaos = any(case.is_near_chaos for case in best.study.data.cases)
    if best.plan.policy.has_spare_bits or not (is_near_chaos and is_nonlinear(best.study.program)):
        return best
    policy = dataclasses.replace(best.plan.policy, has_spare_bits=True)
    plan = dataclasses.replace(best.plan, policy=policy)
    search = Search(best.realisation, best.study, plan, judge, _CHEAP * best.lowered.cost)
    levels = (best.level + rise for rise in _CHEAP_RISES if best.level + rise <= HIGHEST_LEVEL)
    return next(filter(None, map(search.passing_at, levels)), best)


def _searches(judge: Judge, best: Candidate) -> Iterator[tuple[Search, float]]:
    """With the level of the price for each, the likeliest to be of use first."""
    own, limit = best.plan.policy, _MOST_FOR_CAUTION * best.lowered.cost

    def dearer(policy: Policy, rises: Iterable[float]) -> Iterator[tuple[Search, float]]:
        plan = dataclasses.replace(best.plan, policy=policy)
        for rise in rises:
            if best.level + rise <= HIGHEST_LEVEL:
                yield Search(best.realisation, best.study, plan, judge, limit), best.level + rise

    def widest_beside(policy: Policy, premium: float = 1.0) -> Iterator[tuple[Search, float]]:
        """Its long values, and as many bits for all others as can be afforded."""
        for rise in (HIGHEST_LEVEL - best.level, *_RISES_BESIDE_LONG):
            same = dataclasses.replace(policy, long_premium=policy.long_premium * premium / 2**rise)
            for search, level in dearer(same, [rise]):
                if search.is_cheaper_at(level):
                    yield search, level
                    return

    for rise in (0, *_CAUTIOUS_RISES) if best.lowered.has_long else ():
        yield from widest_beside(own, 2**rise)
    yield from dearer(own, _CAUTIOUS_RISES)
    if own.prefers_exponents and not best.lowered.has_long:  # a mantissa has 31 bits at any price
        if policy := with_long_states(best.plan):
            yield from widest_beside(policy)
        yield from dearer(dataclasses.replace(own, prefers_exponents=False), _RIVAL_RISES)
