"""The manual builds, is fresh, and works when it is followed."""

import re

import matplotlib.pyplot as plt
import pytest
from mkdocs.commands.build import build
from mkdocs.config import load_config
from mkdocs.exceptions import Abort
from typer.main import get_command

import qsmith as qs
from c_tools import require
from doctools import DOCS, ROOT
from doctools.api_page import GROUPS, api_page
from doctools.snippets import PAGES, PageError, blocks, follow
from qsmith.cli.app import app

RUNNABLE = [p for p in PAGES if any(block.language in ("python", "sh") for block in blocks(p))]
TOOLS = {"gdb:": "qemu-system-arm", "RISC-V": "qemu-system-riscv32", "uno": "simavr"}
TOOLS |= {"serial:": "simavr", "sim:microbit": "qemu-system-arm", "cc ": "cc", "openocd": "openocd"}


@pytest.mark.xdist_group("manual")  # the pages share their builds
@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.stem)
def test_a_page_works_when_it_is_followed(page, tmp_path):
    commands = "".join(block.text for block in blocks(page) if block.language == "sh")
    require(*{tool for word, tool in TOOLS.items() if word in commands})
    follow(page, tmp_path)
    plt.close("all")


@pytest.mark.parametrize(
    "text",
    [
        "```python\nprint(1 + 1)  # 3\n```",
        "```sh\nqsmith check level.py --no-such-option\n```",
        "```sh\nqsmith --version  # exits with 1\n```",
        "```sh\nqsmith check level.py --on serial:COM3\n```",
        "```sh\nopenocd -f target/no-such-chip.cfg &\n```",
        "```sh\nmake no-such-target\n```",
        "```sh\nqsmith --version\n```\n\n<!-- printed -->\n```text\nversion 0.1\n```",
    ],
)
def test_a_wrong_page_is_caught(text, tmp_path):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(PageError):
        follow(tmp_path / "page.md", tmp_path)


def test_each_block_that_is_run_apart_has_its_test():
    tests = "".join(path.read_text("utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    marked = {page.name for page in PAGES for block in blocks(page) if block.mark == "run apart"}
    assert marked == set(re.findall(r'run_apart\("(.+?\.md)"\)', tests))


def test_no_block_escapes_by_having_no_language():
    assert [page.name for page in PAGES for block in blocks(page) if not block.language] == []


def test_the_site_builds_with_search_and_no_broken_link(tmp_path):
    build(load_config(str(ROOT / "mkdocs.yml"), site_dir=str(tmp_path)))
    assert "ill-conditioned" in (tmp_path / "search/search_index.json").read_text()


@pytest.mark.parametrize("target", ["gone.md", "page.md#gone"])
def test_a_broken_link_stops_the_site(target, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/page.md").write_text(f"# Page\n\n[link]({target})")
    paths = {"docs_dir": str(tmp_path / "docs"), "site_dir": str(tmp_path / "site")}
    config = load_config(str(ROOT / "mkdocs.yml"), nav=["page.md"], hooks=[], **paths)
    with pytest.raises(Abort, match="1 warning"):
        build(config)


def test_the_api_page_is_fresh_and_has_every_public_name():
    assert sorted(" ".join(GROUPS.values()).split()) == sorted(qs.__all__)
    assert (DOCS / "api.md").read_text("utf-8") == api_page(), "Run `python -m doctools api`."


def test_the_command_line_page_has_every_option():
    synopsis = next(blocks(DOCS / "cli.md")).text
    usage = {part.split()[0]: part for part in synopsis.split("qsmith ")[1:]}
    for name, command in get_command(app).commands.items():
        shown = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", usage[name]))
        options = [set(each.opts) for each in command.params if each.opts[0].startswith("-")]
        assert [each for each in options if not each & shown] == [], name
        assert shown <= set().union(*options), name


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in readme] == []
