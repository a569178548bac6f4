"""Terminal styles, layout helpers, the decision table and charts, all as lines of rich `Text`.

The colors are legible on a light or a dark background, and no meaning depends on color alone.
"""

import textwrap
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import zip_longest

from rich.cells import cell_len
from rich.text import Text
lazy import numpy as np

from ...decision.options import Decision, Option, compute_expected_utility
from ...utils.text import format_percent, sanitize_text
from ..formatting import format_amount, format_product, format_utility, get_value_label
from ..graphics.theme import DARK, blend_colors, format_color
lazy from ...decision.sensitivity import TornadoBar
lazy from ...utils.derivation import Derivation
lazy from ...worlds.flight.times import HOUR, format_time
lazy from ..graphics.derivation_panel import ScrollState
lazy from ..viewmodels import model_text
lazy from ..viewmodels.key_bindings import HelpTable
lazy from ..viewmodels.model_state import FlightCurve, FlightCurves

FAINT = "dim"
STRONG = "bold"
SELECTED = "bold reverse"
CHOSEN = KEY = "bold #14a085"
GAIN = "#14a085"
LOSS = "#d9662b"
RULE = "#808896"
OBJECT_STYLES = {
    "pit": "bold #3d8fe0",
    "breeze": "#3d8fe0",
    "wumpus": "bold #e0603a",
    "dead wumpus": "dim",
    "stench": "#e0603a",
    "gold": "bold #c99a06",
}
VERTICAL_BLOCKS = " ▁▂▃▄▅▆▇█"
HORIZONTAL_BLOCKS = " ▏▎▍▌▋▊▉█"
HEAT_LEVEL_COUNT = 20
MIN_BAR_WIDTH = 4
MIN_DECIMALS_WIDTH = 22  # a narrower decision table rounds its values, to keep the labels
MAX_WRAPPED_LENGTH = 2000  # characters
AXIS_WIDTH = 8  # columns for the numbers beside a chart
COLUMN_GAP = 2

type Cell = str | Text


@cache
def _build_heat_style(color_name: str, level: int) -> str:
    fraction = 0.15 + 0.85 * level / HEAT_LEVEL_COUNT
    fill = blend_colors(DARK.room, DARK.get_color(color_name), fraction)
    return f"{format_color(DARK.choose_text_color(fill))} on {format_color(fill)}"


def get_heat_style(color_name: str, strength: float) -> str:
    """Return a style whose background is the theme color `color_name` at `strength`, 0 to 1."""
    return _build_heat_style(color_name, round(HEAT_LEVEL_COUNT * strength)) if strength else FAINT


def truncate_text(text: Cell, width: int, style: str = "") -> Text:
    """Return `text` at exactly `width` cells: padded, or cut with an ellipsis."""
    line = Text(sanitize_text(text), style) if isinstance(text, str) else text.copy()
    line.truncate(max(width, 0), overflow="ellipsis" if width > 0 else "crop", pad=True)
    return line


def justify_pair(left: Cell, right: Cell, width: int) -> Text:
    """Return a line of `width` cells with `right` at its end. `left` is cut if necessary."""
    right_width = cell_len(str(right))
    return truncate_text(
        Text.assemble(truncate_text(left, width - right_width - 1), " ", right), width
    )


def wrap_text(text: str, width: int, max_lines: int, style: str = "") -> list[Text]:
    """Wrap `text` to `width`. If it needs more than `max_lines`, the last ends in an ellipsis."""
    if max_lines <= 0:
        return []
    text = sanitize_text(text[:MAX_WRAPPED_LENGTH])
    lines = textwrap.wrap(text, max(width, 4), max_lines=max_lines, placeholder="…")
    return [Text(line, style) for line in lines]


def join_columns(
    columns: Sequence[tuple[Sequence[Text], int]], gap: int = COLUMN_GAP
) -> list[Text]:
    """Return `columns` side by side and `gap` cells apart. Each is its lines and its width.

    A `rich.table.Table` would do the same, but it doubles the time of a frame.
    """
    widths, separator = [width for _, width in columns], Text(" " * gap)
    rows = zip_longest(*(lines for lines, _ in columns), fillvalue="")
    return [separator.join(map(truncate_text, row, widths, strict=True)) for row in rows]


