"""Writes a sequence of canvases as an animated GIF, or as an HTML page with a slider.

The GIF has one global palette, and each frame holds only the pixels that changed.
"""

import gzip
import json
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable, Sequence
from html import escape
from itertools import count
from pathlib import Path
from string import Template

import pygame
lazy import numpy as np
lazy from numpy.typing import NDArray
lazy from PIL import GifImagePlugin, Image

from ...utils.files import write_atomically
from ...utils.outputs import HTML_GENERATOR_TAG
from ...utils.text import sanitize_text
from ..graphics.canvas import Canvas
from ..graphics.pygame_renderer import IncrementalRenderer, render_surface
from ..graphics.svg_renderer import build_font_css, iter_svg_elements
from ..graphics.theme import Theme, format_color

STILL_WIDTH, GIF_WIDTH = 1920, 1024  # pixels
LAST_FRAME_SECONDS = 3.0

TRANSPARENT_INDEX = 255  # shows the previous frame's pixel
EXACT_COLOR_COUNT = 96  # the most frequent colors, which are the flat fills, are kept exactly
MAX_SAMPLED_COLORS = 4096
RGB_MASK = 0xFFFFFF
NO_COLOR = RGB_MASK + 1
KEEP_PREVIOUS_FRAME = 1  # the GIF disposal method

type Pixels = NDArray[np.uint32]  # 0xRRGGBB

TEMPLATE_PATH = Path(__file__).with_name("page.html")
TEMPLATE_COLORS = ("background", "control", "text", "accent")
FRAME_SIZE = 1280, 720
COMPRESSION_LEVEL = 6


def select_step_indices(first_index: int, last_index: int, max_count: int) -> list[int]:
    """Return at most `max_count` evenly spaced indices, with `first_index` and `last_index`.

    >>> select_step_indices(0, 3, 10), select_step_indices(0, 100, 3)
    ([0, 1, 2, 3], [0, 50, 100])
    """
    span = last_index - first_index
    index_count = min(span + 1, max_count)
    return [first_index + round(i * span / max(index_count - 1, 1)) for i in range(index_count)]


def write_gif(
    path: Path, samples: Iterable[Canvas], frames: Iterable[tuple[Canvas, float]]
) -> None:
    """Write a looping GIF atomically, in memory that does not grow with the frame count.

    Parameters
    ----------
    path
        The output file.
    samples
        A few frames, from which the palette is chosen.
    frames
        Each canvas, all of one size, with its duration in seconds.
    """
    palette = _Palette(_get_pixels(render_surface(canvas)) for canvas in samples)
    renderer, encoder = IncrementalRenderer(), None
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        for canvas, seconds in frames:
            if encoder is None:
                encoder = _FrameEncoder(palette, canvas.pixel_size)
                file.writelines(encoder.encode_header())
            dirty_rects = renderer.paint_canvas(canvas, encoder.surface)
            file.writelines(encoder.encode_frame(dirty_rects, seconds))
        file.write(b";")  # the GIF trailer


def _get_pixels(surface: pygame.Surface) -> Pixels:
    """Return a view of `surface`, indexed [y, x]. It locks `surface` until it is deleted."""
    return np.frombuffer(surface.get_view("0"), np.uint32).reshape(surface.size[::-1])


class _Palette:
    """At most 255 colors chosen from `samples`, and a memoized nearest-color search."""

    def __init__(self, samples: Iterable[Pixels]) -> None:
        sampled = np.concatenate([pixels[::2, ::2].ravel() for pixels in samples])
        colors, counts = np.unique(sampled & np.uint32(RGB_MASK), return_counts=True)
        by_frequency = _unpack_channels(colors[np.argsort(-counts, kind="stable")])
        exact, rest = np.split(by_frequency, [EXACT_COLOR_COUNT])
        if len(rest):
            stride = 1 + len(rest) // MAX_SAMPLED_COLORS
            strip = Image.fromarray(rest[None, ::stride].astype(np.uint8))
            clusters = strip.quantize(TRANSPARENT_INDEX - len(exact), Image.Quantize.MAXCOVERAGE)
            rest = np.array(clusters.getpalette(), np.float32).reshape(-1, 3)
        self.colors = np.concatenate([exact, rest])[:TRANSPARENT_INDEX]
        self._indices_plus_one = np.zeros(RGB_MASK + 1, np.uint8)  # by color; 0 if not yet found

    def find_indices(self, pixels: Pixels) -> NDArray[np.uint8]:
        """Return the index of the nearest palette color to each of `pixels`."""
        indices_plus_one = self._indices_plus_one.take(pixels)
        if not indices_plus_one.all():
            new_colors = np.unique_counts(pixels[indices_plus_one == 0]).values
            # |c − p|² = |p|² − 2 c·p + |c|², and the last term is the same for every p.
            products = np.einsum("ck,kp->cp", _unpack_channels(new_colors), self.colors.T.copy())
            distances = (self.colors**2).sum(1) - 2 * products
            self._indices_plus_one[new_colors] = distances.argmin(1) + 1
            indices_plus_one = self._indices_plus_one.take(pixels)
        return indices_plus_one - np.uint8(1)


