"""Ring buffers, running sums, and work that moves into a branch. None changes a bit."""

import numpy as np
import pytest
from ir_tools import COSTS, Window, assert_step
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import firwin, lfilter

import qsmith as qs
from c_tools import SANITIZE, assert_clean, run_program
from qsmith.compiler.ir.entry_points import REFRESH
from qsmith.compiler.ir.interpreter import Interpreter
from qsmith.compiler.ir.program import Op, Program, Role
from qsmith.compiler.passes.ring_buffers import with_rings, with_running_sums
from qsmith.compiler.passes.sinking import with_work_in_branches
from qsmith.logs import load_dataset
from qsmith.run.host.probe import run_resumed


def step_of(program):
    return Program(program.body, program.ports)


def test_a_shift_and_a_sum_become_a_ring_and_a_running_sum():
    b = Window()
    b.shift()
    assert_step(
        step_of(with_rings(with_running_sums(b.giving(b.total()), {}), {})),
        """
        %2: ufixed5[0, 31] = load state.w.head
        %3: ufixed6[31, 62] = sum 1*%2 + 31
        %4: ufixed5[0, 31] = low_bits %3 value=5
        %5: ufixed4[0, 9] = load state.w, %4
        %6: ufixed5[0, 31] = load state.w.head
        %7: ufixed6[31, 62] = sum 1*%6 + 31
        %8: ufixed5[0, 31] = low_bits %7 value=5
        store state.w.head, %8
        %9: ufixed5[0, 31] = load state.w.head
        store state.w, %1, %9
        %10: ufixed9[0, 288] = load state.w.sum
        %11: ufixed9[0, 288] = sum 1*%10 + 1*%1 + -1*%5
        store state.w.sum, %11
        %12: ufixed9[0, 288] = load state.w.sum
        store local.total, %12
        %13: ufixed9[0, 288] = load local.total
        store output.y, %13
        """,
    )


def test_a_line_that_is_read_often_and_written_elsewhere_is_left_alone():
    b = Window(30)
    b.shift()
    b.store(b.line, b.constant(1), b.x)
    program = b.giving(b.sum([(1, b.total()), (-1, b.total())]))
    assert with_rings(with_running_sums(program, {}), {}) is program


def test_a_loop_moves_into_the_arm_that_uses_it():
    b = Window()
    chosen = b.apply(Op.SELECT, b.apply(Op.LESS, b.x, b.constant(1)), b.total(), b.x)
    assert_step(
        with_work_in_branches(b.giving(chosen), COSTS.of, {}),
        """
        %2: bool = less %1, 1
        if %2
          store local.total, 0
          for %3 < 32
            %4: ufixed9[0, 288] = load local.total
            %5: ufixed4[0, 9] = load state.w, %3
            %6: ufixed9[0, 297] = sum 1*%4 + 1*%5
            store local.total, %6
          %7: ufixed9[0, 288] = load local.total
          store local., %7
        else
          store local., %1
        %8: ufixed9[0, 288] = load local.
        store output.y, %8
        """,
    )


def test_a_loop_does_not_move_past_a_change_to_what_it_reads():
    b = Window()
    total = b.total()
    b.shift()
    chosen = b.apply(Op.SELECT, b.apply(Op.LESS, b.x, b.constant(1)), total, b.x)
    moved = with_work_in_branches(b.giving(chosen), COSTS.of, {})
    assert Op.IF not in [node.op for node in moved.nodes()]


ADC = qs.Signal(-2048, 2047, resolution=1)
X = np.random.default_rng(0).integers(-2048, 2048, 700) * 1.0
TAPS = firwin(64, 0.1)


def fill(s, level):
    s.up = level * np.ones(50)


