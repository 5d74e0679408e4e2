"""`obreak` in lldb: a breakpoint whose callback asks offsight. lldb's own conditions run code in the program."""

from __future__ import annotations

import faulthandler
import functools
import os
import signal
import time
from dataclasses import dataclass, field

import lldb

from .client import OffsightError
from .lldb_program import LldbProgram
from .program import RefusedError
from .syntax import file_and_line, split_breakpoint

# Hits that are closer than this, in seconds, leave lldb little time to see Ctrl-C.
BUSY_INTERVAL = 0.2


class Interrupts:
    """lldb drops a Ctrl-C that comes while it handles a hit, so a busy breakpoint has to notice that itself."""

    def __init__(self) -> None:
        self._marks, sink = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._passed_at = float("-inf")
        # Only this module's handler both runs outside the interpreter's main loop and goes on to lldb's.
        faulthandler.register(signal.SIGINT, sink, all_threads=False, chain=True)

    def is_pending(self) -> bool:
        """One that came long after the last hit was seen by lldb."""
        try:
            os.read(self._marks, 1 << 16)
        except BlockingIOError:
            return False
        return time.monotonic() - self._passed_at < BUSY_INTERVAL

    def note_passed_hit(self) -> None:
        self._passed_at = time.monotonic()


@functools.cache
def interrupts() -> Interrupts:
    return Interrupts()


@dataclass
class Watched:
    program: LldbProgram
    location: str
    condition: str
    # The addresses that are known to be in neither a stub nor a host copy.
    wanted: set[int] = field(default_factory=set)

    def faults(self, addresses: list[int]) -> list[str | None]:
        answer = self.program.ask("classify", in_frame=False, location=self.location, addresses=addresses)
        return list(answer["faults"])

    def stops(self, location: lldb.SBBreakpointLocation) -> bool:
        address = location.GetLoadAddress()
        if address not in self.wanted:
            if self.faults([address]) != [None]:
                location.SetEnabled(False)
                return False
            self.wanted.add(address)
        return not self.condition or self.program.holds(self.condition)

    def check(self, addresses: list[int]) -> None:
        """Refuses a condition that can have no value at any of the locations."""
        refusals = []
        wanted = [address for address, fault in zip(addresses, self.faults(addresses)) if fault is None]
        for address in wanted if self.condition else []:
            try:
                self.program.ask("condition", in_frame=False, expression=self.condition, address=address)
            except RefusedError as refusal:
                refusals.append(refusal)
        if refusals and len(refusals) == len(wanted):
            raise refusals[0]


WATCHED: list[Watched] = []


def on_hit(frame: lldb.SBFrame, location: lldb.SBBreakpointLocation, extra: lldb.SBStructuredData, _: object) -> bool:
    watched: Watched = WATCHED[extra.GetValueForKey("watched").GetUnsignedIntegerValue()]
    watched.program.enter(lldb.SBExecutionContext(frame))
    if not should_stop(watched, location):
        return False
    # Threads that hit at the same time all keep their stop reason, and lldb may show one whose condition was false.
    thread = frame.GetThread()
    thread.GetProcess().SetSelectedThread(thread)
    return True


def should_stop(watched: Watched, location: lldb.SBBreakpointLocation) -> bool:
    try:
        if interrupts().is_pending():
            raise KeyboardInterrupt
        if watched.stops(location):
            return True
        interrupts().note_passed_hit()
        return False
    except OffsightError as error:
        watched.program.warn(f"offsight: stopped because the breakpoint's condition has no value:\n{error}")
        return True
    except KeyboardInterrupt:
        watched.program.warn("offsight: interrupted before the breakpoint's condition was tested")
        return True


def create(program: LldbProgram, target: lldb.SBTarget, location: str) -> list[lldb.SBBreakpoint]:
    place = file_and_line(location)
    lines = [place] if place else program.ask("kernels", in_frame=False, location=location)["lines"]
    if lines:
        return [target.BreakpointCreateByLocation(file, line) for file, line in lines]
    return [target.BreakpointCreateByName(location)]


def address_of(location: lldb.SBBreakpointLocation) -> int:
    loaded = location.GetLoadAddress()
    return int(location.GetAddress().GetFileAddress() if loaded == lldb.LLDB_INVALID_ADDRESS else loaded)


def add_breakpoint(program: LldbProgram, target: lldb.SBTarget, text: str) -> str:
    watched = Watched(program, *split_breakpoint(text))
    program.executable()
    created = create(program, target, watched.location)
    try:
        watched.check([address_of(location) for each in created for location in each])
    except BaseException:
        for each in created:
            target.BreakpointDelete(each.GetID())
        raise
    extra = lldb.SBStructuredData()
    extra.SetFromJSON(f'{{"watched": {len(WATCHED)}}}')
    WATCHED.append(watched)
    for each in created:
        each.SetScriptCallbackFunction(f"{__name__}.on_hit", extra)
    counts = ((each.GetID(), each.GetNumLocations()) for each in created)
    return "\n".join(f"Breakpoint {id_}: {count or 'no'} location{'s' * (count != 1)} so far." for id_, count in counts)
