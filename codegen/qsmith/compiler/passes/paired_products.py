"""Take a dot product of 16-bit buffers two elements at a time, where the core can."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

from qsmith.compiler.ir.copying import (
    Copier,
    Origins,
    constant,
    counted_loop,
    integer_sum,
    load,
    store,
)
from qsmith.compiler.ir.operations.paired import PAIR
from qsmith.compiler.ir.program import Block, Kind, Node, Op, Program, Role, Variable
from qsmith.compiler.ir.types import INT16, INT32
from qsmith.compiler.passes.delay_lines import InPassing, shifts_in_passing


class _Dot(NamedTuple):
    """A loop that adds the products of two buffers' first elements to a total, exactly."""

    total: Variable
    factors: tuple[Variable, ...]


def _dot(loop: Node) -> _Dot | None:
    body = loop.blocks[0] if loop.op is Op.FOR and loop.hi > PAIR else ()
    if not body or body[-1].op is not Op.STORE or body[-1].target.role is not Role.LOCAL:
        return None
    total, update = body[-1].target, body[-1].args[0]
    products = [x for x in update.args if x.variable is not total]
    if total.length or total.is_wide or update.weights != (1, 1) or update.value:
        return None
    if [x.op for x in products] != [Op.MUL] or total.dtype:
        return None
    loads = products[0].args
    is_paired = all(x.op is Op.LOAD and x.index is loop.counter for x in loads) and all(
        not x.target.dtype and not x.target.least_bits and x.target.counts.storage == INT16
        for x in loads
    )
    if not is_paired or set(body) != {*loads, *update.args, update, body[-1]}:
        return None
    return _Dot(total, tuple(x.target for x in loads))


def with_paired_products(program: Program, origins: Origins) -> Program:
    if not any(map(_dot, program.nodes())):
        return program
    return dataclasses.replace(program, body=_Pairer(origins).block(program.body))


class _Pairer(Copier):
    """It starts at the far end, so that a delay line can move up a pair at a time as it is read.

    The partial sums are then others than were bounded, but they may wrap, since the last fits.
    """

    def __init__(self, origins: Origins) -> None:
        super().__init__(origins)
        self._moves: dict[Node, InPassing] = {}  # by the loop that reads the line
        self._waiting: set[Node] = set()  # the statements of those moves

    def block(self, block: Block) -> Block:
        for move in shifts_in_passing(block):
            if _dot(move.reader) and move.reader not in self._moves:
                self._moves[move.reader] = move
                self._waiting |= {move.shift.loop, *move.shift.heads}
        return super().block(block)

    def statement(self, node: Node) -> Node | None:
        if node in self._waiting:
            return None
        return self._paired(node, dot) if (dot := _dot(node)) else super().statement(node)

    def _paired(self, loop: Node, dot: _Dot) -> Node:
        source, move = loop.source, self._moves.get(loop)
        line, (pairs, is_odd) = move.shift.line if move else None, divmod(int(loop.hi) + 1, PAIR)
        lo, hi = INT32.span
        running = dataclasses.replace(dot.total, name="in_pairs", lo=lo, hi=hi)

        def pair(buffer: Variable, first: Node) -> Node:
            return dataclasses.replace(load(buffer, first, source), value=PAIR, lo=lo, hi=hi)

        def added(values: list[Node]) -> list[Node]:
            args = (load(running, None, source), *values)
            total = Node(Op.PAIR_DOT, Kind.INTEGER, args, source, lo=lo, hi=hi)
            return [*dict.fromkeys(args), total, store(running, total, None, source)]

        def move_one(place: int) -> None:
            if line:
                older = self.emit(load(line, constant(place - 1), source))
                self.emit(store(line, older, constant(place), source))

        self.emit(store(running, self.emit(load(dot.total, None, source)), None, source))
        if is_odd:
            move_one(PAIR * pairs)
        upper = counted_loop(pairs - 1, source)
        place, before = (
            integer_sum([(-PAIR, upper.loop_counter)], PAIR * (pairs - 1) - back, source)
            for back in (0, 1)
        )
        read = {x: pair(x, before if x is line else place) for x in dot.factors}
        body = [place, *[before] * bool(line), *added([read[x] for x in dot.factors])]
        if line:
            body.append(dataclasses.replace(store(line, read[line], place, source), value=PAIR))
        self.emit(dataclasses.replace(upper, blocks=(tuple(body),)))
        move_one(1)
        for head in move.shift.heads if move else ():
            self.emit(self.copy(head))
        for made in added([pair(x, constant(0)) for x in dot.factors]):
            self.emit(made)
        terms = [self.emit(load(running, None, source))]
        if is_odd:
            a, b = (self.emit(load(x, constant(PAIR * pairs), source)) for x in dot.factors)
            ends = Op.MUL.bounds([(a.lo, a.hi), (b.lo, b.hi)])
            terms.append(self.emit(Node(Op.MUL, a.kind, (a, b), source, lo=ends[0], hi=ends[1])))
        total = integer_sum([(1, x) for x in terms], 0, source)
        total = self.emit(dataclasses.replace(total, lo=dot.total.lo, hi=dot.total.hi))
        return self.emit(store(dot.total, total, None, source))
