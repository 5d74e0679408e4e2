"""`obreak`: a breakpoint of gdb's own, whose locations and condition offsight looks after."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import gdb

from .client import OffsightError
from .gdb_program import GdbProgram, connection_type
from .program import RefusedError
from .syntax import split_breakpoint

# The bits of MXCSR for flush-to-zero, the rounding direction and denormals-are-zero.
FLOATING_MODE = 0xE040
# The bits of the x87 control word for the rounding direction and the precision, and their default.
EXTENDED_MODE, DEFAULT_EXTENDED_MODE = 0xF00, 0x300


def quoted(text: str) -> str:
    """A string literal that gdb reads back as this text's UTF-8."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').encode()
    return '"' + "".join(chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}" for byte in escaped) + '"'


def text_of(value: gdb.Value) -> str:
    return value.string("utf-8", "replace")


class Watched:
    """One breakpoint. gdb finds its locations again whenever a library or a kernel is loaded."""

    def __init__(self, program: GdbProgram, breakpoint_: gdb.Breakpoint, location: str, condition: str) -> None:
        self.program, self.breakpoint, self.location, self.condition = program, breakpoint_, location, condition
        self.evaluated = f"$_offsight_stops({quoted(condition)})" if condition else None
        # The condition that gdb was given. If it has another, the user has taken over.
        self.given: str | None = None
        # Plain C for a remote stub, and for gdb itself.
        self.lowered: tuple[str, str] | None = None
        self.addresses: list[int] | None = None
        # For each address that was looked at, why the breakpoint does not belong there, or `None` if it does.
        self.faults: dict[int, str | None] = {}

    @property
    def is_lowered(self) -> bool:
        return self.lowered is not None and self.breakpoint.condition == self.given

    def give(self, condition: str | None) -> None:
        if condition != self.given and self.breakpoint.condition == self.given:
            # The `condition` command would insert every breakpoint, also while gdb is still moving them.
            self.breakpoint.condition = condition
            self.given = self.breakpoint.condition

    def give_evaluated(self) -> None:
        self.lowered = None
        self.give(self.evaluated)

    def give_lowered(self) -> None:
        if self.lowered is not None:
            self.give(self.lowered[connection_type() == "native"])

    def refresh(self) -> list[str]:
        """Follows a change of the locations, and says what came of it."""
        addresses = [location.address for location in self.breakpoint.locations]
        if addresses == self.addresses:
            return []
        self.addresses = addresses
        self.give_evaluated()
        report = self.choose_locations(addresses)
        wanted = [address for address in addresses if self.faults[address] is None]
        if not wanted:
            return [*report, "It takes effect when its code is loaded."]
        return [*report, self.choose_condition(wanted)] if self.condition else report

    def choose_locations(self, addresses: list[int]) -> list[str]:
        answer = self.program.ask("classify", in_frame=False, location=self.location, addresses=addresses)
        faults = dict(zip(addresses, answer["faults"]))
        for location in self.breakpoint.locations:
            # gdb disables a new location if it has the function name of a disabled one, as a kernel and its copy do.
            is_known = self.faults.get(location.address, "") is None and faults[location.address] is None
            if not is_known and location.enabled != (faults[location.address] is None):
                # This inserts the other breakpoints too, which fails for those that gdb has yet to move.
                with contextlib.suppress(gdb.error):
                    location.enabled = not location.enabled
        self.faults = faults
        return [f"It does not stop at {address:#x}, in {fault}." for address, fault in faults.items() if fault]

    def in_any_mode(self, answer: dict[str, str], form: str) -> str:
        """gdb rounds to nearest and keeps subnormal numbers, so offsight decides for a thread that does not."""
        if not answer.get("isFloating"):
            return answer[form]
        is_extended_changed = f"((int)$fctrl & {EXTENDED_MODE:#x}) != {DEFAULT_EXTENDED_MODE:#x}"
        return f"((int)$mxcsr & {FLOATING_MODE:#x}) || {is_extended_changed} ? {self.evaluated} : ({answer[form]})"

    def choose_condition(self, addresses: list[int]) -> str:
        forms, refusals, reason = set(), [], "its locations need different code"
        for address in addresses:
            try:
                answer = self.program.ask("condition", in_frame=False, expression=self.condition, address=address)
            except RefusedError as refusal:
                refusals.append(refusal)
                answer = {"because": refusal.summary}
            is_plain = "forStub" in answer
            forms.add((self.in_any_mode(answer, "forStub"), self.in_any_mode(answer, "forGdb")) if is_plain else None)
            reason = answer.get("because", reason)
        if len(refusals) == len(addresses):
            raise refusals[0]
        lowered = forms.pop()
        if lowered is not None and not forms:
            try:
                self.lowered = lowered
                self.give_lowered()
                # gdb disables a location at which it cannot read the condition, and only `info` shows that.
                if all(self.is_readable(address) for address in addresses):
                    return "gdb tests the condition, in plain C."
            except gdb.error:
                pass
            self.give_evaluated()
            reason = "gdb cannot read its plain C"
        return f"offsight tests the condition at each hit, because {reason}."

    def is_readable(self, address: int) -> bool:
        listing = gdb.execute(f"info breakpoints {self.breakpoint.number}", to_string=True)
        return not any("N*" in row.split()[:3] and f"{address:#018x}" in row for row in listing.splitlines())


