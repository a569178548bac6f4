"""An immediate-mode display list: geometry, shapes, hit regions, and the `Scene` that draws them.

A scene redraws everything on a new `Canvas` for each frame. Shapes are immutable values, so a
renderer can compare two frames and repaint only the difference.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from copy import copy
from itertools import pairwise
from math import atan2, ceil, cos, dist, sin
from typing import Literal, NamedTuple

from .theme import (
    DARK,
    Color,
    Theme,
    build_icon_svg,
    get_opposite_theme,
    measure_text,
    truncate_to_width,
    wrap_text,
)

type Point = tuple[float, float]
type Align = Literal["left", "center", "right"]

ALIGNMENT_FRACTIONS = {"left": 0.0, "center": 0.5, "right": 1.0}
BASELINE_FRACTION = 0.83  # of a label's height; it centers digits vertically
LINE_SPACING = 1.3
MIN_PARAGRAPH_FONT_SIZE = 13
OVERLAY_OPACITY = 0.82
ARROWHEAD_HALF_ANGLE = 0.45  # radians


class Box(NamedTuple):
    """An axis-aligned rectangle. Each `split_SIDE` returns the strip cut off, then the rest.

    >>> title, body = Box(0, 0, 100, 50).split_top(10, gap=5)
    >>> body.split_columns(2)[1]
    Box(x=50.0, y=15, width=50.0, height=35)
    """

    x: float
    y: float
    width: float
    height: float

    @staticmethod
    def from_center(center: Point, width: float, height: float | None = None) -> Box:
        """Return the box centered on `center`: a square if `height` is None."""
        height = width if height is None else height
        return Box(center[0] - width / 2, center[1] - height / 2, width, height)

    @staticmethod
    def from_points(points: Sequence[Point]) -> Box:
        """Return the bounding box of `points`."""
        xs, ys = zip(*points, strict=True)
        return Box(min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))

    @property
    def right(self) -> float:
        return self.x + self.width

    @property
    def bottom(self) -> float:
        return self.y + self.height

    @property
    def center(self) -> Point:
        x, y, width, height = self
        return x + width / 2, y + height / 2

    def get_point(self, x_fraction: float, y_fraction: float) -> Point:
        """Return the point at `x_fraction` of the width and `y_fraction` of the height."""
        return self.x + x_fraction * self.width, self.y + y_fraction * self.height

    def contains_point(self, point: Point) -> bool:
        return self.x <= point[0] < self.right and self.y <= point[1] < self.bottom

    def inset(self, horizontal: float, vertical: float | None = None) -> Box:
        """Move the edges in by `horizontal` and `vertical` (by default equal); out if negative."""
        dx, dy = horizontal, horizontal if vertical is None else vertical
        return Box(self.x + dx, self.y + dy, self.width - 2 * dx, self.height - 2 * dy)

    def translate(self, dx: float, dy: float) -> Box:
        return Box(self.x + dx, self.y + dy, self.width, self.height)

    def intersect_box(self, other: Box) -> Box:
        """Return the overlap with `other`, which may have no area."""
        x, y = max(self.x, other.x), max(self.y, other.y)
        right, bottom = min(self.right, other.right), min(self.bottom, other.bottom)
        return Box(x, y, max(right - x, 0), max(bottom - y, 0))

    def has_overlap(self, other: Box) -> bool:
        """Return whether the intersection with `other` has a positive area."""
        intersection = self.intersect_box(other)
        return intersection.width > 0 and intersection.height > 0

    def split_top(self, height: float, gap: float = 0) -> tuple[Box, Box]:
        x, y, width, total = self
        return Box(x, y, width, height), Box(x, y + height + gap, width, total - height - gap)

    def split_bottom(self, height: float, gap: float = 0) -> tuple[Box, Box]:
        rest, strip = self.split_top(self.height - height - gap, gap)
        return strip, rest

    def split_left(self, width: float, gap: float = 0) -> tuple[Box, Box]:
        x, y, total, height = self
        return Box(x, y, width, height), Box(x + width + gap, y, total - width - gap, height)

    def split_right(self, width: float, gap: float = 0) -> tuple[Box, Box]:
        rest, strip = self.split_left(self.width - width - gap, gap)
        return strip, rest

    def split_columns(self, count: int, gap: float = 0) -> list[Box]:
        pitch = (self.width + gap) / count
        return [Box(self.x + i * pitch, self.y, pitch - gap, self.height) for i in range(count)]

    def split_rows(self, count: int, gap: float = 0) -> list[Box]:
        pitch = (self.height + gap) / count
        return [Box(self.x, self.y + i * pitch, self.width, pitch - gap) for i in range(count)]


MIN_CANVAS_BOX = Box(0, 0, 1280, 720)


class Rect(NamedTuple):
    box: Box
    color: Color
    radius: float
    stroke: float  # the width of the outline, or 0 to fill


class Label(NamedTuple):
    box: Box  # as wide as the text, and as high as the font size
    text: str
    color: Color
    bold: bool


class Line(NamedTuple):
    box: Box
    points: tuple[Point, ...]
    color: Color
    stroke: float  # 0 fills the polygon


class Icon(NamedTuple):
    box: Box
    svg: str  # elements in a square of side 100


class Bitmap(NamedTuple):
    box: Box
    column_count: int
    rgb: bytes  # row-major, from the top


class Overlay(NamedTuple):
    """A translucent rectangle that dims the shapes under it."""

    box: Box
    color: Color
    opacity: float


class Sprite(NamedTuple):
    """A `picture` placed in `box`. A renderer converts each picture once, wherever it appears."""

    box: Box
    picture: Canvas  # with no background, at the size of `box`


type Shape = Rect | Label | Line | Icon | Bitmap | Overlay | Sprite
type Drawer = Callable[[Canvas], object]
type ClippedShape = tuple[Shape, Box]  # a shape and its clip rectangle


class HitRegion(NamedTuple):
    """A rectangle that receives mouse events."""

    box: Box
    name: str = ""
    on_click: Callable[[Point], object] | None = None
    on_drag: Callable[[Point, Point], object] | None = None  # position, displacement
    on_wheel: Callable[[Point, float], object] | None = None  # position, notches
    tooltip: str = ""


class Canvas:
    """Collects the shapes and hit regions of one frame.

    Parameters
    ----------
    pixel_size
        Width and height of the output.
    theme
        The palette.
    pointer
        The mouse position in canvas units, if there is a mouse.
    scale
        Pixels for each canvas unit. By default, the largest at which `box` covers 1280x720.
    """

    def __init__(
        self,
        pixel_size: tuple[int, int],
        theme: Theme,
        pointer: Point | None = None,
        scale: float | None = None,
    ) -> None:
        width, height = pixel_size
        self.pixel_size, self.theme, self.pointer = pixel_size, theme, pointer
        self.scale = scale or min(width / MIN_CANVAS_BOX.width, height / MIN_CANVAS_BOX.height)
        self.box = Box(0, 0, width / self.scale, height / self.scale)
        self.shapes: list[ClippedShape] = []
        self.hit_regions: list[HitRegion] = []
        self._clip = self.box
        self._sections: list[tuple[int, int, Box, Drawer]] = []  # a range of shapes, and its clip
        self.draw_rect(self.box, theme.background)

    @staticmethod
    def create_picture(side: float, theme: Theme) -> Canvas:
        """Return a transparent square canvas of that `side`, to fill and pass to `draw_sprite`."""
        picture = Canvas((ceil(side), ceil(side)), theme, scale=1)
        picture.shapes.clear()
        return picture

    def _add_shape(self, shape: Shape) -> None:
        self.shapes.append((shape, self._clip))

    @contextmanager
    def clip_to(self, box: Box) -> Generator[None]:
        """Clip the shapes and hit regions that are added in this context to `box`."""
        outer_clip, self._clip = self._clip, self._clip.intersect_box(box)
        yield
        self._clip = outer_clip

    def draw_rect(self, box: Box, color: Color, radius: float = 0, stroke: float = 0) -> None:
        """Fill `box` with corners of that `radius`, or outline it if `stroke` is positive."""
        if box.width > 0 and box.height > 0:
            self._add_shape(Rect(box, color, min(radius, box.width / 2, box.height / 2), stroke))

    def draw_circle(self, center: Point, radius: float, color: Color, stroke: float = 0) -> None:
        """Fill the disc of `radius` at `center`, or outline it if `stroke` is positive."""
        self.draw_rect(Box.from_center(center, 2 * radius), color, radius, stroke)

    def draw_line(self, points: Sequence[Point], color: Color, stroke: float = 1.5) -> None:
        """Draw the polyline through `points`, `stroke` units wide."""
        if len(points) > 1:
            box = Box.from_points(points).inset(-stroke / 2)
            self._add_shape(Line(box, tuple(points), color, stroke))

    def draw_polygon(self, points: Sequence[Point], color: Color) -> None:
        """Fill the polygon whose corners are `points`."""
        self.draw_line(points, color, 0)

    def draw_dotted_line(
        self, points: Sequence[Point], color: Color, radius: float, spacing: float
    ) -> None:
        """Draw dots of that `radius` at every `spacing` units along the polyline `points`."""
        offset = 0.0  # from the start of the segment to its first dot
        for start, end in pairwise(points):
            length = dist(start, end)
            while offset < length:
                self.draw_circle(interpolate_points(start, end, offset / length), radius, color)
                offset += spacing
            offset -= length

    def draw_arrow(self, start: Point, tip: Point, color: Color, stroke: float = 1.5) -> None:
        """Draw a line from `start`, `stroke` units wide, with an arrowhead at `tip`."""
        angle, head_length = atan2(tip[1] - start[1], tip[0] - start[0]), 4 + 2.6 * stroke

        def get_point_behind(turn: float, length: float) -> Point:
            return tip[0] - length * cos(angle + turn), tip[1] - length * sin(angle + turn)

        self.draw_line([start, get_point_behind(0, 0.8 * head_length)], color, stroke)
        corners = [get_point_behind(side * ARROWHEAD_HALF_ANGLE, head_length) for side in (1, -1)]
        self.draw_polygon([tip, *corners], color)

    def draw_icon(
        self, name: str, box: Box, color: Color | None = None, quarter_turns: float = 0
    ) -> None:
        """Draw the icon `name` in the largest square inside `box`. See `build_icon_svg`."""
        square = Box.from_center(box.center, min(box.width, box.height))
        self._add_shape(Icon(square, build_icon_svg(name, self.theme, color, quarter_turns)))

    def draw_bitmap(self, box: Box, column_count: int, rgb: bytes) -> None:
        """Stretch the row-major pixels `rgb`, `column_count` to a row, over `box`."""
        self._add_shape(Bitmap(box, column_count, rgb))

    def draw_sprite(self, box: Box, picture: Canvas) -> None:
        """Draw `picture`, from `create_picture`, at the top left of `box`, with its tooltips."""
        self._add_shape(Sprite(box, picture))
        for region in picture.hit_regions:
            self.add_hit_region(region.box.translate(box.x, box.y), tooltip=region.tooltip)

    def draw_section(self, draw: Drawer, draw_alternative: Drawer) -> None:
        """Call `draw` on this canvas. In `render_alternative`, `draw_alternative` replaces it."""
        start = len(self.shapes)
        draw(self)
        self._sections.append((start, len(self.shapes), self._clip, draw_alternative))

    def render_alternative(self) -> Canvas:
        """Return a copy with the alternative of each section. It reuses every other shape."""
        canvas, previous_end = copy(self), 0
        canvas.shapes, canvas.hit_regions, canvas._sections = [], [], []
        for start, end, clip, draw_alternative in self._sections:
            canvas.shapes += self.shapes[previous_end:start]
            canvas._clip = clip
            draw_alternative(canvas)
            previous_end = end
        canvas.shapes += self.shapes[previous_end:]
        return canvas

    def draw_text(
        self,
        text: str,
        box: Box,
        size: float = 16,
        color: Color | None = None,
        align: Align = "left",
        bold: bool = False,
    ) -> Box:
        """Draw one line of text, and return its bounds.

        Parameters
        ----------
        text, box
            The text is centered vertically in the box, and cut to its width.
        size, color, bold
            The font size, the color (by default the theme's) and the weight.
        align
            The horizontal position in the box.
        """
        text = truncate_to_width(text, size, box.width, bold)
        width = measure_text(text, size, bold)
        x = box.x + ALIGNMENT_FRACTIONS[align] * (box.width - width)
        bounds = Box(x, box.y + (box.height - size) / 2, width, size)
        if text.strip():
            self._add_shape(Label(bounds, text, color or self.theme.text, bold))
        return bounds

    def draw_paragraph(
        self,
        text: str,
        box: Box,
        size: float = 16,
        color: Color | None = None,
        bold: bool = False,
    ) -> Box:
        """Draw wrapped text, up to 25% smaller than `size` to fit. Return the rest of `box`."""
        min_size = max(0.75 * size, min(size, MIN_PARAGRAPH_FONT_SIZE))
        lines = wrap_text(text, size, box.width, bold)
        while size > min_size and len(lines) * size * LINE_SPACING > box.height:
            size -= 1
            lines = wrap_text(text, size, box.width, bold)
        max_lines = max(int(box.height / (size * LINE_SPACING) + 0.01), 0)
        if len(lines) > max_lines > 0:  # the last line takes the overflow, so it gets an ellipsis
            lines = (*lines[: max_lines - 1], " ".join(lines[max_lines - 1 :]))
        for line in lines[:max_lines]:
            row, box = box.split_top(size * LINE_SPACING)
            self.draw_text(line, row, size, color, bold=bold)
        return box

    def add_hit_region(
        self,
        box: Box,
        name: str = "",
        on_click: Callable[[Point], object] | None = None,
        on_drag: Callable[[Point, Point], object] | None = None,
        on_wheel: Callable[[Point, float], object] | None = None,
        tooltip: str = "",
    ) -> bool:
        """Add a `HitRegion` above all earlier ones. Return whether the pointer is inside it."""
        box = box.intersect_box(self._clip)
        self.hit_regions.append(HitRegion(box, name, on_click, on_drag, on_wheel, tooltip))
        return self.pointer is not None and box.contains_point(self.pointer)

    def draw_overlay(self, on_click: Callable[[], object]) -> None:
        """Dim everything drawn so far, and replace its hit regions with `on_click`."""
        self._add_shape(Overlay(self.box, self.theme.background, OVERLAY_OPACITY))
        self.hit_regions.clear()
        self.add_hit_region(self.box, on_click=lambda _: on_click())

    def find_hit_regions(self, point: Point) -> list[HitRegion]:
        """Return the hit regions that contain `point`, topmost first."""
        return [region for region in reversed(self.hit_regions) if region.box.contains_point(point)]


def interpolate_points(start: Point, end: Point, fraction: float) -> Point:
    """Return the point at `fraction` of the way from `start` to `end`."""
    return start[0] + (end[0] - start[0]) * fraction, start[1] + (end[1] - start[1]) * fraction


class Scene(ABC):
    """The content of a window, which an export can also draw."""

    title = "wumpuslab"
    theme: Theme = DARK
    closed = False

    @abstractmethod
    def draw(self, canvas: Canvas) -> None:
        """Draw the whole scene. Called only after input, or if `advance_time` returned True."""

    @abstractmethod
    def handle_key(self, key: str) -> None:
        """Handle `key`: a character, or a name such as `space`, `left` or `shift+left`."""

    def toggle_theme(self) -> None:
        self.theme = get_opposite_theme(self.theme)

    def advance_time(self, seconds: float) -> bool:
        """Advance animations by `seconds`. Return whether the picture may have changed."""
        return False

    def render_canvas(self, pixel_size: tuple[int, int] = (1280, 720)) -> Canvas:
        """Return the scene as it would look in a window of `pixel_size`."""
        canvas = Canvas(pixel_size, self.theme)
        self.draw(canvas)
        return canvas
