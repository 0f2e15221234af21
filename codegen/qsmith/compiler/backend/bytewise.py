"""Integer C for an 8-bit core, where every byte of a value takes an instruction of its own."""

from __future__ import annotations

from collections.abc import Sequence

from qsmith.compiler.backend.dialects import Integers, Term, kernel_of
from qsmith.compiler.backend.expressions import Binding, Expression, infix
from qsmith.compiler.backend.kernels import KERNELS
from qsmith.compiler.backend.module import Member
from qsmith.compiler.backend.slots import SLOTS, needs_slots
from qsmith.compiler.ir.arithmetic import ZERO
from qsmith.compiler.ir.copying import constant
from qsmith.compiler.ir.program import Kind, Node, Number, Op, Program, Role
from qsmith.compiler.ir.types import INT16, INT32, INT64, IntegerType, fixed_type
from qsmith.compiler.lowering.costs import Costs

_SCALED_BYTES = 6  # a mantissa, and an exponent of 16 bits


def integer_dialect(prefix: str, costs: Costs) -> Integers:
    return (Bytewise if costs.word_bits == 8 else Integers)(prefix, costs)


class Bytewise(Integers):
    """A value that fits 16 bits is an int16_t, and is widened before any work that needs more."""

    own_names = SLOTS, f"{SLOTS}_all"

    def needs_slots(self, program: Program) -> bool:
        return needs_slots(program)

    def _register(self, node: Node) -> IntegerType:
        last = node.hi + (node.op is Op.COUNTER)  # a loop's counter ends one past its last pass
        return INT16 if fixed_type(node.lo, last).fits(INT16) else self._word(node)

    def index(self, value: Expression, node: Node) -> Expression:
        return Expression(value.argument)

    def loaded(self, place: str, node: Node) -> Expression:
        is_in_ram = node.target.role is Role.STATE or (
            node.index and node.target.role is Role.LOCAL
        )
        if node.kind is Kind.SCALED and is_in_ram:
            return self.call("fetch", f"&{place}")
        return Expression(place)

    def stored_bytes(self, member: Member) -> int:
        return _SCALED_BYTES if member.is_scaled else member.width

    def entry(self, pair: tuple[int, int]) -> str:
        return f"{{{pair[0]}, {pair[1] if pair[0] else self.costs.exponent_of_zero}}}"

    def _number(self, value: Number, ctype: str) -> str:
        is_zero = isinstance(value, tuple) and not value[0]
        return super()._number(ZERO if is_zero else value, ctype)

    def converted(self, value: Expression, node: Node, ctype: str) -> Expression:
        if value.word and ctype != INT16.ctype:
            return value.word if ctype == INT32.ctype else value.word.cast(ctype)
        return super().converted(value, node, ctype)

    def _is_short(self, *nodes: Node) -> bool:
        return all(x.kind is Kind.INTEGER and self._register(x) == INT16 for x in nodes)

    def operation(self, node: Node, args: list[Expression], flag: Sequence[str]) -> Expression:
        kernel = f"{node.op.name.lower()}16"
        if node.op.has_kernel(kernel) and self._is_short(node, *node.args):
            pairs = zip(args, node.args, strict=True)
            return self.call(kernel, *(self.converted(*x, INT16.ctype) for x in pairs), *flag)
        value = self._by_bytes(node, args) or super().operation(node, args, flag)
        if not self._is_short(node) or node.op is Op.SELECT:
            return value
        # A user that needs 32 bits takes a kernel's result as it is.
        cast = value.cast(INT16.ctype)
        return cast._replace(word=value) if _is_call(value) else cast

    def _by_bytes(self, node: Node, args: list[Expression]) -> Expression | None:
        if f"{kernel_of(node)}_at" in KERNELS:
            return self._on_two_scaled(node, *args)
        if node.op in (Op.ROUND, Op.SHIFT_DOWN):
            return (self._shifted_wide if node.args[0].is_wide else self._shifted)(node, args[0])
        if any(x.kind is not Kind.INTEGER or x.is_wide for x in node.args):
            return None
        if node.op is Op.MUL and node.is_wide:
            return self.call("mul_wide", *args)
        if node.op not in (Op.MUL, Op.MUL_ROUND):
            return None
        factors = list(zip(args, node.args, strict=True))
        product = self._product(factors, node.own)
        if product or node.op is Op.MUL_ROUND or Op.CONST not in {x.op for x in node.args}:
            return product
        first, second = (self.converted(*factor, INT32.ctype) for factor in factors)
        return infix("*", first, second)

    def _on_two_scaled(self, node: Node, a: Expression, b: Expression) -> Expression | None:
        """A routine fetches its second operand itself, and gives the same either way round."""
        if node.op is Op.SCALED_MUL and not self.costs.multiplies_bytes:
            return None
        if node.args[0].op is Op.CONST or (
            a.slot and not b.slot and node.args[1].op is not Op.CONST
        ):
            a, b = b, a
        if b.slot:
            return self.call(f"{kernel_of(node)}_at", a, SLOTS, b.slot)
        return self.call(kernel_of(node), a, b)

    def _shifted_wide(self, node: Node, value: Expression) -> Expression | None:
        if node.op is Op.SHIFT_DOWN:
            return None if node.is_wide else self.call("down_narrow", value, str(node.own))
        if not node.is_wide:
            return None
        total = infix("+", value, Expression(str(1 << node.own >> 1)))
        fits = fixed_type(0, node.args[0].hi + (1 << node.own >> 1)).fits(INT64)
        return Expression(f"(({total.text}) >> {node.own})") if fits else None

    def _shifted(self, node: Node, value: Expression) -> Expression | None:
        x, shift = node.args[0], node.own
        half = (1 << shift >> 1) * (node.op is Op.ROUND)
        total = fixed_type(x.lo, max(x.hi, 0) + half)
        if total.is_wide:
            return None
        held = INT16 if total.fits(INT16) and shift < INT16.bits else INT32
        value = self.converted(value, x, held.ctype)
        value = infix("+", value, Expression(str(half))) if half else value
        if held == INT32 and shift > 1:
            return self.call("down", value, str(shift))
        return Expression(f"({value.within(Binding.UNARY)} >> {shift})")

    def _product(self, factors: list[tuple[Expression, Node]], shift: int) -> Expression | None:
        found = self.costs.byte_product(factors[0][1].counts, factors[1][1].counts, shift)
        if found is None:
            return None
        product, is_swapped = found
        pairs = zip(factors[::-1] if is_swapped else factors, product[:2], strict=True)
        return self.call(product.name, *(self.converted(*x, held.ctype) for x, held in pairs))

    def _sum_types(self, node: Node) -> list[IntegerType]:
        return [INT16] * self._is_short(node) + super()._sum_types(node)

    def _term(self, weight: int, node: Node, value: Expression, total: IntegerType) -> Term:
        size, term = abs(weight), None
        if total.bits == 32 and size > 2 and not node.is_wide and fixed_type(0, size).fits(INT32):
            if size.bit_count() == 1:
                term = self.call("up", value, str(size.bit_length() - 1))
            else:
                term = self._product([(value, node), (Expression(""), constant(size))], 0)
        if term is None:
            return super()._term(weight, node, value, total)
        return weight < 0, "", term if total.is_signed else term.cast(total.ctype)

    def _hides_factors(self) -> bool:
        return False

    def _up(self, x: Expression, bits: int) -> str:
        return self.call("up", x, str(bits)).text


def _is_call(value: Expression) -> bool:
    return value.binding is Binding.ATOM and not value.text.startswith("(")
