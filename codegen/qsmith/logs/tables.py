"""Logs, DataFrames and mappings of arrays, behind one interface."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qsmith.errors import DataError
from qsmith.logs.log import Log
from qsmith.logs.messages import quoted
from qsmith.spec.signal import Floats


@dataclass(frozen=True)
class Table:
    name: str
    columns: Sequence[str]
    read: Callable[[int], Floats]  # converts one column, so unused ones may hold anything
    rows: int | None  # None for a mapping, whose arrays each have their own shape


def as_table(source: object) -> Table:
    if isinstance(source, Log):
        return Table(source.name, source.columns, source.column, len(source.lines))
    # Whoever has a DataFrame has imported pandas, and nobody else should wait for it.
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(source, pandas.DataFrame):
        return _in_memory("DataFrame", list(source.items()), len(source))
    if isinstance(source, Mapping):
        return _in_memory("data", list(source.items()), None)
    raise DataError(
        "Data must be a path, a Log, a DataFrame or a mapping of input names to arrays, "
        f"not {type(source).__name__}."
    )


def _in_memory(name: str, items: Sequence[tuple[object, object]], rows: int | None) -> Table:
    columns = [str(key) for key, _ in items]
    return Table(name, columns, lambda i: _floats(items[i][1], name, columns[i]), rows)


def _floats(values: Any, source: str, column: str) -> Floats:
    """`values` as float64, copied only if it is something else."""
    where = f"column {quoted(column)}"
    try:
        array = np.asarray(values)
    except (TypeError, ValueError):
        raise DataError(f"{source}, {where}: its steps differ in shape.") from None
    if array.ndim == 0:
        raise DataError(f"{source}, {where}: needs an array with one entry for each step.")
    if array.dtype.kind in "biuf":
        floats = array.astype(np.float64, copy=False)
    elif array.dtype.kind in "OUST":
        if hasattr(values, "isna"):  # `float` refuses pandas.NA
            array = np.where(values.isna(), np.nan, array)
        floats = _from_objects(array, source, where)
    else:
        raise DataError(f"{source}, {where}: holds {array.dtype}, not real numbers.")
    return np.where(values.mask, np.nan, floats) if np.ma.is_masked(values) else floats


def _from_objects(array: np.ndarray[Any, Any], source: str, where: str) -> Floats:
    floats = np.empty(array.shape)
    for position, cell in np.ndenumerate(array):
        try:
            floats[position] = np.nan if cell is None or cell == "" else float(cell)
        except (TypeError, ValueError, OverflowError):
            raise DataError(
                f"{source}, step {position[0]}, {where}: {quoted(str(cell))} is not a number."
            ) from None
    return floats
