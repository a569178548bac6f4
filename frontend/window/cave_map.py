"""The map of the cave as the agent knows it: its viewport, the agent's paths, and a minimap.

Rooms too small for `room_tiles` are drawn as a bitmap with one pixel for each.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import groupby, pairwise
from math import ceil, floor
from typing import Any, NamedTuple

lazy import numpy as np
lazy from numpy.typing import NDArray

from ...worlds.wumpus import DEATHS, Beliefs, ProbabilityGrid, Room, Size
from ...worlds.wumpus.grid import OFFSETS, make_room_mask, to_room_array
from ..graphics.canvas import Box, Canvas, Point, interpolate_points
from ..graphics.theme import Theme, blend_colors, measure_text
from ..viewmodels import game_text
from ..viewmodels.game_state import DisplayOptions, GameSnapshot, Layer, list_status_masks
from ..viewmodels.key_bindings import Binding, bind_keys, get_direction
from .room_tiles import (
    compute_heat_color,
    count_particles_per_dot,
    draw_floor,
    draw_room_tile,
    draw_visited_overlay,
    get_status_color,
    select_layer,
)

# Tile sizes: the least that is legible, the usual one when following the agent, and the greatest.
MIN_LEGIBLE_TILE_SIZE, FOLLOW_TILE_SIZE, MAX_TILE_SIZE = 30, 60, 200
MIN_FOLLOWED_ROOM_COUNT = 5  # across the viewport
ZOOM_FACTOR = 1.2  # for each notch of the mouse wheel
WALL_FRACTION, MAX_WALL_WIDTH = 0.05, 6

AXIS_WIDTH, LEGEND_HEIGHT = 18, 24
AXIS_FONT_SIZE, LEGEND_FONT_SIZE = 16, 15
AXIS_STEPS, MIN_AXIS_LABEL_SPACING = (1, 2, 5, 10, 20, 50, 100, 200), 26
MIN_DETAILED_TILE_SIZE = 27  # a smaller room is a plain patch of color
MIN_GRID_LINE_TILE_SIZE = 7
MAX_WUMPUS_MOVES = 40  # the most recent ones are drawn
TURN_FRAME_COUNT = 6  # distinct angles in the animation of a turn

SHADE_COUNT = 64


class ViewTransform(NamedTuple):
    """Maps cave coordinates, with y upward and rooms at integers, to the canvas and back."""

    box: Box  # the viewport
    tile_size: float
    center: Point  # of the viewport, in cave coordinates

    def to_canvas(self, position: Point) -> Point:
        """Return the canvas point of the cave coordinates `position`."""
        (x, y), (center_x, center_y), scale = self.box.center, self.center, self.tile_size
        return x + (position[0] - center_x) * scale, y - (position[1] - center_y) * scale

    def to_cave(self, point: Point) -> Point:
        """Return the cave coordinates of the canvas `point`."""
        (x, y), (center_x, center_y), scale = self.box.center, self.center, self.tile_size
        return center_x + (point[0] - x) / scale, center_y - (point[1] - y) / scale

    def find_room(self, point: Point) -> Room:
        """Return the room under the canvas `point`. It may lie outside the cave."""
        x, y = self.to_cave(point)
        return Room(round(x), round(y))

    def get_tile(self, position: Point) -> Box:
        """Return the square at `position`, inset to leave a wall between adjacent rooms."""
        side = self.tile_size - min(self.tile_size * WALL_FRACTION, MAX_WALL_WIDTH)
        return Box.from_center(self.to_canvas(position), side)

    def get_visible_ranges(self, size: Size) -> tuple[range, range]:
        """Return the x and y coordinates of the visible rooms of a cave of `size`."""
        left, top = self.to_cave(self.box.get_point(0, 0))
        right, bottom = self.to_cave(self.box.get_point(1, 1))
        return _get_room_range(left, right, size.width), _get_room_range(bottom, top, size.height)


def _get_room_range(low: float, high: float, room_count: int) -> range:
    # 0.51 and 0.49 exclude a room that touches the viewport only through a rounding error.
    return range(max(floor(low + 0.51), 1), min(ceil(high + 0.49), room_count + 1))


class Camera:
    """Shows the whole cave if that is legible or `starts_whole`, and otherwise follows a target."""

    def __init__(self, starts_whole: bool = False) -> None:
        # Set by zooming. 0 fits the whole cave, and None selects the default.
        self._tile_size: float | None = 0 if starts_whole else None
        self._pan_center: Point | None = None
        self._centers: dict[int, Point] = {}  # by panel index
        self._last_transform: ViewTransform | None = None
        self._is_whole_cave_visible = True

    def compute_transform(
        self, box: Box, size: Size, target: Point, panel_index: int = 0, min_tile_size: float = 0
    ) -> ViewTransform:
        """Return the transform for this frame.

        Parameters
        ----------
        box
            The area available.
        size
            The cave's size.
        target
            The position to follow, unless the user has panned.
        panel_index
            Panels share the zoom and the pan, but each follows its own target.
        min_tile_size
            The limit of zooming out.
        """
        fit = min(box.width / size.width, box.height / size.height, MAX_TILE_SIZE)
        default = fit if fit >= MIN_LEGIBLE_TILE_SIZE else _compute_follow_tile_size(box)
        tile_size = max(fit, min_tile_size, default if self._tile_size is None else self._tile_size)
        width = min(box.width, tile_size * size.width)
        height = min(box.height, tile_size * size.height)
        radii = width / tile_size / 2, height / tile_size / 2  # in rooms
        center = self._pan_center or self._follow_target(target, radii, panel_index)
        x, y = (_clamp_value(center[i], 0.5 + radii[i], size[i] + 0.5 - radii[i]) for i in (0, 1))
        self._centers[panel_index], self._is_whole_cave_visible = (x, y), tile_size == fit
        self._pan_center = self._pan_center and (x, y)  # discards any drag past the cave's edge
        viewport = Box.from_center(box.center, width, height)
        self._last_transform = ViewTransform(viewport, tile_size, (x, y))
        return self._last_transform

    def _follow_target(self, target: Point, radii: Point, panel_index: int) -> Point:
        """Move only when `target` leaves a dead zone, so that the picture is mostly still."""
        center = self._centers.get(panel_index, target)
        margin = floor(min(radii) / 3)  # whole rooms, so that none is cut in half
        x, y = (_clamp_value(center[i], target[i] - margin, target[i] + margin) for i in (0, 1))
        return x, y

    def pan_view(self, transform: ViewTransform, displacement: Point) -> None:
        """Move the cave by the mouse's `displacement`."""
        (x, y), (dx, dy) = self._pan_center or transform.center, displacement
        self._pan_center = x - dx / transform.tile_size, y + dy / transform.tile_size

    def zoom_at(self, transform: ViewTransform, point: Point, notches: float) -> None:
        """Zoom by `notches` of the wheel, keeping the cave position under `point` fixed."""
        (x, y), (center_x, center_y) = transform.to_cave(point), transform.center
        tile_size = self._tile_size = min(transform.tile_size * ZOOM_FACTOR**notches, MAX_TILE_SIZE)
        ratio = transform.tile_size / tile_size
        self._pan_center = x + (center_x - x) * ratio, y + (center_y - y) * ratio

    def zoom_view(self, notches: float) -> None:
        """Zoom in by `notches` of the wheel, or out if it is negative."""
        if transform := self._last_transform:
            self._tile_size = min(transform.tile_size * ZOOM_FACTOR**notches, MAX_TILE_SIZE)

    def toggle_whole_cave(self) -> None:
        """Switch between fitting the whole cave and following the target."""
        self._tile_size = None if self._is_whole_cave_visible or self._pan_center else 0
        self._pan_center = None

    def reset_pan(self) -> None:
        self._pan_center = None


