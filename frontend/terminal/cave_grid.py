"""Renders the cave as a grid of text, cropped around the agent if it does not fit."""

from itertools import pairwise
from typing import NamedTuple

from rich.text import Text

from ...worlds.wumpus import Room, Size, bit
from ..viewmodels import game_text
from ..viewmodels.game_state import (
    STRONG_BELIEF_THRESHOLD,
    BeliefLabel,
    DisplayOptions,
    GameSnapshot,
    RoomStatus,
    select_relevant_label,
)
from .widgets import (
    CHOSEN,
    FAINT,
    GAIN,
    OBJECT_STYLES,
    RULE,
    SELECTED,
    center_range,
    get_heat_style,
    truncate_text,
)

AGENT_SYMBOLS = "►▲◄▼"  # by heading
ROUTE_ARROWS = {(1, 0): "→", (0, 1): "↑", (-1, 0): "←", (0, -1): "↓"}
WUMPUS_ARROWS = {(1, 0): "⇒", (0, 1): "⇑", (-1, 0): "⇐", (0, -1): "⇓"}
CHANGE_MARKER = "*"  # not an arrow, which would read as "up by 12%"
PARTICLE_SYMBOL = "∙"
LETTERS = {"pit": "P", "wumpus": "W", "dead wumpus": "x", "gold": "G", "breeze": "b", "stench": "s"}
OBJECT_NAMES = {"pit": "PIT", "wumpus": "WUMPUS", "dead wumpus": "DEAD W", "gold": "GOLD"}
STATUS_LABELS = {
    RoomStatus.SAFE: ("✓ safe", CHOSEN),
    RoomStatus.PIT: ("! pit", OBJECT_STYLES["pit"]),
    RoomStatus.WUMPUS: ("! wumpus", OBJECT_STYLES["wumpus"]),
    RoomStatus.UNKNOWN: ("?", FAINT),
}

type Wall = tuple[Room, Room]  # the rooms on its two sides, the lesser first


class CellSize(NamedTuple):
    """The characters inside one room."""

    width: int
    height: int

    def count_visible_rooms(self, size: Size, width: int, height: int) -> Size:
        """Return how much of a cave of `size` fits in `width` by `height` characters."""
        column_count = (width - len(str(size.height)) - 1) // (self.width + 1)
        row_count = (height - 2) // (self.height + 1)
        return Size(max(1, min(column_count, size.width)), max(1, min(row_count, size.height)))


LARGE_CELL, MEDIUM_CELL, SMALL_CELL = CellSize(9, 3), CellSize(8, 2), CellSize(3, 1)


def choose_cell_size(size: Size, width: int, height: int) -> CellSize:
    """Return the cell for a cave of `size` in `width` by `height` characters.

    It is large if the whole cave then fits, medium if 4x3 rooms do, and otherwise small.
    """
    if LARGE_CELL.count_visible_rooms(size, width, height) == size:
        return LARGE_CELL
    visible = MEDIUM_CELL.count_visible_rooms(size, width, height)
    is_enough = visible.width >= min(4, size.width) and visible.height >= min(3, size.height)
    return MEDIUM_CELL if is_enough else SMALL_CELL


def render_grid(
    snapshot: GameSnapshot, options: DisplayOptions, cell: CellSize, width: int, height: int
) -> list[Text]:
    """Return the rooms that fit, as lines. A cropped edge is dashed.

    Parameters
    ----------
    snapshot, options
        The step, and what to display of it.
    cell
        The size of each room.
    width, height
        The characters available.
    """
    size, center = snapshot.cave.size, options.room or snapshot.state.room
    options = options._replace(layer=options.layer.summary if cell is SMALL_CELL else options.layer)
    visible = cell.count_visible_rooms(size, width, height)
    columns = center_range(center.x, visible.width, size.width)
    rows = center_range(center.y, visible.height, size.height)
    margin, wall_markers = len(str(size.height)), _find_wall_markers(snapshot, options)

    def render_border(left: str, junction: str, right: str, is_cave_edge: bool) -> Text:
        walls = [("─" if is_cave_edge else "┄") * cell.width] * len(columns)
        return Text(" " * margin + left + junction.join(walls) + right, RULE)

    def render_walls_below(y: int) -> Text:
        walls = (
            _render_wall(wall_markers.get((Room(x, y - 1), Room(x, y))), cell.width)
            for x in columns
        )
        return Text.assemble(" " * margin, "├", Text("┼").join(walls), "┤", style=RULE)

    top = render_border("┌", "┬", "┐", rows[-1] == size.height)
    lines = [_insert_title(top, _format_legend(snapshot, options), margin + 1)]
    west_wall = Text("│" if columns[0] == 1 else "┆", RULE)
    east_wall = Text("│" if columns[-1] == size.width else "┆", RULE)
    for y in reversed(rows):
        cells = {x: _render_room(snapshot, Room(x, y), options, cell) for x in columns}
        for line_index in range(cell.height):
            is_middle = line_index == (cell.height - 1) // 2
            line = Text.assemble(((str(y) if is_middle else "").rjust(margin), FAINT), west_wall)
            for x in columns:
                marker = wall_markers.get((Room(x, y), Room(x + 1, y))) if is_middle else None
                line.append_text(cells[x][line_index])
                line.append_text(marker or (east_wall if x == columns[-1] else Text("│", RULE)))
            lines.append(line)
        lines.append(render_walls_below(y) if y > rows[0] else render_border("└", "┴", "┘", y == 1))
    axis = " ".join(str(x).center(cell.width) for x in columns)
    return [*lines, Text(" " * (margin + 1) + axis, FAINT)]


