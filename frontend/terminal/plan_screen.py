"""The full-screen terminal views of an MDP and of a POMDP. Each fits 80x24."""

from abc import ABC, abstractmethod
from typing import ClassVar, override

import numpy as np
from rich.text import Text

from ...decision.mdp import NO_ACTION
from ...utils.text import format_decimal, format_signed, sanitize_text
from ...worlds.gridworld import GridWorld
from ..viewmodels.mdp_controller import MdpController, Mode
from ..viewmodels.plan_controller import Envelope, PlanController, PomdpController, format_value
from . import widgets
from .widgets import (
    CHOSEN,
    COLUMN_GAP,
    FAINT,
    GAIN,
    LOSS,
    RULE,
    STRONG,
    VERTICAL_BLOCKS,
    get_heat_style,
    justify_pair,
    render_table,
    truncate_text,
    wrap_text,
)

MIN_WIDTH, MIN_HEIGHT = 60, 16
MIN_PANEL_WIDTH, MAX_PANEL_WIDTH = 28, 52
ARROWS = "↑→↓←"  # in the order of `gridworld.MOVES`
CELL_SIZES = ((9, 3), (7, 2), (2, 1))  # the first at which the whole grid fits
MAX_HEAT = 0.8
SLIDER_WIDTH, BELIEF_BAR_WIDTH, VALUE_AXIS_WIDTH = 12, 8, 7
MAX_CHART_HEIGHT, MAX_LISTED_VECTORS = 8, 9
ACTION_STYLES = (GAIN, "#3d8fe0", LOSS, "#c2418c", "#c99a06")


class PlanScreen[C: PlanController](ABC):
    """Implements `app.Screen`: the model at the left, and the decision at the right."""

    hints: ClassVar[list[tuple[str, str]]]

    def __init__(self, controller: C) -> None:
        self.controller = controller

    @abstractmethod
    def render_model(self, width: int, height: int) -> list[Text]:
        """Return the left side of the screen, in `width` by `height` characters."""

    @abstractmethod
    def render_panel(self, width: int, height: int) -> list[Text]:
        """Return the right side of the screen, in `width` by `height` characters."""

    @property
    def closed(self) -> bool:
        return self.controller.closed

    def advance_time(self, seconds: float) -> bool:
        return self.controller.advance_time(seconds)

    def handle_key(self, key: str) -> None:
        self.controller.handle_key(key)

    def render_lines(self, width: int, height: int) -> list[Text]:
        controller = self.controller
        if width < MIN_WIDTH or height < MIN_HEIGHT:
            return wrap_text(f"This view needs {MIN_WIDTH}x{MIN_HEIGHT}. Q quits.", width, height)
        title, subtitle = map(sanitize_text, controller.header)
        state = f"{controller.speed:g}/s" if controller.is_playing else "paused"
        name = Text.assemble((title, STRONG), (f"  {subtitle}", FAINT))
        top = [justify_pair(name, f"{state} · {controller.position_label}", width), Text()]
        hints = [("?", "keys"), ("Space", "play"), ("←→", "step"), *self.hints, ("Q", "quit")]
        bottom = wrap_text(controller.notice, width, 2, "reverse") or [widgets.render_hints(hints)]
        if controller.is_help_open:
            body = widgets.render_key_help(controller.key_map.build_help_table(), width)
        else:
            panel_width = max(min(int(0.45 * width), MAX_PANEL_WIDTH), MIN_PANEL_WIDTH)
            model_width = width - panel_width - COLUMN_GAP
            body_height = height - len(top) - len(bottom)
            model = self.render_model(model_width, body_height), model_width
            body = widgets.join_columns(
                [model, (self.render_panel(panel_width, body_height), panel_width)]
            )
        return widgets.fit_screen(top, body, bottom, width, height)

    def render_decision(self, width: int, height: int) -> list[Text]:
        """Return the actions' expected utilities, with one sum open if it fits."""
        decision = self.controller.decision
        if decision is None or height < 2:
            return []
        return widgets.render_options(decision, self.controller.option, width, height)


