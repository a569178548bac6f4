"""Parsing by a lark grammar, with errors that a user can act on."""

import re
from functools import cache
from typing import Any, Protocol

from lark import Lark, UnexpectedInput, UnexpectedToken

from ..errors import InputError

MAX_TOKEN_COUNT = 1_000_000  # in a file; the largest standard network has 34,000
C_STYLE_COMMENT = r"//[^\n]*|/\*(?s:.*?)(?:\*/|(?P<unclosed>\Z))"


class Tree(Protocol):
    """A rule's name, and what it matched: tokens, which are strings, and more trees."""

    data: str
    children: list[Any]


def parse_text(grammar: str, text: str, language: str) -> Tree:
    """Return the LALR parse of `text` by the lark `grammar`. Errors call the format `language`."""
    try:
        return _build_parser(grammar).parse(text)
    except UnexpectedInput as error:
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            raise InputError(f"not valid {language}: it ends too soon") from None
        rest = text[error.pos_in_stream or 0 :][:40].partition("\n")[0]
        line = f"line {error.line}: " if "\n" in text else ""
        raise InputError(f"{line}not valid {language} at {rest!r}") from None


def strip_comments(text: str, comment: str) -> str:
    """Return `text` with every match of `comment` outside quotation marks blanked, line for line.

    A file with too many tokens to parse in seconds is refused here, before the work begins.
    """
    if sum(map(text.count, (";", "{", '"', "%", "//", "/*"))) > MAX_TOKEN_COUNT:
        raise InputError(
            f"more than the limit of {MAX_TOKEN_COUNT:,} statements, quotation marks and comments"
        )

    def replace_comment(match: re.Match[str]) -> str:
        if match.lastgroup == "unclosed":
            raise InputError(f"line {text.count(chr(10), 0, match.start()) + 1}: unclosed comment")
        return match[0] if match[0].startswith('"') else " " + "\n" * match[0].count("\n")

    return re.sub(rf'"(?:\\"|[^"\n])*+"?|{comment}', replace_comment, text)


@cache
def _build_parser(grammar: str) -> Lark:
    return Lark(grammar, parser="lalr")
