"""Measure on the double twin what cannot be derived: ranges, sensitivities and noise."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from qsmith.analysis.guide import Ranges, Weight, coarse
from qsmith.analysis.ranges import is_finite, unbounded_state
from qsmith.dataset import Dataset
from qsmith.graph import intervals
from qsmith.graph.decisions import UNDECIDED
from qsmith.graph.intervals import Interval
from qsmith.graph.program import Kind, Node, Op, Role, Variable
from qsmith.runners.twin import MEASURES, Following, Twin
from qsmith.spec.signal import Floats
from qsmith.verify.scenarios import extremes_held, repeated

_GROWTH = 1.5  # over an eightfold longer run, beyond which a state has not settled
_GROWTH_WORK = 4e8  # operations of the twin, for each recording
_LONGEST_RUN = 1 << 22


def recordings(twin: Twin, datasets: Sequence[Dataset]) -> list[Floats]:
    return [twin.inputs(dataset)[part] for dataset in datasets for part in dataset.recordings]


def seen_ranges(twin: Twin, runs: Sequence[Floats]) -> dict[Node | Variable, Interval]:
    lowest, highest = np.full(len(twin.nodes), np.inf), np.full(len(twin.nodes), -np.inf)
    for inputs in runs:
        twin.run(inputs, lowest=lowest, highest=highest)
    seen: dict[Node | Variable, Interval] = {}
    for node, lo, hi in zip(twin.nodes, lowest.tolist(), highest.tolist(), strict=True):
        if lo <= hi or lo == -math.inf:
            seen[node] = span = lo, max(lo, hi)
            if node.op is Op.STORE:
                initial = [(n, n) for n in set(node.target.initial) if not isinstance(n, tuple)]
                seen[node.target] = intervals.hull(span, seen.get(node.target, span), *initial)
    return seen


def settled_ranges(twin: Twin, datasets: Sequence[Dataset], derived: Ranges) -> Ranges:
    """Ranges on the scenarios, prolonged until the states with no derived bound stop growing."""
    seen = seen_ranges(twin, recordings(twin, datasets))
    states = twin.variables[Role.STATE]
    loose = [v for v in states if v.kind is Kind.REAL and not is_finite(derived[v]) and v in seen]
    seeds = [
        *datasets[: max(1, len(datasets) // 2)],
        *([] if twin.spec.scenarios else extremes_held(twin.spec, 1)),
    ]
    steps = max(dataset.steps for dataset in datasets)
    while loose:
        broken = [state for state in loose if not is_finite(seen[state])]
        if broken or 8 * steps > _LONGEST_RUN:
            raise unbounded_state((broken or loose)[0])
        if steps * twin.work > _GROWTH_WORK / 8:
            break
        steps *= 8
        longer = seen_ranges(twin, recordings(twin, [repeated(seed, steps) for seed in seeds]))
        growth = {v: intervals.magnitude(longer.get(v, (0, 0))) for v in loose}
        loose = [v for v in loose if growth[v] > _GROWTH * intervals.magnitude(seen[v])]
        seen = {
            key: intervals.hull(span, seen.get(key, span)) for key, span in (seen | longer).items()
        }
        if loose and steps * twin.work > _GROWTH_WORK / 8 and steps > 1 << 16:
            raise unbounded_state(loose[0])
    return seen


def sensitivities(
    twin: Twin, runs: Sequence[Floats], after: Floats, slack: Floats, aims: Mapping[int, float]
) -> dict[Node | Variable, Weight]:
    """Each value's gain to the outputs at its worst time, in shares of `slack`."""
    peaks = np.zeros((len(twin.nodes), MEASURES))
    arrays = {
        "peaks": peaks,
        "output_after": after.astype(np.int32),
        "output_shares": 1 / slack,
        "site_shares": 1 / twin.by_site(aims),
    }
    for inputs in runs:
        states = np.empty((len(inputs), twin.sizes[Role.STATE]))
        twin.run(inputs, None, states=states, **arrays)
    squares: dict[Node | Variable, Floats] = dict(
        zip(twin.nodes, np.minimum(peaks, 1e200), strict=True)
    )
    for node in twin.nodes:
        if node.op is Op.STORE or (node.op is Op.LOAD and node.target.role is Role.TABLE):
            squares[node.target] = squares.get(node.target, 0.0) + squares[node]
    weights = {}
    for key, square in squares.items():
        white, steady, relative, left, right = (coarse(math.sqrt(x), 2) for x in square.tolist())
        weights[key] = Weight(white, max(white, steady / 2), relative, (left, right))
    return weights


def quantisation_noise(twin: Twin, runs: Sequence[Floats]) -> tuple[Floats, dict[int, float]]:
    """How far rounding the inputs to counts moves each output, and what each decision is made on.

    It is the median over recordings of the root mean square, with decisions held as they were.
    """
    is_count = np.repeat(
        [v.kind is Kind.REAL for v in twin.variables[Role.INPUT]],
        [v.size for v in twin.variables[Role.INPUT]],
    )
    random, always = np.random.default_rng(0), dict.fromkeys(twin.sites, math.inf)
    edges = [*twin.starts.values(), twin.slots]
    outputs, sites = [], []
    for inputs in runs:
        decisions = np.full((len(inputs), twin.slots), UNDECIDED, np.int32)
        gaps, moved_gaps = np.zeros((2, *decisions.shape))
        plain = twin.run(inputs, decisions=decisions, gaps=gaps)
        dither = random.integers(-512, 513, inputs.shape) / 1024 * is_count
        moved = twin.run(inputs + dither, Following(decisions, always), gaps=moved_gaps)
        outputs.append(_rms(moved - plain))
        change = np.where(decisions == UNDECIDED, np.nan, moved_gaps - gaps)
        sites.append(
            [_rms(change[:, a:b][~np.isnan(change[:, a:b])]) for a, b in itertools.pairwise(edges)]
        )
    return _median(np.array(outputs)), dict(
        zip(twin.sites, _median(np.array(sites)).tolist(), strict=True)
    )


def _rms(values: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return np.asarray(np.sqrt((values**2).sum(0) / max(len(values), 1)))


def _median(rows: Floats) -> Floats:
    """Of each column's positive entries, or zero if it has none."""
    columns = (column[(column > 0) & np.isfinite(column)] for column in rows.T)
    return np.array([np.median(column) if len(column) else 0.0 for column in columns])
