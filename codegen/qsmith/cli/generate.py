"""qsmith generate."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from qsmith import api
from qsmith.cli.console import note, show
from qsmith.cli.destinations import require_writable
from qsmith.cli.options import FolderOption, SpecArgument, TargetOption
from qsmith.cli.spec_file import open_spec
from qsmith.cli.status import Status
from qsmith.errors import FileError
from qsmith.targets import DEFAULT_TARGET


def generate(
    spec: SpecArgument,
    folder: FolderOption = Path(),
    target: TargetOption = DEFAULT_TARGET,
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing; exit 1 if a file is stale or missing.")
    ] = False,
) -> None:
    """Write NAME.h and NAME.c for each estimator."""
    (_compare if check else _write)(spec, folder, target)


def _write(spec: str, folder: Path, target: str) -> None:
    from qsmith.emit.files import is_generated

    with open_spec(spec) as estimators:
        require_writable(_paths(estimators, folder), is_generated)
        written = api.generate(estimators, folder, target)
    for path in written:
        show(str(path))


def _paths(estimators: Sequence[api.Estimator], folder: Path) -> list[Path]:
    return [folder / f"{estimator.name}.{end}" for estimator in estimators for end in "hc"]


def _compare(spec: str, folder: Path, target: str) -> None:
    with open_spec(spec) as estimators:
        wanted = {folder / name: text for e in estimators for name, text in e.files(target).items()}
    verdicts = {path: _verdict(path, text) for path, text in wanted.items()}
    for path, verdict in verdicts.items():
        show(f"{path} is {verdict}")
    if set(verdicts.values()) != {"up to date"}:
        note("To bring them up to date, run the same command without --check.")
        raise typer.Exit(Status.CHECK_FAILED)


def _verdict(path: Path, wanted: str) -> str:
    try:
        if not path.is_file():
            return "missing"
        # Read as text, since Git may have changed the line ends.
        return "up to date" if path.read_text("utf-8", "replace") == wanted else "stale"
    except OSError as error:
        raise FileError(f"Cannot read {path}: {error.strerror or error}.") from error
