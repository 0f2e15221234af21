"""Results are written whole, and never over someone else's file."""

import errno
import os
from pathlib import Path

import pytest

from qsmith.errors import FileError
from qsmith.files import write_files, written_by_qsmith


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.setenv("QSMITH_CACHE", str(tmp_path / "cache"))
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def tree(folder):
    """Everything in a folder, hidden files included."""
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
    }


def test_text_is_utf8_with_lf_and_bytes_are_untouched(out):
    write_files({out / "new" / "a.h": "°\r\nb\n", out / "b.png": b"\x89\r\n"})
    assert tree(out) == {"new": None, "new/a.h": b"\xc2\xb0\nb\n", "b.png": b"\x89\r\n"}


def test_permissions_follow_the_umask(out):
    before = os.umask(0o027)
    try:
        write_files({out / "a": ""})
    finally:
        os.umask(before)
    assert (out / "a").stat().st_mode & 0o777 == 0o640


def test_a_result_is_replaced_until_someone_edits_it(out, monkeypatch):
    monkeypatch.chdir(out)
    write_files({Path("a.csv"): "1"})
    write_files({out / "a.csv": "2"})
    assert tree(out) == {"a.csv": b"2"}
    (out / "a.csv").write_text("edited")
    with pytest.raises(FileError, match=r"Will not overwrite .*a\.csv"):
        write_files({out / "a.csv": "3"})
    assert tree(out) == {"a.csv": b"edited"}


def test_a_users_copy_of_a_result_is_theirs(out):
    write_files({out / "a.csv": "1"})
    (out / "kept.csv").write_text("1")
    assert written_by_qsmith(out / "a.csv")
    assert not written_by_qsmith(out / "kept.csv")


def test_ours_accepts_further_files(out):
    def marked(path):
        return path.read_text().startswith("marker")

    write_files({out / "a.csv": "1"})
    (out / "a.c").write_text("marker, from another computer")
    write_files({out / "a.c": "2", out / "a.csv": "2"}, marked)
    assert tree(out) == {"a.c": b"2", "a.csv": b"2"}


def test_one_foreign_file_stops_every_write(out):
    (out / "b.c").write_text("mine")
    with pytest.raises(FileError, match=r"b\.c"):
        write_files({out / "new" / "a.h": "", out / "b.c": ""}, lambda path: False)
    assert tree(out) == {"b.c": b"mine"}


def test_a_folder_is_never_replaced(out):
    with pytest.raises(FileError, match="not a regular file"):
        write_files({out: ""}, lambda path: True)


def test_a_link_to_a_result_stays_a_link(out):
    write_files({out / "a": "1"})
    (out / "link").symlink_to("a")
    write_files({out / "link": "2"})
    assert (out / "link").is_symlink()
    assert (out / "a").read_text() == "2"


def test_a_path_that_cannot_be_made_leaves_nothing_behind(out):
    (out / "file").touch()
    with pytest.raises(FileError, match=r"Cannot write .*b\.c"):
        write_files({out / "new" / "deep" / "a.h": "", out / "file" / "b.c": ""})
    assert tree(out) == {"file": b""}


def test_a_failed_rename_undoes_the_earlier_ones(out, monkeypatch):
    write_files({out / "old": "before"})
    rename = Path.replace

    def rename_all_but_last(source, destination):
        if destination.name == "last":
            raise OSError(errno.EIO, "Input/output error")
        return rename(source, destination)

    monkeypatch.setattr(Path, "replace", rename_all_but_last)
    with pytest.raises(FileError, match="last: Input/output error"):
        write_files({out / "old": "after", out / "new" / "a": "", out / "last": ""})
    assert tree(out) == {"old": b"before"}
    assert written_by_qsmith(out / "old")


def test_writing_needs_no_cache(out, monkeypatch):
    (out / "file").touch()
    monkeypatch.setenv("QSMITH_CACHE", str(out / "file" / "cache"))
    write_files({out / "a": "1"})
    assert (out / "a").read_text() == "1"
