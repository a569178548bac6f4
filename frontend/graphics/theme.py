"""The appearance of every scene: color themes, fonts, text metrics and icons.

Blue, vermilion and yellow stay distinct under the common kinds of color blindness. The main font is
Source Sans Pro, by Paul D. Hunt for Adobe, under the SIL Open Font License. A character that it
lacks falls back to a font installed on the system.
"""

import re
import tomllib
import warnings
from functools import cache, lru_cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
lazy from importlib.resources import files

lazy from pygame import font, freetype  # the terminal view needs only the colors

from ...utils.text import sanitize_text

type Color = tuple[int, int, int]

BLACK: Color = (0, 0, 0)
WHITE: Color = (255, 255, 255)
EQUAL_CONTRAST_LUMINANCE = (1.05 * 0.05) ** 0.5 - 0.05  # black and white contrast equally with it
MEASUREMENT_FONT_SIZE = 256  # large, so that rounding widths to whole pixels is negligible
MAX_TEXT_LENGTH = 1000  # characters; more never fit on a canvas
MAX_ORPHAN_LENGTH = 5  # a last line this short takes a word from the line before
ELLIPSIS = "…"
FADED_PREFIX = "faded "  # "faded pit" is the icon "pit" at FADED_OPACITY
FADED_OPACITY = 0.38
SHADOW_COLOR: Color = (16, 12, 8)

# Variation selectors only choose between the text and emoji forms of the previous character.
VARIATION_SELECTORS = re.compile("[\ufe00-\ufe0f]")
PROBE_FONT_SIZE = 16


def parse_color(hex_code: str) -> Color:
    """Return the channels of `hex_code`, written as `#rrggbb`."""
    red, green, blue = bytes.fromhex(hex_code.removeprefix("#"))
    return red, green, blue


def format_color(color: Color) -> str:
    """Return `color` as `#rrggbb`."""
    return "#" + bytes(color).hex()


def blend_colors(base: Color, other: Color, fraction: float) -> Color:
    """Interpolate linearly from `base` (at `fraction` 0) to `other` (at 1).

    >>> blend_colors((0, 0, 0), (200, 100, 0), 0.25)
    (50, 25, 0)
    """
    return (
        round(base[0] + (other[0] - base[0]) * fraction),
        round(base[1] + (other[1] - base[1]) * fraction),
        round(base[2] + (other[2] - base[2]) * fraction),
    )


@lru_cache(maxsize=1024)
def compute_luminance(color: Color) -> float:
    """Return the relative luminance of the sRGB `color`, as WCAG 2 defines it."""
    values = (channel / 255 for channel in color)
    red, green, blue = (v / 12.92 if v <= 0.04045 else ((v + 0.055) / 1.055) ** 2.4 for v in values)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def compute_contrast(first: Color, second: Color) -> float:
    """Return the WCAG 2 contrast ratio of two colors. Text needs at least 4.5.

    >>> round(compute_contrast(BLACK, WHITE))
    21
    """
    darker, lighter = sorted(map(compute_luminance, (first, second)))
    return (lighter + 0.05) / (darker + 0.05)


class Theme(NamedTuple):
    """A palette, by the role of each color."""

    name: str
    background: Color
    card: Color
    control: Color  # buttons, and the tracks of bars
    border: Color
    text: Color
    secondary_text: Color
    tertiary_text: Color
    accent: Color  # the chosen option, and whatever is safe or active
    loss: Color
    room: Color  # an unvisited room
    floor: Color  # a visited room
    pit: Color
    wumpus: Color
    gold: Color
    risk: Color

    def get_color(self, name: str) -> Color:
        """Return the color whose field is called `name`."""
        return getattr(self, name)

    def choose_text_color(self, fill: Color) -> Color:
        """Return black or white, whichever contrasts more with `fill`: always above 4.5."""
        return BLACK if compute_luminance(fill) >= EQUAL_CONTRAST_LUMINANCE else WHITE


DARK = Theme(
    name="dark",
    background=parse_color("#0e1117"),
    card=parse_color("#171c26"),
    control=parse_color("#262e3d"),
    border=parse_color("#364054"),
    text=parse_color("#f0f3f8"),
    secondary_text=parse_color("#b3bdcf"),
    tertiary_text=parse_color("#8d99b0"),
    accent=parse_color("#3ddbb4"),
    loss=parse_color("#f08a5d"),
    room=parse_color("#1f2633"),
    floor=parse_color("#3b4253"),
    pit=parse_color("#56a8f5"),
    wumpus=parse_color("#f2704b"),
    gold=parse_color("#f5d547"),
    risk=parse_color("#e879b9"),
)
LIGHT = Theme(
    name="light",
    background=parse_color("#eceff4"),
    card=parse_color("#ffffff"),
    control=parse_color("#dfe4ec"),
    border=parse_color("#c5cdd9"),
    text=parse_color("#161b26"),
    secondary_text=parse_color("#444f63"),
    tertiary_text=parse_color("#5a6578"),
    accent=parse_color("#00806a"),
    loss=parse_color("#c4501b"),
    room=parse_color("#edf0f5"),
    floor=parse_color("#f6ecd9"),
    pit=parse_color("#2b83d9"),
    wumpus=parse_color("#e2572b"),
    gold=parse_color("#e8b400"),
    risk=parse_color("#c2418c"),
)
THEMES = {theme.name: theme for theme in (DARK, LIGHT)}


def get_opposite_theme(theme: Theme) -> Theme:
    """Return the light theme if `theme` is dark, and the dark one otherwise."""
    return LIGHT if theme is DARK else DARK


