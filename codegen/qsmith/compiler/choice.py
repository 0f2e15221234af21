"""What a search for formats comes to, and the cache that spares an unchanged spec another."""

from __future__ import annotations

import functools
import hashlib
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path
from typing import IO, Any

import cloudpickle
import joblib
import numpy as np

from qsmith.compiler.analysis.criteria import Accuracy
from qsmith.compiler.analysis.promise import Promise
from qsmith.compiler.ir.program import Program
from qsmith.compiler.ir.text import program_text
from qsmith.compiler.lowering.lower import Lowered
from qsmith.compiler.lowering.plan import FormatPlan
from qsmith.errors import FileError
from qsmith.language.dataset import Dataset
from qsmith.language.declarations import Spec
from qsmith.language.samples import quantise
from qsmith.targets import Target
from qsmith.user_cache import cached_build


@dataclass(frozen=True)
class Choice:
    written: Program  # the spec as a real program, before any change of realisation
    realisation: str
    plan: FormatPlan  # with the real program that the integer one was lowered from
    lowered: Lowered
    accuracy: Mapping[str, Accuracy]
    conditions: tuple[str, ...]  # what the proved bounds assume
    promise: Promise
    notes: Sequence[str]  # for the header


def remembered(
    search: Callable[[], Choice],
    spec: Spec,
    program: Program,
    target: Target,
    scenarios: Sequence[Dataset] = (),
) -> Choice:
    """The result of `search`, which must depend on nothing but the other arguments."""
    deviations = [t.deviation for t in spec.tolerance.values() if t.deviation]
    if not all(deviation.__module__.startswith("qsmith.") for deviation in deviations):
        return search()  # a user's function may have changed in ways that no hash sees
    # These are stored by their place in this list, so that they come back as the same objects.
    nodes = list(program.nodes())
    shared = [program, *nodes, *program.variables(), *deviations]
    shared += [node.curve for node in nodes if node.curve]
    found: list[Choice] = []

    def store(folder: Path) -> Path:
        found.append(choice := search())
        # With each node after its arguments, pickling does not recurse along a long chain.
        programs = [choice.written, choice.plan.program, choice.lowered.program]
        programs += [choice.lowered.quick.program] if choice.lowered.quick else []
        in_order = [list(program.nodes()) for program in programs]
        with (folder / "choice").open("wb") as file:
            _Pickler(file, shared).dump((in_order, choice))
        return folder / "choice"

    try:
        entry = cached_build(_recipe(spec, program, target, scenarios), ".choice", store)
    except (FileError, RecursionError):  # what cannot be stored is still a result
        return found[0] if found else search()
    if not found:
        with entry.open("rb") as file:
            found.append(_Unpickler(file, shared).load()[1])
    return found[0]


def _recipe(spec: Spec, program: Program, target: Target, scenarios: Sequence[Dataset]) -> object:
    tolerances = {n: vars(t) | {"deviation": bool(t.deviation)} for n, t in spec.tolerance.items()}
    enclosures = [vars(pair) | {"inner": None} for pair in spec.enclosures]  # `check` alone uses it
    options = spec.promise, spec.rate, spec.require_proof, spec.quick_step
    goals = tolerances, spec.outputs, enclosures, options
    counted = [replace(d, values=_counts(spec, d), lines=None) for d in scenarios]
    data = spec.gaps, spec.inputs, spec.start and spec.start.inputs, bool(spec.scenarios), counted
    facts = joblib.hash((goals, data, list(spec.inputs), list(spec.tolerance)), "sha1")
    versions = sys.version, np.__version__, cloudpickle.__version__
    return program_text(program, sources=True), facts, repr(target), versions, _own_source()


def _counts(spec: Spec, dataset: Dataset) -> dict[str, Any]:
    """The search sees only these, and they hide the last bits in which maths libraries differ."""
    samples = {name: quantise(spec.inputs[name], x) for name, x in dataset.values.items()}
    return {name: np.where(x.present, x.counts + 0.0, np.inf) for name, x in samples.items()}


@functools.cache
def _own_source() -> str:
    digest = hashlib.sha256()
    for package, pattern in (("qsmith", "*.py"), ("qsmith.templates", "*.j2")):
        for path in sorted(Path(str(files(package))).rglob(pattern)):
            digest.update(path.read_bytes())
    return digest.hexdigest()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: IO[bytes], shared: Sequence[object]) -> None:
        super().__init__(file)
        self._places = {id(item): place for place, item in enumerate(shared)}

    def persistent_id(self, item: object) -> int | None:
        return self._places.get(id(item))


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], shared: Sequence[object]) -> None:
        super().__init__(file)
        self._shared = shared

    def persistent_load(self, place: Any) -> object:
        return self._shared[place]
