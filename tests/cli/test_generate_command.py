import runpy
import shlex
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("specs")


def test_every_estimator_is_written_to_the_current_folder(qsmith):
    done = qsmith("generate two.py")
    assert (done.status, done.out) == (0, "halver.h\nhalver.c\nsummer.h\nsummer.c\n")
    for name, text in runpy.run_path("two.py")["total"].files().items():
        assert Path(name).read_text(encoding="utf-8") == text


def test_the_command_that_a_header_cites_makes_that_header(qsmith):
    qsmith("generate two.py:total --target rv32imc -o deep/er")
    header = Path("deep/er/summer.h").read_text(encoding="utf-8")
    cited = next(line for line in header.splitlines() if "qsmith generate" in line)
    assert "rv32imc" in cited
    assert qsmith("", *shlex.split(cited)[2:]).out == "summer.h\nsummer.c\n"
    assert Path("summer.h").read_text(encoding="utf-8") == header


def test_check_finds_missing_and_stale_files_and_writes_nothing(qsmith, snapshot):
    def verdict():
        before = snapshot()
        done = qsmith("generate one.py -o c --check")
        assert snapshot() == before
        return done.status, done.out

    assert verdict() == (1, "c/halver.h is missing\nc/halver.c is missing\n")
    qsmith("generate one.py -o c")
    header = Path("c/halver.h")
    header.write_bytes(header.read_bytes().replace(b"\n", b"\r\n"))
    assert verdict() == (0, "c/halver.h is up to date\nc/halver.c is up to date\n")
    Path("one.py").write_text(Path("one.py").read_text().replace("/ 2", "/ 4"))
    assert verdict() == (1, "c/halver.h is stale\nc/halver.c is stale\n")
    qsmith("generate one.py -o c")
    assert verdict()[0] == 0


def test_one_file_of_the_users_stops_them_all(qsmith, write, snapshot):
    write("summer.c", "int mine;\n")
    before = snapshot()
    done = qsmith("generate two.py")
    assert done.status == 2 and "Will not overwrite summer.c" in done.err
    assert snapshot() == before
