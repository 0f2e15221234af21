"""Do in one operation what lowering wrote as two, so that an analysis could follow it."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from qsmith.compiler.ir.arithmetic import MOST_FACTOR
from qsmith.compiler.ir.copying import Copier, Origins, constant
from qsmith.compiler.ir.program import Kind, Node, Op, Program, users
from qsmith.compiler.ir.types import INT32

_MASKS = {Op.SHIFT_DOWN: Op.LOW_BITS, Op.ROUND: Op.SIGNED_BITS}


def with_short_forms(program: Program, word_bits: int, origins: Origins) -> Program:
    if not any(_is_a_step(x) or (x.op in _MASKS and x.args[0].is_wide) for x in program.nodes()):
        return program
    return dataclasses.replace(
        program, body=_Shortener(program, word_bits, origins).block(program.body)
    )


class _Shortener(Copier):
    def __init__(self, program: Program, word_bits: int, origins: Origins) -> None:
        super().__init__(origins)
        used = users(program.body)
        self._forms: dict[Node, Node] = {}
        self._absorbed: set[Node] = set()
        self._multiples = {node: 1 for node in program.nodes() if _is_a_step(node)}
        for node in self._multiples:
            total, *others = used[node]
            if total.op is Op.SUM and not others and not total.is_wide and not total.dtype:
                self._multiples[node] = abs(int(total.weights[total.args.index(node)]))
                weights = (
                    w // self._multiples[x] if x is node else w for w, x in self._terms(total)
                )
                self._forms[total] = dataclasses.replace(total, weights=tuple(weights))
        for node in (node for node in program.nodes() if not node.dtype):
            if found := _mask(node, word_bits) or _rounded_product(node, used):
                self._forms[node], inner = found
                self._absorbed |= {inner} if used[inner] == [node] else set()

    def _terms(self, total: Node) -> Sequence[tuple[float, Node]]:
        return self._forms.get(total, total).terms

    def statement(self, node: Node) -> Node | None:
        if node in self._multiples:
            return self._compared(node, self._multiples[node])
        return None if node in self._absorbed else super().statement(self._forms.get(node, node))

    def _compared(self, quotient: Node, times: int) -> Node:
        x, divisor = quotient.args
        edge, lo, hi = (
            constant(int(n))
            for n in (quotient.hi * divisor.number, quotient.lo * times, quotient.hi * times)
        )
        test = self.emit(Node(Op.LESS, Kind.BOOL, (self.get(x), edge), quotient.source, lo=0, hi=1))
        return self.emit(
            dataclasses.replace(quotient, op=Op.SELECT, args=(test, lo, hi), lo=lo.lo, hi=hi.hi)
        )


def _is_a_step(node: Node) -> bool:
    """A quotient that takes only two values, as in a counter's `(n + 1) % 80`."""
    return node.op is Op.DIVIDE and node.args[1].op is Op.CONST and node.hi - node.lo == 1


def _mask(node: Node, word_bits: int) -> tuple[Node, Node] | None:
    """x − 2^k × (x / 2^k) is the low bits of x."""
    if node.op is not Op.SUM or len(node.args) != 2 or node.value:
        return None
    (one, x), (weight, whole) = node.terms
    if whole.op not in _MASKS or whole.args[0] is not x or (one, weight) != (1, -1 << whole.own):
        return None
    is_short = whole.own < INT32.bits and not node.is_wide
    if not x.is_wide or not (is_short or (node.is_wide and whole.own > word_bits == INT32.bits)):
        return None
    return dataclasses.replace(
        node, op=_MASKS[whole.op], args=(x,), weights=(), value=whole.own, claimed=False
    ), whole


def _rounded_product(node: Node, used: dict[Node, list[Node]]) -> tuple[Node, Node] | None:
    """A product of 64 bits that is only rounded to 32 need never be put together."""
    if node.op is not Op.ROUND or node.is_wide:
        return None
    (product,) = node.args
    if product.op is not Op.MUL or not product.is_wide or used[product] != [node]:
        return None
    if product.dtype or any(factor.magnitude > MOST_FACTOR for factor in product.args):
        return None
    return dataclasses.replace(node, op=Op.MUL_ROUND, args=product.args), product
