"""Everyday specs under attack.

Model-written meters, detectors, observers, counters and compensations. Separate code feeds each
held levels, faint signals, bursts, ramps, tones, dropouts and long runs, and compares the C with
the step function in plain NumPy. The unseen specs were written after the compiler's own adversary.
"""

import os
from collections.abc import Iterator
from statistics import mean
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.everyday import subjects
from benchmarks.everyday.attack import attack
from benchmarks.figures import Figure


def measure() -> Iterator[Figure]:
    for title, is_unseen in (("Everyday specs", False), ("Unseen specs", True)):
        group = [each for each in subjects().values() if each.is_unseen == is_unseen]
        with TemporaryDirectory() as empty, patch.dict(os.environ, QSMITH_CACHE=empty):
            outcomes = [attack(each.estimator, each.is_whole) for each in group]
        built = [each for each, found in zip(group, outcomes, strict=True) if not found.refusal]
        if not group:
            continue
        yield Figure(title, "specs", len(group))
        yield Figure(title, "broken", sum(found.is_broken for found in outcomes), at_most=0)
        yield Figure(title, "refused", len(group) - len(built), at_most=0)
        for kind in ("ties", "ill-conditioned", "undefined"):
            yield Figure(title, f"excused: {kind}", sum(found.excused[kind] for found in outcomes))
        seconds = [found.seconds for found in outcomes]
        yield Figure(title, "mean seconds to generate", mean(seconds), 1)
        yield Figure(title, "most seconds to generate", max(seconds), 1, at_most=5)
        costs = [each.estimator.cost("cortex-m0").to_dict()["fixed"] for each in built]
        yield Figure(title, "mean M0 instructions", mean(c["mean_instructions"] for c in costs))