# These act on a scene that has a `camera`.
CAMERA_BINDINGS: list[Binding[Any]] = [
    bind_keys("z Z", "Z, Shift+Z", "zoom, as the wheel does; drag to pan",
              lambda scene, key: scene.camera.zoom_view(get_direction(key))),
    bind_keys("0", "0", "whole map, or follow the agent",
              lambda scene, _: scene.camera.toggle_whole_cave()),
]  # fmt: skip


def _compute_follow_tile_size(box: Box) -> float:
    """Return the tile size at which an odd number of rooms fills the shorter side of `box`."""
    side = min(box.width, box.height)
    return side / max(MIN_FOLLOWED_ROOM_COUNT, (int(side / FOLLOW_TILE_SIZE) - 1) | 1)


def _clamp_value(value: float, low: float, high: float) -> float:
    return max(low, min(value, high))


def subtract_axes(box: Box) -> Box:
    """Return `box` without the margins that hold the axis labels."""
    return box.split_left(AXIS_WIDTH)[1].split_bottom(AXIS_WIDTH)[1]


def interpolate_agent_position(snapshot: GameSnapshot, progress: float) -> Point:
    """Return where the agent is when the last action's animation is at `progress`, 0 to 1."""
    return interpolate_points(snapshot.previous_state.room, snapshot.state.room, progress)


