"""Still images: a slide with a title, a slide of line charts, and PNG, SVG or HTML output."""

from collections.abc import Sequence
from html import escape
from math import ceil
from pathlib import Path

lazy from PIL import Image

from ...utils.files import write_atomically, write_text
from ...utils.outputs import HTML_GENERATOR_TAG
from ...utils.text import sanitize_text
from ..graphics.canvas import MIN_CANVAS_BOX, Box, Canvas
from ..graphics.pygame_renderer import render_surface
from ..graphics.svg_renderer import render_svg_document
from ..graphics.theme import THEMES, format_color
lazy from ..graphics.line_chart import LineChart, draw_line_chart
lazy from ..graphics.widgets import GAP, draw_card

PIXELS_PER_UNIT = 1.25  # a 1280x720 slide becomes 1600x900 pixels
SLIDE_MARGINS = 28, 20  # horizontal, vertical
SUBTITLE_HEIGHT, TITLE_HEIGHT = 26, 44
SLIDE_OVERHEAD = 2 * SLIDE_MARGINS[1] + SUBTITLE_HEIGHT + TITLE_HEIGHT + GAP
MIN_CHART_HEIGHT = 250  # the slide grows taller than 16:9 to keep this
PNG_COMPRESSION_LEVEL = 2  # flat colors compress about as well at this level as at any

HTML_TEMPLATE = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">{generator}<title>{title}</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>body{{margin:0 auto;max-width:{width:.0f}px;background:{background};color:{color};
font:18px/1.45 sans-serif}}body>svg{{width:100%;height:auto}}p{{margin:.7em 2.5%}}</style></head>
<body>{body}</body></html>
"""


def compute_image_size(width: int) -> tuple[int, int]:
    """Return the size of a 16:9 image that is `width` pixels wide."""
    return width, round(width * 9 / 16)


def write_image(path: Path, canvas: Canvas, title: str = "", notes: Sequence[str] = ()) -> None:
    """Write `canvas` atomically.

    Parameters
    ----------
    path
        The output file. The suffix `.svg` or `.html` selects that format, and any other PNG.
    canvas
        The picture.
    title, notes
        The title of an HTML page, and paragraphs to put under its picture.
    """
    match path.suffix.lower():
        case ".svg":
            write_text(path, render_svg_document(canvas))
        case ".html" | ".htm":
            paragraphs = (f"<p>{escape(sanitize_text(note))}</p>" for note in notes if note)
            page = HTML_TEMPLATE.format(
                generator=HTML_GENERATOR_TAG,
                title=escape(sanitize_text(title)),
                width=canvas.box.width,
                background=format_color(canvas.theme.background),
                color=format_color(canvas.theme.text),
                body=render_svg_document(canvas) + "".join(paragraphs),
            )
            write_text(path, page)
        case _:
            with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
                surface = render_surface(canvas)
                image = Image.frombytes("RGB", surface.size, surface.get_view("0"), "raw", "BGRX")
                image.save(file, "png", compress_level=PNG_COMPRESSION_LEVEL)


def create_slide(
    title: str,
    subtitle: str,
    theme: str,
    width: float = MIN_CANVAS_BOX.width,
    height: float = MIN_CANVAS_BOX.height,
    scale: float = PIXELS_PER_UNIT,
) -> tuple[Canvas, Box]:
    """Return a canvas with a heading, and the area that is left below it.

    Parameters
    ----------
    title, subtitle
        The headline, and a smaller line above it.
    theme
        "dark" or "light".
    width, height
        The size in canvas units.
    scale
        Pixels for each canvas unit.
    """
    canvas = Canvas((round(width * scale), round(height * scale)), THEMES[theme], scale=scale)
    body = canvas.box.inset(*SLIDE_MARGINS)
    if subtitle:
        subtitle_box, body = body.split_top(SUBTITLE_HEIGHT)
        canvas.draw_text(subtitle, subtitle_box, 18, canvas.theme.secondary_text)
    title_box, body = body.split_top(TITLE_HEIGHT, GAP)
    canvas.draw_paragraph(title, title_box, 28, bold=True)
    return canvas, body


def render_line_charts(
    charts: Sequence[LineChart], title: str, subtitle: str = "", theme: str = "dark"
) -> Canvas:
    """Return a slide of `charts`: up to two in one column, and more in two columns.

    `title`, `subtitle` and `theme` are as for `create_slide`.
    """
    column_count = 1 if len(charts) <= 2 else 2
    row_count = max(ceil(len(charts) / column_count), 1)
    height = max(MIN_CANVAS_BOX.height, SLIDE_OVERHEAD + row_count * (MIN_CHART_HEIGHT + GAP))
    canvas, body = create_slide(title, subtitle, theme, height=height)
    rows = body.split_rows(row_count, GAP)
    cells = [cell for row in rows for cell in row.split_columns(column_count, GAP)]
    font_size = 19 if len(charts) == 1 else 16
    for chart, cell in zip(charts, cells, strict=False):
        draw_line_chart(canvas, draw_card(canvas, cell, font_size), chart, font_size)
    return canvas


def export_line_charts(
    path: Path,
    charts: Sequence[LineChart],
    title: str,
    subtitle: str = "",
    theme: str = "dark",
    notes: Sequence[str] = (),
) -> None:
    """Write a slide of `charts`.

    Parameters
    ----------
    path
        A `.png`, `.svg` or `.html` file.
    charts
        The charts, in reading order.
    title, subtitle
        The headline, and a smaller line above it.
    theme
        "dark" or "light".
    notes
        Paragraphs to put under the picture in an HTML page.
    """
    write_image(path, render_line_charts(charts, title, subtitle, theme), title, notes)
