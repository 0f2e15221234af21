"""docs/api.md, made from the docstrings that `help()` shows."""

import inspect
from collections.abc import Iterator
from enum import Enum
from typing import Any

import qsmith as qs
from qsmith.cost.summary import CostReport
from qsmith.estimators.sets.set_theory import Ellipsoid
from qsmith.estimators.tsqn.tsqn_intervals import ConfidenceInterval
from qsmith.fitting.parameters import Fit
from qsmith.logs.log import Log
from qsmith.report.report import Report
from qsmith.run.connection import Connection, Step

_OPENING = """\
<!-- `make docs` writes this page from the docstrings. -->

# Python API

Every name here is reached through `import qsmith as qs`, and `help(qs.NAME)` shows the same text. \
[The language](language.md) and each estimator's page have examples, and \
[the glossary](glossary.md) has the terms."""
_WIDTH = 88  # of a signature, beyond which each argument gets a line

GROUPS = {
    "Making and using an estimator": "estimator Estimator check fit smooth read_log Recorded",
    "Declarations": "Signal Integer Parameter Tunable Timer State Composite Covariance Clock "
    "Tolerance Enclosure Start Gaps Failure pattern",
    "Inside a step": "zeros array when loop present optional limit flag roughly_less wrap "
    "tabulate jacobian lower upper",
    "The library": "Tracker Filter StateSpace Kalman EKF Attitude RLS NLMS APA Hammerstein TSQN "
    "SetMembership SystemBounds",
    "Sets, sensors and intervals": "Box Ball Polytope Saturation FeasibleSet least_squares_region "
    "samples_for_width confidence_interval",
    "Errors": "QsmithError SpecError ToleranceError DataError FileError ToolError BoardError",
    "What calls give": "Result Flag",
}
# These follow the last group. Users are given them, and never make them.
GIVEN = (Report, CostReport, Connection, Step, Fit, Log, ConfidenceInterval, Ellipsoid)
# The members that are for users. The rest serve other parts of qsmith.
MEMBERS = {
    "Estimator": " ".join(name for name in vars(qs.Estimator) if not name.startswith("_")),
    "Signal": "counts values",
    "Composite": "bind",
    "Saturation": "binary",
    "FeasibleSet": "of contains is_empty interval box diameter",
    "Result": "raw raised flag_counts",
    "Report": "passed failures misfits blames saturation to_dict html write_html",
    "CostReport": "speedup worst_cycles to_dict",
    "Connection": "step run configure reset cycles close",
    "Step": "raw flags raised",
    "Fit": "to_dict",
    "Ellipsoid": "contains box diameter",
}


def api_page() -> str:
    parts = [_OPENING]
    for title, names in GROUPS.items():
        parts.append(f"## {title}")
        for name in names.split():
            parts += _entry(getattr(qs, name))
    for given in GIVEN:
        parts += _entry(given)
    return "\n\n".join(parts) + "\n"


def _entry(thing: Any) -> Iterator[str]:
    name = thing.__name__
    yield f"### {name}"
    if _is_called_by_users(thing):
        yield _signature(f"qs.{name}", thing)
    yield _docstring(name, thing)
    for each in MEMBERS.get(name, "").split():
        member, path = getattr(thing, each), f"{name}.{each}"
        yield f"#### {path}"
        if callable(member):
            yield _signature(path, member)
        yield _docstring(path, member)


def _is_called_by_users(thing: Any) -> bool:
    if thing in (*GIVEN, qs.Estimator, qs.Result, qs.Composite):
        return False
    return not (inspect.isclass(thing) and issubclass(thing, Exception | Enum))


def _signature(name: str, thing: Any) -> str:
    plain = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(thing).parameters.values()
        if each.name != "self"
    ]
    text = str(inspect.Signature(plain)).replace("<class 'float'>", "float")
    text = text.replace("<factory>", "{}")
    if len(name + text) > _WIDTH:
        text = "(\n    " + text[1:-1].replace(", ", ",\n    ") + ",\n)"
    return f"```text\n{name}{text}\n```"


def _docstring(name: str, thing: Any) -> str:
    text = inspect.cleandoc(thing.__doc__ or "")
    if not text or text.startswith(f"{name}("):  # a dataclass makes one up
        raise ValueError(f"{name} is public, and has no docstring.")
    return text
