"""Bound a filter whose gains vary with time, but not with the data, as a Kalman filter's do.

The C's states that no input moves are run exactly, until they repeat. Each step until then is a
box of its own, so δ' = J·δ + e has a J and an e for each step, and one more for all that follow.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from qsmith.compiler.analysis.error_bounds import LinearView
from qsmith.compiler.analysis.forms import Cell
from qsmith.compiler.analysis.ranges import is_finite
from qsmith.compiler.ir.copying import store
from qsmith.compiler.ir.interpreter import Interpreter
from qsmith.compiler.ir.intervals import EVERYTHING
from qsmith.compiler.ir.program import Kind, Number, Program, Role
from qsmith.compiler.ir.rewrite import without_dead_code
from qsmith.compiler.lowering.lower import Lowered
from qsmith.compiler.passes.folding import Folder
from qsmith.compiler.passes.settled_path import settled_test
from qsmith.compiler.proofs.boxes import Box, Limit, Outcome, sizes
from qsmith.compiler.proofs.reference import Enclosure
from qsmith.compiler.proofs.spans import ZERO, Span
from qsmith.compiler.proofs.states import (
    MARGIN,
    MOST_GUESSES,
    ROOM,
    SLACK,
    OneStep,
    centred,
    peak_gains,
    state_ranges,
    with_slack,
)
from qsmith.compiler.proofs.step import Step, cell
from qsmith.compiler.proofs.straight import Stopped
from qsmith.language.signal import Floats

_MOST_COLUMNS = 8192  # steps times states. The work goes as the square of this
_MOST_INTERPRETED = 100_000  # statements
_LEFT_OVER = 1 / 16  # of a bound: once the early steps' errors have died down to this, it is added
_LONGEST_DECAY = 1 << 14  # steps


class Schedule(NamedTuple):
    """The C's undriven states on each step. After the last comes the one at `repeats` again."""

    values: Mapping[Cell, Floats]  # each rounded to float64
    repeats: int


def scheduled(step: Step, lowered: Lowered, wanted: Sequence[Cell]) -> Schedule | None:
    """None where the states are better taken on their whole ranges."""
    undriven = [v for v in step.states if step.sources(v).isdisjoint(step.inputs)]
    undriven = [v for v in undriven if not v[0].length]
    needs = [v for v in undriven if v in wanted or step.held[v[0]] in lowered.settled]
    states = [v for v in undriven if v in needs or any(v in step.sources(x) for x in needs)]
    held = [step.held[v] for v, _ in states]
    is_known = lowered.settled.keys() <= set(held)
    is_known &= all(step.sources(v) <= set(states) for v in states)
    if states and is_known and (found := _run(step, lowered, states, len(wanted) or 1)):
        return found
    if lowered.settled:
        raise Stopped("its gains take too long to settle for a proof")
    return None


