"""Run the benchmarks, print their figures, and say which targets are met."""

import argparse
import ast
import importlib
import sys
from pathlib import Path

from rich.console import Console

from benchmarks.figures import Section, as_row
from benchmarks.page import environment, update_pages
from qsmith.errors import QsmithError
from qsmith.report.report import table

SPEED = ["peers", "cores", "uno", "cmsis", "by_hand", "q16", "size"]
_FOUND = {path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")}
NAMES = [*SPEED, *sorted(_FOUND.difference(SPEED))]


def described(name: str) -> tuple[str, str]:
    """A benchmark's title and method. Importing it could take seconds."""
    code = ast.parse(Path(__file__).with_name(f"bench_{name}.py").read_text("utf-8"))
    title, _, method = (ast.get_docstring(code) or name).partition("\n\n")
    return title.removesuffix("."), " ".join(method.split())


def run(name: str) -> Section:
    module = importlib.import_module(f"benchmarks.bench_{name}")
    section = Section(*described(name), tuple(map(as_row, module.measure())))
    console = Console(width=200, markup=False, highlight=False)  # so that no figure is folded
    console.print(section.title)
    for headings, cells in section.tables().items():
        console.print(table(list(headings), cells))
    return section


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", choices=NAMES, nargs="+", help="run just these benchmarks")
    parser.add_argument("--update", type=Path, metavar="PAGE", help="rewrite the docs' figures")
    arguments = parser.parse_args()
    print(environment(), end="\n\n", flush=True)
    verdicts, failures = list[bool](), []
    for name in arguments.only or NAMES:
        try:
            section = run(name)
        except QsmithError as error:  # such as a missing tool, which the others may not need
            failures.append(f"The benchmark {name} failed: {error}")
            continue
        verdicts += [row.met for row in section.rows if row.met is not None]
        if arguments.update:
            update_pages(arguments.update, name, section, NAMES)
    print(f"{sum(verdicts)} of {len(verdicts)} targets are met.")
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    try:
        main()
    except QsmithError as error:
        sys.exit(str(error))
