"""The worst-case range of every value: by ℓ1 norms where it is linear, by intervals elsewhere."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping

from qsmith.compiler.analysis.copies import copied_spans
from qsmith.compiler.analysis.counted_totals import counted_spans
from qsmith.compiler.analysis.forms import ONE, Cell, state_symbol
from qsmith.compiler.analysis.guide import Ranges, coarse
from qsmith.compiler.analysis.induction import inductive_spans
from qsmith.compiler.analysis.linear import Model, Row, free_states, model
from qsmith.compiler.analysis.sweep import Assumptions, Sweep, variable_span
from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.intervals import EVERYTHING, Interval
from qsmith.compiler.ir.program import Kind, Node, Op, Program, Variable, repeats

_NOTHING = Assumptions()
_MAX_REFINEMENTS = 12  # passes; every pass is sound, so stopping only leaves a range wider
_MAX_GUESSED = 32  # states; each wrong guess costs another pass over the program
_PROBE = 2.0**24  # times a state's first size: so large that only its own feedback counts
_NARROWED = 0.75  # of a range's width; a pass that narrows none to this is the last


@functools.lru_cache(maxsize=4)  # several stages ask of the same program in turn
def derive_ranges(program: Program, assumptions: Assumptions = _NOTHING) -> Ranges:
    """Each range holds for every input. It is infinite where none can be derived.

    States start out unbounded, and each pass narrows them soundly.
    """
    current = model(program, assumptions)
    before = {cell: variable_span(cell[0]) for cell in current.cells}
    if any(not is_finite(span) for span in state_spans(current).values()):
        copied = copied_spans(program, _all_hulls(current), current.cells)
        if found := {
            cell: copied[cell[0]] for cell in before if is_finite(copied.get(cell[0], EVERYTHING))
        }:
            before |= found
            current = model(program, assumptions, before)
    known = state_spans(current)
    loose = [cell for cell, span in known.items() if not is_finite(span)]
    if len(loose) > _MAX_GUESSED:  # a long array need not keep a counter from its range
        loose = [cell for cell in loose if not cell[0].length]
    if 0 < len(loose) <= _MAX_GUESSED and (
        kept := _inductive(program, assumptions, current, known, loose)
    ):
        before |= kept
        current = model(program, assumptions, before)
    # A loaded total need not match its counter, so no claim of an integer program rests on this.
    is_real = any(port.kind is Kind.REAL for port in program.ports)
    spans = {cell: intervals.meet(before[cell], s) for cell, s in state_spans(current).items()}
    if is_real and (counted := counted_spans(program, assumptions, current, spans)):
        before |= counted
        current = model(program, assumptions, before)
    if held := _self_bounded(program, assumptions, current):
        before |= held
        current = model(program, assumptions, before)
    for _ in range(_MAX_REFINEMENTS):
        spans = {cell: intervals.meet(before[cell], s) for cell, s in state_spans(current).items()}
        if not any(_width(spans[cell]) < _NARROWED * _width(before[cell]) for cell in spans):
            break
        current, before = model(program, assumptions, spans), spans
        if not current.later.parents:  # wholly linear, so another pass would find the same
            break
    ranges = _node_spans(program, current)
    stored = [(n.target, ranges[n]) for n in program.nodes() if n.op is Op.STORE and n in ranges]
    for variable, span in (*((cell[0], s) for cell, s in spans.items()), *stored):
        ranges[variable] = intervals.hull(span, ranges.get(variable, span))
    return ranges


def first_step_ranges(program: Program) -> Ranges:
    """The range of every value of a program that reads no state."""
    hulls = Sweep(program, {}, _NOTHING, first=True).hulls
    stored = {node.target: span for node, span in hulls.items() if node.op is Op.STORE}
    return dict[Node | Variable, Interval]([*hulls.items(), *stored.items()])


def _inductive(
    program: Program,
    assumptions: Assumptions,
    current: Model,
    known: Mapping[Cell, Interval],
    cells: list[Cell],
) -> dict[Cell, Interval]:
    """An end that was widened to infinity may come back with one more step."""
    spans = inductive_spans(program, assumptions, current, known, cells)
    if all(span == EVERYTHING for span in spans.values()):
        return {}
    after = state_spans(model(program, assumptions, {**known, **spans}))
    found = {cell: intervals.meet(spans[cell], after[cell]) for cell in cells}
    return {cell: span for cell, span in found.items() if is_finite(span)}


def _self_bounded(
    program: Program, assumptions: Assumptions, current: Model
) -> dict[Cell, Interval]:
    """Bound states that feed back on themselves through a select or a maximum, as a hold does.

    Narrowing from infinity gets nowhere with them. Two probes give a guess, and a guess that a
    step cannot leave is a proof.
    """
    known = state_spans(current)
    cells = [
        cell
        for cell, span in known.items()
        if not is_finite(span) and state_symbol(cell) not in current.system.updates
    ]

    def after_a_step(sizes: Mapping[Cell, float]) -> dict[Cell, float]:
        spans = known | {cell: (-size, size) for cell, size in sizes.items()}
        found = state_spans(model(program, assumptions, spans))
        return {cell: intervals.magnitude(found[cell]) for cell in sizes}

    if not cells or len(cells) > _MAX_GUESSED:
        return {}
    near = after_a_step(dict.fromkeys(cells, 0.0))
    probe = {cell: _PROBE * size for cell, size in near.items() if 0 < size < math.inf}
    far = after_a_step(probe) if probe else {}
    guesses = {
        cell: coarse(1.01 * near[cell] / (1 - slope if far[cell] < size else 1))
        for cell, size in probe.items()
        if (slope := (far[cell] - near[cell]) / size) < 1
    }
    while guesses:
        kept = {c: guesses[c] for c, size in after_a_step(guesses).items() if size <= guesses[c]}
        if len(kept) == len(guesses):
            break
        guesses = kept
    return {cell: (-size, size) for cell, size in guesses.items()}


def _width(span: Interval) -> float:
    return span[1] - span[0]


def _tightened(current: Model, rows: list[Row], spans: list[Interval]) -> list[Interval]:
    """Narrow the spans of those rows that depend on the states of a stable linear block."""
    system = current.system
    loose = system.unbounded()
    chosen = [
        i
        for i, (first, later) in enumerate(rows)
        if any(s in system.updates for s in later) and loose.isdisjoint((*first, *later))
    ]
    result = list(spans)
    for i, span in zip(chosen, system.extremes([rows[i] for i in chosen], True), strict=True):
        result[i] = intervals.meet(spans[i], span)
    return result


def state_spans(current: Model) -> dict[Cell, Interval]:
    cells = list(current.cells)
    boxes = [
        intervals.hull(current.first.memory[c].span, current.later.memory[c].span) for c in cells
    ]
    spans = _tightened(current, [current.row(cell) for cell in cells], boxes)
    return {c: intervals.hull(s, current.cells[c].span) for c, s in zip(cells, spans, strict=True)}


def _all_hulls(current: Model) -> dict[Node, Interval]:
    first, later = current.first.hulls, current.later.hulls
    return {n: intervals.hull(span, first.get(n, span)) for n, span in (first | later).items()}


def _node_spans(program: Program, current: Model) -> dict[Node | Variable, Interval]:
    """The span of every node that can run."""
    first, later = current.first, current.later
    spans = dict[Node | Variable, Interval](_all_hulls(current).items())
    once = [node for node, times in repeats(program.body) if times == 1 and node in later.values]
    nodes = [node for node in once if node.op in (Op.SUM, Op.STORE)]
    rows = [
        (first.values[n].form if n in first.values else {}, later.values[n].form) for n in nodes
    ]
    spans.update(zip(nodes, _tightened(current, rows, [spans[n] for n in nodes]), strict=True))
    return spans


def failed_claims(program: Program) -> list[Node]:
    """Check bounds that lowering took on trust, on the integer program, rounding included.

    This is an induction: the states are within their bounds now, if every claim held so far.
    """
    failed, states = [node for node in program.nodes() if node.claimed], None
    if failed:  # most hold for any state within its bounds, which one sweep shows
        doubts_at_once = Sweep(program, free_states(program), _NOTHING, first=False).doubts
        failed = [node for node in failed if node in doubts_at_once]
    for _ in range(3 if failed else 0):
        current = model(program, _NOTHING, states)
        given_up = current.later.given_up
        open_claims = (node for node in failed if node not in given_up)
        doubts = [(n, form) for n in open_claims for form in current.later.doubts.get(n, ())]
        # On the first step a value has no state behind it, so its span is as tight as can be.
        rows = [({ONE: (node.lo + node.hi) / 2}, form) for node, form in doubts]
        spans = _tightened(current, rows, [EVERYTHING] * len(rows))
        beyond = given_up | {
            n
            for (n, _), s in zip(doubts, spans, strict=True)
            if not intervals.within(s, (n.lo, n.hi))
        }
        failed = [node for node in failed if node in beyond or node in current.first.doubts]
        if not failed or not current.later.parents:
            break
        states = {
            c: intervals.meet(s, variable_span(c[0])) for c, s in state_spans(current).items()
        }
    return failed


def may_fault(node: Node, ranges: Ranges) -> bool:
    """A quotient, a root and a logarithm are defined for every positive number."""
    lo, hi = ranges.get(node.args[0], EVERYTHING)
    if node.op is Op.RECIPROCAL:
        return lo <= 0 <= hi
    return lo <= 0 or node.op not in (Op.SQRT, Op.CURVE)


def limits(program: Program, flags: int) -> frozenset[Node]:
    return frozenset(n for n in program.nodes() if n.op is Op.LIMIT and n.flag & flags)


def is_finite(span: Interval) -> bool:
    return math.isfinite(span[0]) and math.isfinite(span[1])
