"""A log's time column: whether it agrees with the spec's rate, and where the clock restarts."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qsmith.errors import DataError
from qsmith.language.dataset import Dataset
from qsmith.language.signal import Floats
from qsmith.logs.log import Log, TimeChoice
from qsmith.logs.messages import note, quoted, remark
from qsmith.logs.monitor import MONITOR_TIME
from qsmith.logs.names import KEYSIGHT_TIME, ColumnIndex, split_unit

RATE_TOLERANCE = 0.1
SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0}
_SPELLINGS = {
    **{unit: unit for unit in SECONDS},
    **dict.fromkeys(["sec", "secs", "seconds"], "s"),
    **dict.fromkeys(["millis", "msec", "milliseconds"], "ms"),
    **dict.fromkeys(["μs", "micros", "usec", "microseconds"], "us"),
}
_LIKELY_UNITS = ("s", "ms", "us", "ns")
_NAME = re.compile(r"(?:time[ _]?stamp|date[ _]?time|elapsed|uptime|time|t)[ _]?(\w*)")
_COARSE_STEPS = 32  # ticks, over which to take the step of a clock that is too coarse for one
# A scenario's log, and one given to `Estimator.run`, is out of the reach of the option.
IGNORING_TIME = "--time none, or in Python qs.Recorded(LOG, time=False)"
GAP = 5  # steps, which no jitter explains
# Lost samples leave whole steps. Of a late loop's delays, half are over a quarter of a step from a
# whole number. So a quarter of the delays being that far off lies midway between the two.
_OFF_GRID = 0.25
# Of counters as they are read, and of 32 bits that are printed in the next unit or two up.
_PERIODS = (2.0**16, 2.0**24, 2.0**31, 2.0**32, 2.0**32 / 1e3, 2.0**32 / 1e6)


class Time(NamedTuple):
    position: int
    unit: str  # empty if it is not known
    values: Floats


class Pace(NamedTuple):
    step: float  # the usual one, in the column's unit
    missing: Floats  # steps, before each row
    runs_late: bool = False  # the delays are of any length, so no clock's ticks went unlogged


def time_candidates(index: ColumnIndex, choice: TimeChoice) -> list[tuple[int, str]]:
    """The columns that may hold time, each with its unit if that is known."""
    if choice is False:
        return []
    if choice is not None:
        name, _, unit = choice.rpartition(":")
        if unit.casefold() in _SPELLINGS and index.find(choice) is None:
            return [(index.require(name), _SPELLINGS[unit.casefold()])]
        position = index.require(choice)
        return [(position, _time_unit(index.columns[position]) or "")]
    units = enumerate(map(_time_unit, index.columns))
    return [(position, unit) for position, unit in units if unit is not None]


def _time_unit(column: str) -> str | None:
    """Empty if the name does not say, and None if it is not a name for time."""
    name, unit = (part.casefold() for part in split_unit(column))
    if unit and unit not in _SPELLINGS:
        return "" if name.startswith("time") and _NAME.fullmatch(name) else None
    if name in _SPELLINGS and len(name) > 3:
        return _SPELLINGS[name]
    match = _NAME.fullmatch(name)
    if match and (not match[1] or (match[1] in _SPELLINGS and len(name) > 2)):
        return _SPELLINGS.get(unit or match[1], "")
    return "s" if column in (MONITOR_TIME, KEYSIGHT_TIME) else None


def find_time(log: Log, choice: TimeChoice) -> Time | None:
    """A time that cannot be read is refused, since without it a gap or a reboot would go unseen."""
    faults = []
    for position, unit in time_candidates(log.index, choice):
        name = log.columns[position]
        # A bare `t` is as often a tag, or a temperature, which does not rise on nearly every row.
        is_doubtful = not choice and name.casefold() == "t" and position not in log.clocks
        try:
            times = log.column(position)
        except DataError as error:
            if choice:
                raise
            faults += [error] * (not is_doubtful)
            continue
        if choice and times.ndim != 1:
            raise DataError(f"{log.name}, column {quoted(name)}: needs one time for each step.")
        if times.ndim == 1 and (not is_doubtful or 4 * (np.diff(times) > 0).sum() > 3 * len(times)):
            return Time(position, "s" if position in log.clocks else unit, times)
    if faults:
        raise DataError(f"{faults[0]} Mend it, or go on without the time, with {IGNORING_TIME}.")
    return None


def timed(
    dataset: Dataset, log: Log, time: Time, rate: float | None
) -> tuple[Dataset, Pace | None]:
    """`dataset` with a recording for each run of the clock, and the steps missing before each row.

    Refuses a log that is off the rate.
    """
    dataset, pace = paced(dataset, log, time, with_pace=bool(rate))
    if not (rate and pace):
        return dataset, None
    _require_rate(dataset.name, log.columns[time.position], time.unit, pace.step, rate)
    return dataset, pace


def paced(
    dataset: Dataset, log: Log, time: Time, with_pace: bool = True
) -> tuple[Dataset, Pace | None]:
    column, times = log.columns[time.position], time.values
    if np.isinf(times).any():
        times = np.where(np.isinf(times), np.nan, times)
    times = unwrapped(times[:, None])[:, 0]
    dataset = _split_at_restarts(dataset, column, times)
    return dataset, _pace(dataset, column, times) if with_pace else None


def unwrapped(columns: Floats) -> Floats:
    """A counter that falls by its whole range, less about one usual step, has only wrapped."""
    steps = np.diff(columns, axis=0)
    if not (steps < 0).any():
        return columns
    most, added = GAP * _median(steps[steps > 0]), np.zeros(columns.shape)
    for period in _PERIODS:
        is_wrap = (steps < -period / 2) & (steps + period > 0) & (steps + period <= most)
        added[1:] += period * is_wrap
    return np.asarray(columns + np.cumsum(added, axis=0))


def _split_at_restarts(dataset: Dataset, column: str, times: Floats) -> Dataset:
    """A clock that falls back at least halfway to where it began shows a reboot."""
    falls = np.setdiff1d(np.flatnonzero(times[1:] < times[:-1]) + 1, dataset.starts)
    if len(falls) > max((times[1:] > times[:-1]).sum(), 1):
        raise DataError(
            f"{dataset.name}: the time in column {quoted(column)} runs backward. "
            f"Put the oldest row first, or use {IGNORING_TIME}."
        )
    origin = np.nanmin(times) if len(falls) else 0
    # One wild time is no reboot, so the rows on either side of the fall have to agree.
    before = np.fmin(times[falls - 1], times[np.maximum(falls - 2, 0)])
    is_restart = (times[falls] < before) & (times[falls] - origin <= (before - origin) / 2)
    after = times[np.minimum(falls + 1, len(times) - 1)]
    is_restart &= ~(after > times[falls - 1])
    what = f"the time in column {quoted(column)}"
    note_steps(dataset, falls[is_restart], f"{what} starts again, so a new recording starts here.")
    back = falls[~is_restart]
    # A monitor's stamps may fall, but the order in which its lines arrived is sure.
    is_in_order = _is_wild(times, back) | _is_wild(times, back - 1) | (column == MONITOR_TIME)
    note_steps(dataset, back[is_in_order], f"kept in the file's order, though {what} steps back.")
    for fall in back[~is_in_order][:1].tolist():
        raise DataError(
            f"{dataset.place(fall)}: {what} steps back by {times[fall - 1] - times[fall]:.6g}. If "
            "the rows are out of order, sort them by time. If one time is wrong, mend it or leave "
            f"its cell empty. To run the rows as they stand, use {IGNORING_TIME}."
        )
    return replace(dataset, starts=tuple(sorted({*dataset.starts, *falls[is_restart].tolist()})))


def _is_wild(times: Floats, rows: np.typing.NDArray[np.intp]) -> np.typing.NDArray[np.bool_]:
    """Whether a row fills a step between its neighbours, and its time fits nowhere in the log."""
    if not len(rows):
        return np.zeros(0, bool)
    padded, step = np.pad(times, 1, constant_values=np.nan), _median(np.diff(times))
    fills = abs(padded[rows + 2] - padded[rows] - 2 * step) < step / 2
    return np.asarray(fills & ((times[rows] < times[0] - step) | (times[rows] > times[-1] + step)))


def _pace(dataset: Dataset, column: str, times: Floats) -> Pace | None:
    steps = np.diff(times)
    steps[np.array(dataset.starts[1:], int) - 1] = np.nan
    step = _median(steps)
    if math.isnan(step):
        return None
    # Whole milliseconds at 400 Hz step by 2 or 3, and a monitor stamps lines in bursts.
    is_coarse = column == MONITOR_TIME or 10 * (steps == 0).sum() > len(steps)
    is_even = np.mean(steps == step) > 1 - RATE_TOLERANCE / 2  # as whole seconds are at 1 Hz
    is_coarse |= step < 1 / RATE_TOLERANCE and not np.nanmax(steps % 1) and not is_even
    span = 3
    if is_coarse:
        ticks = max(int((steps > 0).sum()), 1)
        longest = max(part.stop - part.start for part in dataset.recordings)
        span = min(_COARSE_STEPS * -(-len(steps) // ticks), longest - 1)
        if 2 * ticks < _COARSE_STEPS and 2 * ticks < len(steps):
            # The rows between two ticks are still a measure, if there are enough to count on.
            whole = np.flatnonzero(steps > 0)
            if len(whole) > 1 and whole[-1] - whole[0] >= _COARSE_STEPS:
                between = steps[whole[0] + 1 : whole[-1] + 1]
                if np.isfinite(between).all() and column != MONITOR_TIME:
                    return Pace(float(between.mean()), np.zeros(len(times)))
            remark(f"{dataset.name}: column {quoted(column)} barely moves, so no rate was checked.")
            return None
        spans = [times[part][span:] - times[part][:-span] for part in dataset.recordings]
        step = _median(np.concatenate(spans)) / span
    if not step > 0:
        raise DataError(f"{dataset.name}: the time in column {quoted(column)} does not advance.")
    # A row that is merely stamped late is made up for by its neighbours. A gap delays them all.
    least = GAP * max(step, _median(steps[steps > 0])) if is_coarse else 1.5 * step
    after, missing = np.flatnonzero(steps > least) + 1, np.zeros(len(times))
    near = np.clip(after[:, None] + np.arange(-span, span), 0, len(times) - 1)
    delays = (times[near] - times[after, None]) / step - near
    jumps = np.median(delays[:, span:], axis=1) - np.median(delays[:, :span], axis=1)
    missing[after] = np.rint(np.fmin(jumps, steps[after - 1] / step - 1).clip(0))
    if is_coarse:
        missing *= missing >= GAP
    delayed = steps[np.flatnonzero(missing) - 1] / step
    off_grid = abs(delayed - np.rint(delayed)) > _OFF_GRID
    return Pace(step, missing, runs_late=bool(off_grid.sum() > _OFF_GRID * len(delayed)))


def _require_rate(name: str, column: str, unit: str, step: float, rate: float) -> None:
    used = unit or min(_LIKELY_UNITS, key=lambda u: abs(math.log(step * SECONDS[u] * rate)))
    seconds = step * SECONDS[used]
    if abs(seconds * rate - 1) > RATE_TOLERANCE * (1 + 1e-9):
        guess = "" if unit else f" (if it is in {used}; say which with --time '{column}:UNIT')"
        raise DataError(
            f"{name}: the time in column {quoted(column)} has a median step of "
            f"{seconds:.4g} s, which is {1 / seconds:.4g} Hz{guess}, but the spec's rate is "
            f"{rate:g} Hz. Mend the rate or resample the log. To go on regardless, use "
            f"{IGNORING_TIME}."
        )
    if not unit and used != "s":
        remark(f"{name}: column {quoted(column)} fits the rate if it is in {used}.")


def _median(values: Floats) -> float:
    known = values[np.isfinite(values)]
    return float(np.median(known, overwrite_input=True)) if len(known) else math.nan


def note_steps(dataset: Dataset, steps: np.typing.NDArray[np.intp], text: str) -> None:
    if dataset.lines is not None:
        note(dataset.name, dataset.lines[steps].tolist(), text)
    elif len(steps):
        more = f" and {len(steps) - 1} more" * (len(steps) > 1)
        remark(f"{dataset.place(int(steps[0]))}{more}: {text}")
