"""The scenes of a solved MDP and POMDP.

An MDP's has its values as a heat map with the policy's arrows, Q-values and sliders. A POMDP's
has the belief, each action's expected utility, and the alpha vectors.
"""

from abc import abstractmethod
from math import ceil
from typing import Any, ClassVar, override

import numpy as np

from ...decision.mdp import NO_ACTION
from ...utils.text import format_decimal, format_signed
from ...worlds.gridworld import MOVES, GridWorld
from ...worlds.wumpus import Size
from ..graphics import widgets
from ..graphics.canvas import Box, Canvas, Scene
from ..graphics.line_chart import Axis, LineChart, Marker, Series, draw_line_chart
from ..graphics.theme import Color, Theme, blend_colors, measure_text
from ..graphics.widgets import (
    BUTTON_HEIGHT,
    GAP,
    HEADER_HEIGHT,
    HELP_BUTTON,
    MARGIN,
    THEME_BUTTON,
    KeyButton,
    draw_button_group,
    draw_playback_buttons,
    draw_speed_control,
)
from ..viewmodels.key_bindings import WINDOW_BINDINGS, KeyMap, normalize_key
from ..viewmodels.mdp_controller import MdpController, Mode
from ..viewmodels.plan_controller import Envelope, PlanController, PomdpController, format_value
from .cave_map import CAMERA_BINDINGS, Camera, ViewTransform, draw_axes, subtract_axes
from .room_tiles import draw_floor

FOOTER_HEIGHT, PLAYBACK_BUTTONS_WIDTH, POSITION_LABEL_WIDTH = 54, 216, 140

SIDE_PANEL_WIDTH, SLIDER_HEIGHT, SENTENCE_HEIGHT = 480, 32, 50
MIN_VALUE_TILE_SIZE, MIN_ARROW_TILE_SIZE = 46, 17  # a smaller cell is one pixel of a bitmap
MAX_BITMAP_SIDE = 600
MAX_HEAT = 0.8  # of the way from the background to the accent or loss color
MAX_PATH_LENGTH = 2000
MIN_STATE_ROW_HEIGHT, MAX_STATE_ROW_HEIGHT = 32, 84
DIRECTIONS = tuple(MOVES.values())

TWO_STATE_BELIEF_HEIGHT = 142
MIN_BELIEF_ROW_HEIGHT, MAX_BELIEF_ROW_HEIGHT, HISTORY_ROW_HEIGHT = 28, 56, 24
HISTORY_LENGTH = 4  # earlier steps that are listed
VALUE_MARGIN = 1.5  # the chart extends this many heights of the envelope below it


class PlanScene[C: PlanController](Scene):
    """Draws `controller` in `theme`. An export passes `is_interactive=False`, for no buttons."""

    key_map: ClassVar[KeyMap[Any]] = KeyMap({"Window": WINDOW_BINDINGS})

    def __init__(self, controller: C, theme: Theme, is_interactive: bool = True) -> None:
        self.controller, self.theme, self.is_interactive = controller, theme, is_interactive

    @abstractmethod
    def draw_body(self, canvas: Canvas, box: Box) -> None:
        """Draw everything between the header and the timeline in `box`."""

    @abstractmethod
    def list_buttons(self) -> list[KeyButton]: ...

    @override
    def advance_time(self, seconds: float) -> bool:
        self.closed = self.closed or self.controller.closed
        return self.controller.advance_time(seconds)

    @override
    def handle_key(self, key: str) -> None:
        if self.controller.is_help_open or not self.key_map.dispatch_key(self, normalize_key(key)):
            self.controller.handle_key(key)

    @override
    def draw(self, canvas: Canvas) -> None:
        controller = self.controller
        header, body = canvas.box.inset(MARGIN, 0).split_bottom(GAP)[1].split_top(HEADER_HEIGHT)
        if self.is_interactive:
            header = draw_button_group(canvas, header, self, THEME_BUTTON, HELP_BUTTON)
            header = draw_button_group(canvas, header, self, *self.list_buttons())
        widgets.draw_header(canvas, header, *controller.header)
        footer, body = body.split_bottom(FOOTER_HEIGHT, 10)
        self.draw_body(canvas, body)
        content = widgets.draw_card(canvas, footer)
        self._draw_footer(canvas, Box.from_center(footer.center, content.width, BUTTON_HEIGHT))
        if controller.is_help_open:
            groups = controller.key_map.build_help_table() | self.key_map.build_help_table()
            widgets.draw_key_help(canvas, groups, lambda: controller.handle_key("escape"))
        if controller.notice:
            widgets.draw_toast(canvas, controller.notice, footer.center)

    def _draw_footer(self, canvas: Canvas, row: Box) -> None:
        controller, last_index = self.controller, self.controller.last_index
        if self.is_interactive:
            buttons_box, row = row.split_left(PLAYBACK_BUTTONS_WIDTH, 18)
            draw_playback_buttons(canvas, buttons_box, self, controller.is_playing)
            row = draw_speed_control(canvas, row, self, controller.speed).split_right(12)[1]
        label_box, row = row.split_left(POSITION_LABEL_WIDTH)
        canvas.draw_text(controller.position_label, label_box, 21, bold=True)
        widgets.draw_slider(
            canvas,
            row,
            "timeline",
            controller.index / max(last_index, 1),
            lambda fraction: controller.seek_frame(round(fraction * last_index)),
        )


