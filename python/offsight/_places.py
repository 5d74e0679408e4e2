"""Where an expression is evaluated: frames, threads and lanes."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from . import _arrays, _html, _native, _scans
from ._errors import Refused, settled
from ._explanation import Explanation
from ._scans import Matches, Ranges, Table
from ._types import Type
from ._value import Operand, Value, operand

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ._native import FrameInfo
    from ._stop import Stop


class Location:
    """What a frame is, as plain data that outlives the stop."""

    number: int
    """From 0 for the innermost. Inlined frames count."""
    function: str | None
    file: str | None
    """As the compiler recorded it."""
    line: int | None
    pc: int | None
    module: str | None
    inlined: bool
    library: bool
    """Its code is the system's, a runtime's or a library header's."""
    guessed: bool
    """The stack does not prove that this function is running, so the frame gives no values."""

    def __init__(self, info: FrameInfo) -> None:
        self._text = info["text"]
        self.__dict__.update(item for item in info.items() if item[0] != "text")

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"<offsight.{type(self).__name__} #{self.number} {self}>"


def stack_html(frames: Sequence[Location]) -> str:
    rows = [(_html.faint(f"#{it.number}"), (_html.faint if it.library else _html.code)(it)) for it in frames[:40]]
    return _html.table((), rows, len(frames) - len(rows))


class Place(ABC):
    """A stop, a thread, a lane or a frame. The first three answer in the innermost of the program's own frames."""

    @property
    @abstractmethod
    def _start(self) -> Frame: ...

    def _scanned(self, frame: int | str | None) -> int | str | None:
        """The frame that each thread or lane answers in."""
        return frame

    def eval(self, expression: str, /, **variables: Operand) -> Value:
        """The value of C++ here. Each keyword gives `$name` a value: a `Value`, a number or a string."""
        frame = self._start
        value, caveats = frame._native.eval(expression, [(name, operand(given)) for name, given in variables.items()])
        frame.stop._warner.heed(caveats)
        return Value(value, frame)

    def __getitem__(self, name: str) -> Value:
        """The same as `eval(name)`."""
        return self.eval(name)

    # Or Python would iterate through `__getitem__`.
    __iter__ = None

    def type(self, text: str) -> Type:
        """The type that the text names, or that of an expression, which is not evaluated."""
        return Type(self._start._native.type_of(text))

    def locals(self) -> dict[str, Value | Refused]:
        """The captures, parameters and locals, each as a value or as the reason why it has none.

        One that an inner one hides gets a `'` after its name.
        """
        frame, found = self._start, {}
        for name, either in reversed(frame._native.locals()):
            while name in found:
                name += "'"
            value = settled(either)
            found[name] = value if isinstance(value, Refused) else Value(value, frame)
        return dict(reversed(found.items()))

    def frame(self, which: int | str | None = None) -> Frame:
        """The frame of this thread with a number, or its innermost one in a function."""
        start = self._start
        if which is None:
            return start
        found = start._native.in_function(which) if isinstance(which, str) else start._native.numbered(which)
        return Frame(start.stop, *found)

    def explain(self) -> Explanation:
        """What happened to this thread or lane, or without a fault, who waits for whom."""
        return Explanation(self._start._native.explain())

    def where(
        self,
        condition: str,
        over: Ranges = None,
        *,
        frame: int | str | None = None,
        limit: int | None = None,
        partial: bool = False,
    ) -> Matches:
        """The indices, elements, threads or lanes at which a condition holds.

        `over` is `"i in 0..n"`, a list of those, or a dict such as `{"i": 10, "j": "v.size()"}`. Without it, an
        array-like condition is tested by element, and any other in each thread or lane.

        It raises if the condition has no value at some place, unless `partial` allows that.
        """
        stop = self._start.stop
        question = _scans.question(condition, over, self._scanned(frame), limit)
        runs, count, report, caveats = self._start._native.matches(question)
        stop._warner.heed(caveats)
        matches = Matches(runs, count, report, stop._placer(report["kind"]))
        if not partial:
            _scans.insist_on_all(matches.failures)
        return matches

    def table(
        self, expression: str, *more: str, over: Ranges = None, frame: int | str | None = None, limit: int | None = None
    ) -> Table:
        """The values of some expressions, of any types, at the places that `where` would go through."""
        stop, expressions, columns = self._start.stop, (expression, *more), []
        for text in expressions:
            cells, report, caveats = self._start._native.cells(_scans.question(text, over, self._scanned(frame), limit))
            stop._warner.heed(caveats)
            columns.append(cells)
        rows = list(_scans.rows_of(columns, stop._placer(report["kind"])))
        return Table(expressions, rows, report["places"], _scans.place_names(report))

    def array(self, expression: str, over: Ranges = None, *, frame: int | str | None = None) -> NDArray[Any]:
        """A number at each of the places that `where` would go through, for numpy. Every place must have one."""
        array, caveats = self._start._native.array(_scans.question(expression, over, self._scanned(frame), None))
        self._start.stop._warner.heed(caveats)
        return _arrays.to_numpy(array)


