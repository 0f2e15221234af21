"""Bound the error of a spec's states, for ever, from a bound on what one step does to it.

With δ the C's states less the reference's, a step gives δ' = J·δ + e. Here e is the C's error on
its own states, as if they were inputs, and J is a slope of the reference. An induction closes it:
δ is assumed to be within a slack, over which J is enclosed, and is then shown to stay within that.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from qsmith.compiler.analysis.error_bounds import LinearView
from qsmith.compiler.analysis.forms import Cell
from qsmith.compiler.analysis.guide import coarse
from qsmith.compiler.analysis.integrators import PROMISED_STEPS
from qsmith.compiler.analysis.response import Response, slow_loops
from qsmith.compiler.ir.intervals import EVERYTHING
from qsmith.compiler.ir.program import Kind, Op, Program, Variable
from qsmith.compiler.proofs.boxes import Box, Limit, Outcome, refined, sizes
from qsmith.compiler.proofs.curves import EXP2
from qsmith.compiler.proofs.pairing import Pairing
from qsmith.compiler.proofs.slopes import moving, slopes
from qsmith.compiler.proofs.spans import UNKNOWN, ZERO, Span
from qsmith.compiler.proofs.step import Step
from qsmith.compiler.proofs.straight import stopped_at
from qsmith.language.signal import Floats

SLACK = 2.0**-6  # of a state's size: the most that its error may be
MOST_GUESSES = 6  # at the slack
ROOM = 1.0625  # of each guess, over what the last one came to
MARGIN = 1 + 2.0**-16  # covers sums of positive terms, and derived ranges, in float64
_ABOVE_LOG2_E = 1.4427


class StateBounds(NamedTuple):
    ranges: Box  # of the reference's states
    errors: Mapping[Cell, float | str]  # a bound, or why there is none
    drifting: frozenset[Cell]  # whose bounds hold only for PROMISED_STEPS
    outputs: Mapping[Cell, Outcome]  # by their slopes. It holds only where the states' bounds do
    is_hopeful: bool = False  # a bound that failed held with no slack, so less error may do


def with_exact_states(step: Step, jumping: Collection[Variable] = ()) -> Step:
    """By induction: those that are the same whole number at first, and that a step keeps so."""
    exact = {
        v
        for v in step.states
        if step.held[v[0]].kind is not Kind.SCALED
        and float(step.held[v[0]].unit).is_integer()
        and step.first_error(v).size == 0
        and step.held[v[0]] not in jumping
    }
    while exact:
        tried = dataclasses.replace(step, exact=exact)
        errors = Pairing(tried).errors(
            {**step.inputs, **{v: step.capacity(v) for v in step.states}}, {}
        )
        kept = {v for v in exact if v in errors and errors[v].size == 0}
        kept = {v for v in kept if step.sources(v) <= kept | step.inputs.keys()}
        if kept == exact:
            return tried
        exact = kept
    return step


def state_ranges(step: Step, view: LinearView) -> dict[Cell, Span]:
    """Where the reference's states are, while they are within their slack of the C's."""
    found = {}
    for v in step.states:
        held = step.capacity(v)
        known = Span.around(*view.ranges.get(v[0], EVERYTHING), MARGIN - 1)
        known = known.meet(_clamped(view.program, v))
        found[v] = (
            held if v in step.exact else known.meet(held + Span.within(2 * SLACK * held.size))
        )
    return found


def _clamped(program: Program, state: Cell) -> Span:
    """The hull of its first value and of the constant limits that its stores have."""
    span = Span.of(state[0].initial[state[1]])
    for node in program.nodes():
        if node.op is Op.STORE and node.target is state[0]:
            ends = node.args[0].args[1:] if node.args[0].op is Op.LIMIT else ()
            if not ends or any(end.op is not Op.CONST for end in ends):
                return UNKNOWN
            span = span.hull(Span(ends[0].number, ends[1].number))
    return span


def with_slack(step: Step, ranges: Box) -> Box:
    """Where the C's states are."""
    return {v: (x + Span.within(SLACK * x.size)).meet(step.capacity(v)) for v, x in ranges.items()}