def compute_value_color(theme: Theme, fraction: float) -> Color:
    """Return the diverging heat color of a value at `fraction` of the scale, from −1 to 1."""
    tint = theme.accent if fraction >= 0 else theme.loss
    return blend_colors(theme.room, tint, MAX_HEAT * min(abs(fraction), 1))


class MdpScene(PlanScene[MdpController]):
    key_map = KeyMap({"Window": [*CAMERA_BINDINGS, *WINDOW_BINDINGS]})

    def __init__(
        self, controller: MdpController, theme: Theme, is_interactive: bool = True
    ) -> None:
        super().__init__(controller, theme, is_interactive)
        self.camera = Camera(starts_whole=True)

    @override
    def list_buttons(self) -> list[KeyButton]:
        tooltips = "Step through it", "Step through it", "Let the agent follow the policy"
        return [
            KeyButton(mode.capitalize(), str(digit), tooltip, mode is self.controller.mode)
            for digit, (mode, tooltip) in enumerate(zip(Mode, tooltips, strict=True), 1)
        ]

    @override
    def draw_body(self, canvas: Canvas, box: Box) -> None:
        panel_box, map_box = box.split_right(SIDE_PANEL_WIDTH, GAP)
        map_box = widgets.draw_card(canvas, map_box, 18)
        if self.controller.grid:
            self._draw_grid(canvas, subtract_axes(map_box), self.controller.grid)
        else:
            self._draw_state_rows(canvas, map_box)
        self._draw_side_panel(canvas, widgets.draw_card(canvas, panel_box, 20))

    def _draw_side_panel(self, canvas: Canvas, box: Box) -> None:
        controller, theme = self.controller, canvas.theme
        title_box, box = box.split_top(38, 2)
        title = controller.describe_state()
        size = max(min(30, title_box.width / measure_text(title, 1, True)), 16)
        canvas.draw_text(title, title_box, size, theme.accent, bold=True)
        has_error = bool(controller.trace.error)
        sentence_box, box = box.split_top(SENTENCE_HEIGHT * (1 + has_error / 2), 8)
        color = theme.loss if has_error else theme.secondary_text
        legend = " Yellow marks a changed action." * bool(len(controller.changed_states))
        canvas.draw_paragraph(controller.describe_frame() + legend, sentence_box, 18, color)
        sliders_box, box = box.split_bottom(SLIDER_HEIGHT * len(controller.sliders), 12)
        for index, row in enumerate(sliders_box.split_rows(len(controller.sliders))):
            self._draw_slider(canvas, row, index)
        if decision := controller.decision:
            on_select = controller.select_option
            widgets.draw_decision_panel(canvas, box, decision, controller.option, on_select)

    def _draw_slider(self, canvas: Canvas, row: Box, index: int) -> None:
        controller, slider = self.controller, self.controller.sliders[index]
        label_box, row = row.split_left(110)
        value_box, track = row.split_right(62, 4)
        is_focused = self.is_interactive and index == controller.slider_index
        color = canvas.theme.text if is_focused else canvas.theme.secondary_text
        canvas.draw_text(slider.label, label_box, 18, color, bold=is_focused)
        value = format_signed(controller.request.slider_values[index], ".3g")
        canvas.draw_text(value, value_box, 18, align="right", bold=True)
        last_stop = len(slider.stops) - 1
        widgets.draw_slider(
            canvas,
            track,
            slider.label,
            controller.get_stop_index(index) / last_stop,
            lambda fraction: controller.set_slider(index, round(fraction * last_stop)),
        )

    def _draw_grid(self, canvas: Canvas, box: Box, grid: GridWorld) -> None:
        controller, camera, theme = self.controller, self.camera, canvas.theme
        size = Size(*grid.is_wall.shape[::-1])
        # The camera counts cells from 1, as it does rooms.
        x, y = (grid.positions[controller.state] + 1).tolist()
        transform = camera.compute_transform(box, size, (x, y))
        canvas.add_hit_region(
            transform.box.inset(0.5),
            "grid",
            on_click=lambda point: controller.select_cell(
                *(n - 1 for n in transform.find_room(point))
            ),
            on_drag=lambda _, displacement: camera.pan_view(transform, displacement),
            on_wheel=lambda point, notches: camera.zoom_at(transform, point, notches),
        )
        draw_axes(canvas, transform, size)
        with canvas.clip_to(transform.box.inset(-4)):
            if transform.tile_size < MIN_ARROW_TILE_SIZE:
                self._draw_bitmap(canvas, transform, grid, size)
                path = (grid.positions[controller.path[-MAX_PATH_LENGTH:]] + 1).tolist()
                canvas.draw_line([*map(transform.to_canvas, path)], theme.text, 1.5)
            else:
                self._draw_cells(canvas, transform, grid, size)
            tile = transform.get_tile((x, y))
            draw_floor(canvas, Box.from_center(tile.center, max(tile.width + 5, 10)), theme.text, 3)
            if controller.mode is Mode.WALK:
                is_detailed = transform.tile_size >= MIN_VALUE_TILE_SIZE
                center = tile.get_point(0.19, 0.19) if is_detailed else tile.center
                side = 0.48 * tile.width if is_detailed else max(1.2 * tile.width, 30)
                canvas.draw_circle(center, 0.33 * side, theme.text)
                canvas.draw_icon("agent", Box.from_center(center, side))

    def _draw_cells(
        self, canvas: Canvas, transform: ViewTransform, grid: GridWorld, size: Size
    ) -> None:
        controller, theme = self.controller, canvas.theme
        values, policy, scale = controller.values, controller.policy, controller.value_scale
        changed_states, visited_states = (
            set(controller.changed_states.tolist()),
            set(controller.path),
        )
        columns, rows = transform.get_visible_ranges(size)
        for x, y in ((x, y) for y in rows for x in columns):
            tile, state = transform.get_tile((x, y)), int(grid.state_grid[y - 1, x - 1])
            if state < 0:
                draw_floor(canvas, tile, theme.tertiary_text)
            elif controller.mdp.is_terminal[state]:
                _draw_terminal_cell(canvas, tile, float(grid.terminal_rewards[y - 1, x - 1]))
            else:
                fill = compute_value_color(theme, values[state] / scale)
                _draw_value_cell(canvas, tile, fill, float(values[state]), int(policy[state]))
                if state in changed_states:
                    draw_floor(canvas, tile, theme.gold, max(0.025 * tile.width, 1))
                if state in visited_states:
                    color = theme.choose_text_color(fill)
                    canvas.draw_circle(tile.get_point(0.14, 0.14), max(0.04 * tile.width, 2), color)

    def _draw_bitmap(
        self, canvas: Canvas, transform: ViewTransform, grid: GridWorld, size: Size
    ) -> None:
        """Draw one pixel for each visible cell, or for every few if there are very many."""
        controller, theme = self.controller, canvas.theme
        columns, rows = transform.get_visible_ranges(size)
        stride = ceil(max(len(columns), len(rows)) / MAX_BITMAP_SIDE)
        region = np.s_[rows[0] - 1 : rows[-1] : stride, columns[0] - 1 : columns[-1] : stride]
        states, rewards = grid.state_grid[region], grid.terminal_rewards[region]
        fractions = (controller.values[states] / controller.value_scale).clip(-1, 1)
        fractions = np.where(np.isnan(rewards), MAX_HEAT * fractions, np.sign(rewards))[..., None]
        tints = np.where(fractions >= 0, theme.accent, theme.loss)
        colors = theme.room + (tints - theme.room) * abs(fractions)
        colors[states < 0] = theme.tertiary_text
        left, top = transform.to_canvas((columns[0] - 0.5, rows[-1] + 0.5))
        box = Box(left, top, transform.tile_size * len(columns), transform.tile_size * len(rows))
        canvas.draw_bitmap(box, states.shape[1], colors[::-1].astype(np.uint8).tobytes())

    def _draw_state_rows(self, canvas: Canvas, box: Box) -> None:
        """Draw the page of states that holds the current one, each with its value and action."""
        controller, theme, mdp = self.controller, canvas.theme, self.controller.mdp
        heading, box = box.split_top(22, 6)
        page_length = int(box.height / MIN_STATE_ROW_HEIGHT)
        first = controller.state // page_length * page_length
        states = range(first, min(first + page_length, len(mdp.states)))
        is_paged = len(states) < len(mdp.states)
        count = f"states {first + 1:,} to {states[-1] + 1:,} of {len(mdp.states):,}"
        titles = count if is_paged else "state", "value", "action"
        for title, cell in zip(titles, heading.split_columns(3, 8), strict=True):
            canvas.draw_text(title, cell.inset(12, 0), 17, theme.secondary_text, "center")
        canvas.add_hit_region(
            box, on_wheel=lambda _, notches: controller.move_selection(0, 3 if notches > 0 else -3)
        )
        row_height = min(box.height / len(states), MAX_STATE_ROW_HEIGHT)
        size, changed_states = min(0.55 * row_height, 28), controller.changed_states
        for state in states:
            row, box = box.split_top(row_height)
            row = row.inset(0, 3)
            canvas.add_hit_region(
                row, mdp.states[state], lambda _, s=state: controller.select_state(s)
            )
            canvas.draw_rect(row, theme.room, 8)
            name_box, value_box, action_box = row.split_columns(3, 8)
            value, action = float(controller.values[state]), int(controller.policy[state])
            fill = compute_value_color(theme, value / controller.value_scale)
            canvas.draw_rect(value_box, fill, 8)
            canvas.draw_text(
                mdp.states[state], name_box.inset(8, 0), size, align="center", bold=True
            )
            color = theme.choose_text_color(fill)
            canvas.draw_text(format_value(value), value_box, size, color, "center", bold=True)
            if action != NO_ACTION:
                canvas.draw_text(
                    f"→ {mdp.actions[action]}", action_box.inset(8, 0), size, align="center"
                )
            if state in changed_states:
                canvas.draw_rect(action_box, theme.gold, 8, 2)
            if state == controller.state:
                canvas.draw_rect(row.inset(-2), theme.text, 10, 3)