class Frame(Location, Place):
    """A function's activation, or the scope at a line. Any number of threads may evaluate in it at once."""

    def __init__(self, stop: Stop, native: _native.Frame, info: FrameInfo) -> None:
        super().__init__(info)
        self.stop = stop
        self._native = native

    @property
    def _start(self) -> Frame:
        return self

    def _scanned(self, frame: int | str | None) -> int | str | None:
        return self.number if frame is None and self.pc is not None else frame

    @property
    def source_line(self) -> str | None:
        """The text of its line, if the source can be found."""
        return self._native.source_line()

    def _repr_html_(self) -> str:
        from ._display import locals_html

        return f"<div>{_html.faint(f'#{self.number}')} {_html.code(self)}</div>{locals_html(self)}"


class Thread(Place):
    """A thread of the host."""

    number: int
    """From 1. The thread that stopped is the first."""
    id: int
    """The system's."""
    signal: int | None
    """The signal that stopped it."""

    def __init__(self, stop: Stop, number: int, id: int, signal: int | None) -> None:
        self.stop, self.number, self.id, self.signal = stop, number, id, signal

    @cached_property
    def _start(self) -> Frame:
        return Frame(self.stop, *self.stop._native.frame(self.number))

    @property
    def frames(self) -> list[Frame]:
        """Its stack, innermost frame first."""
        return [Frame(self.stop, *frame) for frame in self.stop._native.frames(self.number)]

    def __str__(self) -> str:
        return f"thread {self.number}"

    def __repr__(self) -> str:
        return f"<offsight.Thread {self.number}>"

    def _repr_html_(self) -> str | None:
        return None if self.stop.closed else f"<div>{self}</div>{stack_html(self.frames)}"


class Lane(Place):
    """A thread of a GPU's kernel."""

    grid: int
    """The number of its kernel's launch, from 1."""
    block: tuple[int, ...]
    """Its `blockIdx`."""
    thread: tuple[int, ...]
    """Its `threadIdx`."""

    def __init__(self, stop: Stop, grid: int, block: Sequence[int], thread: Sequence[int]) -> None:
        self.stop, self.grid, self.block, self.thread = stop, grid, tuple(block), tuple(thread)

    @cached_property
    def _view(self) -> _native.Stop:
        return self.stop._native.seen_from(self.grid, self.block, self.thread)

    @cached_property
    def _start(self) -> Frame:
        return Frame(self.stop, *self._view.frame(None))

    @property
    def frames(self) -> list[Frame]:
        """Its stack, innermost frame first."""
        return [Frame(self.stop, *frame) for frame in self._view.frames(1)]

    def _order(self) -> tuple[int, ...]:
        return (self.grid, *self.block[::-1], *self.thread[::-1])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Lane) and self.stop is other.stop and self._order() == other._order()

    def __hash__(self) -> int:
        return hash(self._order())

    def __str__(self) -> str:
        return "block ({},{},{}) thread ({},{},{})".format(*self.block, *self.thread)

    def __repr__(self) -> str:
        return f"<offsight.Lane {self}>"

    def _repr_html_(self) -> str | None:
        return None if self.stop.closed else f"<div>{self}</div>{stack_html(self.frames)}"


class LaneGroup:
    """The lanes of one kernel whose stacks have the same functions and lines. Iterating gives them."""

    first: Lane
    frames: list[Location]
    at_fault: bool
    """These are the lanes that faulted or trapped."""

    def __init__(self, first: Lane, boxes: list[list[list[tuple[int, int]]]], frames: list[FrameInfo], at_fault: bool):
        self.first, self.frames, self.at_fault = first, [Location(info) for info in frames], at_fault
        self._boxes = [[range(low, high + 1) for low, high in block + thread] for block, thread in boxes]

    def __len__(self) -> int:
        return sum(len(a) * len(b) * len(c) * len(x) * len(y) * len(z) for a, b, c, x, y, z in self._boxes)

    def __iter__(self) -> Iterator[Lane]:
        stop, grid = self.first.stop, self.first.grid
        lanes = (Lane(stop, grid, at[:3], at[3:]) for box in self._boxes for at in itertools.product(*box))
        return iter(sorted(lanes, key=Lane._order))

    def __repr__(self) -> str:
        where = f" in {self.frames[0]}" if self.frames else ""
        return f"<offsight.LaneGroup of {len(self)}{where}{', at fault' * self.at_fault}>"

    def _repr_html_(self) -> str:
        return f"<div>{len(self):,} lanes from {self.first}</div>{stack_html(self.frames)}"
