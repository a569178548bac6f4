"""Draws one agent's card: its cave, its percepts, its choice with the reason, and the details."""

from functools import partial
from itertools import batched
from typing import NamedTuple

from ...worlds.wumpus import DEATHS, GameOutcome
from ..formatting import format_amount
from ..graphics.canvas import LINE_SPACING, Box, Canvas
from ..graphics.theme import Color, blend_colors, measure_text, wrap_text
from ..graphics.widgets import draw_badge, draw_card, draw_decision_panel
from ..viewmodels import game_text
from ..viewmodels.game_controller import GameController
from ..viewmodels.game_state import DisplayOptions, GameSnapshot, Layer
from . import cave_map, detail_panels
from .cave_map import AXIS_WIDTH, LEGEND_HEIGHT, Camera
from .detail_panels import MIN_TWO_COLUMN_WIDTH
from .inspector_panel import draw_inspector_page, draw_room_summary

NAME_HEIGHT, PERCEPTS_HEIGHT = 30, 28
MIN_TEXT_COLUMN_WIDTH = 230  # beside the cave, in a square card
# Below the cave in a square card: for the options, a quiz, and the inspector.
DETAILS_HEIGHT, QUIZ_HEIGHT, INSPECTOR_HEIGHT = 160, 210, 256
HEADLINE_SCALE, HEADLINE_ROW_SCALE = 1.55, 1.9  # relative to the font size of the reason
REVIEW_FONT_SIZE, QUESTION_HEIGHT = 14.5, 21
FILTER_HEIGHT, MIN_OPTIONS_HEIGHT, MAX_FILTER_CAVE_AREA = 180, 150, 144
MIN_INSPECTED_TILE_SIZE = 72  # beside the inspector, smaller rooms show only its hazard
MIN_MINIMAP_CAVE_AREA, MINIMAP_FRACTION = 65, 0.22


class PanelLayout(NamedTuple):
    name: Box
    cave: Box
    legend: Box
    percepts: Box
    choice: Box
    details: Box
    font_size: float  # of the reason


def compute_layout(box: Box, options: DisplayOptions, is_question_open: bool) -> PanelLayout:
    """Divide the card `box`, which is wide for one agent, square for two and tall for more.

    The details get more space if `options` select a room, or if `is_question_open`.
    """
    is_inspecting = bool(options.room) and not options.quiz
    if box.width >= 1.5 * box.height:
        left, right = box.split_left(min(box.height - LEGEND_HEIGHT, 0.55 * box.width), 32)
        legend, cave = left.split_top(LEGEND_HEIGHT)
        name, right = right.split_top(NAME_HEIGHT, 6)
        percepts, right = right.split_top(PERCEPTS_HEIGHT, 6)
        choice, details = right.split_top(48 if is_inspecting else 112, 4)
        return PanelLayout(
            name, cave, legend.split_left(AXIS_WIDTH)[1], percepts, choice, details, 21
        )
    name, box = box.split_top(NAME_HEIGHT, 4)
    if box.width >= MIN_TWO_COLUMN_WIDTH:
        details_height = QUIZ_HEIGHT if is_question_open else DETAILS_HEIGHT
        details_height = INSPECTOR_HEIGHT if is_inspecting else details_height
        side = min(box.height - details_height, box.width - MIN_TEXT_COLUMN_WIDTH - 14)
        top, details = box.split_top(side, 8)
        cave, right = top.split_left(side, 14)
        percepts, right = right.split_top(PERCEPTS_HEIGHT, 8)
        legend_height = 0 if options.quiz or is_inspecting else 2 * (LEGEND_HEIGHT - 4)
        legend, choice = right.split_bottom(AXIS_WIDTH)[1].split_bottom(legend_height, 4)
        return PanelLayout(name, cave, legend, percepts, choice, details, 20)
    cave, box = box.split_top(min(box.width, box.height - 238), 2)
    line, box = box.split_top(PERCEPTS_HEIGHT - 2, 2)
    legend, percepts = line.split_right(104, 4)
    choice, details = box.split_top(90, 6)
    return PanelLayout(name, cave, legend, percepts, choice, details, 15)


