"""Operations on machine integers, which mean what NumPy's do in real and integer programs alike.

A node's own is its `dtype`, which its arguments have too, but for a CAST's.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.intervals import Interval
from qsmith.compiler.ir.operations.definition import InTwin, Operation, called, short
from qsmith.compiler.ir.operations.shared import SharedOperations as Shared
from qsmith.compiler.ir.types import IntegerType

if TYPE_CHECKING:
    from qsmith.compiler.ir.program import Node
    from qsmith.compiler.lowering.costs import Costs

Span = tuple[int, int]
_ANY_WHOLE = IntegerType(128, True)


def whole_spans(op: Operation, dtype: IntegerType, spans: Sequence[Interval]) -> list[Interval]:
    """What an operation's arguments can be, given spans that may be loose or infinite."""
    return list(map((_ANY_WHOLE if op is IntegerOperations.CAST else dtype).narrowed, spans))


def _words(costs: Costs, node: Node) -> int:
    return int(node.own.words(costs.word_bits))


def _operation(
    numpy: str,
    exact: Callable[..., int],
    ends: Callable[..., Interval],
    twin: str,
    kinds: str = "nnn",
    also: str = "",
    **fields: Any,
) -> Operation:
    """`exact` and `ends` are the value and the interval before wrapping. In `twin`, UA and UB are
    the arguments as uint64_t, and SA and SB as int64_t."""

    def value(dtype: IntegerType, *args: int) -> int:
        result = exact(*map(int, args))
        return result if isinstance(result, bool) else dtype.wrapped(result)

    def interval(dtype: IntegerType, *spans: Span) -> Interval:
        if all(lo == hi for lo, hi in spans):
            return (int(value(dtype, *(lo for lo, _ in spans))),) * 2
        return dtype.holding(ends(*spans))

    return Operation(
        real=kinds,
        integer=kinds,
        numpy=numpy,
        value=value,
        interval=interval,
        twin=InTwin(f"wrapped(m, i, {twin})", also=also),
        takes_arrays=False,
        cost=fields.pop("cost", _words),
        **fields,
    )


def _of(op: Operation) -> Callable[..., Interval]:
    return lambda *spans: op.bounds(spans)


def _as_long(*spans: Span) -> Interval:
    """The integers with no more significant bits than these have."""
    size = 1 << max(max(end, ~end) for span in spans for end in span).bit_length()
    return -size * any(lo < 0 for lo, _ in spans), size - 1


def _masked(a: Span, b: Span) -> Interval:
    tops = [hi for lo, hi in (a, b) if lo >= 0]
    return (0, min(tops)) if tops else _as_long(a, b)


def _idle_mask(*spans: Span) -> int | None:
    for i, (x, (mask, same)) in enumerate((spans, spans[::-1])):
        if mask == same and not mask & mask + 1 and (mask < 0 or intervals.within(x, (0, mask))):
            return i
    return None


def _beside(neutral: int, on_either_side: bool = True) -> Callable[..., int | None]:
    point = neutral, neutral
    return lambda a, b: 0 if b == point else 1 if on_either_side and a == point else None


def _at_corners(exact: Callable[[int, int], int]) -> Callable[[Span, Span], Interval]:
    """For a function that is monotonic in each argument, on either side of a zero second one."""

    def ends(a: Span, b: Span) -> Interval:
        turns = [y for y in (-1, 0, 1) if b[0] < y < b[1]]
        corners = [exact(x, y) for x in a for y in (*b, *turns)]
        return min(corners), max(corners)

    return ends


def _shifted_up(x: int, count: int) -> int:
    return x << min(max(count, 0), 64)


def _shifted_down(x: int, count: int) -> int:
    return x >> max(count, 0)


def _quotient(a: int, b: int) -> int:
    return a // b if b else 0


def _remainders(a: Span, b: Span) -> Interval:
    most = max(b[1] - 1, 0)
    return min(b[0] + 1, 0), min(most, a[1]) if a[0] >= 0 else most


def _product_cost(costs: Costs, node: Node) -> float:
    return costs.multiply + costs.wide_product * (int(node.own.bits) == 64)


def _division_cost(costs: Costs, node: Node) -> float:
    bits = int(node.own.bits)
    if costs.divides_by_inverse and bits < 64:
        return costs.by_inverse
    return costs.wide_round if costs.divide and bits < 64 else costs.division_bit * bits / 2


