"""The passes that rearrange a finished integer program to save time or flash, in their order.

None of them changes a bit, so what was proved or measured of the program still holds.
"""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from qsmith.compiler.ir.copying import Origins
from qsmith.compiler.ir.entry_points import QUICK
from qsmith.compiler.ir.program import Program
from qsmith.compiler.passes.branch_results import with_states_set_in_arms
from qsmith.compiler.passes.delay_lines import with_shifts_in_passing
from qsmith.compiler.passes.loops import with_joined_loops, with_unrolled_loops
from qsmith.compiler.passes.ring_buffers import with_rings, with_running_sums
from qsmith.compiler.passes.shared_exponents import with_shared_exponents
from qsmith.compiler.passes.short_forms import with_short_forms
from qsmith.compiler.passes.sinking import with_work_in_branches

if TYPE_CHECKING:
    from qsmith.compiler.lowering.costs import Costs


def with_quicker_statements(program: Program, costs: Costs, origins: Origins) -> Program:
    program = with_short_forms(program, costs.word_bits, origins)
    program = with_states_set_in_arms(with_work_in_branches(program, costs.of, origins), origins)
    program = with_running_sums(program, origins)
    if QUICK not in program.entries:
        return program
    quick = with_short_forms(program.entries[QUICK], costs.word_bits, origins)
    quick = _with_states_set_last(with_work_in_branches(quick, costs.of, origins))
    return replace(program, entries={**program.entries, QUICK: quick})


def _with_states_set_last(program: Program) -> Program:
    """After all that can have a fault, so that a step which is given up has changed none."""
    return replace(program, body=tuple(sorted(program.body, key=lambda node: node.sets_a_state)))


def with_quicker_loops(program: Program, costs: Costs, origins: Origins) -> Program:
    program = with_rings(with_shifts_in_passing(program, costs.multiplies_pairs, origins), origins)
    program = with_shared_exponents(with_joined_loops(program, origins), costs, origins)
    return with_unrolled_loops(program, costs, origins)
