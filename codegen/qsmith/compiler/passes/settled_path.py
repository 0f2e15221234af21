"""A second, short step for when states that the data do not move have settled.

A Kalman filter's covariance is such a state. Near its limit, and with every input present, all
that follows from it is a constant, so the short step leaves it alone and uses those constants.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping
from typing import NamedTuple

from qsmith.compiler.ir.arithmetic import MOST_FACTOR, SATURATED, Care
from qsmith.compiler.ir.copying import (
    Copier,
    Origins,
    constant,
    integer_sum,
    load,
    refreshing,
    store,
)
from qsmith.compiler.ir.operations import Operation
from qsmith.compiler.ir.program import Block, Kind, Node, Number, Op, Program, Role, Variable, walk
from qsmith.compiler.ir.rewrite import without_dead_code
from qsmith.language.source import Source

LATCH = "step.is_settled"  # no state of a spec has this name


class Settled(NamedTuple):
    value: Number
    reach: int = 0  # how far a count or a mantissa may be from it, and still be taken for it


class NotConstantError(Exception):
    """A settled state is updated in a way that cannot be worked out ahead of time."""


def with_settled_path(
    program: Program,
    settled: Mapping[Variable, Settled],
    origins: Origins,
    whole: Program | None = None,
) -> Program:
    """`whole` does the same as `program`, and is what runs until the states have settled."""
    whole = whole or program
    if not settled:
        return whole
    names = ", ".join(dict.fromkeys(state.name for state in settled))
    text = f"a short step, once these have settled: {names}"
    source = dataclasses.replace(program.ports[0].source, text=text, target="is_settled")
    # The short step leaves those states alone, so they need no test until a whole step has run.
    latch = Variable(LATCH, Role.STATE, Kind.BOOL, source, initial=(False,), is_cached=True)
    unlatch = store(latch, Node(Op.CONST, Kind.BOOL, value=False, lo=0, hi=0), None, source)
    before, after = load(latch, None, source), load(latch, None, source)
    test = settled_test(settled, source)
    testing = (*test, store(latch, test[-1], None, source))
    presences, copier = _presences(program), Copier({})
    behind = {node for cone in presences.values() for node in cone}
    made = [before, _mostly(before, (), testing), after]
    made += copier.block(tuple(node for node in program.nodes() if node in behind))
    applies = after
    for present in map(copier.get, presences):
        made.append(applies := Node(Op.AND, Kind.BOOL, (applies, present), source, lo=0, hi=1))
    short = Folder(program, {v: point.value for v, point in settled.items()}, origins).step()
    body = (*made, _mostly(applies, short.body, (unlatch, *whole.body)))
    return Program(body, program.ports, refreshing(program, (dataclasses.replace(unlatch),)))


def _mostly(condition: Node, usual: Block, rare: Block) -> Node:
    return Node(Op.IF, Kind.NONE, (condition,), condition.source, blocks=(usual, rare), rare_arm=1)


def settled_test(settled: Mapping[Variable, Settled], source: Source) -> Block:
    """Statements whose last says whether the states are near enough to their limits."""
    made: list[Node] = []

    def apply(op: Operation, *args: Node) -> Node:
        made.append(Node(op, Kind.BOOL, args, source, lo=0, hi=1))
        return made[-1]

    tests = []
    for state, (value, reach) in settled.items():
        made.append(held := load(state, None, source))
        if isinstance(value, tuple):
            if state.slack:  # so that one value has several forms
                lo, hi = Op.SCALED_NORMALISE.bounds([(held.lo, held.hi)])
                made.append(
                    held := Node(Op.SCALED_NORMALISE, Kind.SCALED, (held,), source, lo=lo, hi=hi)
                )
            tests.append(apply(Op.SCALED_NEAR, held, _scaled(value, 0), constant(reach)))
        elif state.kind is Kind.BOOL:
            tests.append(held if value else apply(Op.NOT, held))
        elif not reach:
            tests.append(apply(Op.EQUAL, held, constant(value)))
        else:
            least, most = value - reach - 1, value + reach + 1
            tests += [apply(Op.LESS, constant(least), held)] if least >= held.lo else []
            tests += [apply(Op.LESS, held, constant(most))] if most <= held.hi else []
    last = functools.reduce(functools.partial(apply, Op.AND), tests)
    return (*(node for node in made if node is not last), last)


def _applied(like: Node, op: Operation, own: int, *args: Node) -> Node:
    lo, hi = op.bounds([(x.lo, x.hi) for x in args], own)
    return Node(op, Kind.INTEGER, args, like.source, own, lo=lo, hi=hi)


def _scaled(value: tuple[int, int], slack: int) -> Node:
    return Node(Op.CONST, Kind.SCALED, value=value, slack=slack, lo=value[1], hi=value[1])


def _presences(program: Program) -> dict[Node, set[Node]]:
    """Each test that an input is present, with its statements, if those can run ahead."""
    cones: dict[Node, set[Node]] = {}
    for node in program.nodes():
        args = [arg for arg in node.args if arg.op is not Op.CONST]
        is_pure = not node.flag and node.kind is not Kind.NONE and node.op is not Op.COUNTER
        is_pure &= node.variable is None or node.target.role is Role.INPUT
        if is_pure and all(arg in cones for arg in args):
            cones[node] = {node}.union(*(cones[arg] for arg in args))
    return {node: cone for node, cone in cones.items() if node.op is Op.PRESENT}


class Folder(Copier):
    """Copies a step with every input present and some states known, working out what it can."""

    def __init__(
        self,
        program: Program,
        known: Mapping[Variable, Number],
        origins: Origins,
        keeps_flags: bool = True,
    ) -> None:
        super().__init__(origins)
        self._program, self._states, self._keeps_flags = program, known.keys(), keeps_flags
        self._present, self._memory = _presences(program), dict(known)
        self.folded: list[Node] = []  # the statements that no longer have to run

    def step(self) -> Program:
        return without_dead_code(self.whole())

    def whole(self) -> Program:
        return Program(self.block(self._program.body), self._program.ports)

    def statement(self, node: Node) -> Node | None:
        args = [self.get(arg) for arg in node.args]
        if node in self._present:
            return self._constant(node, True)
        if node.blocks:
            return self._branch(node, args[0]) if node.op is Op.IF else self._loop(node)
        if node.op is Op.STORE:
            return self._store(node, args[0])
        if node.op is Op.LOAD and node.target in self._memory:
            return self._constant(node, self._memory[node.target])
        if node.op is Op.RAISE and not (self._keeps_flags and args[0].hi):
            return None
        if node.kind is not Kind.NONE and node.op is not Op.LOAD:
            values = [arg.value for arg in args if arg.op is Op.CONST]
            is_known = len(values) == len(args)
            if is_known and not (node.flag and node.op.fault and node.op.fault(*values)):
                return self._constant(node, node.op.value(node.own, *values))
            if is_known and node.always_flags:
                self.emit(self.copy(node, flag=node.flag * self._keeps_flags))
                return self._constant(node, node.op.value(node.own, *values))
            if simpler := self._simpler(node, args):
                return simpler
        return self.emit(self.copy(node, flag=node.flag * self._keeps_flags))

    def _constant(self, node: Node, value: Number) -> Node:
        self.folded.append(node)
        if isinstance(value, tuple):
            return _scaled(value, node.slack)
        value = bool(value) if node.kind is Kind.BOOL else int(value)
        return Node(Op.CONST, node.kind, value=value, lo=int(value), hi=int(value))

    def _simpler(self, node: Node, args: list[Node]) -> Node | None:
        if node.op in (Op.SELECT, Op.AND, Op.OR):
            through = node.op.passes_through([(arg.lo, arg.hi) for arg in args])
            return None if through is None else args[through]
        if node.op is Op.SCALED_TIMES:
            return self._product(node, *args)
        return None

    def _product(self, node: Node, factor: Node, x: Node) -> Node | None:
        """With a known exponent, the same product needs no variable shift, nor saturation."""
        if not isinstance(factor.value, tuple) or abs(2 * factor.value[0]) > MOST_FACTOR:
            return None
        mantissa, shift = constant(2 * factor.value[0]), factor.value[1] + 1
        if node.value == Care.WIDE:
            steps = [_applied(node, Op.MUL, 0, x, mantissa)]
            steps.append(_applied(node, Op.SHIFT_DOWN, 32, steps[0]))
        else:
            steps = [_applied(node, Op.MUL_HIGH, 0, x, mantissa)]
        if shift < -31 or steps[-1].magnitude * 2.0**shift > min(SATURATED, -node.lo, node.hi):
            return None
        high = [self.emit(step) for step in steps][-1]
        if shift >= 0:
            return self.emit(integer_sum([(1 << shift, high)], 0, node.source)) if shift else high
        return self.emit(_applied(node, Op.ROUND, -shift, high))

    def _store(self, node: Node, value: Node) -> Node | None:
        if value.op is Op.CONST and not node.target.length:
            self._memory[node.target] = value.value
        else:
            self._forget({node.target})
        return None if node.target in self._states else self.emit(self.copy(node))

    def _forget(self, variables: set[Variable]) -> None:
        if not variables.isdisjoint(self._states):
            raise NotConstantError
        self._memory = {v: value for v, value in self._memory.items() if v not in variables}

    def _branch(self, node: Node, condition: Node) -> Node | None:
        if condition.op is Op.CONST:
            for statement in self.block(node.blocks[0 if condition.value else 1]):
                self.emit(statement)
            return None
        before, arms = self._memory, []
        for arm in node.blocks:
            self._memory = dict(before)
            arms.append(self.block(arm))
        self._memory = before
        self._forget(_stored(node))
        return self.emit(self.copy(node, blocks=tuple(arms)))

    def _loop(self, node: Node) -> Node:
        self._forget(_stored(node))
        self.new[node.loop_counter] = counter = dataclasses.replace(node.loop_counter)
        copy = self.copy(node, counter=counter)
        self._forget(_stored(node))
        return self.emit(copy)


def _stored(node: Node) -> set[Variable]:
    return {inner.target for inner in walk((node,)) if inner.op is Op.STORE}
