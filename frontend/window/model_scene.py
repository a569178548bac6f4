"""The window's scene for a network, a diagram or a trip: the graph, with panels beside it."""

from collections.abc import Sequence
from functools import partial

from ...utils.text import format_decimal
from ..formatting import format_utility
from ..graphics.canvas import Box, Canvas, Scene
from ..graphics.theme import THEMES, blend_colors, measure_text
from ..graphics.widgets import (
    BUTTON_HEIGHT,
    GAP,
    HEADER_HEIGHT,
    HELP_BUTTON,
    MARGIN,
    SECTION_HEADING_HEIGHT,
    THEME_BUTTON,
    KeyButton,
    draw_bar,
    draw_button,
    draw_button_group,
    draw_card,
    draw_decision_panel,
    draw_header,
    draw_key_help,
    draw_key_value,
    draw_section_heading,
    draw_slider,
    draw_toast,
    measure_button,
)
from ..viewmodels.key_bindings import (
    WINDOW_BINDINGS,
    KeyMap,
    bind_keys,
    get_direction,
    normalize_key,
)
from ..viewmodels.model_controller import ModelController
from ..viewmodels.model_state import (
    NodeView,
    build_cpt_table,
    build_factor_table,
    compute_flight_curves,
)
from .graph_view import TABLE_LINE_SPACING, GraphView, draw_table, measure_table
lazy from ..viewmodels.model_text import format_source_name
lazy from .charts import draw_flight_charts

PANEL_WIDTH = 350
FLIGHT_CHART_FRACTION = 0.36  # of the height
PROGRESS_DELAY_SECONDS = 0.3  # a query that takes longer shows a message
MAX_FRAME_SECONDS = 0.1  # a longer gap between frames is idle time, and is not counted

# fmt: off
WINDOW_KEY_MAP: KeyMap[ModelScene] = KeyMap({
    "Window": [
        bind_keys("z Z + = -", "Z, Shift+Z", "zoom, as + − and the wheel do",
                  lambda scene, key: scene.graph_view.zoom_at(None, get_direction(key))),
        bind_keys("0", "0", "fit the whole graph",
                  lambda scene, _: scene.graph_view.reset_camera()),
        bind_keys("t", "T", "show a network's CPTs",
                  lambda scene, _: scene.graph_view.toggle_cpts()),
        *WINDOW_BINDINGS,
    ],
})
# fmt: on

SLIDER_HEIGHT, ROW_HEIGHT, STATE_ROW_HEIGHT, COLUMN_GAP = 42, 23, 26, 36
MAX_INFORMATION_SOURCES, MAX_POLICIES, MAX_POLICY_ROWS, MAX_EVIDENCE_ROWS = 2, 2, 6, 8
MIN_TABLE_ROWS = 2
# The buttons under a focused node: label, key, tooltip.
NODE_BUTTONS = (
    ("÷2", "[", "Soft evidence: halve this state's likelihood"),
    ("×2", "]", "Soft evidence: double this state's likelihood"),
    ("do()", "d", "Intervene: set the node to this state"),
    ("Elimination", "e", "Step through variable elimination for this node"),
)

type Rows = Sequence[tuple[str, str]]


