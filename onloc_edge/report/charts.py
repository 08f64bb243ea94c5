"""The report's plots. Each is a raster, so its size does not grow with the flight."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from onloc_edge.area.area import Area
from onloc_edge.geometry.plane import Grid
from onloc_edge.localizer.verdict import Gate, Status
from onloc_edge.replay.gaps import gaps
from onloc_edge.replay.outcome import Outcome
from onloc_edge.replay.scoring import FALSE_FIX_M, SIGMA_BOUND

# From Okabe and Ito's palette, which stays distinct for colour-blind readers.
_COLOURS = {Status.FIX: "#0072b2", Status.ODOMETRY: "#e69f00"}
_REFUSED_COLOUR, _FALSE_COLOUR = "#6b7280", "#d5005e"
_FAILSAFE_COLOUR = "#fbd9e5"
_DPI = 140
_WIDTH_IN = 10.0
_MAP_WIDTH_PX = 1300
_MAP_MARGIN_M = 150.0
# Between these shapes the map fills the page's width without running off the screen.
_MAP_HEIGHT_OVER_WIDTH = (0.45, 0.75)
_NO_MAP_GREY = 235
_LONGEST_STEP_M = 500.0
# Room for the longest status, given to all charts over time so that their seconds line up.
_LABELS_IN = 1.55
# Test ratios are drawn within a factor of ten of their limit; the rest lie on the edge.
_RATIO_SPAN = (0.1, 10.0)
_GATE_IN = 0.85
_LEGEND_ABOVE: dict[str, Any] = {
    "loc": "lower left",
    "bbox_to_anchor": (0, 1),
    "ncols": 6,
    "frameon": False,
    "borderpad": 0,
    "columnspacing": 1.2,
    "handletextpad": 0.4,
}


def track_chart(area: Area, outcomes: Sequence[Outcome]) -> np.ndarray:
    """Positions and truth on the map, as a BGR picture."""
    figure = Figure((_WIDTH_IN, _WIDTH_IN), _DPI, layout="constrained")
    grid = draw_track(figure.subplots(), area, outcomes)
    figure.set_figheight(0.93 * _WIDTH_IN * grid.rows / grid.cols + 0.85)
    return picture_of(figure)


def error_chart(outcomes: Sequence[Outcome]) -> np.ndarray:
    """Error and stated sigma over time, as a BGR picture."""
    figure, axes = _timeline(2.4, legend_in=0.35)
    draw_errors(axes, outcomes)
    return picture_of(figure)


def status_chart(outcomes: Sequence[Outcome]) -> np.ndarray:
    """A row per status, with a tick for each of its frames, as a BGR picture."""
    statuses = [status for status in Status if _having(outcomes, status).any()]
    figure, axes = _timeline(0.1 + 0.3 * len(statuses))
    times_s = _elapsed_s(outcomes)
    for row, status in enumerate(statuses):
        chosen_s = times_s[_having(outcomes, status)]
        colour = _COLOURS.get(status, _REFUSED_COLOUR)
        axes.plot(chosen_s, np.full(len(chosen_s), row), "|", color=colour, ms=13, mew=1.6)
    labels = [status.value for status in statuses]
    axes.set_yticks(range(len(statuses)), labels)
    axes.set_ylim(max(len(statuses), 1) - 0.5, -0.5)
    _time_axis(axes, outcomes)
    return picture_of(figure)


def gate_chart(outcomes: Sequence[Outcome]) -> np.ndarray | None:
    """A strip of test ratios for each gate that any frame reached, as a BGR picture."""
    reached = [outcome.test_ratios for outcome in outcomes]
    gates = [gate for gate in Gate if any(gate in ratios for ratios in reached)]
    if not gates:
        return None
    figure, whole = _timeline(_GATE_IN * len(gates))
    times_s = _elapsed_s(outcomes)
    _time_axis(whole, outcomes)
    whole.set_yticks([])
    whole.spines["left"].set_visible(False)
    for row, gate in enumerate(reversed(gates)):
        bounds = (0, (row + 0.08) / len(gates), 1, 0.8 / len(gates))
        axes = whole.inset_axes(bounds, xlim=whole.get_xlim(), xticks=[], facecolor="#0000000a")
        draw_test_ratios(axes, times_s, np.array([r.get(gate, np.nan) for r in reached]))
        axes.set_ylabel(gate.value, rotation=0, ha="right", va="center")
    return picture_of(figure)


def draw_test_ratios(axes: Axes, times_s: np.ndarray, ratios: np.ndarray) -> None:
    """Draw one gate's ratios against its limit of 1. NaN is a frame that did not reach it."""
    axes.set(yscale="log", ylim=_RATIO_SPAN)
    axes.set_yticks([_RATIO_SPAN[0], 1, _RATIO_SPAN[1]], ["0.1", "1", "10"], fontsize="x-small")
    axes.minorticks_off()
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    axes.axhline(1, color="black", lw=0.7)
    shown = np.clip(ratios, *_RATIO_SPAN)
    for label, chosen, colour in (
        ("passed", ratios <= 1, _COLOURS[Status.FIX]),
        ("failed", ratios > 1, _FALSE_COLOUR),
    ):
        axes.plot(
            times_s[chosen], shown[chosen], ".", color=colour, ms=4, label=label, clip_on=False
        )


