"""The functions, besides NAME_step, that take arguments and store to the states."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from qsmith.language.declarations import Spec
from qsmith.language.signal import Signal


class EntryPoint(NamedTuple):
    name: str  # the C function is NAME_<name>
    struct: str  # it takes a NAME_<struct>, and the Stepper's method of this name runs its Python
    resets: bool  # it calls NAME_init first
    purpose: str  # for the header


INIT_FROM = EntryPoint(
    "init_from",
    "start",
    True,
    "Or call this, to start from values that are known only at run time.",
)
CONFIGURE = EntryPoint(
    "configure",
    "parameters",
    False,
    "Replaces the default parameters, and keeps the estimate. No step may interrupt it.",
)
REFRESH = EntryPoint(  # takes nothing, and is not in the header
    "refresh",
    "",
    False,
    "Works out what the step keeps only to save time, once the other states have been set.",
)
QUICK = EntryPoint(  # takes the step's own arguments, and is not in the header
    "quick_step",
    "",
    False,
    "The step in cheaper formats, for while every value is near its size in the scenarios. If one "
    "is not, it changes no state, and gives OVERFLOW.",
)
CATCH_UP = EntryPoint(  # takes nothing, and is not in the header
    "catch_up",
    "",
    False,
    "Gives back the states of which the quick step has been keeping copies. Nothing is lost.",
)
ENTRY_POINTS = (INIT_FROM, CONFIGURE, REFRESH)


def entry_inputs(spec: Spec) -> dict[EntryPoint, Mapping[str, Signal]]:
    """The entry points that a spec has, and the arguments of each."""
    return {INIT_FROM: spec.start.inputs} if spec.start else {}