def draw_cave_map(
    canvas: Canvas,
    transform: ViewTransform,
    snapshot: GameSnapshot,
    options: DisplayOptions,
    progress: float = 1,
) -> None:
    """Draw the visible rooms, the agent and its paths.

    Parameters
    ----------
    canvas, transform
        Where to draw.
    snapshot, options
        The step, and what to display of it.
    progress
        Of the last action's animation, from 0 to 1.
    """
    size, viewport = snapshot.cave.size, transform.box
    is_whole = viewport.width * viewport.height > size.area * transform.tile_size**2 - 1
    draw_axes(canvas, transform, size)
    with canvas.clip_to(viewport.inset(-4 if is_whole else 0)):
        tiles: dict[Room, Box] = {}
        if transform.tile_size >= MIN_DETAILED_TILE_SIZE:
            tiles = _locate_tiles(transform, size)
        else:
            _draw_revealable(canvas, _draw_overview, transform, snapshot, options=options)
        occupied_rooms = {snapshot.wumpus_room, snapshot.cave.gold, *snapshot.cave.pits}
        for room, tile in tiles.items():
            if room in occupied_rooms:
                _draw_revealable(canvas, draw_room_tile, tile, snapshot, room, options=options)
            else:
                draw_room_tile(canvas, tile, snapshot, room, options)
        _draw_trail(canvas, transform, snapshot)
        if not (options.quiz or options.hypothesis):
            _draw_route(canvas, transform, snapshot)
        _draw_revealable(canvas, _draw_overlays, transform, snapshot, tiles, options=options)
        _draw_shot(canvas, transform, snapshot, progress)
        _draw_agent(canvas, transform, snapshot, progress)


@lru_cache(maxsize=8)
def _locate_tiles(transform: ViewTransform, size: Size) -> dict[Room, Box]:
    columns, rows = transform.get_visible_ranges(size)
    return {Room(x, y): transform.get_tile((x, y)) for y in rows for x in columns}


def _draw_revealable(
    canvas: Canvas, draw: Callable[..., object], *arguments: object, options: DisplayOptions
) -> None:
    """Call `draw(canvas, *arguments, options)` as a section whose alternative shows the truth."""
    canvas.draw_section(
        lambda target: draw(target, *arguments, options),
        lambda target: draw(target, *arguments, options._replace(truth=True)),
    )


def _draw_overlays(
    canvas: Canvas,
    transform: ViewTransform,
    snapshot: GameSnapshot,
    tiles: Mapping[Room, Box],
    options: DisplayOptions,
) -> None:
    for room in filter(snapshot.is_visited, tiles):
        draw_visited_overlay(canvas, tiles[room], snapshot, room, options)
    if options.truth:
        _draw_wumpus_path(canvas, transform, snapshot)


