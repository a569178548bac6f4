"""Renders a canvas to a pygame surface, with antialiasing and dirty-rectangle updates."""

from functools import lru_cache
from io import BytesIO
from itertools import groupby, pairwise
from math import ceil
from operator import itemgetter

import pygame
from pygame import Surface

from .canvas import (
    BASELINE_FRACTION,
    Bitmap,
    Box,
    Canvas,
    ClippedShape,
    Icon,
    Label,
    Line,
    Overlay,
    Rect,
    Shape,
    Sprite,
)
from .svg_renderer import format_line_element
from .theme import Color, format_color, load_font, split_font_runs

MIN_GLYPH_RENDER_SIZE = 48  # pixels; text is rendered at a multiple of this, then scaled down
DESCENT_FRACTION = 0.3  # of the font size
MAX_CACHED_RECT_PIXELS = 6000  # blending a larger image is slower than filling its parts
MAX_DIRTY_RECTS = 100  # beyond this, repainting their union is faster
DIRTY_RECT_MERGE_DISTANCE = 24  # pixels
# SVG costs a segment's bounding box, so a longer one uses pygame's coarser antialiasing.
MAX_SVG_SEGMENT_PIXELS = 100_000


class IncrementalRenderer:
    """Paints each canvas over the previous one, redrawing only where their shapes differ."""

    def __init__(self) -> None:
        self._painted: dict[ClippedShape, pygame.Rect] = {}  # with the pixels that each can touch
        self._pixel_size = (0, 0)

    def clear_cache(self) -> None:
        """Make the next call repaint the whole surface."""
        self._painted = {}

    def paint_canvas(self, canvas: Canvas, surface: Surface) -> list[pygame.Rect]:
        """Update `surface` to show `canvas`. Return the disjoint rectangles that were repainted."""
        previous = self._painted if canvas.pixel_size == self._pixel_size else {}
        scale, bounds, changed_bounds = canvas.scale, list[pygame.Rect](), list[pygame.Rect]()
        for clipped_shape in canvas.shapes:
            if (rect := previous.pop(clipped_shape, None)) is None:
                changed_bounds.append(rect := _compute_bounds(*clipped_shape, scale))
            bounds.append(rect)
        self._painted = dict(zip(canvas.shapes, bounds, strict=True))
        self._pixel_size = canvas.pixel_size
        dirty_rects = _merge_rects([*changed_bounds, *previous.values()])
        for dirty_rect in dirty_rects:
            for index in dirty_rect.collidelistall(bounds):
                surface.set_clip(dirty_rect.clip(bounds[index]))
                _draw_shape(surface, canvas.shapes[index][0], scale)
        surface.set_clip(None)
        return dirty_rects


def render_surface(canvas: Canvas) -> Surface:
    """Return `canvas` painted on a new surface."""
    return _paint_shapes(Surface(canvas.pixel_size, depth=32), canvas, canvas.scale)


def _paint_shapes(surface: Surface, canvas: Canvas, scale: float) -> Surface:
    for clip, clipped_shapes in groupby(canvas.shapes, key=itemgetter(1)):
        surface.set_clip(_round_to_pixels(clip, scale))
        for shape, _ in clipped_shapes:
            _draw_shape(surface, shape, scale)
    surface.set_clip(None)
    return surface


@lru_cache(maxsize=256)
def _render_picture(picture: Canvas, scale: float) -> Surface:
    size = ceil(picture.box.width * scale), ceil(picture.box.height * scale)
    return _paint_shapes(Surface(size, pygame.SRCALPHA), picture, scale)


def _round_to_pixels(box: Box, scale: float) -> pygame.Rect:
    left, top, width, height = box
    x, y = round(left * scale), round(top * scale)
    right, bottom = round((left + width) * scale), round((top + height) * scale)
    return pygame.Rect(x, y, right - x or 1, bottom - y or 1)


