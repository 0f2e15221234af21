"""Letting a spec import the modules beside it, and leaving no trace of that."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType


class UncachedLoader(SourceFileLoader):
    """Writes no __pycache__. sys.dont_write_bytecode would slow every library's imports too."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


class Neighbours:
    """An import hook for the modules and packages in one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files: dict[str, str] = {}  # by module name, those imported so far

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        top = self.folder / name.partition(".")[0]
        if not (top.is_dir() or top.with_suffix(".py").is_file()):
            return None
        found = PathFinder.find_spec(name, path)
        if not (found and found.origin and isinstance(found.loader, SourceFileLoader)):
            return None
        if not Path(found.origin).with_suffix("").is_relative_to(top):
            return None
        found.loader = UncachedLoader(name, found.origin)
        self.files[name] = found.origin
        return found


@contextmanager
def importable(folder: Path) -> Iterator[Neighbours]:
    neighbours, search_path = Neighbours(folder), sys.path[:]
    # Last, so that a spec named signal.py or random.py hides nothing that qsmith imports.
    sys.path.append(str(folder))
    sys.meta_path.insert(sys.meta_path.index(PathFinder), neighbours)
    try:
        yield neighbours
    finally:
        sys.path[:] = search_path
        sys.meta_path.remove(neighbours)
        for name in neighbours.files:
            sys.modules.pop(name, None)
