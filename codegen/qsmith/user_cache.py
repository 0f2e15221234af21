"""Where qsmith keeps what it can make again."""

from __future__ import annotations

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """$QSMITH_CACHE, or else the user's cache folder. It may not exist yet."""
    chosen = os.environ.get("QSMITH_CACHE") or platformdirs.user_cache_dir("qsmith")
    return Path(chosen).absolute()
