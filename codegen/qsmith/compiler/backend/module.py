"""Generated C together with its calling interface: all that a runner needs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from qsmith.compiler.backend.stamp import stamped

if TYPE_CHECKING:
    from qsmith.compiler.backend.unit import CUnit, Line

FLAGS_DTYPE = np.dtype(np.uint16)


@dataclass(frozen=True)
class Member:
    """One member of a C struct. An array of any shape is flat in C, in row-major order."""

    name: str
    ctype: str  # bool, float, double, or an exact-width integer such as int16_t
    shape: tuple[int, ...] = ()

    @property
    def dtype(self) -> np.dtype[np.generic]:
        names = {"float": "float32", "double": "float64"}
        return np.dtype(names.get(self.ctype, self.ctype.removesuffix("_t")))

    @property
    def is_scaled(self) -> bool:
        return self.ctype.endswith("_scaled")

    @property
    def width(self) -> int:
        """The bytes in one element. A mantissa and its exponent are saved as 64 bits."""
        return 8 if self.is_scaled else self.dtype.itemsize

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def struct_dtype(members: tuple[Member, ...]) -> np.dtype[np.void]:
    """The layout of a struct whose members are each aligned to their own size."""
    return np.dtype([(m.name, m.dtype, m.shape) for m in members], align=True)


def packed_dtype(members: tuple[Member, ...]) -> np.dtype[np.void]:
    """The same members with no padding, and little-endian: as on a link, or in an AVR."""
    return np.dtype([(m.name, m.dtype.newbyteorder("<"), m.shape) for m in members])


@dataclass(frozen=True)
class CModule:
    """The files NAME.h and NAME.c, which declare:

    void       NAME_init(NAME_state *s);
    NAME_flags NAME_step(NAME_state *s, const NAME_input *in, NAME_output *out);
    """

    name: str
    header: str
    source: str
    inputs: tuple[Member, ...]  # of a runner's row: those of NAME_input, and then `parameters`
    outputs: tuple[Member, ...]
    starts: tuple[Member, ...] = ()  # of NAME_start, if there is a NAME_init_from
    parameters: tuple[Member, ...] = ()  # of NAME_parameters, if there is a NAME_configure
    hash: int = 0  # NAME_HASH
    target: str = ""  # the core that it is tuned for
    state_bytes: int = 0  # without padding
    additions: tuple[str, ...] = ()  # the templates of the functions that have joined it
    output_names: tuple[str, ...] = ()  # as the spec has them
    # What the text was made from, and the lines of NAME.c up to any addition. Other C has neither.
    unit: CUnit | None = field(default=None, compare=False, repr=False)
    lines: Sequence[Line] = field(default=(), compare=False, repr=False)

    @property
    def step_inputs(self) -> tuple[Member, ...]:
        """Of NAME_input."""
        return self.inputs[: len(self.inputs) - len(self.parameters)]

    @property
    def files(self) -> dict[str, str]:
        return {f"{self.name}.h": stamped(self.header), f"{self.name}.c": stamped(self.source)}