def draw_selection(
    canvas: Canvas, transform: ViewTransform, room: Room, evidence: Sequence[Room], hazard: str
) -> None:
    """Outline `room`, and the `evidence` rooms in the color of `hazard`."""
    with canvas.clip_to(transform.box.inset(-4)):
        for observed_room in evidence:
            draw_floor(
                canvas, transform.get_tile(observed_room), canvas.theme.get_color(hazard), 2.5
            )
        draw_floor(canvas, transform.get_tile(room).inset(-3), canvas.theme.text, 4)


def draw_axes(canvas: Canvas, transform: ViewTransform, size: Size) -> None:
    """Label the columns and rows of a cave of `size` that `transform` makes visible."""
    viewport, color = transform.box, canvas.theme.secondary_text
    steps = (step for step in AXIS_STEPS if step * transform.tile_size >= MIN_AXIS_LABEL_SPACING)
    step = next(steps, AXIS_STEPS[-1])
    font_size = AXIS_FONT_SIZE if max(size) < 10 else 13
    columns, rows = transform.get_visible_ranges(size)
    labels: list[tuple[int, Point]] = []
    for x in columns:
        center_x = transform.to_canvas((x, 0))[0]
        if viewport.x + 4 <= center_x <= viewport.right - 4:
            labels.append((x, (center_x, viewport.bottom + AXIS_WIDTH / 2 + 1)))
    for y in rows:
        center_y = transform.to_canvas((0, y))[1]
        if viewport.y + 4 <= center_y <= viewport.bottom - 4:
            labels.append((y, (viewport.x - AXIS_WIDTH / 2 - 2, center_y)))
    for coordinate, center in labels:
        if coordinate % step == 0:
            box = Box.from_center(center, 32, 24)
            canvas.draw_text(str(coordinate), box, font_size, color, "center", bold=True)


def draw_legend(
    canvas: Canvas, box: Box, snapshot: GameSnapshot, options: DisplayOptions, tile_size: float
) -> None:
    """Explain the numbers and marks in the rooms, on as many lines as `box` has space for.

    `snapshot` and `options` are as for `draw_cave_map`, and `tile_size` is the side of a room.
    """
    if options.quiz:
        return
    theme, size = canvas.theme, LEGEND_FONT_SIZE
    lines = box.split_rows(max(int(box.height / (LEGEND_HEIGHT - 4)), 1))
    line = lines.pop()
    if options.hypothesis:
        canvas.draw_text("a hypothesis", line, size, theme.loss)
        return
    if caveat := game_text.get_caveat(snapshot):
        if (per_dot := count_particles_per_dot(snapshot)) > 1 and snapshot.is_wumpus_moving:
            caveat = caveat._replace(full=f"{caveat.brief}, {per_dot} to a dot")
        target, align = (lines.pop(), "left") if lines else (line, "right")
        text = caveat.full if measure_text(caveat.full, size) <= target.width else caveat.brief
        canvas.add_hit_region(target, tooltip=caveat.full)
        bounds = canvas.draw_text(text, target, size, theme.loss, align)
        line = line.split_right(bounds.width, 8)[1] if target is line else line
    layers = snapshot.list_layers(select_layer(options.layer, tile_size))
    entries = {layer.value: game_text.LAYER_NAMES[layer] for layer in layers}
    entries = entries if snapshot.thought.beliefs else {}
    if snapshot.wumpus_candidate_mask:
        entries = {"wumpus": "it may be here now"}
    if sum(measure_text(name, size) + 26 for name in entries.values()) > line.width + 8:
        return
    for icon, name in entries.items():
        icon_box, line = line.split_left(16, 3)
        canvas.draw_icon(icon, icon_box)
        line = line.split_left(canvas.draw_text(name, line, size, theme.secondary_text).width, 7)[1]
    line = lines.pop() if lines else line.split_left(8)[1]
    has_space = line.width > measure_text("just changed", size) + 24
    if snapshot.thought.beliefs and tile_size >= MIN_DETAILED_TILE_SIZE and has_space:
        swatch, line = line.split_left(16, 3)
        canvas.draw_rect(Box.from_center(swatch.center, 16, 12), theme.text, 3, 1.5)
        canvas.draw_text("just changed", line, size, theme.secondary_text)


