"""Draws any `Derivation` in a scrollable panel.

The derivation is first laid out as a flat list of rows. The panel scrolls by whole rows, so no
line of text and no grid is ever cut by its edge.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, batched
from textwrap import wrap
from typing import NamedTuple

from ...utils.derivation import (
    Block,
    Calculation,
    Derivation,
    Formula,
    Gallery,
    Grid,
    GridCell,
    Paragraph,
    Table,
    Tree,
    format_cell,
)
from .canvas import LINE_SPACING, Box, Canvas
from .theme import MAX_TEXT_LENGTH, Color, Theme, blend_colors, measure_text, wrap_text

SCROLLBAR_WIDTH, SCROLLBAR_GAP, MIN_THUMB_HEIGHT = 5, 9, 20
ROWS_PER_NOTCH = 2
MIN_TABLE_FONT_SIZE = 11
COLUMN_GAP_EMS, TREE_INDENT_EMS = 1.2, 1.3  # in font sizes
SUBSCRIPT_SCALE = 0.72
MIN_CELL_SIZE, MAX_CELL_SIZE, MAX_GRID_SIZE, GRID_GAP = 12, 34, 132, 12
SUBSCRIPT_PATTERN = re.compile(r"(?<=Σ)_(\{[^}]*\}|\([^)]*\)|\w+)")
MARK_COLORS = {"W": "wumpus", "G": "gold"}  # by a marked cell's text; any other is a pit


class Row(NamedTuple):
    """The unit of layout and of scrolling. `draw` is None for a gap."""

    height: float
    draw: Callable[[Canvas, Box], object] | None = None


class ScrollState:
    """The scroll position of one panel, and its cached layout. Keep it between frames."""

    def __init__(self) -> None:
        self.first_row = 0
        self._layout: tuple[Derivation, tuple[float, ...], list[Row]] | None = None

    def scroll_rows(self, row_count: int) -> None:
        """Scroll down by `row_count` rows, or up if it is negative."""
        self.first_row = max(self.first_row + row_count, 0)

    def get_layout(self, derivation: Derivation, box: Box, size: float) -> list[Row]:
        """Return the rows of `derivation` in `box` at font `size`, cached until one changes."""
        key = box.width, box.height, size
        if not (self._layout and self._layout[0] is derivation and self._layout[1] == key):
            self._layout = derivation, key, list(_iter_rows(derivation, box, size))
        return self._layout[2]


def draw_derivation(
    canvas: Canvas, box: Box, derivation: Derivation, scroll: ScrollState, size: float = 16
) -> None:
    """Draw as much of `derivation` as fits, with a scroll bar if there is more.

    Parameters
    ----------
    canvas, box
        Where to draw.
    derivation
        An empty title takes no space.
    scroll
        The mouse wheel and the scroll bar change it. It is clamped to the last page.
    size
        The font size of prose.
    """
    track, content = box.split_right(SCROLLBAR_WIDTH, SCROLLBAR_GAP)
    rows = scroll.get_layout(derivation, content, size)
    tail_heights = accumulate(row.height for row in reversed(rows))
    last_page_length = sum(1 for height in tail_heights if height <= box.height + 0.01)
    max_first_row = max(len(rows) - max(last_page_length, 1), 0)
    scroll.first_row = min(scroll.first_row, max_first_row)
    visible_count, remaining = 0, content
    with canvas.clip_to(box.inset(-4)):
        for row in rows[scroll.first_row :]:
            if visible_count and row.height > remaining.height + 0.01:
                break
            row_box, remaining = remaining.split_top(row.height)
            visible_count += 1
            if row.draw:
                row.draw(canvas, row_box)
    if max_first_row:
        canvas.add_hit_region(
            box, on_wheel=lambda _, notches: scroll.scroll_rows(-round(ROWS_PER_NOTCH * notches))
        )
        _draw_scrollbar(canvas, track, scroll, max_first_row, visible_count / len(rows))


def _draw_scrollbar(
    canvas: Canvas, track: Box, scroll: ScrollState, max_first_row: int, visible_fraction: float
) -> None:
    def drag_thumb(y: float) -> None:
        scroll.first_row = max(round((y - track.y) / track.height * max_first_row), 0)

    height = max(track.height * visible_fraction, MIN_THUMB_HEIGHT)
    y = track.y + (track.height - height) * scroll.first_row / max_first_row
    canvas.draw_rect(track, canvas.theme.control, 3)
    canvas.draw_rect(track._replace(y=y, height=height), canvas.theme.tertiary_text, 3)
    grip = track.inset(-6, 0)
    canvas.add_hit_region(grip, "scroll bar", on_drag=lambda point, _: drag_thumb(point[1]))


def _iter_rows(derivation: Derivation, box: Box, size: float) -> Iterator[Row]:
    yield from _iter_text_rows(derivation.title, box.width, size + 2, "text", bold=True)
    for step_index, step in enumerate(derivation.steps):
        if step_index or derivation.title:
            yield Row(0.6 * size)
        yield from _iter_text_rows(step.title, box.width, size, "accent", bold=True)
        for block_index, block in enumerate(step.blocks):
            if block_index:
                yield Row(0.3 * size)
            yield from _iter_block_rows(block, box, size)


def _iter_block_rows(block: Block, box: Box, size: float) -> Iterator[Row]:
    match block:
        case Paragraph():
            yield from _iter_text_rows(block.text, box.width, size, "secondary_text")
        case Formula() | Calculation():
            yield from _iter_text_rows(block.text, box.width, size + 1, "text")
        case Table():
            yield from _iter_text_rows(block.caption, box.width, size, "secondary_text")
            yield from _iter_table_rows(block, box.width, size)
        case Tree():
            yield from _iter_tree_rows(block, box.width, size, 0)
        case Gallery():
            yield from _iter_gallery_rows(block, box, size)


def _iter_text_rows(
    text: str, width: float, size: float, color_name: str, bold: bool = False, indent: float = 0
) -> Iterator[Row]:
    def draw_line(line: str, canvas: Canvas, box: Box) -> None:
        color, box = canvas.theme.get_color(color_name), box.split_left(indent)[1]
        for index, run in enumerate(SUBSCRIPT_PATTERN.split(line)):
            if index % 2:
                lowered = box._replace(y=box.y + 0.25 * size)
                bounds = canvas.draw_text(run.strip("{()}"), lowered, SUBSCRIPT_SCALE * size, color)
            else:
                bounds = canvas.draw_text(run, box, size, color, bold=bold)
            box = box.split_left(bounds.width)[1]

    for chunk in wrap(text, MAX_TEXT_LENGTH):  # `wrap_text` ignores characters past that length
        for line in wrap_text(chunk, size, width - indent, bold):
            yield Row(size * LINE_SPACING, partial(draw_line, line))


def _iter_tree_rows(tree: Tree, width: float, size: float, depth: int) -> Iterator[Row]:
    indent = min(depth * TREE_INDENT_EMS * size, width / 2)
    color_name = "accent" if tree.is_highlighted else "secondary_text"
    yield from _iter_text_rows(tree.label, width, size, color_name, tree.is_highlighted, indent)
    for child in tree.children:
        yield from _iter_tree_rows(child, width, size, depth + 1)


def _iter_table_rows(table: Table, width: float, size: float) -> Iterator[Row]:
    rows = [[format_cell(value) for value in row] for row in table.rows]
    all_rows = [table.headers, *rows] if table.headers else rows
    column_ems = [
        max(measure_text(cell, 1, True) for cell in set(column)) + COLUMN_GAP_EMS
        for column in zip(*all_rows, strict=True)
    ]
    total_ems = sum(column_ems) or 1
    size = max(min(size, width / total_ems), MIN_TABLE_FONT_SIZE)
    widths = [ems * min(size, width / total_ems) for ems in column_ems]

    def draw_cells(cells: Sequence[str], row_index: int | None, canvas: Canvas, box: Box) -> None:
        theme, box = canvas.theme, box.split_left(sum(widths))[0]
        is_header, is_highlighted = row_index is None, row_index in table.highlighted_rows
        if is_header:
            canvas.draw_rect(box.split_bottom(1)[0], theme.border)
        if is_highlighted:
            canvas.draw_rect(box.inset(0, 0.5), blend_colors(theme.card, theme.accent, 0.16), 4)
        color = theme.secondary_text if is_header else theme.text
        for cell, column_width in zip(cells, widths, strict=True):
            cell_box, box = box.split_left(column_width)
            canvas.draw_text(cell, cell_box.inset(0.4 * size, 0), size, color, bold=is_header)

    height = 1.45 * size
    if table.headers:
        yield Row(height, partial(draw_cells, table.headers, None))
    for row_index, cells in enumerate(rows):
        yield Row(height, partial(draw_cells, cells, row_index))


def _iter_gallery_rows(gallery: Gallery, box: Box, size: float) -> Iterator[Row]:
    grids = [grid for grid in gallery.grids if grid.rows]
    if not grids:
        return
    row_count = max(len(grid.rows) for grid in grids)
    column_count = max(len(row) for grid in grids for row in grid.rows)
    caption_lines = [grid.caption.splitlines() for grid in grids]
    caption_height = max(map(len, caption_lines)) * size * LINE_SPACING
    caption_width = max(
        (measure_text(line, size) for lines in caption_lines for line in lines), default=0
    )
    # Prefer cells small enough for one row to hold every grid, down to a legible size.
    single_row_size = ((box.width + GRID_GAP) / len(grids) - GRID_GAP) / column_count
    cell_size = min(
        max(single_row_size, 1.25 * size),
        MAX_CELL_SIZE,
        max(MAX_GRID_SIZE / max(row_count, column_count), MIN_CELL_SIZE),
        box.width / column_count,
        max((box.height - caption_height - 8 - 3.1 * size) / row_count, 4),  # and two lines of text
    )
    item_width = min(max(cell_size * column_count, caption_width + size / 2), box.width)

    def draw_grids(batch: Sequence[Grid], canvas: Canvas, row_box: Box) -> None:
        for grid in batch:
            item_box, row_box = row_box.split_left(item_width, GRID_GAP)
            picture, caption_box = item_box.split_top(cell_size * row_count + 4)
            _draw_grid(canvas, picture, grid, cell_size)
            for line in grid.caption.splitlines():
                line_box, caption_box = caption_box.split_top(size * LINE_SPACING)
                canvas.draw_text(line, line_box, size, align="center")

    grids_per_row = max(int((box.width + GRID_GAP + 0.01) / (item_width + GRID_GAP)), 1)
    for batch in batched(grids, grids_per_row, strict=False):
        yield Row(cell_size * row_count + caption_height + 8, partial(draw_grids, batch))


def _draw_grid(canvas: Canvas, box: Box, grid: Grid, cell_size: float) -> None:
    theme = canvas.theme
    for row_index, cells in enumerate(grid.rows):
        left = box.center[0] - cell_size * len(cells) / 2
        for column_index, cell in enumerate(cells):
            x, y = left + column_index * cell_size, box.y + 2 + row_index * cell_size
            square, fill = Box(x, y, cell_size, cell_size).inset(1), _get_cell_color(theme, cell)
            canvas.draw_rect(square, fill, 3)
            if cell.is_selected or cell.style == "open":
                color = theme.text if cell.is_selected else theme.tertiary_text
                canvas.draw_rect(square, color, 3, 2 if cell.is_selected else 1)
            if cell.text and cell_size >= MIN_CELL_SIZE:
                size = min(0.66 * cell_size, (square.width - 2) / measure_text(cell.text, 1, True))
                color = theme.choose_text_color(fill)
                canvas.draw_text(cell.text, square, size, color, "center", bold=True)


def _get_cell_color(theme: Theme, cell: GridCell) -> Color:
    if cell.style == "marked":
        return theme.get_color(MARK_COLORS.get(cell.text, "pit"))
    return theme.floor if cell.style == "known" else theme.room
