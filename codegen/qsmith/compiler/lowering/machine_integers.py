"""Lower machine integers, which keep their types and their operations.

Other integers are int32_t or int64_t by their bounds, so a CAST stands wherever the two meet.
"""

from __future__ import annotations

from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.arithmetic import WIDE
from qsmith.compiler.ir.builder import span
from qsmith.compiler.ir.program import Kind, Node, Op, Role, Variable
from qsmith.compiler.ir.types import INT32, INT64, IntegerType
from qsmith.compiler.lowering.context import Context
from qsmith.compiler.lowering.integers import IntegerBuilder
from qsmith.compiler.lowering.numbers import Fixed
from qsmith.language.flags import Flag


def lower_integer(cx: Context, node: Node) -> Node:
    builder, op, dtype = cx.builder, node.op, node.own
    if op is Op.CAST:
        return _typed(cx, node.args[0], dtype)
    args = [cx.condition(x) if x.kind is Kind.BOOL else _typed(cx, x, dtype) for x in node.args]
    is_by_constant = op in (Op.FLOOR_DIVIDE, Op.REMAINDER) and args[1].op is Op.CONST
    found = _by_constant(builder, node, args[0], int(args[1].number)) if is_by_constant else None
    return found or builder.integer(op, dtype, *args, flag=node.flag)


def _by_constant(builder: IntegerBuilder, node: Node, x: Node, divisor: int) -> Node | None:
    """With a shift, a mask or a product, unless the core divides as quickly."""
    dtype, is_quotient = node.own, node.op is Op.FLOOR_DIVIDE
    if divisor > 0 and divisor.bit_count() == 1:
        op = Op.SHIFT_RIGHT if is_quotient else Op.BITWISE_AND
        operand = divisor.bit_length() - 1 if is_quotient else divisor - 1
        return builder.integer(op, dtype, x, builder.constant(operand))
    is_quick = builder.costs.divide and dtype.bits < 64
    if is_quick or divisor <= 0 or max(x.magnitude, divisor) > WIDE >> 2:
        return None
    whole = _plain(builder, x)
    result = builder.divided(whole, builder.constant(divisor))
    if not is_quotient:
        result = builder.known(builder.long_sum([(1, whole), (-divisor, result)]), 0, divisor - 1)
    return builder.integer(Op.CAST, dtype, result)


def _typed(cx: Context, node: Node, dtype: IntegerType) -> Node:
    """Any real value that gets here is a whole number, and has been kept exact."""
    if node.op is Op.CONST:
        whole = cx.builder.constant(int(node.number))
    else:
        whole = cx.integers.get(node) or cx.in_units(cx.static(node), 1.0, node).node
    return cx.builder.integer(Op.CAST, dtype, whole)


def _plain(builder: IntegerBuilder, x: Node) -> Node:
    """A value whose bounds are beyond WIDE is within it if real arithmetic uses it."""
    if not x.dtype:
        return x
    if x.magnitude > WIDE:
        for op, end in ((Op.GREATER, max(x.lo, -WIDE)), (Op.LESSER, WIDE)):
            x = builder.integer(op, x.own, x, builder.constant(int(end)))
    inner = x.args[0] if x.op is Op.CAST else x
    if not inner.dtype and span(inner) == span(x):
        return inner
    return builder.integer(Op.CAST, INT64 if x.is_wide else INT32, x)


def noted_integer(cx: Context, node: Node, integer: Node) -> Fixed:
    """Keep a machine integer, and give it in the format that its other users need."""
    cx.integers[node] = integer
    return Fixed(_plain(cx.builder, integer), 1.0)


def integer_to_store(cx: Context, value: Node, variable: Variable) -> Node:
    """A state stays within its bounds, from whichever state within them the step began."""
    assert variable.dtype is not None
    builder, stored = cx.builder, _typed(cx, value, variable.dtype)
    ends = int(variable.lo), int(variable.hi)
    if variable.role is not Role.STATE or intervals.within(span(stored), ends):
        return stored
    held = builder.limit(_plain(builder, stored), *ends, Flag.STATE_BOUND)
    return builder.integer(Op.CAST, variable.dtype, held)