def draw_track(axes: Axes, area: Area, outcomes: Sequence[Outcome]) -> Grid:
    """Draw the track over the map, and return the part of the map that is shown."""
    positions = [o.verdict.position for o in outcomes]
    given_m = _on_plane(area, [(p.lat_deg, p.lon_deg) if p else None for p in positions])
    truth_m = _on_plane(area, [outcome.truth for outcome in outcomes])
    grid = _framing(area, np.vstack([given_m, truth_m]))
    map_bgr, valid = area.read_colour(grid)
    # Paled, so that the marks stand out on any ground.
    paled_rgb = np.where(valid[..., None], 0.7 * map_bgr[..., ::-1] + 70, _NO_MAP_GREY)
    right_m = grid.left_east_m + grid.cols * grid.resolution_m
    bottom_m = grid.top_north_m - grid.rows * grid.resolution_m
    extent_m = (grid.left_east_m, right_m, bottom_m, grid.top_north_m)
    axes.imshow(paled_rgb.astype(np.uint8), extent=extent_m)
    axes.autoscale(False)

    def mark(points_ne_m: np.ndarray, label: str, style: str, **options: Any) -> None:
        if np.isfinite(points_ne_m).any():
            axes.plot(points_ne_m[:, 1], points_ne_m[:, 0], style, label=label, **options)

    # Frames from unrelated places, as in a test of cold starts, are no path.
    is_path = not (np.linalg.norm(np.diff(truth_m, axis=0), axis=1) > _LONGEST_STEP_M).any()
    mark(truth_m, "truth", "-" if is_path else ".", color="black", lw=1.2)
    # Each position is tied to its own truth, which shows errors along the track too.
    ties_m = np.stack([truth_m, given_m, np.full_like(given_m, np.nan)], axis=1).reshape(-1, 2)
    mark(ties_m, "_nolegend_", "-", color=_COLOURS[Status.FIX], lw=0.7)
    mark(truth_m[np.isfinite(truth_m[:, 0])][:1], "start", "o", ms=11, mfc="none", mec="black")
    mark(truth_m[np.isnan(given_m[:, 0])], "refused", "x", color="black", ms=4, mew=0.8)
    # White rims would cover the dots of a dense track.
    rim = 0.5 if len(outcomes) < 500 else 0.0
    for status in (Status.ODOMETRY, Status.FIX):
        chosen_m = given_m[_having(outcomes, status)]
        mark(chosen_m, status.value, "o", color=_COLOURS[status], ms=3 + 4 * rim, mec="w", mew=rim)
    mark(given_m[_errors_m(outcomes) > FALSE_FIX_M], "false", "X", color=_FALSE_COLOUR, ms=9)
    axes.set(xlabel="metres east", ylabel="metres north")
    if axes.lines:
        axes.legend(**_LEGEND_ABOVE)
    return grid


