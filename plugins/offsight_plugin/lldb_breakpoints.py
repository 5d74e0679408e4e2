"""`obreak` in lldb: a breakpoint whose callback asks offsight. lldb's own conditions run code in the program."""

from __future__ import annotations

from dataclasses import dataclass, field

import lldb

from .client import OffsightError
from .lldb_program import LldbProgram
from .program import RefusedError
from .syntax import file_and_line, split_breakpoint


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
    try:
        return watched.stops(location)
    except OffsightError as error:
        watched.program.warn(f"offsight: stopped because the breakpoint's condition has no value:\n{error}")
        return True
    except KeyboardInterrupt:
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
