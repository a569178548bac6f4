"""The panels below a game's map: entailments, a quiz, output, the result, and the timeline."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from ...utils.text import format_count, format_percent
from ...worlds.wumpus import ProbabilityGrid, Size, rooms_in
from ...worlds.wumpus.grid import format_room
from ..formatting import format_amount
from ..graphics.canvas import LINE_SPACING, Box, Canvas, Point
from ..graphics.theme import Color, blend_colors, measure_text, wrap_text
from ..graphics.widgets import (
    SECTION_HEADING_HEIGHT,
    compute_x_fraction,
    draw_badge,
    draw_key_value,
    draw_section_heading,
)
from ..viewmodels import game_text
from ..viewmodels.game_controller import GameController
from ..viewmodels.game_state import GameSnapshot, Layer, ReviewSummary
from ..viewmodels.game_text import Question
from ..viewmodels.live_game import (
    Curve,
    ScoreCurves,
    compute_expected_score,
    compute_score_range,
)
from .room_tiles import compute_heat_color
lazy from ...worlds.wumpus.configurations import MostProbableCave

MIN_TWO_COLUMN_WIDTH = 500
MIN_ROW_HEIGHT, MAX_ROW_HEIGHT = 21, 36
OUTPUT_LINE_HEIGHT, OUTPUT_FONT_SIZE, OUTPUT_PADDING = 18, 14, 6
QUIZ_FONT_SIZES = (19, 18, 17, 16, 15, 14, 13, 12)  # the first at which every question fits
MIN_NUMBERED_CELL_SIZE = 24

MAX_CURVE_POINTS = 150
MIN_BADGE_SPACING = 17
MIN_FULL_LEGEND_WIDTH = 330
LEGEND_FONT_SIZE = 14


def _split_rows(box: Box, count: int) -> list[Box]:
    """Return `count` rows from the top of `box`, or as many as fit."""
    height = min(max(box.height / max(count, 1), MIN_ROW_HEIGHT), MAX_ROW_HEIGHT)
    count = min(count, int(box.height / height + 0.01))
    return box.split_top(height * count)[0].split_rows(count) if count > 0 else []


def _choose_font_size(box: Box) -> float:
    return 18 if box.width > 260 and box.height > 100 else 15


def draw_questions(canvas: Canvas, box: Box, rows: Sequence[Sequence[Question]]) -> None:
    """Draw `rows` of questions, each with a line for its answer and the values it supplies."""

    def measure_row(row: Sequence[Question], size: float) -> float:
        given_size = _get_given_size(size)
        line_count = len(wrap_text(_format_givens(row[0]), given_size, box.width))
        return LINE_SPACING * (size + line_count * given_size)

    def measure_rows(size: float) -> float:
        return sum(measure_row(row, size) for row in rows)

    max_size = QUIZ_FONT_SIZES[0] if box.width >= 300 else 15
    sizes = (
        size for size in QUIZ_FONT_SIZES if size <= max_size and measure_rows(size) <= box.height
    )
    size = next(sizes, QUIZ_FONT_SIZES[-1])
    gap = min(max((box.height - measure_rows(size)) / len(rows), 0), 14)
    for row in rows:
        if measure_row(row, size) > box.height + 0.01:
            break
        row_box, box = box.split_top(measure_row(row, size), gap)
        for question, cell in zip(row, row_box.split_columns(len(row), 14), strict=True):
            _draw_question(canvas, cell, question, size)


def _get_given_size(size: float) -> float:
    return max(size - 2, 12)


def _format_givens(question: Question) -> str:
    return f"given {question.givens}" if question.givens else ""


def _draw_question(canvas: Canvas, box: Box, question: Question, size: float) -> None:
    line, rest = box.split_top(size * LINE_SPACING)
    bounds = canvas.draw_text(question.prompt, line, size, bold=True)
    blank = line.split_left(bounds.width, 8)[1]
    blank = Box(blank.x, bounds.bottom - 1, min(blank.width, 150), 1)
    canvas.draw_rect(blank, canvas.theme.tertiary_text)
    rest = rest._replace(height=rest.height + 0.1)
    color = canvas.theme.secondary_text
    canvas.draw_paragraph(_format_givens(question), rest, _get_given_size(size), color)


def draw_entailments(canvas: Canvas, box: Box, snapshot: GameSnapshot) -> None:
    """List in `box` the frontier of `snapshot`, by what the knowledge base entails."""
    theme = canvas.theme
    box = draw_section_heading(canvas, box, "The frontier")
    size, groups = _choose_font_size(box), game_text.group_frontier_by_status(snapshot)
    icons = [("check", theme.accent), ("risk", theme.loss), None]
    for (title, rooms), icon, row in zip(groups.items(), icons, _split_rows(box, 3), strict=False):
        icon_box, row = row.split_left(16, 8)
        if icon:
            canvas.draw_icon(icon[0], icon_box, icon[1])
        else:
            canvas.draw_text("?", icon_box, 19, theme.tertiary_text, "center", bold=True)
        title_box, row = row.split_left(7.4 * size)
        canvas.draw_text(title, title_box, size, theme.secondary_text)
        color = theme.text if rooms else theme.tertiary_text
        canvas.draw_text(game_text.format_rooms(rooms), row, size, color, bold=bool(rooms))


def draw_certainty_factors(canvas: Canvas, box: Box, snapshot: GameSnapshot) -> None:
    """List in `box` the frontier's certainty factors in `snapshot`, the least dangerous first."""
    frontier = rooms_in(snapshot.frontier_mask)
    labels = {room: snapshot.list_belief_labels(room, Layer.ALL) for room in frontier}
    rooms = [room for room in labels if labels[room]]
    rooms.sort(key=lambda room: max(label.strength for label in labels[room]))
    box = box.split_left(min(box.width, 400))[0]
    box = draw_section_heading(canvas, box, "Certainty", "from −1 to +1")
    size = _choose_font_size(box)
    for room, row in zip(rooms, _split_rows(box, len(rooms)), strict=False):
        name_box, *cells = row.split_columns(3, 16)
        canvas.draw_text(format_room(room), name_box, size, bold=True)
        for label, cell in zip(labels[room], cells, strict=True):
            value_box, cell = cell.split_right(measure_text("+0.00", size) + 4, 4)
            canvas.draw_icon(label.layer, cell.split_right(18)[0])
            canvas.draw_text(label.text, value_box, size, canvas.theme.secondary_text, "right")


