"""Move all that depends on Parameters alone out of the step, and into NAME_configure.

Until here a Parameter is an input, so every range and bound holds over its whole range. The
statements only move, so the bits that they give stay the same.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from qsmith.compiler.analysis.parameters import Invariance, Nest, has_parameters
from qsmith.compiler.ir.builder import Builder
from qsmith.compiler.ir.copying import Copier, Origins, integer_sum, load, store
from qsmith.compiler.ir.entry_points import CONFIGURE, QUICK
from qsmith.compiler.ir.guards import flag_guards
from qsmith.compiler.ir.program import Block, Kind, Node, Op, Program, Role, Variable, walk
from qsmith.compiler.ir.rewrite import without_dead_code
from qsmith.language.flags import Flag
from qsmith.language.signal import MAX_COUNT_BITS, Signal

# Elements. A loop's results are kept only if they are this few, or no more than the Parameters
# have: with a long table of constants, the RAM would be worth more than the time.
_FEW_RESULTS = 24


def with_configure(
    program: Program,
    signals: Mapping[str, Signal],
    origins: Origins,
    faultless: Collection[Node] = (),
) -> Program:
    """`faultless` raise their flags for no value of the Parameters, but for rounding."""
    if not has_parameters(program):
        return program
    held = {port: _held(port, signals[port.name]) for port in program.ports if port.is_configured}
    ports = tuple(port for port in program.ports if port not in held)
    taken = {v.name for part in (program, *program.entries.values()) for v in part.variables()}

    def split(body: Block) -> _Split:
        step = Program(_ReadHeld(held, origins).block(body), ports)
        step = Program(_GatherTerms(Invariance(step), origins).block(step.body), ports)
        return _split(step, taken, origins, faultless, sum(port.size for port in held))

    quick = program.entries.get(QUICK)
    splits = [split(part.body) for part in (program, quick) if part]
    body = (*_admission(held, signals), *(node for x in splits for node in x.configure))
    kept = [v for x in splits for v in (*x.kept.values(), *x.looked_up.values())]
    configure = without_dead_code(Program(body, tuple(held)), [*held.values(), *kept])
    steps = [Program(x.block(x.step.body), ports) for x in splits]
    entries = {**program.entries, **({QUICK: steps[1]} if quick else {}), CONFIGURE: configure}
    return dataclasses.replace(steps[0], entries=entries)


def _split(
    step: Program, taken: set[str], origins: Origins, faultless: Collection[Node], elements: int
) -> _Split:
    """The names that it gives to states join those that are `taken`."""
    # A quick step gives way by raising OVERFLOW, which it must do on every step.
    staying = {n for n in step.nodes() if n.op is Op.RAISE and n.flag == Flag.OVERFLOW}
    while True:
        split = _Split(step, Invariance(step, staying), set(taken), origins)
        unfit = {n for n in split.misplaced_flags() if origins.get(n) not in faultless}
        unfit |= {n for n, kept in split.kept.items() if kept.size > max(_FEW_RESULTS, elements)}
        unfit |= {n for n in split.kept if n.dtype and n.magnitude > 2**MAX_COUNT_BITS}
        if not unfit:
            taken.update(v.name for v in (*split.kept.values(), *split.looked_up.values()))
            return split
        staying |= unfit


def _ends(port: Variable, signal: Signal) -> list[tuple[float, float]]:
    """Of each element: in counts, or in physical units for a twin in floating point."""
    counts = np.stack([signal.count_lo, signal.count_hi])
    ends = counts if port.kind is Kind.INTEGER else signal.values(counts)
    return [(lo, hi) for lo, hi in ends.reshape(2, -1).T.tolist()]


def _held(port: Variable, signal: Signal) -> Variable:
    lows, highs = zip(*_ends(port, signal), strict=True)
    return dataclasses.replace(port, role=Role.STATE, lo=min(lows), hi=max(highs))


def _admission(held: Mapping[Variable, Variable], signals: Mapping[str, Signal]) -> Block:
    """Keep each Parameter in the state, clamped as an input is."""
    source = next(iter(held)).source
    text = "the parameters, within their ranges"
    builder = Builder(dataclasses.replace(source, text=text, target="", is_implicit=True))

    def admit(port: Variable, index: Node, lo: float, hi: float) -> None:
        value = least = builder.constant(lo)
        if lo < hi:
            value = given = builder.load(port, index)
            if given.lo < lo or hi < given.hi:
                args, flag = (given, least, builder.constant(hi)), Flag.INPUT_RANGE
                value = builder.share(Op.LIMIT, port.kind, args, flag=flag, lo=lo, hi=hi)
        builder.store(held[port], value, index)

    for port in held:
        ends = _ends(port, signals[port.name])
        if len(ends) > 1 and len(set(ends)) == 1:
            with builder.loop(port.size) as index:
                admit(port, index, *ends[0])
        else:
            for i, (lo, hi) in enumerate(ends):
                admit(port, builder.constant(i), lo, hi)
    return builder.finish()


class _ReadHeld(Copier):
    """Read each Parameter from the state, where it is clamped already."""

    def __init__(self, held: Mapping[Variable, Variable], origins: Origins) -> None:
        super().__init__(origins)
        self.held = held

    def statement(self, node: Node) -> Node | None:
        is_clamp = node.op is Op.LIMIT and node.flag == Flag.INPUT_RANGE
        read = node.args[0] if is_clamp else node
        if read.op is not Op.LOAD or read.target not in self.held:
            return super().statement(node)
        index = read.index and self.get(read.index)
        like = node if is_clamp else None
        return self.emit(load(self.held[read.target], index, node.source, like))


class _GatherTerms(Copier):
    """Make the terms of a sum that are invariant into a sum of their own, which can then move."""

    def __init__(self, invariant: Invariance, origins: Origins) -> None:
        super().__init__(origins)
        self.invariant = invariant

    def statement(self, node: Node) -> Node | None:
        terms = node.terms if node.kind is Kind.INTEGER and node not in self.invariant else []
        fixed = [(int(w), self.get(x)) for w, x in terms if x in self.invariant]
        if not fixed or (len(fixed) == 1 and abs(fixed[0][0]) == 1 and not node.value):
            return super().statement(node)
        part = integer_sum(fixed, int(node.number), node.source)
        if part.is_wide and not node.is_wide:  # it relies on the other terms to cancel
            return super().statement(node)
        rest = [(w, self.get(x)) for w, x in terms if x not in self.invariant]
        weights, args = zip(*rest, (1, self.emit(part)), strict=True)
        return self.emit(self.copy(node, args=args, weights=weights, value=0))


class _Split(Copier):
    """`configure` is the invariant work, and `block` copies the step without it."""

    def __init__(
        self, step: Program, invariant: Invariance, taken: set[str], origins: Origins
    ) -> None:
        super().__init__(origins)
        self.step, self.invariant, self._taken = step, invariant, taken
        self.kept: dict[Node, Variable] = {}  # the values that the step uses
        self.looked_up: dict[Variable, Variable] = {}  # and the buffers that it indexes
        self._needed: set[Node | Variable] = set(invariant.varying)
        for node in reversed(invariant.nests):
            if node not in self._needed:
                continue
            if node in invariant and not (node.variable and node.target.is_configured):
                self.kept[node] = self._home(node)
                continue
            self._needed.update(node.args)
            local = node.variable if node.variable and node.target.role is Role.LOCAL else None
            if local and local not in invariant.varying and local not in self.looked_up:
                self.looked_up[local] = self._state(local, shape=(local.size,))
        self.configure = tuple(self._moved(step.body))

    def _state(self, like: Variable, **changes: object) -> Variable:
        stem = like.name or "value"
        names = itertools.chain([stem], (f"{stem}_{i}" for i in itertools.count(2)))
        name = next(name for name in names if name not in self._taken)
        self._taken.add(name)
        fields = {"name": name, "role": Role.STATE, "is_configured": True} | changes
        return dataclasses.replace(like, **fields)  # type: ignore[arg-type]

    def _home(self, node: Node) -> Variable:
        loops = self._loops(node)
        length = math.prod(int(loop.hi) + 1 for loop in loops) if loops else None
        name = _name(node, self.invariant)
        like = Variable(name, Role.STATE, node.kind, node.source, length, lo=node.lo, hi=node.hi)
        dtype = None if node.kind is Kind.BOOL else node.dtype
        return self._state(like, shape=(length,) if length else (), slack=node.slack, dtype=dtype)

    def _loops(self, node: Node) -> Nest:
        """Those of the step that give it another value on each pass."""
        loops = [outer for outer in self.invariant.varying_nest(node) if outer.op is Op.FOR]
        behind, pending = set[Node](), [node] if loops else []
        while pending:
            if (part := pending.pop()) not in behind:
                behind.add(part)
                pending += part.args
                if part.variable and part.target.role is Role.LOCAL:
                    stores = self.invariant.accesses[part.target]
                    pending += (x for n in stores for x in (n, *self.invariant.nests[n]))
                pending += (x for x in walk((part,)) if x.op is Op.BREAK)
        return tuple(loop for loop in loops if loop.counter in behind)

    def _place(self, node: Node) -> list[Node]:
        """The statements that give its index among the kept results, if it needs one."""
        loops = self._loops(node)
        counts = [int(loop.hi) + 1 for loop in loops]
        terms = [(math.prod(counts[i + 1 :]), loop.loop_counter) for i, loop in enumerate(loops)]
        return [integer_sum(terms, 0, node.source)] if terms else []

    def _moved(self, block: Block) -> Iterator[Node]:
        """Both arms of a branch that varies, and a loop for all its passes."""
        for node in block:
            if node not in self.invariant.varying:
                yield from self._also_to_states((node,))
                if node in self.kept:
                    yield from (place := self._place(node))
                    yield store(self.kept[node], node, next(iter(place), None), node.source)
            elif node.op is Op.IF:
                yield from itertools.chain(*map(self._moved, node.blocks))
            elif node.op is Op.FOR:
                yield dataclasses.replace(node, blocks=(tuple(self._moved(node.blocks[0])),))

    def _also_to_states(self, block: Block) -> Iterator[Node]:
        """A buffer that the step indexes is made as before, and each store goes to a state too."""
        for node in block:
            blocks = tuple(tuple(self._also_to_states(inner)) for inner in node.blocks)
            yield dataclasses.replace(node, blocks=blocks) if blocks else node
            if node.op is Op.STORE and node.target in self.looked_up:
                yield dataclasses.replace(node, variable=self.looked_up[node.target])

    def misplaced_flags(self) -> Iterator[Node]:
        """Those that NAME_configure could raise where the step would not have."""
        before, after = flag_guards(self.step.body), flag_guards(self.configure)
        for node in self.invariant.nests:
            if not node.flag or node not in self.invariant:
                continue
            nest = self.invariant.varying_nest(node)
            tests = [outer.args[0] for outer in nest if outer.op is Op.IF]
            tests += [x.args[0] for outer in nest for x in outer.blocks[0] if x.op is Op.BREAK]
            if before.get(node) != after.get(node):
                tests += [test for case in before.get(node, ()) for test, _ in case]
            # Formats hold a value for all Parameters, unless a test of them keeps some away.
            is_shielded = not self.invariant.from_parameters.isdisjoint(tests)
            if tests and (node.flag != Flag.OVERFLOW or is_shielded):
                yield node

    def statement(self, node: Node) -> Node | None:
        if node in self.kept:
            index = next(map(self.emit, self._place(node)), None)
            return self.emit(load(self.kept[node], index, node.source, node))
        if node not in self._needed:
            return None
        if node.variable in self.looked_up:
            return self.emit(self.copy(node, variable=self.looked_up[node.target]))
        return super().statement(node)


def _name(node: Node, invariant: Invariance) -> str:
    """What the spec calls it, or else the first Parameter that it comes from."""
    line = [n for n in invariant.nests if n.source == node.source and n.kind is not Kind.NONE]
    if node.source.target and invariant.varying.isdisjoint(line):
        return node.source.target
    while not node.variable and (args := [x for x in node.args if x in invariant]):
        node = args[0]
    return f"from_{node.target.name if node.variable and node.target.name else 'parameters'}"
