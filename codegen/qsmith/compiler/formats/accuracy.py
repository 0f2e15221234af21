"""What is known of each output's error under the chosen formats, and for how long that holds."""

from __future__ import annotations

import numpy as np

from qsmith.compiler.analysis.criteria import Accuracy
from qsmith.compiler.formats.goals import Goals
from qsmith.compiler.formats.judge import Candidate, Judge
from qsmith.language.signal import Floats

DRIFT_SPREAD = 4  # by which drift on other inputs may be faster than on those that measure it


def accuracy_of(judge: Judge, goals: Goals, chosen: Candidate) -> dict[str, Accuracy]:
    memory, verdict, trial = judge.written.data.memory, chosen.verdict, chosen.verdict.trial
    unknown = verdict.proved * np.nan
    measured, drift = (trial.measured, trial.drift) if trial else (unknown, unknown)
    totals = [total.state for total in chosen.study.scales.integrators]
    named = {(total.name, total.element) for total in totals}
    others = [v for v in memory.lasting_states if (v.name, v.element) not in named]
    follows = [judge.following(x) for x in (totals, chosen.lowered.drifting, others)]
    holds = _durations(goals, measured, drift, follows[2] > 0)
    proved, worst, rates, steps, adds, rounds, wanders = map(
        goals.by_output, (verdict.proved, measured, drift, holds, *follows)
    )
    accuracy = {}
    for name, criterion in goals.criteria.items():
        is_exact = bool(adds[name].any() and not rounds[name].any() and not wanders[name].any())
        drifts = (name in memory.lasting_outputs and not is_exact) or rounds[name].any()
        rate, holds_for = (rates[name], steps[name]) if trial and drifts else (None, None)
        accuracy[name] = Accuracy(criterion, proved[name], worst[name], rate, holds_for, is_exact)
    return accuracy


def _durations(goals: Goals, measured: Floats, drift: Floats, wanders: np.ndarray) -> Floats:
    """The steps for which each element's drift stays within the room that its tolerance leaves.

    Feedback passes what nothing corrects from one element to the next, as a turn does a heading's
    error, at a rate that depends on the inputs. So all that follow such a state get one, shorter,
    time. It comes from those whose tolerance is one number, and is NaN if there are none.
    """
    room = (goals.flat("tightest") - measured).clip(0)
    own = np.divide(room, drift, out=np.full(len(room), np.inf), where=drift > 0)
    telling = own[wanders & (goals.flat("relative") == 0) & np.isinf(goals.flat("lasts"))]
    shared = telling.min() / DRIFT_SPREAD if len(telling) else np.nan
    return np.asarray(np.where(wanders, shared, own))