def draw_agent_panel(
    canvas: Canvas,
    box: Box,
    controller: GameController,
    index: int,
    camera: Camera,
    progress: float = 1,
) -> None:
    """Draw the card of one game.

    Parameters
    ----------
    canvas, box
        Where to draw.
    controller, index
        The games, and the index of this one.
    camera
        The zoom and the pan of the map.
    progress
        Of the last action's animation, from 0 to 1.
    """
    snapshot, options = controller.build_snapshot(index), controller.get_display_options(index)
    game = controller.games[index]
    content = draw_card(canvas, box, 14).inset(2, 0)
    layout = compute_layout(content, options, controller.is_question_open)
    canvas.add_hit_region(box, snapshot.agent, lambda _: controller.set_focus(index))
    is_one_of_several = len(controller.visible_indices) > 1 and index == controller.focus
    if is_one_of_several and controller.accepts_actions:
        canvas.draw_rect(box, canvas.theme.accent, 14, 1.5)
    _draw_name_row(canvas, layout.name, snapshot, "what if" if game.original else "")
    if snapshot.step_index != controller.playback.step_index:  # this game ended earlier
        progress = 1
    _draw_cave(canvas, layout, controller, index, snapshot, options, camera, progress)
    if options.room and not options.quiz:
        summary_box = layout.percepts._replace(height=layout.choice.bottom - layout.percepts.y)
        draw_room_summary(canvas, summary_box, snapshot, options.room)
        draw_inspector_page(canvas, layout.details, controller, index)
        return
    if snapshot.has_prediction and not options.quiz:
        _draw_filter_phase(canvas, layout.percepts, snapshot)
    else:
        _draw_percepts(canvas, layout.percepts, snapshot)
    if options.quiz and controller.is_question_open:
        _draw_quiz(canvas, layout, snapshot)
    elif options.quiz:
        _draw_prompt(canvas, layout.choice, *game_text.HUMAN_PROMPT, layout.font_size)
    else:
        note = game.review_summary.notes.get(snapshot.step_index, "")
        details = _draw_choice_and_review(canvas, layout, snapshot, options, note)
        _draw_details(canvas, details, controller, index, snapshot, options)


def _draw_cave(
    canvas: Canvas,
    layout: PanelLayout,
    controller: GameController,
    index: int,
    snapshot: GameSnapshot,
    options: DisplayOptions,
    camera: Camera,
    progress: float,
) -> None:
    size, box = snapshot.cave.size, cave_map.subtract_axes(layout.cave)
    target = options.room or cave_map.interpolate_agent_position(snapshot, progress)
    transform = camera.compute_transform(box, size, target, index)
    canvas.add_hit_region(
        transform.box.inset(0.5),
        f"cave {index}",
        on_click=lambda point: controller.select_room(index, transform.find_room(point)),
        on_drag=lambda _, displacement: camera.pan_view(transform, displacement),
        on_wheel=lambda point, notches: camera.zoom_at(transform, point, notches),
    )
    is_small = transform.tile_size < MIN_INSPECTED_TILE_SIZE
    if options.room and not options.quiz and options.layer is Layer.ALL and is_small:
        options = options._replace(layer=Layer(controller.explain_room(index).hazard))
    cave_map.draw_cave_map(canvas, transform, snapshot, options, progress)
    if options.room and options.quiz:
        cave_map.draw_selection(canvas, transform, options.room, [], "pit")
    elif options.room:
        explanation = controller.explain_room(index)
        evidence = explanation.observed_rooms
        cave_map.draw_selection(canvas, transform, options.room, evidence, explanation.hazard)
    if layout.legend.height:
        cave_map.draw_legend(
            canvas, layout.legend, snapshot, options, transform.get_tile(target).width
        )
    columns, rows = transform.get_visible_ranges(size)
    if len(columns) * len(rows) < size.area / 2 and size.area >= MIN_MINIMAP_CAVE_AREA:
        strip = transform.box.split_top(MINIMAP_FRACTION * box.width)[0]
        corner = strip.split_right(strip.height)[0]
        if corner.inset(-transform.tile_size).contains_point(transform.to_canvas(target)):
            corner = strip.split_left(strip.height)[0]
        cave_map.draw_minimap(canvas, corner.inset(3), transform, snapshot, options)


def _draw_name_row(canvas: Canvas, box: Box, snapshot: GameSnapshot, note: str) -> None:
    """Draw the agent's name and `note`, and at the right its inventory and score."""
    color, state = canvas.theme.tertiary_text, snapshot.state
    bounds = canvas.draw_text(format_amount(state.score), box, 22, align="right", bold=True)
    box = box.split_right(bounds.width, 6)[1]
    box = box.split_right(canvas.draw_text("score", box, 15, color, "right").width, 12)[1]
    for item, is_held in (("arrow", state.has_arrow), ("gold", state.has_gold)):
        if is_held:
            icon_box, box = box.split_right(22, 6)
            canvas.draw_icon(item, icon_box)
            canvas.add_hit_region(icon_box, tooltip=f"It holds the {item}")
    bounds = canvas.draw_text(snapshot.agent, box, 22, bold=True)
    canvas.draw_text(note, box.split_left(bounds.width, 10)[1], 15, color)


