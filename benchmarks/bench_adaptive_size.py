"""Large adaptive estimators.

RLS with 32 parameters, and NLMS with 512 taps, from `benchmarks/adaptive_specs.py`. The time is of
one whole `qsmith generate`, with an empty qsmith cache. Flash is for Cortex-M0.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import adaptive_specs
from benchmarks.figures import Figure


def measure() -> Iterator[Figure]:
    for estimator in (adaptive_specs.rls32, adaptive_specs.nlms512):
        name = estimator.name
        seconds, source = _generate_cold(name)
        yield Figure(name, "seconds to generate", seconds, 1, at_most=30)
        yield Figure(
            name, "loops in the step", source.partition("_step(")[2].count("for ("), at_least=1
        )
        cost = estimator.cost("cortex-m0").fixed
        yield Figure(name, "flash, bytes", cost.flash, at_most=8192)
        yield Figure(name, "state, bytes", cost.state)
        yield Figure(name, "instructions a step, mean", cost.mean_instructions)


def _generate_cold(name: str) -> tuple[float, str]:
    with TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "qsmith", "generate", f"{adaptive_specs.__file__}:{name}"]
        environment = os.environ | {"QSMITH_CACHE": f"{folder}/cache"}
        start = time.perf_counter()
        subprocess.check_output(command, cwd=folder, env=environment)
        return time.perf_counter() - start, Path(folder, f"{name}.c").read_text(encoding="utf-8")
