"""Formatting of numbers, lists and columns, and sanitizing of users' text."""

from collections.abc import Iterable, Iterator, Sequence

lazy from rich.cells import cell_len

JOINERS = "\u200c\u200d"  # of zero width, in Persian names and in emoji


def format_percent(probability: float, decimals: int = 0) -> str:
    """Return `probability` as a percentage with `decimals` digits, never rounded to 0 or 100.

    >>> [format_percent(p) for p in (0, 0.001, 0.118, 0.999, 1)]
    ['0%', '<1%', '12%', '>99%', '100%']
    """
    return _format_bounded(100 * probability, 100, decimals) + "%"


def format_decimal(probability: float, decimals: int = 3) -> str:
    """Return `probability` with `decimals` digits, never rounded to 0 or 1.

    >>> [format_decimal(p) for p in (0, 1e-9, 0.1176, 1)]
    ['0', '<0.001', '0.118', '1']
    """
    return _format_bounded(probability, 1, decimals)


def _format_bounded(value: float, maximum: int, decimals: int) -> str:
    if value in (0, maximum):
        return str(int(value))
    resolution = 10.0**-decimals
    if round(value, decimals) <= 0:
        return f"<{resolution:.{decimals}f}"
    if round(value, decimals) >= maximum:
        return f">{maximum - resolution:.{decimals}f}"
    return f"{value:.{decimals}f}"


def format_signed(value: float, specification: str = ".6g") -> str:
    """Return `format(value, specification)` with a typographic minus sign, and no negative zero.

    >>> format_signed(-1234.5, ",.0f"), format_signed(-1e-9, "+.1f"), format_signed(-2e-9)
    ('−1,234', '+0.0', '−2e-09')
    """
    text = format(value, specification)
    if text.startswith("-") and not text.strip("-0.,%"):
        text = format(0.0, specification)
    return ("−" + text[1:] if text.startswith("-") else text).replace("inf", "∞")


def format_list(
    items: Iterable[object], conjunction: str = "and", max_count: int | None = None
) -> str:
    """Return `items` as a phrase joined by `conjunction`, in at most `max_count` parts.

    >>> format_list(["a", "b", "c"], "or"), format_list("abcde", max_count=3)
    ('a, b or c', 'a, b and 3 more')
    """
    names = [str(item) for item in items] or ["nothing"]
    if max_count and len(names) > max_count:
        names[max_count - 1 :] = [f"{len(names) - max_count + 1:,} more"]
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}" if len(names) > 1 else names[0]


def format_count(count: int, noun: str) -> str:
    """Return `count` with `noun` in the singular or the regular plural.

    >>> format_count(1, "pit"), format_count(2000, "cave")
    ('1 pit', '2,000 caves')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def sanitize_text(text: str) -> str:
    """Return `text` with each control character replaced, so that it cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(
        character
        if character.isprintable() or character in JOINERS
        else " "
        if character.isspace()
        else "?"
        for character in text
    )


def measure_width(text: str) -> int:
    """Return the number of terminal cells that `text` takes."""
    return len(text) if text.isascii() else cell_len(text)


def format_columns(rows: Iterable[Sequence[str]], indent: int = 2) -> Iterator[str]:
    """Yield `rows` as unstyled lines of left-aligned, sanitized columns after `indent` spaces.

    Styled tables use `rich.table`, whose import would add a fifth to a small query's time.
    """
    cells = [[sanitize_text(cell) for cell in row] for row in rows]
    widths = [max(map(measure_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell + " " * (width - measure_width(cell))
            for cell, width in zip(row, widths, strict=True)
        )
        yield (" " * indent + "  ".join(padded)).rstrip()