def _draw_percepts(canvas: Canvas, box: Box, snapshot: GameSnapshot) -> None:
    """Draw a chip for each percept: only its icon, if the names do not fit."""
    theme, names = canvas.theme, snapshot.step.percept.names
    if snapshot.state.outcome in DEATHS:
        return
    if 68 + 36 * len(names) <= box.width:
        title = "Percepts" if names else "No percepts"
        box = box.split_left(canvas.draw_text(title, box, 16, theme.tertiary_text).width, 8)[1]
    has_labels = sum(measure_text(name, 15, True) + 44 for name in names) <= box.width
    for name in names:
        chip, box = box.split_left(measure_text(name, 15, True) + 40 if has_labels else 32, 4)
        canvas.draw_rect(chip, theme.control, chip.height / 2)
        icon_box, label_box = chip.inset(7, 0).split_left(18, 5)
        canvas.draw_icon(name, icon_box)
        if has_labels:
            canvas.draw_text(name, label_box, 15, bold=True)
        else:
            canvas.add_hit_region(chip, tooltip=name)


def _draw_filter_phase(canvas: Canvas, box: Box, snapshot: GameSnapshot) -> None:
    """Draw the filter's two phases as chips with the current one lit, and then the percepts."""
    theme, labels = canvas.theme, game_text.format_filter_phases(snapshot)
    chips = [(labels[0], snapshot.is_prediction), (labels[1], not snapshot.is_prediction)]
    if box.width < MIN_TEXT_COLUMN_WIDTH - 10:
        chips = [(label, True) for label, is_active in chips if is_active]
    for label, is_active in chips:
        chip, box = box.split_left(measure_text(label, 16, True) + 18, 5)
        fill = theme.wumpus if is_active else theme.control
        canvas.draw_rect(chip, fill, chip.height / 2)
        color = theme.choose_text_color(fill) if is_active else theme.secondary_text
        canvas.draw_text(label, chip, 16, color, "center", bold=True)
    if not snapshot.is_prediction and box.width > MIN_TEXT_COLUMN_WIDTH:
        _draw_percepts(canvas, box.split_left(12)[1], snapshot)


def _draw_headline(
    canvas: Canvas, box: Box, text: str, size: float, color: Color
) -> tuple[Box, Box]:
    """Draw `text` at the top of `box`. Return the rest of its line, and the area below."""
    line, below = box.split_top(HEADLINE_ROW_SCALE * size, 2)
    size = min(HEADLINE_SCALE * size, max(line.width / measure_text(text, 1, True), size))
    bounds = canvas.draw_text(text, line, size, color, bold=True)
    return line.split_left(bounds.width, 10)[1], below


def _draw_prompt(canvas: Canvas, box: Box, headline: str, text: str, size: float) -> Box:
    box = _draw_headline(canvas, box, headline, size, canvas.theme.accent)[1]
    return canvas.draw_paragraph(text, box, min(size, 17), canvas.theme.secondary_text)


def _draw_quiz(canvas: Canvas, layout: PanelLayout, snapshot: GameSnapshot) -> None:
    quiz = game_text.build_quiz(snapshot)
    rest = _draw_prompt(
        canvas, layout.choice, game_text.QUIZ_HEADLINE, quiz.premises, layout.font_size
    )
    belief_questions = quiz.belief_questions
    rest = rest._replace(y=rest.y + 4, height=rest.height + AXIS_WIDTH - 4)
    is_beside_cave = layout.choice.width < layout.details.width
    if is_beside_cave and 0 < QUESTION_HEIGHT * len(belief_questions) <= rest.height:
        detail_panels.draw_questions(canvas, rest, [[question] for question in belief_questions])
        belief_questions = []
    column_count = 1
    if layout.details.width >= MIN_TWO_COLUMN_WIDTH:
        column_count = 2 if snapshot.get_status(snapshot.state.room) else 3
    rows = [*batched(belief_questions, column_count, strict=False)]
    rows += [(question,) for question in quiz.decision_questions]
    detail_panels.draw_questions(canvas, layout.details, rows)


