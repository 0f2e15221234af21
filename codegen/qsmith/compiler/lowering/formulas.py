"""Look a whole formula up in one table, where it is a smooth function of one bounded value.

A thermistor's temperature takes two quotients and a logarithm of a reading with 4,096 values.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from qsmith.compiler.analysis.guide import coarse
from qsmith.compiler.analysis.ranges import is_finite, may_fault
from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.operations import Operation
from qsmith.compiler.ir.program import Kind, Node, Op, Program
from qsmith.compiler.lowering.context import Context
from qsmith.compiler.lowering.costs import BYTES_PER_INSTRUCTION, Costs
from qsmith.compiler.lowering.curves import ARGUMENT, wanted_error
from qsmith.compiler.lowering.numbers import Fixed, fit
from qsmith.compiler.lowering.tables import Table, design_table
from qsmith.errors import SpecError
from qsmith.language.curves import Curve

SMOOTH_OPERATIONS = (Op.SUM, Op.MUL, Op.RECIPROCAL, Op.SQRT, Op.CURVE)
_MOST_COUNTS = 2**19  # of the argument, since a proof tries each of them
_MOST_BYTES = 2048  # a quarter of the smallest chip's flash
_FALLS = (1, 4)  # of the price of error, since a coarser table may save more flash than it loses
_MOST_CUBICS = _MOST_BYTES // 8  # with four coefficients of 16 bits each
_CUBIC_MISS = 4**4 / 3072  # the best cubic's, over a fourth difference on a quarter of its width
_CLEAR_GAIN = 3 / 4  # of the cost of working it out, which a reviewer can follow more easily
_DUST = 1e-6  # of a count
_MOST_STEPS = 64  # so that a long chain is not walked again from each of its links


class _Step(NamedTuple):
    op: Operation
    own: Any
    args: tuple[int, ...]  # earlier steps, after the formula's argument as 0


class _Formula(NamedTuple):
    """Equal ones share a table."""

    steps: tuple[_Step, ...]
    lo: int  # counts of the argument
    hi: int
    unit: float

    def at(self, x: Any) -> Any:
        values = [x]
        for op, own, args in self.steps:
            values.append(op.value(own, *(values[i] for i in args)))
        return values[-1]


@functools.lru_cache(maxsize=1024)
def _roughness(formula: _Formula) -> float:
    """About the error of the largest table that is allowed, which is far quicker than a design."""
    with np.errstate(all="ignore"):
        y = formula.at(np.linspace(formula.lo, formula.hi, _MOST_CUBICS * 4 + 1) * formula.unit)
        return coarse(float(np.nan_to_num(abs(np.diff(y, 4)), nan=np.inf).max()) * _CUBIC_MISS, 1)


@functools.lru_cache(maxsize=64)
def _curve(formula: _Formula) -> Curve | None:
    curve = Curve("formula", formula.at, formula.lo * formula.unit, formula.hi * formula.unit)
    try:
        return curve if curve.precise else None
    except SpecError:  # it is not smooth after all, as a root is not at zero
        return None


class Formulas:
    def __init__(self, cx: Context, program: Program) -> None:
        self._cx = cx
        self.saved = 0.0  # instructions a step
        self._chains: dict[Node, tuple[Node, ...]] = {}  # an argument, and all from it to a value
        self._work: dict[Node, float] = {}
        if cx.policy.is_measured and not cx.carriers:
            for node in program.nodes():
                if chain := self._continued(node) or self._begun(node):
                    self._chains[node] = chain
        ends = (node for node in self._chains if self._is_an_end(node))
        self._formulas = {node: self._formula(self._chains[node]) for node in ends}
        self._sharers: dict[_Formula, list[Node]] = {}
        for node, formula in self._formulas.items():
            self._sharers.setdefault(formula, []).append(node)

    def _begun(self, node: Node) -> tuple[Node, ...]:
        lo, hi = span = self._cx.guide.derived.get(node, intervals.EVERYTHING)
        is_signal = node.kind is Kind.REAL and node not in self._cx.invariant
        return (node,) * (is_signal and is_finite(span) and lo < hi)

    def _continued(self, node: Node) -> tuple[Node, ...]:
        is_smooth = node.op in SMOOTH_OPERATIONS and not node.dtype
        if not is_smooth or not all(arg in self._chains for arg in node.args):
            return ()
        if node.flag and may_fault(node, self._cx.guide.derived):
            return ()
        chains = [self._chains[arg] for arg in node.args]
        links = (*dict.fromkeys(link for chain in chains for link in chain), node)
        return (
            links if len({chain[0] for chain in chains}) == 1 and len(links) < _MOST_STEPS else ()
        )

    def _is_an_end(self, node: Node) -> bool:
        argument, *links = self._chains[node]
        goes_on = (self._chains.get(x, (x,))[0] is argument for x in self._cx.users[node])
        is_curved = any(link.op not in (Op.SUM, Op.MUL) for link in links)
        return is_curved and not all(goes_on) and not self._cx.is_exact(node)

    def _formula(self, chain: Sequence[Node]) -> _Formula:
        cx, argument = self._cx, chain[0]
        lo, hi = span = cx.guide.derived[argument]
        step = cx.scales.steps[argument] if cx.is_exact(argument) else 0.0
        base = step or cx.scales.bases[argument]
        unit = max(
            step, fit(hi - lo, base, _MOST_COUNTS), fit(intervals.magnitude(span), base, ARGUMENT)
        )
        steps = (_Step(x.op, x.own, tuple(map(chain.index, x.args))) for x in chain[1:])
        return _Formula(
            tuple(steps), math.floor(lo / unit + _DUST), math.ceil(hi / unit - _DUST), unit
        )

    def instead(self, node: Node, statements: Sequence[Node]) -> Fixed | None:
        """A look-up, if it is cheaper than all that led to a value. `statements` ended that."""
        cx, costs = self._cx, self._cx.costs
        if node in self._chains:
            self._work[node] = sum(map(costs.of, statements))
        formula = self._formulas.get(node)
        if formula is None or node in cx.longs:
            return None
        argument, *links = self._chains[node]
        own = {node}
        for link in reversed(links):
            own |= {link} if own.issuperset(cx.users[link]) else set()
        work = sum(self._work[link] for link in own) + min(cx.fixed_cost(node), costs.scaled_times)
        price = max(cx.weight(x).coherent for x in self._sharers[formula])
        if formula.unit != cx.scales.steps.get(argument):
            work -= cx.weight(argument).coherent * formula.unit / 2 + costs.round
        is_hopeless = work < 2 * costs.to_scaled or price * _roughness(formula) > work
        if is_hopeless or not (curve := _curve(formula)):
            return None
        size = coarse(intervals.magnitude(curve.bounds(curve.lo, curve.hi))) or 1.0
        name, times = node.source.target or "formula", cx.frequency(node)

        def worth(table: Table) -> float:
            flash = table.size / BYTES_PER_INSTRUCTION / len(self._sharers[formula])
            spent = (table.instructions(costs) + price * table.error) * times + flash
            return spent if table.size <= _MOST_BYTES else math.inf

        errors = (wanted_error(price / fall, size) for fall in _FALLS)
        table = min(
            (_table(formula, name, cx.scales.bases[node], x, costs) for x in errors), key=worth
        )
        if worth(table) >= _CLEAR_GAIN * (work * times + costs.in_flash(work)):
            return None
        self.saved += (work - table.instructions(costs)) * times
        for link in own:
            cx.blame.pop(link, None)
        cx.charge(node, table.error)
        counts = cx.in_units(cx.static(argument), formula.unit, argument).node
        return Fixed(cx.builder.looked_up(table, counts), table.unit)


@functools.lru_cache(maxsize=256)
def _table(formula: _Formula, name: str, base: float, error: float, costs: Costs) -> Table:
    table = design_table(_curve(formula), formula.lo, formula.hi, formula.unit, base, error, costs)
    return dataclasses.replace(table, name=name, argument_unit=formula.unit)
