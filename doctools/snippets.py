"""Following a page as a reader would. docs/contributing.md gives the conventions."""

import io
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib

from benchmarks.qemu_server import qemu_server
from doctools import DOCS, ROOT
from qsmith.cli import main

PAGES = (ROOT / "README.md", *sorted(DOCS.glob("*.md")))
NEEDS_A_BOARD = "needs a board"
_BLOCK = re.compile(r"^(<!-- [a-z ]+ -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_FILE_NAME = re.compile(r"(?:# |/\* )(\w+\.(?:py|c|h))(?: \*/)?\n")
_PRINTS = re.compile(r"^print\(.*\)  # (.+)$", re.MULTILINE)
_NUMBER = re.compile(r"-?\d[\d,.]*(e[-+]?\d+)?|─+")
_AT_HAND = ("level.py", "level.csv")  # the pages' commands are typed in examples/
_RUN_APART = "run apart"


class PageError(Exception):
    """What a page says is not what happens."""


@dataclass(frozen=True)
class Block:
    mark: str  # the comment above it
    language: str
    text: str


def blocks(page: Path) -> Iterator[Block]:
    for mark, language, text in _BLOCK.findall(page.read_text("utf-8")):
        yield Block(mark.strip("<!-> \n"), language, text)


def run_apart(page: str) -> str:
    """The page's block that needs a setting of its own, for the test that gives it one."""
    (block,) = (block for block in blocks(DOCS / page) if block.mark == _RUN_APART)
    return block.text


def follow(page: Path, folder: Path) -> dict[str, Any]:
    """Run a page's blocks in order, in an empty folder. Gives the variables that they made."""
    matplotlib.use("Agg")
    for name in _AT_HAND:
        shutil.copy(ROOT / "examples" / name, folder)
    variables: dict[str, Any] = {"__name__": "snippet"}
    printed = ""
    with chdir(folder):
        for number, block in enumerate(blocks(page)):
            if block.mark == _RUN_APART:
                continue
            if named := _FILE_NAME.match(block.text):
                Path(named[1]).write_text(block.text, "utf-8")
            elif block.language == "python":
                _execute(block.text, folder / f"snippet_{number}.py", variables)
            elif block.language == "sh":
                printed = "".join(map(_type, block.text.replace("\\\n", "").splitlines()))
            elif block.mark == "printed":
                _require_words(block.text, printed)
    return variables


def _execute(text: str, file: Path, variables: dict[str, Any]) -> None:
    file.write_text(text, "utf-8")  # qsmith quotes a spec's lines
    search_path, modules = sys.path[:], set(sys.modules)
    sys.path.append(str(file.parent))
    try:
        with redirect_stdout(io.StringIO()) as output:
            exec(compile(text.replace("plt.show()", "pass"), file, "exec"), variables)
    finally:
        sys.path[:] = search_path
        for name in set(sys.modules) - modules:
            if file.with_name(f"{name}.py").exists():  # another page's may differ
                del sys.modules[name]
    rest = "".join(output.getvalue().split())
    for expected in _PRINTS.findall(text):
        _, found, rest = rest.partition("".join(expected.split()))
        if not found:
            raise PageError(f"The page says {expected}, but it prints:\n{output.getvalue()}")


def _type(line: str) -> str:
    """Run one command line, and give what it prints."""
    command, _, comment = line.partition(" # ")
    if command.startswith("openocd "):  # it reads its scripts, and stops before it needs a probe
        status, printed = _in_a_shell(f"{command.removesuffix('&')} -c shutdown")
    elif command.startswith(". "):  # the environment is that of the tests, which `make` made
        status, printed = _in_a_shell(command.replace(".venv", shlex.quote(sys.prefix)))
    elif command.startswith("make "):
        status, printed = _in_a_shell(f"make --dry-run -C {shlex.quote(str(ROOT))} {command[5:]}")
    elif command.startswith("qsmith "):
        with ExitStack() as stack:
            words = [_standing_in(word, comment, stack) for word in shlex.split(command)[1:]]
            status, printed = _in_this_process(words)
    else:
        python = f"{shlex.quote(sys.executable)} "
        status, printed = _in_a_shell(
            python + command[7:] if command.startswith("python ") else command
        )
    wanted = re.search(r"exits with (\d)", comment)
    if status != (int(wanted[1]) if wanted else 0):
        raise PageError(f"`{line}` exits with {status}:\n{printed}")
    return printed


def _standing_in(word: str, comment: str, stack: ExitStack) -> str:
    """A simulated board's place for a real one's. Any other word is left as it is."""
    if not word.startswith(("gdb:", "serial:")):
        return word
    if NEEDS_A_BOARD not in comment:
        raise PageError(f"The command with {word} lacks the comment `# {NEEDS_A_BOARD}`.")
    if word.startswith("serial:"):
        return "sim:uno"
    machine = "sifive_e" if "RISC-V" in comment else "microbit"
    place, _ = stack.enter_context(qemu_server(machine))
    return place.partition("@")[0]


def _in_this_process(words: list[str]) -> tuple[object, str]:
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(output):
        try:
            main(words)
        except SystemExit as stop:
            return stop.code, output.getvalue()
    return 0, output.getvalue()


def _in_a_shell(command: str) -> tuple[object, str]:
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def _require_words(shown: str, printed: str) -> None:
    """Figures move with the compilers, so only the words are compared."""

    def words(text: str) -> str:
        return " ".join(_NUMBER.sub("0", text).split())

    for line in shown.splitlines():
        if words(line) not in words(printed):
            raise PageError(f"The page shows `{line}`, but the command prints:\n{printed}")
