"""Reading text to a Log."""

from __future__ import annotations

import functools
import io
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import webencodings

from qsmith.errors import DataError
from qsmith.logs.cells import ClockParser, ColumnParser, decimal_marks, is_absent
from qsmith.logs.instruments import with_plain_header
from qsmith.logs.labelled import LabelledReader, is_labelled
from qsmith.logs.layout import find_layout
from qsmith.logs.line_kinds import has_tagged_rows, with_tag_as_label
from qsmith.logs.log import Content, Log, Selector
from qsmith.logs.messages import quoted
from qsmith.logs.monitor import MONITOR_TIME, MonitorStamps, is_stamped
from qsmith.logs.names import ColumnIndex
from qsmith.logs.rows import RowReader

MAX_LINE_LENGTH = 1_000_000
MAX_COLUMNS = 20_000
HEAD_LINES = 1_000  # the header and the first row must be among these

_CHUNK_BYTES = 1 << 16
_TUPLE = re.compile(r"^\s*[(\[]([-+\d.][^()\[\]]*)[)\]][ \t]*$")  # a row as Python prints it
_BATCH_CELLS = 8_000  # only this many are held as text at once


def read_text(path: Path, name: str, select: Selector | None) -> Log:
    with path.open("rb") as file:
        chunks = iter(functools.partial(file.read, _CHUNK_BYTES), b"")
        return parse_lines(name, _lines(name, webencodings.iter_decode(chunks, "utf-8")[0]), select)


def _lines(file: str, chunks: Iterator[str]) -> Iterator[str]:
    number, rest, newlines = 0, "", io.IncrementalNewlineDecoder(None, translate=True)
    for chunk in chain(chunks, [""]):
        *lines, rest = (rest + newlines.decode(chunk, final=not chunk)).split("\n")
        first = lines[0] if lines else rest
        if not number and "\0" in first:
            raise DataError(f"{file} is not UTF-8 text. Save it as CSV in UTF-8.")
        if len(first) >= MAX_LINE_LENGTH:
            raise DataError(
                f"{file}, line {number + 1}: longer than {MAX_LINE_LENGTH:,} characters."
            )
        number += len(lines)
        yield from (line + "\n" for line in lines)
    yield from [rest] * bool(rest)


def _head(lines: Iterator[str]) -> list[str]:
    head, filled, characters = [], 0, 0
    for line in lines:
        head.append(line)
        filled += bool(line.strip(' \t,;"\n'))  # a log may begin with a long gap
        characters += len(line)
        if filled == HEAD_LINES or len(head) == 50 * HEAD_LINES or characters > 2 * MAX_LINE_LENGTH:
            break
    return head


def require_narrow(file: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise DataError(f"{file} has {width:,} columns; the limit is {MAX_COLUMNS:,}.")


def parse_lines(file: str, lines: Iterator[str], select: Selector | None) -> Log:
    head = with_plain_header(_head(lines))
    stamps = MonitorStamps() if is_stamped(head) else None
    if stamps:
        head, lines = list(stamps.strip(head)), stamps.strip(lines)
    if 2 * sum(bool(_TUPLE.match(line)) for line in head) > len(head):
        head, lines = _rewritten(functools.partial(_TUPLE.sub, r"\1"), head, lines)
    if has_tagged_rows(head):
        head, lines = _rewritten(with_tag_as_label, head, lines)
    reader: RowReader | LabelledReader
    if is_labelled(head):
        reader, separator, numbered = LabelledReader(file, head, lines), ",", False
    else:
        layout = find_layout(file, head)
        above, below = head[: layout.preamble], chain(head[layout.preamble :], lines)
        reader = RowReader(file, layout, above, below)
        separator, numbered = layout.separator, not layout.header_line
    require_narrow(file, len(reader.columns))
    columns = (*reader.columns, *[MONITOR_TIME] * bool(stamps))
    kept = select(ColumnIndex(file, columns, numbered)) if select else range(len(columns))
    parsers = _convert(file, reader, [i in kept for i in range(len(reader.columns))])
    marks, row_lines = decimal_marks(parsers, separator), np.frombuffer(reader.lines, np.int64)
    contents: list[Content] = [parser.result(marks) for parser in parsers]
    for position, (line, why) in reader.doubts.items():
        contents[position] = f"{file}, line {line}, column {quoted(columns[position])}: {why}"
    clocks = [i for i, parser in enumerate(parsers) if isinstance(parser, ClockParser)]
    if stamps:
        contents.append(stamps.at(row_lines))
        clocks.append(len(parsers))
    empty_rows = np.array(reader.empty_rows, np.int64)
    starts = tuple(reader.starts)
    return Log(
        file, columns, contents, len(row_lines), starts, row_lines, empty_rows, numbered, clocks
    )


def _rewritten(
    change: Callable[[str], str], head: list[str], rest: Iterator[str]
) -> tuple[list[str], Iterator[str]]:
    return list(map(change, head)), map(change, rest)


def _convert(
    file: str, reader: RowReader | LabelledReader, kept: list[bool]
) -> list[ColumnParser | ClockParser]:
    width, parsers = len(reader.columns), list[ColumnParser | ClockParser]()
    rows, batch_rows = iter(reader), max(_BATCH_CELLS // width, 32)
    while cells := list(chain.from_iterable(islice(rows, batch_rows))):
        for position, name in enumerate(reader.columns if not parsers else ()):
            first = next((cell for cell in cells[position::width] if not is_absent(cell)), "")
            is_clock = kept[position] and ClockParser.suits(first)
            parsers.append(
                ClockParser(file, name) if is_clock else ColumnParser(file, name, kept[position])
            )
        batch_lines = reader.lines[-(len(cells) // width) :]
        for position, parser in enumerate(parsers):
            parser.extend(cells[position::width], batch_lines)
    return parsers
