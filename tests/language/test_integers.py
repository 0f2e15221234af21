"""Integer code as firmware has it, through the whole compiler, against independent answers."""

import binascii
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import qsmith as qs
from c_tools import assert_clean
from qsmith.check.float_twin import float_twin
from qsmith.compiler.real_program import real_program

RANDOM = np.random.default_rng(0)
BYTE, WORD = qs.Integer(np.uint8), qs.Integer(np.uint32)
CRC_TABLE = [zlib.crc32(bytes([n ^ 0xFF])) ^ 0xFF000000 for n in range(256)]


@qs.estimator(
    inputs={"byte": BYTE},
    state={
        "ccitt": qs.State(0xFFFF, dtype=np.uint16),
        "crc32": qs.State(0xFFFFFFFF, dtype=np.uint32),
        "lfsr": qs.State(0xACE1, dtype=np.uint16),
        "recent": qs.State(np.zeros(32), dtype=np.uint8),
        "at": qs.State(0, 0, 31, dtype=np.uint8),
    },
)
def checksums(s, byte):
    def shift(_, crc):
        return np.where(crc & 0x8000, (crc << 1) ^ 0x1021, crc << 1)

    s.ccitt = qs.loop(8, shift, s.ccitt ^ (byte.astype(np.uint16) << 8))
    s.crc32 = qs.array(CRC_TABLE, np.uint32)[(s.crc32 ^ byte) & 0xFF] ^ (s.crc32 >> 8)
    s.lfsr = (s.lfsr >> 1) ^ (-(s.lfsr & 1) & 0xB400)
    s.recent[s.at] = byte
    s.at = (s.at + 1) % 32
    mirrored = qs.loop(8, lambda i, bits: bits | (((byte >> i) & 1) << (7 - i)), np.uint8(0))
    total = s.recent.sum().astype(np.uint8)
    return {"ccitt": s.ccitt, "crc32": ~s.crc32, "lfsr": s.lfsr, "sum": total, "mirrored": mirrored}


def test_checksums_are_those_of_pythons_library(tmp_path):
    message = RANDOM.bytes(80)
    ends, lfsr = range(1, len(message) + 1), [0xACE1]
    for _ in ends:
        lfsr.append(lfsr[-1] >> 1 ^ 0xB400 * (lfsr[-1] & 1))
    expected = {
        "ccitt": [binascii.crc_hqx(message[:end], 0xFFFF) for end in ends],
        "crc32": [zlib.crc32(message[:end]) for end in ends],
        "lfsr": lfsr[1:],
        "sum": [sum(message[:end][-32:]) % 256 for end in ends],
        "mirrored": [int(f"{byte:08b}"[::-1], 2) for byte in message],
    }
    for on in ("reference", "double", "host"):
        result = checksums.run({"byte": list(message)}, on=on)
        assert {name: result[name].tolist() for name in result} == expected
        assert not result.flags.any()
    files = checksums.files(save_state=True, self_test=True)
    assert_clean(files, tmp_path)
    for text in ("uint16_t ccitt;", "uint8_t recent[32];", "uint8_t byte;", "to 65535; exact"):
        assert text in files["checksums.h"]
    assert (
        "^ 0x1021" in files["checksums.c"] and "const uint32_t checksums_" in files["checksums.c"]
    )


def test_a_state_of_integers_is_saved_whole():
    states = {"ccitt": 0xFFFF, "crc32": 0xFFFFFFFE, "recent": np.arange(224, 256)}
    decoded = checksums.decode_state(checksums.encode_state(states))
    for name, value in states.items():
        assert_array_equal(decoded[name], value)


def quotient(a, b):
    """As C divides."""
    return (a - np.fmod(a, b)) // b


def pressure_in_64_bits(raw, fine, p1, p):
    a = fine.astype(np.int64) - 128000
    b = a * a * p[4] + ((a * p[3]) << 17) + (p[2].astype(np.int64) << 35)
    a = ((a * a * p[1]) >> 8) + ((a * p[0]) << 12)
    a = (((1 << 47) + a) * p1) >> 33
    x = quotient((((1048576 - raw.astype(np.int64)) << 31) - b) * 3125, a)
    x += ((p[7] * (x >> 13) * (x >> 13)) >> 25) + ((p[6] * x) >> 19)
    return np.where(a == 0, 0, (x >> 8) + (p[5].astype(np.int64) << 4)).astype(np.uint32)


