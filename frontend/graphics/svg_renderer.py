"""Renders a canvas to self-contained SVG, for pages, notebooks and slides."""

from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from html import escape
from io import BytesIO
from itertools import groupby
from operator import itemgetter

import pygame
lazy from fontTools import subset

from ...utils.files import get_cache_directory
from .canvas import (
    BASELINE_FRACTION,
    Bitmap,
    Box,
    Canvas,
    Icon,
    Label,
    Line,
    Overlay,
    Rect,
    Shape,
    Sprite,
)
from .theme import format_color, get_font_path

FONT_FAMILY = "'wumpuslab sans','Source Sans Pro',sans-serif"
COMMON_SYMBOLS = "×÷·±−–—…′‘’“”≤≥≈←↑→↓¬∧∨⇒⇔⊨αβγλΣ≠₀₁₂₃₄₅₆₇₈₉"
COMMON_CHARACTERS = "".join(map(chr, range(0x20, 0x7F))) + COMMON_SYMBOLS
DIGEST_SIZE = 32  # bytes of SHA-256


def render_svg_document(canvas: Canvas) -> str:
    """Return `canvas` as an SVG document with its font embedded."""
    markup = "".join(iter_svg_elements(canvas))
    size = 'width="{}" height="{}"'.format(*canvas.pixel_size)
    view_box = _format_view_box(canvas.box)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="{view_box}">'
        f"<style>{build_font_css([markup])}</style>{markup}</svg>\n"
    )


def iter_svg_elements(canvas: Canvas) -> Iterator[str]:
    """Yield the markup of each shape of `canvas`, with a nested `<svg>` around clipped ones."""
    for clip, clipped_shapes in groupby(canvas.shapes, key=itemgetter(1)):
        if is_clipped := clip != canvas.box:
            yield f'<svg {_format_bounds(clip)} viewBox="{_format_view_box(clip)}">'
        for shape, _ in clipped_shapes:
            yield from _format_shape(shape)
        if is_clipped:
            yield "</svg>"


def build_font_css(texts: Iterable[str]) -> str:
    """Return CSS that embeds the font, reduced to common characters and those in `texts`."""
    other_texts = (text for text in texts if not text.isascii())
    characters = "".join(sorted(set(COMMON_CHARACTERS).union(*other_texts) - {"\n"}))
    rules = (
        f"@font-face{{font-family:'wumpuslab sans';font-weight:{600 if bold else 400};"
        f"src:url(data:font/woff;base64,{_encode_font_subset(characters, bold)})}}"
        for bold in (False, True)
    )
    return "".join(rules) + f"text{{font-family:{FONT_FAMILY};white-space:pre}}"


@lru_cache(maxsize=4)
def _encode_font_subset(characters: str, bold: bool) -> str:
    """Return the subset in base64. The usual one is cached on disk, as it takes 0.2 s to make."""
    if len(characters) > len(COMMON_CHARACTERS):
        return b64encode(_build_font_subset(characters, bold)).decode()
    key = sha256(get_font_path(bold).read_bytes() + characters.encode()).hexdigest()[:16]
    path = get_cache_directory() / f"font-{key}.bin"
    with suppress(OSError):
        content = path.read_bytes()
        if content[:DIGEST_SIZE] == sha256(content[DIGEST_SIZE:]).digest():
            return b64encode(content[DIGEST_SIZE:]).decode()
    woff = _build_font_subset(characters, bold)
    with suppress(OSError):  # a partial write fails the digest check
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(sha256(woff).digest() + woff)
    return b64encode(woff).decode()


def _build_font_subset(characters: str, bold: bool) -> bytes:
    options = subset.Options(hinting=False, layout_features=["kern"], flavor="woff")
    options.drop_tables += ["BASE"]
    subsetter, buffer = subset.Subsetter(options), BytesIO()
    with subset.load_font(str(get_font_path(bold)), options, dontLoadGlyphNames=True) as font:
        subsetter.populate(text=characters)
        subsetter.subset(font)
        subset.save_font(font, buffer, options)
    return buffer.getvalue()


@lru_cache(maxsize=4096)
def _format_shape(shape: Shape) -> tuple[str, ...]:
    """Return the markup of `shape`: for a sprite, its position apart from its shared content."""
    if isinstance(shape, Sprite):
        start_tag = f'<g transform="translate({shape.box.x:.1f} {shape.box.y:.1f})">'
        return start_tag, _format_picture(shape.picture), "</g>"
    return (_format_element(shape),)


@lru_cache(maxsize=1024)
def _format_picture(picture: Canvas) -> str:
    return "".join(iter_svg_elements(picture))


def _format_element(shape: Rect | Label | Line | Icon | Bitmap | Overlay) -> str:
    match shape:
        case Rect(box, color, radius, stroke):
            paint = f'fill="none" stroke-width="{stroke:.3g}" stroke' if stroke else "fill"
            rounding = f' rx="{max(radius - stroke / 2, 0):.3g}"' if radius else ""
            bounds = _format_bounds(box.inset(stroke / 2))
            return f'<rect {bounds}{rounding} {paint}="{format_color(color)}"/>'
        case Label(box, text, color, bold):
            position = f'x="{box.x:.1f}" y="{box.y + BASELINE_FRACTION * box.height:.1f}"'
            style = f'font-size="{box.height:.3g}"' + (' font-weight="600"' if bold else "")
            return f'<text {position} {style} fill="{format_color(color)}">{escape(text)}</text>'
        case Line():
            return format_line_element(shape)
        case Icon(box, svg):
            return f'<svg {_format_bounds(box)} viewBox="0 0 100 100">{svg}</svg>'
        case Bitmap(box, column_count, rgb):
            png = BytesIO()
            size = column_count, len(rgb) // 3 // column_count
            pygame.image.save(pygame.image.frombytes(rgb, size, "RGB"), png, "bitmap.png")
            url = f"data:image/png;base64,{b64encode(png.getvalue()).decode()}"
            return f'<image {_format_bounds(box)} style="image-rendering:pixelated" href="{url}"/>'
        case Overlay(box, color, opacity):
            return f'<rect {_format_bounds(box)} fill="{format_color(color)}" opacity="{opacity}"/>'


def format_line_element(line: Line) -> str:
    """Return `line` as a `<polyline>`, or as a filled `<polygon>` if its stroke is 0."""
    points, color = " ".join(f"{x:.1f},{y:.1f}" for x, y in line.points), format_color(line.color)
    if not line.stroke:
        return f'<polygon points="{points}" fill="{color}"/>'
    return (
        f'<polyline points="{points}" fill="none" stroke="{color}" '
        f'stroke-width="{line.stroke:.3g}" stroke-linecap="round" stroke-linejoin="round"/>'
    )


def _format_bounds(box: Box) -> str:
    return 'x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"'.format(*box)


def _format_view_box(box: Box) -> str:
    return " ".join(f"{value:.1f}" for value in box)
