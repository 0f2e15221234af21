"""--float, --block and --optimize size."""

import dataclasses

import numpy as np
import pytest
from c_specimens import mixed, stateless, tracker, units, wide
from scipy.signal import butter, firwin

import qsmith as qs
from c_tools import SANITIZE, assert_clean, run_program
from qsmith.compiler.backend.compact import with_shared_kernels
from qsmith.compiler.backend.module import struct_dtype
from qsmith.cost.summary import recordings, usual_scenarios
from qsmith.errors import SpecError, ToleranceError
from qsmith.run.emulator.device import EmulatedDevice
from qsmith.run.emulator.image import build_image
from qsmith.run.host.device import HostDevice
from qsmith.targets import TARGETS

# Some counts are out of range, so there are flags to gather.
BLOCKS = """
#include <stdio.h>
#include <string.h>
#include "NAME.h"

int main(void)
{
    static NAME_input in[60];
    static NAME_output stepped[60], blocked[60];
    static NAME_state a, b;
    NAME_flags each = 0, all = 0;

    NAME_init(&a);
    NAME_init(&b);
    for (int i = 0; i < 60; i++) {
        FILL;
        each |= NAME_step(&a, in + i, stepped + i);
    }
    all |= NAME_block(&b, in, blocked, 25);
    all |= NAME_block(&b, NULL, NULL, 0);
    all |= NAME_block(&b, in + 25, blocked + 25, 35);
    printf("%d %d %d", each == all, !memcmp(stepped, blocked, sizeof stepped), all & 1);
}
"""
FILLS = {
    "tracker": "in[i].y = (int16_t)(i == 7 ? 9000 : i * i); in[i].y_valid = i % 5",
    "mixed": "in[i].k = 99; memset(in[i].v_valid, 1, 3); in[i].v[0] = in[i].v[2] = i % 19",
}


@pytest.mark.parametrize(("estimator", "in_registers"), [(tracker, True), (mixed, False)])
def test_a_block_gives_the_bits_and_flags_of_its_steps(estimator, in_registers, tmp_path):
    name, files = estimator.name, estimator.files(block=True, save_state=True)
    main = BLOCKS.replace("NAME", name).replace("FILL", FILLS[name])
    assert run_program(files, main, tmp_path, SANITIZE) == "1 1 1"
    assert ("local = *s" in files[f"{name}.c"]) == in_registers
    assert files[f"{name}.h"].count("stddef.h") == 1
    if in_registers:
        forgetful = files | {f"{name}.c": files[f"{name}.c"].replace("*s = local;", "")}
        assert run_program(forgetful, main, tmp_path) == "1 0 1"


@qs.estimator(
    inputs={"x": qs.Signal(-2048, 2047, resolution=1)},
    state={"mean": 0.0, "line": np.zeros(29), "level": 0.0},
    tolerance={"y": 16, "level": 16},
)
def chain(s, x):
    s.mean += (x - s.mean) / 16
    s.line = np.append(s.line[1:], x - s.mean)
    y = firwin(29, 0.3) * np.linspace(0, 2, 29) @ s.line
    s.level += (abs(y) - s.level) / 8
    return {"y": y, "level": s.level}


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m4"])
def test_a_block_takes_a_line_through_several_steps_at_once(target, tmp_path):
    files = chain.files(target, block=True)
    fill = "in[i].x = (int16_t)(i == 6 ? 9000 : i * i * 37 % 4001 - 2000)"
    main = BLOCKS.replace("NAME", "chain").replace("FILL", fill)
    assert run_program(files, main, tmp_path, SANITIZE) == "1 1 1"
    assert_clean(files, tmp_path)
    muddled = files | {"chain.c": files["chain.c"].replace("in[2].x", "in[1].x")}
    assert run_program(muddled, main, tmp_path) == "0 0 0"
    assert "chain_batch" not in chain.files(target, block=True, optimize="size")["chain.c"]


@qs.estimator(inputs={"x": qs.Signal(-100, 100, resolution=0.01, shape=8)}, tolerance={"y": 0.01})
def gains(s, x):
    return {"y": x * np.linspace(0.31, 0.97, 8)}


def test_optimising_for_size_saves_flash_and_keeps_the_bits():
    build, core = gains.build(), TARGETS["cortex-m0"]
    small = with_shared_kernels(build.module)
    assert small.files == gains.files(optimize="size")
    assert (
        build_image(small, core).module_flash < 0.9 * build_image(build.module, core).module_flash
    )
    rows = recordings(gains.spec, build.interface, usual_scenarios(gains.spec))[0]
    rows["x"][::7] *= 3
    ours, theirs = EmulatedDevice(small, core).run(rows), HostDevice(build.module).run(rows)
    assert [part.tobytes() for part in ours] == [part.tobytes() for part in theirs]
    assert ours[1].any()


