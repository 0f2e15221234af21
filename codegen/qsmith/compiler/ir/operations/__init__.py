"""The one definition of each operation, by family. Every stage reads what it needs from here."""

from qsmith.compiler.ir.operations.definition import OPERATIONS, Operation
from qsmith.compiler.ir.operations.fixed import FixedOperations
from qsmith.compiler.ir.operations.integer import IntegerOperations
from qsmith.compiler.ir.operations.long import LongOperations
from qsmith.compiler.ir.operations.paired import PairedOperations
from qsmith.compiler.ir.operations.real import RealOperations
from qsmith.compiler.ir.operations.scaled import ScaledOperations
from qsmith.compiler.ir.operations.shared import SharedOperations, Statements

__all__ = ["BY_NUMPY_NAME", "OPERATIONS", "Op", "Operation"]

BY_NUMPY_NAME = {op.numpy: op for op in OPERATIONS.values() if op.numpy}


class Op(
    Statements,
    SharedOperations,
    IntegerOperations,
    RealOperations,
    FixedOperations,
    ScaledOperations,
    LongOperations,
    PairedOperations,
):
    """Every operation, by name."""