class ModelScene(Scene):
    """Shows `controller` in the named `theme`. An export passes `is_interactive=False`."""

    def __init__(
        self, controller: ModelController, theme: str = "dark", is_interactive: bool = True
    ) -> None:
        self.controller, self.theme, self.is_interactive = controller, THEMES[theme], is_interactive
        self.title = f"wumpuslab: {controller.model.title}"
        self.graph_view = GraphView(controller, is_interactive)
        self._query_seconds = 0.0

    def draw(self, canvas: Canvas) -> None:
        controller, snapshot = self.controller, self.controller.snapshot
        header, body = canvas.box.inset(MARGIN, 0).split_top(HEADER_HEIGHT)
        self._draw_header(canvas, header)
        side, main = body.split_bottom(MARGIN)[1].split_right(PANEL_WIDTH, GAP)
        if snapshot.advice:
            charts, main = main.split_bottom(FLIGHT_CHART_FRACTION * main.height, GAP)
            draw_flight_charts(
                canvas,
                draw_card(canvas, charts, 12),
                compute_flight_curves(snapshot.advice),
                marked=controller.query.given.get("leave"),
                on_select=partial(controller.toggle_evidence, "leave"),
            )
        elif snapshot.policies or snapshot.information:
            policies, main = main.split_bottom(measure_policy_panel(controller) + 24, GAP)
            draw_policy_panel(canvas, draw_card(canvas, policies, 12).inset(4, 0), controller)
        self.graph_view.draw(canvas, draw_card(canvas, main))
        draw_side_panel(canvas, draw_card(canvas, side), controller)
        is_slow = self._query_seconds > PROGRESS_DELAY_SECONDS
        if message := controller.notice or ("computing…" if is_slow else ""):
            draw_toast(canvas, message[0].upper() + message[1:], (main.center[0], main.bottom - 28))
        if controller.is_help_open:
            groups = (
                controller.active_key_map.build_help_table() | WINDOW_KEY_MAP.build_help_table()
            )
            draw_key_help(canvas, groups, partial(controller.handle_key, "?"))

    def _draw_header(self, canvas: Canvas, box: Box) -> None:
        model, is_stepping = self.controller.model, bool(self.controller.elimination_frames)
        buttons = [KeyButton("Next step", "q", "Open the next step")] if model.has_next else []
        if not is_stepping:
            if not model.has_next:
                buttons.append(KeyButton("Clear evidence", "c", "Retract every observation"))
            buttons.append(KeyButton("Reset", "r", "Restore the evidence and the sliders"))
            if model.network:
                buttons.append(KeyButton("CPTs", "t", "Show the CPTs", self.graph_view.show_cpts))
        buttons += [KeyButton("Fit", "0", "Fit the whole graph"), THEME_BUTTON, HELP_BUTTON]
        if self.is_interactive:
            box = draw_button_group(canvas, box, self, *buttons)
        hint = "Click a state to observe it" if self.is_interactive and not is_stepping else ""
        draw_header(canvas, box, model.title, hint)

    def handle_key(self, key: str) -> None:
        if self.controller.is_help_open or not WINDOW_KEY_MAP.dispatch_key(
            self, normalize_key(key)
        ):
            self.controller.handle_key(key)
        self.closed = self.controller.closed

    def advance_time(self, seconds: float) -> bool:
        snapshot = self.controller.snapshot
        has_changed = self.controller.advance_time(seconds)
        is_waiting = self.controller.is_computing and self.controller.snapshot is snapshot
        self._query_seconds += min(seconds, MAX_FRAME_SECONDS)
        self._query_seconds *= is_waiting
        return has_changed


def draw_side_panel(canvas: Canvas, box: Box, controller: ModelController) -> None:
    """Draw the elimination step, the decision, or the evidence, whichever `controller` has."""
    snapshot = controller.snapshot
    if controller.elimination_frames:
        _draw_elimination_panel(canvas, box, controller)
        return
    if snapshot.decision is None:
        _draw_evidence_panel(canvas, box, controller)
        return
    summary_box, box = box.split_top(76, 6)
    canvas.draw_paragraph(snapshot.summary, summary_box, 19, bold=True)
    sliders_height = SECTION_HEADING_HEIGHT + SLIDER_HEIGHT * len(controller.model.sliders) - 6
    sliders_box, box = box.split_bottom(sliders_height, 12)
    _draw_sliders(canvas, sliders_box, controller)
    if snapshot.advice and (plans := snapshot.advice.plans[:MAX_INFORMATION_SOURCES]):
        plans_box, box = box.split_bottom(SECTION_HEADING_HEIGHT + ROW_HEIGHT * len(plans), 10)
        rows = [(format_source_name(plan), format_utility(plan.value)) for plan in plans]
        _draw_rows(canvas, draw_section_heading(canvas, plans_box, "Value of information"), rows)
    selected, on_select = controller.selected_option, controller.toggle_option
    draw_decision_panel(canvas, box, snapshot.decision, selected, on_select)


