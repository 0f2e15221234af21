"""Work out ahead of time what follows from states that are known, with every input present."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from qsmith.compiler.ir.arithmetic import MOST_FACTOR, SATURATED, Care
from qsmith.compiler.ir.copying import Copier, Origins, constant, integer_sum
from qsmith.compiler.ir.interpreter import Interpreter
from qsmith.compiler.ir.operations import Operation
from qsmith.compiler.ir.operations.scaled import shift_of_times
from qsmith.compiler.ir.program import (
    Kind,
    Node,
    Number,
    Op,
    Program,
    Role,
    Variable,
    repeats,
    walk,
)
from qsmith.compiler.ir.rewrite import without_dead_code


class NotConstantError(Exception):
    """A known state is used or updated in a way that cannot be worked out ahead of time."""


class _Elements(list[Any]):
    """Of a variable, with None for each that is not known."""

    def __getitem__(self, index: Any) -> Any:
        if (value := super().__getitem__(index)) is None:
            raise NotConstantError
        return value


def known_number(value: Number, kind: Kind, slack: int = 0) -> Node:
    if isinstance(value, tuple):
        return Node(Op.CONST, Kind.SCALED, value=value, slack=slack, lo=value[1], hi=value[1])
    value = bool(value) if kind is Kind.BOOL else int(value)
    return Node(Op.CONST, kind, value=value, lo=int(value), hi=int(value))


def _applied(like: Node, op: Operation, own: int, *args: Node) -> Node:
    lo, hi = op.bounds([(x.lo, x.hi) for x in args], own)
    return Node(op, Kind.INTEGER, args, like.source, own, lo=lo, hi=hi)


def presence_tests(program: Program) -> dict[Node, set[Node]]:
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
        known: Mapping[Variable, Sequence[Number]],
        origins: Origins,
        keeps_flags: bool = True,
    ) -> None:
        super().__init__(origins)
        self._program, self._keeps_flags = program, keeps_flags
        self._present = presence_tests(program)
        self._memory: dict[Variable, Sequence[Number | None]] = dict(known)
        self._unwritten = set(known)  # whose stores are left out, so that only `_memory` has them
        self.folded: list[tuple[Node, int]] = []  # what no longer has to run, and how often it did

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
            return self._load(node)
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
        self.folded.append((node, 1))
        return known_number(value, node.kind, node.slack)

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
        mantissa, shift = constant(2 * factor.value[0]), factor.value[1] + shift_of_times(node.own)
        if node.value == Care.WIDE:
            steps = [_applied(node, Op.MUL, 0, x, mantissa)]
            steps.append(_applied(node, Op.SHIFT_DOWN, 32, steps[0]))
        elif node.value == Care.FINE:
            steps = [_applied(node, Op.MUL_ROUND, 32, x, mantissa)]
        else:
            steps = [_applied(node, Op.MUL_HIGH, 0, x, mantissa)]
        if shift < -31 or steps[-1].magnitude * 2.0**shift > min(SATURATED, -node.lo, node.hi):
            return None
        high = [self.emit(step) for step in steps][-1]
        if shift >= 0:
            return self.emit(integer_sum([(1 << shift, high)], 0, node.source)) if shift else high
        return self.emit(_applied(node, Op.ROUND, -shift, high))

    def _element(self, access: Node) -> int | None:
        index = self.get(access.index) if access.index else constant(0)
        return int(index.number) if index.op is Op.CONST else None

    def _load(self, node: Node) -> Node:
        element = self._element(node)
        if element is not None and (value := self._memory[node.target][element]) is not None:
            return self._constant(node, value)
        if node.target in self._unwritten:
            raise NotConstantError
        return self.emit(self.copy(node))

    def _store(self, node: Node, value: Node) -> Node | None:
        target, element = node.target, self._element(node)
        if value.op is Op.CONST and element is not None:
            elements = list(self._memory.get(target, [None] * target.size))
            elements[element] = value.value
            self._memory[target] = elements
        else:
            self._forget({target})
        return None if target in self._unwritten else self.emit(self.copy(node))

    def _forget(self, variables: set[Variable]) -> None:
        if not variables.isdisjoint(self._unwritten):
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

    def _loop(self, node: Node) -> Node | None:
        written, touched = _stored(node), {x.target for x in walk((node,)) if x.variable}
        results = self._results(node) if any(v.length for v in self._unwritten) else None
        is_private = all(v.role is Role.LOCAL or v in self._unwritten for v in written)
        if results is not None and is_private and not touched.isdisjoint(self._unwritten):
            self._memory |= results
            self._unwritten |= written
            self.folded += repeats((node,))
            return None
        self._forget(written)
        self.new[node.loop_counter] = counter = dataclasses.replace(node.loop_counter)
        copy = self.copy(node, counter=counter)
        self._forget(written)
        self._memory |= results or {}
        return self.emit(copy)

    def _results(self, loop: Node) -> dict[Variable, Sequence[Number | None]] | None:
        """What a loop stores, if it reads only what is known, and raises no flag."""
        inside = set(walk((loop,)))
        given = {x: self.get(x) for node in inside for x in node.args if x not in inside}
        if any(x.op is not Op.CONST for x in given.values()):
            return None
        runner = Interpreter(Program((loop,), ()))
        for v in runner.memory:
            unknown = v.initial if v.role is Role.TABLE else [None] * v.size
            runner.memory[v] = _Elements(self._memory.get(v, unknown))
        try:
            flags = runner.step({}, {node: x.value for node, x in given.items()})
        except NotConstantError:
            return None
        return None if flags else {v: [*runner.memory[v]] for v in _stored(loop)}


def _stored(node: Node) -> set[Variable]:
    return {inner.target for inner in walk((node,)) if inner.op is Op.STORE}
