"""Serial captures, reboots, counts, time columns, and files that are not text."""

import pickle

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qsmith.errors import DataError
from qsmith.language.signal import Signal
from qsmith.logs import parse_mapping, read_log
from qsmith.logs.load import Request, load
from shared_data import shared_log

P = {"p": Signal(-1e4, 1e4, resolution=0.5, offset=100, unit="Pa")}


def samples(source, **options):
    dataset = load(source, Request(P, **options))
    return dataset.values["p"].tolist(), dataset.starts


@pytest.mark.parametrize(
    ("text", "starts", "note"),
    [
        ("12:00:01.652 -> P: 1\n12:00:01.752 -> P: 2\n12:00:01.852 -> P: 3\n", (0,), ""),
        ("23:59:59.900 -> p=1 Pa\n00:00:00.000 -> p=2 Pa\n00:00:00.100 -> p=3 Pa\n", (0,), ""),
        ("p:1Pa\tq:5\np:2Pa\tq:5\np:3Pa\tq:5\np:4", (0,), "line 4: left out"),
        ("q: 5\np: 1 q: 5\np: 2 q: 5\np: 3 q: 5\n", (0,), "line 1: left out"),
        ("q: 5\nT: 1\np: 1\nq: 5\nT: 1\np: 2\nq: 5\nT: 1\np: 3\nq: 5\n", (0,), "line 10: left out"),
        ("Boot v2\np: 1\np: 2\nBoot v2\np: 3\n", (0, 2), "line 4: the title again"),
        ("p: 1\np: 2\nOut of range\np: 3\n", (0,), "line 3: left out"),
        ("1\n2\n3\n", (0,), ""),
        ("Boot\nready now\np,q\n1,0\n2,0\nBoot\n3,0\n", (0, 2), "line 6: the title again"),
        ("q,p\n0,1\n0,2\n7,1q,p\n0,3\n", (0, 2), "line 4: left out, cut short by a new header"),
        ("millis,p\n5000,1\n5100,2\n20,3\n", (0, 2), "line 4: the time in column 'millis' starts"),
        ("time,p\n0,1\ninf,2\n0.2,3\n", (0,), ""),
        ("Q,P\n0,1\n0,2\nq,p\n0,3\n", (0, 2), ""),
        ("P （Pa）,q\n1,0\n2,0\n3,0\n", (0,), ""),
        ("p_Pa,q\n1,0\n2,0\n3,0\n", (0,), ""),
        ("p (sensor B),q\n1,0\n2,0\n3,0\n", (0,), "knows no conversion"),
    ],
)
def test_a_capture_is_read_and_nothing_goes_unsaid(saved, caplog, text, starts, note):
    assert samples(saved(text)) == ([1, 2, 3], starts)
    assert note in caplog.text and bool(note) == bool(caplog.text)


def test_rows_before_the_first_header_are_kept(saved, caplog):
    assert samples(saved("5\n0,1\n0,2\n0,3\nq,p\n0,4\n")) == ([1, 2, 3, 4], (0, 3))
    assert "by the header on line 5" in caplog.text


def test_a_message_in_a_log_with_no_header_does_not_become_one(saved):
    with pytest.raises(DataError, match="line 5"):
        samples(saved("1\n2\n3\n4\novf\n5\n6\n7\n8\n9\n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("p: 1\np: 2\np: 17p: 1722\np: 3\n", "line 3: cannot read"),
        ("p: 1\np: 2\np: 3\np: 0x1F\np: 3\n", "line 4: cannot read"),
        ("p: 1\np: 2\np: 3\np: 2,5\np: 3\n", "line 4: cannot read"),
        ("p: 1\np: 2\np: ovf\np: 3\n", "line 3, column 'p': 'ovf'"),
        ("p: 1 mm\np: 2 mm\np: 3 cm\np: 4 mm\n", "line 3, column 'p .mm.': '3 cm"),
        ("p: 1 q: 1\np: 1 q: 1\nq: 2\nq: 1 p: 3\np: 4 q: 1\n", "line 3, column 'p': empty"),
        ("q,p\n0,1\nr,p\n0,2\n", "line 3.* If the line is a header"),
        ("1,2\n3,4\n", "no header that fits its rows, so its columns are '1', '2'"),
        ("p (LSB),q\n1,0\n2,0\n3,0\n", "add :counts"),
        ("time,p\n0,1\n0.2,2\n0.19,3\n", "line 4: the time in column 'time' steps back by 0.01"),
        ("time,p\n0,1\n1,1\n3,1\n2,1\n4,1\n", "line 5: .* sort them by time"),
        ("time,p\n9,1\n10,1\n11,1\n15,1\n13,1\n14,1\n12,1\n16,1\n17,1\n", "line 6: .* steps back"),
        ("time,p\n0,1\n1,1\n2?,1\n3,1\n", r"line 4, column 'time': '2\?' .* --time none"),
        ("Timestamp,p\nnoon,1\nlater,1\n", "line 2, column 'Timestamp'"),
        ("time,p\n3,1\n2,1\n1,1\n0,1\n", "runs backward"),
    ],
)
def test_what_cannot_be_trusted_is_refused(saved, text, message):
    with pytest.raises(DataError, match=message):
        samples(saved(text))


