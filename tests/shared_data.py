"""Real logs, which live beside the repository because others recorded them."""

import os
from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data"


def shared_log(name: str) -> Path:
    if not FOLDER.is_dir():
        reason = f"{name} is one of the real logs, and ../shared/data is absent"
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)
    return FOLDER / name
