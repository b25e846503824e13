"""Matplotlib figures. Series differ in marker and line style as well as color, so they are readable in grayscale."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from lm_eval_structured.analysis.rendering.tables import format_single_line

# The Okabe-Ito colorblind-safe palette, without yellow.
_COLORS = ("#0072B2", "#D55E00", "#000000", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_MARKERS = "os^DvPX"
_NUMBERED_MARKERS = "osDhp"  # Shapes with space for a number.
_LINE_STYLES = ("-", "--", "-.", (0, (1, 1)), (0, (6, 1)), (0, (3, 1, 1, 1, 1, 1)), (0, (2, 3)))
_WIDTH_INCHES = 5.2
_WIDTH_CHARACTERS = 58
_MAX_POINTS_WITH_LARGE_MARKERS = 25
_RC_PARAMS: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "fixed",
    "pdf.fonttype": 42,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
}
# The metadata key of each file format's timestamp, which is omitted to make the output reproducible.
_TIMESTAMP_KEYS = {"svg": "Date", "pdf": "CreationDate"}

type LegendHandles = dict[str, Any]  # The Matplotlib artist of each legend label.


class Point(NamedTuple):
    """A data point with an optional error bar around `value`. In a dot plot, `x` is the name of a category."""

    x: float | str
    value: float
    lower_bound: float | None = None
    upper_bound: float | None = None
    is_circled: bool = False  # Whether a line plot highlights the point with a circle around its marker.


type SeriesByName = Mapping[str, Sequence[Point]]


@dataclass
class ReportFigure:
    """A figure that is drawn only when its files are rendered."""

    title: str
    caption: str
    height_inches: float
    draw_axes: Callable[[Axes], LegendHandles]
    file_stem: str = ""  # Replaces `title` as the source of the output file names.

    def render_files(self) -> dict[str, bytes]:
        """Return the file content for each file extension."""
        with matplotlib.rc_context(_RC_PARAMS), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
            figure = Figure(figsize=(_WIDTH_INCHES, self.height_inches), layout="constrained")
            figure.suptitle(_wrap_text(self.title, _WIDTH_CHARACTERS), fontsize=10)
            if handles := self.draw_axes(figure.subplots()):
                _add_legend(figure, handles)
            contents = {}
            for extension, timestamp_key in _TIMESTAMP_KEYS.items():
                output = io.BytesIO()
                figure.savefig(output, format=extension, metadata={timestamp_key: None})
                figure.set_layout_engine("none")  # Reuse the layout for the next format.
                contents[extension] = output.getvalue()
            return contents


def build_line_plots(
    title: str,
    caption: str,
    series: SeriesByName,
    axis_labels: tuple[str, str],
    baselines: Mapping[str, float],
    is_log_scale: bool,
) -> Iterator[ReportFigure]:
    """Yield line plots of `series` with error bars, and with a horizontal line for each of `baselines`."""

    def draw_axes(batch: SeriesByName, axes: Axes) -> LegendHandles:
        handles = {}
        for index, (name, points) in enumerate(batch.items()):
            x_values, y_values = [point.x for point in points], [point.value for point in points]
            marker_size = 6 if len(points) <= _MAX_POINTS_WITH_LARGE_MARKERS else 2.5
            style = _get_series_style(index, linestyle=_LINE_STYLES[index], markersize=marker_size)
            handles[name] = axes.errorbar(x_values, y_values, _compute_error_bars(points), capsize=3, **style).lines[0]
            for point in points:
                if point.is_circled:
                    axes.plot(point.x, point.value, "o", markersize=13, markerfacecolor="none", color=style["color"])
        if not is_log_scale:
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        elif any(point.x == 0 for points in batch.values() for point in points):
            axes.set_xscale("symlog")
        else:
            _set_log_x_axis(axes)
        _abbreviate_x_ticks(axes)
        axes.set(xlabel=axis_labels[0], ylabel=axis_labels[1])
        axes.grid()
        return handles | _draw_baselines(axes.axhline, baselines)

    for batch_title, batch in _batch_series(title, series):
        yield ReportFigure(batch_title, caption, 3.6, partial(draw_axes, batch))


def build_dot_plots(
    title: str, caption: str, series: SeriesByName, axis_label: str, baselines: Mapping[str, float]
) -> Iterator[ReportFigure]:
    """Yield horizontal dot plots of `series`, with one row for each distinct `Point.x`."""
    categories = list(dict.fromkeys(str(point.x) for points in series.values() for point in points))
    tick_labels = [_wrap_text(category, 26) for category in categories]

    def draw_axes(batch: SeriesByName, axes: Axes) -> LegendHandles:
        handles = {}
        for index, (name, points) in enumerate(batch.items()):
            y_offset = 0.7 * ((index + 0.5) / len(batch) - 0.5)
            y_values = [categories.index(str(point.x)) + y_offset for point in points]
            x_values = [point.value for point in points]
            style = _get_series_style(index, linestyle="")
            container = axes.errorbar(x_values, y_values, xerr=_compute_error_bars(points), **style)
            if name:
                handles[name] = container.lines[0]
        axes.set_yticks(range(len(categories)), tick_labels)
        for row in range(1, len(categories), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f3f3f3", linewidth=0, zorder=0)
        axes.set(xlabel=axis_label, ylim=(len(categories) - 0.5, -0.5))
        axes.xaxis.set_major_locator(_build_linear_locator())
        axes.grid(axis="x")
        return handles | _draw_baselines(axes.axvline, baselines)

    for batch_title, batch in _batch_series(title, series):
        max_label_lines = max(label.count("\n") + 1 for label in tick_labels)
        row_height = max(0.24, 0.09 * len(batch), 0.18 * max_label_lines)
        yield ReportFigure(batch_title, caption, 1.2 + row_height * len(categories), partial(draw_axes, batch))


def build_scatter_plot(title: str, caption: str, series: SeriesByName, axis_labels: tuple[str, str]) -> ReportFigure:
    """Return a scatter plot of `series` with the line y = x. Both coordinates are scores between 0 and 1."""

    def draw_axes(axes: Axes) -> LegendHandles:
        handles: LegendHandles = {}
        for index, (name, points) in enumerate(series.items()):
            style = _get_series_style(index % len(_MARKERS), markerfacecolor="none", markersize=5, linestyle="")
            [handles[name]] = axes.plot([point.x for point in points], [point.value for point in points], **style)
        min_score = min(0.5, *(min(float(point.x), point.value) for points in series.values() for point in points))
        limits = min_score - 0.02, 1.02
        [handles["equal"]] = axes.plot(limits, limits, color="#555555", linewidth=1)
        axes.set(xlabel=_wrap_text(axis_labels[0], 50), ylabel=_wrap_text(axis_labels[1], 50), xlim=limits, ylim=limits)
        axes.grid()
        return handles

    return ReportFigure(title, caption, _WIDTH_INCHES, draw_axes)


def build_numbered_scatter_plot(
    title: str, caption: str, series: Mapping[str, Mapping[int, Point]], axis_labels: tuple[str, str]
) -> ReportFigure:
    """Return a scatter plot with a logarithmic x-axis. The keys of each of `series` appear in its markers."""

    def draw_axes(axes: Axes) -> LegendHandles:
        handles: LegendHandles = {}
        for index, (name, points_by_number) in enumerate(series.items()):
            points = list(points_by_number.values())
            x_values, y_values = [point.x for point in points], [point.value for point in points]
            marker = _NUMBERED_MARKERS[index % len(_NUMBERED_MARKERS)]
            style = _get_series_style(index % len(_COLORS), marker=marker, markerfacecolor="white")
            handles[name] = Line2D([], [], linestyle="", **style)
            axes.errorbar(x_values, y_values, _compute_error_bars(points), fmt="none", ecolor=style["color"], lw=0.7)
            axes.plot(x_values, y_values, linestyle="", markersize=13, zorder=2.5, **style)
            for number, point in points_by_number.items():
                axes.text(float(point.x), point.value, str(number), size=7.5, ha="center", va="center_baseline")
        axes.margins(0.08)
        _set_log_x_axis(axes)
        _abbreviate_x_ticks(axes)
        axes.set(xlabel=_wrap_text(axis_labels[0], 50), ylabel=axis_labels[1])
        axes.grid()
        return handles

    return ReportFigure(title, caption, 3.6, draw_axes)


def build_confusion_heatmap(
    title: str, caption: str, gold_labels: Sequence[str], predicted_labels: Sequence[str], fractions: np.ndarray
) -> ReportFigure:
    """Return a heatmap of `fractions`, a row-normalized confusion matrix of shape [gold, predicted]."""

    def draw_axes(axes: Axes) -> LegendHandles:
        mesh = axes.pcolormesh(fractions, cmap="Blues", vmin=0, vmax=1)  # A single hue is readable in grayscale.
        font_size = 8 if len(predicted_labels) < 28 else 6
        x_labels = [_wrap_text(label, 20) for label in predicted_labels]
        y_labels = [_wrap_text(label, 20) for label in gold_labels]
        axes.set_xticks(np.arange(len(x_labels)) + 0.5, x_labels, rotation=90, size=font_size)
        axes.set_yticks(np.arange(len(y_labels)) + 0.5, y_labels, size=font_size)
        axes.set(xlabel="predicted tag", ylabel="gold tag", ylim=(len(y_labels), 0))
        axes.figure.colorbar(mesh, label="fraction of the gold tag's words")
        return {}

    return ReportFigure(title, caption, 5.0, draw_axes)


def abbreviate_count(count: float) -> str:
    """Format `count` with three significant digits and the suffix k, M or B."""
    count = float(f"{count:.3g}")  # rounding may reach the next unit
    for unit, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if count >= unit:
            return f"{count / unit:g}{suffix}"
    return f"{count:.3g}"


def _set_log_x_axis(axes: Axes) -> None:
    """Make the x-axis logarithmic, with ticks between the powers of 10 if it spans few of them."""
    axes.set_xscale("log")
    num_decades = np.ptp(np.log10(axes.get_xlim()))
    if num_decades < 2.5:
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)) if num_decades > 1 else _build_linear_locator())


def _abbreviate_x_ticks(axes: Axes) -> None:
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: abbreviate_count(value)))
    axes.xaxis.set_minor_formatter(NullFormatter())


def _add_legend(figure: Figure, handles: LegendHandles) -> None:
    """Add a legend below the axes, and increase the figure's height to fit it."""
    num_columns = max(1, min(3, _WIDTH_CHARACTERS // (max(map(len, handles)) + 7)))
    figure.set_figheight(figure.get_figheight() + 0.22 * math.ceil(len(handles) / num_columns))
    labels = [_wrap_text(name, 54) for name in handles]
    # Matplotlib hides labels that start with an underscore, so these get a zero-width space as a prefix.
    labels = [f"\u200b{label}" if label.startswith("_") else label for label in labels]
    figure.legend(handles.values(), labels, loc="outside lower center", ncols=num_columns, handlelength=3)


def _batch_series(title: str, series: SeriesByName) -> Iterator[tuple[str, SeriesByName]]:
    """Split `series` into batches with at most one series per marker, and yield each batch with its title."""
    items, batch_size = list(series.items()), len(_MARKERS)
    for start in range(0, len(items), batch_size):
        batch_title = f"{title}, part {start // batch_size + 1}" if len(items) > batch_size else title
        yield batch_title, dict(items[start : start + batch_size])


def _get_series_style(index: int, **overrides: Any) -> dict[str, Any]:
    color = _COLORS[index]
    return {"color": color, "marker": _MARKERS[index], "markerfacecolor": "white" if index % 2 else color, **overrides}


def _compute_error_bars(points: Sequence[Point]) -> np.ndarray:
    """Return the distances to the lower and upper bounds, of shape [2, points]. A missing bound gives NaN."""
    rows = [(point.value, point.lower_bound, point.upper_bound) for point in points]
    values, lower_bounds, upper_bounds = np.array(rows, dtype=float).T
    return np.abs([values - lower_bounds, upper_bounds - values])


def _draw_baselines(draw_line: Callable[..., Any], baselines: Mapping[str, float]) -> LegendHandles:
    return {
        name: draw_line(score, color="#777777", linewidth=1, linestyle=line_style)
        for (name, score), line_style in zip(baselines.items(), (":", (0, (8, 3))), strict=False)
    }


def _build_linear_locator() -> MaxNLocator:
    return MaxNLocator(6, steps=[1, 2, 5, 10])


def _wrap_text(text: str, width: int) -> str:
    return textwrap.fill(format_single_line(text), width, max_lines=3, placeholder="…")
