"""The longest path through NAME_step's machine code, which no input can exceed.

Every branch may go either way. A loop runs as often as the `for` that its test came from.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from graphlib import TopologicalSorter

from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from qsmith.compiler.backend.module import CModule
from qsmith.cost.debug_info import Origin, origins
from qsmith.cost.disassembly import Disassembler, Flow, Instruction, cycles
from qsmith.cost.measure import Cost
from qsmith.cost.provoking import Provoked
from qsmith.run.emulator.image import FLASH_ADDRESS, Image, build_image
from qsmith.targets import Target

_EXIT = -1

Lengths = dict[int, int]  # the longest way found so far to each place
Edges = Mapping[int, Lengths]  # from each block, the length of going on to each successor


@dataclass(frozen=True)
class Bound:
    """The most that a step can take, for any input and state."""

    instructions: int | None = None
    estimated_cycles: int | None = None
    obstacle: str = ""  # why there is no bound

    def checked_against(self, measured: Cost | Provoked) -> Bound:
        """Loop counts rest on the compiler's line table. One that misleads gives no bound."""
        pairs = (
            (self.instructions, measured.worst_instructions),
            (self.estimated_cycles, measured.worst_estimated_cycles),
        )
        if any(bound and seen and seen > bound for bound, seen in pairs):
            return Bound(obstacle="a step ran for longer than the counts of its loops allow")
        return self


class _UnboundedError(Exception):
    pass


def worst_case(module: CModule, target: Target) -> Bound:
    if not target.emulated_cpu:
        return Bound(obstacle=f"{target.instruction_set.upper()} machine code is not analysed")
    image = build_image(module, target)
    code, timings = _Code(module, image), target.timings
    entry = (image.functions[f"{module.name}_step"] - FLASH_ADDRESS) // 2
    try:
        instructions = _Paths(code, lambda _: 1, 0).longest(entry)
        if timings is None:
            return Bound(instructions)
        refill = timings.most_refill or timings.refill
        timed = _Paths(code, lambda instruction: cycles(instruction, timings), refill)
        return Bound(instructions, timed.longest(entry))
    except _UnboundedError as obstacle:
        return Bound(obstacle=str(obstacle))


class _Code:
    def __init__(self, module: CModule, image: Image) -> None:
        self.image, self.at = image, Disassembler(image).at
        self._passes = {number: line.passes for number, line in enumerate(module.lines, 1)}

    @functools.cached_property
    def origins(self) -> list[Origin]:
        return origins(self.image)

    def function_at(self, place: int) -> tuple[str, bool]:
        """The name of the function that holds `place`, and whether `place` is its entry."""
        address, extents = FLASH_ADDRESS + 2 * place, self.image.extents
        if entered := [name for name, extent in extents.items() if extent.start == address]:
            return entered[0], True
        return next((name for name, extent in extents.items() if address in extent), "code"), False

    def passes(self, place: int) -> int | None:
        """How many times the `for` that this instruction came from runs its body."""
        return self._passes.get(self.origins[place].lines[-1])

    def successors(self, entry: int) -> dict[int, list[tuple[int, Flow]]]:
        """For each instruction that a function can reach, its ways on."""
        found: dict[int, list[tuple[int, Flow]]] = {}
        waiting, optional, jumps_far = [entry], set[int](), False
        while waiting:
            place = waiting.pop()
            if place in found or place == _EXIT:
                continue
            instruction = self.at(place)
            flow, onward = instruction.flow, (instruction.end, Flow.NEXT)
            if flow is Flow.COMPUTED:
                raise _UnboundedError(f"{self.function_at(place)[0]} jumps to a computed address")
            if flow is Flow.CALL and not self.function_at(instruction.target)[1]:
                flow, jumps_far = Flow.JUMP, True  # Cortex-M0 has no other long jump
            if re.fullmatch("it[te]*", instruction.mnemonic):
                governed = instruction.end
                for _ in instruction.mnemonic[1:]:
                    optional.add(governed)
                    governed = self.at(governed).end
            found[place] = {
                Flow.NEXT: [onward],
                Flow.JUMP: [(instruction.target, flow)],
                Flow.BRANCH: [(instruction.target, flow), onward],
                Flow.CALL: [(instruction.end, flow)],
                Flow.RETURN: [(_EXIT, flow)],
            }[flow] + [onward] * (place in optional and flow in (Flow.JUMP, Flow.RETURN))
            waiting += [after for after, _ in found[place]]
        if jumps_far and any(self.at(place).operands in ("lr", "ra") for place in found):
            raise _UnboundedError(f"{self.function_at(entry)[0]} calls into its own midst")
        return found


