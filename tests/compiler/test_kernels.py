"""Every C kernel gives the bits that its definition in Python does, with no undefined behaviour."""

import dataclasses
import itertools
import math
import random
import re
import struct
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.peers.wrapper import wrapper
from c_tools import assert_clean, require, run_program
from qsmith.compiler.backend.kernels import KERNELS, TEMPLATE_MODULES, with_callees
from qsmith.compiler.backend.module import Member, struct_dtype
from qsmith.compiler.ir import arithmetic
from qsmith.compiler.ir.arithmetic import (
    INT32_MAX,
    MOST_FACTOR,
    WORD,
    ZERO,
    Care,
    normalised,
)
from qsmith.compiler.ir.long_numbers import MOST, decoded, encoded
from qsmith.compiler.ir.operations.fixed import splits
from qsmith.compiler.ir.operations.scaled import shift_of_times
from qsmith.compiler.ir.program import Kind, Node, Op
from qsmith.compiler.ir.types import INT32, IntegerType
from qsmith.compiler.lowering.costs import Costs
from qsmith.run.devices import device_on
from qsmith.targets import EMULATED_CORES, get_target
from qsmith.targets.avr_products import PRODUCTS
from qsmith.templating import render

CASES = 1500
_FLAGS = "uint_fast16_t flags = 0;"
_TYPES = """#include <stdbool.h>\n#include <stdint.h>
    typedef uint16_t k_flags;
#define K_INLINE static inline __attribute__((always_inline))
#define K_SHARED static"""
_PACKED = "typedef uint64_t k_scaled;\n#define K_IN(x) (x)\n#define K_OUT(x) (x)\n"
# Where an exponent is narrow, any that is far below the others will do for zero.
_NARROW = """typedef struct { int32_t mantissa; int16_t exponent; } k_scaled;
static __attribute__((noinline, unused)) k_scaled K_IN(int64_t x) {
    const k_scaled a = {(int32_t)x, (int16_t)((int32_t)x ? x >> 32 : -16384)}; return a; }
static __attribute__((noinline, unused)) int64_t K_OUT(k_scaled a) {
    const bool is_zero = !a.mantissa && a.exponent < -12000;
    return (is_zero ? -1048576 : a.exponent) * 0x100000000LL + (uint32_t)a.mantissa; }
"""


def integer(rng, most):
    """Of any length, and often at an edge."""
    size = min(most, 1 << rng.randint(0, most.bit_length()))
    edge = size - rng.choice([0, 0, 1, 2])
    return rng.choice([-1, 1]) * (abs(edge) if rng.random() < 0.4 else rng.randint(0, size))


def scaled(rng):
    return normalised(
        integer(rng, INT32_MAX), rng.choice([0, 30, rng.randint(-40, 70), -210, -540, 520])
    )


def exactly(number):
    return Node(Op.CONST, Kind.INTEGER, value=number, lo=number, hi=number)


def split_product(rng):
    while True:
        a, b, shift = integer(rng, WORD), integer(rng, 1 << 24), rng.randint(1, 45)
        if splits(exactly(a), exactly(b), shift):
            return shift, a, b


def factor(rng):
    return rng.choice([-(2**31), MOST_FACTOR, *[integer(rng, MOST_FACTOR)] * 10])


def short_product(rng):
    while not splits(exactly(a := integer(rng, INT32_MAX)), exactly(b := integer(rng, 2**15)), 32):
        pass
    return 0, a, b


def narrowing(rng):
    shift = rng.randint(1, 50)
    return shift, integer(rng, min(WORD << shift, 2**62))


def long_product(rng):
    a, b = factor(rng), factor(rng)
    return rng.randint(max(1, abs(a * b).bit_length() - 30), 62), a, b


