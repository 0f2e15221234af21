"""Drop the saturations that no step can reach, whatever its inputs and its states.

A state may be loaded, or set by NAME_init_from, and a step may be the last of any number. So
nothing is assumed of the states but their own ranges, and nothing of gaps or of declared bounds.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

import numpy as np

from qsmith.compiler.analysis.feedback import effects, reached
from qsmith.compiler.analysis.ranges import failed_claims
from qsmith.compiler.ir.copying import Copier
from qsmith.compiler.ir.program import Kind, Node, Op, Program
from qsmith.compiler.lowering.lower import Lowered
from qsmith.compiler.proofs.boxes import Box, refined, sizes
from qsmith.compiler.proofs.pairing import Pairing
from qsmith.compiler.proofs.spans import Span
from qsmith.compiler.proofs.step import Step, absences
from qsmith.compiler.proofs.straight import Stopped, Visit
from qsmith.language.flags import Flag


@np.errstate(all="ignore")
def without_idle_checks(real: Program, lowered: Lowered) -> Lowered:
    """The same bits and flags."""
    program, ways = lowered.program, absences(lowered.inputs)
    idle = [node for node in program.nodes() if node.checks_a_format] if ways else []
    try:
        for way in ways:
            idle = idle and _idle(Step.of(real, lowered, way, idle=0), idle, len(ways))
    except Stopped:
        return lowered
    if not idle:
        return lowered
    dropper = _Dropper(set(idle))
    program, new = dataclasses.replace(program, body=dropper.block(program.body)), dropper.get
    if failed_claims(program):
        return lowered
    left = reached(effects(program), {n for n in program.nodes() if n.flag & Flag.OVERFLOW})
    return dataclasses.replace(
        lowered,
        saturating={v for v in lowered.saturating if v in left or v in program.started},
        program=program,
        units={new(node): unit for node, unit in lowered.units.items()},
        claims={new(node): key for node, key in lowered.claims.items()},
        faultless=set(map(new, lowered.faultless)),
    )


def _idle(step: Step, checks: list[Node], ways: int) -> list[Node]:
    """The reference only lends its structure here: both programs start from the C's states."""
    step = dataclasses.replace(step, exact={v for v in step.states if v[0].kind is Kind.BOOL})
    whole = {**step.inputs, **{v: step.capacity(v) for v in step.states}}
    pairing = Pairing(step)

    def reach(check: Node, visit: Visit) -> Any:
        """Under 1 where a check is idle, or is in an arm that is not taken."""
        twin = step.paired_with(visit.value)
        found = _reach(pairing.counts(twin), check) if twin else np.inf
        for test, is_true in visit.guards:
            if twin := step.paired_with(test):
                truth = pairing.truth(twin)
                found = np.where(truth.hi == 0 if is_true else truth.lo == 1, 0.0, found)
        return found

    def reaches(box: Box) -> list[Any]:
        pairing.errors({**whole, **box}, {})
        each = ((reach(node, visit) for visit in step.visits.get(node, ())) for node in checks)
        return [functools.reduce(np.maximum, visits, 0.0) for visits in each]

    finite = {v: x for v, x in whole.items() if np.isfinite(x.size)}  # the others cannot be halved
    _, found = refined(step, reaches, finite, np.ones(len(checks)), 1.0, ways)
    return [node for node, most in zip(checks, found.max(0), strict=True) if most < 1]


def _reach(counts: Span, check: Node) -> Any:
    """Half a count beyond an end is still within it, since counts are whole."""
    lo, hi = (int(end.number) for end in check.args[1:])
    return sizes((counts.times(2) - Span.of(lo + hi)) * Span.of(hi - lo + 1).inverse())


class _Dropper(Copier):
    def __init__(self, idle: set[Node]) -> None:
        super().__init__({})
        self.idle = idle

    def statement(self, node: Node) -> Node | None:
        if node not in self.idle:
            return self.emit(self.copy(node))
        # What follows was sized for the check's bounds, so a plain copy keeps them.
        value = self.get(node.args[0])
        return self.emit(self.copy(node, op=Op.SUM, args=(value,), weights=(1,), flag=0))
