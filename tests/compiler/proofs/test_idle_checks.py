"""A saturation is dropped only if no step reaches it, from any state that the C can hold."""

import dataclasses

import numpy as np
import pytest

import qsmith as qs
from qsmith.compiler.ir.copying import Copier, constant
from qsmith.compiler.ir.program import Op, Role
from qsmith.compiler.proofs.idle_checks import without_idle_checks
from qsmith.language.flags import Flag

X = qs.Signal(0, 100, resolution=1)


def is_dropped(estimator, most, at=lambda store: store.target.name == "y"):
    """Whether a check that is planted at `most`, on what is stored, is found idle."""
    build = estimator.build()

    class Planter(Copier):
        def statement(self, node):
            if node.op is not Op.STORE or not at(node):
                return self.emit(self.copy(node))
            value, hi = self.get(node.args[0]), round(most / node.target.unit)
            args = value, constant(-hi), constant(hi)
            check = dataclasses.replace(
                node, op=Op.LIMIT, kind=value.kind, args=args, variable=None, lo=-hi, hi=hi
            )
            check = self.emit(dataclasses.replace(check, flag=Flag.OVERFLOW))
            return self.emit(self.copy(node, args=(check, *map(self.get, node.args[1:]))))

    program = dataclasses.replace(
        build.lowered.program, body=Planter({}).block(build.lowered.program.body)
    )
    shorter = without_idle_checks(
        build.written, dataclasses.replace(build.lowered, program=program)
    )
    return not any(node.flag == Flag.OVERFLOW for node in shorter.program.nodes())


@qs.estimator(inputs={"x": X}, tolerance={"y": 0.5})
def arch(s, x):
    return {"y": x * (100 - x)}


@qs.estimator(inputs={"x": X}, state={"last": qs.State(0, 0, 200)}, tolerance={"y": 0.5})
def loaded(s, x):
    """No step leaves `last` above 100, but a saved state or NAME_init_from may."""
    y, s.last = s.last * (400 - s.last), np.where(x > 100, 200, x)
    return {"y": y}


@qs.estimator(inputs={"x": X}, state={"kept": qs.State(0, 0, 10000)}, tolerance={"y": 0.5})
def branch(s, x):
    def small():
        s.kept = x * x

    qs.when(x < 30, small)
    return {"y": s.kept}


@qs.estimator(inputs={"x": qs.Signal(0, 100, resolution=1, optional=True)}, tolerance={"y": 0.5})
def gap(s, x):
    return {"y": np.where(qs.present(x), x * (100 - x), 5000)}


@qs.estimator(inputs={"x": X}, state={"n": qs.State(0, 0, 50)}, tolerance={"y": 0.5})
def held(s, x):
    s.n = s.n + x
    return {"y": s.n * 1}


@pytest.mark.parametrize(("estimator", "most"), [(arch, 2500), (gap, 5000), (held, 150)])
def test_a_check_is_dropped_only_if_nothing_reaches_it(estimator, most):
    assert is_dropped(estimator, most * 1.02) and not is_dropped(estimator, most * 0.98)


def test_a_state_that_only_loading_can_give_keeps_its_check():
    (last,) = loaded.build().lowered.program.variables(Role.STATE)
    top = last.hi * last.unit
    assert top > 100
    assert is_dropped(loaded, 41000) and not is_dropped(loaded, 0.99 * top * (400 - top))


def test_a_check_in_a_branch_counts_only_where_the_branch_is_taken():
    def square(store):
        return store.args[0].op is Op.MUL

    assert is_dropped(branch, 29 * 29, square) and not is_dropped(branch, 29 * 29 - 1, square)
