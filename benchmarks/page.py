"""The measured part of docs/benchmarks.md."""

import os
import platform
import re
from collections.abc import Sequence
from pathlib import Path

from benchmarks.figures import HEADINGS, Section
from qsmith.errors import FileError
from qsmith.files import write_files
from qsmith.runners.toolchain import cross_compiler, host_compiler
from qsmith.targets import get_target

MARKER = "<!-- `make bench-docs` rewrites everything below. -->"


def environment() -> str:
    return (
        f"Measured on {_processor()} with {os.cpu_count()} cores, {platform.system()} and Python "
        f"{platform.python_version()}. Host compiler: {host_compiler().description}. "
        f"Cortex-M compiler: {cross_compiler(get_target('cortex-m0')).description}."
    )


def update_page(page: Path, sections: Sequence[Section]) -> None:
    """Rewrite these sections, and keep the others."""
    prose, marker, figures = page.read_text(encoding="utf-8").partition(MARKER)
    if not marker:
        raise FileError(f"{page} lacks the line {MARKER}")
    kept = {part.partition("\n")[0]: f"## {part.strip()}" for part in figures.split("\n## ")[1:]}
    kept |= {section.title: _markdown(section) for section in sections}
    text = "\n\n".join([prose + marker, environment(), *kept.values()])
    write_files({page: f"{text}\n"}, ours=lambda _: True)  # the marker is the permission


def _markdown(section: Section) -> str:
    rows = [HEADINGS, ["---"] * len(HEADINGS), *(figure.cells() for figure in section.figures)]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"## {section.title}\n\n{section.method}\n\n{table}"


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.processor() or platform.machine()
