"""Any source of samples, to the Dataset for a spec's inputs."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from qsmith.dataset import Dataset
from qsmith.errors import DataError
from qsmith.logs.log import Log
from qsmith.logs.mapping import ColumnMapping, Feeds, assign_columns
from qsmith.logs.messages import listed, note, quoted
from qsmith.logs.names import ColumnIndex
from qsmith.logs.tables import Table, as_table
from qsmith.logs.text import read_log
from qsmith.spec.signal import Floats, Signal, element_name

if TYPE_CHECKING:
    from pandas import DataFrame

Source: TypeAlias = "str | os.PathLike[str] | Log | DataFrame | Mapping[str, ArrayLike] | Dataset"


def load_dataset(
    source: Source, inputs: Mapping[str, Signal], mapping: ColumnMapping | None = None
) -> Dataset:
    """Samples in physical units. They may share memory with `source`: do not write to them."""
    if isinstance(source, Dataset):
        return source
    if isinstance(source, str | os.PathLike):
        source = read_log(source)
    table = as_table(source)
    index = ColumnIndex(table.name, table.columns)
    feeds = assign_columns(index, inputs, mapping or {}, arrays=table.rows is None)
    columns = {i: table.read(i) for feed in feeds.values() for i in feed.values()}
    if table.rows is None and not mapping:
        _refuse_unknown_inputs(table, columns, inputs)
    steps = _count_steps(table, columns)
    values = {
        name: _assemble(table, columns, steps, name, signal, feeds[name])
        for name, signal in inputs.items()
    }
    dataset = Dataset(table.name, values)
    if isinstance(source, Log):
        dataset = replace(dataset, starts=source.starts, lines=source.lines)
        dataset = _settle_empty_rows(dataset, source, inputs)
    for name, signal in inputs.items():
        _refuse_gaps(dataset, table, name, signal, feeds[name])
    return dataset


def _refuse_unknown_inputs(
    table: Table, columns: Mapping[int, Floats], inputs: Mapping[str, Signal]
) -> None:
    unknown = [name for i, name in enumerate(table.columns) if i not in columns]
    if unknown:
        raise DataError(
            f"{table.name} has {listed(unknown)}, but the inputs are {listed(list(inputs))}."
        )


def _count_steps(table: Table, columns: Mapping[int, Floats]) -> int:
    lengths = {len(column): table.columns[i] for i, column in columns.items()}
    if len(lengths) > 1:
        each = ", ".join(f"{quoted(name)} has {length}" for length, name in lengths.items())
        raise DataError(f"{table.name}: the arrays differ in their number of steps: {each}.")
    steps = next(iter(lengths), table.rows)
    if not steps:
        raise DataError(f"{table.name} has no rows.")
    return steps


def _assemble(
    table: Table, columns: Mapping[int, Floats], steps: int, name: str, signal: Signal, feed: Feeds
) -> Floats:
    shape = (steps, *signal.shape)
    for flat, position in feed.items():
        given, wanted = columns[position].shape, shape if flat is None else (steps,)
        if given != wanted and not (signal.size == 1 and given in (shape, (steps,))):
            target = name if flat is None else element_name(name, signal.shape, flat)
            raise DataError(
                f"{table.name}, column {quoted(table.columns[position])}: has shape {given}, "
                f"but {quoted(target)} needs {wanted}, with the steps first."
            )
    if None in feed or len(feed) == signal.size == 1:
        values = columns[next(iter(feed.values()))].reshape(shape)
    else:
        values = np.empty(shape)
        for flat, position in feed.items():
            values.reshape(steps, -1)[:, flat] = columns[position]
    return np.where(signal.constant, signal.lo, values) if signal.constant.any() else values


def _settle_empty_rows(dataset: Dataset, log: Log, inputs: Mapping[str, Signal]) -> Dataset:
    """An empty row is a step if every input may be absent. Otherwise it can only be a spacer."""
    empty = log.empty_rows
    if not empty.size:
        return dataset
    lines = log.lines[empty].tolist()
    if all((signal.may_be_absent | signal.constant).all() for signal in inputs.values()):
        note(log.name, lines, "empty, so read as a step with every input absent.")
        return dataset
    note(log.name, lines, "empty, so left out.")
    starts = set((log.starts - np.searchsorted(empty, log.starts)).tolist())
    return Dataset(
        dataset.name,
        {name: np.delete(values, empty, axis=0) for name, values in dataset.values.items()},
        starts=tuple(sorted(starts - {dataset.steps - empty.size})),
        lines=np.delete(log.lines, empty),
    )


def _refuse_gaps(dataset: Dataset, table: Table, name: str, signal: Signal, feed: Feeds) -> None:
    if signal.may_be_absent.all():
        return
    gaps = np.isnan(dataset.values[name])
    if signal.may_be_absent.any():
        gaps &= ~signal.may_be_absent
    if gaps.any():
        step, flat = divmod(int(gaps.argmax()), signal.size)
        column = table.columns[feed[None if None in feed else flat]]
        raise DataError(
            f"{dataset.place(step)}, column {quoted(column)}: empty or NaN, but "
            f"{quoted(element_name(name, signal.shape, flat))} cannot be absent. "
            "Fill the gap, or give its Signal optional=True."
        )