def draw_agent_output(canvas: Canvas, box: Box, snapshot: GameSnapshot) -> None:
    """Draw in `box` the last output lines of `snapshot`, since a traceback ends with its cause."""
    theme, output = canvas.theme, game_text.list_output_lines(snapshot)
    text_height = box.height - SECTION_HEADING_HEIGHT - 2 * OUTPUT_PADDING
    max_lines = max(int(text_height / OUTPUT_LINE_HEIGHT), 1)
    lines = [part for line in output[-max_lines:] for part in _wrap_line(line, box.width - 20)]
    is_truncated = max(len(output), len(lines)) > max_lines
    note = f"the end of {format_count(len(output), 'line')}" if is_truncated else ""
    box = draw_section_heading(canvas, box, "Traceback" if snapshot.error else "Output", note)
    lines = lines[-max_lines:]
    box = box.split_top(len(lines) * OUTPUT_LINE_HEIGHT + 2 * OUTPUT_PADDING)[0]
    fill = blend_colors(theme.card, theme.loss, 0.12) if snapshot.error else theme.room
    canvas.draw_rect(box, fill, 8)
    for line, row in zip(lines, box.inset(10, OUTPUT_PADDING).split_rows(len(lines)), strict=True):
        canvas.draw_text(line, row, OUTPUT_FONT_SIZE, theme.secondary_text)


def _wrap_line(line: str, width: float) -> tuple[str, ...]:
    """Wrap `line` to `width`. A line that fits keeps its indentation."""
    fits = measure_text(line, OUTPUT_FONT_SIZE) <= width
    return (line,) if fits else wrap_text(line, OUTPUT_FONT_SIZE, width) or ("",)


def draw_game_result(
    canvas: Canvas, box: Box, snapshot: GameSnapshot, review: ReviewSummary
) -> None:
    """Draw the true cave's contents and the review's terms, or one of them if `box` is narrow."""
    if review.score_terms and box.width < MIN_TWO_COLUMN_WIDTH:
        _draw_score_terms(canvas, box, snapshot, review)
        return
    if review.score_terms:
        terms_box, box = box.split_right(0.44 * box.width, 16)
        _draw_score_terms(canvas, terms_box, snapshot, review)
    phrases = game_text.describe_cave(snapshot.cave, snapshot.wumpus_room)
    _draw_cave_contents(
        canvas, draw_section_heading(canvas, box, "The true cave"), snapshot, phrases
    )


def draw_hypothesis(
    canvas: Canvas, box: Box, snapshot: GameSnapshot, hypothesis: MostProbableCave
) -> None:
    """Describe `hypothesis`, the most probable whole cave, and give its probability."""
    box = draw_section_heading(canvas, box, "Most probable cave (MPE)")
    rows = _split_rows(box, 4)
    if rows:
        text = game_text.describe_hypothesis(snapshot, hypothesis)
        canvas.draw_text(text, rows[0], _choose_font_size(box), bold=True)
        phrases = game_text.describe_cave(hypothesis, hypothesis.wumpus)
        _draw_cave_contents(canvas, box.split_top(rows[0].height)[1], snapshot, phrases)


