"""lldb's program: its memory, registers, threads, frames and persistent variables."""

from __future__ import annotations

import os
import sys
from collections.abc import Hashable

import lldb

from .client import Json, OffsightError
from .lldb_values import content, persist, share_value
from .program import Program
from .registers import REGISTERS
from .syntax import dollar_names


class LldbProgram(Program):
    def __init__(self, debugger: lldb.SBDebugger) -> None:
        super().__init__()
        self._debugger = debugger
        self.enter(lldb.SBExecutionContext())
        # lldb's copy of a result has lost its address, and perhaps its type, so the server keeps one too.
        # For each name: which opening of the program that was in, the server's number, and the bytes of lldb's copy.
        self._kept: dict[str, tuple[int, int, bytes | None]] = {}

    def enter(self, context: lldb.SBExecutionContext) -> None:
        """lldb hands each command and callback its place, which need not be the selected one."""
        self._target, self._process, self._frame = context.GetTarget(), context.GetProcess(), context.GetFrame()

    def warn(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    def is_interrupted(self) -> bool:
        return bool(self._debugger.InterruptRequested() or self._debugger.GetCommandInterpreter().WasInterrupted())

    def executable(self) -> str:
        if not self._target.IsValid() or not self._target.GetExecutable().IsValid():
            raise OffsightError("no program is loaded; load one with `target create`")
        self.machine()
        return str(self._target.GetExecutable().fullpath)

    def machine(self) -> str:
        triple = str(self._target.GetTriple())
        for machine in REGISTERS:
            if triple.startswith(f"{machine}-"):
                return machine
        raise OffsightError(f"the plug-in reads x86-64 and AArch64 programs, and this one is for {triple}")

    def entry(self) -> int:
        address = self._target.FindModule(self._target.GetExecutable()).GetObjectFileEntryPointAddress()
        loaded = address.GetLoadAddress(self._target)
        return int(address.GetFileAddress() if loaded == lldb.LLDB_INVALID_ADDRESS else loaded)

    def core(self) -> str | None:
        # Older versions of lldb do not say.
        path = self._process.GetCoreFile().fullpath if hasattr(self._process, "GetCoreFile") else None
        return os.path.abspath(path) if path else None

    def process(self) -> tuple[int, bool]:
        is_live = self._process.IsValid() and self._process.is_alive and "core" not in self._process.GetPluginName()
        return (self._process.GetProcessID(), self._target.GetPlatform().GetName() == "host") if is_live else (0, False)

    def modules_key(self) -> Hashable:
        count = self._target.GetNumModules()
        last = self._target.GetModuleAtIndex(count - 1).GetFileSpec().fullpath if count else None
        return self._debugger.GetIndexOfTarget(self._target), self._process.GetUniqueID(), count, last

    def stop_key(self) -> Hashable:
        """A script cannot learn of a write to a live process. lldb's own cache can, and answers the repeated reads."""
        return self._frame.GetThread().GetThreadID() if "core" in self._process.GetPluginName() else None

    def frame(self) -> Json | None:
        if self._process.GetState() in (lldb.eStateRunning, lldb.eStateStepping) and not self._frame.IsValid():
            raise OffsightError("the process is running; interrupt it first")
        if not self._frame.IsValid():
            return None
        thread, number = self._frame.GetThread(), self._frame.GetFrameID()
        # An inlined call's frames have pcs of their own making, but share their registers.
        pc = self._pc(self._frame)
        newer = (thread.GetFrameAtIndex(index) for index in range(number))
        recursion = sum(not (each.IsInlined() or each.IsArtificial()) and self._pc(each) == pc for each in newer)
        inlining = 0
        while thread.GetFrameAtIndex(number + inlining).IsInlined():
            inlining += 1
        return {"thread": thread.GetThreadID() & 0xFFFFFFFF, "pc": pc, "recursion": recursion, "inlining": inlining}

    @staticmethod
    def _pc(frame: lldb.SBFrame) -> int:
        if frame.IsArtificial():
            return int(frame.GetPC())
        rip = frame.FindRegister("rip")
        # On AArch64, a return address may be signed in its top bits.
        return int(rip.GetValueAsUnsigned() if rip.IsValid() else frame.FindRegister("pc").GetValueAsUnsigned() % 2**48)

    def threads(self) -> list[int]:
        return [thread.GetThreadID() & 0xFFFFFFFF for thread in self._process]

    def registers(self, thread: int, names: tuple[str, ...]) -> dict[str, str]:
        frame = self._process.GetThreadByID(thread).GetFrameAtIndex(0)
        contents = ((name, content(frame.FindRegister(name))) for name in names)
        return {name: raw[::-1].hex() for name, raw in contents if raw}

    def read(self, address: int, length: int) -> str | None:
        error = lldb.SBError()
        if self._frame.IsValid():
            raw = self._process.ReadMemory(address, length, error)
        if not self._frame.IsValid() or error.Fail() or len(raw) != length:
            # A core leaves out what the files hold.
            error = lldb.SBError()
            raw = self._target.ReadMemory(lldb.SBAddress(address, self._target), length, error)
        return bytes(raw).hex() if error.Success() and len(raw) == length else None

    def variables(self, expression: str) -> Json:
        found: Json = {}
        for name in dollar_names(expression):
            opening, number, copy = self._kept.get(name, (None, 0, None))
            value = self._frame.FindValue(f"${name}", lldb.eValueTypeConstResult)
            if opening == self.openings and (not value.IsValid() or content(value) == copy):
                found[name] = {"kept": number}
            elif value.IsValid():
                found[name] = share_value(value)
        return found

    def record(self, answer: Json) -> str:
        """Makes a result a persistent variable, as `expression` does, and returns its name."""
        persistent = persist(self._target, answer["value"])
        name, kept = str(persistent.GetName()), (self.openings, self.keep_last(), content(persistent))
        self._kept.update(dict.fromkeys(filter(None, (name.removeprefix("$"), answer["assigns"])), kept))
        return name