def test_counts_and_steps(saved):
    log = saved('baro,"a,b",t\n2,0.5,10\n-4,1,12\n6,1,15\n')
    assert samples(log, mapping=parse_mapping(["p=baro:counts"]))[0] == [101, 98, 103]
    assert samples(log, mapping={"p": "t:step"})[0] == [2, 2, 3]
    with pytest.raises(DataError, match=r"line 2, column 'a,b': 0\.5 is not a whole count"):
        samples(log, mapping=parse_mapping(['p="a,b":counts']))
    with pytest.raises(DataError, match="the last column or for all"):
        load(log, Request({"z": Signal(0, 9, resolution=1, shape=2)}, {"z": ["t", "baro:counts"]}))


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("Time (s)", lambda s: f"{s:.4f}"),
        ("time_ms", lambda s: f"{1000 * s:.0f}"),
        ("t [µs]", lambda s: f"{1e6 * s:.0f}"),
        ("timestamp", lambda s: f"{1000 * s + 1.7e12:.0f}"),
        ("Time", lambda s: f"2024-05-01T12:00:{s:07.4f}Z"),
        ("Time", lambda s: f"12:00:{s:07.4f}"),
    ],
)
def test_a_time_column_more_than_a_tenth_off_the_rate_names_both(saved, name, cell):
    log = saved(f"{name},p\n" + "".join(f"{cell(i / 400)},1\n" for i in range(200)))
    for rate in (365, 400, 435):
        assert len(samples(log, rate=rate)[0]) == 200
    for rate in (355, 445):
        with pytest.raises(DataError, match=f"0.0025 s, which is 400 Hz.* rate is {rate} Hz"):
            samples(log, rate=rate)
    assert samples(log, rate=50, time=False) == samples(read_log(log, time=False), rate=50)


def test_a_monitor_that_stamps_in_bursts_is_judged_by_its_mean(saved):
    stamps = (np.arange(300) / 100 // 0.033 * 0.033).tolist()
    log = saved("".join(f"12:00:{stamp:06.3f} -> p: 1\n" for stamp in stamps))
    assert len(samples(log, rate=100)[0]) == 300
    with pytest.raises(DataError, match="the spec's rate is 50 Hz"):
        samples(log, rate=50)


def test_a_clock_of_whole_seconds_is_judged_once_it_has_ticked_enough(saved, caplog):
    def log(rows):
        return saved("time (s),p\n" + "".join(f"{i // 50},1\n" for i in range(rows)))

    assert len(samples(log(1000), rate=50)[0]) == 1000 and not caplog.text
    with pytest.raises(DataError, match="the spec's rate is 100 Hz"):
        samples(log(1000), rate=100)
    with pytest.raises(DataError, match="which is 50 Hz"):
        samples(log(120), rate=100)
    assert len(samples(log(80), rate=100)[0]) == 80 and "no rate was checked" in caplog.text


@pytest.mark.parametrize("wild", [900, 0])
def test_one_wild_time_leaves_the_order_of_the_rows_sure(saved, caplog, wild):
    times = [50, 51, 52, wild, 54, 55, 56]
    log = saved("time,p\n" + "".join(f"{time},{i}\n" for i, time in enumerate(times)))
    assert samples(log, rate=1) == (list(range(7)), (0,)) and "file's order" in caplog.text


@pytest.mark.parametrize(
    "text",
    ["t,p\nA,1\nB,2\n", "datetime,millis,p\nMon noon,0,1\nMon noon,100,2\n"],
)
def test_text_that_need_not_be_the_time_is_left_alone(saved, text):
    assert samples(saved(text), rate=10)[0] == [1, 2]


def test_the_advice_for_a_time_that_is_refused_works(saved):
    assert samples(saved("time,p\n0,1\n2,2\n?,3\n1,4\n"), time=False)[0] == [1, 2, 3, 4]
    assert samples(saved("time,p\n0,1\n1,2\n,3\n3,4\n"), rate=1)[0] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("01/02/2024 23:59:59", "02/02/2024 00:00:00"),
        ("2/1/24 11:59:59 PM", "2/2/24 12:00:00 AM"),
        ("31.12.2024 23:59:59,5", "01.01.2025 00:00:00,5"),
        ("2024/02/01 9:59:59", "2024/02/01 10:00"),
        ("12:59:59 PM", "1:00:00 PM"),
    ],
)
def test_a_time_that_a_spreadsheet_wrote_is_read(saved, before, after):
    assert np.diff(read_log(saved(f"time;p\n{before};1\n{after};2\n"))["time"]) == 1


