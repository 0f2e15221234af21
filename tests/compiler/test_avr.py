"""Whole steps for an 8-bit core give the interpreter's bits, on that core and on any other."""

import subprocess
from functools import cache

import numpy as np
import pytest
from bits import arbitrary_rows, interpreted

import qsmith as qs
from c_tools import assert_clean, require
from qsmith.compiler.backend.files import integer_module
from qsmith.compiler.backend.slots import Slots
from qsmith.compiler.ir.program import Op
from qsmith.run.devices import device_on

UNO = "atmega328p"


@qs.estimator(
    inputs={"x": qs.Signal(-4, 4, resolution=2**-12, shape=3)},
    state={"p": qs.State(np.ones(3), 1e-30, 1)},
    promise="scenarios",
    tolerance={"mix": 0.02},
    quick_step=False,
)
def shrinking(s, x):
    """Numbers with exponents that live across a branch and a loop, and within both."""
    shares = s.p / (1 + x * x) + 1e-25
    total = shares.sum()
    chosen = qs.when(x[0] > 0, lambda: shares * shares[::-1] / total, lambda: shares / 3)
    mean = qs.loop(2, lambda _, guess: 2 * guess * total / (guess + total), shares[0])
    s.p = shares * 0.5
    return {"mix": np.sqrt(chosen / total) + mean / total}


@cache
def built():
    build = shrinking.build(UNO)
    rows = arbitrary_rows(build, 48)
    return build, rows, interpreted(build, rows)


def results(module, on, rows):
    with device_on(module, on) as device:
        outputs, flags = device.run(rows)
    flat = ([int(n) for name in row.dtype.names for n in np.ravel(row[name])] for row in outputs)
    return [[*numbers, int(flag)] for numbers, flag in zip(flat, flags, strict=True)]


@pytest.mark.parametrize("on", ["host", "sim:uno"])
def test_numbers_in_slots_keep_their_bits(on):
    require("avr-gcc", "simavr")
    build, rows, expected = built()
    assert "SHRINKING_SLOTS(slots, " in build.module.source and "_at(" in build.module.source
    assert results(build.module, on, rows) == expected


def test_a_slot_that_is_given_away_too_soon_is_caught(monkeypatch):
    build, rows, expected = built()
    monkeypatch.setattr(Slots, "passed", lambda self, _: self._held.clear())
    module, _ = integer_module(build.spec, build.lowered, build.target)
    assert results(module, "host", rows) != expected


def test_it_draws_no_warning_however_it_is_built(tmp_path):
    assert_clean(built()[0].module.files, tmp_path)
    for flags in ("-mmcu=atmega328p -Os -flto -flto-partition=max", "-mmcu=atmega2560 -O0"):
        command = ["avr-gcc", *flags.split(), "-Wall", "-Wextra", "-fstack-usage", "shrinking.c"]
        command += ["-nostartfiles", "-Wl,--gc-sections,--entry=shrinking_step"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")


def test_a_narrow_exponent_is_saved_as_any_other():
    build, states = built()[0], {"p": np.array([1e-7, 0.3, 9e-25])}
    assert build.module.state_bytes == 3 * 6
    saved = shrinking.encode_state(states, UNO)
    np.testing.assert_allclose(shrinking.decode_state(saved, UNO)["p"], states["p"], rtol=1e-8)


def product_widths(tolerance):
    signal = qs.Signal(-1, 1, resolution=2**-29)

    @qs.estimator(inputs={"a": signal, "b": signal}, tolerance={"y": tolerance})
    def product(s, a, b):
        return {"y": a * b}

    nodes = product.build(UNO).lowered.program.nodes()
    (node,) = (node for node in nodes if node.op in (Op.MUL, Op.MUL_ROUND))
    return sorted(8 * arg.counts.bytes for arg in node.args)


def test_a_tighter_tolerance_buys_wider_factors():
    assert [product_widths(x) for x in (1e-3, 2e-6, 1e-8)] == [[16, 16], [24, 24], [32, 32]]
