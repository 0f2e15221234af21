"""Exit statuses other than success."""

from typing import Final


class Status:
    CHECK_FAILED: Final = 1
    BAD_INPUT: Final = 2
    FAULT: Final = 3  # in qsmith itself
