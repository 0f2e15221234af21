"""A text log, once read."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from qsmith.errors import DataError
from qsmith.logs.messages import listed
from qsmith.logs.names import ColumnIndex
from qsmith.spec.signal import Floats


class Log:
    """Named columns of floats: `log["p"]`, with NaN for an empty cell."""

    def __init__(
        self,
        name: str,
        columns: Sequence[str],
        contents: Sequence[Floats | str],
        starts: tuple[int, ...],
        lines: NDArray[np.int64],
        empty_rows: NDArray[np.int64],
    ) -> None:
        self.name = name
        self.columns = tuple(columns)
        self.starts = starts  # the first row of each recording
        self.lines = lines  # each row's line in the file, counted from 1
        self.empty_rows = empty_rows  # gaps or spacers: only a spec's inputs can tell which
        self._contents = contents  # each column's values, or the error to give if it is used
        self._index = ColumnIndex(name, self.columns)

    def column(self, position: int) -> Floats:
        content = self._contents[position]
        if isinstance(content, str):
            raise DataError(content)
        return content

    def __getitem__(self, name: str) -> Floats:
        return self.column(self._index.require(str(name)))

    def __contains__(self, name: str) -> bool:
        return self._index.find(name) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __repr__(self) -> str:
        return f"<Log {self.name}: {len(self.lines)} rows of {listed(self.columns)}>"
