"""One call of a step function: its `s`, its inner estimators, and the bounds on its results."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from qsmith.errors import QsmithError
from qsmith.spec.declarations import Spec, State, check_name
from qsmith.spec.flags import Flag
from qsmith.spec.modes import Mode
from qsmith.spec.signal import Signal
from qsmith.spec.source import blame, error_here

Slots = dict[str, Any]  # every state's current array, by its path


class Stepper:
    """Steps one estimator, whose states are the slots that start with `prefix`."""

    def __init__(self, spec: Spec, mode: Mode, slots: Slots, prefix: str = "") -> None:
        self.spec, self.mode, self.slots, self.prefix = spec, mode, slots, prefix
        self.inner = {
            name: Stepper(state, mode, slots, f"{prefix}{name}.")
            for name, state in spec.state.items()
            if isinstance(state, Spec)
        }
        self.bounds = {
            prefix + name: state.bounds
            for name, state in spec.state.items()
            if isinstance(state, State) and state.bounds
        }
        self.pinned = {name: _ends(signal) for name, signal in spec.outputs.items()}
        self.view = StateView(self)

    def step(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        returned = self.spec.step(self.view, **inputs)
        if not isinstance(returned, Mapping) or not returned:
            raise self.spec.source.error(
                f"`{self.spec.name}` must return its outputs by name, not {returned!r}.",
                'End it with something like: return {"angle": s.angle}',
            )
        outputs = dict(returned)
        for path, (lo, hi) in self.bounds.items():
            loose = self.slots[path]
            self.slots[path] = held = self.mode.limit(loose, lo, hi, Flag.STATE_BOUND)
            outputs.update({name: held for name, value in outputs.items() if value is loose})
        for name, (lo, hi) in self.pinned.items():
            value = self.mode.array(self._output(outputs, name))
            if lo.shape not in ((), value.shape):
                raise self.spec.source.error(
                    f"The output `{name}` has shape {value.shape}, but is pinned as {lo.shape}."
                )
            outputs[name] = self.mode.limit(value, lo, hi, Flag.OUTPUT_RANGE)
        return {name: self.mode.array(value) for name, value in outputs.items()}

    def check_outputs(self, outputs: Mapping[str, Any]) -> None:
        """Checks that need to run only once."""
        for name, value in outputs.items():
            check_name(name, f"{self.spec.source}: An output")
            if not value.size:
                raise self.spec.source.error(f"The output `{name}` is empty.")
        for name in (*self.spec.tolerance, *self.spec.units):
            self._output(outputs, name)

    def _output(self, outputs: Mapping[str, Any], name: str) -> Any:
        if name not in outputs:
            raise self.spec.source.error(
                f"`{self.spec.name}` has no output `{name}`. It returns {', '.join(outputs)}."
            )
        return outputs[name]

    def __call__(self, *args: Any, **given: Any) -> dict[str, Any]:
        """Step this estimator from inside another."""
        signals = self.spec.inputs
        names = [*list(signals)[: len(args)], *given]
        if len(args) > len(signals) or sorted(names) != sorted(signals):
            raise error_here(f"`s.{self.prefix[:-1]}` takes the inputs {', '.join(signals)}.")
        values = dict(zip(names, [*args, *given.values()], strict=True))
        return self.step({name: self._admit(name, values[name]) for name in signals})

    def _admit(self, name: str, given: Any) -> Any:
        """An inner input is clamped like any other, but is not rounded to counts."""
        signal, mode = self.spec.inputs[name], self.mode
        value = mode.array(given)
        if value.shape != signal.shape:
            raise error_here(
                f"The input `{name}` of `s.{self.prefix[:-1]}` has shape {signal.shape}, "
                f"not {value.shape}."
            )
        lo, hi = _ends(signal)
        if signal.constant.any():
            value = np.where(signal.constant, lo, value)
        if not signal.may_be_absent.any():
            return mode.stored(mode.limit(value, lo, hi, Flag.INNER_RANGE), as_bool=False)
        present = mode.present(given) | ~signal.may_be_absent
        value = mode.limit(np.where(present, value, lo), lo, hi, Flag.INNER_RANGE)
        if signal.rails == "missing":
            present = present & (((value > lo) & (value < hi)) | signal.constant)
        return mode.optional(value, present)


def _ends(signal: Signal) -> tuple[Any, Any]:
    return signal.values(signal.count_lo), signal.values(signal.count_hi)


class StateView:
    """The `s` that a step function is given."""

    __stepper: Stepper

    def __init__(self, stepper: Stepper) -> None:
        vars(self).update(stepper.inner, _StateView__stepper=stepper)

    def __getattr__(self, name: str) -> Any:
        stepper = self.__stepper
        if name not in stepper.spec.state:
            raise _no_state(name)
        return stepper.slots[stepper.prefix + name]

    def __setattr__(self, name: str, value: Any) -> None:
        stepper = self.__stepper
        state = stepper.spec.state.get(name)
        if state is None:
            raise _no_state(name)
        if isinstance(state, Spec):
            raise error_here(f"`s.{name}` is an estimator, which is stepped by calling it.")
        stored = stepper.mode.stored(value, state.is_bool)
        if stored.shape != state.shape:
            raise error_here(f"The state `{name}` has shape {state.shape}, not {stored.shape}.")
        stepper.slots[stepper.prefix + name] = stored


def _no_state(name: str) -> QsmithError:
    return error_here(f"There is no state `{name}`.", f'Declare it: state={{"{name}": 0.0}}.')


@contextlib.contextmanager
def spec_errors(spec: Spec) -> Iterator[None]:
    """Turn whatever a step function raises into an error at its line."""
    try:
        yield
    except QsmithError:
        raise
    except Exception as error:
        # NumPy hides an error from __float__ behind one of its own.
        if isinstance(error.__cause__, QsmithError):
            raise error.__cause__ from None
        code = getattr(spec.step, "__code__", None)
        place = blame(error, (code.co_filename,) if code else (), spec.source)
        by_signal = isinstance(error, IndexError) and "integer" in str(error)
        advice = "To look up a table by a signal, write qs.array(table)[signal]." * by_signal
        raise place.error(f"The spec raised {type(error).__name__}: {error}", advice) from error
