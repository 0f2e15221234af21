"""Estimated cycles and the bounded worst case, against code that can be counted by eye."""

import dataclasses

import pytest

from c_fixtures import CORES, assembly_module, c_module, require_compiler, rows
from qsmith.compiler.backend.unit import Line
from qsmith.cost.measure import measure_cost
from qsmith.cost.provoking import provoked
from qsmith.cost.sampling import sampled_cost
from qsmith.cost.worst_case import worst_case
from qsmith.targets import TARGETS

# If x is not 0, it multiplies in a leaf.
FORK = """
    push {r4, r5, lr}
    ldr r4, [r1]
    cmp r4, #0
    beq 1f
    bl leaf
    str r4, [r2]
    1: pop {r4, r5, pc}
    .type leaf,%function
    .thumb_func
    leaf: muls r4, r4
    bx lr
"""
# The inner loop runs for as long as x says, up to its count.
LOOPS = """
    volatile int32_t total = 0;
    for (int32_t i = 0; i < 30; i++) {
        for (int32_t j = 0; j < 50; j++) {
            if (total + j > in->x) { break; }
            total = total ^ j;
        }
    }
    out->y = total;
    return 0;
"""


def with_passes(module, passes):
    """`passes` has the count of each loop, by its test."""
    lines = [
        Line(text, passes=next((n for test, n in passes.items() if test in text), None))
        for text in module.source.splitlines()
    ]
    return dataclasses.replace(module, lines=lines)


def cost_of(module, core, x):
    require_compiler(core)
    return measure_cost(module, core, [rows(module, x=x)])


@pytest.mark.parametrize(
    ("core", "short", "long"),
    [
        ("cortex-m0", 4 + 2 + 1 + 3 + 7, 4 + 2 + 1 + 1 + 4 + 1 + 3 + 2 + 7),
        ("cortex-m0plus", 4 + 2 + 1 + 2 + 6, 4 + 2 + 1 + 1 + 3 + 1 + 2 + 2 + 6),
        ("cortex-m3", 4 + 2 + 1 + 3 + 6, 4 + 2 + 1 + 1 + 3 + 1 + 3 + 2 + 6),
    ],
)
def test_the_bound_covers_a_branch_that_the_data_never_took(core, short, long):
    module = assembly_module(core, FORK)
    idle, both = cost_of(module, core, [0]), cost_of(module, core, [0, 3])
    assert (idle.worst_instructions, idle.worst_estimated_cycles) == (5, short)
    assert (both.mean_estimated_cycles, both.worst_estimated_cycles) == ((short + long) / 2, long)
    bound = worst_case(module, TARGETS[core])
    slowest = long + 3 * (core == "cortex-m3")  # each of three refills may take a cycle more
    assert (bound.instructions, bound.estimated_cycles, bound.obstacle) == (9, slowest, "")


@pytest.mark.parametrize(
    ("core", "listing", "cycles"),
    [
        ("cortex-m3", "smlal r0, r3, r1, r2\nmla r0, r1, r2, r0\nldrd r0, r3, [sp, #-8]", 12),
        ("cortex-m4", "smlal r0, r3, r1, r2\nmla r0, r1, r2, r0\nsdiv r0, r1, r2", 14),
        ("cortex-m4", "vpush {d8, d9}\nvdiv.f32 s0, s0, s1\nvldr s0, [r1]\nvpop {d8, d9}", 26),
    ],
)
def test_slow_instructions_take_their_published_cycles(core, listing, cycles):
    module = assembly_module(core, f"{listing}\nbx lr")
    assert cost_of(module, core, [1]).worst_estimated_cycles == cycles + 3


def test_a_return_in_an_it_block_may_be_passed():
    module = assembly_module("cortex-m3", "cmp r0, r1\nit ne\nbxne lr\nnop\nnop\nbx lr")
    assert cost_of(module, "cortex-m3", [0]).worst_instructions == 3
    assert worst_case(module, TARGETS["cortex-m3"]).instructions == 6