@lru_cache(maxsize=8192)
def _measure_ems(text: str, bold: bool) -> float:
    runs = split_font_runs(sanitize_text(text), bold)
    width = sum(load_font(path, MEASUREMENT_FONT_SIZE).size(run)[0] for path, run in runs)
    return width / MEASUREMENT_FONT_SIZE


def measure_text(text: str, size: float, bold: bool = False) -> float:
    """Return the width of `text` at font size `size`, in the unit of `size`."""
    return _measure_ems(text[:MAX_TEXT_LENGTH], bold) * size


@lru_cache(maxsize=4096)
def truncate_to_width(text: str, size: float, width: float, bold: bool = False) -> str:
    """Return `text`, cut and ended with an ellipsis if it exceeds `width` at font size `size`."""
    text = sanitize_text(text[:MAX_TEXT_LENGTH])
    full_width = measure_text(text, size, bold)
    if full_width <= max(width, 0) + 0.01:
        return text
    length = min(len(text), int(len(text) * max(width, 0) / full_width) + 4)
    while length and measure_text(text[:length].rstrip() + ELLIPSIS, size, bold) > width:
        length -= 1
    return text[:length].rstrip() + ELLIPSIS if length else ""


@lru_cache(maxsize=512)
def wrap_text(text: str, size: float, width: float, bold: bool = False) -> tuple[str, ...]:
    """Break `text` greedily into lines no wider than `width` at font size `size`."""
    lines: list[str] = []
    line_width, space_width = 0.0, measure_text(" ", size, bold)
    for word in text[:MAX_TEXT_LENGTH].split():
        word_width = measure_text(word, size, bold)
        if lines and line_width + space_width + word_width <= width - 1:
            lines[-1] += f" {word}"
            line_width += space_width + word_width
        else:
            lines.append(word)
            line_width = word_width
    if len(lines) > 1 and len(lines[-1]) <= MAX_ORPHAN_LENGTH and lines[-2].count(" ") > 3:
        lines[-2], _, word = lines[-2].rpartition(" ")
        lines[-1] = f"{word} {lines[-1]}"
    return tuple(lines)


@cache
def load_icons() -> dict[str, dict[str, str]]:
    """Return the default tint and the SVG template of each icon in `icons.toml`."""
    return tomllib.loads(Path(__file__).with_name("icons.toml").read_text(encoding="utf-8"))


@cache
def build_icon_svg(
    name: str, theme: Theme, color: Color | None = None, quarter_turns: float = 0
) -> str:
    """Return an icon as SVG elements in a square of side 100.

    Parameters
    ----------
    name
        A key of `icons.toml`, optionally preceded by `FADED_PREFIX`.
    theme
        Supplies the icon's default tint.
    color
        Overrides that tint.
    quarter_turns
        Counterclockwise rotation, in units of 90 degrees.
    """
    icon = load_icons()[name.removeprefix(FADED_PREFIX)]
    color = color or theme.get_color(icon["tint"])
    tint, shade = format_color(color), format_color(blend_colors(color, SHADOW_COLOR, 0.5))
    pen = f'fill="none" stroke="{tint}" stroke-linecap="round" stroke-linejoin="round"'
    svg = icon["svg"].format(tint=tint, shade=shade, pen=pen)
    if name.startswith(FADED_PREFIX):
        svg = f'<g opacity="{FADED_OPACITY}">{svg}</g>'
    if quarter_turns:
        svg = f'<g transform="rotate({-90 * quarter_turns} 50 50)">{svg}</g>'
    return svg


@cache
def get_font_path(bold: bool) -> Path:
    """Return the file of the main font, in semibold if `bold` is true."""
    name = f"SourceSansPro-{'Semibold' if bold else 'Regular'}.ttf"
    return Path(str(files("font_source_sans_pro") / "files" / name))


@cache
def load_font(path: Path, pixel_size: int) -> font.Font:
    """Open the font file at `path`, with an em of `pixel_size` pixels."""
    font.init()
    return font.Font(path, pixel_size)


def split_font_runs(text: str, bold: bool) -> list[tuple[Path, str]]:
    """Split `text` into runs of consecutive characters that one font file can draw.

    Parameters
    ----------
    text
        One line of printable text.
    bold
        Whether the main font is the semibold one.
    """
    main_font = get_font_path(bold)
    if text.isascii():
        return [(main_font, text)]
    characters = VARIATION_SELECTORS.sub("", text)
    runs = groupby(characters, key=lambda character: _choose_font(character, main_font))
    return [(path, "".join(run)) for path, run in runs] or [(main_font, "")]


@lru_cache(maxsize=4096)
def _choose_font(character: str, main_font: Path) -> Path:
    if _has_glyph(main_font, character):
        return main_font
    return next((path for path in _list_system_fonts() if _has_glyph(path, character)), main_font)


def _has_glyph(path: Path, character: str) -> bool:
    face = _open_scalable_face(path)
    return face is not None and any(face.get_metrics(character, size=PROBE_FONT_SIZE))


@lru_cache(maxsize=32)
def _open_scalable_face(path: Path) -> freetype.Font | None:
    """Return None for a bitmap font or an unreadable file."""
    freetype.init()
    try:
        face = freetype.Font(path, ucs4=True)
    except OSError:
        return None
    return face if face.scalable else None


@cache
def _list_system_fonts() -> list[Path]:
    """Return one file for each installed family, proportional sans-serif families first."""
    with warnings.catch_warnings(action="ignore"):  # pygame warns if fontconfig is not installed
        families = sorted(font.get_fonts(), key=lambda f: ("sans" not in f, "mono" in f, f))
    paths = filter(None, map(font.match_font, families))
    return [Path(path) for path in dict.fromkeys(paths)]
