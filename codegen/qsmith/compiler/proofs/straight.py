"""A step as straight-line arithmetic on numbers, which is all that the proofs have rules for."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from qsmith.compiler.analysis.forms import Cell
from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.arithmetic import SATURATED
from qsmith.compiler.ir.copying import Copier, constant, store
from qsmith.compiler.ir.operations import Operation
from qsmith.compiler.ir.program import Block, Kind, Node, Op, Program, Role, Variable
from qsmith.language.source import Source

# They stop at SATURATED or beyond, unless they are marked `free`.
SATURATING = (Op.TO_FIXED, Op.TO_WIDE, Op.SCALED_TIMES, Op.SCALED_TIMES_SHORT, Op.MUL_SATURATED)
_TRUE, _FALSE = (Node(Op.CONST, Kind.BOOL, value=x, lo=x, hi=x) for x in (True, False))


class Stopped(Exception):
    """No rule covers a statement. Its argument, if it has one, says why, for the user."""


def stopped_at(source: Source) -> str:
    return f"the proof stops at {source}"


# The inputs' elements that are absent, each with its bit of validity, which is true at a rail.
Absent = Mapping[tuple[str, int], bool]


class Visit(NamedTuple):
    """One time that a step may meet a clamp, in terms of the straight program."""

    value: Node  # what is clamped
    guards: tuple[tuple[Node, bool], ...]  # the conditions of the branches around it


class Straight(NamedTuple):
    program: Program
    visits: Mapping[Node, Sequence[Visit]]  # of each clamp


def straightened(
    program: Program, states: Sequence[Variable], kind: Kind, absent: Absent | None, idle: int
) -> Straight:
    """Loops are unrolled, branches become choices, and a stored condition is 0 or 1 of `kind`.

    Each cell is loaded once and stored last, and the states join the ports. Clamps with a flag in
    `idle` are taken not to act. With no `absent`, every input is taken to be present, provided that
    the program tests for that, so that its header states the assumption.
    """
    if absent is None and any(node.op is Op.PRESENT for node in program.nodes()):
        absent = {}
    copier = _Straightener(kind, idle, absent)
    results = [*(v for v in program.ports if v.role is Role.OUTPUT), *states]
    copier.run(program.body)
    for v in results:
        for i in range(v.size):
            value = copier.read((v, i), v.source)
            value = copier.counted(value) if v.kind is Kind.BOOL else value
            copier.emit(store(v, value, constant(i) if v.length else None, value.source))
    return Straight(Program(needed(copier.body), (*program.ports, *states)), copier.visits)


def needed(body: Sequence[Node]) -> Block:
    """The stores, and what they are made from."""
    live = {node for node in body if node.op is Op.STORE}
    for node in reversed(body):
        live.update(node.args if node in live else ())
    return tuple(node for node in body if node in live)


class _Straightener(Copier):
    def __init__(self, kind: Kind, idle_flags: int, absent: Absent | None) -> None:
        super().__init__({})
        self.kind, self.idle_flags, self.absent = kind, idle_flags, absent
        self.visits: dict[Node, list[Visit]] = {}
        self.body = self._statements
        self._guards: tuple[tuple[Node, bool], ...] = ()  # of the branches around a statement
        self._shared: dict[Hashable, Node] = {}
        self._loaded: dict[Cell, Node] = {}
        self._stored: dict[Cell, Node] = {}

    def emit(self, node: Node) -> Node:
        """Equal work is shared, so that a statement has only one counterpart to be paired with."""
        args = tuple(arg.value if arg.op is Op.CONST else arg for arg in node.args)
        key = node.op, args, node.own, node.variable, node.free, node.claimed, node.lo, node.hi
        if key not in self._shared:
            self._shared[key] = super().emit(node)
        return self._shared[key]

    def run(self, block: Block) -> None:
        for node in block:
            if (value := self.statement(node)) is not None:
                self.new[node] = value

    def statement(self, node: Node) -> Node | None:
        args, op = [self.get(arg) for arg in node.args], node.op
        if op is Op.FOR:
            for turn in range(int(node.hi) + 1):
                self.new[node.loop_counter] = constant(turn)
                self.run(node.blocks[0])
        elif op is Op.IF:
            self._branch(node, args[0])
        elif op is Op.STORE:
            self._stored[self._cell(node, args)] = args[0]
        elif op is Op.LOAD and node.target.role is not Role.TABLE:
            return self.read(self._cell(node, args), node.source)
        elif op is Op.BREAK:
            raise Stopped(stopped_at(node.source))
        elif node.kind is not Kind.NONE:
            return self._value(node, args)
        return None

    def _value(self, node: Node, args: list[Node]) -> Node:
        op, source = node.op, node.source
        if op is Op.PRESENT:
            return _FALSE if self._reads_absent(node) else _TRUE
        if op is Op.LIMIT:
            self.visits.setdefault(node, []).append(Visit(args[0], self._guards))
        if op in (Op.LIMIT, Op.SCALED_LIMIT) and node.flag & self.idle_flags:
            is_sure = op is Op.LIMIT and self.kind is Kind.INTEGER and not self._guards
            return self._unsaturated(args[0], args[1].lo, args[2].hi) if is_sure else args[0]
        if all(arg.op is Op.CONST for arg in args) and (known := _folded(node, args)):
            return known
        if node.dtype:
            return self.emit(self.copy(node))
        if op is Op.SELECT:
            return self._chosen(*args, source=source)
        if op in (Op.AND, Op.OR):
            return self._joined(op, *args, source=source)
        if op is Op.EQUAL:
            a, b = (self.counted(x) if x.kind is Kind.BOOL else x for x in args)
            sides = (self._test(Op.LESS, source, *pair) for pair in ((a, b), (b, a)))
            return self._test(Op.NOT, source, self._joined(Op.OR, *sides, source=source))
        return self.emit(self.copy(node))

    def _reads_absent(self, node: Node) -> bool:
        if self.absent and node.op is Op.LOAD and node.target.role is Role.INPUT:
            v, i = self._cell(node, [self.get(arg) for arg in node.args])
            return (v.name, i) in self.absent
        return bool(self.absent) and any(map(self._reads_absent, node.args))

    def _unsaturated(self, node: Node, lo: float, hi: float) -> Node:
        """The same integer, given that it is within bounds which its saturations lie beyond."""
        if node.dtype or node.op is Op.CONST or (lo <= node.lo and node.hi <= hi):
            return node
        args = list(node.args)
        if node.op is Op.SUM:
            for i, weight in enumerate(node.weights):
                others = ((w, (x.lo, x.hi)) for w, x in node.terms[:i] + node.terms[i + 1 :])
                least, most = intervals.weighted(others, node.number)
                ends = sorted(((lo - most) // weight, (hi - least) // weight))
                args[i] = self._unsaturated(args[i], ends[0], ends[1] + 1)
        elif node.op in (Op.ROUND, Op.SHIFT_DOWN):
            args[0] = self._unsaturated(args[0], (lo - 1) * 2**node.own, (hi + 1) * 2**node.own)
        elif node.op is Op.LIMIT and args[1].hi < lo and hi < args[2].lo:
            return self._unsaturated(args[0], lo, hi)
        elif node.op in SATURATING and max(-lo, hi) < SATURATED:
            return self.emit(dataclasses.replace(node, free=True))
        return self.emit(dataclasses.replace(node, args=tuple(args)))

    def _cell(self, access: Node, args: list[Node]) -> Cell:
        if access.target.length and args[-1].op is not Op.CONST:
            raise Stopped(stopped_at(access.source))
        return access.target, int(args[-1].number) if access.target.length else 0

    def read(self, cell: Cell, source: Source) -> Node:
        if found := self._stored.get(cell) or self._loaded.get(cell):
            return found
        v, i = cell
        is_bool = v.kind is Kind.BOOL
        if is_bool and v.role is Role.INPUT and self.absent is not None:
            return _TRUE if self.absent.get((v.name, i), True) else _FALSE
        if v.role is not Role.STATE and (is_bool or v.role is not Role.INPUT):
            raise Stopped(stopped_at(source))
        lo, hi = (0, 1) if is_bool else (v.lo, v.hi)
        args, kind = (constant(i),) if v.length else (), self.kind if is_bool else v.kind
        found = self.emit(
            Node(Op.LOAD, kind, args, source, variable=v, lo=lo, hi=hi, slack=v.slack)
        )
        self._loaded[cell] = self._test(Op.LESS, source, constant(0), found) if is_bool else found
        return self._loaded[cell]

    def _branch(self, node: Node, condition: Node) -> None:
        if condition.op is Op.CONST:
            return self.run(node.blocks[0 if condition.value else 1])
        before, guards, arms = self._stored, self._guards, []
        is_plain = condition.op is not Op.NOT  # a choice is on the condition under a NOT
        test = condition if is_plain else condition.args[0]
        for block, truth in zip(node.blocks, (is_plain, not is_plain), strict=True):
            self._stored, self._guards = dict(before), (*guards, (test, truth))
            self.run(block)
            arms.append(self._stored)
        self._stored, self._guards = dict(before), guards
        for cell in arms[0] | arms[1]:
            if cell[0].role is Role.STATE or all(cell in arm for arm in arms):
                a, b = (arm.get(cell) or self.read(cell, node.source) for arm in arms)
                self._stored[cell] = self._chosen(condition, a, b, source=node.source)
        return None

    def _test(self, op: Operation, source: Source, *args: Node) -> Node:
        node = Node(op, Kind.BOOL, args, source, lo=0, hi=1)
        is_known = all(arg.op is Op.CONST for arg in args)
        return (is_known and _folded(node, args)) or self.emit(node)

    def counted(self, condition: Node) -> Node:
        return self._chosen(condition, constant(1), constant(0), source=condition.source)

    def _joined(self, op: Operation, *args: Node, source: Source) -> Node:
        if (through := op.passes_through([(x.lo, x.hi) for x in args])) is not None:
            return args[through]
        counts = tuple(map(self.counted, args))
        total = self.emit(Node(Op.SUM, self.kind, counts, source, 0, (1, 1), lo=0, hi=2))
        return self._test(Op.LESS, source, constant(int(op is Op.AND)), total)

    def _chosen(self, test: Node, *arms: Node, source: Source) -> Node:
        a, b = arms
        if test.op is Op.CONST or a is b:
            return a if test.value else b
        if test.op is Op.NOT:
            return self._chosen(test.args[0], b, a, source=source)
        if a.kind is Kind.BOOL:
            count = self._chosen(test, *map(self.counted, arms), source=source)
            return self._test(Op.LESS, source, constant(0), count)
        kind = Kind.SCALED if a.kind is Kind.SCALED else self.kind
        node = Node(Op.SELECT, kind, (test, a, b), source, slack=max(a.slack, b.slack))
        return self.emit(dataclasses.replace(node, lo=min(a.lo, b.lo), hi=max(a.hi, b.hi)))


def _folded(node: Node, args: Sequence[Node]) -> Node | None:
    """What is exact and has constant arguments, such as an index in an unrolled loop."""
    if node.op is Op.LOAD:
        value = node.target.initial[int(args[0].number) if args else 0]
    elif node.kind in (Kind.BOOL, Kind.INTEGER):
        value = node.op.value(node.own, *(arg.value for arg in args))
    else:
        return None
    if node.kind is Kind.BOOL:
        return _TRUE if value else _FALSE
    if isinstance(value, tuple):
        return None
    return constant(int(value) if node.kind is Kind.INTEGER else float(value))
