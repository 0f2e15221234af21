"""Put candidates to the adversary, until it is clear whether one holds."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np

from qsmith.compiler.formats.drift import confirming_drift
from qsmith.compiler.formats.judge import Candidate, Judge
from qsmith.compiler.formats.opponent import Attack, Opponent
from qsmith.compiler.formats.trial import MEASURED_ROOM, Case

_ACCEPTED = 3 / 4  # of a tolerance, which a fresh search may find; the next may find a little more
_MOST_DOUBTS = 2  # further searches, after one that broke nothing but foretold that more would
# Of formats that are about to be accepted, once any search has shown a long tail of errors. If one
# search in five would break them, these find that out five times in six. One spec gets two lots.
_CONFIRMATIONS = 7
_MOST_JOINING = 3  # of one search's recordings


def is_within_tolerance(candidate: Candidate) -> bool:
    return not candidate.verdict.overflows and candidate.verdict.shares.max() <= 1


def has_room(tried: Candidate) -> bool:
    return is_within_tolerance(tried) and tried.verdict.strain <= MEASURED_ROOM * _ACCEPTED


def _can_magnify(judge: Judge) -> bool:
    return bool(judge.referee.exceptions.can_magnify.any())


class Challenger:
    def __init__(self, opponent: Opponent, seeds: Iterator[int]) -> None:
        self._opponent, self._seeds, self._patience = opponent, seeds, _MOST_DOUBTS
        self.has_seen_a_tail, self._confirmations = False, 2 * _CONFIRMATIONS

    def doubts(self, judge: Judge, best: Candidate, tried: Candidate) -> bool:
        """Whether formats that have held are to be chosen again, which is then counted.

        If no margin could be had before, only confirmations can tell more.
        """
        is_in_vain = best.verdict.forecast > 1 and _can_magnify(judge)
        is_doubted = self._patience > 0 and tried.verdict.forecast > 1 and not is_in_vain
        self._patience -= is_doubted
        return is_doubted

    def upheld(self, judge: Judge, best: Candidate) -> Candidate | None:
        tried, _ = self.attacked(judge, best)
        return tried if has_room(tried) else None

    def confirmed(self, judge: Judge, tried: Candidate, attack: Attack) -> tuple[Candidate, Attack]:
        """After further searches, if a long tail has been seen. The worst search comes with it."""
        attacks, further = [attack], self.further(judge, tried)
        while self.has_seen_a_tail and has_room(tried) and self._confirmations:
            if not (found := next(further, None)):
                break
            tried, attacks = found[0], [found[1], *attacks]
            self._patience, self._confirmations = 0, self._confirmations - 1
        return tried, max(attacks, key=lambda attack: attack.share)

    def further(self, judge: Judge, tried: Candidate) -> Iterator[tuple[Candidate, Attack]]:
        """The searches that follow a first one, if errors can be magnified."""
        for _ in range(_CONFIRMATIONS * _can_magnify(judge)):
            tried, attack = self.attacked(judge, tried)
            yield tried, attack

    def attacked(self, judge: Judge, best: Candidate) -> tuple[Candidate, Attack]:
        """The candidate with the results of a fresh search in its verdict, and that search."""
        runner = judge.runner(best.lowered)
        once = functools.partial(judge.referee.judge, runner, usual=best.verdict.shares.max())
        run = confirming_drift(once, judge, best)
        attack = self._opponent.attack(run, next(self._seeds))
        # While an input is held, a gain can wind up until it magnifies a rounding without end.
        holds = self._opponent.long_holds(next(self._seeds)) if judge.written.dividing else ()
        outcomes = self._opponent.judged(run, holds)
        while attack.share <= 1 and (outcome := next(outcomes, None)):
            attack.add(outcome)
        assert attack.trial is not None
        verdict = judge.joined(best.lowered, best.verdict, attack.trial)
        self.has_seen_a_tail |= verdict.forecast > 1 or best.is_frail
        return dataclasses.replace(best, verdict=verdict), attack


def lessons(judge: Judge, tried: Candidate, attack: Attack, most: float = 1.0) -> list[Case]:
    """The recordings to join the tuning data, of an attack that should have found under `most`."""
    assert attack.trial is not None
    hard = [o.case for o in attack.hardest[:_MOST_JOINING] if o.share * MEASURED_ROOM > most]
    if not hard:
        forecast = tried.verdict.forecasts
        doubted = np.argsort(-forecast, kind="stable")[: (forecast > 1).sum()].tolist()
        worst = (attack.worst_for[i] for i in doubted if i in attack.worst_for)
        hard = list(dict.fromkeys(worst))[:_MOST_JOINING]
    drifts = judge.drift_shares(tried.lowered, attack.trial)[1].max() * MEASURED_ROOM > 1
    return [*hard, attack.drifting.case] if attack.drifting and drifts else hard
