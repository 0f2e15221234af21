"""From --data and --map to each estimator's datasets."""

from collections.abc import Sequence
from pathlib import Path

from qsmith.api import Estimator
from qsmith.dataset import Dataset
from qsmith.errors import DataError
from qsmith.logs import load_dataset, parse_mapping


def load_logs(
    estimators: Sequence[Estimator], logs: Sequence[Path], map_options: Sequence[str]
) -> dict[Estimator, list[Dataset]]:
    """A mapping applies to each estimator that has its input."""
    mapping = parse_mapping(map_options)
    if mapping and not logs:
        raise DataError("--map names the columns of a log, so it needs --data.")
    inputs = dict.fromkeys(name for estimator in estimators for name in estimator.inputs)
    for target in mapping:
        if _input_of(target) not in inputs:
            listed = ", ".join(map(repr, inputs))
            raise DataError(f"--map names {target!r}, but the inputs are {listed}.")

    def load(estimator: Estimator, log: Path) -> Dataset:
        own = {key: value for key, value in mapping.items() if _input_of(key) in estimator.inputs}
        return load_dataset(log, estimator.inputs, own)

    return {estimator: [load(estimator, log) for log in logs] for estimator in estimators}


def _input_of(target: str) -> str:
    return target.partition("[")[0].strip()
