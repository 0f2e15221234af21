"""Prove the error of each output that the linear analysis has no bound for."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from qsmith.compiler.analysis.criteria import Accuracy
from qsmith.compiler.analysis.error_bounds import LinearView
from qsmith.compiler.analysis.forms import Cell
from qsmith.compiler.analysis.guide import coarse
from qsmith.compiler.analysis.integrators import PROMISED_STEPS
from qsmith.compiler.analysis.ranges import failed_claims
from qsmith.compiler.ir.program import Kind
from qsmith.compiler.lowering.lower import Lowered
from qsmith.compiler.proofs.boxes import Limit, Outcome, output_bounds, rank
from qsmith.compiler.proofs.exhaustive import by_sweep, work
from qsmith.compiler.proofs.gaps import behind_gaps, gap_bounds
from qsmith.compiler.proofs.schedule import by_schedule, scheduled
from qsmith.compiler.proofs.spans import Span
from qsmith.compiler.proofs.states import state_bounds, with_exact_states
from qsmith.compiler.proofs.step import Step
from qsmith.compiler.proofs.straight import Stopped, stopped_at
from qsmith.language.gaps import Gaps

_QUICK_SWEEP, _LONGEST_SWEEP = 200_000, 5_000_000  # inputs times statements: a second or two


class Proof(NamedTuple):
    limits: Mapping[Cell, Limit]
    outcomes: dict[Cell, Outcome]
    drifting: frozenset[Cell] = frozenset()  # whose bounds hold only for PROMISED_STEPS
    is_hopeful: bool = False  # finer formats may give a bound where these gave none

    @property
    def missed(self) -> set[Cell]:
        return {v for v, limit in self.limits.items() if rank(self.outcomes[v]) > limit.most}

    @property
    def has_bounds(self) -> bool:
        return len(self.missed) < len(self.limits)


def with_proof(accuracy: Mapping[str, Accuracy], proof: Proof) -> dict[str, Accuracy]:
    """Each output gains a bound that is within its tolerance, or the reason that it has none."""
    found, missed = dict(accuracy), proof.missed
    for (port, i), limit in proof.limits.items():
        known, outcome = found[port.name], proof.outcomes[port, i]
        proved, shares = known.proved.copy(), known.proved_relative + np.zeros(len(known.proved))
        if (port, i) not in missed:
            proved[port.element + i] = outcome
            shares[port.element + i] = coarse(limit.relative * rank(outcome) / limit.most)
            steps = PROMISED_STEPS if (port, i) in proof.drifting else known.proved_steps
            found[port.name] = dataclasses.replace(
                known, proved=proved, proved_relative=shares, proved_steps=steps
            )
        else:
            proved[port.element + i] = np.nan  # a linear bound says nothing of gaps
            reason = known.unproved or (
                outcome if isinstance(outcome, str) else _too_loose(outcome)
            )
            found[port.name] = dataclasses.replace(known, proved=proved, unproved=reason)
    return found


def _too_loose(bound: float) -> str:
    if math.isinf(bound):
        return "no finite bound was found"
    return f"the bound that was found, {bound:.2g}, is too loose"


@np.errstate(all="ignore")
def prove(
    view: LinearView,
    lowered: Lowered,
    limits: Mapping[Cell, Limit],
    may_sweep: bool = True,
    gaps: Gaps | None = None,
) -> Proof:
    """For the outputs in `limits`. Effort stops once a bound cannot come within its limit."""
    affected = behind_gaps(view.program) if gaps else set()
    gapped = {v: limit for v, limit in limits.items() if v[0] in affected}
    others = {v: limit for v, limit in limits.items() if v not in gapped}
    proof = _with_every_input(view, lowered, others, may_sweep)._replace(limits=limits)
    try:
        proof.outcomes.update(gap_bounds(view, lowered, gapped, gaps) if gaps and gapped else {})
    except Stopped as stop:
        proof.outcomes.update(dict.fromkeys(gapped, str(stop)))
    for node in failed_claims(lowered.program) if len(proof.missed) < len(limits) else ():
        return Proof(limits, dict.fromkeys(limits, stopped_at(node.source)))  # it might overflow
    return proof


def _with_every_input(
    view: LinearView, lowered: Lowered, limits: Mapping[Cell, Limit], may_sweep: bool
) -> Proof:
    if not limits:
        return Proof(limits, {})
    try:
        step = Step.of(view.program, lowered)
        proof = _with_state(step, view, lowered, limits) if step.states else None
        proof = proof or Proof(limits, _memoryless(step, limits, may_sweep))
    except Stopped as stop:
        return Proof(limits, dict.fromkeys(limits, str(stop)))
    for v in (v for v in proof.missed if not isinstance(proof.outcomes[v], str)):
        if v[0].kind is Kind.BOOL:
            proof.outcomes[v] = f"{stopped_at(step.results[v].source)}, which may be a tie"
    return proof


def _memoryless(step: Step, limits: Mapping[Cell, Limit], may_sweep: bool) -> dict[Cell, Outcome]:
    found: dict[Cell, Outcome] = {}
    sweep = functools.partial(by_sweep, step, limits)
    boxes = functools.partial(output_bounds, step, step.inputs, limits)
    ways = [sweep, boxes] if work(step) <= _QUICK_SWEEP else [boxes, sweep]
    for way in ways if may_sweep and work(step) <= _LONGEST_SWEEP else [boxes]:
        outcomes = way()
        found = {v: min(found.get(v, outcomes[v]), outcomes[v], key=rank) for v in limits}
        if all(rank(found[v]) <= limit.most for v, limit in limits.items()):
            break
    return found


def _with_state(
    step: Step, view: LinearView, lowered: Lowered, limits: Mapping[Cell, Limit]
) -> Proof:
    step = with_exact_states(
        step, [v for v, point in lowered.settled.items() if any(point.reaches)]
    )
    sources = {v: step.sources(v) for v in limits}
    wanted = [
        s for s in step.states if s not in step.exact and any(s in x for x in sources.values())
    ]
    if schedule := scheduled(step, lowered, wanted):
        return Proof(limits, by_schedule(step, view, schedule, wanted, limits))
    ranges, errors, drifting, by_slopes, is_hopeful = state_bounds(step, view, wanted, limits)
    lost = {s: error for s, error in errors.items() if isinstance(error, str)}
    reasons = {v: why for v in limits for s, why in reversed(lost.items()) if s in sources[v]}
    outcomes = {v: reasons.get(v, by_slopes.get(v, math.inf)) for v in limits}
    # A slope may be steep or unknown, as a root's is, where a change is still small.
    left = {v: x for v, x in limits.items() if v not in reasons and rank(outcomes[v]) > x.most}
    if left:
        given = {s: Span.within(error) for s, error in errors.items() if s not in lost}
        direct = output_bounds(step, {**step.inputs, **ranges}, left, given)
        outcomes |= {v: min(outcomes[v], direct[v], key=rank) for v in left}
    timed = frozenset(v for v in limits if sources[v] & drifting)
    return Proof(limits, outcomes, timed, is_hopeful=is_hopeful)
