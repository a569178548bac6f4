"""Draws one room: its floor, its contents, and the agent's beliefs about it."""

from functools import lru_cache
from math import ceil

from ...worlds.wumpus import START, Room, bit
from ..graphics.canvas import Box, Canvas, Point
from ..graphics.theme import Color, Theme, blend_colors, measure_text
from ..viewmodels.game_state import (
    STRONG_BELIEF_THRESHOLD,
    BeliefLabel,
    DisplayOptions,
    GameSnapshot,
    Layer,
    RoomStatus,
    select_relevant_label,
)

MIN_THREE_NUMBER_TILE_SIZE, MIN_PREVIOUS_VALUE_TILE_SIZE = 52, 70
MIN_HEAT, HEAT_EXPONENT = 0.07, 0.85  # small probabilities matter most, so the scale is concave
STATUS_COLORS = {RoomStatus.SAFE: "accent", RoomStatus.PIT: "pit", RoomStatus.WUMPUS: "wumpus"}
ROWS_FRACTION = 0.92  # of a tile's side that its three rows of numbers cover
TILE_CACHE_SIZE = 1024
MAX_PARTICLE_DOTS = 200  # in the whole cave; with more particles, a dot stands for several
# Steps of the R2 and golden-ratio sequences, which spread any number of dots evenly.
R2_STEPS, GOLDEN_STEP = (0.7548777, 0.5698403), 0.618034
# For objects that share a room: the center and the side of each, as fractions of the room.
SHARED_LAYOUT = {"pit": (0.5, 0.68, 0.95), "gold": (0.76, 0.42, 0.55)}


def compute_heat_color(theme: Theme, layer: Layer, strength: float) -> Color:
    """Return the fill for a belief of `strength`, from 0 to 1, in `layer`."""
    fraction = MIN_HEAT + (1 - MIN_HEAT) * strength**HEAT_EXPONENT if strength else 0
    return blend_colors(theme.room, theme.get_color(layer), fraction)


def get_status_color(theme: Theme, status: RoomStatus) -> Color:
    """Return the fill in `theme` of a room with the entailed `status`."""
    name = STATUS_COLORS.get(status)
    return blend_colors(theme.room, theme.get_color(name), 0.3) if name else theme.room


def select_layer(layer: Layer, tile_size: float) -> Layer:
    """Return `layer`, or its one-number summary if `tile_size` is too small for three."""
    return layer.summary if tile_size < MIN_THREE_NUMBER_TILE_SIZE else layer


def count_particles_per_dot(snapshot: GameSnapshot) -> int:
    """Return how many particles of `snapshot` one dot stands for; 0 with no particle filter."""
    beliefs = snapshot.thought.beliefs
    return ceil((beliefs.particle_count or 0) / MAX_PARTICLE_DOTS) if beliefs else 0


def draw_floor(canvas: Canvas, box: Box, color: Color, stroke: float = 0) -> None:
    """Fill the tile `box`, or outline it if `stroke` is positive."""
    canvas.draw_rect(box, color, min(0.1 * box.width, 10), stroke)


def draw_contents(canvas: Canvas, box: Box, contents: list[str]) -> None:
    """Draw the icons of `contents` in order, so that gold or a wumpus is visible in a pit."""
    if len(contents) == 1:
        canvas.draw_icon(contents[0], box)
        return
    wumpus_layout = 0.3 if "gold" in contents else 0.5, 0.36, 0.68
    for name in contents:
        x_fraction, y_fraction, side_fraction = SHARED_LAYOUT.get(name, wumpus_layout)
        side = side_fraction * min(box.width, box.height)
        canvas.draw_icon(name, Box.from_center(box.get_point(x_fraction, y_fraction), side))


