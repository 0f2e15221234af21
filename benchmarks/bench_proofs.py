"""Proved bounds: how often there is one, and how tight it is.

The ratio is a proved bound over the largest error that was provoked, so 1 is a bound with no slack.
For the three linear examples, `qsmith check` builds the worst input. For the other named specs, the
error is the adversary's. An error under a millionth of its tolerance has no ratio. Formulas and
functions take 16-bit inputs, at a tolerance of 2⁻¹⁴ of their range. Each random spec is lowered at
a random price with no search, and its C is compared with plain NumPy on 15,360 steps of held
levels, noise and rails. That provokes less than the adversary does.
"""

import math
import time
from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.everyday import subjects
from benchmarks.figures import Figure, in_parallel
from benchmarks.formulas import FORMULAS, FUNCTIONS, estimator_of
from benchmarks.random_specs import examine
from benchmarks.subjects import subject
from qsmith.check.command import check
from qsmith.compiler.analysis.error_bounds import LinearView
from qsmith.compiler.backend.build import Build
from qsmith.compiler.proofs.bounds import prove
from qsmith.compiler.proofs.boxes import Limit
from qsmith.compiler.proofs.idle_checks import without_idle_checks
from qsmith.errors import QsmithError

_RANDOM_SPECS = ("Random specs", 2000, False), ("Random specs with gaps", 120, True)
_NO_ERROR = 2.0**-20  # of a tolerance: so little is the reference's own rounding


def measure() -> Iterator[Figure]:
    for name in ("level", "tracker", "pressure"):
        report = check(subject(name))
        if not report.passed:
            raise QsmithError(str(report))
        for output in report.outputs:
            yield Figure(name, output.output, output.bound_ratio or math.inf, 2, at_most=4)
    yield from named_specs()
    for title, count, has_gaps in _RANDOM_SPECS:
        drawn = ((seed, has_gaps) for seed in range(count))
        found = [x for x in in_parallel(examine, drawn) if x.bound]
        yield Figure(title, "tried", count)
        yield Figure(title, "with a bound", len(found))
        broken = sum(not x.error <= (x.bound or 0) for x in found)
        yield Figure(title, "bounds exceeded", broken, at_most=0)


def named_specs() -> Iterator[Figure]:
    everyday = [each.estimator.build() for each in subjects().values()]
    formulas, functions = (
        [estimator_of(x).build() for x in group.values()] for group in (FORMULAS, FUNCTIONS)
    )
    stateless = [build for build in everyday if not build.interface.states] + formulas
    stateful, kalman = [b for b in everyday if b.interface.states], subject("kalman").build()
    for title, builds, share in (
        ("Everyday specs and formulas with no state", stateless, 0.9),
        ("Everyday specs with state", stateful, 0.5),
        ("Functions", functions, 1),
        ("kalman", [kalman], 1),
    ):
        proved = sum(all(np.isfinite(a.proved).all() for a in b.accuracy.values()) for b in builds)
        yield Figure(title, f"proved, of {len(builds)}", proved, at_least=share * len(builds))
    builds = [*everyday, *formulas, *functions, kalman]
    ratios = _ratios(builds)
    yield Figure("All of those", "least ratio", min(ratios), 2, at_least=1)
    yield Figure("All of those", "median ratio", np.median(ratios), 2, at_most=4)
    yield Figure("All of those", "worst ratio", max(ratios), 1)
    yield Figure("All of those", "most seconds for a proof", max(map(_seconds, builds)), 1, 5)


def _ratios(builds: Sequence[Build]) -> list[float]:
    return [
        bound / error
        for build in builds
        for a in build.accuracy.values()
        for bound, error, limit in zip(a.proved, a.measured, a.criterion.tightest, strict=True)
        if math.isfinite(bound) and error > _NO_ERROR * limit
    ]


def _seconds(build: Build) -> float:
    start, view = time.process_time(), LinearView(build.written)
    criteria = {v: build.accuracy[v[0].name].criterion for v in view.cells}
    limits = {
        (v, i): Limit(c.tightest[v.element + i], c.relative) for (v, i), c in criteria.items()
    }
    prove(view, build.lowered, limits)
    without_idle_checks(build.written, build.lowered)
    return time.process_time() - start
