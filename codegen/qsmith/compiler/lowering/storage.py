"""The format of every variable, chosen from a FormatPlan before any statement is emitted."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from qsmith.compiler.ir.program import Kind, Node, Op, Program, Role, Variable
from qsmith.compiler.lowering.longs import long_variable
from qsmith.compiler.lowering.pricing import Prices, Reach
from qsmith.compiler.lowering.variables import choose_format, count_type, integer_variable
from qsmith.language.signal import Signal


class Storage(NamedTuple):
    """By the real program's variables. Outputs have rules of their own, in `outputs.py`."""

    formats: dict[Variable, Variable]
    reaches: dict[Variable, Reach | None]  # that stores must keep to, where the format is static


def choose_storage(
    prices: Prices,
    program: Program,
    inputs: Mapping[str, Signal],
    given: Mapping[Variable, Variable],
) -> Storage:
    """`given` are formats that another entry point has settled."""
    formats = dict(given)
    reaches = {
        real: Reach((v.lo * v.unit, v.hi * v.unit), False) if v.kind is Kind.INTEGER else None
        for real, v in given.items()
    }
    stores: dict[Variable, list[Node]] = {variable: [] for variable in program.variables()}
    for node in (node for node in program.nodes() if node.op is Op.STORE):
        stores[node.target].append(node)
    # A local follows the states that it comes from or goes to.
    for variable in sorted(stores, key=lambda v: v.role is Role.LOCAL):
        if variable in given:
            continue
        if variable.kind is Kind.BOOL:
            formats[variable] = variable
        elif variable.dtype:
            formats[variable] = integer_variable(variable, int(variable.lo), int(variable.hi), 1.0)
        elif variable.role is Role.INPUT:
            formats[variable] = integer_variable(variable, *count_type(inputs[variable.name]), 1.0)
        elif variable.role is not Role.OUTPUT:
            long = long_variable(prices, variable)
            formats[variable], reaches[variable] = (
                (long, None) if long else choose_format(prices, variable, stores[variable], formats)
            )
    return Storage(formats, reaches)