def draw_room_tile(
    canvas: Canvas, box: Box, snapshot: GameSnapshot, room: Room, options: DisplayOptions
) -> None:
    """Draw one room. For a visited room, follow with `draw_visited_overlay`.

    Parameters
    ----------
    canvas, box
        Where to draw.
    snapshot, room, options
        The step, the room, and what to display of it.
    """
    if snapshot.is_visited(room):
        _draw_visited_floor(canvas, box, snapshot, room)
        return
    theme, is_frontier = canvas.theme, snapshot.is_on_frontier(room)
    contents = snapshot.list_contents(room, options)
    if options.quiz or options.hypothesis:
        draw_floor(canvas, box, theme.room)
        draw_contents(canvas, box.inset(0.16 * box.width), contents)
        if options.quiz and is_frontier and not contents:
            canvas.draw_text("?", box, 0.36 * box.width, theme.tertiary_text, "center", bold=True)
    elif status := snapshot.get_status(room):
        if status is RoomStatus.UNKNOWN and not (is_frontier or contents):
            draw_floor(canvas, box, theme.room)
            canvas.draw_text("?", box, 0.26 * box.width, theme.tertiary_text, "center")
        else:
            _draw_status(canvas, box, status, contents, snapshot.has_status_changed(room))
        _draw_wumpus_candidate(canvas, box, snapshot, room)
    else:
        layer = select_layer(options.layer, box.width)
        labels = snapshot.list_belief_labels(room, layer)
        if layer is Layer.WUMPUS and count_particles_per_dot(snapshot) and labels:
            _draw_particle_tile(canvas, box, snapshot, room, labels[0], contents)
        elif len(labels) == 1:
            _draw_single_belief(canvas, box, labels[0], contents)
        else:
            is_safe = is_frontier and snapshot.is_safe(room)
            _draw_beliefs(canvas, box, tuple(labels), contents, is_frontier, is_safe)
            _draw_particles(canvas, box, snapshot, room, is_on_border=True)


def draw_visited_overlay(
    canvas: Canvas, box: Box, snapshot: GameSnapshot, room: Room, options: DisplayOptions
) -> None:
    """Draw the objects and any belief above the agent's trail. See `draw_room_tile`."""
    side, contents = box.width, snapshot.list_contents(room, options)
    if room == snapshot.state.room:
        for name in contents:
            corner = box.get_point(0.81 if name == "gold" else 0.19, 0.8)
            canvas.draw_icon(name, Box.from_center(corner, 0.34 * side))
        return
    label = None
    if not (options.quiz or options.hypothesis):
        label = snapshot.find_moving_wumpus_label(room, select_layer(options.layer, side))
        _draw_wumpus_candidate(canvas, box, snapshot, room)
    if label and side >= MIN_THREE_NUMBER_TILE_SIZE:
        _draw_particles(canvas, box, snapshot, room, is_on_border=options.layer is not Layer.WUMPUS)
        _draw_contents_over_belief(canvas, box, contents, label)
    elif label and not contents:
        _draw_single_belief(canvas, box.inset(2), label, [])
    else:
        draw_contents(canvas, Box.from_center(box.get_point(0.5, 0.58), 0.58 * side), contents)


def _draw_visited_floor(canvas: Canvas, box: Box, snapshot: GameSnapshot, room: Room) -> None:
    side = box.width
    draw_floor(canvas, box, canvas.theme.floor)
    icon_size = side * (0.26 if side >= MIN_THREE_NUMBER_TILE_SIZE else 0.34)
    for percept in snapshot.list_percepts(room):
        corner = box.get_point(0.19 if percept == "breeze" else 0.81, 0.19)
        canvas.draw_icon(percept, Box.from_center(corner, icon_size))
    if room == START:
        canvas.draw_icon("ladder", Box.from_center(box.get_point(0.16, 0.82), 0.22 * side))


def _draw_wumpus_candidate(canvas: Canvas, box: Box, snapshot: GameSnapshot, room: Room) -> None:
    """Mark `room` if a logical agent cannot exclude a moving wumpus from it."""
    if snapshot.wumpus_candidate_mask & bit(room):
        canvas.draw_icon("wumpus", Box.from_center(box.get_point(0.82, 0.18), 0.24 * box.width))


