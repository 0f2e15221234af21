"""Take a dot product of 16-bit buffers two elements at a time, where the core can."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from qsmith.compiler.analysis.windows import Shift
from qsmith.compiler.ir.copying import (
    Copier,
    constant,
    counted_loop,
    integer_sum,
    load,
    store,
)
from qsmith.compiler.ir.intervals import Interval
from qsmith.compiler.ir.operations.paired import PAIR
from qsmith.compiler.ir.program import Block, Kind, Node, Op, Role, Variable
from qsmith.compiler.ir.types import INT16, INT32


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
    if total.length or total.is_long or update.weights != (1, 1) or update.value:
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


def in_pairs(loop: Node, moves: Sequence[Shift], steps: Sequence[Copier]) -> Block | None:
    """A dot product and its line's move, for one step or an even number. None for other loops."""
    dot = _dot(loop)
    if dot is None or len(moves) > 1:
        return None
    return _Pairs(loop, dot, moves[0] if moves else None, steps).statements()


class _Pairs:
    """It starts at the far end, so that a delay line can move up a pair at a time as it is read.

    The partial sums are then others than were bounded, but they may wrap, since the last fits.
    Places count from the line's newest element, whichever end that is at.
    """

    def __init__(self, loop: Node, dot: _Dot, move: Shift | None, steps: Sequence[Copier]) -> None:
        self._source, self._factors, self._steps = loop.source, dot.factors, steps
        self._length, self._lag = int(loop.hi) + 1, len(steps)
        self._line = move.line if move else None
        self._heads = move.heads if move else ()
        self._is_mirrored = bool(move and move.by < 0)
        self._totals = [step.variable(dot.total) for step in steps]
        self._sum = Op.PAIR_DOT64 if dot.total.is_wide else Op.PAIR_DOT
        self._running = [self._local("in_pairs", self._sum.bounds([])) for _ in steps]

    def statements(self) -> Block:
        near, end = max(self._lag, PAIR), self._length - self._length % PAIR
        made = self._copied(self._totals, self._running)
        made += self._last(end) if end < self._length else []
        made += self._far(near, end) + self._near(near)
        for running, total in zip(self._running, self._totals, strict=True):
            wrapped = load(running, None, self._source)
            value = integer_sum([(1, wrapped)], 0, self._source)
            value = dataclasses.replace(value, lo=total.lo, hi=total.hi)
            made += [wrapped, value, store(total, value, None, self._source)]
        return tuple(made)

    def _local(self, name: str, span: Interval) -> Variable:
        return dataclasses.replace(self._totals[0], name=name, lo=span[0], hi=span[1])

    def _index(self, place: int, width: int = 1, passes: Node | None = None) -> Node:
        """Of the first of `width` elements from a place, less a pair for each of the `passes`."""
        first = self._length - width - place if self._is_mirrored else place
        stride = PAIR if self._is_mirrored else -PAIR
        return integer_sum([(stride, passes)], first, self._source) if passes else constant(first)

    def _pair(self, buffer: Variable, first: Node | int) -> Node:
        index = self._index(first, PAIR) if isinstance(first, int) else first
        element = load(buffer, index, self._source)
        return dataclasses.replace(element, value=PAIR, lo=INT32.span[0], hi=INT32.span[1])

    def _copied(self, sources: Sequence[Variable], homes: Sequence[Variable]) -> list[Node]:
        return self._stored([load(variable, None, self._source) for variable in sources], homes)

    def _stored(self, values: Sequence[Node], homes: Sequence[Variable]) -> list[Node]:
        stores = (store(home, x, None, self._source) for x, home in zip(values, homes, strict=True))
        return [*values, *stores]

    def _added(self, read: dict[Variable, list[Node]]) -> list[Node]:
        """`read` has each step's pair of a line, and one pair of any other buffer for them all."""
        made, (lo, hi) = [x for values in read.values() for x in values], self._sum.bounds([])
        for k, running in enumerate(self._running):
            pairs = (read[x][k * (x is self._line)] for x in self._factors)
            args = (load(running, None, self._source), *pairs)
            total = Node(self._sum, Kind.INTEGER, args, self._source, lo=lo, hi=hi)
            made += [args[0], total, store(running, total, None, self._source)]
        return made

    def _backs(self, buffer: Variable) -> range:
        """For each step, how far before its place an element is until the line has moved."""
        return range(1, self._lag + 1) if buffer is self._line else range(1)

    def _moved(self, place: int) -> list[Node]:
        if self._line is None:
            return []
        older = load(self._line, self._index(place - self._lag), self._source)
        return [older, store(self._line, older, self._index(place), self._source)]

    def _last(self, place: int) -> list[Node]:
        """An element that has no partner. One factor's upper half is made zero."""
        read = {
            x: [load(x, self._index(place - back), self._source) for back in self._backs(x)]
            for x in self._factors
        }
        alone = read[self._factors[0]]
        read[self._factors[0]] = [
            Node(Op.LOW_BITS, Kind.INTEGER, (x,), self._source, 16, lo=0, hi=0xFFFF) for x in alone
        ]
        return [*alone, *self._added(read), *self._moved(place)]

    def _far(self, near: int, end: int) -> list[Node]:
        """What the later steps read on one pass, the earlier ones read on the next."""
        loop, line, top = counted_loop((end - near) // PAIR, self._source), self._line, end - PAIR
        kept = [self._local("nearer", INT32.span) for _ in range(self._lag - PAIR)]
        backs = {x: self._backs(x)[len(kept) * (x is line) :] for x in self._factors}
        places = {
            back: self._index(top - back, PAIR, loop.loop_counter)
            for back in sorted({0}.union(*backs.values()))
        }
        read = {x: [self._pair(x, places[back]) for back in backs[x]] for x in backs}
        if line is None:
            return [dataclasses.replace(loop, blocks=((*places.values(), *self._added(read)),))]
        first = [self._pair(line, top - back) for back in self._backs(line)[: len(kept)]]
        window = read[line] = [*(load(x, None, self._source) for x in kept), *read[line]]
        body = [*places.values(), *self._added(read)]
        body.append(
            dataclasses.replace(store(line, window[-1], places[0], self._source), value=PAIR)
        )
        body += self._stored(window[PAIR:], kept)[len(kept) :]
        return [*self._stored(first, kept), dataclasses.replace(loop, blocks=(tuple(body),))]

    def _near(self, near: int) -> list[Node]:
        """The first places are read once the line has its new elements."""
        made = [x for place in range(self._lag, near) for x in self._moved(place)]
        for place, step in enumerate(reversed(self._steps)):
            index = self._index(place)
            made += [step.copy(x, args=(step.get(x.args[0]), index)) for x in self._heads]
        for place in range(0, near, PAIR):
            moved = {x: place + self._lag * (x is self._line) for x in self._factors}
            made += self._added(
                {
                    x: [self._pair(x, first - back) for back in self._backs(x)]
                    for x, first in moved.items()
                }
            )
        return made
