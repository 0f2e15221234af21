"""qsmith: a compiler from Python estimators to fixed-point C for microcontrollers.

The contracts in pyproject.toml say which package may import which.
"""

from qsmith.api import Estimator, estimator
from qsmith.check.command import check
from qsmith.errors import DataError, FileError, QsmithError, SpecError, ToleranceError, ToolError
from qsmith.estimators.attitude.attitude import Attitude
from qsmith.estimators.clock import Clock
from qsmith.estimators.common import Box
from qsmith.estimators.covariance import Covariance
from qsmith.estimators.ekf.ekf import EKF
from qsmith.estimators.hammerstein.hammerstein import Hammerstein
from qsmith.estimators.kalman.kalman import Kalman
from qsmith.estimators.linear import Filter, StateSpace
from qsmith.estimators.lms import APA, NLMS
from qsmith.estimators.rls import RLS
from qsmith.estimators.sets.disturbances import Ball, Polytope
from qsmith.estimators.sets.feasible_set import FeasibleSet
from qsmith.estimators.sets.set_membership import SetMembership, SystemBounds
from qsmith.estimators.sets.set_theory import least_squares_region, samples_for_width
from qsmith.estimators.tracker.tracker import Tracker, smooth
from qsmith.estimators.tsqn.saturation import Saturation
from qsmith.estimators.tsqn.tsqn import TSQN
from qsmith.estimators.tsqn.tsqn_intervals import confidence_interval
from qsmith.fitting.parameters import fit
from qsmith.language.declarations import Composite, Enclosure, Start, State, Tolerance
from qsmith.language.derivatives import jacobian
from qsmith.language.extensions import (
    array,
    flag,
    limit,
    loop,
    lower,
    optional,
    present,
    roughly_less,
    tabulate,
    upper,
    when,
    wrap,
    zeros,
)
from qsmith.language.flags import Failure, Flag
from qsmith.language.gaps import Gaps
from qsmith.language.result import Result
from qsmith.language.signal import Parameter, Signal
from qsmith.language.special_signals import Integer, Timer, Tunable
from qsmith.logs import Recorded, read_log
from qsmith.run.board.link import BoardError
from qsmith.scenarios.patterns import pattern
from qsmith.version import VERSION

__version__ = VERSION
__all__ = [
    "APA",
    "EKF",
    "NLMS",
    "RLS",
    "TSQN",
    "Attitude",
    "Ball",
    "BoardError",
    "Box",
    "Clock",
    "Composite",
    "Covariance",
    "DataError",
    "Enclosure",
    "Estimator",
    "Failure",
    "FeasibleSet",
    "FileError",
    "Filter",
    "Flag",
    "Gaps",
    "Hammerstein",
    "Integer",
    "Kalman",
    "Parameter",
    "Polytope",
    "QsmithError",
    "Recorded",
    "Result",
    "Saturation",
    "SetMembership",
    "Signal",
    "SpecError",
    "Start",
    "State",
    "StateSpace",
    "SystemBounds",
    "Timer",
    "Tolerance",
    "ToleranceError",
    "ToolError",
    "Tracker",
    "Tunable",
    "array",
    "check",
    "confidence_interval",
    "estimator",
    "fit",
    "flag",
    "jacobian",
    "least_squares_region",
    "limit",
    "loop",
    "lower",
    "optional",
    "pattern",
    "present",
    "read_log",
    "roughly_less",
    "samples_for_width",
    "smooth",
    "tabulate",
    "upper",
    "when",
    "wrap",
    "zeros",
]