def _draw_status(
    canvas: Canvas, box: Box, status: RoomStatus, contents: list[str], has_changed: bool
) -> None:
    theme, side = canvas.theme, box.width
    draw_floor(canvas, box, get_status_color(theme, status))
    if has_changed:
        draw_floor(canvas, box, theme.text, 2)
    has_caption = side >= MIN_THREE_NUMBER_TILE_SIZE
    center = box.get_point(0.5, 0.4 if has_caption else 0.5)
    symbol_box = Box.from_center(center, side * (0.58 if contents else 0.36))
    if contents:
        draw_contents(canvas, symbol_box, contents)
    elif status is RoomStatus.UNKNOWN:
        canvas.draw_text("?", symbol_box, 0.36 * side, theme.text, "center", bold=True)
    else:
        icon = "check" if status is RoomStatus.SAFE else "risk"
        canvas.draw_icon(icon, symbol_box, theme.get_color(STATUS_COLORS[status]))
    if has_caption:
        caption_box = Box.from_center(box.get_point(0.5, 0.81), side - 2, 20)
        canvas.draw_text(status, caption_box, min(max(0.21 * side, 12), 22), align="center")


def _draw_beliefs(
    canvas: Canvas,
    box: Box,
    labels: tuple[BeliefLabel, ...],
    contents: list[str],
    is_frontier: bool,
    is_safe: bool,
) -> None:
    fill, outline = _choose_tile_colors(canvas.theme, labels, is_safe)
    draw_floor(canvas, box, fill)
    if is_frontier:
        draw_floor(canvas, box, outline, 1.5)
    if contents:
        _draw_contents_over_belief(
            canvas, box, contents, select_relevant_label([*labels], contents)
        )
    else:
        canvas.draw_sprite(box, _render_belief_rows(canvas.theme, box.width, labels, is_frontier))


@lru_cache(maxsize=TILE_CACHE_SIZE)
def _render_belief_rows(
    theme: Theme, side: float, labels: tuple[BeliefLabel, ...], is_frontier: bool
) -> Canvas:
    """Lay out a tile's rows once, since most tiles of a frame, and of a game, are alike."""
    picture = Canvas.create_picture(side, theme)
    for label, row in zip(labels, _split_rows(Box(0, 0, side, side), len(labels)), strict=True):
        is_relevant = is_frontier and (label.strength or label.previous_text)
        is_emphasized = is_relevant or label.strength >= STRONG_BELIEF_THRESHOLD
        (_draw_filled_row if is_emphasized else _draw_plain_row)(picture, row, label)
    return picture


def _draw_contents_over_belief(
    canvas: Canvas, box: Box, contents: list[str], label: BeliefLabel | None
) -> None:
    if label is None or box.width < MIN_THREE_NUMBER_TILE_SIZE:
        draw_contents(canvas, box.inset(0.14 * box.width), contents)
    else:
        draw_contents(canvas, Box.from_center(box.get_point(0.5, 0.34), 0.58 * box.width), contents)
        _draw_filled_row(canvas, _split_rows(box, 3)[-1], label)


@lru_cache(maxsize=TILE_CACHE_SIZE)
def _choose_tile_colors(
    theme: Theme, labels: tuple[BeliefLabel, ...], is_safe: bool
) -> tuple[Color, Color]:
    """Return a fill and an outline, tinted by the strongest belief or else by safety."""
    candidates = [label for label in labels if label.layer is Layer.GOLD or not is_safe]
    strongest = max(candidates, key=lambda label: label.strength, default=None)
    if strongest and strongest.strength >= STRONG_BELIEF_THRESHOLD:
        tint, fraction = theme.get_color(strongest.layer), 0.24 * strongest.strength
    elif is_safe:
        tint, fraction = theme.accent, 0.14
    else:
        return theme.room, theme.border
    return blend_colors(theme.room, tint, fraction), blend_colors(theme.room, tint, 0.3 + fraction)


def _split_rows(box: Box, count: int) -> list[Box]:
    """Return `count` rows, centered in the tile `box`, each a third of its usable height."""
    side, gap = ROWS_FRACTION * box.width, 0.025 * box.width
    height = count * (side + gap) / 3 - gap
    return Box.from_center(box.center, side, height).split_rows(count, gap) if count else []


def _split_icon(row: Box) -> tuple[Box, Box]:
    return row.split_left(0.8 * row.height, 0.08 * row.height)


