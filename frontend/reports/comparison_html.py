"""A comparison as HTML: a self-contained page without scripts, or a fragment for Jupyter.

The charts are written directly as SVG, since importing matplotlib would triple the time.
"""

from collections.abc import Iterator, Mapping, Sequence
from html import escape
from math import ceil, floor, log10
from pathlib import Path
from typing import NamedTuple

from ...simulation.tournaments import AgentSummary, Standings
from ...simulation.tournaments.aggregation import CalibrationBin, measure_calibration
from ...simulation.tournaments.standings import Estimate
from ...simulation.tournaments.sweeps import SweepResult
from ...utils.outputs import HTML_GENERATOR_TAG
from ...utils.progress import ProgressCallback, ignore_progress
from ...utils.text import format_list
from ..graphics.theme import LIGHT, format_color
from .comparison import (
    Comparison,
    GameReference,
    Table,
    build_attribution_table,
    build_calibration_table,
    build_difference_table,
    build_difficulty_table,
    build_lead_table,
    build_outcome_table,
    build_score_table,
    build_sweep_table,
    format_conclusion,
    select_sweep_agents,
)

STYLESHEET_PATH = Path(__file__).with_name("report.css")
MAX_HISTOGRAM_COUNT = 24
MAX_CALIBRATED_AGENTS = 6
MAX_CALIBRATION_CANDIDATES = 24  # from the best down
MAX_CONTRASTED_PAIRS = 30
MAX_NAMES_IN_TITLE = 4

TEXT_COLOR, AXIS_COLOR, BORDER_COLOR, GRID_COLOR = (
    format_color(LIGHT.get_color(name))
    for name in ("text", "tertiary_text", "border", "background")
)
SERIES_COLORS = [
    format_color(LIGHT.get_color(name))
    for name in ("accent", "wumpus", "pit", "risk", "gold", "tertiary_text")
]
# Each series has its own outline, drawn around the origin, so color is never the only cue.
SERIES_MARKERS = (
    "M-1 0a1 1 0 1 0 2 0a1 1 0 1 0-2 0", "M-.9-.9H.9V.9H-.9Z", "M0-1.3L1.3 0L0 1.3L-1.3 0Z",
    "M0-1.3L1.2 .9H-1.2Z", "M0 1.3L1.2-.9H-1.2Z", "M-.9-1.2L1.3 0L-.9 1.2Z",
)  # fmt: skip
TRIANGLE_MARKER = 4

# All lengths are in SVG user units, which are about one pixel.
CHART_WIDTH = 860
CHARACTER_WIDTH = 7.5
AXIS_HEIGHT = 46
MARGIN = 16
HISTOGRAM_BIN_COUNT = 80
MAX_NAME_LENGTH = 28
MAX_TICK_COUNT = 8

type Ticks = Sequence[tuple[float, str]]


def render_report(comparison: Comparison, progress: ProgressCallback = ignore_progress) -> str:
    """Return the page. It replays some games, and reports that work to `progress`."""
    standings = comparison.standings
    names = list(standings.agents)
    is_short = len(names) <= MAX_NAMES_IN_TITLE
    title = escape(format_list(names) if is_short else f"{len(names)} agents")
    sections = _iter_sections(comparison, _measure_calibrations(standings, progress))
    lines = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        HTML_GENERATOR_TAG,
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}: a comparison</title>",
        f"<style>{STYLESHEET_PATH.read_text(encoding='utf-8')}</style>",
        f"<header><h1>{title}</h1>{_render_note(comparison.setting)}",
        f'<p class="verdict">{escape(format_conclusion(standings))}</p></header>',
        *(f"<section>{section}</section>" for section in sections if section),
        "</html>",
    ]
    return "\n".join(lines) + "\n"


def render_standings_html(standings: Standings) -> str:
    """Return the main tables with no stylesheet, so that they take on the notebook's theme."""
    comparison = Comparison(standings)
    parts = [
        f"<p><b>{escape(format_conclusion(standings))}</b><br>{escape(comparison.setting)}</p>"
    ]
    for table in (
        build_score_table(standings),
        build_outcome_table(standings),
        build_difference_table(comparison),
    ):
        parts.append(_render_table(table, heading_tag="h4"))
    parts.append(_render_references("Problems", comparison.list_problems(), heading_tag="h4"))
    return f"<div>{''.join(parts)}</div>"