@qs.estimator(
    inputs={"x": qs.Signal(-2048, 2047, resolution=1, optional=True)},
    state={
        "up": np.arange(50.0),
        "down": np.zeros(64),
        "rows": np.zeros((30, 2)),
        "n": 0,
        "y": 0.0,
    },
    tolerance=dict.fromkeys(["energy", "older", "columns", "tap", "y"], 0.5),
    start=qs.Start(fill, level=ADC),
)
def windows(s, x):
    s.up = np.where(qs.present(x), np.append(x, s.up[:-1]), s.up)
    s.down = np.roll(s.down, -1)
    s.down[-1] = x
    s.rows = np.vstack([[x, 2 * x], s.rows[:-1]])
    s.n = (s.n + 1) % 8
    s.y = np.where(s.n == 0, TAPS @ s.down, s.y)
    return {
        "energy": (s.up**2).sum(),
        "older": s.down[:40].sum(),
        "columns": s.rows.sum(0),
        "tap": s.up[17],
        "y": s.y,
    }


GAPPY = np.where(np.arange(700) % 7 == 3, np.nan, X)


def expected(x, first):
    kept = np.concatenate([first[::-1], x[~np.isnan(x)]])
    newest, filled = 49 + np.cumsum(~np.isnan(x)), np.nan_to_num(x)
    filtered = np.append(0, lfilter(TAPS[::-1], 1, filled)[7::8])
    return {
        "energy": np.convolve(kept**2, np.ones(50))[newest],
        "older": lfilter(np.arange(64) >= 24, 1.0, filled),
        "columns": np.outer(lfilter(np.ones(30), 1, filled), [1, 2]),
        "tap": kept[newest - 17],
        "y": filtered[(np.arange(len(x)) + 1) // 8],
    }


@pytest.mark.parametrize("on", ["host", "cortex-m0"])
def test_windows_however_they_are_written(on):
    for start, first in ((None, np.arange(50.0)), ({"level": -7}, np.full(50, -7.0))):
        result = windows.run({"x": GAPPY}, on, start=start)
        for name, wanted in expected(GAPPY, first).items():
            assert_allclose(result[name], wanted, rtol=0, atol=0.5 * (name == "y"), err_msg=name)


def test_the_rearranged_step_has_one_loop_and_the_same_bits():
    lowered = windows.build().lowered
    assert [node.op for node in lowered.shipped.nodes()].count(Op.FOR) == 1
    assert Op.FOR not in [node.op for node in lowered.shipped.body]
    plain, quick = Interpreter(lowered.program), Interpreter(lowered.shipped)
    refresh = Interpreter(lowered.shipped.entries[REFRESH])
    refresh.step({})
    quick.memory |= {v: cells for v, cells in refresh.memory.items() if v.is_cached}
    count, valid = lowered.program.variables(Role.INPUT)
    for x in np.random.default_rng(1).integers(-3000, 3000, 150).tolist():
        given = {count: [x], valid: [x % 5 > 0]}
        assert plain.step(given) == quick.step(given)
        assert all(plain.memory[v] == quick.memory[v] for v in lowered.program.ports)


def test_a_saved_ring_starts_at_its_first_element(tmp_path):
    files = windows.files(save_state=True)
    assert_clean(files, tmp_path)
    main = r"""
    #include <stdio.h>
    #include <string.h>
    #include "windows.h"
    int main(void) {
        windows_state s, loaded;
        windows_output out, same;
        uint8_t saved[WINDOWS_SAVED_BYTES];
        memset(&loaded, 0x5A, sizeof loaded);
        windows_init(&s);
        for (int16_t i = 0; i < 300; i++) {
            const windows_input in = {i, true};
            if (i == 77 && !(windows_save(&s, saved, sizeof saved)
                             && windows_load(&loaded, saved, sizeof saved))) return 1;
            windows_step(&s, &in, &out);
            if (i < 77) continue;
            windows_step(&loaded, &in, &same);
            if (out.energy != same.energy || out.y != same.y || out.older != same.older) return 2;
        }
        for (size_t i = 0; i < sizeof saved; i++) printf("%02x", saved[i]);
    }
    """
    saved = bytes.fromhex(run_program(files, main, tmp_path, SANITIZE))
    states = windows.decode_state(saved)
    assert_array_equal(states["up"], np.arange(76, 26, -1))
    assert_array_equal(states["down"], np.arange(13, 77))
    later = load_dataset({"x": X[:90]}, windows.inputs)
    whole = windows.run({"x": np.append(np.arange(77), X[:90])})
    assert_array_equal(run_resumed(windows.build(), later, saved)["energy"], whole["energy"][77:])