def _draw_filled_row(canvas: Canvas, row: Box, label: BeliefLabel) -> None:
    theme, (icon_box, box) = canvas.theme, _split_icon(row)
    canvas.draw_icon(label.layer if label.strength else f"faded {label.layer}", icon_box)
    fill, radius = compute_heat_color(theme, label.layer, label.strength), 0.22 * row.height
    canvas.draw_rect(box, fill, radius)
    size = min(max(0.88 * row.height, 12), 30)
    _draw_number(canvas, box, label.text, size, theme.choose_text_color(fill), bold=True)
    if label.previous_text:  # an outline, since an arrow would read as "up by 12%"
        canvas.draw_rect(box, theme.text, radius, 1.5)
        canvas.add_hit_region(box, tooltip=f"was {label.previous_text}")


def _draw_plain_row(canvas: Canvas, row: Box, label: BeliefLabel) -> None:
    """Draw a belief with no fill, so that the frontier's stand out."""
    icon_box, box = _split_icon(row)
    canvas.draw_icon(f"faded {label.layer}", icon_box.inset(0.06 * icon_box.width))
    size = min(max(0.78 * row.height, 12), 26)
    _draw_number(canvas, box, label.text, size, canvas.theme.secondary_text)


def _draw_single_belief(canvas: Canvas, box: Box, label: BeliefLabel, contents: list[str]) -> None:
    theme, side = canvas.theme, box.width
    fill = compute_heat_color(theme, label.layer, label.strength)
    draw_floor(canvas, box, theme.room if contents else fill)
    if label.previous_text:
        draw_floor(canvas, box, theme.text, 2)
    if contents:
        _draw_contents_over_belief(canvas, box, contents, label)
        return
    color = theme.choose_text_color(fill) if label.strength else theme.secondary_text
    is_bold = bool(label.previous_text) or label.strength >= STRONG_BELIEF_THRESHOLD
    _draw_number(canvas, box.inset(1), label.text, max(0.36 * side, 11), color, is_bold)
    if label.previous_text and side >= MIN_PREVIOUS_VALUE_TILE_SIZE:
        caption_box = Box.from_center(box.get_point(0.5, 0.83), side - 6, 16)
        _draw_number(canvas, caption_box, f"was {label.previous_text}", min(0.2 * side, 20), color)


def _draw_number(
    canvas: Canvas, box: Box, text: str, max_size: float, color: Color, bold: bool = False
) -> None:
    size = min(max_size, (box.width - 3) / measure_text(text, 1, bold))
    canvas.draw_text(text, box, size, color, "center", bold)


def _draw_particle_tile(
    canvas: Canvas,
    box: Box,
    snapshot: GameSnapshot,
    room: Room,
    label: BeliefLabel,
    contents: list[str],
) -> None:
    if box.width < MIN_THREE_NUMBER_TILE_SIZE:
        _draw_single_belief(canvas, box, label, contents)
        _draw_particles(canvas, box, snapshot, room, is_on_border=True)
    else:
        draw_floor(canvas, box, canvas.theme.room)
        _draw_particles(canvas, box, snapshot, room, is_on_border=False)
        _draw_contents_over_belief(canvas, box, contents, label)


def _draw_particles(
    canvas: Canvas, box: Box, snapshot: GameSnapshot, room: Room, is_on_border: bool
) -> None:
    """Draw the particles in `room`: above its number, or on its border if numbers fill it."""
    particle_count = snapshot.count_particles(room)
    if not particle_count:
        return
    dot_count = ceil(particle_count / count_particles_per_dot(snapshot))
    radius = box.width * (0.045 if dot_count <= 20 and not is_on_border else 0.028)
    area = box.inset(0.1 * box.width).split_top(0.48 * box.width)[0]
    for index in range(dot_count):
        if is_on_border:
            center = _locate_on_border(box, index * GOLDEN_STEP % 1)
        else:
            center = area.get_point(*((0.5 + index * step) % 1 for step in R2_STEPS))
        canvas.draw_circle(center, radius, canvas.theme.wumpus)


def _locate_on_border(box: Box, fraction: float) -> Point:
    side_index, offset = divmod(4 * fraction, 1)
    offset = 0.1 + 0.8 * offset  # avoids the rounded corners
    return box.get_point(*[(offset, 0), (1, offset), (offset, 1), (0, offset)][int(side_index)])
