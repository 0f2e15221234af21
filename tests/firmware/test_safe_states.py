"""Every state that is accepted can be stepped, and every state that is reached is accepted."""

import zlib
from functools import cache

import numpy as np
import pytest
from scipy import signal

import qsmith as qs
from benchmarks.saving_instance import Instance
from board_tools import example
from qsmith.compiler.backend.saved_layout import as_bits, saved_layout
from qsmith.compiler.ir.interpreter import BoundsViolated, Interpreter
from qsmith.compiler.ir.program import Kind, Role
from qsmith.firmware.saved_records import as_bytes
from qsmith.logs import load_dataset

ADC = qs.Signal(-2048, 2047, resolution=1)
PASCALS = qs.Signal(30_000, 110_000, resolution=1)
MAKERS = {
    "tracker": lambda: qs.Tracker(PASCALS, order=1, rate=41, noise=6, lipschitz=40),
    "low pass": lambda: qs.Filter(ADC, sos=signal.butter(4, 0.1, output="sos"), tolerance={"y": 1}),
    "resonator": lambda: qs.Filter(ADC, sos=signal.tf2sos(*signal.iirpeak(0.1, 5))),
}


@cache
def instance(name):
    return Instance(MAKERS[name]())


def forged(build, memory):
    layout = saved_layout(build)
    held = (slot for slot in layout.slots if slot.field)
    states = ((v, xs) for v, xs in memory.items() if v.role is Role.STATE)
    cells = {(v.name, v.element + i): x for v, xs in states for i, x in enumerate(xs)}
    counts = [[as_bits(cells[s.name, s.first + i]) for i in range(s.size)] for s in held]
    return bytearray(as_bytes(layout, counts))


def overflows(build, memory, counts):
    """By the interpreter, which holds each value to its stated range."""
    program = build.lowered.program
    interpreter = Interpreter(program)
    interpreter.memory |= {variable: list(cells) for variable, cells in memory.items()}
    try:
        for count in counts:
            interpreter.step({variable: [count] for variable in program.variables(Role.INPUT)})
    except BoundsViolated:
        return True
    return False


def square_waves(estimator, steps):
    (given,) = estimator.inputs.values()
    ends = np.array([given.count_lo, given.count_hi], int)
    return [
        ends[(np.arange(steps) // half + phase) % 2].tolist()
        for half in (10, steps)
        for phase in (0, 1)
    ]


@pytest.mark.parametrize("name", MAKERS)
def test_a_state_that_loads_never_overflows(name):
    device, random, verdicts = instance(name), np.random.default_rng(0), set()
    build = device.build
    for _ in range(80):
        size = random.choice([0.3, 0.7, 1.0])
        memory = {
            v: [True]
            if v.kind is Kind.BOOL
            else [int((v.lo + v.hi + size * random.uniform(-1, 1) * (v.hi - v.lo)) / 2)]
            for v in build.lowered.program.variables(Role.STATE)
        }
        saved = forged(build, memory)
        loads = device.call("load", saved)
        foreign = saved[:7] + bytes(4) + saved[11:-4]  # as another build would have saved it
        loads |= device.load(foreign + zlib.crc32(foreign).to_bytes(4, "little"))
        breaks = any(overflows(build, memory, wave) for wave in square_waves(device.estimator, 40))
        verdicts.add((loads, breaks))
        if breaks:
            with pytest.raises(qs.DataError, match="can never reach"):
                device.estimator.decode_state(saved)
    assert {(True, False), (False, True)} <= verdicts and (True, True) not in verdicts


@pytest.mark.parametrize("name", MAKERS)
def test_every_state_on_the_way_to_the_extremes_loads(name):
    device = instance(name)
    estimator, (label,) = device.estimator, device.estimator.inputs
    counts = [count for wave in square_waves(estimator, 100) for count in wave]
    data = load_dataset({label: counts}, estimator.inputs)
    device.c.qsmithReset(device.pointer(device.state))
    for step in range(data.steps):
        saved = bytearray(device.save())
        assert device.call("load", saved)
        if step % 10 == 0:
            estimator.encode_state(estimator.decode_state(saved))
        device.run(data, slice(step, step + 1))


def test_encode_state_refuses_values_that_fit_only_one_by_one():
    tracker = instance("tracker").estimator
    tracker.encode_state({"f": [100_000, 10], "started": True})
    tracker.encode_state({"f": [1000, 0], "started": False})
    with pytest.raises(qs.DataError, match="can never reach these values of `f`"):
        tracker.encode_state({"f": [1000, 260_000], "started": True})


@pytest.mark.parametrize("name", ["altitude", "resistance"])
def test_wild_exponents_that_load_stay_within_every_stated_range(name):
    build, random = example(name).build(), np.random.default_rng(0)
    program = build.lowered.program

    def wild(v):
        if v.kind is Kind.SCALED:
            mantissa = int(random.choice([0, 2**30, -(2**30), 1 << 28 - v.slack]))
            return mantissa, int(random.choice([v.lo, v.hi, -20, 0, 20]))
        return (
            bool(random.integers(2))
            if v.kind is Kind.BOOL
            else int(random.choice([v.lo, v.hi, (v.lo + v.hi) // 2, (v.lo + 9 * v.hi) // 10]))
        )

    accepted = 0
    for _ in range(60):
        interpreter = Interpreter(program)
        states = program.variables(Role.STATE)
        interpreter.memory |= {v: [wild(v) for _ in range(v.size)] for v in states}
        try:
            example(name).decode_state(forged(build, interpreter.memory))
        except qs.DataError:
            continue
        accepted += 1
        for _ in range(3):
            inputs = program.variables(Role.INPUT)
            interpreter.step({v: [wild(v) for _ in range(v.size)] for v in inputs})
        assert example(name).decode_state(forged(build, interpreter.memory))
    assert accepted >= 10
