"""Whether a number at the very start or end of a log is whole, or was cut with the capture."""

from __future__ import annotations

import itertools
import math
import re
from collections import deque
from collections.abc import Iterable, Sequence

from qsmith.logs.messages import quoted

CUT = "left out, cut short."
KEPT = "kept, as it is like the others, though no line end shows that it is whole."
RECENT, _FEWEST = 256, 8  # cells that show how a column is written
_JUMP = 2  # times the column's largest step, beyond which a value does not belong with the others
_DECIMALS = re.compile(r"\s*[-+]?\d*(?:[.,](\d*))?\s*").fullmatch


def recent_cells() -> deque[str]:
    return deque(maxlen=RECENT)


def lacks_padding(cell: str, above: Sequence[str]) -> bool:
    """A device that prints 1.50 always prints two decimals, so a number with fewer was cut."""
    *others, own = ((found := _DECIMALS(text)) and (found[1] or "") for text in (*above, cell))
    padded = next((digits for digits in others if digits and digits.endswith("0")), "")
    is_fixed = len(others) >= _FEWEST and all(len(d or "") == len(padded) for d in others)
    return is_fixed and own is not None and len(own) < len(padded)


def doubt_of_last(cell: str, above: Iterable[str]) -> str:
    """Why the last cell of a log with no final line end cannot be trusted, or nothing.

    Editors save whole files that way too, so the number has to be out of place in its column: it
    has fewer decimals than all the others, or it jumps, and more digits would undo the jump.
    """
    cell, others = cell.strip(), _numbers(above)
    if not others:
        return ""
    zeros = range(1, len(others[-1]) + 2 - len(cell))
    longer = [cell + others[-1][len(cell) :], *(cell + "0" * count for count in zeros)]
    longer.append(cell.lower().partition("e")[0] + "".join(others[-1].lower().partition("e")[1:]))
    is_short = len(others) >= _FEWEST and _decimals(cell) < min(map(_decimals, others))
    if not (is_short or _is_mended(cell, longer, others)):
        return ""
    return (
        f"{quoted(cell)} may be cut short, since it follows {quoted(others[-1])} and the file has "
        "no line end after it. If the number is whole, add a line end. If not, delete its row."
    )


def doubt_of_first(cell: str, below: Iterable[str]) -> str:
    """The same of the first cell of a log with no header. A sensor may well start at zero."""
    cell, others = cell.strip(), _numbers(below)[::-1]
    if not others or not _value(cell):
        return ""
    if not _is_mended(cell, [others[-1][: -len(cell)] + cell], others):
        return ""
    return (
        f"{quoted(cell)} may have lost its first digits, since it starts the capture and "
        f"{quoted(others[-1])} comes next. If the number is whole, put a header above it. If not, "
        "delete its row."
    )


def _is_mended(cell: str, longer: Sequence[str], others: Sequence[str]) -> bool:
    """Whether it jumps from the last of `others`, as one of its `longer` readings does not."""
    values = list(map(_value, others))
    usual = max((abs(a - b) for a, b in itertools.pairwise(values)), default=0)
    jump, *lesser = (abs(_value(text) - values[-1]) for text in (cell, *longer))
    return jump > _JUMP * usual and any(jump > _JUMP * other for other in lesser)


def _numbers(cells: Iterable[str]) -> list[str]:
    return [cell.strip() for cell in cells if math.isfinite(_value(cell))]


def _decimals(cell: str) -> float:
    found = _DECIMALS(cell)
    return len(found[1] or "") if found else math.inf


def _value(cell: str) -> float:
    try:
        text = cell.replace(",", ".").replace("−", "-")
        return float.fromhex(text) if "0x" in text.lower() else float(text)
    except (ValueError, OverflowError):
        return math.nan