def draw_minimap(
    canvas: Canvas,
    box: Box,
    transform: ViewTransform,
    snapshot: GameSnapshot,
    options: DisplayOptions,
) -> None:
    """Draw the whole cave at the top right of `box`, framing the viewport of `transform`.

    `snapshot` and `options` are as for `draw_cave_map`.
    """
    theme, (width, height) = canvas.theme, snapshot.cave.size
    tile_size = min(box.width / width, box.height / height)
    bounds = Box(box.right - tile_size * width, box.y, tile_size * width, tile_size * height)
    minimap = ViewTransform(bounds, tile_size, ((width + 1) / 2, (height + 1) / 2))
    canvas.draw_rect(bounds.inset(-3), theme.card, 4)
    canvas.draw_rect(bounds.inset(-3), theme.border, 4, 1)
    _draw_revealable(canvas, _draw_overview, minimap, snapshot, options=options)
    canvas.draw_circle(minimap.to_canvas(snapshot.state.room), 2.5, theme.accent)
    scale, viewport = tile_size / transform.tile_size, transform.box
    center = minimap.to_canvas(transform.center)
    frame = Box.from_center(center, viewport.width * scale, viewport.height * scale)
    canvas.draw_rect(frame.inset(-1), theme.text, 2, 1)


def _draw_overview(
    canvas: Canvas, transform: ViewTransform, snapshot: GameSnapshot, options: DisplayOptions
) -> None:
    size, tile_size = snapshot.cave.size, transform.tile_size
    columns, rows = transform.get_visible_ranges(size)
    row_slice = slice(size.height - rows[-1], size.height - rows[0] + 1)
    colors = render_overview(snapshot, options, canvas.theme)[
        row_slice, columns[0] - 1 : columns[-1]
    ]
    left, top = transform.to_canvas((columns[0] - 0.5, rows[-1] + 0.5))
    box = Box(left, top, tile_size * len(columns), tile_size * len(rows))
    canvas.draw_bitmap(box, len(columns), colors.tobytes())
    if tile_size >= MIN_GRID_LINE_TILE_SIZE:
        for index in range(1, len(columns)):
            line = Box(left + index * tile_size - 0.3, top, 0.6, box.height)
            canvas.draw_rect(line, canvas.theme.card)
        for index in range(1, len(rows)):
            line = Box(left, top + index * tile_size - 0.3, box.width, 0.6)
            canvas.draw_rect(line, canvas.theme.card)
    cave, icon_size = options.hypothesis, min(max(tile_size, 20), transform.box.width / 8)
    rooms = (cave.wumpus, cave.gold) if cave else (snapshot.wumpus_room, snapshot.cave.gold)
    for room in filter(size.contains_room, dict.fromkeys(rooms)):
        for name in snapshot.list_contents(room, options):
            if name != "pit":
                canvas.draw_icon(name, Box.from_center(transform.to_canvas(room), icon_size))


def _list_corners(path: Sequence[Room]) -> list[Room]:
    """Return `path` without the rooms that it passes straight through."""
    triples = zip(path, path[1:], path[2:], strict=False)
    corners = [b for a, b, c in triples if (a.x + c.x, a.y + c.y) != (2 * b.x, 2 * b.y)]
    return [path[0], *corners, path[-1]] if len(path) > 1 else []


def _draw_trail(canvas: Canvas, transform: ViewTransform, snapshot: GameSnapshot) -> None:
    path = snapshot.trail
    if snapshot.state.outcome in DEATHS and snapshot.state.room != snapshot.previous_state.room:
        path = path[:-1]
    color = blend_colors(canvas.theme.floor, canvas.theme.text, 0.3)
    stroke, size = max(0.035 * transform.tile_size, 1), snapshot.cave.size
    # One room beyond the viewport is kept, so that the trail runs out to its edge.
    xs, ys = (range(axis.start - 1, axis.stop + 1) for axis in transform.get_visible_ranges(size))
    for is_visible, rooms in groupby(path, lambda room: room.x in xs and room.y in ys):
        if is_visible:
            canvas.draw_line([*map(transform.to_canvas, _list_corners([*rooms]))], color, stroke)