def _draw_terminal_cell(canvas: Canvas, tile: Box, reward: float) -> None:
    fill = canvas.theme.accent if reward >= 0 else canvas.theme.loss
    color, text = canvas.theme.choose_text_color(fill), format_signed(reward, "+.4g")
    draw_floor(canvas, tile, fill)
    draw_floor(canvas, tile.inset(0.07 * tile.width), color, max(0.015 * tile.width, 1))
    size = min(0.36 * tile.width, 0.76 * tile.width / measure_text(text, 1, True))
    if size >= 9:
        canvas.draw_text(text, tile, size, color, "center", bold=True)


def _draw_value_cell(canvas: Canvas, tile: Box, fill: Color, value: float, action: int) -> None:
    color, side = canvas.theme.choose_text_color(fill), tile.width
    draw_floor(canvas, tile, fill)
    (x, y), radius = tile.center, 0.32 * side
    if side >= MIN_VALUE_TILE_SIZE:
        (x, y), radius, text = tile.get_point(0.5, 0.36), 0.19 * side, format_value(value)
        size = min(max(0.23 * side, 13), 0.92 * side / measure_text(text, 1, True))
        text_box = Box.from_center(tile.get_point(0.5, 0.77), side, size)
        canvas.draw_text(text, text_box, size, color, "center", bold=True)
    if action != NO_ACTION:
        dx, dy = DIRECTIONS[action]
        tail, tip = ((x + sign * dx, y - sign * dy) for sign in (-radius, radius))
        canvas.draw_arrow(tail, tip, color, max(0.04 * side, 1))


