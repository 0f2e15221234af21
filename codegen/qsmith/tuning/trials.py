"""Run a candidate's integer C on the scenarios, beside the double twin."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from qsmith.dataset import Dataset
from qsmith.emit.files import DECISIONS, integer_module
from qsmith.lowering.lower import Lowered
from qsmith.runners.compiled import decode, encode
from qsmith.runners.host import HostDevice
from qsmith.runners.twin import Following, Twin
from qsmith.spec.flags import Flag
from qsmith.spec.signal import Floats
from qsmith.targets import Target
from qsmith.tuning.goals import Goals


@dataclass(frozen=True)
class Measured:
    largest: Floats
    shares: Floats
    worst_scenarios: list[str]
    overflowed: bool


class Trials:
    def __init__(
        self, twin: Twin, target: Target, goals: Goals, margins: Mapping[int, float]
    ) -> None:
        self.twin, self.target, self.goals, self.margins = twin, target, goals, margins

    def measure(self, lowered: Lowered, datasets: Sequence[Dataset]) -> Measured:
        twin, spec, goals = self.twin, self.twin.spec, self.goals
        logged = twin.program if twin.slots else None
        module, interface = integer_module(spec, lowered, self.target, log_decisions_of=logged)
        device = HostDevice(module, quick=True)
        largest, shares, names, overflowed = [], [], [], False
        for dataset in datasets:
            rows, inputs = encode(spec, interface, dataset)[0], twin.inputs(dataset)
            for part in dataset.recordings:
                device.reset()
                outputs, flags = device.run(rows[part])
                result = decode(spec, interface, lowered.offsets, outputs, flags)
                following = Following(outputs[DECISIONS], self.margins) if logged else None
                ideal = goals.by_output(twin.run(inputs[part], following).T)
                errors = {
                    name: criterion.errors(result[name].reshape(len(flags), -1) - ideal[name].T)
                    for name, criterion in goals.criteria.items()
                }
                largest.append(np.concatenate([found[0] for found in errors.values()]))
                shares.append(
                    np.concatenate([goals.criteria[n].share(*e) for n, e in errors.items()])
                )
                names.append(dataset.name)
                overflowed |= bool((flags & Flag.OVERFLOW).any())
        worst = [names[i] for i in np.argmax(shares, axis=0)]
        return Measured(np.max(largest, axis=0), np.max(shares, axis=0), worst, overflowed)
