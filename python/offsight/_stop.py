"""A program at one moment."""

from __future__ import annotations

import operator
import os
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, SupportsIndex

from . import _html, _native
from ._errors import Error, Refused, Warner, warn_of
from ._places import Frame, Lane, LaneGroup, Place, Thread
from ._scans import Placer


class Module(NamedTuple):
    """An executable, a library or a JIT-compiled object."""

    path: str
    device: bool
    """It holds code for an accelerator."""
    build_id: str | None
    debug_file: str | None


def _coordinates(given: int | Sequence[int]) -> tuple[int, ...]:
    axes = tuple(given) if isinstance(given, Sequence) else (given,)
    if not 1 <= len(axes) <= 3:
        raise ValueError("a block or a thread has one to three coordinates")
    return (*axes, 0, 0)[:3]


def _is_own(frame: _native.FrameInfo) -> bool:
    return not frame["library"] and frame["line"] is not None


class Stop(Place):
    """A core, a GPU's dump, a process that is held still, or an executable alone.

    Leaving its `with` block closes it. Its frames and values are then refused as `stale`, and a process runs again.
    """

    def __init__(self, native: _native.Stop, name: str, is_rank: bool = False) -> None:
        self._native, self._name, self._is_rank, self._warner = native, name, is_rank, Warner()
        warn_of(self.warnings)

    @cached_property
    def _first_frame(self) -> tuple[_native.Frame, _native.FrameInfo]:
        first = self._native.frame(None)
        if not self._is_rank or _is_own(first[1]) or self.is_gpu:
            return first
        # A signal may have stopped a thread that MPI keeps for itself.
        others = (self._native.frame(number) for number, _, _ in self._native.threads()[1:])
        return next((frame for frame in others if _is_own(frame[1])), first)

    @property
    def _start(self) -> Frame:
        # A frame refers to its stop. Keeping it here would keep a process held until the next collection of cycles.
        return Frame(self, *self._first_frame)

    def _placer(self, kind: str) -> Placer:
        if kind == "lanes":
            return lambda at: Lane(self, at[0], at[3:0:-1], at[6:3:-1])
        if kind == "threads":
            threads = self.threads
            return lambda at: threads[at[0] - 1]
        return tuple

    def close(self) -> None:
        """Ends the work of other threads on it, and lets go of its files or its process."""
        self._native.close()

    @property
    def closed(self) -> bool:
        return self._native.is_closed()

    def __enter__(self) -> Stop:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def executable(self) -> str | None:
        return self._native.executable()

    @property
    def warnings(self) -> list[Error]:
        """What is missing, such as a library or the end of a truncated core."""
        return [Error(*warning) for warning in self._native.warnings()]

    @property
    def modules(self) -> list[Module]:
        return [Module(*module) for module in self._native.modules()]

    def read(self, address: SupportsIndex, size: SupportsIndex) -> bytes:
        """Bytes of the program's memory. It raises if any of them is missing."""
        return self._native.read(operator.index(address), operator.index(size))

    def at(self, file: str | os.PathLike[str], line: int) -> Frame:
        """The scope at a line of the file whose path ends with `file`. Its locals have types, but no values."""
        return Frame(self, *self._native.at_line(os.fspath(file), line))

    @property
    def is_gpu(self) -> bool:
        return self._native.is_gpu()

    @property
    def threads(self) -> list[Thread]:
        """The host's threads. The one that stopped is the first."""
        if self.is_gpu:
            raise Error("a GPU's threads have coordinates", "use `lanes`, `lane_groups` or `lane`")
        return [Thread(self, *thread) for thread in self._native.threads()]

    def thread(self, number: int = 1) -> Thread:
        """The thread with this number, from 1."""
        threads = self.threads
        if not 1 <= number <= len(threads):
            raise Error(f"there is no thread {number}: the program has {len(threads)}", "`threads` lists them")
        return threads[number - 1]

    @property
    def frames(self) -> list[Frame]:
        """The stack of the thread or the lane that stopped, innermost frame first."""
        return [Frame(self, *frame) for frame in self._native.frames(1)]

    @property
    def lane_groups(self) -> list[LaneGroup]:
        """A GPU's lanes by their stacks. Those at fault come first, and then the smallest groups."""
        return [LaneGroup(Lane(self, *first), *rest) for first, *rest in self._native.lane_groups()]  # type: ignore[arg-type]

    @property
    def lanes(self) -> list[Lane]:
        """The lanes that a GPU's dump holds, in the order of their blocks and threads."""
        return sorted((lane for group in self.lane_groups for lane in group), key=Lane._order)

    def lane(
        self,
        block: int | Sequence[int] | None = None,
        thread: int | Sequence[int] | None = None,
        grid: int | None = None,
    ) -> Lane:
        """A GPU's lane, by its `blockIdx` and `threadIdx`. What is not given is that of the lane that stopped."""
        _, own_block, own_thread = self._native.lane() or (None, [0], [0])
        block, thread = own_block if block is None else block, own_thread if thread is None else thread
        found = self._native.seen_from(grid, _coordinates(block), _coordinates(thread)).lane()
        assert found
        return Lane(self, *found)

    def __repr__(self) -> str:
        return f"<offsight.Stop {self._name!r}{', closed' * self.closed}>"

    def _repr_html_(self) -> str | None:
        try:
            return f"<div>{_html.code(self._name)}</div>{self._start._repr_html_()}"
        except Refused:
            return None