def _run(step: Step, lowered: Lowered, states: Sequence[Cell], width: int) -> Schedule | None:
    """From when the short step applies, the C works as if the states had their settled values."""
    held, program = [step.held[v] for v, _ in states], lowered.program
    has_settled = dataclasses.replace(held[0], role=Role.OUTPUT, kind=Kind.BOOL, initial=(False,))
    test = settled_test(lowered.settled, held[0].source) if lowered.settled else ()
    test += (store(has_settled, test[-1], None, test[-1].source),) if test else ()
    tester, runner = (
        Interpreter(without_dead_code(Folder(Program(body, ()), {}, {}, False).whole(), results))
        for body, results in ((test, [has_settled]), (program.body, held))
    )
    memory = runner.memory = tester.memory = {v: list(v.initial) for v in (*held, has_settled)} | {
        **runner.memory
    }
    # The reference does not depend on an input that can have only one value, but the C reads it.
    read = [cell(n) for n in runner.program.nodes() if n.variable and n.target.role is Role.INPUT]
    for port, i in read:
        signal = lowered.inputs[port.name]
        if port.kind is Kind.BOOL or signal.count_lo.flat[i] != signal.count_hi.flat[i]:
            return None
        memory[port] = signal.count_lo.astype(int).ravel().tolist()
    steps: dict[tuple[Number, ...], int] = {}
    work = 1 + runner.program.operations + tester.program.operations
    for now in range(min(_MOST_COLUMNS // width, _MOST_INTERPRETED // work)):
        if not memory[has_settled][0]:
            tester.step({})
        if memory[has_settled][0]:
            memory.update({v: list(point.values) for v, point in lowered.settled.items()})
        if (row := (*(memory[v][0] for v in held), memory[has_settled][0])) in steps:
            columns = zip(states, zip(*steps, strict=True), strict=False)
            values = {v: np.array([float(step.worth(v, x)) for x in xs]) for v, xs in columns}
            return Schedule(values, steps[row])
        steps[row] = now
        runner.step({})
    return None


def by_schedule(
    step: Step,
    view: LinearView,
    schedule: Schedule,
    states: Sequence[Cell],
    limits: Mapping[Cell, Limit],
) -> dict[Cell, Outcome]:
    """`states` are all those behind the outputs that are not exact."""
    ranges, count = state_ranges(step, view), len(states)
    known = {v: Span.around(x, x) for v, x in schedule.values.items()}
    known |= {v: x.whole() for v, x in known.items() if v in step.exact}
    box = {**step.inputs, **with_slack(step, ranges), **known}
    driven = [v for v in states if v not in known]
    if not all(is_finite(view.ranges.get(v[0], EVERYTHING)) for v in driven):
        box |= _reached(OneStep(step, driven, driven), box, schedule.repeats)
    one = OneStep(step, states, [*states, *limits])
    own, steps = one.errors(box), len(next(iter(schedule.values.values())))
    after = np.append(np.arange(1, steps), schedule.repeats)
    for i, v in enumerate(states):
        if v in known:
            own[i] = sizes(Span(known[v].lo[after], known[v].hi[after]) - one.pairing.ideal(v))
        elif not np.isfinite(own[i]).all():
            raise Stopped(one.why_not(v))
    first = np.array([step.first_error(v).size for v in states])
    for i, v in enumerate(states):
        if v in known:  # it may have settled from the start
            first[i] = sizes(Span(known[v].lo[0], known[v].hi[0]) - Span.of(v[0].initial[0]))
    most = np.array([np.inf if v in known else SLACK * ranges[v].size for v in states])
    slack, rows = np.zeros((count, steps)), np.minimum(np.arange(steps), schedule.repeats)
    for _ in range(MOST_GUESSES):
        slope, rounding = one.slopes(box, slack)
        error = own + rounding
        inner = Span(slope.lo[:count], slope.hi[:count])
        found = _propagated(inner, error[:count], slack, first, schedule.repeats)[:, rows] * MARGIN
        is_lost = ~(np.isfinite(found) & (found <= most[:, None])).all(1)
        if is_lost.any() or (found <= slack).all():
            break
        slack = found * ROOM
    if (is_lost := is_lost | (found > slack).any(1)).any():
        raise Stopped(one.why_not(states[int(is_lost.argmax())]))
    return one.output_bounds(limits, slope, error, found)


def _reached(one: OneStep, box: Box, repeats: int) -> Box:
    """Narrower ranges for the C's driven states, as errors from states of zero. Or else none."""
    step, states = one.step, one.states
    box = {**box, **{v: box[v].hull(ZERO) for v in states}}
    rest = Enclosure(step, {**box, **dict.fromkeys(states, ZERO)})
    slope, rounding = one.slopes(box, np.zeros(len(states)))
    drive = np.array(
        [sizes(rest[step.results[v]]) + x for v, x in zip(states, rounding, strict=True)]
    )
    first = np.array([abs(float(step.worth((v, i), step.held[v].initial[i]))) for v, i in states])
    widest = np.array([box[v].size for v in states])[:, None] + 0 * drive
    guess = _propagated(slope, drive, widest, first, repeats).max(1) * ROOM
    narrow = {v: box[v].meet(Span.within(x)) for v, x in zip(states, guess, strict=True)}
    drive += one.errors({**box, **narrow})
    holds = (_propagated(slope, drive, widest, first, repeats).max(1) * MARGIN <= guess).all()
    return narrow if holds else {}


def _propagated(slope: Span, error: Floats, slack: Floats, first: Floats, repeats: int) -> Floats:
    """|δ| on each step up to `repeats`, and then on all others: each error times its response.

    The middle slopes are a linear system. What they stray by, times the slack, is one more error.
    """
    early, late = np.s_[..., :repeats], np.s_[..., repeats:]
    ends = (
        np.concatenate([end[early], extreme(end[late], axis=-1, keepdims=True)], axis=-1)
        for end, extreme in ((slope.lo, np.min), (slope.hi, np.max))
    )
    middle, radius = centred(Span(*ends))
    drive = np.column_stack([error[early], error[late].max(1)])
    drive += np.einsum("ijk,jk->ik", radius, slack[:, : repeats + 1])
    found, steady = np.full(drive.shape, np.inf), middle[..., -1]
    if not np.isfinite(drive).all() or (gains := peak_gains(steady)) is None:
        return found
    responses = np.diag(first)  # a column for each error so far
    for now in range(repeats):
        found[:, now] = abs(responses).sum(1)
        responses = np.hstack([middle[..., now] @ responses, np.diag(drive[:, now])])
    lasting, newest = gains @ drive[:, -1], np.diag(drive[:, -1])
    added = peak = np.zeros(len(first))
    for age in itertools.count():
        left = abs(responses).sum(1)
        peak = np.maximum(peak, left + added)
        if age == _LONGEST_DECAY or (gains @ left <= _LEFT_OVER * np.maximum(peak, lasting)).all():
            break
        added, newest, responses = added + abs(newest).sum(1), steady @ newest, steady @ responses
    found[:, -1] = np.maximum(peak, lasting + gains @ left)
    return found
