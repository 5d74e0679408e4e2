"""A value in a notebook: a table for a grid or a map, and a tree that unfolds for a class."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from . import _html
from ._errors import Error, Refused
from ._places import Frame
from ._slices import Slice
from ._value import Value

MAX_DEPTH = 3
# For one display in all, so that it stays quick and small.
MAX_CELLS = 600


def _at(whole: Value | Slice, position: int) -> Value | Slice | Refused:
    try:
        part: Value | Slice = whole[position]
    except Refused as refusal:
        return refusal
    return part


def _kind(part: Value | Slice | Refused) -> str:
    if isinstance(part, Refused):
        return "refused"
    return "grid" if isinstance(part, Slice) else part._native.contents()[0]


class _Page:
    def __init__(self) -> None:
        self.cells = 0

    def cell(self, part: Value | Slice | Refused, depth: int) -> str:
        self.cells += 1
        if isinstance(part, Refused):
            return _html.faint(f"{part.code}: {part.message}")
        try:
            line = _html.code(part)
            inside = self.inside(part, depth + 1) if depth < MAX_DEPTH and self.cells < MAX_CELLS else None
        except Refused as refusal:
            return self.cell(refusal, depth)
        return f"<details><summary>{line}</summary>{inside}</details>" if inside else line

    def named(self, parts: Iterable[tuple[object, Value | Slice | Refused]], count: int, depth: int) -> str:
        shown = itertools.islice(parts, _html.MAX_ROWS)
        rows = [(_html.code(name), self.cell(part, depth)) for name, part in shown]
        return _html.table((), rows, count - len(rows))

    def grid(self, whole: Value | Slice, depth: int) -> str:
        rows = [_at(whole, position) for position in range(min(len(whole), _html.MAX_ROWS))]
        matrix = [row for row in rows if not isinstance(row, Refused) and _kind(row) == "grid"]
        if not rows or len(matrix) < len(rows) or len({len(row) for row in matrix}) > 1:
            return self.named(((f"[{at}]", row) for at, row in enumerate(rows)), len(whole), depth)
        columns = range(min(len(matrix[0]), _html.MAX_COLUMNS))
        rest = ["…"] * (len(matrix[0]) > len(columns))
        cells = [
            [_html.faint(f"[{at}]"), *(self.cell(_at(row, column), MAX_DEPTH) for column in columns), *rest]
            for at, row in enumerate(matrix)
        ]
        return _html.table(["", *(f"[{column}]" for column in columns), *rest], cells, len(whole) - len(rows))

    def inside(self, part: Value | Slice, depth: int) -> str | None:
        kind = _kind(part)
        if isinstance(part, Slice) or kind == "grid":
            return self.grid(part, depth) if len(part) else None
        if kind == "members":
            members = part.members_()
            return self.named(members.items(), len(members), depth) if members else None
        if kind == "map" and len(part):
            return self.named(part.items_(), len(part), depth)
        if kind == "list" and len(part):
            return self.named(((f"[{at}]", item) for at, item in enumerate(part)), len(part), depth)
        return None


def value_html(value: Value | Slice) -> str | None:
    """`None` has the notebook show the value's `repr`."""
    try:
        title = _html.faint(value.type_.name if isinstance(value, Value) else "slice")
        return f"<div>{title} {_Page().inside(value, 0) or _html.code(value)}</div>"
    except Refused:
        return None


def locals_html(frame: Frame) -> str:
    try:
        variables = frame.locals()
    except (Refused, Error):
        return ""
    return _Page().named(variables.items(), len(variables), 0)
