"""A physical quantity, and the integer counts that carry it."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qsmith.errors import SpecError

Floats = NDArray[np.float64]

MAX_ELEMENTS = 16_384
MAX_COUNT_BITS = 52  # which the float64 reference holds exactly


def finite_array(value: ArrayLike, what: str) -> Floats:
    """A read-only float copy of `value`, or an error that names `what`."""
    try:
        if np.iscomplexobj(value):
            raise TypeError
        array = np.array(value, dtype=np.float64)
    except (TypeError, ValueError):
        raise SpecError(f"{what} must be a number or an array of numbers, not {value!r}.") from None
    if not np.isfinite(array).all():
        raise SpecError(f"{what} must be finite, not {value!r}.")
    if not 0 < array.size <= MAX_ELEMENTS:
        raise SpecError(f"{what} has {array.size} elements; it needs 1 to {MAX_ELEMENTS}.")
    array.flags.writeable = False
    return array


def integer_dtype(given: Any, what: str) -> np.dtype[Any]:
    try:
        dtype: np.dtype[Any] = np.dtype(given)
    except TypeError:
        dtype = np.dtype(object)
    if dtype.kind not in "iu":
        raise SpecError(f"{what} takes an integer dtype, such as np.uint16, not {given!r}.")
    return dtype.newbyteorder("=")


def integer_array(value: ArrayLike, dtype: np.dtype[Any], what: str) -> Floats:
    array, ends = finite_array(value, what), np.iinfo(dtype)
    lo, hi = max(ends.min, -(2**MAX_COUNT_BITS)), min(ends.max, 2**MAX_COUNT_BITS)
    if ((array % 1 != 0) | (array < lo) | (array > hi)).any():
        raise SpecError(f"{what} must be whole, and from {lo} to {hi}, not {value!r}.")
    return array


def element_name(name: str, shape: tuple[int, ...], flat: int) -> str:
    """`z`, `z[1]` or `P[0,1]`: how messages, columns and mappings name one element."""
    if not shape:
        return name
    return f"{name}[{','.join(str(i) for i in np.unravel_index(flat, shape))}]"


class Signal:
    """A quantity in [lo, hi], carried as integer counts: value = offset + resolution × count.

    For a 12-bit converter of 3.3 V, write `qs.Signal(0, 3.3, resolution=3.3 / 4095, unit="V")`. The
    C takes the counts, and the Python function takes the values. Both clamp an input that is
    outside the range, and raise the flag `input_range`.

    `shape` makes a vector or a matrix, and the other arguments may then differ per element. An
    element with `lo == hi` is a constant. An `optional` input may be absent on any step. With
    `rails="missing"`, a reading at either end of the range counts as absent.
    """

    dtype: np.dtype[Any] | None = None  # of an Integer

    def __init__(
        self,
        lo: ArrayLike,
        hi: ArrayLike,
        *,
        resolution: ArrayLike,
        offset: ArrayLike = 0,
        unit: str | list[str] | tuple[str, ...] = "",
        shape: int | tuple[int, ...] = (),
        optional: bool | list[bool] | tuple[bool, ...] = False,
        rails: Literal["clamp", "missing"] = "clamp",
    ) -> None:
        given = {"lo": lo, "hi": hi, "resolution": resolution, "offset": offset}
        numbers = [finite_array(value, f"A Signal's {name}") for name, value in given.items()]
        units, optionals = np.array(unit, dtype=str), np.array(optional, dtype=bool)
        self.shape = _common_shape(shape, [*numbers, units, optionals])
        self.lo, self.hi, self.resolution, self.offset = (
            np.broadcast_to(number, self.shape) for number in numbers
        )
        self.units = np.broadcast_to(units, self.shape)
        self.optional = np.broadcast_to(optionals, self.shape)
        self.rails = rails
        if rails not in ("clamp", "missing"):
            raise SpecError(f"A Signal's rails must be 'clamp' or 'missing', not {rails!r}.")
        if (self.lo > self.hi).any():
            raise SpecError(
                f"A Signal's lo ({_brief(self.lo)}) is above its hi ({_brief(self.hi)})."
            )
        if (self.resolution <= 0).any():
            raise SpecError(f"A Signal's resolution must be positive, not {resolution!r}.")
        self.constant: NDArray[np.bool_] = np.asarray(self.lo == self.hi)
        self.count_lo, self.count_hi = self._count_range()

    @property
    def size(self) -> int:
        return int(self.lo.size)

    @property
    def may_be_absent(self) -> NDArray[np.bool_]:
        return np.asarray((self.optional | (self.rails == "missing")) & ~self.constant)

    def counts(self, values: ArrayLike) -> Floats:
        """Give the counts nearest to values, as floats, so that NaN and wild values survive."""
        with np.errstate(over="ignore"):
            return np.asarray(np.rint((np.asarray(values) - self.offset) / self.resolution))

    def values(self, counts: ArrayLike) -> Floats:
        """Give the physical values that counts stand for."""
        values = self.offset + self.resolution * np.asarray(counts)
        return np.asarray(
            np.where(self.constant, self.lo, values) if self.constant.any() else values
        )

    def _count_range(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        lo, hi = (np.where(self.constant, 0.0, self.counts(end)) for end in (self.lo, self.hi))
        if ((lo == hi) & ~self.constant).any():
            raise SpecError(f"{self!r} spans less than one count. Give a finer resolution.")
        if max(-lo.min(), hi.max()) > 2**MAX_COUNT_BITS:
            raise SpecError(
                f"{self!r} needs counts from {lo.min():.0f} to {hi.max():.0f}, which do not fit "
                f"{MAX_COUNT_BITS} bits. Give a coarser resolution, or an offset."
            )
        return lo.astype(np.int64), hi.astype(np.int64)

    def __repr__(self) -> str:
        lo, hi, resolution = (_brief(a) for a in (self.lo, self.hi, self.resolution))
        shape = f", shape={self.shape}" if self.shape else ""
        return f"Signal({lo}, {hi}, resolution={resolution}{shape})"


class Setting(Signal):
    """A number within [lo, hi] that data need not give, since it has a default.

    Unless `resolution` says otherwise, a count is 2⁻³⁰ of the range or so.
    """

    def __init__(
        self,
        default: ArrayLike,
        lo: ArrayLike,
        hi: ArrayLike,
        *,
        resolution: ArrayLike | None = None,
        unit: str = "",
        shape: int | tuple[int, ...] = (),
    ) -> None:
        given, what = {"default": default, "lo": lo, "hi": hi}, f"A {type(self).__name__}"
        usual, low, high = (finite_array(x, f"{what}'s {name}") for name, x in given.items())
        try:
            usual, low, high = np.broadcast_arrays(usual, low, high)
        except ValueError:
            raise SpecError(f"{what}'s default, lo and hi must have one shape.") from None
        if not ((low <= usual) & (usual <= high)).all():
            raise SpecError(f"{what}'s default {default!r} is not within [{lo!r}, {hi!r}].")
        if resolution is None:
            resolution = np.ldexp(1.0, np.frexp(np.maximum(-low, high))[1] - 30)
        super().__init__(low, high, resolution=resolution, unit=unit, shape=shape)
        self.default: Floats = self.values(self.counts(usual))


class Parameter(Setting):
    """An input that is set rarely, such as a time constant or a sensor's trim.

    Firmware sets it with NAME_configure, which also computes all that depends on Parameters alone,
    so that work leaves the step. NAME_init applies `default`. In data, a Parameter is one value for
    a whole recording, or is left out. `qs.fit` tunes Parameters on a log.
    """


def _brief(array: Floats) -> str:
    return f"{array.flat[0]:g}" if (array == array.flat[0]).all() else str(array.tolist())


def _common_shape(
    shape: int | tuple[int, ...], arguments: list[NDArray[np.generic]]
) -> tuple[int, ...]:
    shapes = [argument.shape for argument in arguments]
    wanted: tuple[int, ...] | None
    common: tuple[int, ...] | None
    try:
        wanted = np.broadcast_shapes(shape)
        common = np.broadcast_shapes(wanted, *shapes)
    except (TypeError, ValueError):
        wanted = common = None
    if common is None or (wanted and common != wanted):
        raise SpecError(
            f"A Signal's arguments have shapes {sorted(set(shapes))}, which do not fit each other "
            f"and shape={shape!r}."
        )
    size = int(np.prod(common, dtype=object))
    if not 0 < size <= MAX_ELEMENTS:
        raise SpecError(f"A Signal has {size} elements; it needs 1 to {MAX_ELEMENTS}.")
    return common