def test_the_rates_of_the_real_logs():
    barometer = shared_log("barometer.txt")  # whose `t` is a temperature
    assert samples(barometer, rate=5)[1] == samples(barometer, rate=41, time="f:ms")[1]
    with pytest.raises(DataError, match=r"column 'f' has a median step of 0\.02"):
        samples(barometer, rate=50, time="f")
    with pytest.raises(DataError, match=r"which is 99.* rate is 41 Hz"):
        samples(shared_log("imu.csv"), mapping={"p": "gyroscope x"}, rate=41)


def test_times_in_a_dataframe_and_in_parquet(tmp_path):
    frame = pd.DataFrame({"time": pd.date_range("2024", periods=9, freq="100ms", tz="UTC"), "p": 1})
    frame.to_parquet(tmp_path / "log.parquet")
    for source in (frame, tmp_path / "log.parquet"):
        assert samples(source, rate=10)[0] == [1] * 9
        with pytest.raises(DataError, match="which is 10 Hz"):
            samples(source, rate=20)


def test_a_workbook_with_two_sheets_of_numbers_needs_one_named(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "log.xlsx"
    for sheet, rows in ((book.active, [[1], [2]]), (book.create_sheet("Late"), [[3], ["x"]])):
        for row in (["p"], *rows):
            sheet.append(row)
    book.save(path)
    assert samples(f"{path}:Sheet")[0] == [1, 2]
    for suffix, message in [
        ("", "Choose one"),
        (":Late", "line 3, column 'p'"),
        (":No", "no sheet"),
    ]:
        with pytest.raises(DataError, match=message):
            samples(f"{path}{suffix}")


def test_a_matrix_feeds_a_vector_only_with_its_steps_first(tmp_path):
    z, inputs = np.arange(30.0).reshape(10, 3), {"z": Signal(0, 99, resolution=1, shape=3)}
    np.save(tmp_path / "z.npy", z)
    np.savez(tmp_path / "turned.npz", z=z.T, other=[1])
    assert load(tmp_path / "z.npy", Request(inputs)).values["z"].tolist() == z.tolist()
    with pytest.raises(DataError, match="with the steps first"):
        load(tmp_path / "turned.npz", Request(inputs))
    with pytest.raises(DataError, match="no column for the input 'p'"):
        samples(tmp_path / "z.npy")


@pytest.mark.parametrize("suffix", [".xlsx", ".xls", ".parquet", ".npy", ".npz", ".mat"])
@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 cut short", pickle.dumps([1.0])])
def test_a_damaged_file_or_a_pickle_is_refused(tmp_path, suffix, content):
    (tmp_path / f"log{suffix}").write_bytes(content)
    with pytest.raises(DataError, match=rf"Cannot read .*log\{suffix}"):
        samples(tmp_path / f"log{suffix}")


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([*'p1 ,;:=\n\n\n\t"#', "time", "2.5", "12:00:01.5 -> "]), max_size=40)
)
def test_any_text_gives_samples_or_a_clear_error(tmp_path_factory, parts):
    path = tmp_path_factory.getbasetemp() / "any.txt"
    path.write_text("".join(parts))
    try:
        values, _ = samples(path, rate=10)
    except DataError as error:
        assert "any.txt" in str(error)
    else:
        assert 0 < len(values) <= parts.count("\n") + 1 and not np.isnan(values).any()
