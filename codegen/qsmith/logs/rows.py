"""Telling a log's rows of samples from its other lines."""

from __future__ import annotations

import csv
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence

from qsmith.errors import DataError
from qsmith.logs.cells import is_number
from qsmith.logs.cut_cells import (
    CUT,
    KEPT,
    RECENT,
    doubt_of_first,
    doubt_of_last,
    lacks_padding,
    recent_cells,
)
from qsmith.logs.layout import COMMENT, Layout, column_names, is_units, split_line, split_lines
from qsmith.logs.messages import note

_STARTS_ROW = re.compile(r"-?\d[-+\d.,:e]*").fullmatch  # a number or a time


class RowReader:
    """Yields each row's cells, and keeps account of the lines that are not rows."""

    def __init__(self, file: str, layout: Layout, above: Sequence[str], below: Iterator[str]):
        self.lines = array("q")
        self.starts = [0]
        self.empty_rows = array("q")
        self.doubts: dict[int, tuple[int, str]] = {}  # a line and why, for columns not to be used
        self._file, self._layout, self._below = file, layout, below
        self._notes: dict[str, list[int]] = defaultdict(list)
        self._line = layout.preamble  # the last one read
        self._row_line = 0  # where the row being split began; a quoted cell may span lines
        self._line_ended = True
        self._blank_lines: list[int] = []  # in a one-column log, since the last row
        self._cut: tuple[int, int] | None = None  # a short row's line and number of cells
        self._titles = set()
        self.columns = layout.columns
        if layout.header_line > layout.preamble:
            text = f"read, with the rows below it, by the header on line {layout.header_line}."
            self._notes[text].append(layout.preamble + 1)
        top = "header" if layout.header_line else "first whole row"
        for number, line in enumerate(above, 1):
            names = column_names(split_line(line, layout.separator), layout.separator)
            if names and not COMMENT.match(line) and number != layout.header_line:
                self._notes[f"left out, above the {top}."].append(number)
                if not all(map(is_number, names)):
                    self._titles.add(names)

    def __iter__(self) -> Iterator[list[str]]:
        layout, width = self._layout, len(self._layout.columns)
        first_cells, last_cells = list[str](), recent_cells()
        for line, cells in self._split():
            # Nearly every row passes this first test, which keeps a long log quick.
            whole = len(cells) == width or (len(cells) == width + 1 and not cells[-1])
            plain = whole and _STARTS_ROW(cells[0])
            if not plain and not self._is_row(line, cells):
                continue
            if self._cut and self.lines:
                raise self._wrong_width(*self._cut)
            if self._cut:  # the capture began in mid-line
                self._end_recording()
            is_closed = self._line_ended or len(cells) > width  # by a trailing separator
            del cells[width:]
            if not is_closed and self._is_cut_in_last_cell(line, cells[-1], last_cells):
                continue
            if self._blank_lines:
                yield from self._gaps()
            if not plain and not "".join(cells).strip():
                self.empty_rows.append(len(self.lines))
            self.lines.append(line)
            if len(first_cells) < RECENT:
                first_cells.append(cells[0])
            last_cells.append(cells[-1])
            yield cells
        self._end_recording()
        if not self.lines:
            raise DataError(
                f"{self._file} has no rows under its header, line {layout.header_line}."
            )
        starts_capture = not layout.header_line and self.lines[0] == 1
        if starts_capture and (why := doubt_of_first(first_cells[0], first_cells[1:])):
            self.doubts[0] = 1, why
        self.starts.pop()
        for text, lines in self._notes.items():
            note(self._file, lines, text)

    def _split(self) -> Iterator[tuple[int, list[str]]]:
        try:
            for cells in split_lines(self._uncommented(), self._layout.separator):
                yield self._row_line, cells
                self._row_line = 0
        except csv.Error as error:
            if self._line_ended or self._row_line != self._line:
                raise DataError(
                    f"{self._file}, line {self._row_line}: cannot split it into cells ({error}). "
                    "Check that its quotes pair up."
                ) from None
            self._notes[CUT].append(self._line)

    def _uncommented(self) -> Iterator[str]:
        for text in self._below:
            self._line += 1
            self._line_ended = text[-1] == "\n"
            if self._row_line:
                yield text
            elif text[0] in "-0123456789" or not COMMENT.match(text := text.lstrip("\ufeff")):
                self._row_line = self._line
                yield text
            elif self._is_header(split_line(text, self._layout.separator)):
                self._end_recording()
            else:
                self._notes["left out, as a comment."].append(self._line)

    def _is_header(self, cells: list[str]) -> bool:
        layout = self._layout
        names = [name.casefold() for name in column_names(cells, layout.separator)]
        return bool(layout.header_line) and names == [name.casefold() for name in layout.columns]

    def _is_row(self, line: int, cells: list[str]) -> bool:
        layout = self._layout
        has_number, fits = any(map(is_number, cells)), layout.fits(cells)
        names = column_names(cells, layout.separator)
        if names in self._titles:
            if len(self.lines) > self.starts[-1]:
                self._notes["the title again, so a new recording starts here."].append(line)
            self._end_recording()
        elif self._ends_with_header(names):
            self._notes["left out, cut short by a new header."].append(line)
            self._end_recording()
        elif has_number and fits:
            return True
        elif not names:
            if fits:
                return True
            if len(layout.columns) == 1:
                self._blank_lines.append(line)
        elif self._is_header(cells):
            self._end_recording()
        elif not has_number:
            under_header = len(self.lines) == self.starts[-1]
            if fits and not (under_header and is_units(cells)):
                return True
            self._notes["left out, as text with no numbers."].append(line)
        elif self._cut or len(cells) > len(layout.columns):
            raise self._wrong_width(*(self._cut or (line, len(cells))))
        else:
            self._cut = line, len(cells)
        return False

    def _ends_with_header(self, names: tuple[str, ...]) -> bool:
        """A reboot in mid-line leaves the header on the end of what was being written."""
        first, *others = columns = self._layout.columns
        if not self._layout.header_line or names == columns or len(names) < len(columns):
            return False
        joint, *rest = names[-len(columns) :]
        before = joint.removesuffix(first)
        return rest == others and before != joint and bool(_STARTS_ROW(f"0{before}"))

    def _gaps(self) -> Iterator[list[str]]:
        """In a log of one column, an empty cell is saved as a blank line."""
        for line in self._blank_lines:
            self.empty_rows.append(len(self.lines))
            self.lines.append(line)
            yield [""]
        self._blank_lines.clear()

    def _is_cut_in_last_cell(self, line: int, cell: str, above: Sequence[str]) -> bool:
        if not above or not is_number(above[-1]):
            return False
        is_begun = not cell.strip().strip("+-") or (not is_number(cell) and is_number(f"{cell}0"))
        if is_begun or lacks_padding(cell, above):
            self._notes[CUT].append(line)
            return True
        if why := doubt_of_last(cell, above):
            self.doubts[len(self.columns) - 1] = line, why
        elif len(cell.strip()) < len(above[-1].strip()):
            self._notes[KEPT].append(line)
        return False

    def _end_recording(self) -> None:
        self._blank_lines.clear()
        if self._cut:  # power was lost in mid-line
            self._notes[CUT].append(self._cut[0])
            self._cut = None
        if len(self.lines) > self.starts[-1]:
            self.starts.append(len(self.lines))

    def _wrong_width(self, line: int, cells: int) -> DataError:
        layout = self._layout
        model = (
            f"the header on line {layout.header_line}" if layout.header_line else "the first row"
        )
        return DataError(
            f"{self._file}, line {line}: {model} has "
            f"{len(layout.columns)} cells, but this row has {cells}. Mend or delete the row."
        )
