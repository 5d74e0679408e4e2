"""Many processes as one target: the ranks of an MPI job, or a folder of crashes."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, Union

from . import _html, _native, _scans
from ._errors import Error, Refused, Warner, settled, warn_of
from ._explanation import Explanation
from ._places import Location, stack_html
from ._scans import Matches, Placer, Ranges, Table
from ._stop import Stop

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ._native import _Part, _Problems

T = TypeVar("T")
# A rank, or the file's name of a process that is no rank.
Name = Union[int, str]


def folded(names: Iterable[Name]) -> str:
    """As in `0-3,5-7`."""
    names = list(names)
    ranks = enumerate(name for name in names if isinstance(name, int))
    runs = [[rank for _, rank in run] for _, run in itertools.groupby(ranks, lambda it: it[1] - it[0])]
    others = [_native.escape(name) for name in names if isinstance(name, str)]
    return ",".join([f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs] + others)


class Process(NamedTuple):
    """One process of a job."""

    rank: Name
    """Its rank, or its file's name if it has none."""
    core: str | None
    pid: int | None
    node: str | None


class ByRank(dict[Name, T]):
    """A dict with an answer for each rank. It shows equal ones together."""

    def _lines(self) -> list[tuple[str, str]]:
        groups: dict[str, list[Name]] = {}
        for name, answer in self.items():
            groups.setdefault(answer if isinstance(answer, str) else repr(answer), []).append(name)
        return [(folded(names), text) for text, names in groups.items()]

    def __repr__(self) -> str:
        return "{" + ", ".join(f"{names}: {text}" for names, text in self._lines()) + "}"

    def _repr_html_(self) -> str:
        lines = self._lines()
        rows = [map(_html.code, line) for line in lines[: _html.MAX_ROWS]]
        return _html.table(("ranks", "value"), rows, len(lines) - len(rows))


class StackGroup(NamedTuple):
    """Threads that are at the same place, in any ranks."""

    ranks: list[Name]
    threads: list[int]
    """The numbers that they have in their processes."""
    frames: list[Location]
    """Those of the first rank. What lies inside a call of MPI is left out."""
    signal: int | None
    library: bool
    """They run none of the program's own code."""

    def _repr_html_(self) -> str:
        return f"<div>ranks {_html.code(folded(self.ranks))}</div>{stack_html(self.frames)}"


def _in_order(answers: dict[Name, T]) -> ByRank[T]:
    return ByRank(sorted(answers.items(), key=lambda item: (isinstance(item[0], str), item[0])))


def _placer(kind: str) -> Placer:
    """No stop is open, so a thread is its number, and a lane its grid, block and thread."""
    if kind == "lanes":
        return lambda at: (at[0], tuple(at[3:0:-1]), tuple(at[6:3:-1]))
    return (lambda at: at[0]) if kind == "threads" else tuple