def test_a_short_step_clamps_apart_and_gives_the_same_bits_in_less_flash(tmp_path):
    signal = qs.Signal(-3000, 4095, resolution=1)
    lag = qs.Filter(signal, sos=butter(6, 0.3, output="sos"), tolerance={"y": 8}, name="lag")
    fast = lag.build().module
    small = with_shared_kernels(fast)
    assert "lag_within" in fast.source and "lag_within" not in small.source
    rows = np.zeros(9, struct_dtype(fast.inputs))
    rows["x"] = [-3001, -3000, -2999, 0, 4094, 4095, 4096, 32767, -32768]
    outputs, flags = HostDevice(fast).run(rows)
    assert (flags != 0).tolist() == [True, *[False] * 5, *[True] * 3]
    assert outputs.tobytes() == HostDevice(small).run(rows)[0].tobytes()
    rows["x"] = rows["x"].clip(-3000, 4095)
    assert outputs.tobytes() == HostDevice(fast).run(rows)[0].tobytes()
    assert_clean(small.files, tmp_path)


@pytest.mark.parametrize(("order", "is_apart"), [(1, False), (6, True), (12, False)])
def test_only_a_short_step_that_lacks_registers_is_held_twice(order, is_apart):
    signal = qs.Signal(-3000, 4095, resolution=1)
    lag = qs.Filter(signal, sos=butter(order, 0.3, output="sos"), tolerance={"y": 8}, name="lag")
    assert ("lag_unusual" in lag.build().module.source) == is_apart


def test_every_option_compiles_cleanly(tmp_path):
    files = gains.files(optimize="size", block=True) | stateless.files(block=True)
    assert_clean(files | mixed.files(float32=True, block=True), tmp_path)


def test_the_float_twin_takes_and_gives_physical_units(tmp_path):
    main = """
        #include <stdio.h>
        #include "units.h"
        int main(void)
        {
            units_state s;
            units_input in = {.t = 21.5f, .z = {UNITS_IN_Z_MAX_0 + 1, -0.25f}};
            units_output out;
            units_init(&s);
            const units_flags flags = units_step(&s, &in, &out);
            printf("%d %g %g %g %g ", flags, out.y, out.z[0], out.z[1], out.kelvin);
            printf("%s %s", UNITS_IN_Z_UNIT_1, UNITS_OUT_KELVIN_UNIT);
        }
    """
    files = units.files(float32=True)
    assert run_program(files, main, tmp_path) == "1 6.45 700 -0.175 294.65 g K"
    assert "qsmith generate c_specimens.py:units --float" in files["units.h"]
    assert "tolerance 0.001; error measured up to" in files["units.h"]
    assert "In float32" not in files["units.h"] and "SCALE" not in files["units.h"]


def test_float32_is_refused_where_it_misses_a_tolerance():
    @qs.estimator(inputs={"x": qs.Signal(0, 1e4, resolution=1)}, tolerance={"y": 1e-3})
    def far(s, x):
        return {"y": x / 3 + 1e6}

    with pytest.raises(ToleranceError, match=r"options.py:\d+: In float32, y of `far` misses"):
        far.files(float32=True)
    looser = dataclasses.replace(far.spec, tolerance={"y": qs.Tolerance(0.1)})
    assert far.files() and qs.Estimator(looser).files(float32=True)


def test_a_tie_is_no_reason_to_refuse_float32():
    x = qs.Signal(0, 1, resolution=0.01)
    every = {"a": np.arange(101) / 100, "b": np.arange(101) / 100}

    @qs.estimator(inputs={"a": x, "b": x}, tolerance={"y": 0.01}, scenarios=every)
    def tied(s, a, b):
        return {"y": np.where(np.sqrt(a) * np.sqrt(a) > b, 1.0, 0.0)}

    assert "comes from a tie" in tied.files(float32=True)["tied.h"]


def test_float32_is_refused_for_a_timer_whose_ticks_it_cannot_hold():
    @qs.estimator(inputs={"now": qs.Timer(0.01)})
    def stamp(s, now):
        return {"y": now}

    with pytest.raises(SpecError, match="low bits of the Timer `now`"):
        stamp.files(float32=True)


def test_an_input_with_more_bits_than_float32_is_reported(caplog):
    looser = dataclasses.replace(wide.spec, tolerance={"y": qs.Tolerance(1e6)})
    assert "loses resolution" in qs.Estimator(looser).files(float32=True)["wide.h"]
    assert "the input x of `wide` loses resolution" in caplog.text


def test_float32_is_refused_for_bounds():
    @qs.estimator(inputs={"x": qs.Signal(0, 1, resolution=0.01)})
    def third(s, x):
        return {"most": qs.upper(lambda x: x / 3, x)}

    with pytest.raises(SpecError, match=r"test_generate_options.py:\d+: .* outward"):
        third.files(float32=True)