class OneStep:
    """J and e on boxes of the C's states, each as an array of [result, ..., box]."""

    def __init__(self, step: Step, states: Sequence[Cell], results: Sequence[Cell]) -> None:
        self.step, self.states, self.results = step, states, results
        self.pairing = Pairing(step, moving(step, states))

    def errors(self, box: Box) -> Floats:
        errors, blank = self.pairing.errors(box, {}), _blank(box)
        return np.array(
            [(sizes(errors[v]) if v in errors else np.inf) + blank for v in self.results]
        )

    def slopes(self, box: Box, slack: Floats) -> tuple[Span, Floats]:
        """J, and what the reference's own rounding adds to e."""
        wider = {v: box[v] + Span.within(x) for v, x in zip(self.states, slack, strict=True)}
        found = slopes(self.step, {**box, **wider}, self.states)
        blank = _blank(box)
        rows = Span(
            np.array([found[v].lo + blank for v in self.results]),
            np.array([found[v].hi + blank for v in self.results]),
        )
        return Span(rows.lo[:, :-1], rows.hi[:, :-1]), sizes(rows)[:, -1]

    def output_bounds(
        self, limits: Mapping[Cell, Limit], slope: Span, error: Floats, bounds: Floats
    ) -> dict[Cell, Outcome]:
        """From J and e on the last boxes, and the states' `bounds` on each."""
        outcomes: dict[Cell, Outcome] = {}
        for v, limit in limits.items():
            row = self.results.index(v)
            total = (error[row] + _carried(sizes(slope)[row], bounds)) * MARGIN
            # The reference's output is within the error of what it gives on the C's states.
            bound = limit.weighed(total, self.pairing.ideal(v) + Span.within(total)).max()
            stop = self.pairing.stops.get(v)
            outcomes[v] = stopped_at(stop) if stop else coarse(float(bound))
        return outcomes

    def why_not(self, state: Cell) -> str:
        stop = self.pairing.stops.get(state) or self.pairing.unpaired.get(state)
        if stop:
            return stopped_at(stop)
        source = self.step.results[state].source
        return f"{stopped_at(source)}, where the error of {state[0].name} may grow"


def _carried(gains: Floats, bounds: Floats) -> Floats:
    """The sum over the states, which are the last axis but one. Zero times infinity is zero."""
    return np.asarray(np.where((gains > 0) & (bounds > 0), gains * bounds, 0).sum(-2))


def _blank(box: Box) -> Floats:
    return np.zeros(max(np.size(x.lo) for x in box.values()))


def state_bounds(
    step: Step, view: LinearView, wanted: Sequence[Cell], limits: Mapping[Cell, Limit]
) -> StateBounds:
    """For the states in `wanted`, which are not exact, and include all such behind them."""
    ranges = state_ranges(step, view)
    if not wanted:
        return StateBounds(ranges, {}, frozenset(), {})
    drifting = _narrow(step, ranges, wanted)
    one, groups = OneStep(step, wanted, [*wanted, *limits]), loops(step, wanted)
    is_alone = np.array([[i] in groups for i in range(len(wanted))])[:, None]
    most, slack = np.array([SLACK * ranges[v].size for v in wanted]), np.zeros(len(wanted))

    def lasting(box: Box) -> list[Any]:
        """What each state's own roundings come to, which is what splitting can lessen."""
        slope, rounding = one.slopes(box, slack)
        keeps = np.where(is_alone, np.einsum("iib->ib", sizes(slope)[: len(wanted)]), 0)
        total = (one.errors(box) + rounding)[: len(wanted)] / np.maximum(
            1 - keeps, 1 / PROMISED_STEPS
        )
        return list(np.where(keeps > MARGIN, np.inf, total))

    boxes: Box = {**step.inputs, **with_slack(step, ranges)}
    is_coarse, is_hopeful = True, False
    first, estimate = np.array([step.first_error(v).size for v in wanted]), most * 0
    for guess in range(MOST_GUESSES):
        if is_coarse:
            boxes, _ = refined(step, lasting, boxes, most, 0.0)
            own, is_coarse = one.errors(boxes), False
        slope, rounding = one.slopes(boxes, slack)
        found, drifts = _accumulated(slope, own + rounding, first, groups)
        is_small = np.isfinite(found) & (found <= most)
        holds = is_small & (found <= slack)
        is_hopeful |= bool(is_small.all())
        if guess == 1 and (found > 2 * estimate)[estimate > 0].any():
            is_coarse, slack = True, 1.5 * estimate  # the slack has widened the slopes
        elif (holds == is_small).all():
            break
        else:
            estimate = np.where(is_small, found, 0)
            slack = estimate * ROOM
    lost = {v: one.why_not(v) for v, held in zip(wanted, holds, strict=True) if not held}
    errors: dict[Cell, float | str] = {}
    for v, bound in zip(wanted, found, strict=True):
        causes = (wanted[i] for group in groups for i in group if wanted[i] in step.sources(v))
        errors[v] = next((lost[x] for x in (*causes, v) if x in lost), float(bound))
    outputs = one.output_bounds(limits, slope, own + rounding, found[:, None])
    drifting |= {wanted[i] for i in drifts}
    return StateBounds(ranges, errors, frozenset(drifting), outputs, is_hopeful and bool(lost))


