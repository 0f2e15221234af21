"""Move a delay line along inside the loop that reads it, and not in a loop of its own."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from qsmith.compiler.analysis.windows import Shift, shifts
from qsmith.compiler.ir.copying import Copier, Origins, load, store
from qsmith.compiler.ir.program import Block, Node, Op, Program, Role, Variable, walk


class InPassing(NamedTuple):
    shift: Shift  # by one place
    reader: Node  # the next loop to touch the line, which reads all of it in order


def shifts_in_passing(block: Block) -> list[InPassing]:
    found = []
    for shift in (shift for shift in shifts(block) if shift.by == 1):
        later = block[block.index(shift.heads[0]) + 1 :]
        touching = (n for n in later if any(x.variable is shift.line for x in walk((n,))))
        if (reader := next(touching, None)) and _reads_in_order(reader, shift.line):
            found.append(InPassing(shift, reader))
    return found


def _reads_in_order(loop: Node, line: Variable) -> bool:
    return (loop.op, loop.hi) == (Op.FOR, line.size - 1) and all(
        node.op is Op.LOAD and node.index is loop.counter
        if node.variable is line
        else node.op is not Op.BREAK
        for node in walk(loop.blocks[0])
    )


def with_shifts_in_passing(program: Program, origins: Origins) -> Program:
    if not any(variable.length for variable in program.variables(Role.STATE)):
        return program
    return dataclasses.replace(program, body=_Carrier(origins).block(program.body))


class _Carrier(Copier):
    """Each pass puts the carry in its place, and carries on what was there."""

    def __init__(self, origins: Origins) -> None:
        super().__init__(origins)
        self._shifts: dict[Node, Shift] = {}  # by its loop, and by its store to the first place
        self._readers: dict[Node, list[Variable]] = {}
        self._carries: dict[Variable, Variable] = {}
        self._in_hand: dict[Variable, Node] = {}

    def block(self, block: Block) -> Block:
        for shift, reader in shifts_in_passing(block):
            self._shifts |= dict.fromkeys([shift.loop, *shift.heads], shift)
            self._readers.setdefault(reader, []).append(shift.line)
        return super().block(block)

    def statement(self, node: Node) -> Node | None:
        if node.op is Op.LOAD and node.target in self._in_hand:
            return self._in_hand[node.target]
        if node in self._readers:
            return self._reader(node)
        if node not in self._shifts:
            return super().statement(node)
        if node.op is Op.STORE:
            carry = self._carries[node.target] = dataclasses.replace(
                node.target, name="newer", role=Role.LOCAL, length=None, shape=(), initial=()
            )
            self.emit(store(carry, self.get(node.args[0]), None, node.source))
        return None

    def _reader(self, loop: Node) -> Node:
        index, source, moves = loop.loop_counter, loop.source, list[Node]()
        for line in self._readers[loop]:
            carry = self._carries[line]
            older, newer = load(line, index, source), load(carry, None, source)
            moves += older, newer, store(line, newer, index, source)
            moves.append(store(carry, older, None, source))
            self._in_hand[line] = newer
        body = (*moves, *self.block(loop.blocks[0]))
        for line in self._readers[loop]:
            del self._in_hand[line]
        return self.emit(self.copy(loop, blocks=(body,)))
