"""Draws the selected room's probabilities, and its models, derivation or Bayesian network."""

from collections.abc import Callable, Sequence

from ...utils.text import format_count
from ...worlds.wumpus import Room
from ...worlds.wumpus.grid import format_room
from ..graphics.canvas import Box, Canvas
from ..graphics.theme import Color, blend_colors, measure_text
from ..graphics.widgets import draw_bar, draw_key_value, draw_radio_buttons
from ..viewmodels import game_text
from ..viewmodels.game_controller import GameController
from ..viewmodels.game_state import GameSnapshot, RoomStatus
from ..viewmodels.room_inspector import (
    InspectorPage,
    RoomExplanation,
    describe_node,
    list_room_probabilities,
)
lazy from ...worlds.wumpus.networks import SubnetworkNode
lazy from ..graphics.derivation_panel import draw_derivation

TITLE_HEIGHT, PROBABILITY_HEIGHT, TAB_HEIGHT = 36, 40, 28
MIN_NODE_WIDTH, NODE_HEIGHT, NODE_GAP = 92, 52, 8
MAX_LAYER_DISTANCE = 150
MAX_ARC_OFFSET = 24  # arcs into one node arrive this far apart, so that their heads are distinct
STATUS_SENTENCES = {
    RoomStatus.SAFE: "The knowledge base entails that it is safe.",
    RoomStatus.PIT: "The knowledge base entails a pit.",
    RoomStatus.WUMPUS: "The knowledge base entails the wumpus.",
    RoomStatus.UNKNOWN: "The knowledge base entails neither that it is safe nor that it is deadly.",
}


def draw_room_summary(canvas: Canvas, box: Box, snapshot: GameSnapshot, room: Room) -> None:
    """Name `room`, and give its probabilities or its status: in a row if `box` is short."""
    theme = canvas.theme
    title_box, box = box.split_top(TITLE_HEIGHT, 2)
    canvas.draw_text(f"Room {format_room(room)}", title_box, 28, theme.accent, bold=True)
    if status := snapshot.get_status(room):
        canvas.draw_paragraph(STATUS_SENTENCES[status], box, 20, theme.secondary_text)
    is_tall = box.height >= 4 * PROBABILITY_HEIGHT
    cells = (
        box.split_top(4 * PROBABILITY_HEIGHT)[0].split_rows(4)
        if is_tall
        else box.split_columns(4, 18)
    )
    for (layer, probability, text), cell in zip(
        list_room_probabilities(snapshot, room), cells, strict=False
    ):
        line, track = cell.split_top(26, 1)
        draw_key_value(
            canvas, line, game_text.LAYER_NAMES[layer], text, 20 if is_tall else 18, True
        )
        draw_bar(canvas, track.split_top(7)[0], probability, theme.get_color(layer))


def draw_inspector_page(canvas: Canvas, box: Box, controller: GameController, index: int) -> None:
    """Draw in `box` the selected room's tabs and page, for game `index` of `controller`."""
    inspector, explanation = controller.inspector, controller.explain_room(index)
    snapshot = controller.games[index].build_snapshot(controller.playback.step_index)
    tabs_box, box = box.split_top(TAB_HEIGHT, 8)
    rest = draw_radio_buttons(
        canvas, tabs_box, [*InspectorPage], inspector.page, inspector.select_page
    )
    subject = "entailment" if explanation.is_logical else f"P({explanation.hazard})"
    if inspector.page is InspectorPage.NETWORK:
        subject = f"{explanation.hazard} network"
    canvas.draw_text(subject, rest, 16, canvas.theme.secondary_text, "right", bold=True)
    if inspector.page is InspectorPage.NETWORK:
        _draw_network(
            canvas, box, snapshot, explanation, lambda room: controller.select_room(index, room)
        )
        return
    if warning := explanation.describe_mismatch(snapshot):
        warning_box, box = box.split_top(20, 4)
        canvas.draw_text(warning, warning_box, 15, canvas.theme.loss)
    derivation = explanation.get_page(inspector.page)
    draw_derivation(canvas, box, derivation, inspector.scrolls[index], 17)


