"""Let the arms of a branch write a state themselves, where its result only goes on to one."""

from __future__ import annotations

import dataclasses
from collections import Counter

from qsmith.compiler.ir.copying import Copier, Origins, load, store
from qsmith.compiler.ir.program import Block, Node, Op, Program, Role, Variable, walk


def with_states_set_in_arms(program: Program, origins: Origins) -> Program:
    if not any(node.op is Op.IF for node in program.nodes()):
        return program
    return dataclasses.replace(program, body=_Coalescer(program, origins).block(program.body))


class _Coalescer(Copier):
    def __init__(self, program: Program, origins: Origins) -> None:
        super().__init__(origins)
        self._accesses = Counter(node.target for node in program.nodes() if node.variable)
        self._homes: dict[Variable, Variable] = {}  # of each result, the state that takes its place
        self._done: set[Node] = set()  # the stores that are no longer needed

    def block(self, block: Block) -> Block:
        places = {inner: i for i, node in enumerate(block) for inner in walk((node,))}
        touching: dict[Variable, list[Node]] = {}
        for node in (node for node in places if node.variable):
            touching.setdefault(node.target, []).append(node)
        ends = [n for n in block if n.sets_a_state]
        for last in ends if all(node.op is not Op.BREAK for node in block) else ():
            result, state = last.args[0].variable, last.target
            if not result or result.role is not Role.LOCAL or result.length or state.length:
                continue
            *stores, read = touching.get(result) or [last]
            is_all = len(stores) + 1 == self._accesses[result] and read is last.args[0]
            if not is_all or not stores or result in self._homes or result.dtype != state.dtype:
                continue
            branch = block[places[stores[0]]]
            others = [node for node in touching[state] if node is not last]
            if all(n.op is Op.LOAD and places[n] <= places[branch] for n in others) and _ends_arms(
                branch, stores, others
            ):
                self._homes[result] = state
                self._done |= {last, *(n for n in stores if n.args[0] in others)}
        return super().block(block)

    def statement(self, node: Node) -> Node | None:
        if node in self._done:
            return None
        if node.variable not in self._homes:
            return super().statement(node)
        state = self._homes[node.target]
        if node.op is Op.STORE:
            return self.emit(store(state, self.get(node.args[0]), None, node.source))
        return self.emit(load(state, None, node.source, node))


def _ends_arms(branch: Node, stores: list[Node], reads: list[Node]) -> bool:
    """Whether each arm has one of the stores, and none of the reads after it."""
    if branch.op is not Op.IF or len(stores) != len(branch.blocks):
        return False
    return all(
        last in arm and set(reads).isdisjoint(walk(arm[arm.index(last) :]))
        for last, arm in zip(stores, branch.blocks, strict=True)
    )
