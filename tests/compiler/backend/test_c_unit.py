"""What a CUnit says of its text is so. Here, and only here, patterns read the C to check it."""

import dataclasses
import re
from collections import Counter

import numpy as np
import pytest

import qsmith as qs
from qsmith.compiler.backend.compact import with_shared_kernels
from qsmith.compiler.backend.dialects import Integers
from qsmith.compiler.backend.kernels import KERNELS, with_callees, worth_sharing
from qsmith.compiler.backend.text import without_comments
from qsmith.compiler.backend.unit import text_of
from qsmith.compiler.ir.arithmetic import scaled_constant
from qsmith.compiler.lowering.costs import Costs
from qsmith.targets import TARGETS


@qs.estimator(
    inputs={"x": qs.Signal(1, 100, resolution=1, shape=30)},
    tolerance={"y": 0.01, "z": 0.01},
    name="a_name_so_long_that_lines_wrap",
)
def roots(s, x):
    total = np.linspace(0.1, 1, 30) @ x
    return {"y": np.sqrt(total), "z": 1 / total}


@pytest.mark.parametrize("change", [lambda module: module, with_shared_kernels])
def test_each_loop_has_its_count_and_each_statement_its_spec_line(change):
    build = roots.build("rv32ec")  # which multiplies in a loop, by 32 bits at most
    module = change(build.module)
    texts = module.source.splitlines()
    assert len(texts) == len(module.lines)
    loops = [re.search(r"for \(\w+ \w+ = (?:0; \w+ < (\d+);)?", text) for text in texts]
    passes = [loop and int(loop[1] or 32) for loop in loops]
    assert [line.passes for line in module.lines] == passes
    steps = {node.hi + 1 for node in build.lowered.shipped.nodes() if node.counter}
    assert steps
    assert {32, *steps} <= {line.passes for line in module.lines}  # a kernel's, and the step's
    products = [line for line in module.lines if line.source and "_table[" in line.text]
    assert products
    assert all(line.source.text.startswith("total = ") for line in products)


@pytest.mark.parametrize("core", ["cortex-m0", "cortex-m4"])
def test_just_the_kernels_that_are_worth_it_are_shared(core):
    calls = Counter({name: 3 for name in KERNELS if not name.startswith("real_")})
    unit = dataclasses.replace(
        roots.build().module.unit,
        name="k",
        target=TARGETS[core],
        kernels=with_callees(calls, TARGETS[core]),
        is_compact=True,
        has_many_limits=False,
        has_limits_in_loops=False,
    )
    shared = set(re.findall(r"^K_SHARED \w+ k_(\w+)\(", text_of(unit.source()), re.M))
    assert shared - {"shift_far"} == worth_sharing(unit.kernels, {}, unit.target)
    assert {"limit", "mul_mantissas", "shift"} <= shared and not {"round", "mul_top"} & shared


def test_the_hash_follows_the_code_and_not_the_comments():
    unit = roots.build().module.unit
    assert dataclasses.replace(unit, remarks=["new"]).hash_digits() == unit.hash_digits()
    assert dataclasses.replace(unit, init=["(void)s;"]).hash_digits() != unit.hash_digits()
    assert without_comments("a; /* b\n c */\n  /* d */\ne = f / *g;\n") == "a;\ne = f / *g;\n"


def test_a_constant_with_an_exponent_shows_its_value():
    dialect = Integers("k", Costs(TARGETS["cortex-m0"]))
    zero, other = (dialect.literal(scaled_constant(x), "k_scaled") for x in (0.0, -0.375))
    assert (zero, other) == ("K_ZERO", "k_pack(-805306368, -1) /* -0.375 */")
