"""Seconds to generate.

Each figure is the median of five new processes, each with an empty qsmith cache. "In process"
times `Estimator.generate`, after the spec is imported. "Command line" times the whole of `qsmith
generate`, with Python's start and the spec's imports: `lowpass` imports scipy.signal.
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from tempfile import TemporaryDirectory

from benchmarks.figures import Figure
from benchmarks.subjects import SPECS

_REPEATS = 5
_IN_PROCESS = """
import runpy, sys, time
estimator = runpy.run_path(sys.argv[1])[sys.argv[2]]
start = time.perf_counter()
estimator.generate()
print(time.perf_counter() - start)
"""


def measure() -> Iterator[Figure]:
    for name in ("tracker", "lowpass"):
        for what, timer in (("in process", _in_process), ("command line", _command_line)):
            seconds = statistics.median(timer(name) for _ in range(_REPEATS))
            yield Figure(name, what, seconds, 2, at_most=2)


def _in_process(name: str) -> float:
    return float(_cold_python("-c", _IN_PROCESS, str(SPECS[name]), name))


def _command_line(name: str) -> float:
    start = time.perf_counter()
    _cold_python("-m", "qsmith", "generate", str(SPECS[name]))
    return time.perf_counter() - start


def _cold_python(*arguments: str) -> str:
    with TemporaryDirectory() as folder:
        environment = os.environ | {"QSMITH_CACHE": f"{folder}/cache"}
        return subprocess.check_output(
            [sys.executable, *arguments], cwd=folder, env=environment, text=True
        )
