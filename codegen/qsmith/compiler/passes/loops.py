"""Spend less on counting passes: join loops that follow one another, and unroll short ones."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

from qsmith.compiler.ir.copying import Copier, Origins, constant, counted_loop, integer_sum, load
from qsmith.compiler.ir.program import Block, Node, Op, Program, Role, Variable, usual_repeats, walk

if TYPE_CHECKING:
    from qsmith.compiler.lowering.costs import Costs

_MOST_COPIES = 4  # of a body; more gain little, and read badly
_LEAST_GAIN = 1 / 32  # of the step, for which the C is made longer to read


def with_joined_loops(program: Program, origins: Origins) -> Program:
    if sum(node.op is Op.FOR for node in program.nodes()) < 2:
        return program
    return dataclasses.replace(program, body=_Joiner(origins).block(program.body))


def _clashes(first: Block, second: Block) -> list[Node]:
    """The accesses, in either, to a variable that both touch and one of them writes."""
    ours, theirs = ([node for node in walk(block) if node.variable] for block in (first, second))
    both = {node.target for node in ours} & {node.target for node in theirs}
    written = both & {node.target for node in (*ours, *theirs) if node.op is Op.STORE}
    return [node for node in (*ours, *theirs) if node.target in written]


def _can_join(first: Node, between: Block, second: Node) -> bool:
    """Whether each pass of the second loop could follow the same pass of the first."""
    inner = [*first.blocks[0], *second.blocks[0]]
    if first.hi != second.hi or any(node.op in (Op.BREAK, Op.FOR) for node in walk(tuple(inner))):
        return False
    used = {arg for node in walk((second,)) for arg in node.args}
    if _clashes(between, (second,)) or any(n in used or n.op is Op.BREAK for n in between):
        return False
    counters = first.counter, second.counter
    return all(node.index in counters and not node.value for node in _clashes((first,), (second,)))


class _Joiner(Copier):
    def block(self, block: Block) -> Block:
        made: list[Node] = []
        last = None  # where the latest loop is
        for node in super().block(block):
            if node.op is not Op.FOR:
                made.append(node)
            elif last is not None and _can_join(made[last], tuple(made[last + 1 :]), node):
                inner = Copier(self.origins)
                inner.new[node.loop_counter] = made[last].loop_counter
                body = (*made[last].blocks[0], *inner.block(node.blocks[0]))
                made[last] = dataclasses.replace(made[last], blocks=(body,))
            else:
                last = len(made)
                made.append(node)
        return tuple(made)


def with_unrolled_loops(program: Program, costs: Costs, origins: Origins) -> Program:
    if not any(node.op is Op.FOR for node in program.nodes()):
        return program
    unroller = _Unroller(costs, program, origins)
    return dataclasses.replace(program, body=unroller.block(program.body))


class _Unroller(Copier):
    """Leaves alone a loop within another, which is there to save flash, and one that is rare."""

    def __init__(self, costs: Costs, program: Program, origins: Origins) -> None:
        super().__init__(origins)
        self._costs, self._least_gain = costs, _LEAST_GAIN * costs.total(program)
        self._times = dict(usual_repeats(program.body))

    def statement(self, node: Node) -> Node | None:
        if node.op is not Op.FOR:
            return super().statement(node)
        passes, copies = int(node.hi) + 1, self._copies(node)
        if copies == 1:
            as_it_is = Copier(self.origins)
            as_it_is.new = self.new
            return self.emit(as_it_is.copy(node))
        turns, left = divmod(passes, copies)
        loop = counted_loop(turns, node.source)
        body = self._passes(node, [(copies, loop.loop_counter)], range(copies))
        self.emit(dataclasses.replace(loop, blocks=(body,)))
        for made in self._passes(node, [], range(passes - left, passes)):
            self.emit(made)
        return None

    def _copies(self, loop: Node) -> int:
        body, passes = loop.blocks[0], int(loop.hi) + 1
        if self._times[loop] < 1 or any(node.blocks or node.op is Op.BREAK for node in body):
            return 1
        # A value that one pass leaves for the next is in a register, and may have to change it.
        moves = sum(
            x.op is Op.STORE and _is_carried(x.target) and x.args[0].op is Op.LOAD for x in body
        )
        work = sum(self._costs.of(x) for x in body if not (x.variable and _is_carried(x.target)))

        def gain(copies: int) -> float:
            turns, left = divmod(passes, copies)
            flash = self._costs.in_flash(work * (copies + left - 1))
            # Twice, since each doubling has to repay the reader as well.
            return (passes - turns) * (self._costs.count + moves) - 2 * flash

        best = max(range(1, min(_MOST_COPIES, passes // 2) + 1), key=gain, default=1)
        return best if gain(best) >= self._least_gain else 1

    def _passes(self, loop: Node, turn: list[tuple[int, Node]], places: range) -> Block:
        copier = _InTurn(self.new, self.origins)
        made = [x for place in places for x in copier.one_pass(loop, turn, place)]
        return _without_unused((*made, *copier.stores.values()))


def _is_carried(variable: Variable) -> bool:
    return variable.role is Role.LOCAL and not variable.length and not variable.dtype


class _InTurn(Copier):
    """Copies passes of a loop one after another. What one leaves for the next is not stored."""

    def __init__(self, known: dict[Node, Node], origins: Origins) -> None:
        super().__init__(origins)
        self.new, self.stores = known, dict[Variable, Node]()
        self._loop, self._turn, self._place = constant(0), list[tuple[int, Node]](), 0

    def one_pass(self, loop: Node, turn: list[tuple[int, Node]], place: int) -> Block:
        self._loop, self._turn, self._place = loop, turn, place
        self.new[loop.loop_counter] = index = self._index(1, 0)
        return (*[index] * bool(turn), *self.block(loop.blocks[0]))

    def _index(self, stride: int, first: int) -> Node:
        terms, first = [(stride * w, x) for w, x in self._turn], first + stride * self._place
        return integer_sum(terms, first, self._loop.source) if terms else constant(first)

    def statement(self, node: Node) -> Node | None:
        if node.op is Op.SUM and node.args == (self._loop.counter,):
            index = self._index(int(node.weights[0]), int(node.number))
            return self.emit(index) if self._turn else index
        if not node.variable or not _is_carried(node.target):
            return super().statement(node)
        if node.op is Op.STORE:
            self.stores[node.target] = self.copy(node)
            return None
        latest = self.stores.get(node.target)
        return latest.args[0] if latest else self.emit(load(node.target, None, node.source, node))


def _without_unused(block: Block) -> Block:
    used = {arg for node in block for arg in node.args}
    return tuple(node for node in block if node.op is not Op.SUM or node in used)
