"""Branch and bound: halve the boxes whose bounds are worst, across whichever side helps most."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from qsmith.compiler.analysis.forms import Cell
from qsmith.compiler.analysis.guide import coarse
from qsmith.compiler.ir.program import Role
from qsmith.compiler.proofs.pairing import Pairing
from qsmith.compiler.proofs.spans import ONE, Span
from qsmith.compiler.proofs.step import Step
from qsmith.compiler.proofs.straight import stopped_at
from qsmith.language.signal import Floats

# Effort is counted, so that the same spec gives the same bounds. The limits come to a second.
_MOST_PASSED = 6000  # statements, over all rounds of splitting
_MOST_ROUNDS = 48
_BOXES_A_ROUND = 1024
_POLISHING_ROUNDS, _GAIN = 10, 0.95  # that gain less than this, once bounds are within limits
_CUTS_A_BOX = 1.5  # for each that is over a limit, which is given up if too few rounds are left
_TIGHT = 1.25  # a bound within this of the bound at single inputs is not worth more splitting
_NEGLIGIBLE = 2.0**-10  # nor is one below this share of its limit

Outcome = float | str  # a bound, or why there is none
Box = Mapping[Cell, Span]  # or many boxes, if the ends are arrays


class Limit(NamedTuple):
    """A tolerance. With a relative part, a bound is stated as it is where the output is zero."""

    most: float
    relative: float = 0.0

    def weighed(self, error: Floats, ideal: Span) -> Floats:
        if not self.relative:
            return error
        growth = ONE + abs(ideal).times(self.relative / self.most)
        return sizes(Span(error, error) * Span(growth.lo, growth.lo).inverse())


def rank(outcome: Outcome) -> float:
    """A line that stopped the proof tells more than an infinite bound."""
    return float(np.finfo(float).max) if isinstance(outcome, str) else outcome


def sizes(error: Span) -> Floats:
    return np.asarray(np.where(np.isnan(error.size), np.inf, error.size))


def output_bounds(
    step: Step,
    whole: Box,
    limits: Mapping[Cell, Limit],
    errors: Box | None = None,
    shared_by: int = 1,
) -> dict[Cell, Outcome]:
    """`errors` are the C's states less the reference's."""
    pairing = Pairing(step)

    def bounds(box: Box) -> list[Any]:
        found = pairing.errors(box, errors or {})
        return [
            limit.weighed(sizes(found[v]), pairing.ideal(v)) if v in found else np.inf
            for v, limit in limits.items()
        ]

    _, found = refined(
        step, bounds, whole, np.array([x.most for x in limits.values()]), _NEGLIGIBLE, shared_by
    )
    outcomes: dict[Cell, Outcome] = {}
    for (v, limit), bound in zip(limits.items(), found.max(0), strict=True):
        stop = pairing.stops.get(v) or pairing.unpaired.get(v)
        outcomes[v] = stopped_at(stop) if stop and bound > limit.most else coarse(float(bound))
    return outcomes


def refined(
    step: Step,
    bounds: Callable[[Box], list[Any]],
    whole: Box,
    allowed: Floats,
    negligible: float,
    shared_by: int = 1,
) -> tuple[Box, Floats]:
    """Boxes that cover `whole`, and a row of bounds for each. The first call is on `whole`.

    A bound is given up once it is over what is `allowed` at a single point. The effort is
    `shared_by` so many calls.
    """
    width = len(whole)
    is_whole = np.array([v[0].role is Role.INPUT or v in step.exact for v in whole], bool)

    def named(boxes: Floats) -> Box:
        """From [box, side, end]."""
        return {v: Span(*boxes[:, i].T) for i, v in enumerate(whole)}

    def table(boxes: Floats) -> Floats:
        return np.column_stack([np.broadcast_to(x, len(boxes)) for x in bounds(named(boxes))])

    ends = np.array([(x.lo, x.hi) for x in whole.values()], float)
    boxes = np.moveaxis(np.atleast_3d(ends), 2, 0) if width else np.zeros((1, 0, 2))
    found, floor, full = table(boxes), np.zeros(len(allowed)), np.ptp(boxes, (0, 2))
    rounds = _MOST_PASSED // shared_by // (len(step.real.body) + len(step.integer.body))
    at_once, polishing = _BOXES_A_ROUND // (2 * width or 1), _POLISHING_ROUNDS
    last = found.max(0)
    for left in range(min(rounds, _MOST_ROUNDS) if width else 0, 0, -1):
        over = (found > allowed).sum(0)
        floor = np.where(over * _CUTS_A_BOX > max(left, _CUTS_A_BOX) * at_once, np.inf, floor)
        has_gained, last = (found.max(0) < _GAIN * last).any(), found.max(0)
        polishing -= not has_gained and not over[floor <= allowed].any()
        aims = np.clip(_TIGHT * floor, allowed * negligible, allowed)
        aims = np.where(floor > allowed, np.inf, aims)
        shares = _shares(found, aims)
        worst = np.argsort(-shares, kind="stable")[:at_once]
        worst = worst[(shares[worst] > 1) & (np.diff(boxes[worst]).max((1, 2)) > 0)]
        if not len(worst) or polishing < 0:
            break
        middles = boxes[worst].mean(2)
        middles = np.where(is_whole, np.floor(middles), middles)
        halves = np.tile(boxes[worst, None, None], (1, width, 2, 1, 1))
        for i in range(width):
            halves[:, i, 0, i, 1] = middles[:, i]
            halves[:, i, 1, i, 0] = np.minimum(middles[:, i] + is_whole[i], boxes[worst, i, 1])
        points = np.repeat(middles[:, :, None], 2, 2)
        tried = table(np.concatenate([points, halves.reshape(-1, width, 2)]))
        floor = np.maximum(floor, tried[: len(worst)].max(0))
        tried = np.minimum(
            tried[len(worst) :].reshape(len(worst), width, 2, -1), found[worst, None, None]
        )
        # Where no cut helps yet, the side that has been cut least is taken.
        lengths = np.diff(boxes[worst])[:, :, 0]
        merit = np.log2(np.clip(_shares(tried, aims), 0.5, 1e9)).sum(2)
        merit = np.round(merit, 3) - np.log2((lengths + is_whole) / (full + is_whole)) / 64
        best = np.arange(len(worst)), np.where(lengths > 0, merit, np.inf).argmin(1)
        boxes = np.concatenate([np.delete(boxes, worst, 0), halves[best].reshape(-1, width, 2)])
        found = np.concatenate([np.delete(found, worst, 0), tried[best].reshape(-1, len(allowed))])
    return named(boxes), found


def _shares(bounds: Floats, aims: Floats) -> Floats:
    """In single precision, so that a machine's last bits decide nothing."""
    shares = np.where(np.isinf(aims) | (bounds == 0), 0, bounds / aims).max(-1)
    return np.asarray(shares.astype(np.float32), float)