def draw_errors(axes: Axes, outcomes: Sequence[Outcome]) -> None:
    """Draw each position's error, where truth gives one, against the bound that was stated."""
    times_s, errors_m = _elapsed_s(outcomes), _errors_m(outcomes)
    sigmas_m = np.array([p.sigma_m if (p := o.verdict.position) else np.nan for o in outcomes])
    bound = f"{SIGMA_BOUND} × stated sigma"
    axes.vlines(times_s, 0, SIGMA_BOUND * sigmas_m, color="#dbe7f3", lw=2, zorder=0)
    axes.fill_between(times_s, SIGMA_BOUND * sigmas_m, color="#dbe7f3", label=bound, zorder=0)
    axes.plot(times_s, sigmas_m, ".-", color="#7d9cbb", lw=1, ms=1.5, label="stated sigma")
    for status, colour in _COLOURS.items():
        chosen = _having(outcomes, status) & np.isfinite(errors_m)
        if chosen.any():
            label = f"error of {status.value}"
            axes.plot(times_s[chosen], errors_m[chosen], "o", color=colour, ms=3, label=label)
    if (errors_m > FALSE_FIX_M).any():
        axes.axhline(FALSE_FIX_M, color=_FALSE_COLOUR, lw=1, label="false beyond this")
        # One position kilometres off would flatten all the rest.
        axes.set_yscale("symlog", linthresh=FALSE_FIX_M, linscale=3)
    axes.set_ylim(bottom=0)
    axes.set_ylabel("metres")
    axes.legend(**_LEGEND_ABOVE)
    _time_axis(axes, outcomes)


def picture_of(figure: Figure) -> np.ndarray:
    """A figure as a BGR picture."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return cv2.cvtColor(np.asarray(canvas.buffer_rgba()), cv2.COLOR_RGBA2BGR)


def _timeline(plot_in: float, legend_in: float = 0.05) -> tuple[Figure, Axes]:
    below_in = 0.55
    height_in = below_in + plot_in + legend_in
    figure = Figure((_WIDTH_IN, height_in), _DPI)
    left = _LABELS_IN / _WIDTH_IN
    return figure, figure.add_axes((left, below_in / height_in, 0.99 - left, plot_in / height_in))


def _time_axis(axes: Axes, outcomes: Sequence[Outcome]) -> None:
    """Seconds along the bottom, and a band over each gap that would have caused a failsafe."""
    for gap in gaps(outcomes):
        if gap.causes_failsafe:
            end_s = gap.start_s + gap.duration_s
            axes.axvspan(gap.start_s, end_s, color=_FAILSAFE_COLOUR, lw=0, zorder=-1)
    duration_s = max(_elapsed_s(outcomes).max(initial=0), 1.0)
    axes.set(xlabel="seconds from the first frame", xlim=(-0.01 * duration_s, 1.01 * duration_s))
    axes.spines[["top", "right"]].set_visible(False)


def _elapsed_s(outcomes: Sequence[Outcome]) -> np.ndarray:
    return np.array([o.verdict.time_s - outcomes[0].verdict.time_s for o in outcomes])


def _errors_m(outcomes: Sequence[Outcome]) -> np.ndarray:
    return np.array([outcome.error_m for outcome in outcomes], float)


def _having(outcomes: Sequence[Outcome], status: Status) -> np.ndarray:
    return np.array([outcome.verdict.status is status for outcome in outcomes], bool)


def _on_plane(area: Area, places: Sequence[tuple[float, float] | None]) -> np.ndarray:
    """(N, 2) north and east; NaN for None, and for places too far round the globe to project."""
    lat_deg, lon_deg = np.reshape([place or (np.nan, np.nan) for place in places], (-1, 2)).T
    ne_m = area.plane.ne_from_geodetic(lat_deg.tolist(), lon_deg.tolist())
    return np.where(np.isfinite(ne_m), ne_m, np.nan)


def _framing(area: Area, ne_m: np.ndarray) -> Grid:
    """The grid round the points that are on or near the map, or round the map if none is."""
    half_m = np.array([area.grid.rows, area.grid.cols]) * area.grid.resolution_m / 2
    centre_m = area.grid.centre_ne_m
    near_m = ne_m[(np.abs(ne_m - centre_m) < half_m + 2 * half_m.max()).all(axis=1)]
    if len(near_m):
        centre_m = (near_m.min(axis=0) + near_m.max(axis=0)) / 2
        half_m = 0.55 * np.ptp(near_m, axis=0) + _MAP_MARGIN_M
    shape = float(np.clip(half_m[0] / half_m[1], *_MAP_HEIGHT_OVER_WIDTH))
    resolution_m = 2 * max(half_m[1], half_m[0] / shape) / _MAP_WIDTH_PX
    north_m, east_m = centre_m
    return Grid.around(north_m, east_m, resolution_m, round(shape * _MAP_WIDTH_PX), _MAP_WIDTH_PX)