class Job:
    """Many processes as one target. It holds none of them: each question reads a few at a time, and lets them go.

    A question raises if some process gives no answer. With `partial=True` it warns, and leaves that one out.
    """

    def __init__(self, native: _native.Job) -> None:
        self._native, self._warner = native, Warner()
        self._stops: weakref.WeakSet[Stop] = weakref.WeakSet()
        warn_of(self.warnings)

    def close(self) -> None:
        """Closes the stops that were opened from it too."""
        self._native.close()
        for stop in list(self._stops):
            stop.close()

    @property
    def closed(self) -> bool:
        return self._native.is_closed()

    def __enter__(self) -> Job:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def warnings(self) -> list[Error]:
        """Files that were passed over, and ranks that are missing."""
        return [Error(*warning) for warning in self._native.warnings()]

    @property
    def processes(self) -> list[Process]:
        """The ranks in rising order, and then the others by name."""
        return [Process(*member) for member in self._native.members()]

    @property
    def ranks(self) -> list[Name]:
        """The `rank` of each of `processes`."""
        return [process.rank for process in self.processes]

    def open(self, rank: Name) -> Stop:
        """Opens one process on this machine. A live one is held until that stop is closed."""
        stop = Stop(self._native.stop(rank), f"rank {rank}" if isinstance(rank, int) else rank, is_rank=True)
        self._stops.add(stop)
        return stop

    def _check(self, problems: _Problems, partial: bool) -> None:
        for _, words, has_answered in problems:
            if not has_answered and not partial:
                raise Error(words[0], f"{words[1]}, or pass `partial=True` for the others' answers")
        warn_of([Error(*words) for _, words, _ in problems])

    def _answers(self, parts: Sequence[_Part[T]], problems: _Problems, partial: bool) -> dict[Name, list[T]]:
        """The parts of those processes that have them all."""
        answers: dict[Name, list[T]] = {}
        lacking: dict[Name, tuple[str, str]] = {}
        for name, answer, remark, error in parts:
            who = f"rank {name}" if isinstance(name, int) else _native.escape(name)
            if remark is not None and not partial:
                raise Refused({**remark, "text": f"{who} has no value:\n{remark['text']}"})
            if answer is not None:
                answers.setdefault(name, []).append(answer)
            else:
                cause, remedy = error or (_native.escape(remark["message"] if remark else ""), "it is left out")
                lacking[name] = (f"{who}: {cause}", remedy)
        self._check([*problems, *(([name], words, False) for name, words in lacking.items())], partial)
        return {name: own for name, own in answers.items() if name not in lacking}

    def eval(
        self, expression: str, *, thread: int | None = None, frame: int | str | None = None, partial: bool = False
    ) -> ByRank[Any]:
        """Each rank's number, or else its text, or the `Refused` that says why it has no value.

        To take a value apart, `open` its rank.
        """
        groups, caveats, problems = self._native.eval(expression, thread, None if frame is None else str(frame))
        self._check(problems, partial)
        self._warner.heed(caveats)
        return _in_order({name: _scans.plain(settled(either))[0] for names, either in groups for name in names})

    def where(
        self,
        condition: str,
        over: Ranges = None,
        *,
        frame: int | str | None = None,
        limit: int | None = None,
        partial: bool = False,
    ) -> ByRank[Matches]:
        """`Stop.where` in each rank, for those that have a match or a place without a value. A thread is its number."""
        parts, problems = self._native.matches(_scans.question(condition, over, frame, limit))
        found = {}
        for name, [(runs, count, report, caveats)] in self._answers(parts, problems, partial).items():
            self._warner.heed(caveats)
            matches = Matches(runs, count, report, _placer(report["kind"]))
            if not partial:
                _scans.insist_on_all(matches.failures, f" in rank {folded([name])}")
            if matches or not all(failure.elsewhere for failure in matches.failures):
                found[name] = matches
        return _in_order(found)

    def table(
        self,
        expression: str,
        *more: str,
        over: Ranges = None,
        frame: int | str | None = None,
        limit: int | None = None,
        partial: bool = False,
    ) -> Table:
        """`Stop.table` in each rank, one after another. Each place is a tuple that starts with the rank."""
        expressions = (expression, *more)
        parts, problems = self._native.cells([_scans.question(text, over, frame, limit) for text in expressions])
        rows, places, names = [], 0, None
        for name, columns in self._answers(parts, problems, partial).items():
            for _, report, caveats in columns:
                self._warner.heed(caveats)
                if report["visited"] < min(report["places"], report["places"] if limit is None else limit):
                    raise Error(f"the table would have {report['places']} rows for one rank", "give a smaller `limit`")
            if names not in (None, _scans.place_names(report)):
                raise Error("the ranks do not have the same kind of places", "give ranges with `over`")
            own = _scans.rows_of([cells for cells, _, _ in columns], _placer(report["kind"]))
            is_index = report["kind"] == "indices"
            rows += [row._replace(place=(name, *row.place) if is_index else (name, row.place)) for row in own]
            places, names = places + report["places"], _scans.place_names(report)
        return Table(expressions, rows, places, ["rank", *(names or ())])

    def array(self, expression: str, over: Ranges = None, *, frame: int | str | None = None) -> NDArray[Any]:
        """An array whose first index is the rank: of the expression's value in each, or of its numbers over ranges.

        The processes must be on this machine, and no rank may be missing.
        """
        import numpy

        ranks, whole = self.ranks, None
        for row, rank in enumerate(ranks):
            if isinstance(rank, int) and rank != row:
                raise Error(f"an array cannot mark a missing row, and there is no rank {row}", "`open` each rank")
            with self.open(rank) as stop:
                place = stop.frame(frame)
                own = place.array(expression, over) if over else numpy.asarray(place.eval(expression))
            whole = numpy.empty((len(ranks), *own.shape), own.dtype) if whole is None else whole
            if (own.shape, own.dtype) != (whole.shape[1:], whole.dtype):
                kinds = f"{whole.shape[1:]} of {whole.dtype} in {folded(ranks[:1])}, and {own.shape} of {own.dtype}"
                raise Error(f"the ranks' arrays differ: it is {kinds} in {folded([rank])}", "`open` each rank")
            whole[row] = own
        assert whole is not None
        return whole

    def stacks(self, *, partial: bool = False) -> list[StackGroup]:
        """All threads by their stacks. The smallest groups come first, and those of libraries alone last."""
        groups, problems = self._native.stacks()
        self._check(problems, partial)
        return [StackGroup(names, threads, [*map(Location, stack)], *rest) for names, threads, stack, *rest in groups]  # type: ignore[arg-type]

    def explain(self) -> Explanation:
        """Who crashed first, or who waits for whom. It names those that gave no answer."""
        return Explanation(self._native.explain())

    def __repr__(self) -> str:
        return f"<offsight.Job{', closed' * self.closed}>"
