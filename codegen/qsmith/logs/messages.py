"""Pieces of errors and notes, kept short whatever the size of the log."""

from __future__ import annotations

import logging
from collections.abc import Sequence

logger = logging.getLogger("qsmith")


def quoted(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:80] + "...")


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 40} more" if len(names) > 40 else ""
    return (", ".join(map(quoted, names[:40])) or "none") + more


def note(file: str, lines: Sequence[int], text: str) -> None:
    """One warning for all the lines that were treated alike."""
    if lines:
        more = f" and {len(lines) - 5} more" if len(lines) > 5 else ""
        numbers = ", ".join(map(str, lines[:5])) + more
        logger.warning("%s, %s %s: %s", file, "lines" if len(lines) > 1 else "line", numbers, text)