class _Paths:
    def __init__(self, code: _Code, weigh: Callable[[Instruction], int], refill: int) -> None:
        self._code, self._weigh, self._refill = code, weigh, refill
        self._functions: dict[int, int | None] = {}
        self._orders: dict[tuple[frozenset[int], frozenset[int]], list[frozenset[int]]] = {}
        self._last: dict[int, int] = {}  # each block's final instruction

    def longest(self, entry: int) -> int:
        if entry not in self._functions:
            self._functions[entry] = None
            edges = self._blocks(entry)
            exits, _ = self._cross(edges, frozenset(edges), frozenset(), {entry: 0})
            self._functions[entry] = exits.get(_EXIT)
        length = self._functions[entry]
        if length is None:
            raise _UnboundedError(f"{self._code.function_at(entry)[0]} may never return")
        return length

    def _blocks(self, entry: int) -> Edges:
        ways = self._code.successors(entry)
        forks = [found for found in ways.values() if [flow for _, flow in found] != [Flow.NEXT]]
        leaders = {entry} | {after for found in forks for after, _ in found} - {_EXIT}
        edges: dict[int, Lengths] = {}
        for leader in leaders:
            place, length = leader, 0
            while True:
                instruction = self._code.at(place)
                length += self._weigh(instruction)
                if ways[place] != [(instruction.end, Flow.NEXT)] or instruction.end in leaders:
                    break
                place = instruction.end
            edges[leader], self._last[leader] = {}, place
            for after, flow in ways[place]:
                callee = self.longest(instruction.target) if flow is Flow.CALL else 0
                refill = self._refill * (flow is not Flow.NEXT)
                _extend(edges[leader], [(after, length + refill + callee)])
        return edges

    def _cross(
        self, edges: Edges, region: frozenset[int], cut: frozenset[int], entries: Lengths
    ) -> tuple[Lengths, Lengths]:
        """The longest ways out of `region`, and those that go on within it from a `cut` block."""
        reached, again = dict(entries), Lengths()
        if (region, cut) not in self._orders:
            self._orders[region, cut] = _components(edges, region, cut)
        for component in self._orders[region, cut]:
            arrivals = {block: reached[block] for block in component if block in reached}
            block = min(component)
            if not arrivals:
                continue
            if len(component) > 1 or (block in edges[block] and block not in cut):
                _extend(reached, self._loop(edges, component, arrivals).items())
                continue
            for after, length in edges[block].items():
                into = again if block in cut and after in region else reached
                _extend(into, [(after, arrivals[block] + length)])
        return {after: n for after, n in reached.items() if after not in region}, again

    def _loop(self, edges: Edges, loop: frozenset[int], entries: Lengths) -> Lengths:
        tests, passes = self._tests(edges, loop)
        exits = Lengths()
        for remaining in range(passes, -1, -1):
            leaving, again = self._cross(edges, loop, tests, entries)
            _extend(exits, leaving.items())
            gains = {again[b] - entries[b] for b in again} if again.keys() == entries.keys() else ()
            if len(gains) == 1:  # each further pass repeats this one
                gain = remaining * max(gains)
                _extend(exits, ((after, length + gain) for after, length in leaving.items()))
                break
            entries = again
        return exits

    def _tests(self, edges: Edges, loop: frozenset[int]) -> tuple[frozenset[int], int]:
        """The blocks that test a loop's counter, and how often they can choose to go on."""
        code, by_line = self._code, dict[tuple[int, ...], list[int]]()
        for block in sorted(loop):
            if not loop.issuperset(edges[block]) and code.passes(self._last[block]) is not None:
                by_line.setdefault(code.origins[self._last[block]].lines, []).append(block)
        if not by_line:
            name = code.function_at(min(loop))[0]
            raise _UnboundedError(f"a loop in {name} has no count that can be matched to it")
        tests = by_line[min(by_line)]  # an outer loop begins on an earlier line
        # The compiler may have copied the test. Copies that go on to the same place are as one
        # test, since a pass meets only one of them. It may meet all that go on to different places.
        places = {_next_fork(edges, after) for test in tests for after in loop & edges[test].keys()}
        return frozenset(tests), (code.passes(self._last[tests[0]]) or 0) * len(places)


def _next_fork(edges: Edges, block: int) -> int:
    """In a loop that can be left, where control next has a choice."""
    while len(edges[block]) == 1:
        (block,) = edges[block]
    return block


def _extend(lengths: Lengths, found: Iterable[tuple[int, int]]) -> None:
    for place, length in found:
        lengths[place] = max(length, lengths.get(place, 0))


def _components(edges: Edges, region: frozenset[int], cut: frozenset[int]) -> list[frozenset[int]]:
    """The loops and lone blocks of a region, in an order that control can only follow."""
    number = {block: i for i, block in enumerate(region)}
    pairs = [(number[a], number[b]) for a in region - cut for b in edges[a] if b in region]
    ends = ([a for a, _ in pairs], [b for _, b in pairs])
    graph = coo_array(([1] * len(pairs), ends), shape=(len(region), len(region)))
    labels = connected_components(graph.tocsr(), connection="strong")[1].tolist()
    members: dict[int, set[int]] = {}
    for block, i in number.items():
        members.setdefault(labels[i], set()).add(block)
    order = TopologicalSorter[int](dict.fromkeys(members, ()))
    for a, b in pairs:
        if labels[a] != labels[b]:
            order.add(labels[b], labels[a])
    return [frozenset(members[label]) for label in order.static_order()]
