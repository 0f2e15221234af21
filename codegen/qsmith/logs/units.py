"""A column in one unit, to the unit of the Signal that it feeds."""

from __future__ import annotations

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from qsmith.errors import DataError
from qsmith.language.signal import Floats
from qsmith.logs.messages import quoted, remark
from qsmith.logs.names import UNIT, split_unit

# What firmware means by these, which is tried ahead of the gram, the coulomb and the farad.
_MEANINGS = {
    "g": "standard_gravity",
    "mg": "millistandard_gravity",
    "c": "degC",
    "f": "degF",
    "degc": "degC",
    "degf": "degF",
    "hpa": "hPa",
    "kpa": "kPa",
    "dps": "deg/s",
    "mdps": "millidegree/s",
    "mps": "m/s",
    "mps**2": "m/s**2",
}
_RAW = re.compile(r"(?:raw|adc|lsb|count|code|tick|digit)s?(?: \w+)?", re.I)  # no physical unit
# pint would work out any arithmetic, so it is given only names with one-digit powers.
_PLAIN = re.compile(r"[^\W\d]{1,24}(?:\*\*-?\d)?(?:[*/ ][^\W\d]{1,24}(?:\*\*-?\d)?){0,4}")


def in_unit(values: Floats, source: str, column: str, name: str, ours: str) -> Floats:
    """`values` are those of `column`, which feeds the input `name`, whose unit is `ours`."""
    is_bracketed = bool(UNIT.search(column))
    theirs = split_unit(column)[1] if column != name or is_bracketed else ""
    if not ours or not theirs or _spelt(ours) == _spelt(theirs):
        return values
    pairs = list(itertools.product(_readings(theirs), _readings(ours)))
    registry = _registry()
    for given, wanted in pairs:
        # Root units keep the radian, so that hertz are never taken for radians a second.
        if registry.get_root_units(given)[1] == registry.get_root_units(wanted)[1]:
            if given != wanted:
                remark(f"{source}: the column {quoted(column)} is converted to {quoted(ours)}.")
            converted: Floats = registry.Quantity(values, given).m_as(wanted)
            return converted
    is_raw = bool(_RAW.fullmatch(theirs) and list(_readings(ours)) and not _RAW.fullmatch(ours))
    if (pairs or is_raw) and is_bracketed:  # a suffix, as in `v_a`, may be no unit at all
        raise DataError(
            f"{source}: the column {quoted(column)} cannot be converted to {quoted(ours)}, "
            f"the unit of {quoted(name)}. Map another column, mend either unit, or for a sensor's "
            "raw counts add :counts to the mapping."
        )
    remark(
        f"{source}: the column {quoted(column)} is read as it stands, in {quoted(ours)}, the unit "
        f"of {quoted(name)}. qsmith knows no conversion between them."
    )
    return values


def _spelt(unit: str) -> str:
    unit = unicodedata.normalize("NFKC", unit).strip().replace("°", "deg").replace("μ", "u")
    unit = unit.replace("%", "percent").replace("·", "*").replace("^", "**").replace("deg ", "deg")
    return re.sub(r"(?<=[^\W\d])(-?\d)", r"**\1", re.sub(r" */ *", "/", unit))


def _readings(unit: str) -> Iterator[Any]:
    import pint

    spelt = _spelt(unit)
    for text in filter(_PLAIN.fullmatch, (_MEANINGS.get(spelt.lower(), ""), spelt)):
        for is_exact in (True, False):
            try:
                yield _registry().parse_units(text, case_sensitive=is_exact)
                break
            except (pint.PintError, ValueError, AssertionError):
                continue


@functools.cache
def _registry() -> Any:
    import pint  # it is slow to load, and most logs need no conversion

    return pint.UnitRegistry()