@pytest.mark.parametrize("core", CORES)
def test_nested_loops_are_bounded_by_their_counts(core):
    module = with_passes(c_module(LOOPS), {"i < 30": 30, "j < 50": 50})
    early, full = (cost_of(module, core, [x]).worst_instructions for x in (-1, 1000))
    assert 20 * early < full <= worst_case(module, TARGETS[core]).instructions < 1.2 * full


@pytest.mark.parametrize(
    ("step", "obstacle"),
    [
        ("for (volatile int32_t n = in->x; n > 0; n--) {} return 0;", "a loop in demo_step"),
        ("return ((uint16_t (*)(void))in->x)() + 1;", "computed address"),
        ("if (in->x) { out->y = demo_step(s + 1, in + 1, out); } return 1;", "demo_step"),
    ],
)
@pytest.mark.parametrize("core", ["cortex-m0", "rv32imc"])
def test_what_has_no_bound_is_given_none(core, step, obstacle):
    require_compiler(core)
    bound = worst_case(c_module(step), TARGETS[core])
    assert (bound.instructions, bound.estimated_cycles) == (None, None)
    assert obstacle in bound.obstacle


# Each arm ends in its own copy of the loop's test.
COPIED = """
    for (int32_t i = 0; i < 40; i++) {
        int32_t y = *(volatile int32_t *)&in->x * i;
        if (__builtin_expect(y < -99999, 0)) { y = -99999; s->n |= 2; }
        else if (__builtin_expect(y > 99999, 0)) { y = 99999; s->n |= 2; }
        *(volatile int32_t *)&out->y = y;
    }
    return 0;
"""


@pytest.mark.parametrize("core", ["cortex-m0", "cortex-m3", "rv32imc"])
def test_a_loop_whose_test_was_copied_is_counted_once(core):
    module = with_passes(c_module(COPIED), {"i < 40": 40})
    worst = cost_of(module, core, [0, 10**6, -(10**6)]).worst_instructions
    assert worst <= worst_case(module, TARGETS[core]).instructions < 1.2 * worst


def test_a_search_provokes_a_step_that_needs_both_a_history_and_a_rare_input():
    step = """
        s->n = in->x > 100000 ? s->n + 1 : in->x == 0 ? s->n : 0;
        for (volatile int32_t i = s->n < 20 ? s->n : in->x ? 20 : 200; i > 0; i--) {}
        return 0;
    """
    module, core = c_module(step), "cortex-m0"
    usual = rows(module, x=range(1, 200))
    found = provoked(module, TARGETS[core], [usual], measure_cost(module, core, [usual]))
    worst = cost_of(module, core, [10**6] * 20 + [0])
    assert found.worst_instructions == worst.worst_instructions
    assert found.worst_estimated_cycles == worst.worst_estimated_cycles


def test_a_bound_that_a_step_exceeds_is_withdrawn():
    rewound = """
        for (int32_t i = 0; i < 40; i++) {
            if (s->n++ < in->x) { i = *(volatile int32_t *)&out->y; }
        }
        return 0;
    """
    module = with_passes(c_module(rewound), {"i < 40": 40})
    bound = worst_case(module, TARGETS["cortex-m0"])
    assert bound.checked_against(cost_of(module, "cortex-m0", [0])).instructions
    assert bound.checked_against(cost_of(module, "cortex-m0", [500])).instructions is None


def test_the_mean_is_of_the_whole_run_and_the_worst_sees_the_first_step():
    """Work that comes late, and only on every eighth step, escapes a prefix and a stride."""
    step = """
        const int32_t passes = s->n == 0 ? 500 : s->n > 4096 && s->n % 8 == 3 ? 100 : 0;
        for (volatile int32_t i = 0; i < passes; i++) {}
        s->n++;
        return 0;
    """
    module = c_module(step)
    whole = cost_of(module, "cortex-m0", [0] * 16384)
    sampled = sampled_cost(module, TARGETS["cortex-m0"], [rows(module, x=[0] * 16384)])
    assert sampled.steps < 16384
    assert sampled.cost.mean_instructions == pytest.approx(whole.mean_instructions, rel=0.06)
    assert sampled.cost.worst_instructions == whole.worst_instructions
