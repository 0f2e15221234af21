"""Move a delay line along inside the loop that reads it, and not in a loop of its own."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from qsmith.compiler.analysis.windows import Shift, shifts
from qsmith.compiler.ir.copying import (
    Copier,
    Origins,
    constant,
    counted_loop,
    integer_sum,
    load,
    store,
)
from qsmith.compiler.ir.program import Block, Node, Op, Program, Role, Variable, walk
from qsmith.compiler.passes.paired_products import in_pairs
from qsmith.language.source import Source


def shifts_in_passing(block: Block) -> dict[Node, list[Shift]]:
    """Shifts by one place, by the next loop to touch the line, if that reads all of it in order."""
    found: dict[Node, list[Shift]] = {}
    for shift in (shift for shift in shifts(block) if abs(shift.by) == 1):
        later = block[block.index(shift.heads[0]) + 1 :]
        touching = (n for n in later if any(x.variable is shift.line for x in walk((n,))))
        if (reader := next(touching, None)) and _reads_in_order(reader, shift.line):
            found.setdefault(reader, []).append(shift)
    return found


def _reads_in_order(loop: Node, line: Variable) -> bool:
    return (loop.op, loop.hi) == (Op.FOR, line.size - 1) and all(
        node.op is Op.LOAD and node.index is loop.counter
        if node.variable is line
        else node.op is not Op.BREAK
        for node in walk(loop.blocks[0])
    )


def with_shifts_in_passing(program: Program, multiplies_pairs: bool, origins: Origins) -> Program:
    """With `multiplies_pairs`, dot products take two elements at a time too."""
    if not any(variable.length for variable in program.variables()):
        return program
    return dataclasses.replace(program, body=_Mover(multiplies_pairs, origins).block(program.body))


class _Mover(Copier):
    def __init__(self, multiplies_pairs: bool, origins: Origins) -> None:
        super().__init__(origins)
        self._multiplies_pairs = multiplies_pairs
        self._moves: dict[Node, list[Shift]] = {}

    def block(self, block: Block) -> Block:
        self._moves |= (moves := shifts_in_passing(block))
        return super().block(without_shifts(block, moves))

    def statement(self, node: Node) -> Node | None:
        moves = self._moves.get(node, [])
        made = in_pairs(node, moves, [self]) if self._multiplies_pairs else None
        if not made and not moves:
            return super().statement(node)
        for statement in made or in_one_pass(node, moves, [self]):
            self.emit(statement)
        return None


def without_shifts(block: Block, moves: dict[Node, list[Shift]]) -> Block:
    moving = {x for found in moves.values() for shift in found for x in (shift.loop, *shift.heads)}
    return tuple(node for node in block if node not in moving)


def in_one_pass(loop: Node, moves: Sequence[Shift], steps: Sequence[Copier]) -> Block:
    """A loop that does the work of several steps on each element, and moves lines as they would."""
    lines = [(_Rising if shift.by > 0 else _Falling)(shift, steps, loop) for shift in moves]
    length, peeled = int(loop.hi) + 1, len(steps) * any(shift.by < 0 for shift in moves)
    inner = [node for node in walk(loop.blocks[0]) if node.op is Op.LOAD]

    def one_pass(index: Node) -> list[Node]:
        made: list[Node] = []
        for line in lines:
            for step, element in zip(steps, line.elements(index, made), strict=True):
                step.in_hand |= {x: element for x in inner if x.target is line.variable}
        for step in steps:
            step.new[loop.loop_counter] = index
            made += step.block(loop.blocks[0])
        return made

    main = counted_loop(length - peeled, loop.source)
    main = dataclasses.replace(main, blocks=(tuple(one_pass(main.loop_counter)),))
    last = [node for place in range(length - peeled, length) for node in one_pass(constant(place))]
    return (*(node for line in lines for node in line.opening()), main, *last)


class _Line:
    def __init__(self, shift: Shift, steps: Sequence[Copier], reader: Node) -> None:
        self.variable, self._source = shift.line, reader.source
        self._head_source = shift.heads[0].source
        self._heads = [step.get(shift.heads[0].args[0]) for step in steps]

    def opening(self) -> list[Node]:
        """What comes before the loop."""
        return []

    def elements(self, index: Node, made: list[Node]) -> list[Node]:
        """What each step finds at this index. The statements that it takes join `made`."""
        raise NotImplementedError


class _Rising(_Line):
    """The newest element is first. Each step carries one to the next place."""

    def __init__(self, shift: Shift, steps: Sequence[Copier], reader: Node) -> None:
        super().__init__(shift, steps, reader)
        one = {"name": "newer", "role": Role.LOCAL, "length": None, "shape": (), "initial": ()}
        self._carries = [dataclasses.replace(shift.line, **one) for _ in steps]  # type: ignore[arg-type]

    def opening(self) -> list[Node]:
        return self._carried(self._heads, self._head_source)

    def elements(self, index: Node, made: list[Node]) -> list[Node]:
        older = load(self.variable, index, self._source)
        newer = [load(carry, None, self._source) for carry in self._carries]
        made += older, *newer, store(self.variable, newer[-1], index, self._source)
        made += self._carried([older, *newer], self._source)
        return newer

    def _carried(self, values: list[Node], source: Source) -> list[Node]:
        pairs = zip(self._carries, values, strict=False)
        return [store(carry, value, None, source) for carry, value in pairs]


class _Falling(_Line):
    """The newest element is last. Each step reads one place further ahead than the one before."""

    def elements(self, index: Node, made: list[Node]) -> list[Node]:
        found, size = [], self.variable.size
        for ahead in range(1, len(self._heads) + 1):
            if index.op is not Op.CONST:
                made.append(place := integer_sum([(1, index)], ahead, self._source))
            elif (place := constant(int(index.number) + ahead)).number >= size:
                found.append(self._heads[int(place.number) - size])
                continue
            found.append(load(self.variable, place, self._source))
            made.append(found[-1])
        made.append(store(self.variable, found[-1], index, self._source))
        return found
