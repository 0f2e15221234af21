"""Loops that are joined, unrolled or taken in pairs, and alike parts. None changes a bit."""

import dataclasses
import random

import numpy as np
import pytest
from ir_tools import COSTS, HERE, Window, assert_step, integer
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import firwin, lfilter

import qsmith as qs
from c_tools import assert_clean
from qsmith.compiler.ir.interpreter import Interpreter
from qsmith.compiler.ir.program import Kind, Op, Role, Variable
from qsmith.compiler.ir.text import program_text
from qsmith.compiler.ir.verifier import verified
from qsmith.compiler.lowering.costs import Costs
from qsmith.compiler.passes.batches import in_a_batch
from qsmith.compiler.passes.branch_results import with_states_set_in_arms
from qsmith.compiler.passes.delay_lines import with_shifts_in_passing
from qsmith.compiler.passes.loops import with_joined_loops, with_unrolled_loops
from qsmith.compiler.passes.rearranging import with_quicker_loops
from qsmith.targets import get_target


def taps(length, rng=random.Random(0)):  # noqa: B008
    digits = tuple(rng.randrange(10) for _ in range(length))
    return Variable("taps", Role.TABLE, Kind.INTEGER, HERE, length, initial=digits, lo=0, hi=9)


def fir(length, by=1):
    b = Window(length)
    b.shift(by)
    return b.giving(b.total(taps(length)))


def test_a_line_moves_in_the_loop_that_reads_it():
    assert_step(
        with_shifts_in_passing(fir(8), False, {}),
        """
        store local.total, 0
        store local.newer, %1
        for %2 < 8
          %3: ufixed4[0, 9] = load state.w, %2
          %4: ufixed4[0, 9] = load local.newer
          store state.w, %4, %2
          store local.newer, %3
          %5: ufixed10[0, 648] = load local.total
          %6: ufixed4[0, 9] = load table.taps, %2
          %7: ufixed7[0, 81] = mul %6, %4
          %8: ufixed10[0, 729] = sum 1*%5 + 1*%7
          store local.total, %8
        %9: ufixed10[0, 648] = load local.total
        store output.y, %9
        """,
    )


def test_a_short_loop_is_unrolled_and_what_is_left_over_follows_it():
    b = Window(5)
    assert_step(
        with_unrolled_loops(b.giving(b.total()), COSTS, {}),
        """
        store local.total, 0
        for %2 < 2
          %3: ufixed2[0, 2] = sum 2*%2
          %4: ufixed6[0, 45] = load local.total
          %5: ufixed4[0, 9] = load state.w, %3
          %6: ufixed6[0, 54] = sum 1*%4 + 1*%5
          %7: ufixed2[1, 3] = sum 2*%2 + 1
          %8: ufixed4[0, 9] = load state.w, %7
          %9: ufixed6[0, 54] = sum 1*%6 + 1*%8
          store local.total, %9
        %10: ufixed6[0, 45] = load local.total
        %11: ufixed4[0, 9] = load state.w, 4
        %12: ufixed6[0, 54] = sum 1*%10 + 1*%11
        store local.total, %12
        %13: ufixed6[0, 45] = load local.total
        store output.y, %13
        """,
    )


def test_products_are_taken_in_pairs_from_the_far_end():
    assert_step(
        with_shifts_in_passing(fir(6), True, {}),
        """
        store local.total, 0
        %2: ufixed9[0, 486] = load local.total
        store local.in_pairs, %2
        for %3 < 2
          %4: ufixed3[2, 4] = sum -2*%3 + 4
          %5: ufixed2[1, 3] = sum -2*%3 + 3
          %6: fixed32[-2147483648, 2147483647] = load table.taps, %4 value=2
          %7: fixed32[-2147483648, 2147483647] = load state.w, %5 value=2
          %8: fixed32[-2147483648, 2147483647] = load local.in_pairs
          %9: fixed32[-2147483648, 2147483647] = pair_dot %8, %6, %7
          store local.in_pairs, %9
          store state.w, %7, %4 value=2
        %10: ufixed4[0, 9] = load state.w, 0
        store state.w, %10, 1
        store state.w, %1, 0
        %11: fixed32[-2147483648, 2147483647] = load table.taps, 0 value=2
        %12: fixed32[-2147483648, 2147483647] = load state.w, 0 value=2
        %13: fixed32[-2147483648, 2147483647] = load local.in_pairs
        %14: fixed32[-2147483648, 2147483647] = pair_dot %13, %11, %12
        store local.in_pairs, %14
        %15: fixed32[-2147483648, 2147483647] = load local.in_pairs
        %16: ufixed9[0, 486] = sum 1*%15
        store local.total, %16
        %17: ufixed9[0, 486] = load local.total
        store output.y, %17
        """,
    )


