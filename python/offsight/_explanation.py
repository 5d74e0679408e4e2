"""What happened to a program."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from . import _html

if TYPE_CHECKING:
    from ._native import _Explained
    from ._places import Location


class Explanation:
    """Why a program crashed or hangs. `str` gives the text of `offsight explain`. It outlives the stop.

    What does not apply, or is not certain, is `None`.
    """

    json: dict[str, Any]
    """All that `offsight explain --json` writes."""
    cause: str | None
    """Such as `null-pointer`, `exception` or `deadlock`, or `none`. Unrelated cores have no common one."""
    summary: str
    message: str | None
    """The program's own words: an assertion, an exception's type and `what()`, or the allocator's complaint."""
    address: int | None
    """The address that was accessed."""
    frame: Location | None
    """The innermost frame of the program's own code."""
    stack: list[Location]
    thread: int | tuple[int, ...] | None
    """The number of the thread that faulted, or on a GPU its `threadIdx`."""
    block: tuple[int, ...] | None
    rank: int | None
    """In a job, the rank that crashed first, or in a hang the one to look at."""
    culprit: tuple[str, str] | None
    """The sub-expression whose value caused the fault, and that value."""
    values: dict[str, str]
    """The values of the statement's sub-expressions."""

    def __init__(self, explained: _Explained) -> None:
        from ._places import Location

        line, self._text, frame, stack = explained
        self.json = fields = json.loads(line)
        self.cause, self.summary, self.message = fields["cause"], fields["summary"], fields["message"]
        self.address = int(fields["address"], 16) if fields["address"] else None
        self.frame = frame and Location(frame)
        self.stack = [Location(info) for info in stack]
        self.thread = tuple(fields["thread"]) if isinstance(fields["thread"], list) else fields["thread"]
        self.block = fields["block"] and tuple(fields["block"])
        self.rank = fields["rank"]
        self.culprit = fields["culprit"] and (fields["culprit"]["expr"], fields["culprit"]["value"])
        self.values = {operand["expr"]: operand["value"] for operand in fields["values"] or ()}

    def __str__(self) -> str:
        return self._text.rstrip("\n")

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return _html.block(self)