def _iter_sections(
    comparison: Comparison, calibrations: dict[str, list[CalibrationBin]]
) -> Iterator[str]:
    standings, truncate = comparison.standings, truncate_name
    means = [(truncate(summary.name), summary.score) for summary in standings.ranking]
    label = "mean score" + ("" if standings.optimum is None else "; the dashed line is the optimum")
    chart = draw_interval_chart(means, label, standings.optimum) if means else ""
    yield _render_table(build_score_table(standings), chart)
    yield _render_references("Problems", comparison.list_problems())
    if leads := [(f"{truncate(p.a)} − {truncate(p.b)}", p.score) for p in comparison.pairs]:
        chart = draw_interval_chart(leads, "points a game", 0)
        yield _render_table(build_difference_table(comparison), chart)
    sampled = [s for s in standings.ranking[:MAX_HISTOGRAM_COUNT] if s.score_counts]
    chart = draw_histograms(sampled) if sampled else ""
    yield _render_table(build_outcome_table(standings), chart)
    difficulties = _render_table(build_difficulty_table(standings))
    yield difficulties + _render_table(build_attribution_table(comparison))
    contrasts = comparison.list_contrasts(MAX_CONTRASTED_PAIRS)
    yield _render_references("Where they differ most", contrasts)
    names = select_sweep_agents(standings)
    for sweep in comparison.sweeps if names else ():
        chart = draw_sweep_chart(sweep, names)
        lead_table = _render_table(build_lead_table(sweep, names))
        yield _render_table(build_sweep_table(sweep, names), chart) + lead_table
    if calibrations:
        chart = draw_calibration_chart(calibrations)
        yield _render_table(build_calibration_table(calibrations), chart, is_collapsed=True)
    else:
        yield "<h2>Calibration</h2>" + _render_note("None of these agents reports probabilities.")


def _measure_calibrations(
    standings: Standings, progress: ProgressCallback
) -> dict[str, list[CalibrationBin]]:
    calibrations: dict[str, list[CalibrationBin]] = {}
    candidates = standings.ranking[:MAX_CALIBRATION_CANDIDATES]
    for index, summary in enumerate(candidates):
        progress(index, len(candidates))
        entrant = summary.entrant
        has_thoughts = not entrant.submission or entrant.submission.form == "ours"
        is_eligible = has_thoughts and len(calibrations) < MAX_CALIBRATED_AGENTS
        if is_eligible and (bins := measure_calibration(entrant, standings.caves)):
            calibrations[summary.name] = bins
    return calibrations


def _render_table(
    table: Table, chart: str = "", is_collapsed: bool = False, heading_tag: str = "h2"
) -> str:
    if not table.rows:
        return ""
    head = "".join(f"<th>{escape(heading)}</th>" for heading in table.headings)
    body = "\n".join(
        "<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in row) + "</tr>"
        for row in table.cells
    )
    grid = f'<div class="scrolls"><table><thead><tr>{head}</tr></thead>{body}</table></div>'
    if is_collapsed:
        grid = f"<details><summary>The numbers</summary>{grid}</details>"
    heading = f"<{heading_tag}>{escape(table.title)}</{heading_tag}>"
    return heading + chart + grid + _render_note(table.note)


def _render_references(title: str, references: list[GameReference], heading_tag: str = "h2") -> str:
    items = "".join(
        f"<li>{escape(text)}"
        + (f"<pre>{escape(traceback)}</pre>" if traceback else "")
        + (f"<code>{escape(command)}</code>" if command else "")
        + "</li>"
        for text, command, traceback in references
    )
    return items and f"<{heading_tag}>{title}</{heading_tag}><ul>{items}</ul>"


def _render_note(text: str) -> str:
    return text and f'<p class="note">{escape(text)}</p>'


