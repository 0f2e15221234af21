"""A range check that is made ahead of a short step, and not inside it.

On a core with few registers, one that is kept for the flags, and the join after the clamp, can
cost a short step a fifth of its time. With more than one input, the checks ahead cost as much.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

from qsmith.compiler.backend.dialects import leading_bits
from qsmith.compiler.backend.interface import Interface
from qsmith.compiler.ir.program import Kind, Node, Op, Program, Role, walk
from qsmith.compiler.lowering.costs import Costs
from qsmith.language.flags import Flag
from qsmith.targets import Target

_HELD_THROUGHOUT = 2  # registers: the state's address, and the flags
_SPILL = 2  # instructions, to put a value on the stack and to fetch it back


class Check(NamedTuple):
    limit: Node
    member: str  # of the input struct
    ctype: str
    lo: int
    hi: int
    latches: list[str]  # conditions that every step sets, so that only the first finds them false

    @property
    def inner(self) -> tuple[int, int, int]:
        return leading_bits(self.lo, self.hi)


def check_ahead(program: Program, interface: Interface, target: Target | None) -> Check | None:
    if target is None or target.scarce_registers is None:
        return None
    limits = [n for n in program.body if n.op is Op.LIMIT and n.flag == Flag.INPUT_RANGE]
    has_one = len(limits) == sum(port.size for port in program.variables(Role.INPUT)) == 1
    if not has_one or not _repays_a_second_copy(program, Costs(target), target.scarce_registers):
        return None
    (load, lo, hi), places = limits[0].args, interface.places()
    if load.op is not Op.LOAD or load.dtype or load.is_wide or lo.number == -(2**31):
        return None
    port = load.target
    set_always = (n.target for n in program.body if n.op is Op.STORE and n.args[0].value is True)
    return Check(
        limits[0],
        places[port].removeprefix("in->") + "[0]" * bool(port.length),
        port.counts.storage.ctype,
        int(lo.number),
        int(hi.number),
        [places[v] for v in set_always if v.role is Role.STATE and not v.length],
    )


def _repays_a_second_copy(program: Program, costs: Costs, registers: int) -> bool:
    """The step has to be short of registers, and the time saved has to be worth the flash."""
    is_cheap = costs.in_flash(costs.total(program)) <= costs.limit + _SPILL
    return is_cheap and _most_live_words(program) + _HELD_THROUGHOUT > registers


def _most_live_words(program: Program) -> int:
    """The most registers that values need at once, between one statement and the next."""
    body = program.body
    last_use = {arg: i for i, node in enumerate(body) for n in walk((node,)) for arg in n.args}
    changes = [0] * len(body)
    for i, node in enumerate(body):
        words = 2 if node.kind is Kind.SCALED or node.is_wide else 1
        changes[i] += words
        changes[last_use.get(node, i)] -= words
    return max(itertools.accumulate(changes))