def _insert_title(border: Text, title: str, start: int) -> Text:
    end = start + len(title) + 2
    if not title or end >= len(border):
        return border
    return Text.assemble(border[:start], (f" {title} ", FAINT), border[end:])


def _format_legend(snapshot: GameSnapshot, options: DisplayOptions) -> str:
    layers = snapshot.list_layers(options.layer)
    if options.hypothesis:
        return "most probable cave"
    if snapshot.wumpus_candidate_mask and not options.quiz:
        return "w: the wumpus may be here"
    if options.quiz or not (layers and snapshot.thought.beliefs):
        return ""
    if len(layers) > 1:
        return ", ".join(f"{layer[0].upper()} {layer}" for layer in layers) + " in %"
    return f"{'predicted ' * snapshot.is_prediction}{game_text.LAYER_NAMES[layers[0]]} in %"


def _find_wall_markers(snapshot: GameSnapshot, options: DisplayOptions) -> dict[Wall, Text]:
    """Return gaps where the agent crossed, and arrows for its route and the wumpus's path."""
    wall_markers = {(min(pair), max(pair)): Text(" ") for pair in pairwise(snapshot.trail)}
    route = () if options.quiz else (snapshot.state.room, *snapshot.thought.route)
    wumpus_path = snapshot.wumpus_trail if options.truth else ()
    for path, arrows, style in (
        (route, ROUTE_ARROWS, CHOSEN),
        (wumpus_path, WUMPUS_ARROWS, OBJECT_STYLES["wumpus"]),
    ):
        for start, end in pairwise(path):
            if arrow := arrows.get((end.x - start.x, end.y - start.y)):
                wall_markers[min(start, end), max(start, end)] = Text(arrow, style)
    return wall_markers


def _render_wall(marker: Text | None, width: int) -> Text:
    if marker is None:
        return Text("─" * width)
    gap = " " if width > SMALL_CELL.width else ""
    left_width = (width - 1) // 2 - len(gap)
    right_width = width - left_width - 2 * len(gap) - 1
    return Text.assemble("─" * left_width, gap, marker, gap, "─" * right_width)


def _render_room(
    snapshot: GameSnapshot, room: Room, options: DisplayOptions, cell: CellSize
) -> list[Text]:
    contents = snapshot.list_contents(room, options)
    is_known = snapshot.is_visited(room) or room == snapshot.state.room
    render = _render_visited_room if is_known else _render_unvisited_room
    lines = [*render(snapshot, room, contents, options, cell), *[Text()] * cell.height]
    lines = [truncate_text(line, cell.width) for line in lines[: cell.height]]
    if cell is not SMALL_CELL and not (options.quiz or options.hypothesis):
        if snapshot.wumpus_candidate_mask & bit(room):
            lines[-1] = Text.assemble(lines[-1][:-1], ("w", OBJECT_STYLES["wumpus"]))
        if particle_count := snapshot.count_particles(room):
            lines[-1] = _append_particles(lines[-1], particle_count)
    if room == options.room:
        return [Text(line.plain, SELECTED) for line in lines]
    return lines


def _append_particles(line: Text, count: int) -> Text:
    """Fill the blank end of `line` with `count` dots, or if they do not fit, a dot and `count`."""
    used_width = len(line.plain.rstrip())
    width = len(line) - used_width
    candidates = PARTICLE_SYMBOL * min(count, width + 1), f"{PARTICLE_SYMBOL}{count}", ""
    dots = next(text for text in candidates if len(text) <= width)
    return Text.assemble(line[:used_width], (dots.center(width), OBJECT_STYLES["wumpus"]))


