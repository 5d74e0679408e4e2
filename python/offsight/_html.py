"""Pieces of HTML for notebooks. All text passes through `text`, since a core may come from a stranger."""

from __future__ import annotations

import html
from collections.abc import Iterable

from ._native import escape

MAX_ROWS = 20
MAX_COLUMNS = 12
MAX_TEXT = 200


def cut(words: str, length: int = MAX_TEXT) -> str:
    return words if len(words) <= length else words[: length - 1] + "…"


def text(words: object) -> str:
    # A path may hold bytes that are not UTF-8.
    printable = str(words).encode("utf-8", "backslashreplace").decode()
    # Notebooks would take what lies between two dollars for a formula.
    return html.escape(escape(printable)).replace("$", "<span>$</span>")


def code(words: object) -> str:
    return f"<code>{text(cut(str(words)))}</code>"


def faint(words: object) -> str:
    return f'<span style="opacity:.6">{text(cut(str(words)))}</span>'


def block(lines: object) -> str:
    return "<pre>" + "\n".join(map(text, str(lines).split("\n"))) + "</pre>"


def table(headings: Iterable[object], rows: Iterable[Iterable[str]], more: int = 0) -> str:
    """The headings are text, and the cells are HTML. `more` rows are left out."""
    head = "".join(f"<th>{text(heading)}</th>" for heading in headings)
    body = "".join(
        "<tr>" + "".join(f'<td style="text-align:left">{cell}</td>' for cell in row) + "</tr>" for row in rows
    )
    rest = f"<div>{faint(f'… {more:,} more')}</div>" if more > 0 else ""
    return f"<table>{head and f'<thead><tr>{head}</tr></thead>'}<tbody>{body}</tbody></table>{rest}"
