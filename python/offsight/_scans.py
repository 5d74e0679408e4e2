"""The answers of `where` and `table`."""

from __future__ import annotations

import bisect
import itertools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex, Union, overload

from . import _html, _native
from ._errors import Error, Refused, insist, settled

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    from ._native import Question, Report, _Cell

Ranges = Union[str, Sequence[str], Mapping[str, Union[SupportsIndex, range, str]], None]
# From the numbers of a place to its indices, its thread or its lane.
Placer = Callable[[Sequence[int]], Any]


def _bounds(bounds: SupportsIndex | range | str) -> str:
    if isinstance(bounds, str):
        return bounds if ".." in bounds else f"0..{bounds}"
    if not isinstance(bounds, range):
        return f"0..{operator.index(bounds)}"
    if bounds.step != 1:
        raise ValueError("a scan's range has no step; multiply its index in the expression")
    return f"{bounds.start}..{bounds.stop}"


def question(expression: str, over: Ranges, frame: int | str | None, limit: int | None) -> Question:
    if isinstance(over, Mapping):
        ranges = [f"{name} in {_bounds(bounds)}" for name, bounds in over.items()]
    else:
        ranges = [over] if isinstance(over, str) else list(over or ())
    return {"expression": expression, "ranges": ranges, "frame": None if frame is None else str(frame), "limit": limit}


class Failure(NamedTuple):
    """Places that have no value for the same reason."""

    places: int
    """How many."""
    first: Any
    refusal: Refused
    elsewhere: bool
    """They are threads or lanes that have no frame with the expression's names."""


def failures(report: Report, placer: Placer) -> list[Failure]:
    return [Failure(count, placer(first), Refused(why), away) for count, first, why, away in report["failures"]]


def insist_on_all(failed: list[Failure], whose: str = "") -> None:
    """A place without a value is never taken for one where the condition is false."""
    for failure in failed:
        if not failure.elsewhere:
            remark = failure.refusal._remark.copy()
            others = f" and {failure.places - 1} more" if failure.places > 1 else ""
            where = f"there is no value at {failure.first}{others}{whose}; `partial=True` gives the other matches"
            remark["help"], remark["text"] = [*remark["help"], where], f"{remark['text']}\n  = help: {where}"
            raise Refused(remark)


class Matches(Sequence[Any]):
    """The places where a condition holds: tuples of indices, threads or lanes. Neighbours take no room.

    `numpy.asarray` gives a row for each, as `numpy.argwhere` does.
    """

    places: int
    """How many places there are, whether they match or not."""
    failures: list[Failure]
    """The places where the condition has no value."""

    def __init__(self, runs: bytes, count: int, report: Report, placer: Placer) -> None:
        self._words, self._count, self._placer, self._kind = memoryview(runs).cast("q"), count, placer, report["kind"]
        self._width = 1 + {"threads": 1, "lanes": 7}.get(self._kind, len(report["names"]))
        self._starts = self._words[:: self._width]
        self.places, self.failures = report["places"], failures(report, placer)

    def __len__(self) -> int:
        return self._count

    @overload
    def __getitem__(self, position: int) -> Any: ...
    @overload
    def __getitem__(self, position: slice) -> list[Any]: ...
    def __getitem__(self, position: int | slice) -> Any:
        if isinstance(position, slice):
            return [self[one] for one in range(self._count)[position]]
        position = range(self._count)[position]
        run = bisect.bisect_right(self._starts, position) - 1
        start, *place = self._words[run * self._width : (run + 1) * self._width].tolist()
        if place:
            place[-1] += position - start
        return self._placer(place)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        import numpy

        if self._kind != "indices":
            raise TypeError(f"{self._kind} make no array")
        runs = numpy.frombuffer(self._words, numpy.int64).reshape(-1, self._width)
        rows = numpy.repeat(runs, numpy.diff(runs[:, 0], append=self._count), axis=0)
        rows[:, -1] += numpy.arange(self._count) - rows[:, 0]
        return numpy.array(rows[:, 1:], dtype)

    def _summary(self) -> str:
        missing = sum(failure.places for failure in self.failures)
        return f"{len(self):,} of {self.places:,} {self._kind} match" + f", and {missing:,} have no value" * (
            missing > 0
        )

    def __repr__(self) -> str:
        first = ", ".join(map(str, self[:8])) + ", …" * (len(self) > 8)
        return f"<offsight.Matches: {self._summary()}{first and ': '}{first}>"

    def _repr_html_(self) -> str:
        rows = [[_html.code(place)] for place in self[: _html.MAX_ROWS]]
        return f"<div>{_html.text(self._summary())}</div>{_html.table((), rows, len(self) - len(rows))}"


