"""C for operations on machine integers, with no undefined behaviour whether int has 16 bits or 32.

What may overflow is worked out in an unsigned type, and cast back.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from qsmith.compiler.backend.expressions import Binding, Expression, infix
from qsmith.compiler.backend.text import integer_literal
from qsmith.compiler.ir.builder import span
from qsmith.compiler.ir.program import Kind, Node, Op
from qsmith.compiler.ir.types import IntegerType

if TYPE_CHECKING:
    from qsmith.compiler.backend.dialects import Dialect

_SHIFTS = (Op.SHIFT_LEFT, Op.SHIFT_RIGHT)
_NEGATED = {"<": ">=", "==": "!="}


def literal(number: int, dtype: IntegerType, in_hex: bool = False) -> Expression:
    if number < 0:
        return Expression(integer_literal(number), Binding.UNARY)
    digits = 2 * max(-(-number.bit_length() // 8), 1)
    suffix = "u" * (dtype.bits >= 32 and not dtype.is_signed)
    return Expression((f"0x{number:0{digits}X}" if in_hex else str(number)) + suffix)


def _typed(value: Expression, dtype: IntegerType, is_exact: bool) -> Expression:
    """C promotes a narrow type, so its result needs a cast: at the end, if it `is_exact`."""
    if dtype.bits >= 32:
        return value
    return value.cast(dtype.ctype)._replace(promoted=value if is_exact else None)


def _unsigned(value: Expression, node: Node, dtype: IntegerType) -> Expression:
    if node.op is Op.CONST:
        return Expression(f"{int(node.number) % (1 << dtype.bits)}u")
    return value.unsigned or value.cast(_unsigned_type(dtype))


def _unsigned_type(dtype: IntegerType) -> str:
    return "unsigned" if dtype.bits < 32 else f"uint{dtype.bits}_t"


def _is_safe_as_it_is(node: Node, dtype: IntegerType) -> bool:
    if not node.op.may_wrap:
        return True
    if dtype.is_signed:
        return span(node) != dtype.span and (node.op is not Op.SHIFT_LEFT or node.args[0].lo >= 0)
    return dtype.bits >= 32 or node.op is not Op.MULTIPLY or span(node) != dtype.span


def needs_a_name(node: Node, user: Node) -> bool:
    """Within an expression, GCC warns of a short signed value's sign in spite of its cast."""
    if node.op is not Op.CAST or node.own.is_signed or node.own.bits == 8:
        return False
    source = node.args[0]
    is_short = bool(source.dtype and source.dtype.bits < 32) or node.own.bits != 32
    is_signed = source.dtype.is_signed if source.dtype else source.lo < 0
    return is_short and is_signed and user.op is not Op.STORE


def _cast(dialect: Dialect, node: Node, value: Expression) -> Expression:
    source, ctype = node.args[0], node.own.ctype
    if source.kind is Kind.REAL and not source.dtype:  # a float twin's, which C would not wrap
        return Expression(value.cast("int64_t").cast(ctype).text, Binding.UNARY)
    value, unsigned = value.promoted or value, _unsigned_type(node.own)
    cast = dialect.converted(value, source, ctype)
    if node.own.bits < 32 or dialect.value_type(source) == ctype:
        return cast
    return cast._replace(unsigned=dialect.converted(value, source, unsigned))


def operation(
    dialect: Dialect, node: Node, given: list[Expression], flag: Sequence[str]
) -> Expression:
    op, dtype = node.op, node.own
    if op is Op.CAST:
        return _cast(dialect, node, given[0])
    args = [
        literal(int(arg.number), dtype, op.is_on_bits)
        if arg.op is Op.CONST
        else value
        if arg.kind is Kind.BOOL
        else value.promoted or dialect.converted(value, arg, dtype.ctype)
        for arg, value in zip(node.args, given, strict=True)
    ]
    if op is Op.SELECT:
        test, first, second = (x.within(Binding.UNARY) for x in args)
        choice = Expression(f"{test} ? {first} : {second}", Binding.CHOICE)
        are_literals = all(arg.op is Op.CONST for arg in node.args[1:])
        return choice.cast(dtype.ctype) if are_literals else _typed(choice, dtype, True)
    if op.is_condition:
        holds, fails = (
            infix(symbol, args[0], args[1], node.args[0].op is Op.CONST)
            for symbol in (op.infix, _NEGATED[op.infix])
        )
        return holds._replace(negated=fails)
    if op is Op.INVERT:
        inverse = Expression(f"~{args[0].within(Binding.ATOM)}", Binding.UNARY)
        return _typed(inverse, dtype, dtype.is_signed)
    if op in (Op.FLOOR_DIVIDE, Op.REMAINDER) and dialect.divides_by_inverse and dtype.bits < 64:
        flag = flag or ("&flags", "0")  # C's own operator would call a slower routine
    if flag or not op.infix:
        sign = "i" if dtype.is_signed or dtype.bits < 32 else "u"
        kernel = f"{op.name.lower()}_{sign}{max(dtype.bits, 32)}"
        return _typed(dialect.call(kernel, *args, *flag), dtype, False)
    if op in _SHIFTS and node.args[1].op is Op.CONST:
        args[1] = Expression(str(node.args[1].value))
    is_bare_literal = op in _SHIFTS and node.args[0].op is Op.CONST  # whose type would be int
    if _is_safe_as_it_is(node, dtype):
        args[0] = args[0].cast(dtype.ctype) if is_bare_literal else args[0]
        value = infix(op.infix, args[0], args[1])
        is_exact = not op.may_wrap or span(node) != dtype.span
        return _typed(value, dtype, is_exact)
    left, right = (_unsigned(x, arg, dtype) for x, arg in zip(args, node.args, strict=True))
    left = left.cast(_unsigned_type(dtype)) if is_bare_literal else left
    value = infix(op.infix, left, args[1] if op in _SHIFTS else right)
    return value.cast(dtype.ctype)._replace(unsigned=value)
