"""What a baseline holds of one estimator on one target. The keys are those of the file."""

from __future__ import annotations

import hashlib
import math
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NotRequired, TypedDict

from qsmith.check.baseline.records import Record, make_record
from qsmith.compiler.backend.build import Build
from qsmith.compiler.ir.program import Op, Program
from qsmith.cost.measure import Cost
from qsmith.language.samples import quantise
from qsmith.logs.workbook import split_sheet
from qsmith.report.findings import Run
from qsmith.report.report import Report
from qsmith.report.tables import COSTS
from qsmith.run.other_code import OtherBuild
from qsmith.scenarios.patterns import CHECK_SEED, scenarios
from qsmith.version import VERSION

BY_HAND = "by hand "  # starts the hash of C that qsmith did not write
_MOST_ELEMENTS = 8  # of an output, beyond which only the worst figures are kept


class Origin(TypedDict):
    spec: str
    qsmith: str
    compiler: str
    code: str


class Errors(TypedDict):
    max: float
    rms: float


class Figures(TypedDict):
    """What a baseline records of one dataset."""

    digest: str  # empty for a scenario
    steps: int
    flags: dict[str, int]
    errors: dict[str, Errors]
    truth: dict[str, Errors]
    inputs: NotRequired[str]  # format 1 has neither
    outputs: NotRequired[dict[str, Record]]


class Entry(TypedDict):
    made_from: Origin
    cost: dict[str, float]
    tolerance: dict[str, float]
    data: dict[str, Figures]


def entry_name(report: Report) -> str:
    code = report.evidence.build if report.evidence else None
    is_by_hand = isinstance(code, OtherBuild) and code.is_hand_written
    kind = " by hand" if is_by_hand else f" in {report.code}" * bool(report.code)
    return f"{report.estimator}{kind} for {report.target}"


def data_name(run: Run, file: Path) -> str:
    """A log goes by its path from the baseline, so that the working folder does not matter."""
    if not (run.digest and split_sheet(Path(run.data))[0].is_file()):
        return run.data
    try:
        return Path(os.path.relpath(run.data, file.parent)).as_posix()
    except ValueError:  # on another drive
        return Path(run.data).as_posix()


def make_entry(build: Build, report: Report, cost: Cost, file: Path) -> Entry:
    keys = _output_keys(report)
    tolerance: dict[str, float] = {}
    for output in report.outputs:
        limit = min(output.max_tolerance or math.inf, output.rms_tolerance or math.inf)
        tolerance[keys[output.output]] = min(limit, tolerance.get(keys[output.output], limit))
    costs = {key: getattr(cost, key, None) for key in COSTS}
    if (counted := report.cycles) and counted.steps:
        figures = {
            "steps": counted.steps,
            "mean_cycles": counted.mean,
            "worst_cycles": counted.worst,
        }
        costs |= {f"{key}_on_{counted.on.partition(':')[0]}": x for key, x in figures.items()}
    is_by_hand = isinstance(build, OtherBuild) and build.is_hand_written
    return {
        "made_from": {
            "spec": _short_hash(_spec_facts(build.own if isinstance(build, OtherBuild) else build)),
            "qsmith": VERSION,
            "compiler": cost.compiler,
            "code": f"{BY_HAND}{build.module.hash:08x}"
            if is_by_hand
            else _short_hash(_code_facts(build)),
        },
        "cost": {key: round(value, 1) for key, value in costs.items() if value is not None},
        "tolerance": {key: _rounded(x) if math.isfinite(x) else 0 for key, x in tolerance.items()},
        "data": {
            data_name(run, file): _figures(run, keys)
            for run in report.runs
            if not run.is_unreadable
        },
    }


def _output_keys(report: Report) -> dict[str, str]:
    groups = defaultdict(list)
    for output in report.outputs:
        groups[output.output.partition("[")[0]].append(output.output)
    return {
        label: label if len(labels) <= _MOST_ELEMENTS else f"{name}[:]"
        for name, labels in groups.items()
        for label in labels
    }


def _figures(run: Run, keys: dict[str, str]) -> Figures:
    errors: dict[str, Errors] = {}
    for error in run.errors:
        worst = errors.setdefault(keys[error.output], {"max": 0, "rms": 0})
        worst["max"] = max(worst["max"], _rounded(error.max_error))
        worst["rms"] = max(worst["rms"], _rounded(error.rms_error))
    return {
        "digest": run.digest,
        "steps": run.steps,
        "flags": dict(run.flags),
        "errors": errors,
        "truth": {
            e.output: {"max": _rounded(e.max_error, 4), "rms": _rounded(e.rms_error, 4)}
            for e in run.truth
        },
        "inputs": run.inputs,
        "outputs": {name: make_record(sketch) for name, sketch in run.sketches.items()},
    }


def _rounded(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")


def _short_hash(facts: Iterator[object]) -> str:
    found = hashlib.sha256()
    for fact in facts:
        found.update(repr(fact).encode())
    return found.hexdigest()[:12]


def _code_facts(build: Build) -> Iterator[object]:
    yield from _program_facts(build.lowered.program)
    yield from _program_facts(build.lowered.quick.program) if build.lowered.quick else ()


def _spec_facts(build: Build) -> Iterator[object]:
    """What the spec computes and asks for. Its comments and layout are no part of that."""
    spec = build.spec
    yield from _program_facts(build.written)
    for name, s in (*spec.inputs.items(), *spec.outputs.items()):
        yield (
            name,
            [_rounded(x, 9) for part in (s.lo, s.hi, s.resolution, s.offset) for x in part.flat],
        )
    for name, parameter in spec.parameters.items():
        yield name, [_rounded(x, 9) for x in parameter.default.flat]
    for name, t in spec.tolerance.items():
        limits = [
            [_rounded(x, 6) for x in part.flat] for part in (t.max, t.rms) if part is not None
        ]
        yield name, limits, t.max is None, t.after, t.relative
    for dataset in scenarios(spec, CHECK_SEED) if spec.scenarios or spec.stress else ():
        for name, signal in spec.inputs.items():  # coarsely, since libm differs between machines
            yield _rounded(abs(quantise(signal, dataset.values[name]).clamped).sum(), 4)


def _program_facts(program: Program) -> Iterator[object]:
    numbers = {node: i for i, node in enumerate(program.nodes())}

    def brief(value: object) -> object:
        return _rounded(value, 9) if isinstance(value, float) else value

    for node in numbers:
        args = [(brief(a.value),) if a.op is Op.CONST else numbers[a] for a in node.args]
        yield node.op.name, args, brief(node.value), list(map(brief, node.weights)), int(node.flag)
        if node.variable:
            yield node.target.role.name, node.target.element, list(map(brief, node.target.initial))