def _accumulated(
    slope: Span, error: Floats, first: Floats, groups: Sequence[list[int]]
) -> tuple[Floats, list[int]]:
    """A bound on each state's error, and the states for which it lasts only PROMISED_STEPS."""
    bounds, drifts, gains = np.zeros(len(first)), list[int](), sizes(slope)
    for group in groups:
        drive = error[group] + _carried(gains[group], bounds[:, None])
        if len(group) > 1:
            inner = Span(slope.lo[group][:, group], slope.hi[group][:, group])
            found = _by_peak_gain(inner, drive.max(1), first[group])
        else:
            found, is_timed = _by_contraction(gains[group[0], group[0]], drive[0], first[group])
            drifts += group * is_timed
        bounds[group] = np.where(np.isnan(found), np.inf, found * MARGIN)
    return bounds, drifts


def loops(step: Step, states: Sequence[Cell]) -> list[list[int]]:
    """The states that feed back on each other, each group after those that feed it."""
    behind = [step.sources(v) | {v} for v in states]
    groups: dict[frozenset[Cell], list[int]] = {}
    for i in sorted(range(len(states)), key=lambda i: len(behind[i])):
        groups.setdefault(behind[i], []).append(i)
    return list(groups.values())


def _narrow(step: Step, ranges: dict[Cell, Span], states: Sequence[Cell]) -> set[Cell]:
    """An average stays within what it averages. An integrator that cannot cross its range in
    PROMISED_STEPS gets what it can reach by then, and those are returned.
    """
    pairing, timed = Pairing(step), set()
    pairing.errors({**step.inputs, **ranges}, {})
    for v in (v for v in states if v in step.loads):
        (keeps, added), first = pairing.recurrence(v), Span.of(v[0].initial[v[1]])
        added = Span(np.min(added.lo), np.max(added.hi))  # an array, if a table gave it
        reach = first + added.hull(ZERO).times(PROMISED_STEPS)
        if 0 <= keeps < 1:
            ranges[v] = ranges[v].meet(first.hull(added.times(1 / (1 - keeps))))
        elif keeps == 1 and reach.size < ranges[v].size / 2:
            ranges[v] = ranges[v].meet(reach)
            timed.add(v)
    return timed


def _by_contraction(keeps: Floats, drive: Floats, first: Floats) -> tuple[Floats, bool]:
    """On each box, |δ'| ≤ keeps·|δ| + drive. Also whether the bound is only for PROMISED_STEPS."""
    if keeps.max() <= 1 - 1 / PROMISED_STEPS:
        return np.maximum(first, (drive / (1 - keeps)).max()), False
    growth = EXP2.value(Span.of(max(keeps.max() - 1, 0)).times(PROMISED_STEPS * _ABOVE_LOG2_E)).hi
    return (first + PROMISED_STEPS * drive.max()) * growth, True


def _by_peak_gain(slope: Span, drive: Floats, first: Floats) -> Floats:
    """The middle slopes are a linear system, and what the slopes stray by is fed back to it."""
    middle, radius = centred(Span(slope.lo.min(2), slope.hi.max(2)))
    gains = peak_gains(middle)
    if gains is None or not np.isfinite(drive).all():
        return drive + math.inf
    # The first error is an impulse, which no step's response to can pass the sum of all.
    return small_gain(gains @ radius, gains @ (drive + first))


def centred(span: Span) -> tuple[Floats, Floats]:
    middle = (span.lo + span.hi) / 2
    return middle, (span - Span(middle, middle)).size


def peak_gains(slopes: Floats) -> Floats | None:
    """The sum of the magnitudes of all powers of a matrix, unless that is not stable."""
    if not np.isfinite(slopes).all() or slow_loops(csr_array(slopes)):
        return None
    gains = Response(slopes, np.eye(len(slopes)), np.eye(len(slopes))).gains() * MARGIN
    # The bound on a response's tail is not zero, even where no path leads from a state.
    return np.where(np.isfinite(dijkstra(csr_array(abs(slopes)), unweighted=True)), gains, 0)


def small_gain(loop: Floats, free: Floats) -> Floats:
    """A bound δ with loop·δ + free ≤ δ, which is checked. It is infinite if there is none."""
    # Each is solved for in units of its own size, or a small one would be lost beside a large one.
    units = free + loop @ (free + loop @ free)
    units = np.where(units > 0, units, 1)
    scaled = np.eye(len(free)) - loop * units / units[:, None] * MARGIN**2
    if not np.isfinite(scaled).all():
        return np.full(len(free), math.inf)
    found = np.linalg.solve(scaled, free / units * MARGIN**2) * units
    holds = (found >= 0).all() and ((loop @ found + free) * MARGIN <= found).all()
    return np.asarray(found if holds else free + math.inf, float)
