"""This computer as the compiler's `Host`, on which candidates are tried."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from qsmith.compiler.backend.files import DECISIONS, integer_module
from qsmith.compiler.backend.interface import Interface
from qsmith.compiler.backend.module import CModule
from qsmith.compiler.host import Runner, Stepped
from qsmith.compiler.ir.decisions import decision_slots
from qsmith.compiler.ir.program import Program
from qsmith.compiler.lowering.lower import Lowered
from qsmith.language.dataset import Dataset
from qsmith.language.declarations import Spec
from qsmith.run.compiled import decode, encode
from qsmith.run.host.device import HostDevice, load_library
from qsmith.run.protocol import Device
from qsmith.targets import Target


class ThisComputer:
    def load(self, files: Mapping[str, str], declarations: str) -> tuple[Any, Any]:
        return load_library(files, declarations)

    def runner(self, spec: Spec, written: Program, lowered: Lowered, target: Target) -> Runner:
        logged = written if decision_slots(written)[1] else None
        module, interface = integer_module(spec, lowered, target, log_decisions_of=logged)
        device = HostDevice(module, quick=True, is_own=True)
        return device_runner(spec, lowered, module, interface, device)


HOST = ThisComputer()


def device_runner(
    spec: Spec, lowered: Lowered, module: CModule, interface: Interface, device: Device
) -> Runner:
    logs_decisions = any(member.name == DECISIONS for member in module.outputs)

    def run(recording: Dataset) -> Stepped:
        device.reset()
        rows, flags = device.run(encode(spec, interface, recording)[0])
        result = decode(spec, interface, lowered.offsets, rows, flags)
        outputs = np.hstack([result[name].reshape(len(rows), -1) for name in result], dtype=float)
        return Stepped(outputs, flags, rows[DECISIONS] if logs_decisions else None)

    return run
