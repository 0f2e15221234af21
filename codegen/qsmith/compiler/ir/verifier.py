"""What must hold of every program. A breach is a fault in the pass that made it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

from qsmith.compiler.ir import intervals
from qsmith.compiler.ir.arithmetic import INT32_MAX, MOST_FACTOR
from qsmith.compiler.ir.entry_points import QUICK
from qsmith.compiler.ir.program import FAULTS, Block, Kind, Node, Op, Program, Role, walk
from qsmith.compiler.ir.types import BOOL, INT64, LONG, NOTHING, SCALED

_FITS: dict[str, Callable[[Node], bool]] = {
    "b": lambda x: x.type is BOOL,
    "i": lambda x: x.kind is Kind.INTEGER and x.type is not LONG,
    "w": lambda x: x.kind is Kind.INTEGER and not x.is_wide,
    "f": lambda x: x.kind is Kind.INTEGER and x.lo >= -INT32_MAX - 1 and x.hi <= MOST_FACTOR,
    "l": lambda x: x.kind is Kind.INTEGER,  # a long constant, choice or negative is an integer
    "n": lambda x: x.kind in (Kind.INTEGER, Kind.REAL),
    "s": lambda x: x.type is SCALED,
    "a": lambda x: x.type is not NOTHING,
    "-": lambda x: x.type is NOTHING,
}


class InvalidProgramError(AssertionError):
    """A fault in qsmith, and never in the user's spec."""


def verified(program: Program, after: str, is_integer: bool = False) -> Program:
    """Give the program back if it is well formed. `after` names the pass that made it."""
    for part in (program, *program.entries.values()):
        for node, fault in _block_faults(part.body, set(), is_integer, in_loop=False):
            raise InvalidProgramError(f"After {after}, {node.op.name} at {node.source} {fault}.")
    quick = program.entries[QUICK].body if QUICK in program.entries else ()
    for node in walk(tuple(itertools.dropwhile(lambda node: not node.sets_a_state, quick))):
        if node.flag & FAULTS:
            raise InvalidProgramError(f"After {after}, {node.source} can give up a step too late.")
    return program


def _block_faults(
    block: Block, visible: set[Node], is_integer: bool, in_loop: bool
) -> Iterator[tuple[Node, str]]:
    for node in block:
        if node in visible:
            yield node, "is defined twice"
        if any(arg not in visible and arg.op is not Op.CONST for arg in node.args):
            yield node, "uses a value that is not defined before it, in its scope"
        if node.op is Op.BREAK and not in_loop:
            yield node, "is not directly in a loop"
        if fault := _form_fault(node, is_integer) or _bounds_fault(node, is_integer):
            yield node, fault
        counters = {node.counter} if node.counter else set()
        for inner in node.blocks:
            visible |= counters
            yield from _block_faults(inner, visible, is_integer, node.op is Op.FOR)
            visible.difference_update(inner, counters)
        visible.add(node)


def _form_fault(node: Node, is_integer: bool) -> str | None:
    signatures = (node.op.integer if is_integer else node.op.real).split()
    values = (*node.args, node)
    kinds = [value.kind for value in values]
    if not signatures or (Kind.REAL if is_integer else Kind.SCALED) in kinds:
        return f"cannot stand in {'an integer' if is_integer else 'a real'} program"
    if node.op is Op.SUM:
        signatures = ["n" * (len(node.weights) + 1)]
    elif node.op in (Op.LOAD, Op.STORE):
        signatures = [signatures[bool(node.target.length)]]
    signatures = [letters for letters in signatures if len(letters) == len(kinds)]
    if not signatures or len(node.blocks) != node.op.blocks:
        return "has the wrong number of arguments or blocks"
    if not any(all(_FITS[c](x) for x, c in zip(values, s, strict=True)) for s in signatures):
        return f"cannot have the types {', '.join(repr(x.type) for x in values)}"
    if node.op is Op.STORE and (node.target.type is SCALED) != (node.args[0].type is SCALED):
        return f"puts {node.args[0].type} in a variable of {node.target.type}"
    if node.op is Op.STORE and node.target.role in (Role.INPUT, Role.TABLE):
        return "writes to what is only read"
    return None


def _bounds_fault(node: Node, is_integer: bool) -> str | None:
    if not node.lo <= node.hi:
        return "has empty bounds"
    if node.dtype and not intervals.within((node.lo, node.hi), node.dtype.span):
        return "has bounds that its type cannot hold"
    if node.kind is Kind.INTEGER and not node.dtype and not node.counts.fits(INT64):
        return "has bounds that 64 bits cannot hold"
    index = node.index if node.variable else None
    if index and is_integer and not 0 <= index.lo <= index.hi < node.target.size - bool(node.value):
        return "has an index that may be out of range"
    return None