def _draw_route(canvas: Canvas, transform: ViewTransform, snapshot: GameSnapshot) -> None:
    if not snapshot.thought.route:
        return
    route, color = [snapshot.state.room, *snapshot.thought.route], canvas.theme.accent
    tile_size, stroke = transform.tile_size, max(0.032 * transform.tile_size, 1.2)
    if tile_size < MIN_DETAILED_TILE_SIZE:
        corners = [transform.to_canvas(room) for room in _list_corners(route)]
        canvas.draw_line(corners, color, stroke + 0.5)
        return
    is_goal_unvisited = not snapshot.is_visited(route[-1])
    if is_goal_unvisited:
        draw_floor(canvas, transform.get_tile(route[-1]).inset(-2), color, 3)
    dx, dy = OFFSETS[snapshot.state.heading]
    if route[-1] == (route[0].x + dx, route[0].y + dy):  # the agent's icon already points there
        return
    *points, goal = map(transform.to_canvas, route)
    fractions = (0.2, 0.5) if is_goal_unvisited else (0.6, 0.95)  # clear of the goal's numbers
    tail, tip = (interpolate_points(points[-1], goal, fraction) for fraction in fractions)
    visible_area = transform.box.inset(-tile_size)
    for start, end in pairwise([*points, tail]):
        if visible_area.contains_point(start):
            canvas.draw_dotted_line([start, end], color, 0.8 * stroke, tile_size / 7 + 0.01)
    canvas.draw_arrow(tail, tip, color, stroke)


def _draw_wumpus_path(canvas: Canvas, transform: ViewTransform, snapshot: GameSnapshot) -> None:
    """Draw each move as an arrow across a wall, where it covers no number. Older ones fade."""
    theme, path = canvas.theme, snapshot.wumpus_trail[-MAX_WUMPUS_MOVES - 1 :]
    if transform.tile_size < MIN_DETAILED_TILE_SIZE:
        canvas.draw_line([*map(transform.to_canvas, _list_corners(path))], theme.wumpus, 1.5)
        return
    stroke = max(0.04 * transform.tile_size, 1.5)
    for index, (start, end) in enumerate(pairwise(path), 2):
        dx, dy = end.x - start.x, end.y - start.y
        # Shifted to the right of its direction, so that a return does not cover it.
        x, y = start.x + 0.5 * dx + 0.16 * dy, start.y + 0.5 * dy - 0.16 * dx
        tail, tip = (transform.to_canvas((x + t * dx, y + t * dy)) for t in (-0.12, 0.13))
        color = blend_colors(theme.room, theme.wumpus, 0.55 + 0.45 * index / len(path))
        canvas.draw_arrow(tail, tip, color, stroke)


def _draw_shot(
    canvas: Canvas, transform: ViewTransform, snapshot: GameSnapshot, progress: float
) -> None:
    """On the step after a shot, draw the arrow at each wall that it crossed."""
    state, size, wumpus = snapshot.state, snapshot.cave.size, snapshot.wumpus_room
    if state.has_arrow or not snapshot.previous_state.has_arrow:
        return
    (x, y), (dx, dy) = state.room, OFFSETS[state.heading]
    wall_count = (size.width - x + 1, size.height - y + 1, x, y)[state.heading]
    crossed_count = abs(wumpus.x - x) + abs(wumpus.y - y) if state.scream else wall_count
    for wall_index in range(ceil(crossed_count * progress)):
        distance = min(wall_index + 0.5, wall_count - 0.62)  # it stops short of the outer wall
        center = transform.to_canvas((x + dx * distance, y + dy * distance))
        box = Box.from_center(center, max(0.3 * transform.tile_size, 6))
        canvas.draw_icon("arrow", box, canvas.theme.text, state.heading)


