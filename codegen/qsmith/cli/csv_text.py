"""A Result as CSV."""

import csv
import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qsmith.runners.result import Result
from qsmith.spec.signal import element_name

_CELLS_A_PIECE = 100_000


def csv_pieces(result: Result, raw: bool) -> Iterator[str]:
    """The header, and then the rows in pieces. Each float reads back as the same float."""
    columns = _columns(result, raw)
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(columns)  # `P[0,1]` needs quotes
    yield header.getvalue()
    rows = max(_CELLS_A_PIECE // len(columns), 1)
    for start in range(0, len(result.flags), rows):
        cells = [map(repr, column[start : start + rows].tolist()) for column in columns.values()]
        yield "\n".join(map(",".join, zip(*cells, strict=True))) + "\n"


def _columns(result: Result, raw: bool) -> dict[str, NDArray[Any]]:
    columns = {}
    for name, values in (result.raw if raw else result).items():
        numbers = values.astype(np.uint8) if values.dtype == bool else values
        for flat, column in enumerate(numbers.reshape(len(values), -1).T):
            columns[element_name(name, values.shape[1:], flat)] = column
    heading = "flags"
    while heading in columns:
        heading += "_"
    return columns | {heading: result.flags}