class Row(NamedTuple):
    """One place of a table."""

    place: Any
    """A tuple of indices, a thread or a lane."""
    values: tuple[Any, ...]
    """For each expression: its number, or else its text, or the `Refused` that says why it has no value here."""
    texts: tuple[str, ...]
    """The same, as the command shows them."""

    @property
    def value(self) -> Any:
        """The value of the first expression. It raises if there is none here."""
        return insist(self.values[0])


def plain(shown: tuple[str, str | None] | Refused) -> tuple[Any, str]:
    """A value for a program, and its text."""
    if isinstance(shown, Refused):
        return shown, "?"
    text, scalar = shown
    if scalar is None:
        return text, text
    if text in ("true", "false"):
        return text == "true", text
    return int(scalar) if scalar.lstrip("-").isdigit() else float(scalar), text


def rows_of(columns: Sequence[Sequence[_Cell]], placer: Placer) -> Iterator[Row]:
    places = [[place for place, _ in column] for column in columns]
    if any(own != places[0] for own in places):
        raise Error("the expressions do not have the same places", "make a table of each, or give ranges with `over`")
    for place, *cells in zip(places[0], *columns):
        values, texts = zip(*(plain(settled(either)) for _, either in cells))
        yield Row(placer(place), values, texts)


class Table(Sequence[Row]):
    """The values of some expressions at each index, element, thread or lane. It outlives the stop."""

    columns: tuple[str, ...]
    """The expressions."""
    places: int
    """How many places there are. With a `limit`, it may have fewer rows."""

    def __init__(self, columns: tuple[str, ...], rows: list[Row], places: int, names: list[str]) -> None:
        self.columns, self._rows, self.places, self._names = columns, rows, places, names

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, position: int) -> Row: ...
    @overload
    def __getitem__(self, position: slice) -> list[Row]: ...
    def __getitem__(self, position: int | slice) -> Row | list[Row]:
        return self._rows[position]

    def _labels(self, row: Row) -> tuple[Any, ...]:
        return row.place if isinstance(row.place, tuple) else (row.place,)

    def records(self) -> list[dict[str, Any]]:
        """A dict for each row, with its place and its values, as `pandas.DataFrame` takes them."""
        return [dict(zip([*self._names, *self.columns], [*self._labels(row), *row.values])) for row in self._rows]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        raise TypeError("a table holds text; `array` takes the same arguments, and gives the numbers")

    def _lines(self) -> list[list[str]]:
        return [[*map(str, self._labels(row)), *row.texts] for row in self._rows[: _html.MAX_ROWS]]

    def __repr__(self) -> str:
        lines = [[_html.cut(cell, 60) for cell in line] for line in self._lines()]
        lines.insert(0, [*self._names, *map(_native.escape, self.columns)])
        widths = [max(map(len, column)) for column in zip(*lines)]
        rest = [f"… {len(self) - _html.MAX_ROWS:,} more"] * (len(self) > _html.MAX_ROWS)
        return "\n".join(itertools.chain(("  ".join(map(str.rjust, line, widths)) for line in lines), rest))

    def _repr_html_(self) -> str:
        lines = self._lines()
        cells = (map(_html.code, line) for line in lines)
        return _html.table([*self._names, *self.columns], cells, len(self) - len(lines))


def place_names(report: Report) -> list[str]:
    """The headings of the columns that hold a place."""
    if report["kind"] != "indices":
        return [report["kind"][:-1]]
    return [name or f"axis {axis}" for axis, name in enumerate(report["names"])]