def two_loops(lag):
    b = Window(8)
    other = integer("v", Role.STATE, 9, 9)
    with b.loop(8) as i:
        b.store(other, b.load(b.line, i), i)
    with b.loop(8) as i:
        b.store(b.line, b.load(other, b.sum([(1, i)], lag)), i)
    return b.giving(b.x)


def test_loops_are_joined_unless_a_pass_needs_a_later_one():
    assert_step(
        with_joined_loops(two_loops(0), {}),
        """
        for %2 < 8
          %3: ufixed4[0, 9] = load state.w, %2
          store state.v, %3, %2
          %4: ufixed4[0, 9] = load state.v, %2
          store state.w, %4, %2
        store output.y, %1
        """,
    )
    assert program_text(with_joined_loops(two_loops(1), {})) == program_text(two_loops(1))


def held_or_set(is_read_late=False):
    b = Window()
    state, result = integer("held", Role.STATE, 9), integer("result", Role.LOCAL, 9)
    old = b.load(state)
    is_small = b.apply(Op.LESS, b.x, b.constant(5))
    b.branch(is_small, lambda: b.store(result, old), lambda: b.store(result, b.x))
    late = b.load(state) if is_read_late else b.load(result)
    b.store(state, b.load(result))
    return b.giving(late)


def test_an_arm_sets_a_state_itself_unless_its_old_value_is_read_later():
    assert_step(
        with_states_set_in_arms(held_or_set(), {}),
        """
        %2: ufixed4[0, 9] = load state.held
        %3: bool = less %1, 5
        if %3
        else
          store state.held, %1
        %4: ufixed4[0, 9] = load state.held
        store output.y, %4
        """,
    )
    late = held_or_set(is_read_late=True)
    assert program_text(with_states_set_in_arms(late, {})) == program_text(late)


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m4"])
@pytest.mark.parametrize("length", [4, 5, 6, 7, 16, 25, 31, 64])
@pytest.mark.parametrize("by", [1, -1])
def test_a_line_of_any_length_gives_the_same_results(target, length, by):
    plain, rng = fir(length, by), random.Random(length)
    quick = verified(
        with_quicker_loops(plain, Costs(get_target(target)), {}), "it", is_integer=True
    )
    ours, theirs = Interpreter(quick), Interpreter(plain)
    for given in ({plain.ports[0]: [rng.randrange(12)]} for _ in range(2 * length)):
        assert ours.step(given) == theirs.step(given)
        kept = plain.variables(Role.OUTPUT, Role.STATE)
        assert [ours.memory[v] for v in kept] == [theirs.memory[v] for v in kept]


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m4"])
@pytest.mark.parametrize("length", [9, 10, 11, 25, 32])
@pytest.mark.parametrize("by", [1, -1])
def test_a_batch_gives_the_results_of_its_steps(target, length, by):
    plain, rng = fir(length, by), random.Random(length)
    batch, (x, y) = in_a_batch(plain, Costs(get_target(target)), {}), plain.ports
    ours, theirs = Interpreter(verified(batch.program, "it", is_integer=True)), Interpreter(plain)
    for _ in range(length):
        given, flags = {own[x]: [rng.randrange(11)] for own in batch.ports}, 0
        raised = ours.step(given)
        for own in batch.ports:
            flags |= theirs.step({x: given[own[x]]})
            assert ours.memory[own[y]] == theirs.memory[y]
        assert raised == flags


