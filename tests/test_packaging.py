"""qsmith installed outside the checkout. Its dependencies are borrowed from this environment."""

import os
import shutil
import site
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from c_tools import require
from doctools.snippets import run_apart

ROOT = Path(__file__).resolve().parents[1]
PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check")
OFFLINE = ("--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir")


def run(*command, cwd):
    # A Git hook's GIT_DIR would lead to the real repository, and PYTHONPATH to its code.
    clean = {k: v for k, v in os.environ.items() if not k.startswith(("GIT_", "PYTHONPATH"))}
    done = subprocess.run(command, cwd=cwd, env=clean, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def copied(source):
    ignored = [line.rstrip("/") for line in (ROOT / ".gitignore").read_text().split()]
    return shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".git", *ignored))


def wheel(source):
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", "dist", ".", cwd=source)
    return next((source / "dist").glob("qsmith-*.whl"))


def git_url(source):
    require("git")
    author = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
        run("git", *author, *command, cwd=source)
    return f"git+{source.as_uri()}"


def shipped_files(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(folder).as_posix() for path in files}


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_generates_and_checks_a_spec(package, tmp_path):
    source, environment, work = copied(tmp_path / "source"), tmp_path / "venv", tmp_path / "work"
    expected = shipped_files(source / "codegen" / "qsmith")
    for folder in ("templates", "firmware_sim"):
        expected |= {f"{folder}/{name}" for name in shipped_files(source / folder)}

    venv.create(environment, symlinks=True)
    python, qsmith = environment / "bin" / "python", environment / "bin" / "qsmith"
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(environment)}))
    # Python skips the .pth files of a folder added this way, and so the editable qsmith.
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    install = ("install", *OFFLINE, "--ignore-installed", "--no-compile", package(source))
    run(python, *PIP[1:], *install, cwd=tmp_path)
    shutil.rmtree(source)
    assert shipped_files(packages / "qsmith") == expected

    work.mkdir()
    where = run(python, "-c", "import qsmith.templates as t; print(t.__file__)", cwd=work)
    assert Path(where.strip()).is_relative_to(packages)
    run(qsmith, "new", "speed", cwd=work)
    assert run(qsmith, "generate", "speed.py", cwd=work) == "speed.h\nspeed.c\n"
    assert "speed_flags speed_step(" in (work / "speed.h").read_text(encoding="utf-8")
    assert "PASSED speed" in run(qsmith, "check", "speed.py", "--on", "cortex-m0", cwd=work)


def test_the_tutorial_s_commands_install_it(tmp_path):
    libraries = tmp_path / "libraries"
    libraries.mkdir()
    for item in (item for folder in site.getsitepackages() for item in Path(folder).glob("*")):
        if "qsmith" not in item.name:
            (libraries / item.name).symlink_to(item)
    offline = f"export PYTHONPATH={libraries} PIP_NO_INDEX=1 PIP_NO_BUILD_ISOLATION=0 PIP_COMPILE=0"
    steps = run_apart("tutorial.md")
    script = f"{offline}\n{steps}cd ..\ncommand -v qsmith\nqsmith --version"
    printed = run("bash", "-ec", script, cwd=copied(tmp_path / "source"))
    assert "ziglang" in printed and f"{tmp_path}/source/.venv/bin/qsmith" in printed