def _draw_agent(
    canvas: Canvas, transform: ViewTransform, snapshot: GameSnapshot, progress: float
) -> None:
    state, tile_size = snapshot.state, transform.tile_size
    if state.outcome in DEATHS and progress == 1:
        tile = transform.get_tile(state.room)
        draw_floor(canvas, tile.inset(-1.5), canvas.theme.loss, 3)
        corner = Box.from_center(tile.get_point(0.83, 0.17), max(0.42 * tile_size, 20))
        canvas.draw_icon("dead agent", corner)
        return
    center = transform.to_canvas(interpolate_agent_position(snapshot, progress))
    box = Box.from_center(center, max(0.74 * tile_size, 24))
    left_turns = (state.heading - snapshot.previous_state.heading + 1) % 4 - 1
    remaining = ceil(TURN_FRAME_COUNT * (1 - progress)) / TURN_FRAME_COUNT
    canvas.draw_icon("heading", box, quarter_turns=state.heading - left_turns * remaining)
    canvas.draw_icon("agent", box)
    if state.has_gold:
        canvas.draw_icon("gold", Box.from_center(box.get_point(0.76, 0.78), 0.42 * box.width))


def render_overview(
    snapshot: GameSnapshot, options: DisplayOptions, theme: Theme
) -> NDArray[np.uint8]:
    """Return the color in `theme` of each room of `snapshot`, as `options` display it.

    The array is indexed [row, column, RGB], with the top row first.
    """
    size, layer = snapshot.cave.size, options.layer.summary
    shows_beliefs = not (options.quiz or options.hypothesis)
    colors = np.empty((size.height, size.width, 3), np.uint8)
    colors[:] = theme.room
    is_visited = to_room_array(snapshot.knowledge.visited_mask, size)
    if shows_beliefs and snapshot.list_layers(layer):
        strengths = _compute_strengths(snapshot, layer).clip(0, 1)
        colors = _build_shades(theme, layer).take(np.ceil(strengths * SHADE_COUNT).astype(int), 0)
        if snapshot.is_wumpus_moving:
            is_visited = is_visited & (strengths < 1 / SHADE_COUNT)
    elif shows_beliefs and snapshot.thought.proofs:
        for status, mask in reversed(list_status_masks(snapshot.thought)):
            colors[to_room_array(mask, size)] = get_status_color(theme, status)
    colors[is_visited] = blend_colors(theme.floor, theme.text, 0.2)
    if options.truth or options.hypothesis:
        colors[_build_pit_array((options.hypothesis or snapshot.cave).pits, size)] = theme.pit
    return colors[::-1]


@lru_cache(maxsize=4)
def _build_pit_array(pits: frozenset[Room], size: Size) -> NDArray[np.bool]:
    return to_room_array(make_room_mask(filter(size.contains_room, pits)), size)


@cache
def _build_shades(theme: Theme, layer: Layer) -> NDArray[np.uint8]:
    strengths = (index / SHADE_COUNT for index in range(SHADE_COUNT + 1))
    return np.array([compute_heat_color(theme, layer, value) for value in strengths], np.uint8)


def _compute_strengths(snapshot: GameSnapshot, layer: Layer) -> NDArray[np.float64]:
    size, beliefs = snapshot.cave.size, snapshot.thought.beliefs
    if beliefs is None:
        assert snapshot.thought.certainties
        pit, wumpus = (ProbabilityGrid(size, 0, values) for values in snapshot.thought.certainties)
        beliefs = Beliefs(pit, wumpus, ProbabilityGrid(size))
    if layer is not Layer.RISK:
        return _resize_grid(getattr(beliefs, layer), size)
    pit = _resize_grid(beliefs.pit, size)
    wumpus = _resize_grid(beliefs.wumpus_threat or beliefs.wumpus, size) * beliefs.wumpus_alive
    return pit + wumpus - pit * wumpus


def _resize_grid(grid: ProbabilityGrid, size: Size) -> NDArray[np.float64]:
    """Crop or pad `grid` to `size`. They can differ where the cave's size is hidden."""
    values, cropped = (
        np.zeros((size.height, size.width)),
        grid.to_array()[: size.height, : size.width],
    )
    values[: cropped.shape[0], : cropped.shape[1]] = cropped
    return values
