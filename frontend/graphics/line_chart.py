"""A general line chart: series with error bands, linear or log axes, markers and labeled points.

No label touches a line. Series are labeled in a margin at the right and markers in a margin at
the top; a point's label takes the nearest free position.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, starmap
from math import ceil, cos, dist, floor, log10, radians, sin
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...utils.text import format_signed
from .canvas import Box, Canvas, Point, interpolate_points
from .theme import Color, Theme, blend_colors, measure_text

SERIES_COLORS = ("accent", "pit", "wumpus", "risk", "gold", "secondary_text")
TICK_MANTISSAS = (1, 2, 5)
MAX_VERTICES = 1500  # a longer series is reduced to the extremes of each bucket
MAX_LEGEND_FRACTION = 0.3  # of the chart's width
RANGE_PADDING = 0.05  # of the data's range, on the y axis
MAX_OVERSHOOT = 3  # plot sizes; a coordinate further outside is clamped
# Where a point's label may go, in order of preference: degrees clockwise from east.
LABEL_ANGLES = (90, 0, -90, 180, 45, -45, 135, -135)
LABEL_DISTANCES = (0.7, 1.3, 2.0)  # font sizes between a point and its label
LABEL_CLEARANCE = 0.4  # font sizes between a label and a series; twice that for a marker


class Series(NamedTuple):
    """One line. NaN in `ys` breaks it, and `lows` with `highs` shade a band around it."""

    label: str
    xs: ArrayLike
    ys: ArrayLike
    is_dashed: bool = False
    is_emphasized: bool = False
    lows: ArrayLike | None = None
    highs: ArrayLike | None = None
    color_index: int | None = None  # into SERIES_COLORS; by default, the index of the series


class Axis(NamedTuple):
    """An axis. `low` and `high` default to the range of the data."""

    label: str = ""
    is_log: bool = False
    is_percent: bool = False
    low: float | None = None
    high: float | None = None
    is_integer: bool = False
    tick_steps: Sequence[float] = ()  # the allowed distances between ticks, ascending
    format_tick: Callable[[float], str] | None = None


class Marker(NamedTuple):
    """A labeled vertical line at `x`, with a dot at `y` if that is given."""

    x: float
    label: str
    y: float | None = None


class LabeledPoint(NamedTuple):
    x: float
    y: float
    label: str


class LineChart(NamedTuple):
    series: Sequence[Series]
    x_axis: Axis = Axis()
    y_axis: Axis = Axis()
    title: str = ""
    markers: Sequence[Marker] = ()
    points: Sequence[LabeledPoint] = ()
    shaded_range: tuple[float, float] | None = None  # of x


class Scale(NamedTuple):
    """Maps the values from `low` to `high` to the fractions from 0 to 1."""

    low: float
    high: float
    is_log: bool

    def contains_value(self, value: float) -> bool:
        return self.low <= value <= self.high

    def normalize_values(self, values: ArrayLike) -> NDArray[np.float64]:
        """Return the fraction of each of `values`: NaN where a log scale cannot show it."""
        array, low, high = np.asarray(values, dtype=np.float64), self.low, self.high
        if self.is_log:
            array, low, high = np.log10(np.where(array > 0, array, np.nan)), log10(low), log10(high)
        return np.clip((array - low) / (high - low), -MAX_OVERSHOOT, 1 + MAX_OVERSHOOT)


class PlotArea(NamedTuple):
    """The rectangle inside the axes, and the transform from data to canvas coordinates."""

    box: Box
    x_scale: Scale
    y_scale: Scale

    def map_points(self, xs: ArrayLike, ys: ArrayLike) -> NDArray[np.float64]:
        """Return the canvas coordinates of the data points (`xs`, `ys`), one in each row."""
        x = self.box.x + self.box.width * self.x_scale.normalize_values(xs)
        y = self.box.bottom - self.box.height * self.y_scale.normalize_values(ys)
        return np.column_stack([x, y])

    def map_point(self, x: float, y: float) -> Point:
        """Return the canvas coordinates of the data point (`x`, `y`)."""
        canvas_x, canvas_y = self.map_points([x], [y])[0].tolist()
        return canvas_x, canvas_y


def compute_plot_area(box: Box, chart: LineChart, size: float = 16) -> PlotArea:
    """Return where `draw_line_chart` puts the data of `chart` in `box`, at font `size`."""
    x_values = [*(series.xs for series in chart.series), [marker.x for marker in chart.markers]]
    y_values = [v for s in chart.series for v in (s.ys, s.lows, s.highs) if v is not None]
    x_scale = _fit_scale(chart.x_axis, x_values, 0)
    y_scale = _fit_scale(chart.y_axis, y_values, RANGE_PADDING)
    top = size * (0.6 + 1.6 * bool(chart.title or chart.y_axis.label) + 1.6 * bool(chart.markers))
    bottom = size * (1.8 + 1.4 * bool(chart.x_axis.label))
    height = box.height - top - bottom
    y_ticks = _list_y_ticks(chart.y_axis, y_scale, height, size)
    left = max((measure_text(label, size) for _, label in y_ticks), default=0) + 0.7 * size
    legend_width = max((measure_text(s.label, size, True) for s in chart.series), default=0)
    right = min(legend_width + 2.2 * size, MAX_LEGEND_FRACTION * box.width)
    width = box.width - left - (right if legend_width else 1.4 * size)
    return PlotArea(Box(box.x + left, box.y + top, width, height), x_scale, y_scale)


def draw_line_chart(canvas: Canvas, box: Box, chart: LineChart, size: float = 16) -> None:
    """Draw `chart` with its title, axes and labels.

    Parameters
    ----------
    canvas
        The canvas to draw on, whose background here must be the theme's `card` color.
    box
        The bounds of the whole chart.
    chart
        The data.
    size
        The font size of the labels.
    """
    theme, area = canvas.theme, compute_plot_area(box, chart, size)
    heading = ": ".join(filter(None, [chart.title, chart.y_axis.label]))
    canvas.draw_text(heading, box.split_top(1.3 * size)[0], 1.1 * size, theme.text, bold=True)
    shaded_box = Box(0, 0, 0, 0)
    if chart.shaded_range:
        corners = area.map_points(chart.shaded_range, area.y_scale[:2]).tolist()
        shaded_box = Box.from_points(corners).intersect_box(area.box)
        canvas.draw_rect(shaded_box, blend_colors(theme.card, theme.accent, 0.12))
    _draw_axes(canvas, box, area, chart, size)
    colors = [_get_series_color(theme, series, i) for i, series in enumerate(chart.series)]
    with canvas.clip_to(area.box.inset(-size / 4)):
        for series, color in zip(chart.series, colors, strict=True):
            _draw_band(canvas, area, series, blend_colors(theme.card, color, 0.2))
        paths = [
            _draw_series(canvas, area, series, color, size)
            for series, color in zip(chart.series, colors, strict=True)
        ]
    _draw_legend(canvas, box, area, list(zip(chart.series, colors, paths, strict=True)), size)
    marker_lines = _draw_markers(canvas, box, area, chart.markers, size)
    series_lines = [line for lines in paths for line in lines]
    # Point labels may use the right margin, unless the legend is there.
    has_legend = any(series.label for series in chart.series)
    right = area.box.right if has_legend else box.right + size / 2
    label_area = area.box._replace(width=right - area.box.x)
    _draw_points(
        canvas, label_area, shaded_box, area, chart.points, series_lines, marker_lines, size
    )


def _fit_scale(axis: Axis, arrays: Sequence[ArrayLike], padding: float) -> Scale:
    values = np.concatenate([np.empty(0), *(np.asarray(a, dtype=np.float64) for a in arrays)])
    values = values[np.isfinite(values) & ((values > 0) | (not axis.is_log))]
    low, high = (float(values.min()), float(values.max())) if values.size else (1.0, 1.0)
    if axis.is_log:
        factor = (high / low) ** padding if high > low else 10
        low, high = low / factor, high * factor
    else:
        is_constant = high - low <= 1e-9 * abs(high)
        margin = (abs(low) / 10 or 1) if is_constant else padding * (high - low)
        is_probability = axis.is_percent and low >= 0 and high <= 1
        low, high = low - margin, high + margin
        if is_probability:
            low, high = max(low, 0), min(high, 1)
    low, high = low if axis.low is None else axis.low, high if axis.high is None else axis.high
    return Scale(low, high if high > low else low + (abs(low) or 1), axis.is_log)


def _list_ticks(axis: Axis, scale: Scale, max_count: float) -> list[tuple[float, str]]:
    """Return about `max_count` or fewer round values in the range of `scale`, with labels."""
    low, high, max_count = scale.low, scale.high, max(max_count, 2)
    if scale.is_log and high / low >= 10:
        exponents = range(floor(log10(low)), ceil(log10(high)) + 1)
        mantissas = TICK_MANTISSAS if 3 * log10(high / low) <= max_count else (1,)
        stride = ceil(log10(high / low) / max_count)
        values = [float(f"{m}e{e}") for e in exponents[::stride] for m in mantissas]
        values = list(filter(scale.contains_value, values))
    else:
        min_step = max((high - low) / max_count, axis.is_integer)
        round_steps = [m * 10.0 ** floor(log10(min_step)) for m in (*TICK_MANTISSAS, 10)]
        step = next(step for step in (*axis.tick_steps, *round_steps) if step >= min_step * 0.999)
        indices = range(ceil(low / step - 1e-9), floor(high / step + 1e-9) + 1)
        values = [index * step for index in indices]
    return [(value, _format_tick(axis, value)) for value in values]


def _format_tick(axis: Axis, value: float) -> str:
    if axis.format_tick:
        return axis.format_tick(value)
    text = format_signed(100 * value if axis.is_percent else value, ",.10g")
    return text + "%" * axis.is_percent


def _list_y_ticks(axis: Axis, scale: Scale, height: float, size: float) -> list[tuple[float, str]]:
    return _list_ticks(axis, scale, min(height / (1.9 * size), 8))


def _draw_axes(canvas: Canvas, box: Box, area: PlotArea, chart: LineChart, size: float) -> None:
    theme, plot = canvas.theme, area.box
    for value, label in _list_y_ticks(chart.y_axis, area.y_scale, plot.height, size):
        y = area.map_point(area.x_scale.low, value)[1]
        canvas.draw_rect(Box(plot.x, y, plot.width, 1), theme.control)
        bounds = Box(box.x, y - size / 2, plot.x - box.x - 0.6 * size, size)
        canvas.draw_text(label, bounds, size, theme.secondary_text, "right")
    canvas.draw_rect(Box(plot.x, plot.bottom, plot.width, 1), theme.border)
    sample_ticks = _list_ticks(chart.x_axis, area.x_scale, 10)
    label_width = max((measure_text(label, size) for _, label in sample_ticks), default=0) + size
    for value, label in _list_ticks(chart.x_axis, area.x_scale, min(plot.width / label_width, 12)):
        x = area.map_point(value, area.y_scale.low)[0]
        canvas.draw_rect(Box(x, plot.bottom, 1, 4), theme.border)
        bounds = Box.from_center((x, plot.bottom + 1.1 * size), 2 * label_width, size)
        canvas.draw_text(label, bounds, size, theme.secondary_text, "center")
    bounds = Box(plot.x, box.bottom - 1.1 * size, plot.width, size)
    canvas.draw_text(chart.x_axis.label, bounds, size, theme.text, "center", bold=True)


def _get_series_color(theme: Theme, series: Series, index: int) -> Color:
    """After the last of `SERIES_COLORS`, the same hues return in a paler tint."""
    color_index = index if series.color_index is None else series.color_index
    cycle, hue_index = divmod(color_index, len(SERIES_COLORS))
    return blend_colors(theme.get_color(SERIES_COLORS[hue_index]), theme.card, 0.4 * (cycle % 2))


def _split_polylines(vertices: NDArray[np.float64]) -> Iterator[list[Point]]:
    """Split `vertices` at NaN, after decimating them so that every spike remains visible."""
    if len(vertices) > MAX_VERTICES:
        buckets = np.array_split(np.arange(len(vertices)), MAX_VERTICES // 2)
        heights = np.nan_to_num(vertices[:, 1], nan=np.inf)
        extremes = [b[i] for b in buckets for i in (heights[b].argmin(), heights[b].argmax())]
        vertices = vertices[np.unique([0, *extremes, len(vertices) - 1])]
    gaps = np.flatnonzero(np.isnan(vertices).any(axis=1)).tolist()
    for start, end in pairwise([-1, *gaps, len(vertices)]):
        if end > start + 1:
            yield [(x, y) for x, y in vertices[start + 1 : end].tolist()]


def _draw_band(canvas: Canvas, area: PlotArea, series: Series, color: Color) -> None:
    if series.lows is None or series.highs is None:
        return
    lows = np.maximum(np.asarray(series.lows, dtype=np.float64), area.y_scale.low)
    lower, upper = (
        [point for line in _split_polylines(area.map_points(series.xs, ys)) for point in line]
        for ys in (lows, series.highs)
    )
    canvas.draw_polygon([*lower, *reversed(upper)], color)


def _draw_series(
    canvas: Canvas, area: PlotArea, series: Series, color: Color, size: float
) -> list[list[Point]]:
    stroke = size / 4 if series.is_emphasized else size / 6.5
    lines = list(_split_polylines(area.map_points(series.xs, series.ys)))
    for line in lines:
        if len(line) == 1:
            canvas.draw_circle(line[0], 1.5 * stroke, color)
        elif series.is_dashed and sum(starmap(dist, pairwise(line))) < 10 * area.box.width:
            canvas.draw_dotted_line(line, color, 0.7 * stroke, 3 * stroke)
        else:  # dots along a very jagged line would be too many to draw, or to read
            canvas.draw_line(line, color, stroke / 2 if series.is_dashed else stroke)
    return lines


def _spread_intervals(
    centers: Sequence[float], lengths: Sequence[float], low: float, high: float
) -> list[float]:
    """Move intervals, sorted by center, until they are disjoint and between `low` and `high`."""
    starts: list[float] = []
    for center, length in zip(centers, lengths, strict=True):
        starts.append(max(center - length / 2, low))
        low = starts[-1] + length
    for index in reversed(range(len(starts))):
        high = starts[index] = min(starts[index], high - lengths[index])
    return [start + length / 2 for start, length in zip(starts, lengths, strict=True)]


def _draw_legend(
    canvas: Canvas,
    box: Box,
    area: PlotArea,
    entries: Sequence[tuple[Series, Color, list[list[Point]]]],
    size: float,
) -> None:
    """Label each series in the right margin, level with its last point where possible."""
    plot, row_height = area.box, 1.25 * size
    rows = [
        (min(max(lines[-1][-1][1], plot.y), plot.bottom) if lines else plot.bottom, series, color)
        for series, color, lines in entries
        if series.label
    ]
    top, bottom = plot.y - row_height / 2, plot.bottom + 0.4 * size
    max_rows = max(int((bottom - top) / row_height), 1)
    rows = sorted(rows[:max_rows], key=lambda row: row[0])
    ys = _spread_intervals([row[0] for row in rows], [row_height] * len(rows), top, bottom)
    for y, (_, series, color) in zip(ys, rows, strict=True):
        sample = [(plot.right + 0.7 * size, y), (plot.right + 1.6 * size, y)]
        if series.is_dashed:
            canvas.draw_dotted_line(sample, color, size / 9, size / 2.5)
        else:
            canvas.draw_line(sample, color, size / 4)
        bounds = Box(plot.right + 2.1 * size, y - size / 2, box.right - plot.right - 2 * size, size)
        canvas.draw_text(series.label, bounds, size, bold=series.is_emphasized)


def _draw_markers(
    canvas: Canvas, box: Box, area: PlotArea, markers: Sequence[Marker], size: float
) -> list[list[Point]]:
    """Draw each marker with its label in the top margin. Return the vertical lines."""
    theme, plot = canvas.theme, area.box
    markers = sorted((m for m in markers if area.x_scale.contains_value(m.x)), key=lambda m: m.x)
    xs = [area.map_point(marker.x, area.y_scale.low)[0] for marker in markers]
    widths = [measure_text(marker.label, size, True) + 1.2 * size for marker in markers]
    shrink = min(box.width / (sum(widths) or 1), 1)
    widths = [width * shrink for width in widths]
    centers = _spread_intervals(xs, widths, box.x, box.right)
    for marker, x, center, width in zip(markers, xs, centers, widths, strict=True):
        canvas.draw_dotted_line([(x, plot.bottom), (x, plot.y)], theme.tertiary_text, 1, 6)
        bounds = Box.from_center((center, plot.y - 1.5 * size), width, size)
        leader_x = min(max(x, bounds.x + size), bounds.right - size)
        canvas.draw_line([(x, plot.y), (leader_x, plot.y - 0.6 * size)], theme.tertiary_text, 1)
        canvas.draw_text(marker.label, bounds, size * max(shrink, 0.75), align="center", bold=True)
        if marker.y is not None and area.y_scale.contains_value(marker.y):
            canvas.draw_circle(area.map_point(marker.x, marker.y), size / 2.6, theme.text)
    return [[(x, plot.bottom), (x, plot.y)] for x in xs]


def _draw_points(
    canvas: Canvas,
    label_area: Box,
    shaded_box: Box,
    area: PlotArea,
    points: Sequence[LabeledPoint],
    series_lines: Sequence[list[Point]],
    marker_lines: Sequence[list[Point]],
    size: float,
) -> None:
    """Draw each visible point as a ring. Its label is omitted if no position is free."""
    theme = canvas.theme
    visible = [point for point in points if area.y_scale.contains_value(point.y)]
    centers = [area.map_point(point.x, point.y) for point in visible]
    occupied = [Box.from_center(center, size) for center in centers]
    clearance = LABEL_CLEARANCE * size
    for point, center in zip(visible, centers, strict=True):
        canvas.draw_circle(center, size / 2.8, theme.card)
        canvas.draw_circle(center, size / 2.8, theme.text, stroke=1.5)
        for bounds in _iter_label_boxes(center, measure_text(point.label, size) + 1, size):
            if (
                all(label_area.contains_point(bounds.get_point(end, end)) for end in (0, 1))
                and not any(map(bounds.has_overlap, occupied))
                and not has_line_crossing(bounds.inset(-clearance), series_lines)
                and not has_line_crossing(bounds.inset(-2 * clearance), marker_lines)
            ):
                if not bounds.inset(-3).has_overlap(shaded_box):
                    canvas.draw_rect(bounds.inset(-3), theme.card)  # interrupts any grid line
                canvas.draw_text(point.label, bounds, size, theme.secondary_text)
                occupied.append(bounds.inset(-clearance))
                break


def _iter_label_boxes(center: Point, width: float, size: float) -> Iterator[Box]:
    for distance in LABEL_DISTANCES:
        for angle in map(radians, LABEL_ANGLES):
            dx, dy = cos(angle), sin(angle)
            x = center[0] + dx * distance * size + round(dx) * width / 2
            y = center[1] + dy * distance * size + round(dy) * size / 2
            yield Box.from_center((x, y), width, size)


def has_line_crossing(box: Box, lines: Sequence[Sequence[Point]]) -> bool:
    """Return whether any of the polylines `lines` passes through `box`, to within one unit."""
    for start, end in (segment for line in lines for segment in pairwise(line)):
        (left, right), (top, bottom) = sorted((start[0], end[0])), sorted((start[1], end[1]))
        if left < box.right and right >= box.x and top < box.bottom and bottom >= box.y:
            count = ceil(dist(start, end)) or 1
            samples = (interpolate_points(start, end, i / count) for i in range(count + 1))
            if any(map(box.contains_point, samples)):
                return True
    return False
