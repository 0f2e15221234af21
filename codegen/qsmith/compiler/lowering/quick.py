"""Lower the quick step: the same real program again, for values within their usual ranges.

A fault means that its formats do not suit this step, which is then the general step's to take.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from qsmith.compiler.analysis.guide import Ranges
from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.program import Block, Kind, Node, Op, Program, Role, Variable
from qsmith.compiler.ir.rewrite import without_dead_code
from qsmith.compiler.lowering.context import Context
from qsmith.compiler.lowering.lower import Lowered, Lowering, Quick
from qsmith.compiler.lowering.numbers import Fixed, Number, Scaled, inward, testable
from qsmith.compiler.lowering.plan import FormatPlan, Policy
from qsmith.compiler.lowering.pricing import Reach
from qsmith.compiler.lowering.scales import Key
from qsmith.compiler.lowering.schedule import scheduled
from qsmith.compiler.lowering.state_copies import StateCopies
from qsmith.compiler.lowering.tested import static_inverse, tested_costs, with_tested_product
from qsmith.language.declarations import Spec
from qsmith.language.flags import Flag
from qsmith.targets import Target


class Usual(NamedTuple):
    """The steps that are the quick step's to take."""

    ranges: Ranges  # where they are narrower than what is derived
    left_out: Mapping[Node, int]  # the arm of a branch that is not among them
    share: float  # of the scenarios' steps


def quick_plan(general: FormatPlan, target: Target, price: float) -> FormatPlan:
    return dataclasses.replace(
        general,
        costs=tested_costs(target),
        policy=Policy(is_measured=True, avoids_exponents=True),
        price=price,
        distrusted=frozenset(general.guide.derived),  # no analysis follows a state through both
    )


def lower_quick(spec: Spec, plan: FormatPlan, general: Lowered, usual: Usual) -> Lowered:
    """`general` with a quick step, unless that would need a further state or round an exact sum."""
    lowering = _QuickLowering(spec, plan, general, usual)
    lowering.step(plan.program.body)
    cx, copies = lowering.cx, lowering.copies
    program = Program(cx.builder.finish(), general.program.ports)
    program = without_dead_code(program, program.variables(Role.OUTPUT, Role.STATE))
    states = {state for state in program.variables(Role.STATE) if not state.is_cached}
    is_alike = states <= set(general.program.variables(Role.STATE))
    if not is_alike or not set(lowering.drifting()) <= set(general.drifting):
        return general
    program = scheduled(program, plan.costs.word_bits == 8)
    quick = Quick(program, copies.given_back(), usual.share)
    return dataclasses.replace(general, quick=quick, units={**general.units, **cx.units()})


class _QuickContext(Context):
    def __init__(self, plan: FormatPlan, ranges: Ranges) -> None:
        super().__init__(plan)
        self.ranges = {key: span for key, span in ranges.items() if not self.is_exact(key)}
        self.caps = {key: cap for key, cap in self.caps.items() if key not in self.ranges}

    def derived(self, key: Key) -> Reach | None:
        return Reach(self.ranges[key], False) if key in self.ranges else super().derived(key)

    def measured(self, key: Key) -> Reach | None:
        return Reach(self.ranges[key], False) if key in self.ranges else super().measured(key)

    def confined(self, value: Fixed, key: Key, reach: Reach) -> Fixed:
        lo, hi = inward(reach.span, value.unit)
        if reach.span != self.ranges.get(key) or lo <= value.node.lo <= value.node.hi <= hi:
            return super().confined(value, key, reach)
        return Fixed(self.builder.limit(value.node, *testable(lo, hi), Flag.OVERFLOW), value.unit)


def _set_once(program: Program, left_out: Mapping[Node, int]) -> set[Variable]:
    """The results of the branches that have one arm left, which need no variable."""
    stores = Counter(node.target for node in program.nodes() if node.op is Op.STORE)
    kept = (node for branch, arm in left_out.items() for node in branch.blocks[1 - arm])
    results = (node.target for node in kept if node.op is Op.STORE)
    return {v for v in results if v.role is Role.LOCAL and not v.length and stores[v] == 2}