def _draw_choice(canvas: Canvas, box: Box, snapshot: GameSnapshot, size: float) -> Box:
    """Draw the choice, the next action and the reason. Return the rest of `box`."""
    theme = canvas.theme
    color = theme.secondary_text if snapshot.state.outcome is GameOutcome.LEFT else theme.accent
    color = theme.loss if game_text.is_failure(snapshot) else color
    line, box = _draw_headline(canvas, box, game_text.format_headline(snapshot), size, color)
    action = game_text.format_next_action(snapshot)
    if measure_text(action, 15) <= line.width:
        canvas.draw_text(action, line, 15, theme.tertiary_text, "right")
    elif action and box.height > 100:
        line, box = box.split_top(20, 2)
        canvas.draw_text(action, line, 15, theme.tertiary_text)
    return canvas.draw_paragraph(game_text.format_reason(snapshot), box, size, theme.secondary_text)


def _draw_choice_and_review(
    canvas: Canvas, layout: PanelLayout, snapshot: GameSnapshot, options: DisplayOptions, note: str
) -> Box:
    """Draw the choice and the review's `note` on it. Return the area left for the details."""
    choice, details, size = layout.choice, layout.details, layout.font_size
    if details.width < MIN_TWO_COLUMN_WIDTH and options.option is not None:
        # An open sum takes the space of the reason and the note.
        column = choice._replace(height=details.bottom - choice.y)
        (choice, details), note = column.split_top(HEADLINE_ROW_SCALE * size, 4), ""
    rest = _draw_choice(canvas, choice, snapshot, size).split_top(6)[1]
    if not note:
        return details
    if rest.height < _measure_review_note(note, rest.width):
        is_same_column = details.width == rest.width
        rest = rest._replace(height=details.bottom - rest.y) if is_same_column else details
        details = rest.split_top(_measure_review_note(note, rest.width), 6)[1]
    box = rest.split_top(_measure_review_note(note, rest.width))[0]
    canvas.draw_rect(box, blend_colors(canvas.theme.card, canvas.theme.loss, 0.14), 8)
    badge_box, text_box = box.inset(8, 5).split_left(20, 8)
    draw_badge(canvas, badge_box.center, "?", canvas.theme.loss)
    canvas.draw_paragraph(note, text_box._replace(height=text_box.height + 0.1), REVIEW_FONT_SIZE)
    return details


def _measure_review_note(note: str, width: float) -> float:
    return len(wrap_text(note, REVIEW_FONT_SIZE, width - 44)) * REVIEW_FONT_SIZE * LINE_SPACING + 10


def _draw_details(
    canvas: Canvas,
    box: Box,
    controller: GameController,
    index: int,
    snapshot: GameSnapshot,
    options: DisplayOptions,
) -> None:
    thought = snapshot.thought
    if options.hypothesis:
        detail_panels.draw_hypothesis(canvas, box, snapshot, options.hypothesis)
        return
    if game_text.list_output_lines(snapshot):
        output_box, box = _split_output(box, bool(thought.decision) and not snapshot.error)
        detail_panels.draw_agent_output(canvas, output_box, snapshot)
        if not box.height:
            return
    has_space = (
        box.height >= FILTER_HEIGHT + MIN_OPTIONS_HEIGHT and box.width >= MIN_TWO_COLUMN_WIDTH
    )
    if snapshot.has_prediction and has_space and snapshot.cave.size.area <= MAX_FILTER_CAVE_AREA:
        filter_box, box = box.split_top(FILTER_HEIGHT, 14)
        detail_panels.draw_filter_phases(canvas, filter_box, snapshot)
    if snapshot.is_over and options.truth:
        detail_panels.draw_game_result(
            canvas, box, snapshot, controller.games[index].review_summary
        )
    elif thought.decision:
        on_select = partial(controller.select_option, index)
        draw_decision_panel(canvas, box, thought.decision, options.option, on_select)
    elif thought.proofs:
        detail_panels.draw_entailments(canvas, box, snapshot)
    elif thought.certainties:
        detail_panels.draw_certainty_factors(canvas, box, snapshot)


def _split_output(box: Box, has_options: bool) -> tuple[Box, Box]:
    """Return the area for an agent's output, and what is left, which may have no height."""
    if has_options and box.height > 260:
        return box.split_bottom(110, 8)
    if has_options and box.width >= MIN_TWO_COLUMN_WIDTH:
        return box.split_right(box.width / 2 - 12, 24)
    return box.split_top(box.height)
