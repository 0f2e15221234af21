"""Put candidates to the adversary, until it is clear whether one holds."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator

from qsmith.compiler.formats.judge import Candidate, Judge
from qsmith.compiler.formats.opponent import Attack, Opponent
from qsmith.compiler.formats.trial import MEASURED_ROOM, Case

_ACCEPTED = 3 / 4  # of a tolerance, which a fresh search may find; the next may find a little more
_MOST_REPEATS = 2  # of a search that finds nothing, before that is believed
_MOST_JOINING = 3  # of one search's recordings


def is_within_tolerance(candidate: Candidate) -> bool:
    return not candidate.verdict.overflows and candidate.verdict.shares.max() <= 1


def has_room(tried: Candidate) -> bool:
    return is_within_tolerance(tried) and tried.verdict.strain <= MEASURED_ROOM * _ACCEPTED


class Challenger:
    def __init__(self, opponent: Opponent, seeds: Iterator[int]) -> None:
        self._opponent, self._seeds = opponent, seeds
        self.upsets = 0  # candidates that passed on the tuning data, and had no room on fresh data

    def attacked(self, judge: Judge, best: Candidate) -> tuple[Candidate, Attack]:
        """The candidate with the results of fresh searches in its verdict, and the last search."""
        tried, attack = self._searched(judge, best)
        # Where a gain can wind up, and several choices were upset, one clean search may be luck.
        for _ in range(min(self.upsets - 1, _MOST_REPEATS) if judge.written.dividing else 0):
            if attack.is_exhaustive or not has_room(tried):
                break
            tried, attack = self._searched(judge, tried)
        self.upsets += best.passes and not has_room(tried)
        return tried, attack

    def upheld(self, judge: Judge, best: Candidate) -> Candidate | None:
        tried, _ = self.attacked(judge, best)
        return tried if has_room(tried) else None

    def _searched(self, judge: Judge, best: Candidate) -> tuple[Candidate, Attack]:
        run = functools.partial(judge.referee.judge, judge.runner(best.lowered))
        attack = self._opponent.attack(run, next(self._seeds))
        # While an input is held, a gain can wind up until it magnifies a rounding without end.
        for case in self._opponent.long_holds(next(self._seeds)) if judge.written.dividing else ():
            if attack.share > 1:
                break
            attack.add(run(case))
        assert attack.trial is not None
        verdict = judge.joined(best.lowered, best.verdict, attack.trial)
        return dataclasses.replace(best, verdict=verdict), attack


def lessons(judge: Judge, tried: Candidate, attack: Attack) -> list[Case]:
    """The recordings of an attack that are to join the tuning data."""
    assert attack.trial is not None
    hard = [o.case for o in attack.hardest[:_MOST_JOINING] if o.share * MEASURED_ROOM > 1]
    drifts = judge.drift_shares(tried.lowered, attack.trial)[1].max() * MEASURED_ROOM > 1
    return [*hard, attack.drifting.case] if attack.drifting and drifts else hard
