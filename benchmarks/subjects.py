"""The estimators that the benchmarks share."""

from functools import cache
from pathlib import Path

from qsmith.api import Estimator
from qsmith.cli.spec_file import open_spec

ROOT = Path(__file__).resolve().parents[1]
SPECS = {
    "tracker": ROOT / "benchmarks" / "specs" / "tracker.py",
    **{path.stem: path for path in sorted((ROOT / "examples").glob("*.py"))},
}


@cache
def subject(name: str) -> Estimator:
    with open_spec(f"{SPECS[name]}:{name}") as (estimator,):
        return estimator