class LinearScale(NamedTuple):
    """An affine map from the data range `low` to `high` onto `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        fraction = (value - self.low) / (self.high - self.low)
        return round(self.start + fraction * (self.end - self.start), 1)

    def list_ticks(self) -> Ticks:
        """Return ticks at multiples of 1, 2 or 5 times a power of ten."""
        min_step = (self.high - self.low) / MAX_TICK_COUNT
        magnitude = 10 ** floor(log10(min_step))
        step = next(magnitude * m for m in (1, 2, 5, 10) if magnitude * m >= min_step)
        indices = range(ceil(self.low / step), floor(self.high / step) + 1)
        return [(i * step, f"{i * step:z,.10g}".replace("-", "−")) for i in indices]


class SvgChart:
    """Accumulates the elements of one chart. `description` is its text for screen readers."""

    def __init__(self, height: float, description: str) -> None:
        self._elements = [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {CHART_WIDTH} {height}" '
            f'role="img" aria-label="{escape(description)}" font-size="13">'
        ]

    def add_element(self, tag: str, text: str = "", /, **attributes: object) -> None:
        """Append the element `tag` with `text`. In `attributes`, `_` in a name becomes `-`."""
        pairs = (f'{name.replace("_", "-")}="{value}"' for name, value in attributes.items())
        self._elements.append(f"<{tag} {' '.join(pairs)}>{escape(text)}</{tag}>")

    def draw_text(
        self, x: float, y: float, text: str, anchor: str, color: str = AXIS_COLOR
    ) -> None:
        """Draw `text` centered vertically on `y`, with its SVG `anchor` at `x`."""
        self.add_element("text", text, x=x, y=y + 4.5, text_anchor=anchor, fill=color)

    def draw_line(self, points: Sequence[tuple[float, float]], color: str, **style: object) -> None:
        """Draw the polyline through `points`, with the SVG attributes `style`."""
        self.add_element(
            "polyline", points=_format_points(points), fill="none", stroke=color, **style
        )

    def draw_reference_line(self, *points: tuple[float, float]) -> None:
        self.draw_line(points, AXIS_COLOR, stroke_dasharray="5 4")

    def draw_marker(self, x: float, y: float, radius: float, color: str, shape: int = 0) -> None:
        """Draw the entry `shape` of `SERIES_MARKERS` at (`x`, `y`), scaled to `radius`."""
        transform = f"translate({x} {y}) scale({radius:.1f})"
        self.add_element(
            "path", d=SERIES_MARKERS[shape], transform=transform, fill=color, opacity=0.85
        )

    def draw_x_axis(
        self, x: LinearScale, top: float, bottom: float, label: str, ticks: Ticks
    ) -> None:
        """Draw the scale `x` and its `label` at `bottom`, with lines up to `top` at `ticks`."""
        for value, text in ticks:
            self.draw_line([(x(value), top), (x(value), bottom)], GRID_COLOR)
            self.draw_text(x(value), bottom + 13, text, "middle")
        self.draw_line([(x.start, bottom), (x.end, bottom)], BORDER_COLOR)
        self.draw_text((x.start + x.end) / 2, bottom + 34, label, "middle")

    def draw_y_axis(self, y: LinearScale, left: float, right: float, ticks: Ticks) -> None:
        """Draw the scale `y` at `left`, with a line across to `right` at each of `ticks`."""
        for value, text in ticks:
            self.draw_line([(left, y(value)), (right, y(value))], GRID_COLOR)
            self.draw_text(left - 8, y(value), text, "end")

    def draw_legend_entry(self, x: float, y: float, name: str, series_index: int) -> None:
        """Draw the marker of `series_index` at (`x`, `y`), followed by `name`."""
        self.draw_marker(x + 5, y, 5, SERIES_COLORS[series_index], series_index)
        self.draw_text(x + 17, y, truncate_name(name), "start", TEXT_COLOR)

    def to_svg(self) -> str:
        return "".join(self._elements) + "</svg>"


def draw_interval_chart(
    rows: Sequence[tuple[str, Estimate]], label: str, reference: float | None
) -> str:
    """Draw each of `rows` as a dot and its interval, on an axis called `label`.

    A dashed line marks any `reference`.
    """
    row_height = 28
    bottom = row_height * len(rows) + 4
    chart = SvgChart(bottom + AXIS_HEIGHT, label)
    values = [value for _, estimate in rows for value in estimate]
    values += [] if reference is None else [reference]
    x = _fit_scale(values, _measure_labels([name for name, _ in rows]), CHART_WIDTH - MARGIN)
    chart.draw_x_axis(x, 0, bottom, label, x.list_ticks())
    if reference is not None:
        chart.draw_reference_line((x(reference), 0), (x(reference), bottom))
    for index, (name, estimate) in enumerate(rows):
        y = (index + 0.5) * row_height
        color = AXIS_COLOR if reference == 0 and not estimate.sign else SERIES_COLORS[0]
        chart.draw_text(x.start - 10, y, name, "end", TEXT_COLOR)
        interval = [(x(estimate.low), y), (x(estimate.high), y)]
        chart.draw_line(interval, color, stroke_width=7, stroke_linecap="round", opacity=0.35)
        chart.draw_marker(x(estimate.mean), y, 5, color)
    return chart.to_svg()


def draw_histograms(summaries: Sequence[AgentSummary]) -> str:
    """Draw each agent's distribution of scores, one above another on one scale."""
    row_height, label = 70, "score of a game; a triangle marks the mean"
    bottom = row_height * len(summaries)
    chart = SvgChart(bottom + AXIS_HEIGHT, label)
    names = [truncate_name(summary.name) for summary in summaries]
    scores = [score for summary in summaries for score in summary.score_counts]
    low, bin_width = (
        min(scores) - 0.5,
        max(1, (max(scores) - min(scores) + 1) / HISTOGRAM_BIN_COUNT),
    )
    x = _fit_scale([low, max(scores) + bin_width], _measure_labels(names), CHART_WIDTH - MARGIN)
    chart.draw_x_axis(x, 0, bottom, label, x.list_ticks())
    bar_width = round(0.9 * (x(low + bin_width) - x(low)), 1)
    for index, (name, summary) in enumerate(zip(names, summaries, strict=True)):
        baseline = (index + 1) * row_height
        fractions: dict[float, float] = {}  # by the left edge of the bar
        for score, game_count in summary.score_counts.items():
            left = x(low + (score - low) // bin_width * bin_width)
            fractions[left] = fractions.get(left, 0) + game_count / summary.games
        mode, max_fraction = max(fractions.items(), key=lambda item: item[1])
        for left, fraction in fractions.items():
            height = round(max(1.5, 0.75 * row_height * fraction / max_fraction), 1)
            box = {"x": left, "y": baseline - height, "width": bar_width, "height": height}
            chart.add_element("rect", "", fill=SERIES_COLORS[0], **box)
        chart.draw_line([(x.start, baseline), (x.end, baseline)], BORDER_COLOR)
        chart.draw_marker(x(summary.score.mean), baseline - 7, 5, SERIES_COLORS[1], TRIANGLE_MARKER)
        is_at_edge = mode > CHART_WIDTH - 80
        label_x, anchor = (mode - 4, "end") if is_at_edge else (mode + bar_width + 4, "start")
        chart.draw_text(label_x, baseline - 46, f"{max_fraction:.0%}", anchor)
        chart.draw_text(x.start - 10, baseline - 22, name, "end", TEXT_COLOR)
    return chart.to_svg()


def draw_sweep_chart(sweep: SweepResult, names: Sequence[str]) -> str:
    """Draw the means of the agents `names` over `sweep`, and the first agent's lead."""
    legend_height, label = 22 * ceil(len(names) / 3) + 8, sweep.name.replace("-", " ")
    top, bottom = legend_height + 26, legend_height + 276
    chart = SvgChart(bottom + AXIS_HEIGHT, f"mean score against {label}")
    values, points = zip(*sweep.points, strict=True)
    is_numeric = all(type(value) in (int, float) for value in values)
    positions: list[float] = list(values if is_numeric else range(len(values)))
    series = {i: [point.agents[name].score for point in points] for i, name in enumerate(names)}
    panels = {"Mean score": series}
    if len(names) > 1:
        panels[f"How far {truncate_name(names[0])} is ahead"] = {
            index: [point.difference(names[0], name).score for point in points]
            for index, name in enumerate(names[1:], 1)
        }
    for index, name in enumerate(names):
        chart.draw_legend_entry(56 + index % 3 * 250, 12 + index // 3 * 22, name, index)
    panel_width = CHART_WIDTH / len(panels)
    for panel_index, (title, panel) in enumerate(panels.items()):
        left = panel_index * panel_width + 56
        x = _fit_scale(positions, left, left + panel_width - 56 - MARGIN)
        bounds = [v for line in panel.values() for e in line if e.is_defined for v in e]
        y = _fit_scale(bounds + [0] * panel_index or [0], bottom, top)
        categories = [(p, str(value).lower()) for p, value in zip(positions, values, strict=True)]
        ticks = x.list_ticks() if is_numeric else categories[:: ceil(len(values) / MAX_TICK_COUNT)]
        chart.draw_text(left, top - 14, title, "start", TEXT_COLOR)
        chart.draw_y_axis(y, x.start, x.end, y.list_ticks())
        chart.draw_x_axis(x, top, bottom, label, ticks)
        if panel_index:
            chart.draw_reference_line((x.start, y(0)), (x.end, y(0)))
        for index, estimates in panel.items():
            pairs = zip(map(x, positions), estimates, strict=True)
            _draw_band(chart, sorted(pair for pair in pairs if pair[1].is_defined), y, index)
    return chart.to_svg()


def draw_calibration_chart(calibrations: Mapping[str, Sequence[CalibrationBin]]) -> str:
    """Draw a reliability diagram: the frequency of pits against the forecast probability."""
    left, top, side = 220, 10, 340
    chart = SvgChart(top + side + AXIS_HEIGHT, "frequency of pits against forecast probability")
    x = LinearScale(-0.05, 1.05, left, left + side)
    y = LinearScale(-0.05, 1.05, top + side, top)
    ticks = [(index / 5, f"{index / 5:.0%}") for index in range(6)]
    chart.draw_y_axis(y, x.start, x.end, ticks)
    chart.draw_x_axis(x, top, top + side, "P(pit) that it gave a room", ticks)
    chart.draw_text(left - 56, y(0.5), "rooms that held a pit", "end")
    chart.draw_reference_line((x(0), y(0)), (x(1), y(1)))
    for index, (name, bins) in enumerate(calibrations.items()):
        max_count = max(calibration_bin.forecast_count for calibration_bin in bins)
        for count, forecast, frequency in bins:
            radius = 2.5 + 6.5 * (count / max_count) ** 0.33
            chart.draw_marker(x(forecast), y(frequency), radius, SERIES_COLORS[index], index)
        chart.draw_legend_entry(x.end + 24, top + 12 + 22 * index, name, index)
    return chart.to_svg()


def truncate_name(name: str) -> str:
    return name if len(name) <= MAX_NAME_LENGTH else name[: MAX_NAME_LENGTH - 1] + "…"


def _draw_band(
    chart: SvgChart, points: list[tuple[float, Estimate]], y: LinearScale, series_index: int
) -> None:
    color = SERIES_COLORS[series_index]
    outline = [(x, y(e.low)) for x, e in points] + [(x, y(e.high)) for x, e in reversed(points)]
    chart.add_element("polygon", points=_format_points(outline), fill=color, opacity=0.15)
    chart.draw_line([(x, y(estimate.mean)) for x, estimate in points], color, stroke_width=2)
    for x, estimate in points:
        chart.draw_marker(x, y(estimate.mean), 4, color, series_index)


def _fit_scale(values: Sequence[float], start: float, end: float) -> LinearScale:
    padding = max(0.04 * (max(values) - min(values)), 1e-6 * max(map(abs, values))) or 1
    padding = padding if max(values) > min(values) else max(padding, 1)
    return LinearScale(min(values) - padding, max(values) + padding, start, end)


def _measure_labels(labels: Sequence[str]) -> float:
    return MARGIN + CHARACTER_WIDTH * max(map(len, labels))


def _format_points(points: Sequence[tuple[float, float]]) -> str:
    return " ".join(f"{x:g},{y:g}" for x, y in points)
