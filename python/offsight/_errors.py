"""Exceptions, notes and warnings."""

from __future__ import annotations

import sys
import warnings
from types import FrameType
from typing import TYPE_CHECKING, NamedTuple, TypeVar

if TYPE_CHECKING:
    from ._native import Remark, _Caveats, _Either

T = TypeVar("T")
MAX_WARNINGS = 3


class Error(Exception):
    """A file, a process, a thread or a range cannot be used."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}; {self.remedy}"


class Refused(Exception):
    """An expression or a value has no answer that is sure to be the compiler's."""

    code: str
    """Its kind, such as `unknown-name` or `optimised-out`."""
    message: str
    help: list[str]
    """What to do about it."""
    suggestions: list[str]
    """C++ to add to the program."""
    expression: str | None
    span: tuple[int, int] | None
    """The characters of `expression` that it is about."""

    def __init__(self, remark: Remark) -> None:
        super().__init__(remark)
        self._remark = remark
        self.code, self.message = remark["code"], remark["message"]
        self.help, self.suggestions = remark["help"], remark["suggestions"]
        self.expression, self.span = remark["expression"], remark["span"]

    def __str__(self) -> str:
        return self._remark["text"]

    def __repr__(self) -> str:
        return f"<{self.code}: {self.message!r}>"

    def __reduce__(self) -> tuple[type[Refused], tuple[Remark]]:
        return type(self), (self._remark,)


class NoMember(Refused, AttributeError):
    """A value has no data member of this name."""


class OutOfRange(Refused, IndexError):
    """A value has no element at this index."""


class NoKey(Refused, KeyError):
    """A map does not have this key."""


class Caveat(UserWarning):
    """Something that an answer rests on: a missing library, the binary without its source, or an overflow."""


class Note(NamedTuple):
    """Something to know about a value, such as the code that the binary lacks for it."""

    code: str
    message: str
    help: list[str]
    suggestions: list[str]

    @classmethod
    def _of(cls, remark: Remark) -> Note:
        return cls(remark["code"], remark["message"], remark["help"], remark["suggestions"])


def refusal(remark: Remark) -> Refused:
    return Refused(remark)


def own_remark(code: str, message: str) -> Remark:
    text = f"error[{code}]: {message}"
    return dict(code=code, message=message, help=[], suggestions=[], expression=None, span=None, text=text)  # noqa: C408


def settled(either: _Either[T]) -> T | Refused:
    value, remark = either
    if remark is not None:
        return Refused(remark)
    assert value is not None
    return value


def insist(outcome: T | Refused) -> T:
    if isinstance(outcome, Refused):
        # A new one, since a raised exception keeps its traceback.
        raise type(outcome)(outcome._remark)
    return outcome


def warn(text: str) -> None:
    """Warns at the line of the user's code."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(text, Caveat, stacklevel=level)


def warn_of(errors: list[Error]) -> None:
    for error in errors[:MAX_WARNINGS]:
        warn(str(error))
    if len(errors) > MAX_WARNINGS:
        warn(f"{len(errors) - MAX_WARNINGS} more like these")


class Warner:
    """Passes on what answers rest on. It says only once that there is no source."""

    def __init__(self) -> None:
        self._has_told_basis = False

    def heed(self, caveats: _Caveats) -> None:
        notes, no_source = caveats
        if no_source and not self._has_told_basis:
            self._has_told_basis = True
            warn("answers rest on the binary alone: {}; {}".format(*no_source))
        for text in dict.fromkeys(note["text"] for note in notes):
            warn(text)
