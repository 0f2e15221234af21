"""Measure on the double twin what cannot be derived: ranges, sensitivities and noise."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from qsmith.compiler.analysis.guide import Ranges, Weight, coarse
from qsmith.compiler.analysis.ranges import is_finite
from qsmith.compiler.analysis.simulation import Following, Margin, Recording, Twin, side_by_side
from qsmith.compiler.analysis.stability import unbounded_states
from qsmith.compiler.formats.tails import SEARCHES, Tail
from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.decisions import UNDECIDED
from qsmith.compiler.ir.intervals import Interval
from qsmith.compiler.ir.program import RARE, Kind, Node, Op, Role, Variable, walk
from qsmith.compiler.lowering.plan import HEADROOM
from qsmith.language.dataset import Dataset
from qsmith.language.signal import Floats

Counted = Callable[[Recording], NDArray[np.bool_]]  # the steps whose errors count

_GROWTH = 1.5  # over an eightfold longer run, beyond which a state has not settled
_GROWTH_WORK = 2e8  # operations of the twin
_LONGEST_RUN = 1 << 22
_WILDEST = 16 * SEARCHES  # the tuning data is a small part of one search


def recordings(twin: Twin, datasets: Sequence[Dataset]) -> list[Recording]:
    return [recording for dataset in datasets for recording in twin.recordings(dataset)]


def extremes(twin: Twin, runs: Sequence[Recording]) -> Floats:
    """For each recording, a row of each node's lowest value and a row of its highest."""

    def ends(recording: Recording) -> Floats:
        found = np.full((2, len(twin.nodes)), [[np.inf], [-np.inf]])
        twin.run(recording, lowest=found[0], highest=found[1])
        return found

    return np.reshape(side_by_side(ends, runs), (len(runs), 2, len(twin.nodes)))


def seen_ranges(twin: Twin, runs: Sequence[Recording]) -> dict[Node | Variable, Interval]:
    return hulls(twin, extremes(twin, runs))


def hulls(twin: Twin, each: Floats) -> dict[Node | Variable, Interval]:
    lowest, highest = each[:, 0].min(0, initial=np.inf), each[:, 1].max(0, initial=-np.inf)
    seen: dict[Node | Variable, Interval] = {}
    for node, lo, hi in zip(twin.nodes, lowest.tolist(), highest.tolist(), strict=True):
        if lo <= hi or lo == -math.inf:
            seen[node] = span = lo, max(lo, hi)
            if node.variable and node.target.role is not Role.INPUT:  # a load sees its first value
                seen[node.target] = intervals.hull(span, seen.get(node.target, span))
    return seen


def headrooms(twin: Twin, sizes: Tail) -> dict[Node | Variable, float]:
    """More than the usual, for each value that a far longer search would take beyond that."""
    found: dict[Node | Variable, float] = {}
    bits = np.ceil(sizes.heaviness * math.log2(_WILDEST)).tolist()
    for node, headroom in zip(twin.nodes, (2.0**n for n in bits), strict=True):
        for key in (node, node.variable or node) if headroom > HEADROOM else ():
            found[key] = max(headroom, found.get(key, 0.0))
    return found


def rare_arms(twin: Twin, runs: Sequence[Recording]) -> dict[Node, int]:
    branches = [node for node in twin.nodes if node.op is Op.IF]
    taken = np.zeros((len(twin.nodes), 2), np.int64)
    for recording in runs if branches else ():
        twin.run(recording, arms=taken)
    counts = ((node, taken[twin.nodes[node]]) for node in branches)
    return {node: int(n.argmin()) for node, n in counts if n.min() < RARE * n.sum()}


def usual_work(twin: Twin, runs: Sequence[Recording]) -> float:
    """The twin's operations on a step, with little for what these recordings seldom reach."""
    arms = (branch.blocks[i] for branch, i in rare_arms(twin, runs).items())
    seldom = {node for arm in arms for node in walk(arm)}
    return sum(work * (RARE if node in seldom else 1) for node, work in twin.works.items())


def widen(seen: dict[Node | Variable, Interval], more: Ranges) -> None:
    seen |= {key: intervals.hull(span, seen.get(key, span)) for key, span in more.items()}


