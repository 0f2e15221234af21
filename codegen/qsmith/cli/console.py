"""Results to standard output, and notes to standard error. No text is read as markup."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from rich.console import Console, RenderableType

from qsmith.errors import FileError

_UNWRAPPED = 10_000  # columns, so that a message in a CI log can be searched for


def show(result: RenderableType) -> None:
    """Print a line of text, or a table, as a result."""
    stream([f"{result if isinstance(result, str) else _laid_out(result)}\n"])


def stream(pieces: Iterable[str]) -> None:
    """Write results until they end or the reader leaves."""
    try:
        _write(sys.stdout, pieces)
    except BrokenPipeError:
        pass  # the command goes on, so that its files and its status are the same
    except OSError as error:
        raise FileError(f"Cannot write to standard output: {error.strerror or error}.") from error


def note(text: str) -> None:
    with suppress(OSError):
        _write(sys.stderr, [f"{text}\n"])


@contextmanager
def logger_as_notes() -> Iterator[None]:
    logger, handler = logging.getLogger("qsmith"), _Notes()
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False  # a spec may have set up the root logger
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate


class _Notes(logging.Handler):
    """Gives each message once, though a log is read for every estimator."""

    def __init__(self) -> None:
        super().__init__()
        self._given: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._given:
            self._given.add(message)
            note(message)


def _laid_out(result: RenderableType) -> str:
    width = None if sys.stdout.isatty() else _UNWRAPPED
    console = Console(width=width, markup=False, emoji=False, highlight=False)
    with console.capture() as captured:
        console.print(result)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def _write(file: TextIO, pieces: Iterable[str]) -> None:
    encoding = file.encoding or "utf-8"
    try:
        for piece in pieces:
            file.write(piece.encode(encoding, "backslashreplace").decode(encoding))
        file.flush()
    except OSError:
        # Python flushes again as it exits, and would complain.
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), file.fileno())
        raise
