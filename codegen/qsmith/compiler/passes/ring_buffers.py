"""Keep a delay line as a ring buffer, and the sum of a window of it as a running sum.

Both are done on the integer program, where they change no bit: integers add up exactly, however
each term was rounded. What they add to the state follows from the spec's own states, and the entry
point REFRESH works it out whenever those are set from outside the step.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping

from qsmith.compiler.analysis.windows import Shift, WindowSum, shifts, window_sum
from qsmith.compiler.ir.copying import (
    Copier,
    Origins,
    constant,
    integer_sum,
    load,
    refreshing,
    store,
)
from qsmith.compiler.ir.operations.paired import PAIR
from qsmith.compiler.ir.program import Block, Kind, Node, Op, Program, Role, Variable, walk
from qsmith.language.source import Source

# Instructions, which are much the same on every core.
_TO_MOVE = 5  # one element: a load, a store, and the loop
_TO_TURN = 8  # the ring, once a step
_TO_MASK, _TO_WRAP = 2, 5  # an index, where the length is a power of two, and where it is not
_SHORTEST_WINDOW = 8  # elements; a running sum takes two terms, a load and a store


def head_name(line: Variable) -> str:
    """Of the state that says where a ring's first element is. No state of a spec has this name."""
    return f"{line.name}.head"


def with_running_sums(program: Program, origins: Origins) -> Program:
    found = _shifts(program)
    if not found or not (summing := _RunningSums(program, found, origins)).refresh:
        return program
    body = summing.block(program.body)
    return Program(body, program.ports, refreshing(program, tuple(summing.refresh)))


def with_rings(program: Program, origins: Origins) -> Program:
    found = _shifts(program)
    turning = _Rings([x for x in found if _repays(program.body, x.line, found)], origins)
    if not turning.heads:
        return program
    text = "each ring buffer starts at its first place"
    source = dataclasses.replace(found[0].loop.source, text=text, target="", is_implicit=True)
    refresh = tuple(store(head, constant(0), None, source) for head in turning.heads.values())
    return Program(turning.block(program.body), program.ports, refreshing(program, refresh))


def _shifts(program: Program) -> list[Shift]:
    return [shift for block in _blocks(program.body) for shift in shifts(block)]


def _blocks(body: Block) -> Iterator[Block]:
    yield body
    yield from (block for node in walk(body) for block in node.blocks)


def _runs(block: Block, times: float = 1) -> Iterator[tuple[Node, float]]:
    """Each statement and how often it runs, if either arm of a branch is as likely."""
    for node in block:
        yield node, times
        for inner in node.blocks:
            yield from _runs(inner, times * (node.hi + 1 if node.op is Op.FOR else 1 / 2))


def _repays(body: Block, line: Variable, found: list[Shift]) -> bool:
    loops = {shift.loop for shift in found if shift.line is line}
    moving = {node for loop in loops for node in loop.blocks[0]}
    to_index = _TO_MASK if line.size.bit_count() == 1 else _TO_WRAP
    saved = 0.0
    for node, times in _runs(body):
        if node in loops:
            saved += times * ((node.hi + 1) * _TO_MOVE - _TO_TURN)
        elif node.variable is line and node.value == PAIR:
            return False  # a pair could straddle the ring's end
        elif node.variable is line and node not in moving:
            saved -= times * to_index
    return saved > 0


def _cached(name: str, lo: float, hi: float, source: Source) -> Variable:
    return Variable(name, Role.STATE, Kind.INTEGER, source, lo=lo, hi=hi, is_cached=True)


