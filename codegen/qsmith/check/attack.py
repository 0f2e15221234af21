"""The adversary's part in a check: a search on seeds of its own, and a log of what breaks."""

from __future__ import annotations

import dataclasses
import functools
from pathlib import Path

import numpy as np
import pandas as pd

from qsmith.check.comparison import digest
from qsmith.check.decisions import decider
from qsmith.compiler.analysis.error_bounds import LinearView
from qsmith.compiler.analysis.simulation import Twin
from qsmith.compiler.backend.build import Build
from qsmith.compiler.formats.opponent import Attack
from qsmith.compiler.formats.trial import Outcome, Referee
from qsmith.compiler.host import Runner, Stepped
from qsmith.errors import FileError
from qsmith.files import write_files
from qsmith.language.dataset import Dataset
from qsmith.language.signal import element_name
from qsmith.report.findings import Search
from qsmith.run.devices import open_device
from qsmith.run.host.trials import HOST, device_runner
from qsmith.run.other_code import HandWritten
from qsmith.scenarios.adversary import opponent
from qsmith.scenarios.patterns import CHECK_SEED, scenarios
from qsmith.targets import EMULATED_CORES

_SEED = 1  # `generate` uses those from 101 on
_STEPS_AFTER = 64  # the worst, which a log keeps, to show what follows


@np.errstate(all="ignore")  # hard inputs may make the reference diverge
def attack(build: Build, on: str = "host") -> tuple[Search | None, list[Dataset]]:
    """What the search found, and the input that breaks the C, if it found one.

    Linear outputs that are proved for every input have a worst case of their own instead.
    """
    is_proved = all(np.isfinite(output.proved).all() for output in build.accuracy.values())
    if build.spec.promise != "range" or (
        is_proved and not build.conditions and LinearView(build.written).is_complete
    ):
        return None, []
    twin = Twin(build.spec, build.written, HOST.load)
    referee = Referee(twin, build.promise)
    stated = (np.nan_to_num(x.measured / x.criterion.max).max() for x in build.accuracy.values())
    judge = functools.partial(referee.judge, _runner(build, on), usual=max(stated))
    adversary = opponent(twin, scenarios(build.spec, CHECK_SEED))
    found = adversary.attack(judge, _SEED)
    for case in adversary.pushed(_SEED):
        found.add(judge(case))
    worst = found.hardest[0]
    search = Search(
        found.steps,
        found.is_exhaustive,
        worst.case.data.name,
        float(worst.shares.max()),
        *_ill_conditioned(referee, found),
        found.undefined_steps,
    )
    if worst.share <= 1:
        return search, []
    breaking = _shortened(build, worst)
    path = Path(f"{build.spec.name}-breaking-{digest(breaking)[:8]}.csv")
    try:
        _save(breaking, path)
    except FileError as error:
        return dataclasses.replace(search, breaks=True, unsaved=str(error)), [breaking]
    return dataclasses.replace(search, breaks=True, log=str(path)), [breaking]


def _ill_conditioned(referee: Referee, found: Attack) -> tuple[int, str]:
    """The steps and the first input. The C may have held on them, and yet not on their like."""
    if found.ill_conditioned:
        return found.ill_conditioned_steps, found.ill_conditioned.case.data.name
    cases = (outcome.case for outcome in found.hardest if referee.exceptions.can_stay_lost.any())
    counts = ((referee.ill_conditioned_steps(case), case.data.name) for case in cases)
    return next((count for count in counts if count[0]), (0, ""))


def _runner(build: Build, on: str) -> Runner:
    """The outputs are those of the C that ships."""
    # qsmith's own C has the same bits everywhere, and the host is quickest.
    is_emulated = isinstance(build.module, HandWritten) and on in EMULATED_CORES
    device = open_device(build.module, on if is_emulated else "host")
    shipped = device_runner(build.spec, build.lowered, build.module, build.interface, device)
    if not build.margins:
        return shipped
    deciding = decider(build)

    def run(recording: Dataset) -> Stepped:
        deciding.reset()
        following = deciding.run(recording).following
        return shipped(recording)._replace(decisions=following.decisions if following else None)

    return run


def _shortened(build: Build, worst: Outcome) -> Dataset:
    data = worst.case.data
    if all(np.isinf(criterion.rms).all() for criterion in build.promise.criteria.values()):
        settling = max(criterion.after for criterion in build.promise.criteria.values())
        data = data.cut(0, max(worst.step, settling) + _STEPS_AFTER)
    held = {  # with no memory, each row had Parameters of its own
        name: np.broadcast_to(data.values[name][worst.step], data.values[name].shape)
        for name in build.spec.parameters
    }
    name = f"the adversary's input, {data.name}"
    return dataclasses.replace(data, name=name, values={**data.values, **held})


def _save(data: Dataset, path: Path) -> None:
    """The steps are numbered, so that a row with every input absent is not an empty line."""
    columns = {
        element_name(name, values.shape[1:], i): column
        for name, values in data.values.items()
        for i, column in enumerate(values.reshape(data.steps, -1).T)
    }
    text = pd.DataFrame(columns).to_csv(index_label="row number", lineterminator="\n")
    write_files({path: text}, ours=lambda old: old.read_bytes() == text.encode())
