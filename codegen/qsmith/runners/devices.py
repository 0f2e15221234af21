"""Choosing a device by the name that `on=` takes."""

from __future__ import annotations

from qsmith.emit.module import CModule
from qsmith.errors import QsmithError
from qsmith.runners.emulator import EmulatedDevice
from qsmith.runners.host import HostDevice
from qsmith.runners.protocol import Device
from qsmith.targets import TARGETS

DEVICE_NAMES = ("host", *TARGETS)


def open_device(module: CModule, on: str) -> Device:
    """Build `module` for the host or an emulated core, and give a fresh instance of it."""
    if on == "host":
        return HostDevice(module)
    if on in TARGETS:
        return EmulatedDevice(module, TARGETS[on])
    raise QsmithError(f"Cannot run C on {on!r}. Choose one of: {', '.join(DEVICE_NAMES)}.")
