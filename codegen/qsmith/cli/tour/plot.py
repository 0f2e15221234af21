"""The demo's plot: each estimate above, and its rounding error below."""

import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from qsmith.cli.tour.flight import QUANTITIES, Flight

_TRUTH, _SAMPLES, _C, _TOLERANCE, _BOUND = "#222222", "#b4b9c0", "#0072b2", "#d55e00", "#009e73"


def plot_png(flight: Flight, software: str) -> bytes:
    figure = Figure(
        figsize=(12, 7), dpi=130, layout=ConstrainedLayoutEngine(h_pad=0.12, w_pad=0.15)
    )
    grid = figure.subplots(2, len(QUANTITIES), sharex=True, height_ratios=(3, 2))
    for i in range(len(QUANTITIES)):
        _draw_estimate(grid[0, i], flight, i)
        _draw_error(grid[1, i], flight, i)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        axes.margins(x=0)
        axes.legend(loc="upper left", ncols=3, frameon=False, columnspacing=1.2, markerscale=2)
    figure.align_ylabels()
    cost = flight.cost
    figure.suptitle(
        f"Fixed-point C on an emulated {cost.target}: {cost.fixed.mean_instructions:,.0f} "
        f"instructions a step, against {cost.float32.mean_instructions:,.0f} in float32",
        fontsize=14,
        fontweight="bold",
    )
    png = io.BytesIO()
    figure.savefig(png, format="png", metadata={"Software": software})
    return png.getvalue()


def _draw_estimate(axes: Axes, flight: Flight, i: int) -> None:
    if i == 0:
        axes.plot(flight.seconds, flight.samples, ".", color=_SAMPLES, ms=3, label="noisy samples")
    axes.plot(flight.seconds, flight.truth[:, i], color=_TRUTH, lw=1.1, label="truth", zorder=3)
    axes.plot(flight.seconds, flight.fixed[:, i], color=_C, lw=1.2, label="the C's estimate")
    axes.set_title(QUANTITIES[i].capitalize(), loc="left")
    axes.set_ylabel(flight.report.outputs[i].unit)
    axes.margins(y=0.12)


def _draw_error(axes: Axes, flight: Flight, i: int) -> None:
    output, error = flight.report.outputs[i], (flight.fixed - flight.reference)[:, i]
    axes.plot(flight.seconds, error, color=_C, lw=1, label="error")
    if bound := output.proved_bound:
        label = f"proved bound ±{bound:.2g}"
        axes.axhspan(-bound, bound, color=_BOUND, alpha=0.18, lw=0, label=label)
    if limit := output.max_tolerance:
        axes.axhline(limit, color=_TOLERANCE, ls="--", lw=1.2, label=f"tolerance ±{limit:g}")
        axes.axhline(-limit, color=_TOLERANCE, ls="--", lw=1.2)
        axes.set_ylim(-1.2 * limit, 1.6 * limit)
    axes.set_title("Rounding error: the C minus the NumPy reference", loc="left")
    axes.set(xlabel="seconds", ylabel=output.unit)
