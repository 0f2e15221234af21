"""docs/architecture.md shows what the compiler gives, and names files that exist."""

import re
import runpy
from pathlib import Path

from qsmith.compiler.frontend.tracer import trace
from qsmith.compiler.ir.text import graph_text, program_text
from qsmith.compiler.lowering.plan_text import plan_text

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/architecture.md").read_text("utf-8")


def test_each_excerpt_is_of_its_stage(tmp_path):
    source, *excerpts = re.findall(r"```\w+\n(.*?)```", PAGE, re.DOTALL)
    (tmp_path / "spec.py").write_text(source)
    smooth = runpy.run_path(str(tmp_path / "spec.py"))["smooth"]
    build = smooth.build()
    real, integer = map(program_text, (build.written, build.lowered.program))
    plan = plan_text(build.plan, smooth.spec.inputs)
    stages = [graph_text(trace(smooth.spec)), real, plan, integer, build.module.source]
    for excerpt, stage in zip(excerpts, stages, strict=True):
        assert excerpt in stage, stage


def test_each_path_exists():
    paths = set(re.findall(r"`([a-z_]+/[a-z_/]*(?:\.py)?)`", PAGE))
    bases = [ROOT, ROOT / "codegen/qsmith", ROOT / "codegen/qsmith/compiler"]
    assert len(paths) > 20
    assert {path for path in paths if not any((base / path).exists() for base in bases)} == set()
