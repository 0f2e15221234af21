"""qsmith cost."""

from qsmith.cli.console import note
from qsmith.cli.options import JsonOption, SpecArgument, TargetOption
from qsmith.cli.reports import Reporter
from qsmith.cli.spec_file import open_spec
from qsmith.targets import DEFAULT_TARGET


def cost(
    spec: SpecArgument, target: TargetOption = DEFAULT_TARGET, json_file: JsonOption = None
) -> None:
    """Count instructions and bytes, beside float32."""
    reporter = Reporter("cost", json_file)
    reports = []
    with open_spec(spec) as estimators:
        for estimator in estimators:
            note(f"Measuring {estimator.name}...")
            reports.append(estimator.cost(target))
    reporter.give(reports)