def _render_visited_room(
    snapshot: GameSnapshot, room: Room, contents: list[str], options: DisplayOptions, cell: CellSize
) -> list[Text]:
    is_hidden, percepts = options.quiz or options.hypothesis, snapshot.list_percepts(room)
    label = None if is_hidden else snapshot.find_moving_wumpus_label(room, options.layer)
    if room == snapshot.state.room:
        symbol, label = Text(AGENT_SYMBOLS[snapshot.state.heading], CHOSEN), None
    elif room in snapshot.thought.route and not is_hidden:
        symbol = Text("•", GAIN)
    else:
        symbol = Text("·", FAINT)
    if cell is SMALL_CELL:
        if label and not contents:
            return [_render_small_belief(symbol, label)]
        return [Text.assemble(symbol, _render_letters((contents + percepts)[:2]))]
    captions = [Text(f" {name}", OBJECT_STYLES[name]) for name in percepts]
    if len(captions) >= cell.height:
        captions = [Text.assemble(("brz ", OBJECT_STYLES["breeze"]), ("stch", captions[1].style))]
    indent = "" if contents else " " * ((cell.width - 1) // 2)
    center = Text.assemble(indent, symbol, " ", _render_contents(contents, cell.width - 2))
    if label and not contents:
        center = Text.assemble(
            symbol, " ", (f"W{label.text:>4}{_mark_change(label)}", _get_style(label))
        )
    if cell is MEDIUM_CELL:
        return [center, *captions]
    return [captions[0], center, *captions[1:]] if captions else [Text(), center]


def _render_unvisited_room(
    snapshot: GameSnapshot, room: Room, contents: list[str], options: DisplayOptions, cell: CellSize
) -> list[Text]:
    is_hidden = options.quiz or options.hypothesis
    is_goal = snapshot.thought.route[-1:] == (room,) and not is_hidden
    goal_marker = Text("◆" if is_goal else " ", CHOSEN)
    status = None if is_hidden else snapshot.get_status(room)
    labels = [] if is_hidden else snapshot.list_belief_labels(room, options.layer)
    if cell is SMALL_CELL:
        if contents:
            return [_render_letters(contents)]
        if status:
            text, style = STATUS_LABELS[status]
            return [Text.assemble(goal_marker, (text[0], style))]
        return [_render_small_belief(goal_marker, labels[0]) if labels else goal_marker]
    if len(labels) > 1 and not contents:
        return _render_beliefs(labels, goal_marker, cell, snapshot.is_on_frontier(room))
    belief = Text()
    if status:
        text, style = STATUS_LABELS[status]
        belief = Text(
            text.center(cell.width), style + " reverse" * snapshot.has_status_changed(room)
        )
    elif label := select_relevant_label(labels, contents):
        belief = Text((label.text + _mark_change(label)).center(cell.width), _get_style(label))
    names = Text.assemble(goal_marker, _render_contents(contents, cell.width - 1))
    return [names, belief] if contents or cell is LARGE_CELL else [belief, names]


def _render_small_belief(marker: Text, label: BeliefLabel) -> Text:
    digits = _abbreviate_value(label).rjust(2)
    return Text.assemble(marker if len(digits) == 2 else "", (digits, _get_style(label)))


def _render_beliefs(
    labels: list[BeliefLabel], goal_marker: Text, cell: CellSize, is_frontier: bool
) -> list[Text]:
    """Return P, W and G with their percentages. Off the frontier, weak ones have no background."""

    def render_label(label: BeliefLabel) -> Text:
        value = label.text.rjust(5) if cell is LARGE_CELL else _abbreviate_value(label).rjust(2)
        text = label.layer[0].upper() + value + _mark_change(label)
        is_emphasized = is_frontier or label.strength >= STRONG_BELIEF_THRESHOLD
        plain_style = OBJECT_STYLES[label.layer].removeprefix("bold ")
        style = _get_style(label) if is_emphasized else plain_style
        # A span, so that the background does not extend over the cell's padding.
        return Text.assemble((text if cell is LARGE_CELL else text[:4], style))

    first, second, *rest = map(render_label, labels)
    if cell is LARGE_CELL:
        return [Text.assemble(first, " ", goal_marker), second, *rest]
    return [Text.assemble(first, second), Text.assemble(*rest or [" " * 4], " " * 3, goal_marker)]


def _mark_change(label: BeliefLabel) -> str:
    return CHANGE_MARKER if label.previous_text else " "


def _abbreviate_value(label: BeliefLabel) -> str:
    """Return at most three characters: a percentage's digits, or a certainty factor's tenths."""
    if label.text.endswith("%"):
        return label.text[:-1]
    return label.text.replace("0.", ".").replace("1.00", "1")[:3]


def _get_style(label: BeliefLabel) -> str:
    return get_heat_style(label.layer, label.strength) + " bold" * bool(label.previous_text)


def _render_letters(names: list[str]) -> Text:
    return Text.assemble(*((LETTERS[name], OBJECT_STYLES[name]) for name in names))


def _render_contents(contents: list[str], width: int) -> Text:
    if len(contents) == 1 and len(OBJECT_NAMES[contents[0]]) <= width:
        return Text(OBJECT_NAMES[contents[0]], OBJECT_STYLES[contents[0]])
    return _render_letters(contents)
