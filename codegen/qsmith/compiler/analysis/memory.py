"""How long a program remembers: what it never forgets, where it rings, and what it waits for."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import numpy as np

from qsmith.compiler.analysis.feedback import causes, reached
from qsmith.compiler.analysis.simulation import Recording, Twin, side_by_side
from qsmith.compiler.ir.program import Kind, Node, Op, Program, Role, Variable
from qsmith.language.signal import Floats

_PROBE_WORK = 2e8  # operations of the twin, for all outputs together
# Primes, so that a probe does not end just where a block of samples does.
_VAST_PROBE, _SHORTEST_PROBE, _LONGEST_PROBE = 251, 2039, 16_381
_MOST_PROBES = 6
_FORGOTTEN = 2.0**-12  # of the largest effect that any step has
_PERSISTS = 1 / 8  # of its later effect, which a state still has from half a probe back
_EXPLODES = 2.0**10  # beyond which that is chaos, not memory
_PASSING_ON = (Op.MIN, Op.MAX, Op.LIMIT, Op.SELECT, Op.ABS)
_COUNTING = (Op.ADD, Op.SUBTRACT)  # of machine integers
_THRESHOLDS = (Op.LESS, Op.EQUAL, Op.WRAP, Op.IS_LESS, Op.IS_EQUAL, Op.REMAINDER)
_ADDING = (*_PASSING_ON, Op.SUM, Op.WRAP, Op.LOAD, Op.STORE)


@dataclass(frozen=True)
class Memory:
    """How long a program remembers. All but `wait` is measured on one scenario."""

    steps: int = 0  # for which an input goes on mattering, or the whole probe
    tones: tuple[float, ...] = ()  # that it responds to most, in cycles a step
    lasting_states: frozenset[Variable] = frozenset()  # whose errors nothing corrects
    lasting_outputs: frozenset[str] = frozenset()  # that show those errors
    wait: float = 0.0  # steps until the last branch on a counter is taken

    def __or__(self, other: Memory) -> Memory:
        return Memory(
            max(self.steps, other.steps),
            tuple(dict.fromkeys(self.tones + other.tones)),
            self.lasting_states | other.lasting_states,
            self.lasting_outputs | other.lasting_outputs,
            max(self.wait, other.wait),
        )


def probe_memory(twin: Twin, scenario: Recording) -> Memory:
    """From the slopes of each output, at the end of the scenario played over and over."""
    outputs = twin.columns(Role.OUTPUT)
    names = list(dict.fromkeys(v.name for v in outputs if v.kind is Kind.REAL))[:_MOST_PROBES]
    if not twin.sizes[Role.STATE] or not names:
        return Memory(wait=longest_wait(twin.program))
    affordable = _PROBE_WORK / twin.work / len(names)
    shortest = _VAST_PROBE if twin.program.is_vast else _SHORTEST_PROBE
    length = int(np.clip(affordable, shortest, _LONGEST_PROBE))
    recording = Recording(scenario.inputs[np.arange(length) % len(scenario)], scenario.memory)
    random, steps, tones = np.random.default_rng(0), 0, list[float]()
    states, lasting = set[Variable](), set[str]()
    targets = np.zeros((len(names), twin.sizes[Role.OUTPUT] + twin.sizes[Role.STATE]))
    for name, target in zip(names, targets, strict=True):
        for part in (part for v, part in outputs.items() if v.name == name):
            target[part] = random.integers(512, 1024, part.stop - part.start) / 1024
    slopes = side_by_side(functools.partial(twin.slopes, recording), list(targets))
    for name, (of_inputs, of_states) in zip(names, slopes, strict=True):
        effect = abs(of_inputs).max(1)
        if effect.any():
            first = int((effect >= _FORGOTTEN * effect.max()).argmax())
            steps = max(steps, length - first)
            tones += _tones(of_inputs[first:] / effect.max())
        early, late = (
            abs(of_states[part]).max(0) for part in np.s_[length // 4 : length // 2, length // 2 :]
        )
        persists = (early > _PERSISTS * late) & (early < _EXPLODES * late)
        found = {v for v, part in twin.columns(Role.STATE).items() if persists[part].any()}
        states |= found
        lasting |= {name} if found else set()
    unique = tuple(dict.fromkeys(tones))
    return Memory(steps, unique, frozenset(states), frozenset(lasting), longest_wait(twin.program))


def _tones(response: Floats) -> list[float]:
    """The peak of an impulse response's spectrum, unless that is at zero."""
    size = 8 << len(response).bit_length()
    strongest = response[:, abs(response).sum(0).argmax()]
    peak = int(abs(np.fft.rfft(strongest, size)).astype(np.float32).argmax())
    return [peak / size] * (peak > 0)


def longest_wait(program: Program) -> float:
    """The most steps that a state which grows by a constant takes to reach a threshold."""
    rates: dict[Node | Variable, float] = {}
    for node in program.nodes():
        if node.op is Op.SUM and node.weights == (1,) and node.args[0].op is Op.LOAD:
            state = node.args[0].target
            rates[state] = abs(node.number) * (state.role is Role.STATE)
        elif node.op in _COUNTING and {arg.op for arg in node.args} <= {Op.LOAD, Op.CAST, Op.CONST}:
            loads = (arg.args[0] if arg.op is Op.CAST else arg for arg in node.args)
            step = sum(abs(arg.number) for arg in node.args if arg.op is Op.CONST)
            states = (x.target for x in loads if x.variable and x.target.role is Role.STATE)
            rates |= dict.fromkeys(states if step else (), step)
    waits = [0.0]
    for node in program.nodes():
        given = [rates.get(arg, 0.0) for arg in node.args]
        if node.op is Op.LOAD:
            rates[node] = rates.get(node.target, 0.0)
        elif node.op is Op.STORE and node.target.role is Role.LOCAL:
            rates[node.target] = max(given[0], rates.get(node.target, 0.0))
        elif node.op is Op.SUM:
            rates[node] = sum(abs(w) * rate for w, rate in zip(node.weights, given, strict=True))
        elif node.op in (*_PASSING_ON, *_COUNTING, Op.CAST, Op.LESSER, Op.GREATER):
            rates[node] = max(given)
        elif node.op is Op.FLOOR and given[0]:
            waits.append(1 / given[0])
        elif node.op in _THRESHOLDS and any(given):
            waits += [abs(arg.number) / max(given) for arg in node.args if arg.op is Op.CONST]
    return max(wait for wait in waits if math.isfinite(wait))


def is_adding(key: Node | Variable) -> bool:
    return isinstance(key, Variable) or key.op in _ADDING


def accumulating(program: Program, states: frozenset[Variable]) -> set[Node | Variable]:
    """The states that have changes added to them, with the sums that gather the changes."""
    links: dict[Node | Variable, list[Node | Variable]] = {
        key: made_from
        for key, made_from in causes(program).items()
        if (key.role is Role.LOCAL if isinstance(key, Variable) else key.op in _ADDING)
    }
    stores = [node for node in program.nodes() if node.op is Op.STORE and node.target in states]
    found = (reached(links, {store}) for store in stores)
    return {
        key
        for store, keys in zip(stores, found, strict=True)
        if store.target in keys
        for key in keys
    }