class _QuickLowering(Lowering):
    def __init__(self, spec: Spec, plan: FormatPlan, general: Lowered, usual: Usual) -> None:
        self.ports = dict(zip(plan.program.ports, general.program.ports, strict=True))
        inputs = {real: port for real, port in self.ports.items() if real.role is Role.INPUT}
        cx = _QuickContext(plan, usual.ranges)
        super().__init__(spec, spec.inputs, plan.program, cx, inputs)
        self.usual, self._straight = usual, _set_once(plan.program, usual.left_out)
        self._results: dict[Variable, Node] = {}  # of the branches that have one arm left
        self.copies = StateCopies(cx, plan.program, general.program, self.formats, usual.ranges)
        self.formats |= self.copies.formats
        onward = {node.variable: home for node, home in cx.bound_for.items() if node.variable}
        for _ in usual.left_out:  # which may be nested
            homes = {v: onward.get(v) for v in self._straight}
            found = ((node, homes.get(home, home)) for node, home in cx.bound_for.items())
            cx.bound_for = {node: home for node, home in found if home}

    def step(self, body: Block) -> None:
        """States are read first, so that a step which is not for it is soon given up."""
        loads = [n for n in body if n.op is Op.LOAD and n.target.role is Role.STATE]
        self.copies.take()
        self.block((*loads, *(node for node in body if node not in loads)))
        self.copies.keep()

    def statement(self, node: Node) -> None:
        builder = self.builder
        if node in self.usual.left_out:
            test, arm = self.cx.condition(node.args[0]), self.usual.left_out[node]
            builder.effect(Op.RAISE, builder.apply(Op.NOT, test) if arm else test, Flag.OVERFLOW)
            self.block(node.blocks[1 - arm])
        else:
            super().statement(node)

    def _number(self, node: Node) -> Number:
        if node.op is Op.LOAD and node.target in self._results:
            return self.cx.number(self._results[node.target])
        if node.op is Op.RECIPROCAL and (inverse := static_inverse(self.cx, node)):
            return inverse
        value = super()._number(node)
        if node.op is Op.MUL:
            return with_tested_product(self.cx, node, value)
        if node.op is Op.LOAD and node.target.role is Role.STATE and not node.target.dtype:
            return self._if_usual(value, node.target)
        return value

    def _if_usual(self, value: Number, state: Variable) -> Number:
        builder, span = self.builder, self.usual.ranges.get(state)
        if span is None or (isinstance(value, Fixed) and self.formats[state].is_cached):
            return value
        if isinstance(value, Fixed):
            return self.cx.confined(value, state, Reach(span, False))
        exponent = builder.bounded(Op.EXPONENT, value.node)
        most = math.ceil(math.log2(intervals.magnitude(span) / value.unit))
        least = math.floor(math.log2(span[0] / value.unit)) if span[0] > 0 else None
        tests = [(builder.constant(most), exponent)]
        tests += [(exponent, builder.constant(least))] if least is not None else []
        beyond = (builder.apply(Op.LESS, *pair) for pair in tests)
        either = functools.reduce(functools.partial(builder.apply, Op.OR), beyond)
        builder.effect(Op.RAISE, either, Flag.OVERFLOW)
        return value

    def _store(self, node: Node) -> None:
        target = node.target
        is_number = target.kind is not Kind.BOOL and not target.dtype
        if target in self._straight and is_number:
            self._results[target] = node.args[0]
        elif target.role is Role.OUTPUT:
            self.builder.store(self.ports[target], self._output(node), self._index(node))
        elif target.role is Role.STATE and is_number:
            self.copies.store(target, self.cx.number(node.args[0]))
        else:
            super()._store(node)

    def _output(self, node: Node) -> Node:
        target, port, cx = node.target, self.ports[node.target], self.cx
        if target.kind is Kind.BOOL or target.dtype or target.name in self.spec.outputs:
            return self.stored(node)
        value = cx.number(node.args[0])
        if isinstance(value, Scaled) and cx.reach(node.args[0]):
            value = cx.as_fixed(value, node.args[0], port.unit)
        room = Reach((port.lo * port.unit, port.hi * port.unit), False)
        return cx.in_range(value, port.unit, target, room).node