def _unpack_channels(colors: Pixels) -> NDArray[np.float32]:
    return (colors[:, None] >> np.array([16, 8, 0]) & 0xFF).astype(np.float32)


class _FrameEncoder:
    """Encodes each state of `surface` as its difference from the previous one."""

    def __init__(self, palette: _Palette, size: tuple[int, int]) -> None:
        self.palette, self.surface = palette, pygame.Surface(size, depth=32)
        self._previous = np.full(size[::-1], NO_COLOR, np.uint32)

    def encode_header(self) -> list[bytes]:
        image = Image.new("P", self.surface.size)
        image.putpalette(self.palette.colors.astype(np.uint8).tobytes().ljust(3 * 256, b"\0"))
        return GifImagePlugin.getheader(image, info={"loop": 0, "optimize": False})[0]

    def encode_frame(self, dirty_rects: Sequence[pygame.Rect], seconds: float) -> list[bytes]:
        """Return a frame that lasts `seconds`. The surface changed only in `dirty_rects`."""
        # A frame needs at least one pixel.
        bounds = dirty_rects[0].unionall(dirty_rects) if dirty_rects else pygame.Rect(0, 0, 1, 1)
        indices = np.full(self._previous.shape, TRANSPARENT_INDEX, np.uint8)
        for area in map(_to_slices, dirty_rects):
            pixels = _get_pixels(self.surface)[area] & np.uint32(RGB_MASK)
            is_changed = pixels != self._previous[area]
            indices[area][is_changed] = self.palette.find_indices(pixels[is_changed])
            self._previous[area] = pixels
        return GifImagePlugin.getdata(
            Image.fromarray(indices[_to_slices(bounds)]),
            bounds.topleft,
            duration=round(1000 * seconds),
            transparency=TRANSPARENT_INDEX,
            disposal=KEEP_PREVIOUS_FRAME,
        )


def _to_slices(rect: pygame.Rect) -> tuple[slice, slice]:
    return slice(rect.top, rect.bottom), slice(rect.left, rect.right)


def render_player_page(
    title: str,
    theme: Theme,
    labels: Sequence[str],
    frames: Iterable[Sequence[Canvas]],
    speed: float,
    shows_truth: bool = False,
) -> str:
    """Return the page. Frames share most SVG elements, so each is a list of indices in one table.

    Parameters
    ----------
    title, theme
        Of the page.
    labels
        The text beside the slider, for each frame.
    frames
        For each frame, one canvas of `FRAME_SIZE`, or two: without the truth, and with it.
    speed
        Frames a second.
    shows_truth
        The initial state of the truth's checkbox.
    """
    element_indices = defaultdict[str, int](count().__next__)  # numbered by first use
    encoded_frames: list[list[list[int]]] = []
    for variants in frames:
        elements = map(iter_svg_elements, variants)
        encoded_frames.append([[element_indices[item] for item in items] for items in elements])
    table = list(element_indices)
    data = {"elements": table, "frames": encoded_frames, "labels": labels, "speed": speed}
    compressed = gzip.compress(
        json.dumps(data, separators=(",", ":")).encode(), COMPRESSION_LEVEL, mtime=0
    )
    return Template(TEMPLATE_PATH.read_text(encoding="utf-8")).substitute(
        {name: format_color(theme.get_color(name)) for name in TEMPLATE_COLORS},
        generator=HTML_GENERATOR_TAG,
        title=escape(sanitize_text(title)),
        scheme=theme.name,
        fonts=build_font_css(table),
        first_frame="".join(table[index] for index in encoded_frames[0][shows_truth]),
        last_index=len(labels) - 1,
        label_length=max(map(len, labels)),
        truth_checked="checked" if shows_truth else "",
        truth_hidden="" if len(encoded_frames[0]) > 1 else "hidden",
        data=b64encode(compressed).decode(),
    )
