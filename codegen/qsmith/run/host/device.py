"""Running C on this computer, as a shared library opened through cffi."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import cffi
import numpy as np
from numpy.typing import NDArray

from qsmith.compiler.backend.module import FLAGS_DTYPE, CModule, struct_dtype
from qsmith.errors import ToolError
from qsmith.run.harness import DECLARATIONS, harnessed_files
from qsmith.run.protocol import UNINITIALISED_BYTE, input_rows
from qsmith.run.toolchain.compilers import host_compiler

_LIBRARY_SUFFIX = {"win32": ".dll", "darwin": ".dylib"}.get(sys.platform, ".so")

# Inlining is what takes the time in a long step, so the attribute that forces it is disarmed.
_NO_INLINING = "-Dalways_inline=unused"
# Linking takes as long as compiling a short step, and what little that calls is loaded already.
_UNLINKED = ("-nostdlib",) * (sys.platform == "linux" and sys.maxsize > 2**32)


def load_library(
    files: Mapping[str, str], declarations: str, flags: Sequence[str] = ()
) -> tuple[cffi.FFI, Any]:
    """Build the .c files among `files` into one library, and open it.

    `flags` come after the defaults, so they can override -O2.
    """
    compiler = host_compiler()
    defaults = ["-O2", "-ffp-contract=off", "-shared"]
    if sys.platform != "win32":  # where all code is relocatable, and Clang refuses the flag
        defaults.append("-fPIC")
    if sys.platform == "linux":
        # Otherwise a module named `sem` would call the C library's sem_init for its own.
        defaults.append("-Wl,-Bsymbolic")
    if compiler.is_zig:
        # Zig builds for this very CPU by default, and the cache may move to another.
        defaults.append("-mcpu=baseline")
    path = compiler.build(files, [*defaults, *flags], ["-lm"], _LIBRARY_SUFFIX)
    ffi = cffi.FFI()
    ffi.cdef(declarations)
    try:
        return ffi, ffi.dlopen(str(path))
    except OSError as error:
        raise ToolError(
            f"Cannot load the library that {compiler.description} built: {error}\n"
            "Check that the compiler builds for this computer, and that the cache folder "
            "(QSMITH_CACHE) allows programs to run. If the file is damaged, delete it."
        ) from error


def _quick_flags() -> tuple[str, ...]:
    """Clang's -Og inlines all the same, and takes four times as long as its -Oz."""
    compiler = host_compiler()
    return "-Oz" if compiler.is_clang or compiler.is_zig else "-Og", _NO_INLINING


def _as_one_unit(files: Mapping[str, str]) -> dict[str, str]:
    """For a short step, starting the compiler takes longer than compiling."""
    parts = {f"{name}.part" if name.endswith(".c") else name: text for name, text in files.items()}
    included = (f'#include "{name}"\n' for name in sorted(parts) if name.endswith(".part"))
    return parts | {"whole.c": "".join(included)}


class HostDevice:
    """A `Device` on this computer."""

    def __init__(self, module: CModule, quick: bool = False, is_own: bool = False) -> None:
        """A `quick` build compiles sooner and runs slower. Sooner still for our own integer C."""
        self._module = module
        self._output_dtype = struct_dtype(module.outputs)
        files = _as_one_unit(harnessed_files(module)) if is_own else harnessed_files(module)
        flags = _quick_flags() * quick + _UNLINKED * is_own
        self._ffi, self._library = load_library(files, DECLARATIONS, flags)
        # 64-bit words give the alignment that any member needs.
        self._state = np.empty(-(-self._library.qsmithStateSize() // 8), np.uint64)
        self.reset()

    def reset(self) -> None:
        self._state.view(np.uint8).fill(UNINITIALISED_BYTE)
        self._library.qsmithReset(self._pointer(self._state))

    def run(self, inputs: NDArray[np.void]) -> tuple[NDArray[np.void], NDArray[np.uint16]]:
        rows = input_rows(self._module, inputs)
        outputs = np.zeros(len(rows), self._output_dtype)
        flags = np.zeros(len(rows), FLAGS_DTYPE)
        self._library.qsmithRun(*map(self._pointer, (self._state, rows, outputs, flags)), len(rows))
        return outputs, flags

    def state(self) -> bytes:
        """NAME_state as it stands. The emulated cores lay it out in the same way."""
        return self._state.tobytes()[: self._library.qsmithStateSize()]

    def load(self, state: bytes) -> None:
        """Go on from what `state` gave."""
        self._state.view(np.uint8)[: len(state)] = np.frombuffer(state, np.uint8)

    def _pointer(self, array: NDArray[Any]) -> Any:
        return self._ffi.cast("void *", array.ctypes.data)