class MdpScreen(PlanScreen[MdpController]):
    hints: ClassVar = [("1 2", "iterate"), ("3", "walk"), ("Tab [ ]", "sliders")]

    @override
    def render_panel(self, width: int, height: int) -> list[Text]:
        controller = self.controller
        lines = [Text(sanitize_text(controller.describe_state()), CHOSEN)]
        style = LOSS if controller.trace.error else ""
        lines += [*wrap_text(controller.describe_frame(), width, 4, style), Text(), Text()][:4]
        sliders = [self._render_slider(index, width) for index in range(len(controller.sliders))]
        decision_height = height - len(lines) - len(sliders) - 1
        decision = [*self.render_decision(width, decision_height), *[Text()] * decision_height]
        return [*lines, *decision[: min(decision_height, 14)], *sliders]

    def _render_slider(self, index: int, width: int) -> Text:
        controller, slider = self.controller, self.controller.sliders[index]
        position = round(
            controller.get_stop_index(index) / (len(slider.stops) - 1) * (SLIDER_WIDTH - 1)
        )
        track = "━" * position + "●" + "─" * (SLIDER_WIDTH - 1 - position)
        is_focused = index == controller.slider_index
        label = Text(
            f"{'▸' if is_focused else ' '} {slider.label:<12}", STRONG if is_focused else ""
        )
        value = format_signed(controller.request.slider_values[index], ".3g")
        return justify_pair(Text.assemble(label, (track, GAIN)), value, width)

    def _get_value_style(self, value: float, scale: float) -> str:
        strength = MAX_HEAT * min(abs(value) / scale, 1)
        return get_heat_style("accent" if value >= 0 else "loss", max(strength, 1e-3))

    @override
    def render_model(self, width: int, height: int) -> list[Text]:
        grid = self.controller.grid
        return self._render_grid(grid, width, height) if grid else self._render_states(height)

    def _render_states(self, height: int) -> list[Text]:
        controller, mdp, scale = self.controller, self.controller.mdp, self.controller.value_scale
        first = controller.state // (height - 2) * (height - 2)
        states = range(first, min(first + height - 2, len(mdp.states)))
        rows: list[list[widgets.Cell]] = []
        for state in states:
            value, action = float(controller.values[state]), int(controller.policy[state])
            name = f"{'▸' if state == controller.state else ' '} {mdp.states[state][:16]}"
            cell = Text(f"{format_value(value):>9} ", self._get_value_style(value, scale))
            rows.append([name, cell, "" if action == NO_ACTION else f"→ {mdp.actions[action]}"])
        count = f"  states {first + 1:,} to {states[-1] + 1:,} of {len(mdp.states):,}"
        footer = [Text(count, FAINT)] * (len(states) < len(mdp.states))
        return render_table(["  state", "value ", "action"], rows, "<><") + footer

    def _render_grid(self, grid: GridWorld, width: int, height: int) -> list[Text]:
        """Return the cells that fit, around the current state."""
        controller, (row_count, column_count) = self.controller, grid.is_wall.shape
        margin, scale = len(str(row_count)) + 1, controller.value_scale
        width, height = width - margin, height - 1
        fitting = (
            s for s in CELL_SIZES if s[0] * column_count <= width and s[1] * row_count <= height
        )
        cell_width, cell_height = next(fitting, CELL_SIZES[-1])
        center_x, center_y = (grid.positions[controller.state] + 1).tolist()
        columns = widgets.center_range(
            center_x, min(width // cell_width, column_count), column_count
        )
        rows = widgets.center_range(center_y, min(height // cell_height, row_count), row_count)
        lines: list[Text] = []
        for y in reversed(rows):
            cells = [
                self._describe_cell(grid, x - 1, y - 1, scale, cell_height > 1) for x in columns
            ]
            for line_index in range(cell_height):
                label = str(y) if line_index == (cell_height - 1) // 2 else ""
                parts = (
                    (([*texts, ""][line_index]).center(cell_width)[:cell_width], style)
                    for texts, style in cells
                )
                lines.append(Text.assemble((f"{label} ".rjust(margin), FAINT), *parts))
        axis = "".join(str(x).center(cell_width) for x in columns)
        axis = axis if cell_height > 1 else f"x from {columns[0]} to {columns[-1]}"
        return [*lines, Text(" " * margin + axis, FAINT)]

    def _describe_cell(
        self, grid: GridWorld, x: int, y: int, scale: float, is_large: bool
    ) -> tuple[tuple[str, str], str]:
        """Return the two lines of the cell at (`x`, `y`), and its style."""
        controller, state = self.controller, int(grid.state_grid[y, x])
        if state < 0:
            return ("#####", "#####") if is_large else ("##", ""), RULE
        if controller.mdp.is_terminal[state]:
            reward = float(grid.terminal_rewards[y, x])
            symbol, text = "exit", format_signed(reward, "+.3g")
            symbol = symbol if is_large else text[0]
            style = get_heat_style("accent" if reward >= 0 else "loss", 1)
        else:
            value, action = float(controller.values[state]), int(controller.policy[state])
            symbol, text = "·" if action == NO_ACTION else ARROWS[action], format_value(value)
            style = self._get_value_style(value, scale)
        if state == controller.state:
            marker = "@" if controller.mode is Mode.WALK else "▸"
            symbol, style = marker + " " * is_large + symbol, widgets.SELECTED
        return (symbol, text), style


class PomdpScreen(PlanScreen[PomdpController]):
    hints: ClassVar = [("↑↓", "sums"), ("T", "truth"), ("N", "new walk")]

    @override
    def render_panel(self, width: int, height: int) -> list[Text]:
        action, observation, _ = self.controller.get_step_names(self.controller.index)
        lines = [
            truncate_text(f"Action: {action}", width, CHOSEN),
            truncate_text(f"Observation: {observation}", width, STRONG),
            *wrap_text(self.controller.describe_result(), width, 2),
            Text(),
        ]
        return lines + self.render_decision(width, height - len(lines))

    @override
    def render_model(self, width: int, height: int) -> list[Text]:
        beliefs, other_probability = self.controller.list_belief_rows(height - 2)
        rows: list[list[widgets.Cell]] = [
            [
                truncate_text(
                    f"{'✓' if row.is_true_state else ' '}{row.state}", min(len(row.state) + 1, 13)
                ),
                widgets.render_bar(row.probability, BELIEF_BAR_WIDTH),
                format_decimal(row.probability),
                format_decimal(row.next_probability),
            ]
            for row in beliefs
        ]
        if other_probability:
            rows.append([" others", "", format_decimal(other_probability), ""])
        lines = render_table([" state", "belief", "now", "next"], rows, "<<>>")
        if envelope := self.controller.envelope:
            lines += [Text(), *self._render_alpha_vectors(envelope, width, height - len(lines) - 1)]
        return lines

    def _render_alpha_vectors(self, envelope: Envelope, width: int, height: int) -> list[Text]:
        """Return the envelope as an area chart colored by action, and then its vectors."""
        controller, solution = self.controller, self.controller.solution
        vector_indices = [*dict.fromkeys(envelope.vector_indices.tolist())]
        listed_count = min(len(vector_indices), MAX_LISTED_VECTORS, max(height - 7, 1))
        row_count = max(min(height - listed_count - 3, MAX_CHART_HEIGHT), 1)
        column_count = width - VALUE_AXIS_WIDTH - 1
        samples = np.linspace(0, len(envelope.values) - 1, column_count).round().astype(int)
        low, high = float(envelope.values.min()), float(envelope.values.max())
        eighths = 1 + (envelope.values[samples] - low) / ((high - low) or 1) * (8 * row_count - 1)
        actions = solution.alpha_actions[envelope.vector_indices[samples]].tolist()
        styles = [ACTION_STYLES[action % len(ACTION_STYLES)] for action in actions]
        labels = {0: format_value(low), row_count - 1: format_value(high)}
        lines: list[Text] = []
        for row in reversed(range(row_count)):
            blocks = (VERTICAL_BLOCKS[min(max(round(e) - 8 * row, 0), 8)] for e in eighths.tolist())
            label = labels.get(row, "")[:VALUE_AXIS_WIDTH].rjust(VALUE_AXIS_WIDTH)
            lines.append(Text.assemble(label, ("│", RULE), *zip(blocks, styles, strict=True)))
        belief_column = round(float(controller.step.belief[0]) * (column_count - 1))
        axis = (
            ("─" * belief_column, RULE),
            ("▲", CHOSEN),
            ("─" * (column_count - belief_column - 1), RULE),
        )
        lines.append(Text.assemble((" " * VALUE_AXIS_WIDTH + "└", RULE), *axis))
        title = truncate_text(
            f"P({controller.mdp.states[0]})".center(column_count - 2), column_count - 2
        )
        lines.append(Text.assemble(" " * (VALUE_AXIS_WIDTH + 1), "0", title, "1", style=FAINT))
        best_index = int((solution.alpha_vectors @ controller.step.belief).argmax())
        position = vector_indices.index(best_index) if best_index in vector_indices else 0
        rows: list[list[widgets.Cell]] = []
        for number in widgets.center_range(position + 1, listed_count, len(vector_indices)):
            index = vector_indices[number - 1]
            action = int(solution.alpha_actions[index])
            name = f"{'▸' if index == best_index else ' '}{controller.mdp.actions[action]}"
            style = ACTION_STYLES[action % len(ACTION_STYLES)]
            rows.append(
                [
                    Text(sanitize_text(name), style),
                    *map(format_value, solution.alpha_vectors[index, ::-1].tolist()),
                ]
            )
        return lines + render_table([" alpha vector", "at 0", "at 1"], rows, "<>>")