def _draw_network(
    canvas: Canvas,
    box: Box,
    snapshot: GameSnapshot,
    explanation: RoomExplanation,
    on_select: Callable[[Room], object],
) -> None:
    theme = canvas.theme
    causes, observations, omitted_count = explanation.select_nodes(
        int((box.width + NODE_GAP) / (MIN_NODE_WIDTH + NODE_GAP))
    )
    if omitted_count:
        note_box, box = box.split_bottom(18, 4)
        note = f"The network has {format_count(omitted_count, 'more node')}, too far off to draw."
        canvas.draw_text(note, note_box, 15, theme.loss)
    roots = [node for node in causes if node.name == "size"]
    layers = [
        nodes for nodes in (roots, [n for n in causes if n not in roots], observations) if nodes
    ]
    distance = min((box.height - NODE_HEIGHT) / max(len(layers) - 1, 1), MAX_LAYER_DISTANCE)
    boxes: dict[str, Box] = {}
    for depth, nodes in enumerate(layers):
        boxes |= _locate_nodes(Box(box.x, box.y + depth * distance, box.width, NODE_HEIGHT), nodes)
    selected_names = {node.name for node in causes if node.room == explanation.room}
    for node in (*causes, *observations):
        for parent in filter(boxes.__contains__, node.parents):
            color = theme.text if parent in selected_names else theme.tertiary_text
            _draw_arc(canvas, boxes[parent], boxes[node.name], color)
    for node in (*causes, *observations):
        _draw_node(canvas, boxes[node.name], snapshot, explanation, node)
        if node.room and node.state is None:
            canvas.add_hit_region(boxes[node.name], node.label, lambda _, r=node.room: on_select(r))


def _locate_nodes(row: Box, nodes: Sequence[SubnetworkNode]) -> dict[str, Box]:
    """Share `row` among `nodes` in proportion to the widths of their labels."""
    widths = [max(measure_text(node.label, 16, True) + 18, MIN_NODE_WIDTH + 20) for node in nodes]
    scale = min(1, (row.width - NODE_GAP * (len(nodes) - 1)) / sum(widths))
    gap = min((row.width - scale * sum(widths)) / max(len(nodes) - 1, 1), 48)
    row = Box.from_center(row.center, scale * sum(widths) + gap * (len(nodes) - 1), row.height)
    boxes: dict[str, Box] = {}
    for node, width in zip(nodes, widths, strict=True):
        boxes[node.name], row = row.split_left(scale * width, gap)
    return boxes


def _draw_arc(canvas: Canvas, parent: Box, child: Box, color: Color) -> None:
    if parent.y == child.y:
        canvas.draw_arrow(parent.get_point(1, 0.5), child.get_point(0, 0.5), color)
        return
    start, (x, y) = parent.get_point(0.5, 1), child.get_point(0.5, 0)
    offset = max(-MAX_ARC_OFFSET, min(MAX_ARC_OFFSET, (start[0] - x) / 10)) * 1.5
    canvas.draw_arrow(start, (x + offset, y - 1), color)


def _draw_node(
    canvas: Canvas,
    box: Box,
    snapshot: GameSnapshot,
    explanation: RoomExplanation,
    node: SubnetworkNode,
) -> None:
    theme, tint = canvas.theme, canvas.theme.get_color(explanation.hazard)
    text, probability = describe_node(snapshot, node, explanation.room)
    fraction = {None: 0, "yes": 0.32}.get(node.state, 0.12)
    canvas.draw_rect(box, blend_colors(theme.room, tint, fraction), 8)
    if node.state is None:
        is_selected = node.room == explanation.room or node.name == "wumpus"
        color = theme.text if is_selected else theme.border
        canvas.draw_rect(box, color, 8, 2 if is_selected else 1)
    label_box, value_box = box.inset(5, 6).split_rows(2)
    for line, line_box, is_bold in ((node.label, label_box, True), (text, value_box, False)):
        size = min(16, line_box.width / measure_text(line, 1, is_bold))
        canvas.draw_text(line, line_box, size, align="center", bold=is_bold)
    if probability is not None:
        draw_bar(canvas, box.inset(9, 3).split_bottom(3)[0], probability, tint)
