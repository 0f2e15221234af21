"""Run the benchmarks, print their figures, and say which targets are met."""

import argparse
import importlib
import sys
from pathlib import Path

from benchmarks.figures import HEADINGS, Section
from benchmarks.page import environment, update_page
from qsmith.errors import QsmithError
from qsmith.verify.report import plain_text, table

NAMES = sorted(
    path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
)


def run(name: str) -> Section:
    module = importlib.import_module(f"benchmarks.bench_{name}")
    title, _, method = (module.__doc__ or name).partition("\n\n")
    section = Section(title.removesuffix("."), " ".join(method.split()), tuple(module.measure()))
    rows = [figure.cells() for figure in section.figures]
    print(section.title, plain_text(table(HEADINGS, rows)), "", sep="\n", flush=True)
    return section


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", choices=NAMES, help="run one benchmark")
    parser.add_argument("--update", type=Path, metavar="PAGE", help="rewrite a page's figures")
    arguments = parser.parse_args()
    print(environment(), end="\n\n")
    sections = [run(name) for name in ([arguments.only] if arguments.only else NAMES)]
    aimed = [figure for section in sections for figure in section.figures if figure.has_target]
    print(f"{sum(figure.met for figure in aimed)} of {len(aimed)} targets are met.")
    if arguments.update:
        update_page(arguments.update, sections)


if __name__ == "__main__":
    try:
        main()
    except QsmithError as error:
        sys.exit(str(error))
