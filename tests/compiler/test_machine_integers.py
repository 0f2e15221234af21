"""Random integer programs give NumPy's bits everywhere, with no undefined behaviour."""

import dataclasses
import functools
import itertools

import numpy as np
import pytest
from bits import arbitrary_rows, interpreted, printing_main
from random_integers import TYPES, edgy, edgy_inputs, in_plain_numpy, integer_spec

from c_tools import SANITIZE, assert_clean, require, run_program
from qsmith.compiler.analysis.guide import Guide
from qsmith.compiler.analysis.ranges import derive_ranges
from qsmith.compiler.analysis.simulation import Twin
from qsmith.compiler.backend.files import integer_module
from qsmith.compiler.ir.operations import BY_NUMPY_NAME, Op
from qsmith.compiler.ir.program import Role
from qsmith.compiler.ir.types import integer_type_of
from qsmith.compiler.ir.verifier import verified
from qsmith.compiler.lowering.costs import Costs
from qsmith.compiler.lowering.lower import lower
from qsmith.compiler.lowering.plan import FormatPlan
from qsmith.compiler.lowering.scales import choose_scales
from qsmith.compiler.real_program import real_program
from qsmith.logs.for_spec import dataset_for
from qsmith.run.compiled import run_module
from qsmith.run.host.trials import HOST
from qsmith.targets import EMULATED_CORES, get_target

STEPS = 100


@dataclasses.dataclass
class Unsearched:
    """A build with no search, since integers leave no format to choose."""

    spec: object
    lowered: object
    module: object
    interface: object


@functools.cache
def specimen(seed):
    estimator = integer_spec(seed)
    data = edgy_inputs(estimator, STEPS)
    return estimator, real_program(estimator.spec), data, in_plain_numpy(estimator, data)


def built(seed, core):
    (estimator, program, *_), target = specimen(seed), get_target(core)
    guide = Guide(derive_ranges(program), {})
    plan = FormatPlan(program, guide, choose_scales(program, {}), Costs(target))
    lowered = lower(estimator.spec, plan)
    verified(lowered.program, "lowering", is_integer=True)
    return Unsearched(estimator.spec, lowered, *integer_module(estimator.spec, lowered, target))


def differing(seed, result):
    expected = specimen(seed)[3]
    return [name for name in expected if (result[name] != expected[name]).any()]


def run(seed, build, on):
    dataset = dataset_for(build.spec, specimen(seed)[2], None, None)
    return run_module(build.spec, build.module, build.interface, {}, dataset, on)


def assert_sound(seed, core, folder):
    build = built(seed, core)
    assert differing(seed, run(seed, build, "host")) == []
    rows = arbitrary_rows(build, STEPS)
    printed = run_program(build.module.files, printing_main(build, rows), folder, SANITIZE)
    found = [list(map(int, line.split())) for line in printed.splitlines()]
    assert found == interpreted(build, rows)
    assert_clean(build.module.files, folder)


@pytest.mark.parametrize("seed", range(4))
def test_on_the_host_under_the_sanitizer_and_with_no_warning(seed, tmp_path):
    assert_sound(seed, ["cortex-m0", "cortex-m3"][seed % 2], tmp_path)


@pytest.mark.parametrize(("seed", "core"), list(enumerate(EMULATED_CORES)))
def test_on_each_emulated_core(seed, core):
    require(get_target(core).gcc)
    assert differing(seed, run(seed, built(seed, core), core)) == []


@pytest.mark.parametrize("seed", range(2))
def test_on_an_avr_where_int_has_16_bits(seed):
    require("avr-gcc")
    assert differing(seed, run(seed, built(seed, "atmega328p"), "sim:uno")) == []


@pytest.mark.parametrize("seed", range(2))
def test_in_the_reference_and_in_both_twins(seed):
    estimator, program, data, _ = specimen(seed)
    twin = Twin(estimator.spec, program, HOST.load)
    (recording,) = twin.recordings(dataset_for(estimator.spec, data, None, None))
    assert differing(seed, twin.split(Role.OUTPUT, twin.run(recording))) == []
    assert differing(seed, estimator.run(data, on="double")) == []
    assert differing(seed, estimator.run(data, on="reference")) == []


def test_c_that_rounds_a_quotient_toward_zero_is_caught():
    def is_caught(seed):
        build = built(seed, "cortex-m3")
        source = build.module.source.replace("? (quotient - 1) :", "? quotient :")
        build.module = dataclasses.replace(build.module, source=source)
        return bool(differing(seed, run(seed, build, "host")))

    assert any(map(is_caught, range(4)))


@pytest.mark.parametrize("name", sorted(set(BY_NUMPY_NAME) - {"astype", "where"}))
def test_each_definition_is_numpys_and_its_interval_holds_it(name):
    op, function, random = BY_NUMPY_NAME[name], getattr(np, name), np.random.default_rng(0)
    for numpy_type in TYPES:
        dtype = integer_type_of(numpy_type)
        args = edgy(random, numpy_type, (2, function.nin, 300))
        if op in (Op.SHIFT_LEFT, Op.SHIFT_RIGHT):
            args[:, 1] &= dtype.bits - 1
        with np.errstate(all="ignore"):
            expected = function(*args[0]).tolist()
        for given, others, result in zip(*(x.T.tolist() for x in args), expected, strict=True):
            assert op.value(dtype, *given) == result
            for widened in itertools.product([0, 1], repeat=function.nin):
                pairs = zip(given, others, widened, strict=True)
                spans = [tuple(sorted([x, y if wide else x])) for x, y, wide in pairs]
                lo, hi = op.bounds(spans, dtype)
                assert lo <= result <= hi, spans
                assert (through := op.passes_through(spans)) is None or given[through] == result