def _draw_cave_contents(
    canvas: Canvas, box: Box, snapshot: GameSnapshot, phrases: Mapping[str, str]
) -> None:
    size = _choose_font_size(box)
    for (name, phrase), row in zip(phrases.items(), _split_rows(box, 3), strict=False):
        icon_box, row = row.split_left(22, 8)
        is_dead = name == "wumpus" and not snapshot.state.wumpus_alive
        canvas.draw_icon("dead wumpus" if is_dead else name, icon_box)
        fitted_size = min(size, max(row.width / measure_text(phrase, 1), 12))
        canvas.draw_text(phrase, row, fitted_size, canvas.theme.secondary_text)


def _draw_score_terms(
    canvas: Canvas, box: Box, snapshot: GameSnapshot, review: ReviewSummary
) -> None:
    box = draw_section_heading(canvas, box, "Skill and luck", f"judged by {review.reviewer}")
    terms = [*review.score_terms.items(), ("score", snapshot.state.score)]
    for (name, points), row in zip(terms, _split_rows(box, len(terms)), strict=False):
        is_total = name == "score"
        if is_total:
            canvas.draw_rect(row.split_top(1)[0], canvas.theme.border)
        draw_key_value(canvas, row, name, format_amount(round(points)), 16, is_total)


def draw_filter_phases(canvas: Canvas, box: Box, snapshot: GameSnapshot) -> None:
    """Draw in `box` P(wumpus) of `snapshot`: a step ago, predicted, and updated."""
    previous, beliefs = snapshot.previous_thought.beliefs, snapshot.thought.beliefs
    assert beliefs
    predict_label, update_label = game_text.format_filter_phases(snapshot)
    stages = {
        "P(wumpus) a step ago": previous.wumpus if previous else None,
        predict_label: beliefs.predicted_wumpus,
        update_label: None if snapshot.is_prediction else beliefs.wumpus,
    }
    theme, active_index = canvas.theme, 1 if snapshot.is_prediction else 2
    columns = box.split_columns(3, 30)
    for index, ((label, grid), column) in enumerate(zip(stages.items(), columns, strict=True)):
        label_box, grid_box = column.split_top(20, 4)
        color = theme.accent if index == active_index else theme.secondary_text
        canvas.draw_text(label, label_box, 16, color, "center", index == active_index)
        _draw_heat_map(canvas, grid_box, grid, snapshot.cave.size)
        if index:
            y = grid_box.center[1]
            canvas.draw_arrow((column.x - 28, y), (column.x - 2, y), theme.tertiary_text, 2)


def _draw_heat_map(canvas: Canvas, box: Box, grid: ProbabilityGrid | None, size: Size) -> None:
    theme = canvas.theme
    height = box.height / size.height
    width = min(box.width / size.width, 1.3 * height)
    left = box.center[0] - width * size.width / 2
    for room in size.list_rooms():
        cell = Box(left + (room.x - 1) * width, box.bottom - room.y * height, width, height)
        probability = grid[room] if grid else 0
        fill = compute_heat_color(theme, Layer.WUMPUS, probability)
        canvas.draw_rect(cell.inset(1), fill, 3)
        if probability and min(width, height) >= MIN_NUMBERED_CELL_SIZE:
            text = format_percent(probability)
            font_size = min(15, (width - 3) / measure_text(text, 1))
            canvas.draw_text(text, cell, font_size, theme.choose_text_color(fill), "center")


class TimelineChart(NamedTuple):
    """Maps steps from 0 to `last_index`, and points from `low` to `high`, into `box`."""

    box: Box
    last_index: int
    low: float
    high: float

    def to_canvas(self, step_index: int, points: float = 0) -> Point:
        """Return the canvas point of a score of `points` at `step_index`."""
        y_fraction = (self.high - points) / (self.high - self.low)
        return self.box.get_point(step_index / self.last_index, y_fraction)

    def find_step_index(self, point: Point) -> int:
        """Return the step nearest to the canvas `point`."""
        return round(compute_x_fraction(self.box, point[0]) * self.last_index)


def draw_timelines(canvas: Canvas, box: Box, controller: GameController) -> None:
    """Draw in `box` a chart for each visible game of `controller`, all on one scale."""
    charts = {
        i: controller.build_score_curves(i, MAX_CURVE_POINTS) for i in controller.visible_indices
    }
    low, high = compute_score_range(controller.focused_game.rules.gold_reward, charts.values())
    lengths = (controller.games[index].last_index for index in charts)
    last_index = max(controller.playback.last_index, *lengths, 1)
    columns = box.split_columns(len(charts), 20)
    for (index, curves), column in zip(charts.items(), columns, strict=True):
        legend_box, plot_box = column.split_top(16, 5)
        _draw_legend(canvas, legend_box, controller, index, curves)
        chart = TimelineChart(plot_box.inset(4, 2), last_index, low, high)
        _draw_chart(canvas, chart, controller, index, curves)
        if not controller.quiz:
            _draw_badges(canvas, chart, controller, index)


