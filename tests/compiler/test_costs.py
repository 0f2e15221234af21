"""Cores are data: each prices every integer operation, and no logic names one."""

import ast
from pathlib import Path

import pytest

import qsmith
from qsmith.compiler.ir.operations import OPERATIONS
from qsmith.compiler.ir.program import Kind, Node, Op
from qsmith.compiler.ir.types import INT32
from qsmith.compiler.lowering.costs import Costs
from qsmith.targets import TARGETS


def node_of(op):
    word = Node(Op.CONST, Kind.INTEGER, value=100, lo=100, hi=100)
    return Node(op, Kind.INTEGER, (word, word), lo=0, hi=1000, dtype=INT32 if op.numpy else None)


@pytest.mark.parametrize("core", TARGETS)
def test_every_integer_operation_has_a_cost(core):
    costs = Costs(TARGETS[core])
    computed = (op for op in OPERATIONS.values() if op.integer and op.value is not NotImplemented)
    computed = set(computed) - {Op.SUM, Op.CURVE}  # which cost what their weights or table do
    free = {op for op in computed if costs.of(node_of(op)) <= 0}
    assert free == {Op.PRESENT, *[Op.SHIFT_DOWN] * TARGETS[core].free_shift}


def test_an_operation_with_no_cost_is_an_error():
    with pytest.raises(NotImplementedError, match="SQRT has no cost"):
        Costs(TARGETS["cortex-m0"]).of(node_of(Op.SQRT))


def test_only_the_tables_of_cores_and_of_boards_name_a_core():
    package = Path(qsmith.__file__).parent
    naming = {
        path.relative_to(package).as_posix()
        for path in package.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Constant) and node.value in TARGETS
    }
    assert {name for name in naming if not name.startswith("targets/")} == {"firmware/boards.py"}