class PomdpScene(PlanScene[PomdpController]):
    @override
    def list_buttons(self) -> list[KeyButton]:
        return [
            KeyButton("Truth", "t", "Show the hidden state", self.controller.truth),
            KeyButton("New walk", "n", "With the next seed"),
        ]

    @override
    def draw_body(self, canvas: Canvas, box: Box) -> None:
        panel_box, belief_box = box.split_right(SIDE_PANEL_WIDTH, GAP)
        if envelope := self.controller.envelope:
            belief_box, chart_box = belief_box.split_top(TWO_STATE_BELIEF_HEIGHT, GAP)
            chart = self._build_alpha_chart(envelope)
            draw_line_chart(canvas, widgets.draw_card(canvas, chart_box, 18), chart, 17)
        self._draw_belief(canvas, widgets.draw_card(canvas, belief_box, 18))
        self._draw_side_panel(canvas, widgets.draw_card(canvas, panel_box, 20))

    def _draw_belief(self, canvas: Canvas, box: Box) -> None:
        """Draw the belief now, and beside it the belief after the observation."""
        controller, theme = self.controller, canvas.theme
        heading, box = box.split_top(24, 4)
        rows, other_probability = controller.list_belief_rows(
            int(box.height / MIN_BELIEF_ROW_HEIGHT)
        )
        row_height = min(box.height / len(rows), MAX_BELIEF_ROW_HEIGHT)
        size = min(0.62 * row_height, 21)
        name_width = max(measure_text(row.state, size, True) for row in rows) + 30
        name_width = min(max(name_width, 150 if other_probability else 90), 0.3 * box.width)
        action, observation, _ = controller.get_step_names(controller.index)
        note_box, heading = heading.split_left(name_width, 8)
        if other_probability:
            note = f"others: {format_decimal(other_probability)}"
            canvas.draw_text(note, note_box, 16, theme.secondary_text)
        titles = "belief", f"after {action}, {observation}"
        for title, cell in zip(titles, heading.split_columns(2, 30), strict=True):
            canvas.draw_text(title, cell, 18, theme.secondary_text, bold=True)
        for row in rows:
            line, box = box.split_top(row_height)
            name_box, line = line.split_left(name_width, 8)
            icon_box, name_box = name_box.split_left(18, 6)
            if row.is_true_state:
                canvas.draw_icon("check", icon_box)
                canvas.add_hit_region(icon_box, tooltip="The hidden state")
            canvas.draw_text(row.state, name_box, size, bold=True)
            values = (row.probability, theme.accent), (row.next_probability, theme.pit)
            for (probability, color), cell in zip(values, line.split_columns(2, 30), strict=True):
                number_box, track = cell.split_right(3 * size, 10)
                canvas.draw_text(format_decimal(probability), number_box, size)
                widgets.draw_bar(canvas, track.inset(0, 0.22 * row_height), probability, color)

    def _build_alpha_chart(self, envelope: Envelope) -> LineChart:
        """Return each vector that is best somewhere as a dashed line, and solid where it is."""
        controller, solution = self.controller, self.controller.solution
        best_actions = solution.alpha_actions[envelope.vector_indices]
        series: list[Series] = []
        for color_index, action in enumerate(np.unique(best_actions).tolist()):
            is_best = best_actions == action
            vectors = solution.alpha_vectors[np.unique(envelope.vector_indices[is_best])]
            # One series holds all of an action's vectors, separated by NaN.
            ys = np.column_stack([vectors[:, 1], vectors[:, 0], np.full(len(vectors), np.nan)])
            xs = np.tile([0, 1, 1], len(vectors))
            series.append(Series("", xs, ys.ravel(), is_dashed=True, color_index=color_index))
            is_drawn = is_best | np.append(False, is_best[:-1])  # joins the next action's segment
            series.append(
                Series(
                    str(controller.mdp.actions[action]),
                    envelope.probabilities,
                    np.where(is_drawn, envelope.values, np.nan),
                    is_emphasized=True,
                    color_index=color_index,
                )
            )
        low, high = float(envelope.values.min()), float(envelope.values.max())
        span = (high - low) or 1
        belief = controller.step.belief
        return LineChart(
            series,
            Axis(f"P({controller.mdp.states[0]})", low=0, high=1),
            Axis(low=low - VALUE_MARGIN * span, high=high + 0.1 * span),
            "Alpha vectors: the value of each conditional plan",
            [Marker(float(belief[0]), "belief", solution.compute_value(belief))],
        )

    def _draw_side_panel(self, canvas: Canvas, box: Box) -> None:
        controller, theme = self.controller, canvas.theme
        action, observation, _ = controller.get_step_names(controller.index)
        title_box, box = box.split_top(38, 2)
        canvas.draw_text(f"Action: {action}", title_box, 30, theme.accent, bold=True)
        observation_box, box = box.split_top(30, 2)
        canvas.draw_text(f"Observation: {observation}", observation_box, 24, bold=True)
        result_box, box = box.split_top(26, 10)
        canvas.draw_text(controller.describe_result(), result_box, 18, theme.secondary_text)
        history_height = widgets.SECTION_HEADING_HEIGHT + HISTORY_LENGTH * HISTORY_ROW_HEIGHT
        history_box, box = box.split_bottom(history_height, 12)
        on_select = controller.select_option
        widgets.draw_decision_panel(canvas, box, controller.decision, controller.option, on_select)
        if controller.index:
            history_box = widgets.draw_section_heading(
                canvas, history_box, "Earlier steps", "reward"
            )
        for index in reversed(range(max(controller.index - HISTORY_LENGTH, 0), controller.index)):
            row, history_box = history_box.split_top(HISTORY_ROW_HEIGHT)
            action, observation, reward = controller.get_step_names(index)
            widgets.draw_key_value(canvas, row, f"{index}: {action}, {observation}", reward, 17)