def fitting_product(rng):
    a = integer(rng, 2**62)
    return 0, *rng.sample([a, integer(rng, 2**62 // (abs(a) or 1))], 2)


def division(most):
    return lambda rng: (0, integer(rng, most), abs(integer(rng, most)) or 1)


def inverse(care):
    def case(rng):
        x = abs(integer(rng, WORD)) or 1
        return care, x, rng.randint(0, min(31, x.bit_length())) - x.bit_length()

    return case


def plain(count, most):
    return lambda rng: (0, *(integer(rng, most) for _ in range(count)))


def with_exponents(count):
    return lambda rng: (0, *(scaled(rng) for _ in range(count)))


def with_slack(count, care=Care.FULL):
    """As products leave them: with a mantissa that is a few bits short."""

    def loose(rng):
        mantissa, exponent = scaled(rng)
        return mantissa >> rng.randint(0, 7), exponent

    return lambda rng: (care, *(loose(rng) for _ in range(count)))


def near_product(care):
    def case(rng):
        exponent = -rng.choice([1, 31, rng.randint(1, 31)]) - shift_of_times(care)
        x = integer(rng, 65535) if care == Care.SHORT else factor(rng)
        return care, integer(rng, 2**30 - 1), (with_slack(1)(rng)[1][0], exponent), x

    return case


def nearby(rng):
    b, reach = scaled(rng), abs(integer(rng, 2**20))
    near = b[0] + integer(rng, reach + 1), b[1] + (rng.random() < 0.2)
    return 0, rng.choice([near, near, scaled(rng)]), b, reach


def long(rng):
    """Often with few bits, so that results tie, and often near the largest or the smallest."""
    exponent = rng.choice([0, rng.randint(-60, 70), rng.randint(-520, 520), -510, 512, -255, 256])
    return encoded(math.ldexp(math.frexp(integer(rng, 2**53))[0], exponent + rng.randint(0, 1)))


def longs(count):
    return lambda rng: (0, *(long(rng) for _ in range(count)))


def long_terms(rng):
    """Half of them are within 60 octaves of each other, and many of those nearly cancel."""
    a = long(rng)
    apart = integer(rng, 2**54) + (rng.choice([0, rng.randint(-60, 60)]) << 52)
    near = max(-MOST, min(MOST, rng.choice([-a, -a, a]) + apart))
    return 0, a, rng.choice([long(rng), near * (abs(near) >= 2**52)])


def long_and_scaled(rng):
    """Mostly a change that is small enough for the quick ways, and often one that ties."""
    a, (mantissa, exponent) = long(rng), with_slack(1)(rng)[1]
    near = math.frexp(decoded(a))[1] - rng.randint(-2, 58)
    return 0, a, (mantissa, rng.choice([exponent, near, near, near]) if mantissa else exponent)


def on_machine_integers(op, dtype):
    bound = dataclasses.replace(
        op,
        value=lambda _, *args: op.value(dtype, *args),
        interval=lambda _, *spans: op.bounds(list(map(dtype.narrowed, spans)), dtype),
    )

    def number(rng):
        return dtype.wrapped(rng.choice([integer(rng, 2**dtype.bits)] * 6 + [-1, dtype.span[0]]))

    return bound, lambda rng: (0, number(rng), number(rng))


# Each kernel's operation, and a source of its own number and its arguments.
TESTED = {
    "round": (Op.ROUND, lambda rng: (rng.randint(1, 31), integer(rng, INT32_MAX))),
    "round64": (Op.ROUND, lambda rng: (rng.randint(1, 63), integer(rng, 2**62))),
    "round_small": (Op.ROUND, lambda rng: (rng.randint(1, 30), integer(rng, 2**30))),
    "round_small64": (Op.ROUND, lambda rng: (rng.randint(1, 61), integer(rng, 2**62))),
    "round_narrow": (Op.ROUND, narrowing),
    "mul_wide_short": (Op.MUL, short_product),
    "low_bits64": (Op.LOW_BITS, lambda rng: (rng.randint(33, 62), integer(rng, 2**62))),
    "signed_bits64": (Op.SIGNED_BITS, lambda rng: (rng.randint(33, 62), integer(rng, 2**62))),
    "scaled_inverse_root": (Op.SCALED_INVERSE_ROOT, with_exponents(1)),
    "scaled_sqrt_fine": (Op.SCALED_SQRT, lambda rng: (Care.FINE, scaled(rng))),
    "long_add_scaled": (Op.LONG_ADD_SCALED, long_and_scaled),
    "pair_dot": (Op.PAIR_DOT, plain(3, INT32_MAX)),
    "pair_dot64": (
        Op.PAIR_DOT64,
        lambda rng: (0, integer(rng, 2**62), *plain(2, INT32_MAX)(rng)[1:]),
    ),
    "mul": (Op.MUL_ROUND, split_product),
    "mul_long": (Op.MUL_ROUND, long_product),
    "mul_saturated": (Op.MUL_SATURATED, lambda rng: (rng.randint(1, 31), *plain(2, WORD)(rng)[1:])),
    "scaled_limit": (
        Op.SCALED_LIMIT,
        lambda rng: (*with_slack(1)(rng), rng.choice([ZERO, scaled(rng)]), scaled(rng)),
    ),
    "scaled_times_short": (
        Op.SCALED_TIMES_SHORT,
        lambda rng: (0, scaled(rng), integer(rng, 65535)),
    ),
    "low_bits": (Op.LOW_BITS, lambda rng: (rng.randint(1, 31), integer(rng, 2**40))),
    "signed_bits": (Op.SIGNED_BITS, lambda rng: (rng.randint(1, 32), integer(rng, 2**40))),
    "quotient": (Op.QUOTIENT, lambda rng: (rng.randint(1, 60), abs(integer(rng, WORD)) or 1)),
    "root": (Op.ROOT, lambda rng: (0, abs(integer(rng, 2**32 - 1)))),
    "root64": (Op.ROOT, lambda rng: (0, abs(integer(rng, 2**61)))),
    "mul_wide": (Op.MUL, plain(2, INT32_MAX)),
    "mul64": (Op.MUL, fitting_product),
    "divide": (Op.DIVIDE, division(INT32_MAX)),
    "divide64": (Op.DIVIDE, division(2**62)),
    "mul_high": (Op.MUL_HIGH, lambda rng: (0, factor(rng), factor(rng))),
    **{
        op.name.lower() + width: (op, plain(count, most))
        for op, count in ((Op.ABS, 1), (Op.MIN, 2), (Op.MAX, 2), (Op.LIMIT, 3))
        for width, most in (("16", 2**15 - 1), ("", INT32_MAX), ("64", 2**62))
    },
    "to_scaled": (Op.TO_SCALED, plain(1, INT32_MAX)),
    "scaled_times": (Op.SCALED_TIMES, lambda rng: (0, scaled(rng), factor(rng))),
    "scaled_shift": (Op.SCALED_SHIFT, lambda rng: (rng.randint(1, 99), scaled(rng))),
    **{
        op.name.lower(): (op, with_exponents(1))
        for op in (
            Op.TO_FIXED,
            Op.TO_WIDE,
            Op.MANTISSA,
            Op.SCALED_NEGATE,
            Op.SCALED_HOLD,
            Op.SCALED_SQRT,
            Op.SCALED_RECIPROCAL,
        )
    },
    "scaled_normalise": (Op.SCALED_NORMALISE, with_slack(1)),
    "scaled_add": (Op.SCALED_ADD, with_slack(2)),
    "scaled_add_loose": (Op.SCALED_ADD, with_slack(2, Care.LOOSE)),
    "scaled_add_rough": (Op.SCALED_ADD, with_slack(2, Care.ROUGH)),
    "scaled_mul_rough": (Op.SCALED_MUL, with_slack(2, Care.ROUGH)),
    "scaled_mul_fine": (Op.SCALED_MUL, lambda rng: (Care.FINE, scaled(rng), scaled(rng))),
    "scaled_mul_short": (Op.SCALED_MUL, with_slack(2, Care.SHORT)),
    "scaled_mul_wide": (Op.SCALED_MUL, with_slack(2, Care.WIDE)),
    "scaled_times_wide": (
        Op.SCALED_TIMES,
        lambda rng: (Care.WIDE, scaled(rng), factor(rng)),
    ),
    "scaled_times_fine": (Op.SCALED_TIMES, lambda rng: (Care.FINE, scaled(rng), factor(rng))),
    "add_times": (Op.ADD_TIMES, near_product(Care.FULL)),
    **{
        f"add_times_{care.name.lower()}": (Op.ADD_TIMES, near_product(care))
        for care in (Care.WIDE, Care.FINE, Care.SHORT)
    },
    "to_scaled64": (Op.TO_SCALED, plain(1, 2**62)),
    **{
        f"scaled_reciprocal_{care.name.lower()}": (
            Op.SCALED_RECIPROCAL,
            lambda rng, care=care: (care, scaled(rng)),
        )
        for care in (Care.ROUGH, Care.SHORT, Care.WIDE, Care.WIDE_SHORT)
    },
    "inverse_rough": (Op.INVERSE, inverse(Care.ROUGH)),
    "inverse_wide": (Op.INVERSE, inverse(Care.WIDE)),
    "scaled_mul": (Op.SCALED_MUL, with_slack(2)),
    "scaled_less": (Op.SCALED_LESS, with_exponents(2)),
    "scaled_near": (Op.SCALED_NEAR, nearby),
    **{
        f"{op}_{sign}{bits}": on_machine_integers(op, IntegerType(bits, sign == "i"))
        for op in (Op.FLOOR_DIVIDE, Op.REMAINDER, Op.LESSER, Op.GREATER)
        for sign in "iu"
        for bits in (32, 64)
    },
    "to_long": (Op.TO_LONG, plain(1, 2**62)),
    "lengthen": (Op.LENGTHEN, with_exponents(1)),
    "long_add": (Op.LONG_ADD, long_terms),
    "long_mul": (Op.LONG_MUL, longs(2)),
    "long_mul_wide": (Op.LONG_MUL, lambda rng: (Care.WIDE, long(rng), long(rng))),
    **{op.name.lower(): (op, longs(1)) for op in (Op.FROM_LONG, Op.SHORTEN)},
}


def longest(rng):
    """Mantissas whose product only just fits."""
    return rng.choice([-1, 1]) * (2**30 - 1 - abs(integer(rng, 2**12))), 0


def mantissas(care):
    return lambda rng: (
        with_slack(2, care)(rng) if rng.random() < 0.7 else (care, longest(rng), longest(rng))
    )


BY_BYTES = {
    "scaled_sqrt_table": (
        Op.SCALED_SQRT,
        lambda rng: (Care.TABLE, rng.choice([scaled, longest])(rng)),
    ),
    "scaled_mul_four_bytes": (Op.SCALED_MUL, mantissas(Care.FOUR_BYTES)),
    "scaled_mul_three_bytes": (Op.SCALED_MUL, mantissas(Care.THREE_BYTES)),
    "scaled_reciprocal_table": (Op.SCALED_RECIPROCAL, lambda rng: (Care.TABLE, scaled(rng))),
    "scaled_reciprocal_table_short": (
        Op.SCALED_RECIPROCAL,
        lambda rng: (Care.TABLE_SHORT, scaled(rng)),
    ),
}
TESTED |= BY_BYTES


def kernels_of(target):
    """Those that the compiler can choose for it."""
    costs = Costs(get_target(target))
    unused = {*BY_BYTES} if target != "atmega328p" else set()
    unused |= {name for name in TESTED if "times_fine" in name and not costs.multiplies_words}
    unused |= {name for name in TESTED if "add_times" in name and costs.word_bits == 8}
    return [name for name in TESTED if name not in unused]


def result_of(name, case, target):
    """As a word, and whether it raises its flag."""
    op = TESTED[name][0]
    value = op.value(*case)
    if get_target(target).exponent_of_zero and isinstance(value, tuple) and not value[0]:
        value = ZERO
    return word(value), bool(op.fault) and op.fault(*case[1:])


def word(value):
    packed = (value[1] % 2**32) << 32 | value[0] % 2**32 if isinstance(value, tuple) else value
    return (int(packed) + 2**63) % 2**64 - 2**63


def kernel_source(target, kernels=None, inline="K_INLINE"):
    values = {
        "name": "k",
        "NAME": "K",
        "kernels": with_callees(
            dict.fromkeys(kernels or kernels_of(target), 2), get_target(target)
        ),
        **TEMPLATE_MODULES,
        "inline": lambda kernel: inline,
        "note": lambda passes: "",
        "is_compact": False,
        "has_many_products": False,
        "has_many_limits": target == "cortex-m0",
        "has_limits_in_loops": True,
    }
    parts = [
        render(f"c/{part}.c.j2", target=get_target(target), **values)
        for part in "avr fixed limits products division scaled long paired integer".split()
    ]
    return "\n".join([_NARROW if get_target(target).exponent_of_zero else _PACKED, *parts])


def call(name, case):
    """Of a kernel on a `row` of numbers like those of this case."""
    args = [f"{'K_IN' * isinstance(case[i], tuple)}(row[{i}])" for i in range(1, len(case))]
    args += ["row[0]"] * (bool(case[0]) and not isinstance(case[0], Care))
    args += ["&flags, 1"] * bool(TESTED[name][0].fault)
    return f"{'K_OUT' * TESTED[name][0].integer.endswith('s')}(k_{name}({', '.join(args)}))"


def on_core(target, step, inputs, outputs, source=None):
    module = wrapper("", "char unused;", "", step, inputs, outputs)
    return dataclasses.replace(
        module,
        header=f"{module.header}#define PEER_HASH 0UL\n",
        source=f"{_TYPES}\n{source or kernel_source(target)}\n{module.source}",
        target=target,
        state_bytes=1,
    )


def mismatches(source, tmp_path, target="cortex-m0"):
    rng, blocks, expected = random.Random(0), [], []
    for name in kernels_of(target):
        cases = [TESTED[name][1](rng) for _ in range(CASES)]
        count = len(cases[0])
        rows = ",".join("{" + ",".join(f"{word(x)}" for x in case) + "}" for case in cases)
        blocks.append(f"""{{ static const int64_t rows[][{count}] = {{{rows}}};
            for (int i = 0; i < {CASES}; i++) {{ const int64_t *row = rows[i]; {_FLAGS}
                const long long result = {call(name, cases[0])};
                printf("%lld %d\\n", result, flags); }} }}""")
        for case in cases:
            expected.append((name, case, "{} {:d}".format(*result_of(name, case, target))))
    main = f"""#include <stdio.h>\n{_TYPES}
        {source}\nint main(void) {{ {"".join(blocks)} return 0; }}"""
    flags = ["-fsanitize=undefined", "-fno-sanitize-recover=all", "-w"]
    lines = run_program({}, main, tmp_path, flags).splitlines()
    return [(*case, line) for case, line in zip(expected, lines, strict=True) if case[2] != line]


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m3", "atmega328p", "attiny85", "rv32ec"])
def test_kernels_give_the_defined_bits(target, tmp_path):
    assert mismatches(kernel_source(target), tmp_path, target)[:3] == []


@pytest.mark.parametrize(
    ("target", "on", "at_once"),
    [*((core, core, 99) for core in EMULATED_CORES), ("atmega328p", "sim:uno", 20)],
)
def test_kernels_give_them_on_their_own_cores(target, on, at_once):
    require(get_target(target).gcc, *["simavr"] * on.startswith("sim:"))
    rng, names = random.Random(2), kernels_of(target)

    def draws(name):
        """More for those with many paths of assembly."""
        return 120 if on != target and name.startswith(("scaled_", "to_")) else 40

    for group in (names[i : i + at_once] for i in range(0, len(names), at_once)):
        cases = [(name, TESTED[name][1](rng)) for name in group for _ in range(draws(name))]
        calls = "".join(
            f"case {group.index(name)}: out->result = {call(name, case)}; break;"
            for name, case in dict(cases).items()
        )
        members = (Member("row", "int64_t", (5,)),), (Member("result", "int64_t"),)
        step = f"{_FLAGS} const int64_t *row = in->row; switch ((int)row[4]) {{{calls}}}"
        module = on_core(target, f"{step} return flags;", *members)
        rows = np.zeros(len(cases), struct_dtype(module.inputs))
        for row, (name, case) in zip(rows["row"], cases, strict=True):
            row[: len(case)], row[4] = list(map(word, case)), group.index(name)
        with device_on(module, on) as device:
            results, flags = device.run(rows)
        for (name, case), result, flag in zip(cases, results["result"], flags, strict=True):
            assert (result, flag) == result_of(name, case, target), (name, case)


@pytest.mark.parametrize("name", TESTED)
def test_each_result_is_within_its_interval_and_its_error_rule(name):
    rng, (op, draw) = random.Random(1), TESTED[name]
    for own, *args in (draw(rng) for _ in range(300)):
        result = op.value(own, *args)
        if op.rounding:
            factor, error = op.rounding(own)
            miss, (lo, hi) = result - Fraction(factor) * math.prod(args), error or (0, 0)
            assert lo <= float(miss) <= hi
        if any(isinstance(x, tuple) and not x[0] for x in (result, *args)):
            continue  # zero has an exponent of its own
        numbers = [x[1] if isinstance(x, tuple) else x for x in (result, *args)]
        spans = [sorted([x, rng.choice([x, 2 * x, x - x // 2])]) for x in numbers[1:]]
        lo, hi = op.bounds(spans, own)
        assert lo <= numbers[0] <= hi, (own, args)


@pytest.mark.parametrize("target", ["atmega328p", "attiny85"])
def test_the_kernels_for_an_avr_draw_no_warning(target, tmp_path):
    needed = with_callees(dict.fromkeys(kernels_of(target), 1), get_target(target))
    uses = "".join(f"(void)k_{name};" for name in needed)
    types = _TYPES.replace(" __attribute__((always_inline))", "")
    assert_clean(
        {"k.c": f"{types}\n{kernel_source(target)}\nvoid use(void) {{ {uses} }}\n"}, tmp_path
    )


def with_constants_differ(core, spoil=lambda source: source):
    """Constant arguments take other ways through a kernel. Gives the calls that go wrong."""
    rng, words = random.Random(3), "in->x[0], in->x[1]"
    ends = [(-(2**40) - 3, 2**33), (0, 255), (0, 2**57), (-(2**62), -(2**31)), (-(2**58), 2**58)]
    cases = {}
    for n in range(1, 41):
        cases[f"k_mul_long({words}, {n})"] = lambda a, b, _, n=n: Op.MUL_ROUND.value(n, a, b)
        cases[f"k_round_narrow(in->y >> {max(32 - n, 0)}, {n})"] = lambda _, __, y, n=n: (
            Op.ROUND.value(n, y >> max(32 - n, 0))
        )
    for k in (-(2**31), MOST_FACTOR, 65536, *(factor(rng) for _ in range(8))):
        cases[f"k_mul_high(in->x[0], {k})"] = lambda a, *_, k=k: Op.MUL_HIGH.value(0, a, k)
    for n in (1, 16, 31):
        cases[f"k_up_wide(in->x[0], {n})"] = lambda a, *_, n=n: a << n
    for lo, hi in ends:
        cases[f"k_limit64(in->y, {lo}, {hi}, &flags, 1)"] = lambda *x, lo=lo, hi=hi: min(
            max(x[2], lo), hi
        )
    cases["k_narrowed(in->y)"] = lambda *x: min(max(x[2], -(2**31)), INT32_MAX)
    calls = "".join(f"out->y[{i}] = {text};" for i, text in enumerate(cases))
    inputs = Member("y", "int64_t"), Member("x", "int32_t", (2,))
    names = ["mul_long", "round_narrow", "mul_high", "up_wide", "limit64", "narrowed"]
    outputs, source = (Member("y", "int64_t", (len(cases),)),), spoil(kernel_source(core, names))
    module = on_core(core, f"{_FLAGS} {calls} return 0;", inputs, outputs, source)
    rows = np.zeros(150, struct_dtype(inputs))
    rows["x"] = [[factor(rng), factor(rng)] for _ in rows]
    edges = [end + off for pair in ends for end in pair for off in (-1, 0, 1)]
    rows["y"] = [*edges, *(integer(rng, 2**62) for _ in rows[len(edges) :])]
    with device_on(module, core) as device:
        found, _ = device.run(rows)
    return {
        text
        for x, y, results in zip(rows["x"].tolist(), rows["y"].tolist(), found["y"], strict=True)
        for (text, value), result in zip(cases.items(), results.tolist(), strict=True)
        if result != (INT32.wrapped(value(*x, y)) if "mul_long" in text else value(*x, y))
    }


@pytest.mark.parametrize("core", ["cortex-m0", "cortex-m23", "cortex-m3", "rv32imc"])
def test_kernels_with_constant_arguments_on_their_own_cores(core):
    require(get_target(core).gcc)
    assert with_constants_differ(core) == set()


def test_assembly_that_drops_the_carry_of_a_rounding_is_caught():
    require("arm-none-eabi-gcc")
    wrong = with_constants_differ("cortex-m0", lambda source: source.replace("adcs", "adds"))
    assert {text.partition("(")[0] for text in wrong} == {
        "k_mul_long", "k_round_narrow", "k_mul_high"
    }  # fmt: skip


def test_constant_shifts_on_an_avr():
    require("avr-gcc", "simavr")
    shifts = range(32)
    calls = "".join(
        f"out->down[{n}] = k_down(in->x, {n}); out->up[{n}] = k_up(in->x, {n});"
        f"out->bits[{n}] = (int32_t)k_down_bits((uint32_t)in->x, {n});"
        for n in shifts
    )
    outputs = tuple(Member(name, "int32_t", (32,)) for name in ("down", "up", "bits"))
    module = on_core("atmega328p", f"{calls} return 0;", (Member("x", "int32_t"),), outputs)
    rows = np.zeros(12, struct_dtype(module.inputs))
    rows["x"] = np.random.default_rng(0).integers(-(2**31), 2**31, len(rows))
    with device_on(module, "sim:uno") as device:
        found, _ = device.run(rows)
    x, by = rows["x"][:, None], np.array(shifts, np.uint8)
    assert np.array_equal(found["down"], x >> by)
    assert np.array_equal(found["up"], x << by)
    assert np.array_equal(found["bits"], (x.view(np.uint32) >> by).view(np.int32))


def test_constant_shifts_and_limits_of_64_bits_on_an_avr():
    require("avr-gcc", "simavr")
    shifts, ends = range(1, 42), [(-(2**40) - 3, 2**33), (0, 255), (-(2**62), -(2**31)), (7, 7)]
    calls = "".join(
        f"out->down[{n - 1}] = k_down_narrow(in->x[{n // 8}], {n});"
        f"out->near[{n - 1}] = k_round_narrow(in->x[{n // 8}], {n});"
        for n in shifts
    ) + "".join(
        f"out->held[{i}] = k_limit64(in->y[{i}], {lo}, {hi}, &flags, {1 << i});"
        for i, (lo, hi) in enumerate(ends)
    )
    inputs = Member("x", "int64_t", (6,)), Member("y", "int64_t", (4,))
    outputs = (
        Member("held", "int64_t", (4,)),
        *(Member(x, "int32_t", (41,)) for x in ("down", "near")),
    )
    source = kernel_source("atmega328p", ["down_narrow", "round_narrow", "limit64"])
    module = on_core("atmega328p", f"{_FLAGS} {calls} return flags;", inputs, outputs, source)
    rng, rows = random.Random(4), np.zeros(40, struct_dtype(inputs))
    for row in rows:
        row["x"] = [integer(rng, min(WORD << n, 2**62)) for n in range(0, 48, 8)]
        row["y"] = [rng.choice([*pair, integer(rng, 2**62)]) + rng.randint(-1, 1) for pair in ends]
    with device_on(module, "sim:uno") as device:
        found, flags = device.run(rows)
    by, (lo, hi) = np.array(shifts), np.transpose(ends)
    assert np.array_equal(found["down"], Op.SHIFT_DOWN.value(by, rows["x"][:, by // 8]))
    assert np.array_equal(found["near"], Op.ROUND.value(by, rows["x"][:, by // 8]))
    assert np.array_equal(found["held"], rows["y"].clip(lo, hi))
    assert np.array_equal(flags, (found["held"] != rows["y"]) @ (1 << np.arange(4)))


def products_that_differ(on, inline, spoil=lambda source: source):
    """Every product takes the low bytes of the same two words, so edges are edges to each."""

    def operand(word, held):
        spare = 32 - min(8 * held.bytes, 31 + held.is_signed)
        bits = word % 2 ** (32 - spare)
        return bits - (bits >> 31 - spare << 32 - spare) * held.is_signed

    calls = "".join(
        f"case {i}: out->result = k_{name}(in->row[0], in->row[1]); break;"
        for i, name in enumerate(PRODUCTS)
    )
    members = (Member("row", "int32_t", (3,)),), (Member("result", "int32_t"),)
    source = spoil(kernel_source("atmega328p", list(PRODUCTS), inline))
    module = on_core("atmega328p", f"switch (in->row[2]) {{{calls}}} return 0;", *members, source)
    rng, cases, expected = random.Random(3), [], []
    for i, product in enumerate(PRODUCTS.values()):
        edges = [[-1, 2 ** (8 * x.bytes - 1), 2 ** (8 * x.bytes - 1) - 1] for x in product[:2]]
        drawn = [(rng.getrandbits(32), rng.getrandbits(32)) for _ in range(8)]
        for pair in (*itertools.product(*edges), *drawn, (0, -1)):
            a, b = map(operand, pair, product[:2])
            cases.append((a, b, i))
            expected.append(INT32.wrapped(Op.MUL_ROUND.value(8 * product.dropped, a, b)))
    rows = np.zeros(len(cases), struct_dtype(module.inputs))
    rows["row"] = cases
    with device_on(module, on) as device:
        results, _ = device.run(rows)
    return {list(PRODUCTS)[cases[i][2]] for i in np.flatnonzero(results["result"] != expected)}


@pytest.mark.parametrize(
    ("on", "inline"), [("sim:uno", "K_INLINE"), ("sim:uno", "K_SHARED"), ("host", "K_INLINE")]
)
def test_products_of_bytes(on, inline):
    require("avr-gcc", "simavr")
    assert products_that_differ(on, inline) == set()


def test_a_product_of_bytes_that_loses_a_carry_is_caught():
    require("avr-gcc", "simavr")
    spoilt = products_that_differ("sim:uno", "K_INLINE", lambda s: s.replace("adc %D0", "add %D0"))
    assert "mul_s32_u16_by16" in spoilt


def test_a_kernel_that_truncates_is_caught(tmp_path):
    source = kernel_source("cortex-m0").replace("(x >> (shift - 1)) + 1)", "(x >> (shift - 1)))")
    assert "round" in {name for name, *_ in mismatches(source, tmp_path)}


EVERY_INVERSE = """
int main(void) {
    unsigned long wrong = 0;
    for (uint32_t high = 0x8000; high < 0x10000; high++) for (int down = 0; down < 32; down++) {
        const uint32_t divisors[] = {(high << 16) >> down, ((high << 16) | 0xFFFF) >> down};
        for (int i = 0; i < 2; i++) {
            const uint32_t b = divisors[i], top = UINT32_MAX / b * b;
            const uint32_t dividends[] = {UINT32_MAX, top, top - 1u, b, b - 1u, 0xFFFF0000u};
            for (int j = 0; j < 6; j++) {
                wrong += k_divide_by_inverse(dividends[j], b) != dividends[j] / b;
            }
        }
    }
    printf("%lu", wrong);
    return 0;
}"""


def test_a_division_by_the_inverse_is_exact_at_the_ends_of_every_first_guess(tmp_path):
    source = (
        f"#include <stdio.h>\n{_TYPES}\n{kernel_source('cortex-m0', ['divide'])}{EVERY_INVERSE}"
    )
    assert run_program({}, source, tmp_path, ["-O2", "-w"]) == "0"
    too_large = source.replace("guess -= 2u", "guess -= 1u")
    assert run_program({}, too_large, tmp_path, ["-O2", "-w"]) != "0"


def test_every_kernel_is_tested_itself_or_through_another():
    cores = map(get_target, ("attiny85", "atmega328p", "cortex-m0"))
    called = [name for core in cores for name in with_callees(dict.fromkeys(TESTED, 1), core)]
    assert {name for name in KERNELS if not name.startswith("real_")} == {
        *TESTED,
        *called,
        *PRODUCTS,
        *(name for name in KERNELS if name.endswith("_at")),  # by whole steps, in test_avr.py
        *("put", "get", "fetch", "down_narrow"),
        "narrowed",  # with constant arguments
        *("load_pair", "store_pair"),  # by a FIR filter on the host and on a Cortex-M4
        "within",  # by the tests of inputs past their ranges
    }


def test_a_long_kernel_that_rounds_ties_upward_is_caught(tmp_path):
    source = re.sub(r"511u \+ \(\(\(\w+\)\w+ >> 10\) & 1u\)", "512u", kernel_source("cortex-m0"))
    assert {"to_long", "long_add"} <= {name for name, *_ in mismatches(source, tmp_path)}


doubles = st.floats(2.0**-250, 2.0**250) | st.floats(-(2.0**250), -(2.0**-250))


@given(doubles, doubles)
def test_long_numbers_are_as_float64_and_in_order(x, y):
    a, b = encoded(x), encoded(y)
    exponent_shift = (1023 - 511) << 52
    assert abs(a) == struct.unpack("<q", struct.pack("<d", abs(x)))[0] - exponent_shift
    assert (a < b, decoded(-a)) == (x < y, -x)
    assert decoded(Op.LONG_ADD.value(0, a, b)) == x + y
    for care, most in ((Care.FULL, 0.6), (Care.WIDE, 0.5)):
        miss = Fraction(decoded(Op.LONG_MUL.value(care, a, b))) - Fraction(x) * Fraction(y)
        assert abs(miss) <= most * math.ulp(x * y)
    assert abs(Op.FROM_LONG.value(0, a) - Fraction(x)) <= 0.5 or abs(x) > 2**62
    assert abs(worth(Op.SHORTEN.value(0, a)) / Fraction(x) - 1) < 2**-29


def worth(pair):
    return pair[0] * Fraction(2) ** (pair[1] - 30) if pair[0] else 0


def is_normal(pair):
    return pair == ZERO or 2**29 <= abs(pair[0]) < 2**30


pairs = st.randoms(use_true_random=False).map(scaled)


@given(pairs, pairs)
def test_scaled_arithmetic_keeps_28_bits(a, b):
    product, total = arithmetic.scaled_mul(a, b), arithmetic.scaled_add(a, b)
    assert is_normal(total) and (2**28 <= abs(product[0]) < 2**30 or ZERO in (a, b))
    assert abs(worth(product) - worth(a) * worth(b)) <= abs(worth(a) * worth(b)) / 2**27
    assert abs(worth(total) - worth(a) - worth(b)) <= max(abs(worth(a)), abs(worth(b))) / 2**28
    assert arithmetic.scaled_less(a, b) == (worth(a) < worth(b))


@given(pairs, pairs)
def test_a_fine_product_is_normal_and_good_to_its_last_bit(a, b):
    product = arithmetic.scaled_mul(a, b, Care.FINE)
    assert is_normal(product)
    assert abs(worth(product) - worth(a) * worth(b)) <= abs(worth((1, product[1]))) * 3 / 4


@pytest.mark.parametrize(
    "care",
    [Care.FULL, Care.ROUGH, Care.SHORT, Care.WIDE, Care.FINE, Care.FOUR_BYTES, Care.THREE_BYTES],
)
@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (-1, 1), (-1, -1)])
def test_a_product_of_the_longest_mantissas_can_be_doubled_in_32_bits(care, signs):
    a, b = ((sign * (2**30 - 1), 0) for sign in signs)
    assert 2**29 < abs(arithmetic.scaled_mul(a, b, care)[0]) < 2**30


def test_reciprocal_and_root_on_every_leading_16_bits():
    worst_reciprocal = worst_root = 0
    for high in range(2**15, 2**16):
        mantissa = high << 14 | (0, 2**14 - 1, high * 7919 % 2**14)[high % 3]
        inverse = arithmetic.scaled_reciprocal((mantissa, 30))
        worst_reciprocal = max(worst_reciprocal, abs(worth(inverse) * mantissa - 1))
        for exponent in (0, 1):
            root = worth(arithmetic.scaled_sqrt((mantissa, 30 + exponent)))
            worst_root = max(worst_root, abs(root / math.sqrt(mantissa << exponent) - 1))
    assert worst_reciprocal < 2**-28
    assert worst_root < 2**-25.9


@pytest.mark.parametrize(
    ("care", "bits"),
    [
        (Care.ROUGH, 27.5),
        (Care.SHORT, 14),
        (Care.WIDE, 28),
        (Care.WIDE_SHORT, 14),
        (Care.TABLE, 28.5),
        (Care.TABLE_SHORT, 14),
    ],
)
def test_the_other_reciprocals_on_every_leading_16_bits(care, bits):
    for high in range(2**15, 2**16):
        mantissa = high << 14 | (0, 2**14 - 1, high * 7919 % 2**14)[high % 3]
        inverse = arithmetic.scaled_reciprocal((mantissa, 30), care)
        assert abs(worth(inverse) * mantissa - 1) < 2**-bits
        assert is_normal(inverse)


@given(st.integers(-WORD, WORD), st.integers(-WORD, WORD))
def test_mul_high_is_within_the_error_that_proofs_allow_it(a, b):
    assert abs(arithmetic.mul_high(a, b) - Fraction(a * b, 2**32)) <= Fraction(3, 4)


@pytest.mark.parametrize("care", [Care.LOOSE, Care.ROUGH])
@given(st.randoms(use_true_random=False))
def test_a_loose_sum_lacks_two_bits_at_most_and_can_be_negated(care, rng):
    _, a, b = with_slack(2)(rng)
    for pair in ((a, b), ((-(2**29), 0), (-(2**29), 0))):
        total = arithmetic.scaled_add(*pair, care)
        assert total == ZERO or 2**27 <= abs(total[0]) < 2**30
