"""NAME_block: many samples for one call."""

from __future__ import annotations

from qsmith.compiler.backend.additions import with_addition, with_option, with_size_t
from qsmith.compiler.backend.module import CModule
from qsmith.compiler.passes.batches import STEPS

# Past either of these, a second copy of the step costs more flash than its call is worth.
_SMALL_STATE = 64  # bytes
_SHORT_STEP = 60  # statements


def with_block(module: CModule, may_copy_step: bool = True) -> CModule:
    unit = module.unit
    assert unit is not None
    batch = unit.batch if may_copy_step else None
    is_small = module.state_bytes <= _SMALL_STATE and unit.step.statements <= _SHORT_STEP
    is_small &= not unit.check  # whose call for rare inputs keeps the state in memory
    cited = with_size_t(with_option(module, "--block"))
    in_registers = may_copy_step and is_small and not batch
    return with_addition(cited, "block", in_registers=in_registers, batch=batch, steps=STEPS)
