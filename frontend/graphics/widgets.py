"""Stateless immediate-mode widgets: panels, buttons, dialogs, playback and decision panels."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import isclose
from typing import NamedTuple

from ...decision.options import Decision, Option, Outcome, compute_expected_utility
from ..formatting import (
    format_amount,
    format_probability,
    format_product,
    format_utility,
    get_value_label,
)
from .canvas import Box, Canvas, Point, Scene
from .theme import Color, blend_colors, measure_text

type ClickHandler = Callable[[], object]
type SelectHandler = Callable[[int], object]

MARGIN, GAP, PADDING = 16, 12, 16
HEADER_HEIGHT, SECTION_HEADING_HEIGHT, BUTTON_HEIGHT = 56, 22, 32
BUTTON_FONT_SIZE = 15
KEY_ROW_HEIGHT, KEY_COLUMN_WIDTH, MAX_KEY_COLUMN_HEIGHT = 30, 380, 500
MIN_OPTION_ROW_HEIGHT, MAX_OPTION_ROW_HEIGHT, SUM_ROW_HEIGHT = 23, 32, 21
PREFERRED_OPTION_COUNT = 5  # the sum is shown only if this many option bars fit with it
MIN_TWO_COLUMN_WIDTH = 520  # a short panel this wide shows the sum beside the bars
MIN_ALIGNED_SUM_WIDTH = 400  # a narrower sum has no columns
WORST_OPTION_BAR_FRACTION = 0.08  # of the track, when no expected utility is positive


def draw_card(canvas: Canvas, box: Box, padding: float = PADDING) -> Box:
    """Draw a panel in `box`. Return its content area, inset by `padding`."""
    canvas.draw_rect(box, canvas.theme.card, 14)
    return box.inset(padding)


def draw_header(canvas: Canvas, box: Box, title: str, subtitle: str = "") -> None:
    """Draw `title`, shrunk to fit, and `subtitle` on one line, on two, or as a tooltip."""
    size = max(17, min(22, int(box.width / max(measure_text(title, 1, True), 1))))
    title_bounds = canvas.draw_text(title, box, size, bold=True)
    rest, color = box.split_left(title_bounds.width, 12)[1], canvas.theme.tertiary_text
    if measure_text(subtitle, 16) <= rest.width:
        canvas.draw_text(subtitle, rest, 16, color)
    elif rest.width >= 120:
        canvas.draw_paragraph(subtitle, Box.from_center(rest.center, rest.width, 37), 14, color)
    else:
        canvas.add_hit_region(box, tooltip=f"{title}  ({subtitle})" if subtitle else "")


def draw_section_heading(canvas: Canvas, box: Box, title: str, note: str = "") -> Box:
    """Draw `title` at the top of `box`, with `note` at the right. Return the area below."""
    line, below = box.split_top(SECTION_HEADING_HEIGHT - 4, 4)
    color = canvas.theme.tertiary_text
    title_bounds = canvas.draw_text(title.upper(), line, 12.5, color, bold=True)
    canvas.draw_text(note, line.split_left(title_bounds.width, 8)[1], 13.5, color, "right")
    return below


def draw_key_value(
    canvas: Canvas, row: Box, key: str, value: str, size: float = 15, bold: bool = False
) -> None:
    """Draw `key` at the left of `row` and `value` at the right, in bold if `bold`."""
    value_width = max(0.6 * row.width, row.width - measure_text(key, size) - 8)
    value_box = row.split_right(value_width)[0]
    value_bounds = canvas.draw_text(value, value_box, size, align="right", bold=bold)
    key_box = row.split_right(value_bounds.width, 6)[1]
    canvas.draw_text(key, key_box, size, canvas.theme.secondary_text)


def measure_button(label: str) -> float:
    """Return the width that a button needs for `label`."""
    return max(measure_text(label, BUTTON_FONT_SIZE, True) + 22, BUTTON_HEIGHT)


def draw_button(
    canvas: Canvas,
    box: Box,
    label: str,
    on_click: ClickHandler,
    is_active: bool = False,
    tooltip: str = "",
    icon: str | None = None,
) -> None:
    """Draw a button.

    Parameters
    ----------
    canvas, box
        Where to draw.
    label, icon
        The text. If an icon is named, it replaces the text, which then only names the hit region.
    on_click
        Called with no argument.
    is_active
        Whether it has the accent color.
    tooltip
        Shown under the pointer.
    """
    theme = canvas.theme
    is_hovered = canvas.add_hit_region(box, label, lambda _: on_click(), tooltip=tooltip)
    fill = theme.accent if is_active else theme.control
    canvas.draw_rect(box, blend_colors(fill, theme.text, 0.12) if is_hovered else fill, 8)
    color = theme.choose_text_color(theme.accent) if is_active else theme.text
    if icon:
        canvas.draw_icon(icon, Box.from_center(box.center, box.height / 2), color)
    else:
        canvas.draw_text(label, box.inset(4), BUTTON_FONT_SIZE, color, "center", bold=True)


def draw_radio_buttons(
    canvas: Canvas,
    box: Box,
    labels: Sequence[str],
    selected: str,
    on_select: Callable[[str], object],
) -> Box:
    """Draw a button for each of `labels` from the left of `box`. Return the rest of `box`.

    The label `selected` is active, and a click calls `on_select` with its label.
    """
    shrink = min(1, box.width / sum(measure_button(label) + 4 for label in labels))
    for label in labels:
        bounds, box = box.split_left(measure_button(label) * shrink, 4 * shrink)
        draw_button(canvas, bounds, label, lambda label=label: on_select(label), label == selected)
    return box


def draw_badge(canvas: Canvas, center: Point, symbol: str, color: Color) -> Box:
    """Draw the character `symbol` on a disc of `color` at `center`. Return its bounds."""
    box = Box.from_center(center, 17)
    canvas.draw_circle(center, 8.5, color)
    canvas.draw_text(symbol, box, 13, canvas.theme.choose_text_color(color), "center", bold=True)
    return box


def draw_bar(canvas: Canvas, box: Box, fraction: float, color: Color | None = None) -> None:
    """Draw a bar filled to `fraction` of its width. Any positive `fraction` is visible."""
    canvas.draw_rect(box, canvas.theme.control, 4)
    width = max(box.width * min(fraction, 1), 2) if fraction > 0 else 0
    canvas.draw_rect(box.split_left(width)[0], color or canvas.theme.accent, 4)


def draw_slider(
    canvas: Canvas, box: Box, name: str, fraction: float, on_change: Callable[[float], object]
) -> None:
    """Draw a slider in `box` at `fraction`, from 0 to 1, with a hit region called `name`.

    A drag calls `on_change` with a new fraction.
    """
    track = Box.from_center(box.center, box.width - 16, 6)
    canvas.add_hit_region(
        box, name, on_drag=lambda position, _: on_change(compute_x_fraction(track, position[0]))
    )
    draw_bar(canvas, track, fraction)
    canvas.draw_circle(track.get_point(min(max(fraction, 0), 1), 0.5), 8, canvas.theme.text)


def compute_x_fraction(box: Box, x: float) -> float:
    """Return how far `x` lies across `box`, clamped to the range from 0 to 1."""
    return min(max((x - box.x) / box.width, 0), 1)


def draw_dialog(
    canvas: Canvas, width: float, height: float, title: str, on_close: ClickHandler
) -> Box:
    """Draw a modal panel of `width` by `height` with `title`. Return its content area.

    A click outside it calls `on_close`.
    """
    canvas.draw_overlay(on_close)
    box = Box.from_center(canvas.box.center, width, height)
    canvas.add_hit_region(box, on_click=lambda _: None)
    title_row, content = draw_card(canvas, box, 28).split_top(BUTTON_HEIGHT, 16)
    canvas.draw_rect(box, canvas.theme.border, 14, stroke=1)
    canvas.draw_text(title, title_row, 24, bold=True)
    draw_button(canvas, title_row.split_right(BUTTON_HEIGHT)[0], "Close", on_close, icon="cross")
    return content


def draw_key_help(
    canvas: Canvas, groups: Mapping[str, Sequence[tuple[str, str]]], on_close: ClickHandler
) -> None:
    """Draw a dialog of key bindings. `groups` maps a title to (keys, description) pairs."""
    heights = {title: 36 + KEY_ROW_HEIGHT * len(bindings) for title, bindings in groups.items()}
    columns: list[list[str]] = [[]]
    for title, height in heights.items():
        if sum(map(heights.__getitem__, columns[-1])) + height > MAX_KEY_COLUMN_HEIGHT:
            columns.append([])
        columns[-1].append(title)
    max_height = max(sum(map(heights.__getitem__, titles)) for titles in columns)
    width = 56 + KEY_COLUMN_WIDTH * len(columns)
    content = draw_dialog(canvas, width, max_height + 90, "Keys", on_close)
    for titles, column in zip(columns, content.split_columns(len(columns), 20), strict=True):
        for title in titles:
            group_box, column = column.split_top(heights[title])
            _draw_key_group(canvas, draw_section_heading(canvas, group_box, title), groups[title])


def _draw_key_group(canvas: Canvas, box: Box, bindings: Sequence[tuple[str, str]]) -> None:
    for keys, description in bindings:
        row, box = box.split_top(KEY_ROW_HEIGHT)
        key_column, description_box = row.split_left(104, 6)
        keycap = key_column.split_left(measure_text(keys, 14, True) + 16)[0].inset(0, 3)
        canvas.draw_rect(keycap, canvas.theme.control, 6)
        canvas.draw_text(keys, keycap, 14, align="center", bold=True)
        canvas.draw_text(description, description_box, 16, canvas.theme.secondary_text)


def draw_toast(canvas: Canvas, text: str, center: Point, size: float = 16) -> None:
    """Draw a transient message around `center`, shifted sideways to stay on the canvas."""
    bounds = canvas.box.inset(8)
    box = Box.from_center(center, min(measure_text(text, size) + 28, bounds.width), 2 * size)
    box = box._replace(x=min(max(box.x, bounds.x), bounds.right - box.width))
    canvas.draw_rect(box, canvas.theme.text, 8)
    canvas.draw_text(text, box.inset(12), size, canvas.theme.card, "center")


def draw_tooltip(canvas: Canvas) -> None:
    """Draw the tooltip of the topmost hit region under the pointer, if it has one."""
    regions = canvas.find_hit_regions(canvas.pointer) if canvas.pointer else []
    if regions and regions[0].tooltip:
        box = regions[0].box
        y = box.y - 20 if box.bottom > 0.75 * canvas.box.height else box.bottom + 20
        draw_toast(canvas, regions[0].tooltip, (box.center[0], y), 14)


def draw_decision_panel(
    canvas: Canvas,
    box: Box,
    decision: Decision,
    selected: int | None = None,
    on_select: SelectHandler = lambda _: None,
) -> None:
    """Draw a bar of expected utility for each option, and one option's sum over its outcomes.

    Parameters
    ----------
    canvas, box
        Where to draw.
    decision
        The options, best first.
    selected
        The index of the option whose sum is shown. If None, the best one's is shown if it fits.
    on_select
        Called with the index of an option that the user selects.
    """
    if selected is not None:
        selected = min(selected, len(decision.options) - 1)
    option, option_count = decision.options[selected or 0], len(decision.options)
    sum_row_count = len(option.outcomes) + 1
    sum_height = SECTION_HEADING_HEIGHT + SUM_ROW_HEIGHT * sum_row_count + 6
    bars_height = MIN_OPTION_ROW_HEIGHT * min(option_count, PREFERRED_OPTION_COUNT)
    fits_below = SECTION_HEADING_HEIGHT + bars_height + 10 + sum_height <= box.height
    spare_height = box.height - sum_height - 32 - MAX_OPTION_ROW_HEIGHT * option_count
    sum_height += min(max(spare_height, 0), 6 * sum_row_count)
    bars_box = box
    if not fits_below and box.width >= MIN_TWO_COLUMN_WIDTH:
        bars_box, sum_box = box.split_columns(2, 24)
        _draw_utility_sum(canvas, sum_box, option, decision)
    elif fits_below or selected is not None:
        sum_height = min(sum_height, box.height - 26 - MIN_OPTION_ROW_HEIGHT)
        sum_box, bars_box = box.split_bottom(sum_height, 10 if fits_below else 4)
        _draw_utility_sum(canvas, sum_box, option, decision)
    draw_option_bars(canvas, bars_box, decision, selected, on_select)


def draw_option_bars(
    canvas: Canvas, box: Box, decision: Decision, selected: int | None, on_select: SelectHandler
) -> None:
    """Draw as many options of `decision` as fit in `box`, always including `selected`.

    A click or the wheel calls `on_select` with an option's index.
    """
    theme, option_count = canvas.theme, len(decision.options)
    capacity = int((box.height - SECTION_HEADING_HEIGHT) / MIN_OPTION_ROW_HEIGHT + 0.01)
    row_count = max(1, min(option_count, capacity))
    first_index = max(0, (selected or 0) - row_count + 1)
    title = "Options" if row_count == option_count else f"{row_count} of {option_count} options"
    box = draw_section_heading(canvas, box, title, get_value_label(decision))

    def scroll_selection(notches: float) -> None:
        index = min(max((selected or 0) + (-1 if notches > 0 else 1), 0), option_count - 1)
        if index != selected:
            on_select(index)

    canvas.add_hit_region(box, on_wheel=lambda _, notches: scroll_selection(notches))
    values = {
        i: format_utility(decision.values[i]) for i in range(first_index, first_index + row_count)
    }
    row_height = min(box.height / row_count, MAX_OPTION_ROW_HEIGHT)
    size = 17 if row_height > 27 and box.width > 360 else 15
    value_width = max(measure_text(value, size, True) for value in values.values())
    label_width = max(measure_text(decision.options[i].label, size, True) for i in values)
    for index, value in values.items():
        row, box = box.split_top(row_height)
        label, is_best = decision.options[index].label, index == 0
        is_hovered = canvas.add_hit_region(row, label, lambda _, index=index: on_select(index))
        if index == selected or is_hovered:
            fill = blend_colors(theme.card, theme.control, 1 if index == selected else 0.5)
            canvas.draw_rect(row.inset(-6, 0), fill, 6)
        value_box, rest = row.split_right(value_width, 8)
        label_box, track = rest.split_left(min(label_width + 18, rest.width - 24), 8)
        icon_box, label_box = label_box.split_left(13, 5)
        color = theme.text if is_best else theme.secondary_text
        if is_best:
            canvas.draw_icon("check", icon_box)
        canvas.draw_text(label, label_box, size, color, bold=is_best)
        _draw_utility_bar(canvas, track.inset(0, row_height * 0.24), decision.values, index)
        canvas.draw_text(value, value_box, size, color, "right", is_best)


def _draw_utility_bar(canvas: Canvas, track: Box, values: Sequence[float], index: int) -> None:
    """Draw a bar that ends at `values[index]` on an axis that includes 0.

    A bar starts at 0, so a gain extends right and a loss left. If no value is positive, that would
    give the best option the shortest bar, so every bar starts at the left end of the axis instead.
    """
    theme, value = canvas.theme, values[index]
    low, high = min(*values, 0), max(*values, 0)
    origin = 0.0
    if high == 0:
        origin = low = (low or -1) / (1 - WORST_OPTION_BAR_FRACTION)
    zero_x, start_x, end_x = (
        track.x + track.width * (point - low) / (high - low) for point in (0, origin, value)
    )
    if isclose(value, values[0]):  # the best option, or one tied with it
        color = theme.accent
    else:
        color = blend_colors(theme.card, theme.loss if value < 0 else theme.accent, 0.55)
    canvas.draw_rect(track, blend_colors(theme.card, theme.control, 0.45), 3)
    bar = Box(min(start_x, end_x), track.y, abs(end_x - start_x), track.height)
    canvas.draw_rect(bar, color, 3)
    canvas.draw_rect(Box(zero_x - 0.5, track.y - 3, 1, track.height + 6), theme.tertiary_text)


def _draw_utility_sum(canvas: Canvas, box: Box, option: Option, decision: Decision) -> None:
    box = draw_section_heading(canvas, box, option.label, "probability × utility")
    max_rows = max(1, int((box.height - 4) / SUM_ROW_HEIGHT + 0.01) - 1)
    shown_count = len(option.outcomes) if len(option.outcomes) <= max_rows else max_rows - 1
    shown, hidden = option.outcomes[:shown_count], option.outcomes[shown_count:]
    row_height = (box.height - 4) / (len(option.outcomes) + 1)
    row_height = min(max(row_height, SUM_ROW_HEIGHT), SUM_ROW_HEIGHT + 6)
    is_wide = box.width >= MIN_ALIGNED_SUM_WIDTH
    size = (16 if is_wide else 14) + (row_height > 24)
    label_width = max((measure_text(outcome.label, size) for outcome in shown), default=0)
    for outcome in shown:
        row, box = box.split_top(row_height)
        if is_wide:
            _draw_sum_term(canvas, row, outcome, size, label_width)
        else:
            draw_key_value(canvas, row, outcome.label, format_product(outcome), size)
    if hidden:
        row, box = box.split_top(row_height)
        subtotal = format_utility(compute_expected_utility(Option("", hidden)))
        draw_key_value(canvas, row, f"{len(hidden)} more outcomes", subtotal, size)
    separator, box = box.split_top(1, 3)
    canvas.draw_rect(separator._replace(y=separator.y + 1), canvas.theme.border)
    label = "expected utility" if decision.risk_tolerance is None else "expected value"
    row, total = box.split_top(row_height)[0], format_utility(compute_expected_utility(option))
    total_bounds = canvas.draw_text(total, row, size, align="right", bold=True)
    canvas.draw_text(label, row.split_right(total_bounds.width, 6)[1], size, bold=True)


def _draw_sum_term(
    canvas: Canvas, row: Box, outcome: Outcome, size: float, label_width: float
) -> None:
    """Draw one term in aligned columns, with a bar of its probability if there is space."""
    color, probability = canvas.theme.secondary_text, outcome.probability
    product_box, row = row.split_right(84)
    utility_box, row = row.split_right(92)
    probability_box, row = row.split_right(92)
    product = format_utility(probability * outcome.utility)
    canvas.draw_text(product, product_box, size, align="right")
    canvas.draw_text(f"{format_amount(outcome.utility)}  =", utility_box, size, color, "right")
    canvas.draw_text(f"{format_probability(probability)}  ×", probability_box, size, color, "right")
    canvas.draw_text(outcome.label, row, size, color)
    track = row.split_left(max(label_width, 120), 16)[1]
    if track.width >= 60:
        bar = Box.from_center(track.center, track.width, 8)
        draw_bar(canvas, bar, probability, canvas.theme.tertiary_text)


class KeyButton(NamedTuple):
    """A button that is equivalent to pressing `key`. With an `icon`, `label` only names it."""

    label: str
    key: str
    tooltip: str
    is_active: bool = False
    icon: str | None = None


THEME_BUTTON = KeyButton("Theme", "m", "Light or dark", icon="theme")
HELP_BUTTON = KeyButton("?", "?", "List the keys")


def draw_key_button(canvas: Canvas, box: Box, scene: Scene, button: KeyButton) -> None:
    """Draw `button` in `box`. A click sends its key to `scene`."""
    label, key, tooltip, is_active, icon = button
    tooltip = f"{tooltip}  ({key.capitalize()})"
    draw_button(canvas, box, label, partial(scene.handle_key, key), is_active, tooltip, icon)


def draw_button_group(canvas: Canvas, row: Box, scene: Scene, *buttons: KeyButton) -> Box:
    """Draw `buttons` at the right end of `row`, centered vertically. Return the rest of `row`."""
    for button in reversed(buttons):
        box, row = row.split_right(
            BUTTON_HEIGHT if button.icon else measure_button(button.label), 4
        )
        draw_key_button(
            canvas, Box.from_center(box.center, box.width, BUTTON_HEIGHT), scene, button
        )
    return row.split_right(14)[1]


def draw_playback_buttons(canvas: Canvas, row: Box, scene: Scene, is_playing: bool) -> None:
    """Fill `row` with the playback buttons of `scene`. If `is_playing`, play becomes pause."""
    buttons = [
        KeyButton("Start", "home", "To the start", icon="start"),
        KeyButton("Back", ",", "Step back", icon="back"),
        KeyButton("Play", "space", "Play or pause", True, "pause" if is_playing else "play"),
        KeyButton("Step", ".", "Step forward", icon="next"),
        KeyButton("End", "end", "To the end", icon="end"),
    ]
    for button, box in zip(buttons, row.split_columns(len(buttons), 4), strict=True):
        draw_key_button(canvas, box, scene, button)


def draw_speed_control(canvas: Canvas, row: Box, scene: Scene, speed: float) -> Box:
    """Draw `speed` between − and + buttons at the right of `row`. Return the rest of `row`."""
    faster_box, row = row.split_right(24)
    speed_box, row = row.split_right(44)
    slower_box, row = row.split_right(24, 4)
    draw_key_button(canvas, slower_box, scene, KeyButton("−", "-", "Slower"))
    draw_key_button(canvas, faster_box, scene, KeyButton("+", "+", "Faster"))
    canvas.draw_text(f"{speed:g}/s", speed_box, 14, canvas.theme.secondary_text, "center")
    return row
