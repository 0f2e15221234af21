"""Run the parts of a step that are alike in one loop, and only once while they are equal.

Equal states and equal givens make equal results, so no bit changes.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator

from qsmith.compiler.analysis.repeats import Repeat, repeats_in
from qsmith.compiler.ir.copying import Copier, Origins, constant, counted_loop, load, store
from qsmith.compiler.ir.operations import Operation
from qsmith.compiler.ir.program import Block, Kind, Node, Op, Program, Role, Variable

_TO_PASS = 10  # instructions, to put one value in a buffer and take it out again
_LEAST_WORK = 3  # times that for all that a part takes and gives, so the worst step gains little


def with_repeated_parts_joined(
    program: Program, cost: Callable[[Node], float], origins: Origins
) -> Program:
    """The decisions that are made within those parts can no longer be logged."""
    for repeat in repeats_in(program):
        joiner = _Joiner(program, repeat, origins)
        passed = len(repeat.states) + len(repeat.givens) + len(joiner.results)
        if sum(cost(first) for first, *_ in repeat.statements) >= _LEAST_WORK * _TO_PASS * passed:
            joined = dataclasses.replace(program, body=joiner.body())
            return with_repeated_parts_joined(joined, cost, origins)
    return program


class _Joiner(Copier):
    def __init__(self, program: Program, repeat: Repeat, origins: Origins) -> None:
        super().__init__(origins)
        self._program, self._repeat, self._count = program, repeat, len(repeat.states[0])
        names = ", ".join(dict.fromkeys(states[0].name for states in repeat.states))
        text = f"{self._count} parts of {names} are alike, and one pass does while they are equal"
        self._source = dataclasses.replace(program.ports[0].source, text=text, target="are_equal")
        self._places = {
            x: (alike[0], i) for alike in repeat.statements for i, x in enumerate(alike)
        }
        others = (n for n in program.nodes() if n not in self._places and n.op is not Op.DECIDED)
        self._wanted = {arg for node in others for arg in node.args if arg in self._places}
        self.results = {
            first: self._buffer(first, first.source.target or first.op.noun)
            for first, *rest in repeat.statements
            if not self._wanted.isdisjoint([first, *rest])
        }
        self._slots = [constant(0)]  # where each part's results are

    def _buffer(self, like: Node | Variable, name: str) -> Variable:
        ends = {"lo": like.lo, "hi": like.hi} if like.kind is not Kind.BOOL else {}
        buffer = Variable(f"{name}_each", Role.LOCAL, like.kind, self._source, self._count)
        held = {"slack": like.slack, "dtype": like.dtype, "is_long": like.is_long, **ends}
        return dataclasses.replace(buffer, **held)  # type: ignore[arg-type]

    def body(self) -> Block:
        repeat, source = self._repeat, self._source
        made = [node for node in self._program.body if node in repeat.ahead]
        takes: dict[Node | Variable, tuple[Node, ...]] = {
            givens[0]: givens for givens in repeat.givens if len(set(givens)) > 1
        }
        for states in repeat.states:
            takes[states[0]] = tuple(load(state, None, source) for state in states)
            made += takes[states[0]]
        buffers = {
            key: self._buffer(key, key.name if isinstance(key, Variable) else "given")
            for key in takes
        }
        for key, values in takes.items():
            made += (store(buffers[key], x, constant(i), source) for i, x in enumerate(values))
        made += self._all_equal(list(takes.values()))
        is_equal = made[-1]
        loop = counted_loop(self._count, source)
        inside = _OnePart(repeat, buffers, self.results, loop.loop_counter, self.origins)
        leave = Node(Op.BREAK, Kind.NONE, (is_equal,), source)
        made.append(dataclasses.replace(loop, blocks=((*inside.part(self._program.body), leave),)))
        for i in range(1, self._count):
            args = is_equal, constant(0), constant(i)
            self._slots.append(Node(Op.SELECT, Kind.INTEGER, args, source, lo=0, hi=i))
        made += self._slots[1:]
        for states in repeat.states:
            for state, slot in zip(states, self._slots, strict=True):
                value = load(buffers[states[0]], slot, source)
                made += value, store(state, value, None, source)
        rest = tuple(node for node in self._program.body if node not in repeat.ahead)
        return (*made, *self.block(rest))

    def _all_equal(self, rows: list[tuple[Node, ...]]) -> list[Node]:
        """Statements whose last says whether each row's values have the same bits."""
        made: list[Node] = []

        def apply(op: Operation, *args: Node) -> Node:
            kind, (lo, hi) = (
                (Kind.BOOL, (0, 1)) if op.is_condition else (Kind.INTEGER, op.bounds([]))
            )
            made.append(Node(op, kind, args, self._source, lo=lo, hi=hi))
            return made[-1]

        def tests() -> Iterator[Node]:
            for first, *others in rows:
                for other in others:
                    if first.kind is not Kind.SCALED:
                        yield apply(Op.EQUAL, first, other)
                    for half in (Op.MANTISSA, Op.EXPONENT) if first.kind is Kind.SCALED else ():
                        yield apply(Op.EQUAL, apply(half, first), apply(half, other))

        functools.reduce(functools.partial(apply, Op.AND), tests())
        return made

    def statement(self, node: Node) -> Node | None:
        if node in self._wanted:
            first, part = self._places[node]
            return self.emit(load(self.results[first], self._slots[part], node.source))
        if node in self._places or (node.op is Op.DECIDED and node.args[0] in self._places):
            return None
        copy = self.copy(node)
        return self.emit(copy) if node.op is not Op.IF or any(copy.blocks) else None


class _OnePart(Copier):
    """Copies the first part alone, as the body of the loop."""

    def __init__(
        self,
        repeat: Repeat,
        buffers: dict[Node | Variable, Variable],
        results: dict[Node, Variable],
        counter: Node,
        origins: Origins,
    ) -> None:
        super().__init__(origins)
        self._own = {first for first, *_ in repeat.statements}
        self._buffers, self._results, self._counter = buffers, results, counter

    def part(self, body: Block) -> Block:
        for key, buffer in self._buffers.items():
            if isinstance(key, Node):
                self.new[key] = load(buffer, self._counter, buffer.source)
        return (*self.new.values(), *self.block(body))

    def statement(self, node: Node) -> Node | None:
        if node.op is Op.IF:
            copy = self.copy(node)
            return self.emit(copy) if any(copy.blocks) else None
        if node not in self._own:
            return None
        copy = self.copy(node)
        if node.variable in self._buffers:
            args = (*copy.args, self._counter)
            copy = dataclasses.replace(copy, variable=self._buffers[node.target], args=args)
        self.emit(copy)
        if node in self._results:
            self.emit(store(self._results[node], copy, self._counter, node.source))
        return copy
