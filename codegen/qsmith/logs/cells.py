"""Cells of text to numbers, with either decimal mark."""

from __future__ import annotations

import contextlib
import math
import re
from array import array
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from qsmith.language.signal import Floats
from qsmith.logs.messages import quoted

_ABSENT = {"", "NA", "N/A", "#N/A", "NULL"}
_NUMBER = re.compile(
    r"[-+−]?(?:(?:\d+(?:[.,]\d+)?|\d+\.|[.,]\d+)(?:e[-+−]?\d+)?|nan|inf|0x[\da-f]+)", re.I
)
# A line whose mark cannot be a thousands separator, as it could in 1,234 or 1.234.
_SURELY_DECIMAL = {
    mark: re.compile(rf"^(?![^\S\n]*[-+−]?[1-9]\d{{0,2}}[{mark}]\d{{3}}\s*$).*[{mark}]", re.M)
    for mark in ".,"
}

_TIME_OF_DAY = re.compile(r"(\d+):([0-5]\d):([0-5]\d(?:[.,]\d+)?)")
_DATE_AND_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")
# As a spreadsheet writes a time again, in its owner's locale.
_LOCAL_TIME = re.compile(
    r"(?:(\d{1,4})[-/.](\d\d?)[-/.](\d{1,4}),? +)?"
    r"(\d\d?):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))? ?(?:([AP])M)?",
    re.I,
)
_DAY = 86_400


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def is_absent(cell: str) -> bool:
    return cell.strip().upper() in _ABSENT


def clock_seconds(cell: str) -> float:
    """`12:00:01.652` or an ISO 8601 date and time, in seconds. Raises ValueError."""
    if match := _TIME_OF_DAY.fullmatch(cell.strip()):
        return 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3].replace(",", "."))
    moment = datetime.fromisoformat(cell.strip())
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _readings(cell: str) -> tuple[float, float]:
    """Seconds if a date has its day first, and if it has its month first. NaN where it cannot."""
    with contextlib.suppress(ValueError):
        return (clock_seconds(cell),) * 2
    if not (match := _local_time(cell)):
        return math.nan, math.nan
    hour, half = int(match[4]), (match[7] or "").upper()
    hour = hour % 12 + 12 * (half == "P") if half else hour
    time = 3600 * hour + 60 * int(match[5]) + float((match[6] or "0").replace(",", "."))
    if not match[1]:
        return time, time
    a, b, c = map(int, match.groups()[:3])
    if len(match[1]) > 2:
        return (time + _midnight(a, b, c),) * 2
    return time + _midnight(c, b, a), time + _midnight(c, a, b)


def _local_time(cell: str) -> re.Match[str] | None:
    """Alone, 12:30 may as well be minutes and seconds."""
    match = _LOCAL_TIME.fullmatch(" ".join(cell.split()))
    return match if match and (match[1] or match[7]) else None


def _midnight(year: int, month: int, day: int) -> float:
    try:
        return datetime(year + 2000 * (year < 100), month, day, tzinfo=UTC).timestamp()
    except ValueError:
        return math.nan


def past_midnight(seconds: Floats) -> Floats:
    """Times of day, counted on through each midnight."""
    before, after = seconds[:-1], seconds[1:]
    wraps = (before >= _DAY - 3600) & (before < _DAY) & (after < 3600)
    return seconds + _DAY * np.cumsum(np.append(False, wraps)) if wraps.any() else seconds


class ClockParser:
    """Converts a column of times to seconds."""

    def __init__(self, file: str, name: str) -> None:
        self._file, self._name = file, name
        self._orders = [array("d"), array("d")]  # with the day first, and with the month first
        self._faults, self._last_fault = ["", ""], ""

    @staticmethod
    def suits(cell: str) -> bool:
        is_standard = _TIME_OF_DAY.fullmatch(cell.strip()) or _DATE_AND_TIME.match(cell.strip())
        return bool(is_standard or _local_time(cell))

    def extend(self, cells: Sequence[str], lines: Sequence[int]) -> None:
        for cell, line in zip(cells, lines, strict=True):
            for order, seconds in enumerate(_readings(cell)):
                self._orders[order].append(seconds)
                if math.isnan(seconds) and not (self._faults[order] or is_absent(cell)):
                    place = f"{self._file}, line {line}, column {quoted(self._name)}"
                    self._faults[order] = f"{place}: {quoted(cell)} is not a time."
                    self._last_fault = self._faults[order]

    def result(self, _decimal_marks: set[str]) -> Floats | str:
        """Only differences count, and in the wrong order a midnight would take a month."""
        valid = (x for x, fault in zip(self._orders, self._faults, strict=True) if not fault)
        times = [past_midnight(np.frombuffer(seconds)) for seconds in valid]
        return min(times, key=lambda x: np.nanmax(x) - np.nanmin(x), default=self._last_fault)