def settled_ranges(
    twin: Twin, datasets: Sequence[Dataset], extremes: Sequence[Dataset], derived: Ranges
) -> Ranges:
    """Ranges on the scenarios, prolonged while a state that is far from any bound still grows."""
    seen = seen_ranges(twin, recordings(twin, datasets))

    def size(ranges: Ranges, state: Variable) -> float:
        return intervals.magnitude(ranges.get(state, (0, 0)))

    states = [v for v in twin.variables[Role.STATE] if v.kind is Kind.REAL]
    growing = [
        v for v in states if not size(derived, v) < HEADROOM * size(seen, v) and size(seen, v)
    ]
    plain = [dataset for dataset in datasets if not dataset.is_stress]
    seeds = list({dataset.name: dataset for dataset in plain}.values())
    seeds += [] if twin.spec.scenarios else extremes
    steps = first = max(dataset.steps for dataset in plain)
    while growing and 8 * steps <= _LONGEST_RUN:
        affordable = int(_GROWTH_WORK / (8 * steps * twin.work))
        must_see = steps == first and not all(is_finite(derived[state]) for state in growing)
        seeds = seeds[: max(affordable, must_see)]
        if not seeds:
            break
        steps *= 8
        longer = [seen_ranges(twin, twin.recordings(seed.repeated(steps))) for seed in seeds]
        grows = [
            [v for v in growing if not size(run, v) <= _GROWTH * size(seen, v) < math.inf]
            for run in longer
        ]
        growing = [state for state in growing if any(state in found for found in grows)]
        seeds = [seed for seed, found in zip(seeds, grows, strict=True) if found]
        for run in longer:
            widen(seen, run)
    if unbounded := [state for state in growing if not is_finite(derived[state])]:
        raise unbounded_states(dict.fromkeys(unbounded))
    return seen


def raise_peaks(
    twin: Twin,
    recording: Recording,
    shares: Floats,
    aims: Mapping[int, float],
    margins: Mapping[int, Margin],
    peaks: Floats,
    counted: Counted | None = None,
) -> None:
    """Each value's squared gain to the outputs, at its worst time so far.

    `shares` is one over the error that each output may have, on each step.
    """
    twin.run(
        recording,
        None,
        states=np.empty((len(recording), twin.sizes[Role.STATE])),
        margins=twin.by_site(margins),
        site_shares=1 / twin.by_site(aims),
        output_shares=np.ascontiguousarray(shares),
        peaks=peaks,
        **({"counted": counted(recording)} if counted else {}),
    )


def weights_of(twin: Twin, peaks: Floats) -> dict[Node | Variable, Weight]:
    squares: dict[Node | Variable, Floats] = dict(
        zip(twin.nodes, np.minimum(peaks, 1e200), strict=True)
    )
    for node in twin.nodes:
        if node.op is Op.STORE or (node.op is Op.LOAD and node.target.role is Role.TABLE):
            squares[node.target] = squares.get(node.target, 0.0) + squares[node]
    weights = {}
    for key, square in squares.items():
        white, steady, relative, left, right = (coarse(math.sqrt(x), 2) for x in square.tolist())
        weight = Weight(white, max(white, steady / 2), relative, (left, right))
        is_sum = isinstance(key, Node) and key.op is Op.SUM
        weights[key] = Weight(*weight[:3], terms=weight.operands) if is_sum else weight
    return weights


def decision_noise(twin: Twin, runs: Sequence[Recording]) -> dict[int, float]:
    """How far rounding the inputs to counts moves what each decision is made on.

    It is the median over recordings of the root mean square, with decisions held as they were.
    """
    random, always = np.random.default_rng(0), dict.fromkeys(twin.sites, Margin(math.inf))
    edges, sites = [*twin.starts.values(), twin.slots], []
    for recording in runs if twin.slots else ():
        inputs = recording.inputs
        decisions = np.full((len(inputs), twin.slots), UNDECIDED, np.int32)
        gaps, moved_gaps = np.zeros((2, *decisions.shape))
        twin.run(recording, decisions=decisions, gaps=gaps)
        dither = random.integers(-512, 513, inputs.shape) / 1024 * twin.is_count
        moved = Recording(inputs + dither, recording.memory)
        twin.run(moved, Following(decisions, always), gaps=moved_gaps)
        change = np.where(decisions == UNDECIDED, np.nan, moved_gaps - gaps)
        sites.append(
            [_rms(change[:, a:b][~np.isnan(change[:, a:b])]) for a, b in itertools.pairwise(edges)]
        )
    return dict(zip(twin.sites, _median(np.array(sites)).tolist(), strict=True))


def _rms(values: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return np.asarray(np.sqrt((values**2).sum(0) / max(len(values), 1)))


def _median(rows: Floats) -> Floats:
    """The median of each column's positive entries, or zero if it has none."""
    columns = (column[(column > 0) & np.isfinite(column)] for column in rows.T)
    return np.array([np.median(column) if len(column) else 0.0 for column in columns])
