"""Take several steps at once, so that each loop goes over its buffers once for them all.

That is unroll-and-jam. It changes no bit, since it is done only where each stage of the step, a
loop or the statements between two, has its states to itself.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from qsmith.compiler.ir.copying import Copier, Origins
from qsmith.compiler.ir.program import Block, Node, Op, Program, Role, Variable, walk
from qsmith.compiler.passes.delay_lines import in_one_pass, shifts_in_passing, without_shifts
from qsmith.compiler.passes.loops import with_unrolled_loops
from qsmith.compiler.passes.paired_products import in_pairs

if TYPE_CHECKING:
    from qsmith.compiler.lowering.costs import Costs


STEPS = 4  # an even number, whose totals and elements fit the registers of a 32-bit core


class Batch(NamedTuple):
    program: Program
    ports: Sequence[Mapping[Variable, Variable]]  # each step's own inputs and outputs


def in_a_batch(program: Program, costs: Costs, origins: Origins) -> Batch | None:
    """None unless the steps can share their loops, and those take most of their time."""
    loops = Program(tuple(node for node in program.body if node.op is Op.FOR), ())
    if costs.word_bits < 32 or 2 * costs.total(loops) <= costs.total(program):
        return None
    body = _with_late_loads(_with_early_stores(program.body))
    moves = shifts_in_passing(body)
    by_stage = itertools.groupby(without_shifts(body, moves), lambda x: x.counter)
    stages = [tuple(stage) for _, stage in by_stage]
    lines = {shift.line for found in moves.values() for shift in found}
    if not _can_interleave(stages, lines):
        return None
    steps, made = [_Step(origins) for _ in range(STEPS)], list[Node]()
    for stage in stages:
        if (loop := stage[0]).op is Op.FOR:
            moved = moves.get(loop, [])
            paired = in_pairs(loop, moved, steps) if costs.multiplies_pairs else None
            made += paired or in_one_pass(loop, moved, steps)
        else:
            made += (node for step in steps for node in step.block(stage))
    ports = [{port: step.variable(port) for port in program.ports} for step in steps]
    together = Program(tuple(made), tuple(x for own in ports for x in own.values()))
    return Batch(with_unrolled_loops(together, costs, origins), ports)


def _with_early_stores(body: Block) -> Block:
    """A step ends by storing its states. Each store moves ahead of the loops that it can pass."""
    for loop in reversed([node for node in body if node.op is Op.FOR]):
        before, after = body[: body.index(loop)], body[body.index(loop) + 1 :]
        held_up, touched = {loop}, {node.variable for node in walk((loop,))}
        for node in after:
            is_store = node.op is Op.STORE and node.target.role is Role.STATE and not node.index
            is_free = node.variable not in touched if is_store else not node.variable
            if node.blocks or not is_free or held_up.intersection(node.args):
                held_up.add(node)
                touched |= {inner.variable for inner in walk((node,))}
        early = set[Node]()
        for node in reversed(after):
            if node in early or (node.op is Op.STORE and node not in held_up):
                early |= {node, *node.args}
        moved, left = ([x for x in after if (x in early) == side] for side in (True, False))
        body = (*before, *moved, loop, *left)
    return body


def _with_late_loads(body: Block) -> Block:
    """A step begins by loading its states. Each load moves on to the stage that needs it."""
    made, waiting = list[Node](), list[Node]()
    for node in body:
        inner = list(walk((node,)))
        touched = {x for n in inner for x in (*n.args, n.op is Op.STORE and n.target)}
        made += (due := [x for x in waiting if x in touched or x.target in touched])
        waiting = [x for x in waiting if x not in due]
        (waiting if node.op is Op.LOAD and not node.args else made).append(node)
    return tuple(made)


def _can_interleave(stages: list[Block], lines: set[Variable]) -> bool:
    accesses = [[node for node in walk(stage) if node.variable] for stage in stages]
    everywhere = list(itertools.chain(*accesses))
    if any(node.target.role is Role.LOCAL and node.target.length for node in everywhere):
        return False  # each step's own would take that much more stack
    stored = {x.target for x in everywhere if x.op is Op.STORE and x.target.role is Role.STATE}
    owners: dict[Variable, Node] = {}
    for (first, *_), nodes in zip(stages, accesses, strict=True):
        is_loop = first.op is Op.FOR
        if is_loop and (first.hi < 2 * STEPS or any(x.op is Op.BREAK for x in first.blocks[0])):
            return False
        for node in (node for node in nodes if node.target in stored or node.target in lines):
            is_in_order = not is_loop or node.index is first.counter
            if owners.setdefault(node.target, first) is not first or not is_in_order:
                return False
    return any(first.op is Op.FOR for first in owners.values())


class _Step(Copier):
    """A copy of the step with inputs, outputs and locals of its own."""

    def __init__(self, origins: Origins) -> None:
        super().__init__(origins)
        self._own: dict[Variable, Variable] = {}

    def variable(self, variable: Variable) -> Variable:
        if variable.role in (Role.STATE, Role.TABLE):
            return variable
        return self._own.setdefault(variable, dataclasses.replace(variable))
