"""Test once, ahead of a loop, the exponent that all its products share.

An adaptive filter adds one gain times each element of a vector. The gain's exponent nearly always
calls for a plain shift down, so a copy of the loop that only shifts takes the usual steps.
"""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

from qsmith.compiler.ir.arithmetic import Care
from qsmith.compiler.ir.copying import Copier, Origins, constant, counted_loop
from qsmith.compiler.ir.operations.scaled import shift_of_times
from qsmith.compiler.ir.program import Kind, Node, Op, Program, users
from qsmith.language.source import Source

if TYPE_CHECKING:
    from qsmith.compiler.lowering.costs import Costs

_PRODUCTS = (Op.SCALED_TIMES, Op.SCALED_TIMES_SHORT)


def with_shared_exponents(program: Program, costs: Costs, origins: Origins) -> Program:
    if costs.word_bits < 32 or not any(node.op in _PRODUCTS for node in program.nodes()):
        return program
    return dataclasses.replace(program, body=_Splitter(costs, origins).block(program.body))


def _care(product: Node) -> int:
    return Care.SHORT if product.op is Op.SCALED_TIMES_SHORT else int(product.own)


def _gain(product: Node) -> tuple[Node, int]:
    """The scaled factor, and the shift up that the product takes beyond that one's exponent."""
    gain, shift = product.args[0], shift_of_times(_care(product))
    return (gain.args[0], shift + gain.own) if gain.op is Op.SCALED_SHIFT else (gain, shift)


class _Splitter(Copier):
    def __init__(self, costs: Costs, origins: Origins) -> None:
        super().__init__(origins)
        self._costs = costs

    def _sharing(self, loop: Node) -> list[Node]:
        """The products with the first gain from outside, if they repay a second copy."""
        costs, body = self._costs, loop.blocks[0]
        found = [x for x in body if x.op in _PRODUCTS and _gain(x)[0] not in body]
        found = [x for x in found if _gain(x) == _gain(found[0]) and _gain(x)[0].op is not Op.CONST]
        saved = (loop.hi + 1) * len(found) * (costs.plain + costs.round) - costs.limit
        is_plain = not any(node.blocks for node in body)
        return found if is_plain and saved > costs.in_flash(sum(map(costs.of, body))) else []

    def statement(self, node: Node) -> Node | None:
        if node.op is not Op.FOR or not (products := self._sharing(node)):
            return super().statement(node)
        gain, shift = _gain(products[0])
        source = Source("", 0, "A very large or small gain takes the first, slower loop.", "")
        lo, hi = Op.EXPONENT.bounds([])
        exponent = Node(Op.EXPONENT, Kind.INTEGER, (self.get(gain),), source, lo=lo, hi=hi)
        ends = (self.emit(exponent), constant(-31 - shift), constant(-1 - shift))
        is_far = self.emit(Node(Op.OUTSIDE, Kind.BOOL, ends, source, lo=0, hi=1))
        arms = tuple((_Loop(self, node, near).made(),) for near in ([], products))
        return self.emit(Node(Op.IF, Kind.NONE, (is_far,), source, blocks=arms, rare_arm=0))


class _Loop(Copier):
    """A copy of a loop, in which the `near` products only shift down."""

    def __init__(self, outer: Copier, loop: Node, near: list[Node]) -> None:
        super().__init__(outer.origins)
        self.new, self._loop, self._near = dict(outer.new), loop, near
        self._totals: dict[Node, Node] = {}  # the sums that only add such a product to a value
        used = users(loop.blocks[0])
        for product in near:
            total, *others = used[product]
            is_pair = total.op is Op.SUM and total.weights == (1, 1) and not total.number
            is_word = not (total.dtype or total.is_wide or any(x.is_wide for x in total.args))
            if is_pair and is_word and not others and total not in self._totals:
                self._totals[total] = product

    def made(self) -> Node:
        loop = counted_loop(int(self._loop.hi) + 1, self._loop.source)
        self.new[self._loop.loop_counter] = loop.loop_counter
        return dataclasses.replace(loop, blocks=(self.block(self._loop.blocks[0]),))

    def statement(self, node: Node) -> Node | None:
        if node in self._totals.values():
            return None
        product = self._totals.get(node, node)
        if product not in self._near:
            return super().statement(node)
        total = constant(0) if product is node else node.args[node.args[0] is product]
        args = tuple(map(self.get, (total, *product.args)))
        changes = {"args": args, "value": _care(product), "weights": (), "claimed": False}
        return self.emit(self.copy(node, op=Op.ADD_TIMES, **changes))
