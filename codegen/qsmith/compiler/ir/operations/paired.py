"""Operations on two 16-bit integers that are side by side in one word."""

from __future__ import annotations

import dataclasses

from qsmith.compiler.ir.operations.definition import Operation, short
from qsmith.compiler.ir.types import INT16, INT32, INT64

PAIR = 2  # as the own number of a LOAD or a STORE: it takes its element and the next, in one word


def paired(first: int, second: int) -> int:
    return INT32.wrapped(second << 16 | first & 0xFFFF)


def unpaired(word: int) -> list[int]:
    return [INT16.wrapped(word), word >> 16]


def _dot(_: int, total: int, a: int, b: int) -> int:
    return total + sum(x * y for x, y in zip(unpaired(a), unpaired(b), strict=True))


class PairedOperations:
    PAIR_DOT = Operation(  # adds the products of two pairs to a total, which wraps
        integer="iiii",
        value=lambda *given: INT32.wrapped(_dot(*given)),
        interval=lambda *_: INT32.span,
        kernels=short("pair_dot"),
        cost=lambda *_: 1,
        noun="sum",
        takes_arrays=False,
    )
    PAIR_DOT64 = dataclasses.replace(
        PAIR_DOT,
        integer="iwwi",
        value=lambda *given: INT64.wrapped(_dot(*given)),
        interval=lambda *_: INT64.span,
        kernels=short("pair_dot64"),
    )
