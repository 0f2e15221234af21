"""Bound a total that is reset before a counter can run out, as a block's sum of squares is.

While some decision keeps one value, a bounded counter moves by a constant on each step. So the
decision must take its other value within a known number of steps, and that restarts the total.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping

import numpy as np

from qsmith.compiler.analysis.forms import ONE, Cell, Form, evaluated, state_symbol
from qsmith.compiler.analysis.linear import Model, free_states
from qsmith.compiler.analysis.sweep import Assumptions, Sweep, ancestors
from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.intervals import Interval
from qsmith.compiler.ir.program import Node, Op, Program, repeats

_MOST_DECISIONS = 8  # each takes two sweeps

_Decision = tuple[Node, tuple[float, float]]  # with its two outcomes


def counted_spans(
    program: Program, assumptions: Assumptions, current: Model, known: Mapping[Cell, Interval]
) -> dict[Cell, Interval]:
    """For states whose `known` span is infinite."""
    loose = [cell for cell, span in known.items() if intervals.magnitude(span) == math.inf]
    counters = {cell: span for cell, span in known.items() if cell not in loose}
    found: dict[Cell, Interval] = {}
    for decision, ends in _on_counters(current.later, counters)[:_MOST_DECISIONS] if loose else ():
        cases = (dataclasses.replace(assumptions, given=(decision, end)) for end in ends)
        sweeps = [Sweep(program, free_states(program, known), case, first=False) for case in cases]
        for adding, resetting in (sweeps, sweeps[::-1]):
            steps = _longest_run(adding, counters)
            for cell in loose:
                start = intervals.hull(current.cells[cell].span, resetting.memory[cell].span)
                term = evaluated(_change(adding, cell), adding.spans)
                span = intervals.weighted([(1, start), (steps, intervals.hull(term, (0, 0)))], 0)
                if steps < math.inf and intervals.magnitude(span) < math.inf:
                    found[cell] = span
    return found


def _on_counters(sweep: Sweep, bounded: Mapping[Cell, Interval]) -> list[_Decision]:
    """Decisions with two outcomes, on a bounded state to which something adds a constant."""
    shifted = (x.form for x in sweep.values.values() if len(x.form) == 2 and ONE in x.form)
    counters = set(map(state_symbol, bounded)) & {symbol for form in shifted for symbol in form}
    found = []
    for node, times in repeats(sweep.program.body) if counters else ():
        if times == 1 and (decision := _two_way(sweep, node)):
            behind = ancestors(sweep.values[decision[0]].form, lambda x: sweep.parents.get(x, ()))
            found += [decision] * (not counters.isdisjoint(behind))
    return list(dict.fromkeys(found))


def _two_way(sweep: Sweep, node: Node) -> _Decision | None:
    """The condition of a choice, or the exact quotient in a counter's `(n + 1) % N`."""
    if node.op in (Op.IF, Op.SELECT) and node.args[0] in sweep.values:
        test = node.args[0]
        return test.args[0] if test.op is Op.NOT else test, (0, 1)
    if node.op is Op.FLOOR and node.free and node in sweep.values:
        lo, hi = np.floor(sweep.value(node.args[0]).span).tolist()
        return (node, (lo, hi)) if hi == lo + 1 else None
    return None


def _change(sweep: Sweep, cell: Cell) -> Form:
    form, own = sweep.memory[cell].form, state_symbol(cell)
    return {symbol: w for symbol, w in (form | {own: form.get(own, 0) - 1}).items() if w}


def _longest_run(sweep: Sweep, bounded: Mapping[Cell, Interval]) -> float:
    """The most steps of this kind that can follow one another."""
    changes = ((_change(sweep, cell), span) for cell, span in bounded.items())
    runs = ((hi - lo) / abs(form[ONE]) for form, (lo, hi) in changes if form.keys() == {ONE})
    return min(runs, default=math.inf)