class Breakpoints:
    def __init__(self, program: GdbProgram) -> None:
        self._program = program
        self._watched: dict[int, Watched] = {}
        self._is_changing = False
        gdb.events.breakpoint_modified.connect(self._on_modified)
        gdb.events.breakpoint_deleted.connect(lambda deleted: self._watched.pop(deleted.number, None))
        gdb.events.new_objfile.connect(self._on_new_objfile)
        gdb.events.stop.connect(self._on_stop)

    def add(self, text: str) -> None:
        location, condition = split_breakpoint(text)
        created = [Watched(self._program, each, location, condition) for each in self._create(location)]
        try:
            report = [line for watched in created for line in watched.refresh()]
        except BaseException:
            for watched in created:
                watched.breakpoint.delete()
            raise
        self._watched.update((watched.breakpoint.number, watched) for watched in created)
        gdb.write("".join(f"{line}\n" for line in report))

    def _create(self, location: str) -> list[gdb.Breakpoint]:
        """gdb knows no kernel by the name that its programmer gave it, so a kernel is set by its line."""
        lines = self._program.ask("kernels", in_frame=False, location=location)["lines"]
        return [gdb.Breakpoint(source=file, line=line) for file, line in lines] or [gdb.Breakpoint(location)]

    @contextlib.contextmanager
    def _changing(self, watched: Watched) -> Iterator[None]:
        """gdb reports these changes too."""
        self._is_changing = True
        try:
            yield
        except (OffsightError, gdb.error) as error:
            self._program.warn(f"offsight: breakpoint {watched.breakpoint.number}: {error}")
        finally:
            self._is_changing = False

    def _on_modified(self, breakpoint_: gdb.Breakpoint) -> None:
        watched = self._watched.get(breakpoint_.number)
        if watched is not None and not self._is_changing:
            with self._changing(watched):
                watched.refresh()

    def _on_new_objfile(self, event: gdb.NewObjFileEvent) -> None:
        is_executable = event.new_objfile.filename == gdb.selected_inferior().progspace.filename
        for watched in self._watched.values():
            with self._changing(watched):
                # Plain C holds offsets, which a rebuilt executable may have changed.
                if is_executable:
                    watched.give_evaluated()
                    watched.addresses, watched.faults = None, {}
                # This may be the start of another kind of connection.
                watched.give_lowered()

    def _on_stop(self, event: gdb.StopEvent) -> None:
        """Plain C also holds where a check fails, and cannot say so itself."""
        for breakpoint_ in getattr(event, "breakpoints", ()):
            watched = self._watched.get(breakpoint_.number) if breakpoint_.is_valid() else None
            if watched is not None and watched.is_lowered:
                stops(self._program, watched.condition)


def stops(program: GdbProgram, condition: str) -> bool:
    try:
        return program.holds(condition)
    except (OffsightError, gdb.error) as error:
        program.warn(f"offsight: stopped because the breakpoint's condition has no value:\n{error}")
        return True


class Stops(gdb.Function):
    """Whether a condition holds or has no value, as offsight evaluates it.

    Usage: $_offsight_stops("CONDITION")"""

    def __init__(self, program: GdbProgram) -> None:
        super().__init__("_offsight_stops")
        self._program = program

    def invoke(self, *arguments: gdb.Value) -> bool:
        if len(arguments) != 1:
            raise gdb.GdbError('usage: $_offsight_stops("CONDITION")')
        return stops(self._program, text_of(arguments[0]))
