"""Find, in a straight integer program, the operations that several statements spell out."""

from __future__ import annotations

import dataclasses

from qsmith.compiler.ir.arithmetic import INT32_MAX, ZERO
from qsmith.compiler.ir.copying import Copier, constant, integer_sum
from qsmith.compiler.ir.program import Kind, Node, Op, Program
from qsmith.compiler.proofs.straight import needed

_SCALED_ZERO = Node(Op.CONST, Kind.SCALED, value=ZERO)


def recognised(program: Program, copies: dict[Node, Node]) -> Program:
    """The error rules of the result cover the program's values. It is not fit for running."""
    copier = _Recogniser({})
    copier.new = copies
    return Program(needed(copier.block(program.body)), program.ports)


def remainders(program: Program) -> dict[Node, Node]:
    """Each sum that is the bits which a shift drops, and that shift."""
    return {
        node: shift
        for node in program.body
        for weight, shift in node.terms
        if shift.op is Op.SHIFT_DOWN and weight == -(1 << shift.own) and not node.value
        if set(node.terms) == {(weight, shift), (1, shift.args[0])}
    }


class _Recogniser(Copier):
    def statement(self, node: Node) -> Node | None:
        node = self.copy(node)
        rules = {
            Op.SHIFT_DOWN: _quotient,
            Op.SUM: self._long_quotient,
            Op.LESS: _threshold,
            Op.SELECT: _extreme,
            Op.MUL_SATURATED: self._saturated,
        }
        found = rules[node.op](node) if node.op in rules and not node.dtype else None
        return self.emit(found or node)

    def _saturated(self, node: Node) -> Node:
        product = dataclasses.replace(node, op=Op.MUL_ROUND)
        if node.free:
            return product
        args = self.emit(product), constant(-INT32_MAX), constant(INT32_MAX)
        return dataclasses.replace(node, op=Op.LIMIT, args=args, value=0)

    def _long_quotient(self, node: Node) -> Node | None:
        """q + (x − d·q) // d is x // d, whatever the first guess q is."""
        for weight, last in node.terms:
            if weight != 1 or last.op is not Op.DIVIDE or last.args[1].op is not Op.CONST:
                continue
            divisor = int(last.args[1].number)
            guesses = [(divisor * int(w), x) for w, x in node.terms if x is not last]
            terms, offset = _expanded([(1, last.args[0]), *guesses])
            if terms and terms.keys().isdisjoint(_expanded(guesses)[0]):
                offset += divisor * int(node.number)
                whole = integer_sum([(w, x) for x, w in terms.items()], offset, node.source)
                return dataclasses.replace(
                    last, args=(self.emit(whole), last.args[1]), lo=node.lo, hi=node.hi
                )
        return None


def _multiple(node: Node) -> tuple[int, Node] | None:
    if node.op is Op.SUM and len(node.args) == 1 and not node.value:
        return int(node.weights[0]), node.args[0]
    for factor, x in (node.args, node.args[::-1]) if node.op is Op.MUL and not node.dtype else ():
        if factor.op is Op.CONST:
            return int(factor.number), x
    return None


def _expanded(terms: list[tuple[int, Node]]) -> tuple[dict[Node, int], int]:
    """A sum, in terms of what is neither a sum nor a multiple, and its constant."""
    weights, offset = dict[Node, int](), 0
    pending = list(terms)
    while pending:
        weight, x = pending.pop()
        if x.op in (Op.SUM, Op.CONST):
            offset += weight * int(x.number)
            pending += [(weight * int(w), arg) for w, arg in x.terms]
        elif inner := _multiple(x):
            pending.append((weight * inner[0], inner[1]))
        else:
            weights[x] = weights.get(x, 0) + weight
    return {x: weight for x, weight in weights.items() if weight}, offset


def _quotient(node: Node) -> Node | None:
    """Granlund and Montgomery: a reciprocal that is rounded up by little enough divides exactly."""
    factor, x = _multiple(node.args[0]) or (0, node)
    if factor <= 0 or x.lo < 0:
        return None
    divisor = -(-(1 << node.own) // factor)
    if (factor * divisor - (1 << node.own)) * int(x.hi) >= 1 << node.own:
        return None
    return dataclasses.replace(node, op=Op.DIVIDE, args=(x, constant(divisor)), value=0)


def _threshold(node: Node) -> Node | None:
    """A test of whether a clamp raised a value, or of a mantissa's sign."""
    a, b = node.args
    if b.op is Op.LIMIT and b.args[0] is a and b.args[1].hi <= b.args[2].lo:
        return dataclasses.replace(node, args=(a, b.args[1]))
    is_zero = [arg.op is Op.CONST and not arg.value for arg in node.args]
    if not any(is_zero) or node.args[is_zero[0]].op is not Op.MANTISSA:
        return None
    args = (_SCALED_ZERO if arg.op is Op.CONST else arg.args[0] for arg in node.args)
    return dataclasses.replace(node, op=Op.SCALED_LESS, args=tuple(args))


def _plain(node: Node) -> object:
    """The same for two statements that differ only in how their number is held."""
    if node.op is Op.SCALED_NORMALISE:
        return _plain(node.args[0])
    return node.value if node.op is Op.CONST else node


def _extreme(node: Node) -> Node | None:
    test, a, b = node.args
    if test.op is not Op.SCALED_LESS:
        return None
    compared = tuple(map(_plain, test.args))
    if a.op is Op.SCALED_NEGATE and a.args[0] is b and compared == (_plain(b), ZERO):
        return dataclasses.replace(node, op=Op.ABS, args=(b,))
    for op, arms in ((Op.MIN, (a, b)), (Op.MAX, (b, a))):
        if compared == tuple(map(_plain, arms)):
            return dataclasses.replace(node, op=op, args=(a, b))
    return None
