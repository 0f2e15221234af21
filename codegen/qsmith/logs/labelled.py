"""Logs in which each value carries its name, as in `Distance: 1722 mm` or `ax=1.5, ay=2`."""

from __future__ import annotations

import re
from array import array
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from qsmith.errors import DataError
from qsmith.logs.cut_cells import CUT, KEPT, doubt_of_last, lacks_padding, recent_cells
from qsmith.logs.layout import COMMENT
from qsmith.logs.line_kinds import LineKinds, Reading, parsed
from qsmith.logs.messages import note, quoted

_RARE = 1 / 50  # of the commonest label's count; one under it is a message, not a sample


def is_labelled(head: Sequence[str]) -> bool:
    lines = [line for line in head if re.search(r"\d", line) and not COMMENT.match(line)]
    counts = Counter(readings[0][0] for line in lines if (readings := parsed(line)[1]))
    repeated = sum(count for count in counts.values() if count > 1)  # settings come once
    return 2 * repeated > len(lines) or 0 < counts.total() == len(lines)


class LabelledReader:
    """Yields rows as a RowReader does. A row may span lines: it ends when a label comes again."""

    def __init__(self, file: str, head: Sequence[str], rest: Iterator[str]) -> None:
        self.lines, self.empty_rows, self.starts = array("q"), array("q"), [0]
        self.doubts: dict[int, tuple[int, str]] = {}
        self._file, self._text = file, chain(head, rest)
        self._notes: dict[str, list[int]] = defaultdict(list)
        self._kinds = LineKinds(head)
        lines = [self._kinds.readings(line) for line in head]
        counts = Counter(label for line in lines for label, _, _ in line)
        most = max(counts.values())
        least = max(_RARE * most, 1) if most > 2 else most - 1
        # A whole line gives the order better than a cut first line does.
        lines.sort(key=len, reverse=True)
        units = Counter(
            (label, unit) for line in lines for label, _, unit in line if counts[label] > least
        )
        self._units = dict(sorted(units, key=units.__getitem__))  # the commonest wins
        self._places = {label: i for i, label in enumerate(dict.fromkeys(k for k, _ in units))}
        self.columns = tuple(
            f"{label} ({self._units[label]})" if self._units[label] else label
            for label in self._places
        )
        # The values that every row has. A row at either end that lacks one was cut.
        self._usual = [i for label, i in self._places.items() if counts[label] >= most - 2]
        self._titles: set[str] = set()

    def __iter__(self) -> Iterator[list[str]]:
        row: list[str] = []
        first_line, last_cells = 0, defaultdict[str, deque[str]](recent_cells)
        for number, line in enumerate(self._text, 1):
            readings = self._samples(number, line, last_cells)
            if not readings and line.strip():
                if not row and not self.lines:
                    self._titles.add(line.strip())
                if row and line.strip() in self._titles:
                    yield from self._finish(row, first_line, at_edge=True)
                    row = []
                    self._reboot(number)
                else:
                    self._notes["left out, as it is not a line of samples."].append(number)
            if row and any(row[self._places[label]] for label, _, _ in readings):
                yield from self._finish(row, first_line, len(self.lines) == self.starts[-1])
                row = []
            for label, cell, unit in readings:
                if not row:
                    row, first_line = [""] * len(self.columns), number
                if row[self._places[label]]:
                    raise self._garbled(number, line)
                # A value in another unit is kept as text, to be refused if its column is used.
                row[self._places[label]] = cell if unit == self._units[label] else f"{cell} {unit}?"
                last_cells[label].append(cell)
        yield from self._finish(row, first_line, at_edge=True)
        if not self.lines:
            raise DataError(f"{self._file} has no whole row of samples.")
        self.starts = [start for start in self.starts if start < len(self.lines)]
        for text, lines in self._notes.items():
            note(self._file, lines, text)

    def _samples(self, number: int, line: str, above: Mapping[str, deque[str]]) -> list[Reading]:
        readings = self._kinds.readings(line)
        known = [reading for reading in readings if reading[0] in self._places]
        if known and not line.endswith("\n"):
            label, cell, unit = known[-1]
            if unit != self._units[label] or lacks_padding(cell, above[label]):
                return []
            if line.endswith(cell) and (why := doubt_of_last(cell, above[label])):
                self.doubts[self._places[label]] = number, why
            elif line.endswith(cell) and above[label] and len(cell) < len(above[label][-1]):
                self._notes[KEPT].append(number)
        elif not known and line.endswith("\n") and self.lines and self._starts_as_sample(line):
            raise self._garbled(number, line)
        if known and len(known) < len(readings):
            self._notes["read without the values whose labels are rare."].append(number)
        return known

    def _starts_as_sample(self, line: str) -> bool:
        label, *value = re.split("[:=]", line, maxsplit=1)
        return bool(value) and not {label.strip(), f"{label.strip()}[0]"}.isdisjoint(self._places)

    def _finish(self, row: list[str], line: int, at_edge: bool) -> Iterator[list[str]]:
        if row and at_edge and not all(row[place] for place in self._usual):
            self._notes[CUT].append(line)
        elif row:
            self.lines.append(line)
            yield row

    def _reboot(self, line: int) -> None:
        if len(self.lines) > self.starts[-1]:
            self.starts.append(len(self.lines))
        self._notes["the title again, so a new recording starts here."].append(line)

    def _garbled(self, number: int, line: str) -> DataError:
        return DataError(
            f"{self._file}, line {number}: cannot read {quoted(line.strip())} as one sample. "
            "Mend or delete the line."
        )