def _compute_bounds(shape: Shape, clip: Box, scale: float) -> pygame.Rect:
    """Return the pixels that a shape can touch. Glyphs extend above and below a label's box."""
    overhang = 4 + (ceil(shape.box.height * scale) if isinstance(shape, Label) else 0)
    bounds = _round_to_pixels(shape.box, scale).inflate(4, overhang)
    return bounds.clip(_round_to_pixels(clip, scale))


def _merge_rects(rects: list[pygame.Rect]) -> list[pygame.Rect]:
    merged: list[pygame.Rect] = []
    distance = DIRTY_RECT_MERGE_DISTANCE
    for rect in filter(None, rects):
        while indices := rect.inflate(distance, distance).collidelistall(merged):
            rect = rect.unionall([merged.pop(index) for index in reversed(indices)])
        merged.append(rect)
    return merged if len(merged) <= MAX_DIRTY_RECTS else [merged[0].unionall(merged)]


def _draw_shape(surface: Surface, shape: Shape, scale: float) -> None:
    rect = _round_to_pixels(shape.box, scale)
    match shape:
        case Rect(_, color, radius, stroke):
            stroke_pixels = ceil(stroke * scale - 0.25)
            _draw_rounded_rect(surface, rect, color, round(radius * scale), stroke_pixels)
        case Label(box, text, color, bold):
            image, ascent = _render_text(text, box.width * scale, box.height * scale, color, bold)
            baseline = round((box.y + BASELINE_FRACTION * box.height) * scale)
            surface.blit(image, (rect.x, baseline - ascent))
        case Sprite(_, picture):
            surface.blit(_render_picture(picture, scale), rect)
        case Line():
            _draw_line(surface, shape, scale)
        case Icon(box, svg):
            surface.blit(render_icon(svg, max(round(box.width * scale), 1)), rect)
        case Bitmap(_, column_count, rgb):
            surface.blit(_scale_bitmap(rgb, column_count, rect.size), rect)
        case Overlay(_, color, opacity):
            overlay = Surface(surface.get_clip().size, depth=32)
            overlay.fill(color)
            overlay.set_alpha(round(255 * opacity))
            surface.blit(overlay, surface.get_clip())


def _draw_rounded_rect(
    surface: Surface, rect: pygame.Rect, color: Color, radius: int, stroke: int
) -> None:
    if not (radius or stroke):
        surface.fill(color, rect.clip(surface.get_clip()))
    elif rect.width * rect.height <= MAX_CACHED_RECT_PIXELS:
        surface.blit(_render_rounded_rect(rect.size, color, radius, stroke), rect)
    else:
        _assemble_rounded_rect(surface, rect, color, radius, stroke)


@lru_cache(maxsize=512)
def _render_rounded_rect(size: tuple[int, int], color: Color, radius: int, stroke: int) -> Surface:
    image = Surface(size, pygame.SRCALPHA)
    _assemble_rounded_rect(image, image.get_rect(), color, radius, stroke)
    return image