def draw_policy_panel(canvas: Canvas, box: Box, controller: ModelController) -> None:
    """Draw the policies, starting from the focused decision's, and the values of information."""
    snapshot = controller.snapshot
    names = list(snapshot.policies)
    first_index = names.index(controller.focus) if controller.focus in names else 0
    names = names[min(first_index, max(len(names) - MAX_POLICIES, 0)) :][:MAX_POLICIES]
    tables = [(f"Policy for {name}", "choose", snapshot.policies[name]) for name in names]
    if snapshot.information:
        rows = [
            (f"{item.variable}, before {item.before}", format_utility(item.value))
            for item in snapshot.information
        ]
        tables.append(("Perfect information", "VPI", rows))
    widths = [max(measure_text("".join(row), 15) for row in rows) + 60 for _, _, rows in tables]
    stretch = min((box.width - COLUMN_GAP * (len(tables) - 1)) / sum(widths), 1.4)
    for (title, note, rows), width in zip(tables, widths, strict=True):
        column, box = box.split_left(width * stretch, COLUMN_GAP)
        content = draw_section_heading(canvas, column, title, note)
        _draw_rows(canvas, content, _truncate_rows(rows, MAX_POLICY_ROWS))


def measure_policy_panel(controller: ModelController) -> float:
    """Return the height that `draw_policy_panel` needs."""
    tables = [*controller.snapshot.policies.values(), controller.snapshot.information]
    return SECTION_HEADING_HEIGHT + ROW_HEIGHT * min(max(map(len, tables)), MAX_POLICY_ROWS)


def _truncate_rows(rows: Rows, max_count: int) -> Rows:
    if len(rows) <= max_count:
        return rows
    return [*rows[: max_count - 1], (f"and {len(rows) - max_count + 1:,} more", "")]


def _draw_rows(canvas: Canvas, box: Box, rows: Rows) -> Box:
    for key, value in rows:
        row, box = box.split_top(ROW_HEIGHT)
        draw_key_value(canvas, row, key, value, bold=True)
    return box


def _draw_sliders(canvas: Canvas, box: Box, controller: ModelController) -> None:
    theme, box = canvas.theme, draw_section_heading(canvas, box, "Preferences")
    for index, slider in enumerate(controller.model.sliders):
        row, box = box.split_top(SLIDER_HEIGHT)
        label_row, track = row.split_top(19)
        value = slider.format_value(controller.query.slider_values[index])
        value_bounds = canvas.draw_text(value, label_row, 15, align="right", bold=True)
        name_box, is_focused = (
            label_row.split_right(value_bounds.width, 8)[1],
            controller.focus == index,
        )
        is_cut = measure_text(slider.name, 15, True) > name_box.width
        name = (is_cut and slider.short_name) or slider.name
        color = theme.text if is_focused else theme.secondary_text
        canvas.draw_text(name, name_box, 15, color, bold=is_focused)
        canvas.add_hit_region(label_row, tooltip=slider.name if is_cut else "")
        last_index = max(len(slider.values) - 1, 1)

        def set_fraction(fraction: float, index: int = index, last_index: int = last_index) -> None:
            controller.move_slider(index, round(fraction * last_index))

        fraction = controller.get_slider_index(index) / last_index
        draw_slider(canvas, track.split_top(19)[0], slider.name, fraction, set_fraction)


def _draw_evidence_panel(canvas: Canvas, box: Box, controller: ModelController) -> None:
    theme, snapshot = canvas.theme, controller.snapshot
    rows = _truncate_rows(controller.displayed_query.list_assignments(), MAX_EVIDENCE_ROWS)
    box = _draw_rows(canvas, draw_section_heading(canvas, box, "Evidence"), rows)
    summary_box, box = box.split_top(28, 12)
    canvas.draw_text(snapshot.summary, summary_box, 16, theme.secondary_text)
    if isinstance(controller.focus, str):
        _draw_node_details(canvas, box, snapshot.nodes[controller.focus], controller)
    else:
        hint = "Click a node's name to see its posterior and its CPT, or to query it step by step."
        canvas.draw_paragraph(hint, box, 15, theme.tertiary_text)


