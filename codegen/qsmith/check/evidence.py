"""The parts of a report that take further work, each done when it is first asked for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from qsmith.check.blame import Inquiry
from qsmith.check.formats import named_values, variable_formats
from qsmith.check.saturation import first_saturation, saturates
from qsmith.compiler.backend.build import Build
from qsmith.language.dataset import Dataset
from qsmith.language.signal import Floats
from qsmith.report.findings import Blame, Format, Run, Saturation
from qsmith.run.other_code import OtherBuild

if TYPE_CHECKING:
    from qsmith.cost.summary import CostReport

_BLAMED_OUTPUTS = 3


class Evidence:
    def __init__(
        self,
        build: Build,
        runs: Sequence[Run],
        reached: Floats | None,
        fetch: Callable[[int], Dataset],
        measure: Callable[[], CostReport] | None,
    ) -> None:
        """`fetch` gives the data of a run again, so that a campaign need not keep it."""
        self.build, self._runs, self._reached = build, runs, reached
        self._fetch, self._measure = fetch, measure
        self._is_opaque = isinstance(build, OtherBuild)  # only its outputs can be seen
        self.suspect = ""  # the data to look into, if not the worst

    @cached_property
    def _inquiry(self) -> tuple[Run, Inquiry] | None:
        judged = [i for i, run in enumerate(self._runs) if run.errors]
        if not judged or self._is_opaque:
            return None
        worst = max(
            judged, key=lambda i: (self._runs[i].data == self.suspect, self._runs[i].severity)
        )
        run = self._runs[worst]
        step = max(run.errors, key=lambda error: error.share).worst_step
        return run, Inquiry(self.build, self.build.plan.program, self._fetch(worst), step)

    @cached_property
    def blames(self) -> tuple[Blame, ...]:
        if self._inquiry is None:
            return ()
        run, inquiry = self._inquiry
        errors = sorted(run.errors, key=lambda error: -error.share)[:_BLAMED_OUTPUTS]
        return tuple(inquiry.blames(errors))

    @cached_property
    def saturation(self) -> Saturation | None:
        found = [i for i, run in enumerate(self._runs) if saturates(run)]
        if not found or self._is_opaque:
            return None
        first = max(found, key=lambda i: bool(self._runs[i].failures))
        return first_saturation(self.build, self._fetch(first), self._runs[first])

    @cached_property
    def formats(self) -> tuple[Format, ...]:
        if self._is_opaque:
            return ()
        known = self.build, self.build.plan.program, self._reached
        pairs = self._inquiry[1].pairs if self._inquiry else {}
        return (*variable_formats(*known), *named_values(*known, pairs))

    @cached_property
    def cost(self) -> CostReport | None:
        return self._measure() if self._measure else None
