"""Writing results: all of them or none, and never over someone else's file."""

from __future__ import annotations

import hashlib
import os
import secrets
import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from qsmith.errors import FileError
from qsmith.user_cache import cache_folder


def write_files(
    contents: Mapping[Path, str | bytes], ours: Callable[[Path], bool] | None = None
) -> None:
    """Write every file, or raise FileError and leave everything as it was.

    An existing file is replaced only if `written_by_qsmith` or `ours` accepts it.
    """
    encoded = {path: _encode(content) for path, content in contents.items()}
    try:
        for path in encoded:
            require_replaceable(path, ours)
        # On a failure, `temporaries` must empty the new folders before `undo` removes them.
        with ExitStack() as undo, ExitStack() as temporaries:
            staged = {}
            for path, data in encoded.items():
                _make_folder(path.parent, undo)
                staged[path] = _temporary_beside(path, temporaries)
                staged[path].write_bytes(data)
            with ExitStack() as undo_renames:
                for path, temporary in staged.items():
                    _move_into_place(temporary, _real(path), temporaries, undo_renames)
                undo_renames.pop_all()
            undo.pop_all()
    except OSError as error:
        raise FileError(f"Cannot write {path}: {error.strerror or error}.") from error
    for path, data in encoded.items():
        _remember(path, data)


def written_by_qsmith(path: Path) -> bool:
    """Whether `write_files` wrote this path, and the file has not changed since."""
    try:
        return _record_of(path).read_bytes() == _digest(path.read_bytes())
    except OSError:
        return False


def _encode(content: str | bytes) -> bytes:
    return content.replace("\r\n", "\n").encode() if isinstance(content, str) else content


def _real(path: Path) -> Path:
    """The file behind any symbolic links, so that replacing it keeps the links."""
    return Path(os.path.realpath(path))


def require_replaceable(path: Path, ours: Callable[[Path], bool] | None) -> None:
    if not os.path.lexists(path):
        return
    if not path.is_file():
        raise FileError(f"Cannot write {path}: it exists and is not a regular file.")
    if not (written_by_qsmith(path) or (ours is not None and ours(path))):
        raise FileError(
            f"Will not overwrite {path}: qsmith did not write it, or it has changed since. "
            "Remove it, or choose another path."
        )


def _make_folder(folder: Path, undo: ExitStack) -> None:
    for ancestor in reversed([folder, *folder.parents]):
        if not ancestor.exists():
            ancestor.mkdir(exist_ok=True)
            undo.callback(_remove_if_empty, ancestor)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _temporary_beside(path: Path, temporaries: ExitStack) -> Path:
    # Not tempfile, whose files only their owner can read, whatever the umask.
    temporary = _real(path).with_name(f".qsmith-{secrets.token_hex(8)}.tmp")
    temporary.touch(exist_ok=False)
    temporaries.callback(temporary.unlink, missing_ok=True)
    return temporary


def _move_into_place(new: Path, path: Path, temporaries: ExitStack, undo: ExitStack) -> None:
    if path.exists():
        backup = _temporary_beside(path, temporaries)
        shutil.copy2(path, backup)
        new.replace(path)
        undo.callback(backup.replace, path)
    else:
        new.replace(path)
        undo.callback(path.unlink)


def _remember(path: Path, data: bytes) -> None:
    # A lost record only makes a later overwrite refuse, so it must not fail this write.
    with suppress(OSError):
        record = _record_of(path)
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_bytes(_digest(data))


def _record_of(path: Path) -> Path:
    return cache_folder() / "written" / _digest(os.fsencode(_real(path))).decode()


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()
