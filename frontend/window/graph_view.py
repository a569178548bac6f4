"""A model's graph with pan and zoom: its posteriors, or the factors of an elimination step.

A chance node is rounded, a decision is square, and a utility is pointed.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import pairwise
from math import dist
from typing import NamedTuple

from ...utils.text import format_percent
from ..formatting import format_utility
from ..graphics.canvas import Box, Canvas, Point, interpolate_points
from ..graphics.graph_layout import (
    MAX_FIT_ZOOM,
    EdgePaths,
    NodeBoxes,
    compute_bounds,
    compute_fit_zoom,
    compute_layout,
    route_edges,
)
from ..graphics.theme import Color, Theme, blend_colors, measure_text
from ..viewmodels.model_controller import ModelController
from ..viewmodels.model_state import NodeView, TextTable, build_cpt_table
lazy from ..viewmodels.elimination_frames import EliminationFrame, PlacedFactor

MAX_ZOOM, ZOOM_STEP, FOCUS_ZOOM = 3, 1.25, 0.85
MAX_VISIBLE_EDGES = 300  # beyond this, a window draws only the edges of the focused node
MAX_CPT_ROWS = 17  # four Boolean parents, and a footer
ARROWHEAD_LENGTH = 9
FACTOR_HEIGHT = 26

MIN_NODE_WIDTH, MAX_NODE_WIDTH = 164, 240
TITLE_HEIGHT, STATE_ROW_HEIGHT, HISTOGRAM_HEIGHT, BOTTOM_PADDING = 27, 19, 66, 7
SIDE_PADDING = 10
UTILITY_NODE_HEIGHT, NAME_NODE_HEIGHT, NAME_FONT_SIZE = 54, 48, 19
MAX_STATE_ROWS = 6  # more states are drawn as a histogram
TABLE_FONT_SIZE, TABLE_LINE_SPACING, TABLE_COLUMN_GAP = 13, 1.4, 0.9  # the last two in ems
MAX_TABLE_WIDTH = 420
# Below these zooms, a node omits its states, its title and its bars.
MIN_STATE_ZOOM, MIN_TITLE_ZOOM, MIN_BAR_ZOOM = 0.5, 0.3, 0.2
HEXAGON = ((0, 0.5), (0.12, 0), (0.88, 0), (1, 0.5), (0.88, 1), (0.12, 1))

# Registers the box of a state as clickable, and returns whether it is under the pointer or cursor.
type StateHitTest = Callable[[Box, str], bool]


class GraphView:
    """Draws the nodes and edges of `controller`. Unless `is_interactive`, it omits no edge."""

    def __init__(self, controller: ModelController, is_interactive: bool = True) -> None:
        self.controller, self.is_interactive = controller, is_interactive
        self.show_cpts = controller.model.annotations.show_cpts
        self._boxes: NodeBoxes = {}
        self._paths: EdgePaths = {}
        self._cpts: dict[str, TextTable] = {}
        self._viewport = Box(0, 0, 1, 1)
        self._camera: tuple[Point, float] | None = None  # center and zoom; None fits the graph
        self._followed_focus = controller.focus

    def compute_bounds(self, viewport: Box) -> Box:
        """Return the bounds of the graph at zoom 1. The first call lays it out for `viewport`."""
        if not self._boxes:
            snapshot = self.controller.snapshot
            nodes = snapshot.nodes.items()
            self._cpts = {
                name: build_cpt_table(node.cpt, MAX_CPT_ROWS)
                for name, node in nodes
                if self.show_cpts and node.cpt is not None
            }
            sizes = {name: measure_node(node, self._cpts.get(name)) for name, node in nodes}
            positions = {name: node.position for name, node in nodes}
            self._boxes = compute_layout(snapshot.graph, sizes, positions, viewport)
            self._paths = route_edges(snapshot.graph, self._boxes)
        return compute_bounds(self._boxes)

    def toggle_cpts(self) -> None:
        self.show_cpts, self._boxes, self._camera = not self.show_cpts, {}, None

    def draw(self, canvas: Canvas, viewport: Box) -> None:
        """Draw the graph in `viewport`, laying it out on the first call."""
        if not self._boxes:
            self.compute_bounds(viewport)
        self._viewport = viewport
        self._follow_focus()
        center, zoom = self._get_camera()
        left, top = viewport.center[0] - center[0] * zoom, viewport.center[1] - center[1] * zoom
        boxes = {
            name: Box(left + box.x * zoom, top + box.y * zoom, box.width * zoom, box.height * zoom)
            for name, box in self._boxes.items()
        }
        visible = {name: box for name, box in boxes.items() if box.has_overlap(viewport)}
        with canvas.clip_to(viewport.inset(-15)):
            canvas.add_hit_region(viewport, "network", on_drag=self.pan_by, on_wheel=self.zoom_at)
            if frame := self.controller.elimination_frame:
                self._draw_elimination(canvas, frame, boxes, zoom)
                return
            self._draw_edges(canvas, visible, (left, top), zoom)
            for name, box in visible.items():
                self._draw_node(canvas, box, zoom, self.controller.snapshot.nodes[name])

    def _draw_node(self, canvas: Canvas, box: Box, zoom: float, node: NodeView) -> None:
        controller, name = self.controller, node.name
        tooltip = node.title if zoom < MIN_STATE_ZOOM else ""
        canvas.add_hit_region(
            box, name, partial(self._focus_node, name), self.pan_by, None, tooltip
        )
        states = controller.focused_states if controller.focus == name else []
        cursor_state = states[controller.cursor % len(states)] if states else None

        def is_state_highlighted(state_box: Box, state: str) -> bool:
            is_hovered = canvas.add_hit_region(
                state_box,
                f"{name}={state}",
                lambda _: controller.toggle_evidence(name, state),
                self.pan_by,
            )
            return is_hovered or state == cursor_state

        style = self._choose_style(canvas.theme, node)
        draw_node(canvas, box, zoom, node, style, is_state_highlighted, self._cpts.get(name))

    def _choose_style(self, theme: Theme, node: NodeView) -> NodeStyle:
        controller, name = self.controller, node.name
        query, annotations = controller.query, controller.model.annotations
        style = NodeStyle(theme.accent if node.kind == "decision" else theme.pit, node.title)
        if name in query.interventions:
            style = style._replace(hue=theme.risk, tag="do", is_shaded=True)
        elif name in query.given or name in annotations.observed:
            style = style._replace(hue=theme.gold, is_shaded=True)
        elif name in query.likelihoods:
            style = style._replace(hue=theme.gold, tag="soft")
        if controller.focus == name or name in annotations.targets:
            return style._replace(outline=theme.text)
        return style._replace(outline=theme.accent) if name in annotations.active_path else style

    def _draw_edges(
        self, canvas: Canvas, visible: Mapping[str, Box], origin: Point, zoom: float
    ) -> None:
        theme, controller, focus = canvas.theme, self.controller, self.controller.focus
        active_edges = set(map(frozenset, pairwise(controller.model.annotations.active_path)))
        edges = [edge for edge in self._paths if edge[0] in visible or edge[1] in visible]
        if len(edges) > MAX_VISIBLE_EDGES and self.is_interactive:
            edges = [edge for edge in edges if focus in edge]
        for edge in sorted(edges, key=lambda e: focus in e or frozenset(e) in active_edges):
            path = [(origin[0] + x * zoom, origin[1] + y * zoom) for x, y in self._paths[edge]]
            color = theme.text if focus in edge else theme.tertiary_text
            stroke = max(min(1.5 * zoom, 2), 0.6)
            if frozenset(edge) in active_edges:
                color, stroke = theme.accent, 2.2 * stroke
            if edge[1] in controller.query.interventions:
                _draw_cut_edge(canvas, path, stroke)
            else:  # an edge into a decision is an information arc
                is_dotted = controller.snapshot.nodes[edge[1]].kind == "decision"
                _draw_edge(canvas, path, color, stroke, is_dotted)

    def _draw_elimination(
        self, canvas: Canvas, frame: EliminationFrame, boxes: Mapping[str, Box], zoom: float
    ) -> None:
        """Draw a factor graph: each variable, and each factor joined to the variables in it."""
        theme, nodes = canvas.theme, self.controller.snapshot.nodes
        name_boxes, factor_boxes = dict[str, Box](), list[tuple[PlacedFactor, Box]]()
        for name, box in boxes.items():
            width = min(measure_text(nodes[name].title, 16 * zoom, True) + 28 * zoom, box.width)
            x, y = box.center
            name_boxes[name] = Box(x - width / 2, y + 6 * zoom, width, TITLE_HEIGHT * zoom)
            for factor in frame.factors.get(name, ()):  # above the variable, toward its parents
                width = measure_text(factor.label, 15 * zoom, True) + 16 * zoom
                width, y = min(width, 1.1 * box.width), y - (FACTOR_HEIGHT + 6) * zoom
                factor_boxes.append((factor, Box(x - width / 2, y, width, FACTOR_HEIGHT * zoom)))
        for factor, box in sorted(factor_boxes, key=lambda pair: pair[0].is_active):
            color = theme.accent if factor.is_active else theme.tertiary_text
            stroke = max((2.5 if factor.is_active else 1.2) * zoom, 0.6)
            for name in factor.scope:
                canvas.draw_line([box.center, name_boxes[name].center], color, stroke)
        for name, box in name_boxes.items():
            is_removed = name in frame.removed
            style = self._choose_style(theme, nodes[name])
            if name == frame.variable:
                style = style._replace(hue=theme.loss, outline=theme.loss)
            if not is_removed:
                draw_node_frame(canvas, box, zoom, style)
            if zoom >= MIN_TITLE_ZOOM:
                color = theme.tertiary_text if is_removed else theme.text
                bounds = canvas.draw_text(style.title, box, 16 * zoom, color, "center", True)
                if is_removed:
                    canvas.draw_rect(Box.from_center(box.center, bounds.width + 6, 1.5), color)
        for factor, box in factor_boxes:
            fill = theme.accent if factor.is_active else theme.control
            canvas.draw_rect(box, fill, 2)
            canvas.add_hit_region(box, on_drag=self.pan_by, tooltip=factor.label)
            if zoom >= MIN_TITLE_ZOOM:
                size = min(15 * zoom, box.width / measure_text(f" {factor.label} ", 1, True))
                color = theme.choose_text_color(fill)
                canvas.draw_text(factor.label, box, max(size, 10 * zoom), color, "center", True)

    def _get_camera(self) -> tuple[Point, float]:
        return self._camera or (compute_bounds(self._boxes).center, self._compute_fit_zoom())

    def _compute_fit_zoom(self) -> float:
        return min(compute_fit_zoom(self._boxes, self._viewport.inset(4)), MAX_FIT_ZOOM)

    def reset_camera(self) -> None:
        self._camera = None

    def pan_by(self, _: Point, displacement: Point) -> None:
        """Move the graph by the mouse's `displacement`."""
        (x, y), zoom = self._get_camera()
        self._camera = (x - displacement[0] / zoom, y - displacement[1] / zoom), zoom

    def zoom_at(self, anchor: Point | None, notches: float) -> None:
        """Zoom in by `notches`, keeping the point `anchor` (by default the center) fixed."""
        if not self._boxes:
            return
        (x, y), old_zoom = self._get_camera()
        fit_zoom, center = self._compute_fit_zoom(), self._viewport.center
        zoom = min(max(old_zoom * ZOOM_STEP**notches, fit_zoom), MAX_ZOOM)
        dx, dy = (anchor[0] - center[0], anchor[1] - center[1]) if anchor else (0, 0)
        shift = 1 / old_zoom - 1 / zoom
        self._camera = ((x + dx * shift, y + dy * shift), zoom) if zoom > fit_zoom else None

    def _focus_node(self, name: str, _: Point) -> None:
        self.controller.focus, self.controller.cursor, self._followed_focus = name, 0, None

    def _follow_focus(self) -> None:
        """Bring a newly focused or eliminated node into view, at a readable zoom."""
        frame = self.controller.elimination_frame
        focus = (frame and frame.variable) or self.controller.focus
        previous, self._followed_focus = self._followed_focus, focus
        if focus == previous or not isinstance(focus, str):
            return
        center, zoom = self._get_camera()
        visible = Box.from_center(center, self._viewport.width / zoom, self._viewport.height / zoom)
        if zoom < MIN_STATE_ZOOM or not visible.contains_point(self._boxes[focus].center):
            self._camera = self._boxes[focus].center, max(zoom, FOCUS_ZOOM)