def _for_each_type(name: str) -> str:
    return " ".join(f"{name}_{sign}{bits}" for sign in "iu" for bits in (32, 64))


_DIVISION: dict[str, Any] = {
    "fault": lambda a, b: bool(b == 0),
    "also": "undefined |= !UB;",
    "cost": _division_cost,
}
_ON_BITS: dict[str, Any] = {"is_on_bits": True, "is_symmetric": True, "noun": "bits"}


class IntegerOperations:
    CAST = _operation("astype", int, lambda a: a, "UA", "nn", infix="()", cost=lambda *_: 0.5)
    ADD = _operation(
        "add",
        operator.add,
        lambda a, b: intervals.weighted([(1, a), (1, b)], 0),
        "UA + UB",
        idle=_beside(0),
        infix="+",
        may_wrap=True,
        is_symmetric=True,
        noun="sum",
    )
    SUBTRACT = _operation(
        "subtract",
        operator.sub,
        lambda a, b: intervals.weighted([(1, a), (-1, b)], 0),
        "UA - UB",
        idle=_beside(0, on_either_side=False),
        infix="-",
        may_wrap=True,
        noun="difference",
    )
    MULTIPLY = _operation(
        "multiply",
        operator.mul,
        intervals.times,
        "UA * UB",
        idle=_beside(1),
        infix="*",
        may_wrap=True,
        cost=_product_cost,
        is_symmetric=True,
        noun="product",
    )
    # By zero, these two give zero. With no flag, no argument is negative and C's operator serves.
    FLOOR_DIVIDE = _operation(
        "floor_divide",
        _quotient,
        _at_corners(_quotient),
        "floor_quotient(i, UA, UB)",
        infix="/",
        kernels=called(_for_each_type("floor_divide")),
        noun="quotient",
        **_DIVISION,
    )
    REMAINDER = _operation(
        "remainder",
        lambda a, b: a % b if b else 0,
        _remainders,
        "UB ? UA - UB * floor_quotient(i, UA, UB) : 0",
        infix="%",
        kernels=called(_for_each_type("remainder")),
        noun="rest",
        **_DIVISION,
    )
    # As in C, a shift's count must be from zero to below the width.
    SHIFT_LEFT = _operation(
        "left_shift",
        _shifted_up,
        _at_corners(_shifted_up),
        "UA << (UB & 63)",
        idle=_beside(0, on_either_side=False),
        infix="<<",
        may_wrap=True,
        noun="shifted",
    )
    SHIFT_RIGHT = _operation(
        "right_shift",
        _shifted_down,
        _at_corners(_shifted_down),
        "IS_SIGNED ? (uint64_t)(SA >> (UB & 63)) : UA >> (UB & 63)",
        idle=_beside(0, on_either_side=False),
        infix=">>",
        noun="shifted",
    )
    BITWISE_AND = _operation(
        "bitwise_and", operator.and_, _masked, "UA & UB", idle=_idle_mask, infix="&", **_ON_BITS
    )
    BITWISE_OR = _operation(
        "bitwise_or", operator.or_, _as_long, "UA | UB", idle=_beside(0), infix="|", **_ON_BITS
    )
    BITWISE_XOR = _operation(
        "bitwise_xor", operator.xor, _as_long, "UA ^ UB", idle=_beside(0), infix="^", **_ON_BITS
    )
    INVERT = _operation(
        "invert", operator.invert, lambda a: (~a[1], ~a[0]), "~UA", "nn", infix="~", noun="bits"
    )
    LESSER = _operation(
        "minimum",
        min,
        _of(Shared.MIN),
        "A_IS_LESS ? UA : UB",
        idle=Shared.MIN.idle,
        kernels=short(_for_each_type("lesser")),
        cost="plain",
        noun="held",
    )
    GREATER = _operation(
        "maximum",
        max,
        _of(Shared.MAX),
        "A_IS_LESS ? UB : UA",
        idle=Shared.MAX.idle,
        kernels=short(_for_each_type("greater")),
        cost="plain",
        noun="held",
    )
    IS_LESS = _operation(
        "less", operator.lt, _of(Shared.LESS), "A_IS_LESS", "nnb", infix="<", noun="test"
    )
    IS_EQUAL = _operation(
        "equal", operator.eq, _of(Shared.EQUAL), "UA == UB", "nnb", infix="==", noun="test"
    )