def pressure_in_32_bits(raw, fine, p1, p):
    a, p = (fine >> 1) - 64000, p.astype(np.int32)
    square = (a >> 2) * (a >> 2)
    b = (((square >> 11) * p[4] + ((a * p[3]) << 1)) >> 2) + (p[2] << 16)
    a = ((32768 + ((((p[1] * (square >> 13)) >> 3) + ((p[0] * a) >> 1)) >> 18)) * p1) >> 15
    x, by = (1048576 - raw - (b >> 12)).astype(np.uint32) * 3125, a.astype(np.uint32)
    x = np.where(x < 0x80000000, (x << 1) // by, x // by * 2)
    a_again = (p[7] * (((x >> 3) * (x >> 3)) >> 13).astype(np.int32)) >> 12
    change = (a_again + (((x >> 2).astype(np.int32) * p[6]) >> 13) + p[5]) >> 4
    return np.where(a == 0, 0, x.astype(np.int32) + change).astype(np.uint32)


@qs.estimator(
    inputs={
        "registers": qs.Integer(np.uint8, shape=6),
        "unsigned": qs.Integer(np.uint16, shape=2),
        "signed": qs.Integer(np.int16, shape=10),
    },
    state={"smooth": 100_000.0},
    tolerance={"hectopascals": 0.001},
)
def barometer(s, registers, unsigned, signed):
    wide = registers.astype(np.int32).reshape(2, 3)
    pressure, heat = (wide[:, 0] << 12) | (wide[:, 1] << 4) | (wide[:, 2] >> 4)
    t1, p1 = unsigned.astype(np.int32)
    gap = (heat >> 4) - t1
    fine = ((((heat >> 3) - (t1 << 1)) * signed[0]) >> 11) + (
        (((gap * gap) >> 12) * signed[1]) >> 14
    )
    precise = pressure_in_64_bits(pressure, fine, p1, signed[2:])
    s.smooth += (np.clip(precise / 256, 30_000, 110_000) - s.smooth) / 8
    return {
        "centidegrees": (fine * 5 + 128) >> 8,
        "pascals": pressure_in_32_bits(pressure, fine, p1, signed[2:]),
        "precise": precise,
        "hectopascals": s.smooth / 100,
    }


def test_a_barometers_compensation_beside_real_code():
    data = {
        name: RANDOM.integers(x.count_lo, x.count_hi + 1, (200, *x.shape)).astype(x.dtype)
        for name, x in barometer.inputs.items()
    }
    data["registers"][0] = [0x65, 0x5A, 0xC0, 0x7E, 0xED, 0x00]
    data["unsigned"][:100] = [27504, 36477]
    data["signed"][:100] = [26435, -1000, -10685, 3024, 2855, 140, -7, 15500, -14600, 6000]
    data["unsigned"][-1, 1] = 0  # so the divisor is zero, which np.where guards against
    s = type("State", (), {"smooth": 100_000.0})()
    with np.errstate(all="ignore"):
        rows = [barometer.spec.step(s, *row) for row in zip(*data.values(), strict=True)]
    assert rows[0]["centidegrees"] == 2508
    assert_allclose([rows[0]["pascals"], rows[0]["precise"] / 256], 100_654, atol=3)
    for on in ("reference", "host"):
        result = barometer.run(data, on=on)
        assert not result.flags.any()
        for name in result:
            assert_allclose(result[name], [row[name] for row in rows], rtol=0, atol=0.001)


@qs.estimator(
    inputs={"x": qs.Signal(-1, 1, resolution=2**-15)},
    state={
        "sums": qs.State(np.zeros(3), dtype=np.int32),
        "combs": qs.State(np.zeros(3), dtype=np.int32),
        "count": qs.State(0, dtype=np.uint8),
        "y": 0.0,
    },
    tolerance={"y": 1e-6},
)
def cic(s, x):
    def decimate():
        value = s.sums[2]
        for i in range(3):
            value, s.combs[i] = value - s.combs[i], value
        s.y = value / 2**27

    s.sums += np.array([(x * 32768).astype(np.int32), s.sums[0], s.sums[1]])
    s.count += 1
    qs.when(s.count % 16 == 0, decimate)
    return {"y": s.y}


def test_a_cic_filter_is_its_fir_though_its_sums_wrap():
    x = RANDOM.integers(0, 2**15, 800) / 2**15
    fir = np.convolve(np.convolve(np.ones(16), np.ones(16)), np.ones(16)) / 16**3
    expected = np.convolve(x, [0, 0, *fir])[15:800:16]
    for on in ("reference", "host"):
        assert_allclose(cic.run({"x": x}, on=on)["y"][15::16], expected, rtol=0, atol=1e-6)
    report = qs.check(cic)
    assert report.passed, report


def estimator(function, **declared):
    inputs = {
        "a": qs.Integer(np.int8, shape=4),
        "word": WORD,
        "x": qs.Signal(-300, 300, resolution=1 / 4),
    }
    return qs.estimator(inputs=inputs, name="probe", **declared)(function)


AS_NUMPY = (
    """
a.sum(); a.cumsum(); a.max(); a.argmin(); np.diff(a); np.sort(a); a.prod(); a @ a; np.ptp(a)
a.reshape(2, 2) @ a.reshape(2, 2); np.clip(a, -5, 100); a.mean(); a / 3; a * x; a < 300; a < x
np.concatenate([a, a.astype(np.uint8)]); np.array([word, a[0]]); divmod(a, 7)[1]; a & (a > 0)
(x > 0) * np.uint8(200) + 100; x.astype(np.int8); x.astype(int) >> 2; np.roll(a, 1)[::2] * 3
(word.astype(np.uint64) * 0x9E3779B97F4A7C15 >> 40).astype(np.uint32); np.select([a > 0], [a], -a)
np.clip(word.astype(np.int64) * word * 77, -5, 2**40); word.astype(np.int64) * word // 2**20 * 0.5
(word.astype(np.uint64) << 32).astype(bool); np.zeros_like(a) + a; a.astype(float) * 100
""".strip()
    .replace("\n", "; ")
    .split("; ")
)


def test_functions_give_numpys_values_and_dtypes():
    def step(s, a, word, x):
        results = [eval(text, {"np": np, "a": a, "word": word, "x": x}) for text in AS_NUMPY]
        dtypes = [[ord(result.dtype.kind), result.dtype.itemsize] for result in results]
        return {f"y{i}": result for i, result in enumerate(results)} | {"dtypes": qs.array(dtypes)}

    data = {
        "a": RANDOM.integers(-128, 128, (40, 4), np.int8),
        "word": RANDOM.integers(0, 2**32, 40, np.uint32),
        "x": RANDOM.integers(-1200, 1200, 40) / 4,
    }
    with np.errstate(all="ignore"):
        rows = [step(None, *row) for row in zip(*data.values(), strict=True)]
    result = estimator(step).run(data, on="double")
    for name, text in zip(rows[0], [*AS_NUMPY, "dtypes"], strict=True):
        assert_allclose(result[name], [row[name] for row in rows], rtol=1e-14, err_msg=text)


def test_flags_of_a_range_a_bound_and_a_division():
    inner = qs.estimator(inputs={"n": BYTE}, name="inner")(lambda s, n: {"twice": n * 2})

    @qs.estimator(
        inputs={"n": qs.Integer(np.int16, 0, 200)},
        state={"total": qs.State(0, 0, 2**40, dtype=np.int64), "inner": inner},
        start=qs.Start(lambda s, first: setattr(s, "total", first), first=WORD),
    )
    def flagged(s, n):
        s.total += n.astype(np.int64) << 32
        return {"share": 1000 // n, "total": s.total, "twice": s.inner(n)["twice"] + 1}

    for on in ("reference", "host"):
        result = flagged.run({"n": [7, 0, 300, 100]}, on=on, start={"first": 2**32 - 1})
        assert result["share"].tolist() == [142, 0, 5, 10]
        assert result["total"].tolist() == [2**35 - 1, 2**35 - 1, 208 * 2**32 - 1, 2**40]
        assert result["twice"].tolist() == [15, 1, 145, 201]
        for step, flag in enumerate(["divide_by_zero", "input_range", "state_bound"], 1):
            assert np.flatnonzero(result.raised(flag)).tolist() == [step]


def test_states_that_only_change_places_need_no_bounds():
    @qs.estimator(inputs={"n": BYTE}, state={x: qs.State(ord(x), dtype=np.uint8) for x in "ab"})
    def swap(s, n):
        s.a, s.b = s.b, s.a
        return {"y": s.a + n}

    assert swap.run({"n": [0, 0, 200]})["y"].tolist() == [98, 97, 42]


def test_trims_that_are_parameters_are_worked_out_in_configure(tmp_path):
    @qs.estimator(inputs={"raw": WORD, "trim": qs.Parameter(3, -32768, 32767, resolution=1)})
    def trimmed(s, raw, trim):
        trim = trim.astype(np.int16)
        mask, wide = (trim * 77).astype(np.uint8), trim.astype(np.uint64) * 0x9E3779B97F4A7C15
        return {"y": ((raw * wide) >> 40).astype(np.uint32) + np.where(trim < 0, mask, 1) * mask}

    raw = RANDOM.integers(0, 2**32, 20, np.uint32)
    for trim in (-32768, -5, 12345):
        with np.errstate(all="ignore"):
            expected = trimmed.spec.step(None, raw, np.float64(trim))["y"]
        for on in ("double", "host"):
            assert_array_equal(trimmed.run({"raw": raw, "trim": trim}, on=on)["y"], expected)
    files = trimmed.files(save_state=True)
    before, _, step = files["trimmed.c"].partition("trimmed_flags trimmed_step(")
    assert "* 77u" in before and "* 77u" not in step
    assert_clean(files, tmp_path)


def test_float32_is_refused_where_it_would_lose_bits():
    phase = estimator(lambda s, a, word, x: {"y": word + (x * 1e6).astype(np.uint32)})
    with pytest.raises(qs.SpecError, match="lose bits"):
        float_twin(phase.spec, real_program(phase.spec, counts=False), {}, phase.build)


def long(word):
    return word.astype(np.uint64) * 0x9E3779B97F4A7C15


MISTAKES = {
    "64-bit output": (lambda a, word, x: long(word), "may need 64 bits"),
    "64 bits as a real": (lambda a, word, x: long(word) * 0.5, "may need 64 bits"),
    "through a branch": (
        lambda a, word, x: qs.when(x > 0, lambda: long(word) >> 4, lambda: long(word) >> 5) & 1,
        "may need 60 bits",
    ),
    "64-bit table": (
        lambda a, word, x: qs.array([2**60 + n for n in range(8)], np.uint64)[word & 7] & 1,
        "may need 60 bits",
    ),
    "in an array": (lambda a, word, x: np.append(long(word), np.uint64(2**60 + 1)) & 1, "52 bits"),
    "float16": (lambda a, word, x: np.sqrt(a), "in float16"),
    "constant too large": (lambda a, word, x: a + 300, "out of bounds for int8"),
    "shifted real": (lambda a, word, x: x >> 1, "on integers"),
    "constructor": (lambda a, word, x: np.uint8(word), "astype"),
    "no such function": (lambda a, word, x: np.cross(a[:3], a[1:]), "does not take integer"),
    "unlike arms": (lambda a, word, x: qs.when(x > 0, lambda: word, lambda: 0), "one dtype"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_what_cannot_be_exact_is_refused_at_its_line(name):
    function, words = MISTAKES[name]
    with pytest.raises(qs.SpecError, match=words) as caught:
        real_program(estimator(lambda s, a, word, x: {"y": function(a, word, x)}).spec)
    assert str(caught.value).startswith("test_integers.py:")


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (lambda: qs.Integer(float), "integer dtype"),
        (lambda: qs.Integer(np.uint8, 0, 256), "from 0 to 255"),
        (lambda: qs.Integer(np.int64), "needs lo and hi"),
        (lambda: qs.State(0.5, dtype=np.int8), "must be whole"),
        (lambda: qs.State(0, dtype=np.uint64), "two halves"),
    ],
)
def test_bad_declarations(declare, words):
    with pytest.raises(qs.SpecError, match=words):
        declare()
