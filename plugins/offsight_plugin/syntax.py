"""The little that the plug-ins read of a command's text themselves."""

from __future__ import annotations

import re

from .client import OffsightError

# A string, a character, or a name that starts with `$`. A quote inside a number separates its digits.
TOKEN = re.compile(r""" "(?:\\.|[^"\\])*" | \b\d[\w']* | '(?:\\.|[^'\\])*' | \$(\$?\w*) """, re.VERBOSE)


def dollar_names(expression: str) -> set[str]:
    """What follows each `$` outside literals: `x`, `3`, an empty name for `$`, and `$2` for `$$2`."""
    if "$" not in expression:
        return set()
    return {token[1] for token in TOKEN.finditer(expression) if token[1] is not None}


def split_breakpoint(text: str) -> tuple[str, str]:
    """The location and the condition of `LOCATION if CONDITION`. The condition may be missing."""
    location, *condition = (part.strip() for part in re.split(r"(?:^|\s)if(?=[\s(]|$)", text, maxsplit=1))
    if not location or condition == [""] or any(ord(character) < 32 and character != "\t" for character in text):
        raise OffsightError("usage: obreak LOCATION [if CONDITION]")
    return location, "".join(condition)


def file_and_line(location: str) -> tuple[str, int] | None:
    found = re.fullmatch(r"""(['"]?)(.+)\1:(\d+)""", location)
    return (found[2], int(found[3])) if found else None
