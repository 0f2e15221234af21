"""Tell drift from an error that is still settling, which looks the same until its input goes on."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from qsmith.compiler.analysis.integrators import PROMISED_STEPS
from qsmith.compiler.formats.judge import Candidate, Judge
from qsmith.compiler.formats.trial import Case, Outcome

Run = Callable[[Case], Outcome]

_LONGER = 8  # times the recording


def confirming_drift(run: Run, judge: Judge, best: Candidate) -> Run:
    """The same, but a rate that would shorten the header's time is tried on a longer recording."""
    if not judge.written.data.memory.lasting_outputs:
        return run
    known = best.verdict.trial.drift if best.verdict.trial else 0.0
    striking = np.maximum(2 * known, judge.goals.flat("tightest") / PROMISED_STEPS)
    striking[judge.goals.flat("relative") > 0] = np.inf  # those set no time

    def confirmed(case: Case) -> Outcome:
        outcome = run(case)
        grew = outcome.drift > striking
        return with_later_drift(run, outcome, grew) if grew.any() else outcome

    return confirmed


def with_later_drift(run: Run, outcome: Outcome, grew: NDArray[np.bool_]) -> Outcome:
    """The first rates stand, unless all the elements that `grew` are seen to level off."""
    data = outcome.case.data
    longer = run(Case(data.repeated(_LONGER * data.steps), is_steady=True))
    is_judged = (longer.drift[grew] > 0).all() and longer.share <= 1
    levels_off = is_judged and (_LONGER * longer.drift <= 2 * outcome.drift)[grew].all()
    return dataclasses.replace(outcome, drift=longer.drift) if levels_off else outcome