class ColumnParser:
    """Converts one column, a batch of cells at a time. A fault matters only if it is used.

    One that is not `kept` is read only for what it shows of the file's decimal mark.
    """

    def __init__(self, file: str, name: str, kept: bool = True) -> None:
        self._file, self._name, self._kept = file, name, kept
        self._values = array("d")
        self._fault = ""
        self.marks: dict[str, str] = {}  # each mark, and where it first appears
        self.sure_marks: set[str] = set()

    def extend(self, cells: Sequence[str], lines: Sequence[int]) -> None:
        if self._fault:
            return
        text = "\n".join(cells)
        if not self._kept:
            del self._values[:]
            if all(mark in self.sure_marks or mark not in text for mark in ".,"):
                return
        try:
            self._values.extend(_plain_floats(cells, text))
        except ValueError:
            self._extend_singly(cells, lines)
        for mark in ".,":
            if mark in text and mark not in self.sure_marks and not self._fault:
                row = next(row for row, cell in enumerate(cells) if mark in cell)
                self.marks.setdefault(mark, self._place(cells[row], lines[row]))
                if _SURELY_DECIMAL[mark].search(text):
                    self.sure_marks.add(mark)

    def result(self, decimal_marks: set[str]) -> Floats | str:
        """The values, or why there are none, given the decimal marks that the file uses."""
        if self._fault or not self._kept:
            return self._fault or f"{self._file}: the column {quoted(self._name)} was not read."
        if len(self.marks) > 1:
            return (
                f"{self.marks[',']} has a comma, but other cells of the column have a "
                "point. Save the log with one decimal mark and no thousands separator."
            )
        for mark, place in self.marks.items():
            if mark not in self.sure_marks and decimal_marks != {mark}:
                return (
                    f"{place} may have a decimal mark or a thousands separator. "
                    "Save the log with decimal points and no thousands separator."
                )
        return np.frombuffer(self._values)

    def _extend_singly(self, cells: Sequence[str], lines: Sequence[int]) -> None:
        for cell, line in zip(cells, lines, strict=True):
            if is_absent(cell):
                self._values.append(np.nan)
                continue
            try:
                if "0x" in cell.lower() and is_number(cell):
                    self._values.append(float.fromhex(cell))
                else:
                    self._values.extend(_plain_floats([cell.replace("−", "-")], cell))
            except (ValueError, OverflowError):
                self._fault = f"{self._place(cell, line)} is not a number."
                if cell.strip().casefold() == self._name.casefold():
                    self._fault += " If the line is a header, make it the same as the first."
                return

    def _place(self, cell: str, line: int) -> str:
        return f"{self._file}, line {line}, column {quoted(self._name)}: {quoted(cell)}"


def _plain_floats(cells: Sequence[str], joined: str) -> array[float]:
    if "_" in joined:  # `float` would read 2024_01 as a number
        raise ValueError
    if "," in joined:
        cells = [cell.replace(",", ".") for cell in cells]
    if not all(cells):
        cells = [cell or "nan" for cell in cells]
    return array("d", list(map(float, cells)))


def decimal_marks(parsers: Sequence[ColumnParser | ClockParser], separator: str) -> set[str]:
    """The marks that some cell proves to be decimal, or else the one usual with the separator."""
    columns = [parser for parser in parsers if isinstance(parser, ColumnParser)]
    proved = {mark for column in columns for mark in column.sure_marks}
    if proved or separator != ";":
        return proved or {"."}
    return {","} if any("," in column.marks for column in columns) else {"."}