class _RunningSums(Copier):
    def __init__(self, program: Program, found: list[Shift], origins: Origins) -> None:
        super().__init__(origins)
        self.refresh: list[Node] = []
        self._shifts = found
        self._kept: dict[Node, tuple[WindowSum, Variable]] = {}  # by the loop that it replaces
        self._starts: set[Node] = set()
        self._leaving: dict[tuple[Shift, Node], list[tuple[int, Node]]] = {}
        moves = {node for shift in found for node in (*shift.loop.blocks[0], *shift.heads)}
        others = {n.target for n in program.nodes() if n.op is Op.STORE and n not in moves}
        for block in _blocks(program.body):
            for start, loop in itertools.pairwise(block):
                window = window_sum(loop)
                if window and window.line not in others and self._slides(start, window):
                    self._keep(start, loop, window)

    def _slides(self, start: Node, window: WindowSum) -> bool:
        """Whether each shift moves one element into the window, and one out."""
        is_set = start.op is Op.STORE and start.target is window.total
        strides = {abs(shift.by) for shift in self._shifts if shift.line is window.line}
        is_long = len(window.places) >= _SHORTEST_WINDOW
        is_whole = window.total.kind is Kind.INTEGER and not window.total.is_long
        is_set = is_set and start.args[0].op is Op.CONST
        return is_set and is_long and is_whole and strides == {abs(window.places.step)}

    def _keep(self, start: Node, loop: Node, window: WindowSum) -> None:
        count = sum(other.line is window.line for other, _ in self._kept.values())
        name = f"{window.line.name}.sum" + f"_{count + 1}" * bool(count)
        kept = _cached(name, window.total.lo, window.total.hi, loop.source)
        self._kept[loop] = window, dataclasses.replace(kept, unit=window.total.unit)
        self._starts.add(start)
        total = load(window.total, None, loop.source)
        self.refresh += [start, loop, total, store(self._kept[loop][1], total, None, loop.source)]

    def _term(self, window: WindowSum, place: int, heads: Block = ()) -> list[tuple[int, Node]]:
        """What the element now in a place adds to the total. `heads` may have just set it."""
        inner, fresh = Copier(self.origins), {n.args[1].value: self.get(n.args[0]) for n in heads}
        element = fresh.get(place)
        if element is None or element.op is Op.CONST:
            element = self.emit(self.copy(window.element, args=(constant(place),)))
        inner.new[window.element] = element
        for node in inner.block(window.term):
            self.emit(node)
        terms = window.update.terms
        return [(int(w), inner.get(x)) for w, x in terms if x.variable is not window.total]

    def statement(self, node: Node) -> Node | None:
        if node in self._starts:
            return None
        if node in self._kept:
            window, kept = self._kept[node]
            value = self.emit(load(kept, None, node.source))
            return self.emit(store(window.total, value, None, node.source))
        for shift, loop, window, _ in self._sums_of(lambda shift: shift.loop is node):
            last = max(window.places) if shift.by > 0 else min(window.places)
            self._leaving[shift, loop] = self._term(window, last)
        copy = super().statement(node)
        for shift, loop, window, kept in self._sums_of(lambda shift: shift.heads[-1] is node):
            first = min(window.places) if shift.by > 0 else max(window.places)
            terms = [
                (1, self.emit(load(kept, None, loop.source))),
                *self._term(window, first, shift.heads),
            ]
            terms += [(-weight, x) for weight, x in self._leaving[shift, loop]]
            total = integer_sum(terms, 0, window.update.source)
            total = self.emit(dataclasses.replace(total, lo=kept.lo, hi=kept.hi))
            self.emit(store(kept, total, None, total.source))
        return copy

    def _sums_of(
        self, is_wanted: Callable[[Shift], bool]
    ) -> Iterator[tuple[Shift, Node, WindowSum, Variable]]:
        for shift in filter(is_wanted, self._shifts):
            for loop, (window, kept) in self._kept.items():
                if window.line is shift.line:
                    yield shift, loop, window, kept


class _Rings(Copier):
    """Element i of a line is kept at (head + i) mod its length, so a shift only moves the head."""

    def __init__(self, found: list[Shift], origins: Origins) -> None:
        super().__init__(origins)
        self._shifts: Mapping[Node, Shift] = {shift.loop: shift for shift in found}
        self.heads = {
            line: _cached(head_name(line), 0, line.size - 1, line.source)
            for line in dict.fromkeys(shift.line for shift in found)
        }

    def statement(self, node: Node) -> Node | None:
        if shift := self._shifts.get(node):
            turned = self._place(shift.line, constant(-shift.by % shift.line.size), node.source)
            return self.emit(store(self.heads[shift.line], turned, None, node.source))
        if node.variable not in self.heads:
            return super().statement(node)
        *value, index = map(self.get, node.args)
        place = self._place(node.target, index, node.source)
        return self.emit(self.copy(node, args=(*value, place)))

    def _place(self, line: Variable, index: Node, source: Source) -> Node:
        head, size = self.emit(load(self.heads[line], None, source)), line.size
        if index.op is not Op.CONST:
            total = self.emit(integer_sum([(1, head), (1, index)], 0, source))
        elif index.value:
            total = self.emit(integer_sum([(1, head)], int(index.number), source))
        else:
            return head
        if size.bit_count() == 1:
            bits = size.bit_length() - 1
            return self.emit(
                Node(Op.LOW_BITS, Kind.INTEGER, (total,), source, bits, lo=0, hi=size - 1)
            )
        is_inside = Node(Op.LESS, Kind.BOOL, (total, constant(size)), source, lo=0, hi=1)
        args = self.emit(is_inside), total, self.emit(integer_sum([(1, total)], -size, source))
        return self.emit(Node(Op.SELECT, Kind.INTEGER, args, source, lo=0, hi=size - 1))
