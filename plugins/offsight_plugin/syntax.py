"""The little that the plug-ins read of a command's text themselves."""

from __future__ import annotations

import re

from .client import OffsightError

# A string, a character, or a name that starts with `$`. A quote inside a number separates its digits.
TOKEN = re.compile(r""" "(?:\\.|[^"\\])*" | \b\d[\w']* | '(?:\\.|[^'\\])*' | \$(\$?\w*) """, re.VERBOSE)
QUOTED_RANGE = re.compile(r""" --for [=\s]+ (['"]) (.*?) \1 """, re.VERBOSE)
QUOTED_EXPRESSION = re.compile(r""" ' ([^'\\]{2,}) ' \s* $ """, re.VERBOSE)


def dollar_names(expression: str) -> set[str]:
    """What follows each `$` outside literals: `x`, `3`, an empty name for `$`, and `$2` for `$$2`."""
    if "$" not in expression:
        return set()
    return {token[1] for token in TOKEN.finditer(expression) if token[1] is not None}


def without_quotes(arguments: str) -> str:
    """The arguments of `owhere` or `otable`, without the quotes around its ranges or around its whole expression."""
    return QUOTED_EXPRESSION.sub(r"\1", QUOTED_RANGE.sub(r"\2", arguments))


def split_breakpoint(text: str) -> tuple[str, str]:
    """The location and the condition of `LOCATION if CONDITION`. The condition may be missing."""
    location, *condition = (part.strip() for part in re.split(r"(?:^|\s)if(?=[\s(]|$)", text, maxsplit=1))
    if not location or condition == [""] or any(ord(character) < 32 and character != "\t" for character in text):
        raise OffsightError("usage: obreak LOCATION [if CONDITION]")
    return location, "".join(condition)


def file_and_line(location: str) -> tuple[str, int] | None:
    found = re.fullmatch(r"""(['"]?)(.+)\1:(\d+)""", location)
    return (found[2], int(found[3])) if found else None
