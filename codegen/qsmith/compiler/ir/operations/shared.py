"""Statements, and the operations that stand in both real and integer programs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.intervals import Interval
from qsmith.compiler.ir.operations.definition import InTwin, Operation, called, inlined, short
from qsmith.compiler.ir.operations.fixed import wide_product_cost

if TYPE_CHECKING:
    from qsmith.compiler.ir.program import Node
    from qsmith.compiler.lowering.costs import Costs


def _both(kinds: str, cost: Any = "plain", **fields: Any) -> Operation:
    return Operation(real=kinds, integer=kinds, cost=cost, **fields)


def _access_cost(_: Costs, node: Node) -> float:
    return 2 if node.target.is_wide else 1


class Statements:
    CONST = Operation()  # value
    COUNTER = Operation()  # the number of its loop's pass, from 0
    LOAD = _both("a na", cost=_access_cost, kernels=short("load_pair"))  # variable[index]
    STORE = _both(  # the value, then any index
        "a- an-", cost=_access_cost, kernels=short("store_pair"), finishes=True
    )
    IF = _both("b-", blocks=2)
    FOR = _both(
        "-", blocks=1, cost=lambda costs, node: costs.count * (node.hi + 1)
    )  # run hi + 1 times
    BREAK = _both("b-")  # leaves the loop if its argument holds
    RAISE = _both("b-", fault=lambda condition: bool(np.any(condition)))
    # Notes the decision made at `site`, for a build that logs them.
    DECIDED = Operation(integer="b- i-", cost=lambda *_: 0)


def choose(condition: Any, a: Any, b: Any) -> Any:
    return np.where(condition, a, b) if isinstance(condition, np.ndarray) else a if condition else b


def _least(_: Any, a: Interval, b: Interval) -> Interval:
    return min(a[0], b[0]), min(a[1], b[1])


def _most(_: Any, a: Interval, b: Interval) -> Interval:
    return max(a[0], b[0]), max(a[1], b[1])


def _lesser(a: Interval, b: Interval) -> int | None:
    return 0 if a[1] <= b[0] else 1 if b[1] <= a[0] else None


def _greater(a: Interval, b: Interval) -> int | None:
    return None if (lesser := _lesser(a, b)) is None else 1 - lesser


def _sum_cost(costs: Costs, node: Node) -> float:
    work = sum(costs.weighting(x.counts, abs(int(w))) for w, x in node.terms if abs(w) > 1)
    return (len(node.args) - 1 + bool(node.value) + work) * (3 if node.is_wide else 1)


def _product_cost(costs: Costs, node: Node) -> float:
    by_bytes = None if node.is_wide else costs.by_bytes(node.args[0].counts, node.args[1].counts)
    if node.is_wide:
        return wide_product_cost(costs, *node.args)
    return by_bytes or costs.multiply


def _extreme_cost(costs: Costs, node: Node) -> float:
    return 2 * costs.limit if node.args[0].is_wide else costs.plain


_CHOICE: dict[str, Any] = {"chooses": True, "keeps_grid": True, "noun": "held"}
_EXTREME: dict[str, Any] = _CHOICE | {"cost": _extreme_cost, "is_symmetric": True}


class SharedOperations:
    SUM = _both(  # a constant, and a weight for each of any number of arguments
        "nn",
        value=lambda own, *args: own[0] + sum(w * x for w, x in zip(own[1], args, strict=True)),
        interval=lambda own, *args: intervals.weighted(zip(own[1], args, strict=True), own[0]),
        cost=_sum_cost,
        noun="sum",
    )
    MUL = _both(
        "nnn",
        value=lambda _, a, b: a * b,
        interval=lambda _, a, b: intervals.times(a, b),
        rounding=lambda _: (1.0, None),
        twin=InTwin("A * B", ("B", "A")),
        infix="*",
        kernels=called("mul_wide", "times low_half")
        + called("mul64", "mul_wide")
        + inlined("mul_wide_short", "factor low_half"),
        cost=_product_cost,
        noun="product",
        power=1,
        is_symmetric=True,
    )
    ABS = _both(
        "nn",
        value=lambda _, a: abs(a),
        interval=lambda _, a: intervals.absolute(a),
        idle=lambda a: 0 if a[0] >= 0 else None,
        twin=InTwin("fabs(A)", ("A < 0 ? -1 : 1",)),
        kernels=short("abs16 abs abs64 real_abs"),
        keeps_grid=True,
    )
    MIN = _both(
        "nnn",
        value=lambda _, a, b: choose(a < b, a, b),
        interval=_least,
        idle=_lesser,
        twin=InTwin(chosen="A < B ? i->a : i->b"),
        kernels=short("min16 min min64 real_min"),
        **_EXTREME,
    )
    MAX = _both(
        "nnn",
        value=lambda _, a, b: choose(a > b, a, b),
        interval=_most,
        idle=_greater,
        twin=InTwin(chosen="A > B ? i->a : i->b"),
        kernels=short("max16 max max64 real_max"),
        **_EXTREME,
    )
    LIMIT = _both(  # clamps, and raises its flag if it had to
        "nnnn",
        value=lambda _, x, lo, hi: choose((x > hi) | (lo > hi), hi, choose(x < lo, lo, x)),
        interval=lambda _, x, lo, hi: _least(_, _most(_, x, lo), hi),
        fault=lambda x, lo, hi: bool(np.any((x < lo) | (x > hi))),
        idle=lambda x, lo, hi: 0 if intervals.within(x, (lo[1], hi[0])) else None,
        twin=InTwin(
            # Dither passes an input's rail, or it would push only one way there.
            chosen="m->is_copy && i->d == INPUT_LIMIT && A > B - 0.5 && A < C + 0.5 ? i->a"
            " : (A < B ? B : A) > C ? i->c : A < B ? i->b : i->a",
            # Half-way to a pole's guard, so that the C cannot reach it first by a rounding.
            also="undefined |= i->d == DOMAIN_LIMIT && chosen != i->a;"
            " if (i->d == POLE_GUARD && 2 * fabs(A) > C) excess = INFINITY;",
        ),
        kernels=inlined("limit16 real_limit") + inlined("limit limit64", "surely_within"),
        cost=lambda costs, node: costs.limit * (1 + node.args[0].is_wide),
        finishes=True,
        **_CHOICE,
    )
    SELECT = _both(
        "bnnn bbbb bsss",
        value=lambda _, condition, a, b: choose(condition, a, b),
        interval=lambda _, condition, a, b: intervals.hull(a, b),
        idle=lambda condition, a, b: 1 if condition[0] else None if condition[1] else 2,
        twin=InTwin(chosen="A ? i->b : i->c", also="m->bits[i->node] = m->bits[chosen];"),
        numpy="where",
        infix="?",
        keeps_slack=True,
        **_CHOICE | {"noun": "chosen"},
    )
    LESS = _both(
        "nnb",
        value=lambda _, a, b: a < b,
        interval=lambda _, a, b: (int(a[1] < b[0]), int(a[0] < b[1])),
        twin=InTwin("decide(m, i, step, A < B, A - B)"),
        infix="<",
        noun="test",
        decides=True,
    )
    EQUAL = _both(
        "nnb bbb",
        value=lambda _, a, b: a == b,
        interval=lambda _, a, b: (int(len({*a, *b}) == 1), int(a[0] <= b[1] and b[0] <= a[1])),
        twin=InTwin("decide(m, i, step, A == B, A - B)"),
        infix="==",
        noun="test",
        decides=True,
        is_symmetric=True,
    )
    AND = _both(
        "bbb",
        value=lambda _, a, b: a & b,
        interval=_least,
        idle=_lesser,
        twin=InTwin("A && B"),
        infix="&&",
        noun="test",
        is_symmetric=True,
    )
    OR = _both(
        "bbb",
        value=lambda _, a, b: a | b,
        interval=_most,
        idle=_greater,
        twin=InTwin("A || B"),
        infix="||",
        noun="test",
        is_symmetric=True,
    )
    NOT = _both(
        "bb",
        value=lambda _, a: a ^ True,
        interval=lambda _, a: (1 - a[1], 1 - a[0]),
        twin=InTwin("!A"),
        infix="!",
        noun="test",
    )
    PRESENT = _both(  # passes on a condition that a proof assumes to be true
        "bb", value=lambda _, a: a, interval=lambda _, a: a, twin=InTwin("A"), cost=lambda *_: 0
    )
    CURVE = _both(  # a smooth function, or the integer table that stands for it
        "nn",
        value=lambda curve, a: curve(a),
        interval=lambda curve, a: curve.bounds(*a),
        twin=InTwin(
            "on_curve((const curve *)(p->curves + i->b), i->c, A, &slope)",
            ("slope",),
            also="undefined |= i->c == MANTISSA && !(A > 0);",
        ),
        kernels=inlined("real_log2")
        + inlined("real_exp2", "real_floor")
        + inlined("real_cos", "real_floor real_abs"),
        cost=lambda costs, node: float(node.curve.instructions(costs)),
        is_curved=True,
        is_steep=True,
        takes_arrays=False,
    )
