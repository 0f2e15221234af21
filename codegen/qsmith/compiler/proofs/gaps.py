"""Bound the error of a spec through gaps in its inputs, of the length that it states.

Each way for inputs to be absent is a step of its own, with its own δ' = J·δ + e. Gaps may take the
states anywhere, so J and e are enclosed over all that the C's states can hold, and a step
that would leave those ranges is excluded by the proof's conditions.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from qsmith.compiler.analysis.error_bounds import ALL_PRESENT, LinearView
from qsmith.compiler.analysis.feedback import effects, reached
from qsmith.compiler.analysis.forms import Cell
from qsmith.compiler.ir.program import Kind, Op, Program, Role
from qsmith.compiler.lowering.lower import Lowered
from qsmith.compiler.proofs.boxes import Box, Limit, Outcome, output_bounds, rank, refined, sizes
from qsmith.compiler.proofs.reference import Enclosure
from qsmith.compiler.proofs.spans import Span
from qsmith.compiler.proofs.states import MARGIN, SLACK, OneStep, with_exact_states
from qsmith.compiler.proofs.step import DECLARED, Step, absences
from qsmith.compiler.proofs.straight import Stopped
from qsmith.compiler.proofs.switching import through_gaps, through_one_gap
from qsmith.language.flags import Flag
from qsmith.language.gaps import Gaps
from qsmith.language.signal import Floats


def behind_gaps(program: Program) -> set[object]:
    """All that depends on whether an input is present."""
    bits = (v for v in program.variables(Role.INPUT) if v.kind is Kind.BOOL)
    tests = (node for node in program.nodes() if node.op is Op.PRESENT)
    return set(reached(effects(program), {*bits, *tests}))


def conditions_of(view: LinearView, lowered: Lowered, gaps: Gaps | None) -> tuple[str, ...]:
    """What the proofs assume, for the header."""
    if not gaps:
        return view.conditions
    may_overflow = any(node.flag & Flag.OVERFLOW for node in lowered.program.nodes())
    others = (condition for condition in view.conditions if condition != ALL_PRESENT)
    return *gaps.conditions, *others, *["no step raises OVERFLOW"] * may_overflow


def gap_bounds(
    view: LinearView, lowered: Lowered, limits: Mapping[Cell, Limit], gaps: Gaps
) -> dict[Cell, Outcome]:
    """Outputs that follow from other states are bounded apart, so that each may fail alone."""
    if lowered.settled:
        raise Stopped("its gains change with the gaps")
    if not (ways := absences(lowered.inputs)):
        raise Stopped("its inputs can be absent in too many ways for a proof through gaps")
    steps = _with_exact_states(
        [Step.of(view.program, lowered, way, DECLARED | Flag.OVERFLOW) for way in ways]
    )
    groups: dict[tuple[Cell, ...], dict[Cell, Limit]] = {}
    for v, limit in limits.items():
        groups.setdefault(_inexact_sources(steps, v), {})[v] = limit
    outcomes: dict[Cell, Outcome] = {}
    shared_by = 0 if view.is_complete else len(steps) * len(groups)  # halving helps no sum
    for states, group in groups.items():
        try:
            outcomes |= _bounds(steps, states, group, gaps, shared_by)
        except Stopped as stop:
            outcomes |= dict.fromkeys(group, str(stop))
    return outcomes


def _with_exact_states(steps: Sequence[Step]) -> list[Step]:
    """Those that stay exact whichever inputs are absent."""
    exact = set(steps[0].states)
    while True:
        others = [steps[0].held[v] for v, i in steps[0].states if (v, i) not in exact]
        found = [with_exact_states(step, others) for step in steps]
        if all(set(step.exact) == set(found[0].exact) for step in found):
            return found
        exact = exact.intersection(*(step.exact for step in found))


def _inexact_sources(steps: Sequence[Step], output: Cell) -> tuple[Cell, ...]:
    found = {output}
    while new := {
        s for v in found for step in steps for s in step.sources(v) if s in step.results
    }.difference(found):
        found |= new
    return tuple(v for v in steps[0].states if v in found and v not in steps[0].exact)


class _Way(NamedTuple):
    """One step's J and e, on boxes that cover its inputs and the C's states."""

    one: OneStep
    slope: Span
    error: Floats

    @classmethod
    def of(cls, one: OneStep, box: Box, slack: Floats, shared_by: int) -> _Way:
        """The boxes are not halved if that effort is `shared_by` none."""
        error = one.errors(box)
        if shared_by:
            box, _ = refined(
                one.step, lambda b: list(one.errors(b)), box, error[:, 0], 0.0, shared_by
            )
            error = one.errors(box)
        slope, rounding = one.slopes(box, slack)
        for i, v in enumerate(one.states):
            if not np.isfinite(error[i] + rounding[i] + sizes(slope)[i]).all():
                raise Stopped(one.why_not(v))
        return cls(one, slope, error + rounding)


def _bounds(
    steps: Sequence[Step],
    states: Sequence[Cell],
    limits: Mapping[Cell, Limit],
    gaps: Gaps,
    shared_by: int,
) -> dict[Cell, Outcome]:
    """The first of `steps` has every input."""
    anywhere = {v: steps[0].capacity(v) for v in steps[0].states}
    if not states:
        return _worst(
            output_bounds(step, {**step.inputs, **anywhere}, limits, None, shared_by or 1)
            for step in steps
        )
    slack = np.array([SLACK * anywhere[v].size for v in states])
    fresh, later = _latches(steps, anywhere)
    opening, usual = (
        [
            _Way.of(
                OneStep(step, states, [*states, *limits]),
                {**step.inputs, **anywhere, **latches},
                slack,
                shared_by,
            )
            for step in steps
        ]
        for latches in (fresh, later)
    )
    # A recording opens with a gap, or none, and then a step with every input.
    (whole, gap), drive = _slopes(opening), _drive(opening)
    initial = np.array([steps[0].first_error(v).size for v in states])
    early = through_one_gap(gap, drive, initial, gaps.longest)
    first = (whole.size @ early + drive) * MARGIN
    found = through_gaps(*_slopes(usual), _drive(usual), first, gaps)
    if not np.isfinite(found).all():
        raise Stopped(
            f"{usual[0].one.why_not(states[int(np.isinf(found).argmax())])} from gap to gap. "
            "Gaps that are shorter, or further apart, may have a proof"
        )
    if (np.maximum(early * MARGIN, found) > slack).any():
        return dict.fromkeys(limits, math.inf)
    return _worst(
        way.one.output_bounds(limits, way.slope, way.error, bounds[:, None] * MARGIN)
        for ways, bounds in ((opening, early), (usual, found))
        for way in ways
    )


def _latches(steps: Sequence[Step], anywhere: Box) -> tuple[Box, Box]:
    """What the exact conditions can be up to the first step that has every input, and after it."""
    latches = [v for v in steps[0].states if v in steps[0].exact and v[0].kind is Kind.BOOL]

    def after(step: Step, before: Box) -> Box:
        values = Enclosure(step, {**step.inputs, **anywhere, **before})
        return {v: values[step.results[v]].meet(anywhere[v]) for v in latches}

    def closed(box: Box, ways: Sequence[Step]) -> Box:
        for step in [*ways] * len(latches):  # each can widen only once
            box = {v: x.hull(box[v]) for v, x in after(step, box).items()}
        return box

    fresh = closed({v: Span.of(v[0].initial[v[1]]) for v in latches}, steps[1:])
    return fresh, closed(after(steps[0], fresh), steps)


def _slopes(ways: Sequence[_Way]) -> tuple[Span, Span]:
    """Of the states: with every input, and with any absent."""
    count = len(ways[0].one.states)
    whole, *others = (Span(x.slope.lo[:count].min(2), x.slope.hi[:count].max(2)) for x in ways)
    return whole, functools.reduce(Span.hull, others)


def _drive(ways: Sequence[_Way]) -> Floats:
    return np.asarray(np.max([x.error[: len(x.one.states)].max(1) for x in ways], 0))


def _worst(outcomes: Iterable[Mapping[Cell, Outcome]]) -> dict[Cell, Outcome]:
    each = list(outcomes)
    return {v: max((found[v] for found in each), key=rank) for v in each[0]}