def _draw_edge(
    canvas: Canvas, path: Sequence[Point], color: Color, stroke: float, is_dotted: bool
) -> None:
    tip = path[-1]
    distant = [index for index, point in enumerate(path) if dist(point, tip) > ARROWHEAD_LENGTH]
    shaft = path[: max(distant, default=0) + 1]
    if is_dotted:
        canvas.draw_dotted_line(path, color, stroke, 5 * stroke)
        start = interpolate_points(tip, shaft[-1], ARROWHEAD_LENGTH / (dist(tip, shaft[-1]) or 1))
        canvas.draw_arrow(start, tip, color, stroke)
    else:
        canvas.draw_line(shaft, color, stroke)
        canvas.draw_arrow(shaft[-1], tip, color, stroke)


def _draw_cut_edge(canvas: Canvas, path: Sequence[Point], stroke: float) -> None:
    """Draw an edge that an intervention removes: dotted, and crossed out at its midpoint."""
    _draw_edge(canvas, path, canvas.theme.tertiary_text, stroke, is_dotted=True)
    midpoint = interpolate_points(path[(len(path) - 1) // 2], path[len(path) // 2], 0.5)
    canvas.draw_circle(midpoint, 6 * stroke, canvas.theme.card)
    canvas.draw_icon("cross", Box.from_center(midpoint, 10 * stroke), canvas.theme.risk)


class NodeStyle(NamedTuple):
    hue: Color
    title: str
    tag: str = ""  # written at the right of the title
    is_shaded: bool = False  # observed or intervened on
    outline: Color | None = None  # a highlight


def measure_node(node: NodeView, cpt: TextTable | None = None) -> tuple[float, float]:
    """Return the size of `node` at zoom 1, with the table `cpt` under its states if given."""
    title_width = measure_text(node.title, 15, True)
    if node.kind == "utility":
        return min(max(title_width + 36, MIN_NODE_WIDTH - 24), MAX_NODE_WIDTH), UTILITY_NODE_HEIGHT
    if not (node.beliefs or cpt):
        name_width = measure_text(node.title, NAME_FONT_SIZE, True)
        return min(max(name_width + 40, 2 * NAME_NODE_HEIGHT), MAX_NODE_WIDTH), NAME_NODE_HEIGHT
    width, body_height = MIN_NODE_WIDTH, HISTOGRAM_HEIGHT
    if len(node.beliefs) <= MAX_STATE_ROWS:
        state_width = max((measure_text(state, 14) for state in node.beliefs), default=0)
        width = min(max(width, state_width + 110, min(title_width + 26, 210)), MAX_NODE_WIDTH)
        body_height = STATE_ROW_HEIGHT * len(node.beliefs)
    if cpt:
        table_width, table_height = measure_table(cpt, TABLE_FONT_SIZE)
        width = max(width, min(table_width, MAX_TABLE_WIDTH) + 2 * SIDE_PADDING)
        body_height += BOTTOM_PADDING + table_height
    return width, TITLE_HEIGHT + body_height + BOTTOM_PADDING


def draw_node(
    canvas: Canvas,
    box: Box,
    zoom: float,
    node: NodeView,
    style: NodeStyle,
    hit_test: StateHitTest,
    cpt: TextTable | None = None,
) -> None:
    """Draw one node with its posterior.

    Parameters
    ----------
    canvas, box, zoom
        Where to draw. The box is `zoom` times the size that `measure_node` gave.
    node, style
        Its values and its colors.
    hit_test
        Called for each state; see `StateHitTest`.
    cpt
        A table to draw under the states.
    """
    if node.kind == "utility":
        _draw_utility_node(canvas, box, zoom, node)
        return
    draw_node_frame(canvas, box, zoom, style, is_square=node.kind == "decision")
    if zoom < MIN_BAR_ZOOM:
        return
    if not (node.beliefs or cpt):
        canvas.draw_text(style.title, box, NAME_FONT_SIZE * zoom, align="center", bold=True)
        return
    title_box, body = box.inset(SIDE_PADDING * zoom, 0).split_top(TITLE_HEIGHT * zoom)
    body = body.split_bottom(BOTTOM_PADDING * zoom)[1]
    if zoom >= MIN_STATE_ZOOM:
        _draw_title(canvas, title_box, zoom, style)
    elif zoom >= MIN_TITLE_ZOOM:
        canvas.draw_text(style.title, title_box.inset(-6 * zoom, 0), 22 * zoom, bold=True)
    if cpt:
        height = measure_table(cpt, TABLE_FONT_SIZE)[1] * zoom
        table_box, body = body.split_bottom(height, BOTTOM_PADDING * zoom)
        if zoom >= MIN_STATE_ZOOM:
            draw_table(canvas, table_box, cpt, TABLE_FONT_SIZE * zoom)
    draw_states = _draw_state_rows if len(node.beliefs) <= MAX_STATE_ROWS else _draw_histogram
    if node.beliefs:
        draw_states(canvas, body, zoom, node, style.hue, hit_test)


def draw_node_frame(
    canvas: Canvas, box: Box, zoom: float, style: NodeStyle, is_square: bool = False
) -> None:
    """Fill and outline `box` in `style`, with corners rounded by `zoom` unless `is_square`."""
    card, radius = canvas.theme.card, (2 if is_square else 13) * zoom
    tint = 0.6 if zoom < MIN_BAR_ZOOM else 0.22 if style.is_shaded else 0.13
    canvas.draw_rect(box, blend_colors(card, style.hue, tint), radius)
    if zoom >= MIN_BAR_ZOOM:
        color = style.outline or blend_colors(card, style.hue, 1 if style.is_shaded else 0.55)
        canvas.draw_rect(box, color, radius, stroke=3 if style.outline else 1 + style.is_shaded)


def _draw_title(canvas: Canvas, box: Box, zoom: float, style: NodeStyle) -> None:
    if style.tag:
        color = canvas.theme.secondary_text
        tag_bounds = canvas.draw_text(style.tag, box, 13 * zoom, color, "right", bold=True)
        box = box.split_right(tag_bounds.width, 3)[1]
    elif style.is_shaded:
        icon_box, box = box.split_right(13 * zoom, 3)
        canvas.draw_icon("check", icon_box, style.hue)
    size = min(15 * zoom, max(box.width / (measure_text(style.title, 1, True) or 1), 11 * zoom))
    canvas.draw_text(style.title, box, size, bold=True)


def _draw_state_rows(
    canvas: Canvas, box: Box, zoom: float, node: NodeView, hue: Color, hit_test: StateHitTest
) -> None:
    theme, size = canvas.theme, 14 * zoom
    state_width = max(measure_text(state, size, True) for state in node.beliefs)
    state_width = min(state_width, box.width - 76 * zoom)
    rows = box.split_rows(len(node.beliefs))
    for row, (state, probability) in zip(rows, node.beliefs.items(), strict=True):
        if zoom < MIN_STATE_ZOOM:
            canvas.draw_rect(row.inset(0, 3 * zoom).split_left(row.width * probability)[0], hue)
            continue
        if hit_test(row, state):
            highlight = blend_colors(theme.card, theme.text, 0.2)
            canvas.draw_rect(row.inset(-5 * zoom, 0), highlight, 4 * zoom)
        state_box, rest = row.split_left(state_width, 6 * zoom)
        value_box, track = rest.split_right(46 * zoom, zoom)
        color = theme.text if probability == 1 else theme.secondary_text
        canvas.draw_text(state, state_box, size, color, bold=probability == 1)
        track = track.inset(0, 4.5 * zoom)
        canvas.draw_rect(track, blend_colors(theme.card, hue, 0.3), 2)
        bar_width = max(probability * track.width, 1.5) if probability else 0
        canvas.draw_rect(track.split_left(bar_width)[0], hue, 2)
        canvas.draw_text(format_percent(probability, 1), value_box, size, align="right")


def _draw_histogram(
    canvas: Canvas, box: Box, zoom: float, node: NodeView, hue: Color, hit_test: StateHitTest
) -> None:
    """Draw a column for each state, and label the one under the pointer, or else the mode."""
    theme, beliefs = canvas.theme, node.beliefs
    labeled_state = max(beliefs, key=beliefs.__getitem__)
    max_probability = beliefs[labeled_state]
    is_certain = max_probability > 1 - 1e-12  # one column says little, so its label is large
    if is_certain:
        caption, plot = box.split_top(box.height - 16 * zoom)
    else:
        caption, plot = box.split_bottom(STATE_ROW_HEIGHT * zoom, 2 * zoom)
    gap = min(1.0, plot.width / len(beliefs) / 5)
    for column, state in zip(plot.split_columns(len(beliefs)), beliefs, strict=True):
        if zoom >= MIN_STATE_ZOOM and hit_test(column, state):
            canvas.draw_rect(column, blend_colors(theme.card, theme.text, 0.3))
            labeled_state = state
        if (height := plot.height * beliefs[state] / max_probability) > 0.2:
            canvas.draw_rect(column.split_bottom(height)[0].split_right(gap)[1], hue)
    canvas.draw_rect(Box(plot.x, plot.bottom, plot.width, 1), theme.tertiary_text)
    if zoom < MIN_STATE_ZOOM:
        return
    if is_certain:
        color = theme.text if beliefs[labeled_state] else theme.tertiary_text
        size = (28 if len(labeled_state) < 9 else 17) * zoom
        canvas.draw_text(labeled_state, caption, size, color, "center", bold=True)
    else:
        value = format_percent(beliefs[labeled_state])
        value_bounds = canvas.draw_text(value, caption, 14 * zoom, align="right")
        state_box = caption.split_right(value_bounds.width, 4)[1]
        canvas.draw_text(labeled_state, state_box, 14 * zoom, theme.secondary_text)


def _draw_utility_node(canvas: Canvas, box: Box, zoom: float, node: NodeView) -> None:
    theme, corners = canvas.theme, [box.get_point(*corner) for corner in HEXAGON]
    canvas.draw_polygon(corners, blend_colors(theme.card, theme.risk, 0.15))
    canvas.draw_line([*corners, corners[0]], blend_colors(theme.card, theme.risk, 0.7), 1)
    if zoom >= MIN_STATE_ZOOM:
        title_box, value_box = box.inset(16 * zoom, 6 * zoom).split_rows(2)
        canvas.draw_text(node.title, title_box, 15 * zoom, align="center", bold=True)
        value = format_utility(node.mean)
        canvas.draw_text(value, value_box, 15 * zoom, theme.secondary_text, "center")
    elif zoom >= MIN_TITLE_ZOOM:
        canvas.draw_text(node.title, box, 22 * zoom, align="center", bold=True)


def _measure_columns(table: TextTable, size: float) -> list[float]:
    columns = zip(table.header, *table.rows, strict=True)
    return [max(measure_text(cell, size, True) for cell in column) + 0.1 for column in columns]


def measure_table(table: TextTable, size: float) -> tuple[float, float]:
    """Return the width and height of `table` at font size `size`, its title included."""
    widths = _measure_columns(table, size)
    width = sum(widths) + TABLE_COLUMN_GAP * size * (len(widths) - 1)
    line_count = 1 + bool(table.header) + len(table.rows) + bool(table.footer)
    title_width = measure_text(table.title, size, True)
    return max(width, title_width), line_count * size * TABLE_LINE_SPACING


def draw_table(canvas: Canvas, box: Box, table: TextTable, size: float) -> None:
    """Draw `table` at font size `size`. Its states are cut if it is wider than `box`."""
    theme, row_height, gap = canvas.theme, size * TABLE_LINE_SPACING, size * TABLE_COLUMN_GAP
    widths, key_count = _measure_columns(table, size), table.key_column_count
    spare_width = box.width - sum(widths) - gap * (len(widths) - 1)
    flexible = range(key_count if key_count and spare_width < 0 else len(widths))
    stretch = max(1 + spare_width / (sum(widths[index] for index in flexible) or 1), 0)
    widths = [width * stretch if i in flexible else width for i, width in enumerate(widths)]
    row, box = box.split_top(row_height)
    canvas.draw_text(table.title, row, size, bold=True)
    for cells in [table.header, *table.rows] if table.header else []:
        row, box = box.split_top(row_height)
        if is_header := cells is table.header:
            canvas.draw_rect(Box(row.x, row.bottom - 0.5, row.width, 1), theme.tertiary_text)
        for index, (text, width) in enumerate(zip(cells, widths, strict=True)):
            cell, row = row.split_left(width, gap)
            is_key = index < key_count
            color = theme.secondary_text if is_key or is_header else theme.text
            canvas.draw_text(text, cell, size, color, "left" if is_key else "right", is_header)
    canvas.draw_text(table.footer, box.split_top(row_height)[0], size, theme.tertiary_text)
