"""Aim the formats at a proof: pay a little more where that turns a measured error into a bound."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from qsmith.compiler.analysis.criteria import Accuracy
from qsmith.compiler.analysis.forms import Cell
from qsmith.compiler.formats.judge import Candidate, Judge
from qsmith.compiler.formats.search import HIGHEST_LEVEL
from qsmith.compiler.formats.settling import settling
from qsmith.compiler.ir.text import program_text
from qsmith.compiler.lowering.lower import lower
from qsmith.compiler.proofs.bounds import Proof, prove
from qsmith.compiler.proofs.boxes import Limit, rank
from qsmith.compiler.proofs.gaps import behind_gaps
from qsmith.errors import ToleranceError
from qsmith.language.declarations import Spec

_MOST_COST = 1.15  # times that of the formats which are only measured, with no table of a formula
_RISES = (1, 2, 3, 4, 6, 8)  # levels of the price. A level roughly halves the error
_DEAR_RISES = (12, HIGHEST_LEVEL)  # if a proof is required


def aimed(
    judge: Judge, chosen: Candidate, holds: Callable[[Candidate], Candidate | None]
) -> tuple[Candidate, Proof]:
    """`chosen` or dearer formats, with their proof. `holds` puts those to the adversary."""
    spec, view, limits = judge.written.spec, judge.written.view, _limits(judge, chosen)
    proof = prove(view, chosen.lowered, limits, gaps=spec.gaps)
    if not proof.missed or not (spec.require_proof or spec.promise == "range"):
        return chosen, proof
    ratios = (rank(proof.outcomes[v]) / limits[v].most for v in proof.missed)
    needed = min(map(math.log2, ratios)) if chosen.study is judge.written else 0
    if spec.require_proof:
        options = list(_dearer(judge, chosen, (*_RISES, *_DEAR_RISES), math.inf))
    elif needed <= _RISES[-1] or proof.is_hopeful:
        # The likeliest of those that can be afforded, and the dearest.
        most = _MOST_COST * (chosen.lowered.cost + chosen.lowered.saved_by_tables)
        options = list(_dearer(judge, chosen, _RISES, most))
        likely = [x for x in options[:-1] if x.level >= chosen.level + needed]
        options = likely[:1] + options[-1:]
    else:
        options = []
    for option in options:
        better = prove(view, option.lowered, limits, gaps=spec.gaps)
        if not better.missed or (better.missed < proof.missed and not spec.require_proof):
            verdict = judge.verdict(option.lowered, thorough=True)
            if tried := holds(dataclasses.replace(option, verdict=verdict)):
                return tried, better
    return chosen, proof


def _limits(judge: Judge, chosen: Candidate) -> dict[Cell, Limit]:
    """Of the outputs that the linear analysis has no bound for, as it has none through gaps."""
    written, found = judge.written, {}
    gapped = behind_gaps(written.program) if written.spec.gaps else set()
    for (port, i), bound in zip(judge.written.view.cells, chosen.verdict.proved, strict=True):
        criterion = judge.goals.criteria[port.name]
        if not criterion.width if np.isnan(bound) else port in gapped:
            relative = criterion.relative if np.isinf(criterion.rms).all() else 0.0
            found[port, i] = Limit(float(criterion.tightest[port.element + i]), relative)
    return found


def _dearer(
    judge: Judge, chosen: Candidate, rises: tuple[int, ...], most_cost: float
) -> Iterator[Candidate]:
    """Distinct programs at higher prices, with the spec's own states. None has been judged."""
    study, seen = judge.written, {program_text(chosen.lowered.program)}
    plan = chosen.plan
    if chosen.study is not study:
        guide, rises = study.guide(judge.goals), (0, *rises)
        plan = dataclasses.replace(plan, program=study.program, guide=guide, scales=study.scales)
    for rise in rises:
        level = min(chosen.level + rise, HIGHEST_LEVEL)
        plan = dataclasses.replace(plan, price=2.0**level)
        lowered = lower(study.spec, plan)
        while doubted := lowered.doubted() - plan.distrusted:
            plan = dataclasses.replace(plan, distrusted=plan.distrusted | doubted)
            lowered = lower(study.spec, plan)
        if chosen.lowered.settled and level < HIGHEST_LEVEL:
            lowered = settling(lowered, plan, study.twin) or lowered
        if lowered.cost > most_cost:
            return
        if (text := program_text(lowered.program)) not in seen or level == HIGHEST_LEVEL:
            seen.add(text)
            yield Candidate("written", study, plan, level, lowered, chosen.verdict)


def require_proofs(spec: Spec, accuracy: Mapping[str, Accuracy]) -> None:
    lines = [
        f"`{name}`: {known.unproved or 'no bound within its tolerance was found'}."
        for name, known in accuracy.items()
        if known.criterion.width or not (known.proved <= known.criterion.tightest).all()
    ]
    if spec.require_proof and lines:
        raise ToleranceError(
            "\n".join(
                [
                    f"{spec.source}: a proof is required, but no formats give `{spec.name}` one.",
                    *lines,
                    "Narrow the inputs' ranges, widen the tolerance, or accept a measured error.",
                ]
            )
        )