def _assemble_rounded_rect(
    surface: Surface, rect: pygame.Rect, color: Color, radius: int, stroke: int
) -> None:
    """Draw the four quarters of an antialiased disc or ring, joined by plain rectangles."""
    x, y, width, height = rect
    radius = min(radius, width // 2, height // 2)
    inner_width, inner_height = width - 2 * radius, height - 2 * radius
    thickness = stroke or radius
    parts = [(x + radius, top, inner_width, thickness) for top in (y, y + height - thickness)]
    if stroke:
        parts += [(left, y + radius, stroke, inner_height) for left in (x, x + width - stroke)]
    else:
        parts.append((x, y + radius, width, inner_height))
    clip = surface.get_clip()
    for part in parts:
        surface.fill(color, clip.clip(part))
    if radius:
        disc = _render_disc(radius, stroke, color)
        for column, row in ((0, 0), (1, 0), (0, 1), (1, 1)):
            corner = x + column * (width - radius), y + row * (height - radius)
            surface.blit(disc, corner, (column * radius, row * radius, radius, radius))


@lru_cache(maxsize=1024)
def _render_disc(radius: int, stroke: int, color: Color) -> Surface:
    ring_width = 50 * stroke / radius
    paint = f'fill="none" stroke-width="{ring_width}" stroke' if stroke else "fill"
    svg = f'<circle cx="50" cy="50" r="{50 - ring_width / 2}" {paint}="{format_color(color)}"/>'
    return render_icon(svg, 2 * radius)


@lru_cache(maxsize=256)
def render_icon(svg: str, side: int) -> Surface:
    """Rasterize the elements `svg`, drawn in a square of side 100, to `side` pixels."""
    return _render_svg(f'<g transform="scale({side / 100})">{svg}</g>', side, side)


@lru_cache(maxsize=1024)
def _render_text(
    text: str, width: float, size: float, color: Color, bold: bool
) -> tuple[Surface, int]:
    """Return the image and its ascent. Supersampling keeps the measured `width` at any `size`."""
    render_size = MIN_GLYPH_RENDER_SIZE * ceil(size / MIN_GLYPH_RENDER_SIZE)
    shrink = size / render_size
    runs = [(load_font(path, render_size), run) for path, run in split_font_runs(text, bold)]
    ascent = ceil(max(font.get_ascent() for font, _ in runs) * shrink)
    height = ascent + ceil(DESCENT_FRACTION * size)
    images = [(font, font.render(run, True, color)) for font, run in runs if font.size(run)[0]]
    line = Surface((sum(i.width for _, i in images), round(height / shrink)), pygame.SRCALPHA)
    line.fill((*color, 0))
    x = 0
    for font, image in images:
        top = round(ascent / shrink) - font.get_ascent()
        line.blit(image, (x, top), special_flags=pygame.BLEND_RGBA_MAX)
        x += image.width
    if x:
        line = pygame.transform.smoothscale(line, (max(round(width), 1), height))
    return line, ascent


@lru_cache(maxsize=4)
def _scale_bitmap(rgb: bytes, column_count: int, size: tuple[int, int]) -> Surface:
    source = Surface((column_count, len(rgb) // 3 // column_count), depth=32)
    source.blit(pygame.image.frombytes(rgb, source.size, "RGB"))
    return pygame.transform.scale(source, size)


def _draw_line(surface: Surface, line: Line, scale: float) -> None:
    """Draw axis-aligned segments as rounded rectangles, and most other lines through SVG."""
    segments, area = list(pairwise(line.points)), line.box.width * line.box.height * scale**2
    if line.stroke and all(start[0] == end[0] or start[1] == end[1] for start, end in segments):
        width = max(round(line.stroke * scale), 1)
        for segment in segments:
            x, y, dx, dy = _round_to_pixels(Box.from_points(segment), scale)
            rect = pygame.Rect(x - width // 2, y - width // 2, dx + width - 1, dy + width - 1)
            _draw_rounded_rect(surface, rect, line.color, width // 2, 0)
    elif line.stroke and len(segments) == 1 and area > MAX_SVG_SEGMENT_PIXELS:
        start, end = ((x * scale - 0.5, y * scale - 0.5) for x, y in line.points)
        pygame.draw.aaline(surface, line.color, start, end, max(round(line.stroke * scale), 1))
    elif visible := _round_to_pixels(line.box, scale).inflate(2, 2).clip(surface.get_rect()):
        surface.blit(_render_diagonal_line(line, scale, tuple(visible)), visible)


@lru_cache(maxsize=256)
def _render_diagonal_line(line: Line, scale: float, area: tuple[int, ...]) -> Surface:
    x, y, width, height = area
    transform = f"translate({-x} {-y}) scale({scale})"
    return _render_svg(f'<g transform="{transform}">{format_line_element(line)}</g>', width, height)


def _render_svg(elements: str, width: int, height: int) -> Surface:
    document = f'<svg width="{width}" height="{height}">{elements}</svg>'
    image = pygame.image.load(BytesIO(document.encode()), "shape.svg")
    return image.convert(Surface((1, 1), pygame.SRCALPHA))  # this channel order blends fastest
