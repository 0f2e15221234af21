"""The twin's compiled step against its interpreter."""

import random

import numpy as np
import pytest
from random_specs import nonlinear_spec

from benchmarks.subjects import example
from qsmith.compiler.analysis import simulation
from qsmith.compiler.passes.simplify import number_decisions
from qsmith.compiler.real_program import real_program
from qsmith.run.host.trials import HOST
from qsmith.scenarios.patterns import scenarios


@pytest.mark.parametrize("subject", ["tank", "nlms", "energy", 0, 1, 2])
def test_a_compiled_step_gives_the_interpreter_s_bits(subject, monkeypatch):
    is_example = isinstance(subject, str)
    made = example(subject)[subject] if is_example else nonlinear_spec(random.Random(subject))
    program, results = number_decisions(real_program(made.spec)), []
    for patience in (np.inf, -np.inf):
        monkeypatch.setattr(simulation, "_COMPILING", patience)
        twin = simulation.Twin(made.spec, program, HOST.load)
        recordings = (twin.recordings(data)[0] for data in scenarios(made.spec, 0))
        results.append(np.vstack([twin.run(recording) for recording in recordings]))
        assert (twin._native is None) == (patience > 0)
    np.testing.assert_array_equal(*results)
