"""The function, and the tables of coefficients, that evaluate each curve."""

from __future__ import annotations

from collections.abc import Sequence

from qsmith.compiler.backend.data import Data
from qsmith.compiler.backend.dialects import Floats, Integers
from qsmith.compiler.backend.text import integer_literal
from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.program import Kind, Role, Variable
from qsmith.compiler.lowering.tables import LONG_BITS, SHORT_BITS, Table, approximations
from qsmith.language.curves import Curve
from qsmith.language.source import Source
from qsmith.templating import render

_FLOAT_ERROR = 2.0**-22  # of a curve's largest magnitude
_FLOAT_PRODUCT = 500  # the bytes of table that one product and sum in soft float is worth


def define_curves(data: Data) -> None:
    """Add to `data` every curve that its dialect has called."""
    for curve, name in data.dialect.curves.items():
        define = _integer if isinstance(curve, Table) else _real
        data.tables.append(define(data, curve, name).strip())


def _column(data: Data, name: str, kind: Kind, numbers: Sequence[float]) -> str:
    """The C for one coefficient of the segment `i`."""
    column = Variable(
        name,
        Role.TABLE,
        kind,
        Source("", 0, "", ""),
        len(numbers),
        initial=tuple(numbers),
        lo=min(*numbers, -1),
        hi=max(numbers),
    )
    if len(set(numbers)) == 1:
        return data.dialect.literal(numbers[0], data.dialect.storage_type(column))
    return data.table(column, name.removeprefix(f"{data.prefix}_"))("i")


def _plus(offset: int) -> str:
    return f" {'-' if offset < 0 else '+'} {abs(offset)}" * bool(offset)


def _integer(data: Data, table: Table, name: str) -> str:
    degree, others = len(table.stages) - 1, len(data.tables)
    columns = [
        _column(data, f"{name}_c{degree - i}", Kind.INTEGER, stage.coefficients)
        for i, stage in enumerate(table.stages)
    ]
    long_product = "mul_long" if table.rounds_exactly else "mul_high"
    data.dialect.kernels.update(long_product for stage in table.stages[1:] if stage.is_long)
    assert isinstance(data.dialect, Integers)
    costs = data.dialect.costs
    data.dialect.kernels.update(["down", "down_bits", "up"] * (costs.word_bits == 8))
    shorts = (stage for stage in table.stages[1:] if costs.multiplies_bytes and not stage.is_long)
    data.dialect.kernels.update("mul_s16_u16" for _ in shorts)
    places = {"t": SHORT_BITS, "t_long": LONG_BITS}
    used = {"t_long" if stage.is_long else "t" for stage in table.stages[1:]}
    own, data.tables[others:] = data.tables[others:], []
    return render(
        "c/table.c.j2",
        tables=own,
        name=data.prefix,
        curve=name,
        target=costs,
        table=table,
        degree=degree,
        columns=columns,
        is_indexed=any(len(set(stage.coefficients)) > 1 for stage in table.stages),
        row_offset=_plus(-table.first),
        places={place: bits for place, bits in places.items() if place in used},
        ends=[integer_literal(end) for end in (table.lo, table.hi)],
    )


def _real(data: Data, curve: Curve, name: str) -> str:
    dialect, pieces = data.dialect, curve.precise
    assert isinstance(dialect, Floats)
    if dialect.real == "float":
        error = _FLOAT_ERROR * intervals.magnitude(curve.bounds(curve.lo, curve.hi))
        pieces = min(
            approximations(curve, curve.lo, curve.hi, 1.0, error),
            key=lambda p: _FLOAT_PRODUCT * p.degree + 4 * p.coefficients.size,
            default=pieces,
        )
    columns = [
        _column(data, f"{name}_c{power}", Kind.REAL, pieces.coefficients[:, power].tolist())
        for power in range(pieces.degree, -1, -1)
    ]
    lo, hi, scale = (
        dialect.literal(x, dialect.real) for x in (curve.lo, curve.hi, 1 / pieces.width)
    )
    return render(
        "c/real_table.c.j2",
        real=dialect.real,
        name=name,
        columns=columns,
        lo=lo,
        hi=hi,
        scale=scale,
        shift=_plus(-pieces.first),
        last=len(pieces) - 1,
    )