def render_table(header: Sequence[str], rows: Sequence[Sequence[Cell]], align: str) -> list[Text]:
    """Return an indented table in which nothing is cut.

    Parameters
    ----------
    header
        The column titles, or none.
    rows
        The cells. A plain string is sanitized.
    align
        For each column, `<` to align it left or `>` to align it right.
    """
    titles = [[Text(sanitize_text(title), FAINT) for title in header]] if header else []
    columns: list[tuple[Sequence[Text], int]] = [([], 0)]  # the gap after it is the indent
    for cells, side in zip(zip(*titles, *rows, strict=True), align, strict=False):
        texts = [Text(sanitize_text(c)) if isinstance(c, str) else c.copy() for c in cells]
        width = max(text.cell_len for text in texts)
        for text in texts:
            text.align("left" if side == "<" else "right", width)
        columns.append((texts, width))
    lines = join_columns(columns)
    for line in lines:
        line.rstrip()
    return lines


def center_range(center: int, count: int, limit: int) -> range:
    """Return `count` coordinates around `center`, shifted to lie between 1 and `limit`."""
    first = max(1, min(center - count // 2, limit - count + 1))
    return range(first, first + count)


def fit_screen(
    top: Sequence[Text], body: Sequence[Text], bottom: Sequence[Text], width: int, height: int
) -> list[Text]:
    """Return exactly `height` lines of `width` cells: `top`, `body` cut or padded, `bottom`."""
    body_height = max(height - len(top) - len(bottom), 0)
    padded_body = [*body, *[Text()] * body_height][:body_height]
    return [truncate_text(line, width) for line in (*top, *padded_body, *bottom)]


def render_hints(hints: Iterable[tuple[str, str]]) -> Text:
    """Return one line of (key, description) `hints`."""
    return Text("  ").join(Text.assemble((key, KEY), (f" {text}", FAINT)) for key, text in hints)


def render_key_help(help_table: HelpTable, width: int) -> list[Text]:
    """Return `help_table` in two columns that together are `width` cells wide."""
    groups = list(help_table.items())
    columns: list[list[Text]] = []
    for half in (groups[: max(len(groups) // 2, 1)], groups[max(len(groups) // 2, 1) :]):
        key_width = max((len(key) for _, rows in half for key, _ in rows), default=0) + 1
        columns.append([])
        for title, rows in half:
            lines = (Text.assemble((key.ljust(key_width), KEY), text) for key, text in rows)
            columns[-1] += [Text(title, STRONG), *lines, Text()]
    left_width = min(width * 11 // 20, 50)
    return join_columns([(columns[0], left_width), (columns[1], width - left_width)], 0)


def scroll_lines(lines: list[Text], scroll: ScrollState, height: int) -> list[Text]:
    """Return at most `height` of `lines` from the position `scroll`, which is clamped."""
    is_scrollable = len(lines) > height > 1
    page_height = max(height - is_scrollable, 0)
    start = scroll.first_row = min(scroll.first_row, max(len(lines) - page_height, 0))
    position = f"↑↓ scroll: lines {start + 1} to {start + page_height} of {len(lines)}"
    return lines[start : start + page_height] + [Text(position, FAINT)] * is_scrollable


def render_derivation(
    derivation: Derivation, scroll: ScrollState, width: int, height: int
) -> list[Text]:
    """Return at most `height` lines of `derivation`, wrapped to `width`, from `scroll`."""
    lines = derivation.to_text(width).splitlines()
    styled = [Text(line, "" if line.startswith(" ") else STRONG) for line in lines]
    return scroll_lines(styled, scroll, height)


def render_bar(fraction: float, width: int, style: str = GAIN) -> Text:
    """Return a bar filled to `fraction` of `width`. Any positive `fraction` is visible.

    >>> render_bar(0.45, 5).plain
    '██▎  '
    """
    full_count, eighths = divmod(max(round(fraction * width * 8), fraction > 0), 8)
    return Text(("█" * full_count + HORIZONTAL_BLOCKS[eighths])[:width].ljust(width), style)


def render_decision(
    decision: Decision, width: int, height: int | None = None, opened: int | None = None
) -> list[Text]:
    """Return a row with a bar for each option of `decision`, best first.

    Parameters
    ----------
    decision
        The options and their values.
    width, height
        The size available. With no `height`, every option is listed.
    opened
        The index of the option whose sum is listed under it.
    """
    option_count = len(decision.options)
    sum_lines = [] if opened is None else render_utility_sum(decision.options[opened], width)
    height = option_count + len(sum_lines) if height is None else height
    if sum_lines and len(sum_lines) >= height:  # keep the total, and one line for the option
        sum_lines = [*sum_lines[: max(height - 2, 0)], sum_lines[-1]][: max(height - 1, 0)]
    row_count = height - len(sum_lines)
    row_count -= 3 < row_count < option_count  # one line counts the hidden options
    first_index = max(0, (opened or 0) - row_count + 1)
    indices = range(first_index, min(first_index + row_count, option_count))
    lines: list[Text] = []
    for index, row in zip(
        indices, _render_option_rows(decision, indices, width, opened), strict=True
    ):
        lines += [row, *sum_lines] if index == opened else [row]
    if len(indices) < option_count and len(lines) < height:
        lines.append(truncate_text(f"  and {option_count - len(indices)} more", width, FAINT))
    return lines


def render_options(decision: Decision, opened: int | None, width: int, height: int) -> list[Text]:
    """Return the decision table. If no option is `opened`, the best one is, where it fits."""
    option_count = len(decision.options)
    if opened is not None:
        opened = min(opened, option_count - 1)
    elif height >= 3 + option_count + len(decision.choice.outcomes):
        opened = 0
    heading = [render_decision_heading(decision, width)] if height > 6 else []
    return heading + render_decision(decision, width, height - len(heading), opened)


def render_decision_heading(decision: Decision, width: int) -> Text:
    """Return the column titles for `decision`, `width` cells wide."""
    return justify_pair(Text("options", FAINT), Text(get_value_label(decision), FAINT), width)


def render_utility_sum(option: Option, width: int) -> list[Text]:
    """Return a line of probability × utility for each outcome of `option`, and their sum."""
    rows = [(outcome.label, format_product(outcome)) for outcome in option.outcomes]
    rows.append(("sum", f"= {format_utility(compute_expected_utility(option))}"))
    return [
        justify_pair(Text(f"    {sanitize_text(label)}", FAINT), term, width)
        for label, term in rows
    ]


def _render_option_rows(
    decision: Decision, indices: range, width: int, opened: int | None
) -> list[Text]:
    values, has_decimals = decision.values, width >= MIN_DECIMALS_WIDTH
    texts = {
        index: format_utility(values[index])
        if has_decimals
        else format_amount(round(values[index]))
        for index in indices
    }
    value_width = max(map(len, texts.values()), default=0)
    label_width = max((cell_len(decision.options[index].label) for index in indices), default=0)
    label_width = min(label_width, width - value_width - 3)
    bar_width = width - label_width - value_width - 4
    lines: list[Text] = []
    for index in indices:
        style = STRONG if index == opened else "" if index else CHOSEN
        marker = "▾" if index == opened else " " if index else "▸"
        label = truncate_text(decision.options[index].label, label_width, style)
        line = Text.assemble((f"{marker} ", style), label)
        if bar_width >= MIN_BAR_WIDTH:
            line = Text.assemble(line, " ", _render_utility_bar(values, index, bar_width))
        line.append(texts[index].rjust(width - line.cell_len), style)
        lines.append(truncate_text(line, width))
    return lines


def _render_utility_bar(values: Sequence[float], index: int, width: int) -> Text:
    """Return a bar from 0 to `values[index]`: solid for a gain and hollow for a loss.

    If no value is positive, bars start at the left instead, so that the best is the longest.
    """
    value, low, high = values[index], min(*values, 0), max(*values, 0)
    if high == 0:
        length = 1 + round((value - low) / (-low or 1) * (width - 1)) if low else width
        symbol, style = ("□", LOSS) if index else ("■", GAIN)
        return Text((symbol * length).ljust(width), style)
    start, end = sorted(round((point - low) / (high - low) * width) for point in (0, value))
    symbol, style = ("■", GAIN) if value > 0 else ("□", LOSS)
    return Text.assemble(" " * start, (symbol * (end - start), style), " " * (width - end))


def render_flight_chart(chart: FlightCurves, width: int, rows: int = 5) -> list[Text]:
    """Return the curves of `chart`, each `rows` high, over one time axis `width` cells wide."""
    first_time, last_time = chart.times[0], chart.times[-1]
    if first_time == last_time:
        return []
    times = np.linspace(first_time, last_time, max(width - AXIS_WIDTH - 3, 10))

    def find_column(time: float) -> int:
        return int(abs(times - time).argmin())

    lines: list[Text] = []
    for curve in chart.curves:
        values = np.interp(times, chart.times, curve.values)
        lines.append(Text(" " * AXIS_WIDTH + " " + curve.title, FAINT))
        lines += _render_area_chart(curve, values.tolist(), rows, find_column(chart.best))
    ticks, labels = ["─"] * len(times), [" "] * (len(times) + 5)
    hours = range(-(-first_time // HOUR) * HOUR, last_time + 1, HOUR)
    for time in [chart.best, *chart.listed, *hours]:
        column = find_column(time)
        if set(labels[max(column - 1, 0) : column + 6]) == {" "}:
            ticks[column] = "▲" if time == chart.best else "┬"
            labels[column : column + 5] = format_time(time)
    label_line = Text((" " * (AXIS_WIDTH - 1) + "".join(labels)).rstrip())
    label_line.highlight_words([format_time(chart.best)], CHOSEN)
    return [*lines, Text(" " * AXIS_WIDTH + "└" + "".join(ticks), RULE), label_line]


def _render_area_chart(
    curve: FlightCurve, values: list[float], row_count: int, best_column: int
) -> list[Text]:
    def format_tick(value: float) -> str:
        return (
            format_percent(value) if curve.is_probability else format_amount(float(f"{value:.3g}"))
        )

    eighths = [round(8 * row_count * (v - curve.low) / (curve.high - curve.low)) for v in values]
    labels = {0: format_tick(curve.low), row_count - 1: format_tick(curve.high)}
    lines: list[Text] = []
    for row in reversed(range(row_count)):
        area = Text("".join(VERTICAL_BLOCKS[min(max(h - 8 * row, 0), 8)] for h in eighths), RULE)
        area.stylize(GAIN, best_column, best_column + 1)
        label = labels.get(row, "")[:AXIS_WIDTH].rjust(AXIS_WIDTH)
        lines.append(Text.assemble(label, ("│", RULE), area))
    return lines


def render_tornado_chart(bars: Sequence[TornadoBar], baseline: float, width: int) -> list[Text]:
    """Return how far each of `bars` takes the value below `baseline` (hollow) and above (solid)."""
    endpoints = [baseline, *(value for bar in bars for value in (bar.low, bar.high))]
    low, high = min(endpoints), max(endpoints)
    value_width = max(cell_len(format_utility(value)) for value in endpoints)
    column_count = max(min(width - 2 * value_width - 10, 50), 10)

    def find_column(value: float) -> int:
        return round((value - low) / ((high - low) or 1) * column_count)

    lines: list[Text] = []
    for bar in bars:
        minimum, maximum = min(bar.low, bar.high, baseline), max(bar.low, bar.high, baseline)
        name = Text(f"  {sanitize_text(bar.parameter.name)}", STRONG)
        title = Text.assemble(name, f" = {model_text.describe_parameter_range(bar)}")
        flips = sanitize_text(model_text.describe_flips(bar))
        fits = title.cell_len + cell_len(flips) + 2 <= width
        lines += [title + f"; {flips}"] if fits else [title, Text(f"    {flips}")]
        lines.append(
            Text.assemble(
                f"    {' ' * find_column(minimum)}{format_utility(minimum):>{value_width}} ",
                ("□" * (find_column(baseline) - find_column(minimum)), LOSS),
                ("│", RULE),
                ("■" * (find_column(maximum) - find_column(baseline)), GAIN),
                f" {format_utility(maximum)}",
            )
        )
    return lines