def _draw_chart(
    canvas: Canvas,
    chart: TimelineChart,
    controller: GameController,
    index: int,
    curves: ScoreCurves,
) -> None:
    theme, playback, box = canvas.theme, controller.playback, chart.box
    canvas.add_hit_region(
        box.inset(-10),
        f"timeline {index}",
        on_drag=lambda point, _: playback.seek_step(chart.find_step_index(point)),
    )
    canvas.draw_rect(box.inset(-4, -3), theme.room, 5)
    canvas.draw_line([chart.to_canvas(0), chart.to_canvas(chart.last_index)], theme.border, 1)
    if expected := curves.expected:
        outline = (expected[0][0], 0.0), *expected, (expected[-1][0], 0.0)
        fill = blend_colors(theme.room, theme.accent, 0.1)
        canvas.draw_polygon(_locate_points(chart, outline), fill)
    cursor_x = chart.to_canvas(playback.step_index)[0]
    _draw_curve(canvas, chart, curves.expected, theme.accent, cursor_x)
    _draw_curve(canvas, chart, curves.score, theme.secondary_text, cursor_x)
    canvas.draw_rect(Box(cursor_x - 1.5, box.y - 5, 3, box.height + 10), theme.text, 1.5)


@lru_cache(maxsize=16)
def _locate_points(chart: TimelineChart, curve: Curve) -> tuple[Point, ...]:
    return tuple(chart.to_canvas(*point) for point in curve)


def _draw_curve(
    canvas: Canvas, chart: TimelineChart, curve: Curve, color: Color, cursor_x: float
) -> None:
    """Draw `curve` in `color` as far as `cursor_x`, and faded beyond it."""
    points, bounds = _locate_points(chart, curve), chart.box.inset(-4)
    canvas.draw_line(points, blend_colors(canvas.theme.room, color, 0.25), 2)
    with canvas.clip_to(bounds.split_left(cursor_x - bounds.x)[0]):
        canvas.draw_line(points, color, 2)


def _draw_legend(
    canvas: Canvas, box: Box, controller: GameController, index: int, curves: ScoreCurves
) -> None:
    theme, game, size = canvas.theme, controller.games[index], LEGEND_FONT_SIZE
    entries = {"score": theme.secondary_text} if curves.score else {}
    if curves.expected:
        step = game.steps[min(controller.playback.step_index, game.last_index)]
        label = "expected final score" if box.width > MIN_FULL_LEGEND_WIDTH else "expected"
        if not step.state.outcome and (expected := compute_expected_score(step)) is not None:
            label += f" {format_amount(round(expected))}"
        entries = {label: theme.accent} | entries
    if len(controller.visible_indices) > 1:
        bounds = canvas.draw_text(game.agent, box.split_columns(2)[0], size, bold=True)
        box = box.split_left(bounds.width, 10)[1]
    for label, color in entries.items():
        if box.width >= measure_text(label, size) + 16:
            swatch, box = box.split_left(12, 4)
            canvas.draw_rect(Box.from_center(swatch.center, 12, 3), color, 1.5)
            bounds = canvas.draw_text(label, box, size, theme.secondary_text)
            box = box.split_left(bounds.width, 10)[1]


def _draw_badges(
    canvas: Canvas, chart: TimelineChart, controller: GameController, index: int
) -> None:
    """Mark the review's mistakes and the first disagreement, omitting any that would overlap."""
    theme, playback, game = canvas.theme, controller.playback, controller.games[index]
    last_visible_index = playback.get_last_visible_index(game)
    badges = [
        (step_index, "?", theme.loss, note)
        for step_index, note in game.review_summary.notes.items()
        if step_index <= last_visible_index
    ]
    if (disagreement := playback.disagreement) is not None:
        note = f"The agents first disagree at step {disagreement}"
        badges.append((disagreement, "≠", theme.secondary_text, note))
    occupied_xs: list[float] = []
    for step_index, symbol, color, note in badges:
        x = chart.to_canvas(step_index)[0]
        if all(abs(x - other_x) >= MIN_BADGE_SPACING for other_x in occupied_xs):
            occupied_xs.append(x)
            canvas.add_hit_region(
                draw_badge(canvas, (x, chart.box.center[1]), symbol, color),
                f"{symbol} {step_index}",
                lambda _, step_index=step_index: playback.seek_step(step_index),
                tooltip=note,
            )