def test_steps_are_not_batched_if_a_result_goes_back_into_the_line():
    b, last = Window(16), integer("last", Role.STATE, 9)
    b.x = b.apply(Op.MAX, b.x, b.load(last))
    b.shift()
    total = b.total(taps(16))
    b.store(last, b.low_bits(total, 3))
    assert in_a_batch(b.giving(total), COSTS, {}) is None


def test_a_line_that_is_read_in_pairs_is_no_ring():
    b = Window(32)
    b.shift()
    first = b.load(b.line, b.constant(3))  # so the line cannot move in passing
    plain = b.giving(b.apply(Op.MAX, b.total(taps(32)), first))
    quick = verified(with_quicker_loops(plain, Costs(get_target("cortex-m4")), {}), "it", True)
    assert Op.PAIR_DOT in {node.op for node in quick.nodes()}
    assert quick.variables(Role.STATE) == plain.variables(Role.STATE)


@pytest.mark.parametrize(("most", "dot"), [(2048, Op.PAIR_DOT), (32768, Op.PAIR_DOT64)])
def test_a_fir_filter_on_a_cortex_m4_multiplies_pairs_and_agrees_with_scipy(most, dot, tmp_path):
    weights, x = firwin(37, 0.2), np.random.default_rng(0).integers(-most, most, 200) * 1.0
    signal = qs.Signal(-most, most - 1, resolution=1)
    smooth = qs.Filter(signal, taps=weights, tolerance={"y": most / 2048})
    assert dot in {node.op for node in smooth.build("cortex-m4").lowered.shipped.nodes()}
    on_core = smooth.run({"x": x}, "cortex-m4", target="cortex-m4")["y"]
    assert_allclose(on_core, lfilter(weights, 1, x), rtol=0, atol=most / 2048)
    assert_array_equal(on_core, smooth.run({"x": x}, "host", target="cortex-m4")["y"])
    assert_clean(smooth.files("cortex-m4"), tmp_path)


@pytest.fixture(scope="module")
def axes():
    """Three variances that are alike, and a fourth that is not."""
    noise = np.array([1e-3, 1e-3, 2e-3, 1e-3])

    @qs.estimator(
        inputs={"z": qs.Signal(-10, 10, resolution=0.01, shape=4, optional=True)},
        state={"x": qs.State(np.zeros(4), -10, 10), "p": qs.State(np.full(4, 4.0), 0, 100)},
        tolerance={"x": 1e-3},
    )
    def axes(s, z):
        def update(i):
            gain = s.p[i] / (s.p[i] + 0.25)
            s.x[i], s.p[i] = s.x[i] + gain * (z[i] - s.x[i]), s.p[i] * (1 - gain) / (1 + s.p[i])

        s.p = np.minimum(s.p + noise, 100)
        for i in range(4):
            qs.when(qs.present(z[i]), lambda i=i: update(i))
        return {"x": s.x}

    return axes


def test_alike_parts_share_a_loop_and_give_the_same_bits_equal_or_not(axes, tmp_path):
    lowered, rng = dataclasses.replace(axes.build().lowered, settled={}), np.random.default_rng(0)
    assert [node.hi + 1 for node in lowered.shipped.nodes() if node.op is Op.FOR] == [3]
    plain, joined = Interpreter(lowered.program), Interpreter(lowered.shipped)
    counts, valid = lowered.program.variables(Role.INPUT)
    for step in range(60):
        there = rng.random(4) < 0.7 if step > 20 else np.full(4, step % 3 > 0)
        given = {counts: rng.integers(-1100, 1100, 4).tolist(), valid: there.tolist()}
        assert plain.step(given) == joined.step(given)
        kept = lowered.program.variables(Role.OUTPUT, Role.STATE)
        assert [plain.memory[v] for v in kept] == [joined.memory[v] for v in kept]
    assert_clean(axes.files(), tmp_path)