def _draw_node_details(
    canvas: Canvas, box: Box, node: NodeView, controller: ModelController
) -> None:
    """Draw the focused node at full size, whatever the zoom of the graph."""
    theme = canvas.theme
    title_box, box = box.split_top(26, 6)
    canvas.draw_text(node.title, title_box, 19, bold=True)
    box = draw_section_heading(canvas, box, "Posterior")
    row_count = int((box.height - BUTTON_HEIGHT - 8) // STATE_ROW_HEIGHT)
    first_index = max(controller.cursor - row_count + 1, 0)
    canvas.add_hit_region(box, on_wheel=lambda _, n: controller.move_cursor(-1 if n > 0 else 1))
    hue = theme.gold if node.name in controller.query.evidence else theme.pit
    for index, state in list(enumerate(node.beliefs))[first_index : first_index + row_count]:
        row, box = box.split_top(STATE_ROW_HEIGHT)
        is_hovered = canvas.add_hit_region(
            row, state, lambda _, state=state: controller.toggle_evidence(node.name, state)
        )
        if is_hovered or index == controller.cursor:
            canvas.draw_rect(row.inset(-6, 0), blend_colors(theme.card, theme.text, 0.08), 6)
        state_box, rest = row.split_left(0.38 * row.width, 6)
        value_box, track = rest.split_right(58, 4)
        canvas.draw_text(state, state_box, 15, theme.secondary_text)
        draw_bar(canvas, track.inset(0, 7), node.beliefs[state], hue)
        canvas.draw_text(format_decimal(node.beliefs[state], 4), value_box, 15, align="right")
    if node.cpt is None:
        return
    button_row, box = box.split_top(8)[1].split_top(BUTTON_HEIGHT, 16)
    for label, key, tooltip in NODE_BUTTONS:
        bounds, button_row = button_row.split_left(measure_button(label), 6)
        on_click = partial(controller.handle_key, key)
        draw_button(canvas, bounds, label, on_click, tooltip=f"{tooltip}  ({key.upper()})")
    if (max_rows := _count_table_rows(box.height - SECTION_HEADING_HEIGHT, 15)) >= MIN_TABLE_ROWS:
        content = draw_section_heading(canvas, box, "CPT")
        draw_table(canvas, content, build_cpt_table(node.cpt, max_rows), 15)


def _count_table_rows(height: float, size: float) -> int:
    return int(height / (size * TABLE_LINE_SPACING)) - 2  # less the title and the header


def _draw_elimination_panel(canvas: Canvas, box: Box, controller: ModelController) -> None:
    frame = controller.elimination_frames[controller.frame_index]
    progress = f"{controller.frame_index + 1} of {len(controller.elimination_frames)}"
    button_row, box = box.split_bottom(BUTTON_HEIGHT, 12)
    buttons = {"Previous": "left", "Next": "right", "Close": "e"}
    for (label, key), bounds in zip(buttons.items(), button_row.split_columns(3, 6), strict=True):
        draw_button(canvas, bounds, label, partial(controller.handle_key, key))
    box = draw_section_heading(canvas, box, "Variable elimination", progress)
    box = canvas.draw_paragraph(frame.title, box.split_top(4)[1], 26, bold=True)
    for text, color in (
        (frame.formula, canvas.theme.text),
        (frame.note, canvas.theme.secondary_text),
    ):
        available = box.split_top(8)[1]
        rest = canvas.draw_paragraph(text, available.split_top(box.height / 3)[0], 20, color)
        box = Box(box.x, rest.y, box.width, box.bottom - rest.y)
    if frame.table:
        table_box = box.split_top(14)[1]
        table = build_factor_table(*frame.table, _count_table_rows(table_box.height, 16))
        width, height = measure_table(table, 1)
        size = max(min(table_box.width / width, table_box.height / height, 22), 16)
        draw_table(canvas, table_box, table, size)
