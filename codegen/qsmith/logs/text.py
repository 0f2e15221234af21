"""Reading a text file to a Log."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np

from qsmith.errors import DataError
from qsmith.logs.cells import ColumnParser, decimal_marks
from qsmith.logs.layout import find_layout
from qsmith.logs.log import Log
from qsmith.logs.rows import RowReader

MAX_LINE_LENGTH = 1_000_000
MAX_COLUMNS = 20_000
HEAD_LINES = 1_000  # the header and the first row must be among these

_BATCH_CELLS = 8_000  # only this many are held as text at once


def read_log(path: str | os.PathLike[str]) -> Log:
    """Read UTF-8 text: a header, then rows split by commas, semicolons, tabs or spaces."""
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"A log must be given as a path, not as {type(path).__name__}.")
    file = os.fspath(path)
    try:
        with Path(file).open(encoding="utf-8-sig") as stream:
            return _parse(file, _lines(file, stream))
    except UnicodeDecodeError:
        raise _not_text(file) from None
    except OSError as error:
        raise DataError(f"Cannot read {file}: {error.strerror}.") from None


def _not_text(file: str) -> DataError:
    return DataError(f"{file} is not UTF-8 text. Save it as CSV in UTF-8.")


def _lines(file: str, stream: TextIO) -> Iterator[str]:
    number = 0
    while line := stream.readline(MAX_LINE_LENGTH + 1):
        number += 1
        if number == 1 and "\0" in line:
            raise _not_text(file)
        if len(line) > MAX_LINE_LENGTH:
            raise DataError(f"{file}, line {number}: longer than {MAX_LINE_LENGTH:,} characters.")
        yield line


def _head(lines: Iterator[str]) -> list[str]:
    head, filled, characters = [], 0, 0
    for line in lines:
        head.append(line)
        filled += bool(line.strip(' \t,;"\n'))  # a log may begin with a long gap
        characters += len(line)
        if filled == HEAD_LINES or len(head) == 50 * HEAD_LINES or characters > 2 * MAX_LINE_LENGTH:
            break
    return head


def _parse(file: str, lines: Iterator[str]) -> Log:
    head = _head(lines)
    layout = find_layout(file, head)
    width, header = len(layout.columns), layout.header_line
    if width > MAX_COLUMNS:
        raise DataError(f"{file} has {width:,} columns; the limit is {MAX_COLUMNS:,}.")
    reader = RowReader(file, layout, head[: header - 1], chain(head[header:], lines))
    parsers = [ColumnParser(file, name) for name in layout.columns]
    rows, batch_rows = iter(reader), max(_BATCH_CELLS // width, 32)
    while cells := list(chain.from_iterable(islice(rows, batch_rows))):
        batch_lines = reader.lines[-(len(cells) // width) :]
        for position, parser in enumerate(parsers):
            parser.extend(cells[position::width], batch_lines)
    marks = decimal_marks(parsers, layout.separator)
    return Log(
        file,
        layout.columns,
        [parser.result(marks) for parser in parsers],
        starts=tuple(reader.starts),
        lines=np.array(reader.lines, dtype=np.int64),
        empty_rows=np.array(reader.empty_rows, dtype=np.int64),
    )
