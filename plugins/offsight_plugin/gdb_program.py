"""gdb's program: its memory, registers, threads, frames, history and variables."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Hashable, Iterator

import gdb

from .client import Json, OffsightError
from .gdb_values import adopt_value, content, share_value
from .program import Program
from .syntax import dollar_names

# The frames that have no registers of their own.
ARTIFICIAL = (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME)


def machine_of(architecture: gdb.Architecture) -> str | None:
    name = architecture.name()
    return "x86_64" if name.startswith("i386:x86-64") else "aarch64" if name == "aarch64" else None


def system_id(thread: gdb.InferiorThread) -> int:
    process, light_weight, other = thread.ptid
    return (light_weight or other or process) & 0xFFFFFFFF


def connection_type() -> str | None:
    """Such as `native`, `core` or `remote`."""
    connection = gdb.selected_inferior().connection
    return None if connection is None else connection.type


def has_frame() -> bool:
    """While gdb tests a breakpoint's condition, the thread has one and still counts as running."""
    try:
        gdb.selected_frame()
    except gdb.error:
        return False
    return True


@contextlib.contextmanager
def in_thread(wanted: int) -> Iterator[None]:
    thread = gdb.selected_thread()
    if system_id(thread) == wanted:
        yield
        return
    frame = gdb.selected_frame()
    try:
        next(other for other in thread.inferior.threads() if system_id(other) == wanted).switch()
        yield
    finally:
        thread.switch()
        frame.select()


class GdbProgram(Program):
    def __init__(self) -> None:
        super().__init__()
        self._loads = 0
        self._changes = 0
        # gdb tells of no stop at which it only tests a condition.
        self._is_running = False
        # For each history number or variable that holds only a value's text: that text, and the server's number for it.
        self._stand_ins: dict[int | str, tuple[bytes, int]] = {}
        self._entries: dict[tuple[int, int], int] = {}
        events = gdb.events
        events.new_objfile.connect(self._on_new_objfile)
        events.exited.connect(lambda _: self._entries.clear())
        for loading in (events.new_objfile, events.free_objfile, events.clear_objfiles, events.exited):
            loading.connect(self._on_load)
        for changing in (events.memory_changed, events.register_changed, events.inferior_call):
            changing.connect(self._on_change)
        events.cont.connect(self._on_continue)
        events.stop.connect(self._on_stop)
        events.before_prompt.connect(self._on_prompt)
        events.gdb_exiting.connect(lambda _: self.close())

    def _on_load(self, _: object) -> None:
        self._loads += 1
        self.generation += 1

    def _on_change(self, _: object) -> None:
        self._changes += 1

    def _on_continue(self, _: object) -> None:
        self._is_running = True

    def _on_stop(self, _: object) -> None:
        self._is_running = False
        self._changes += 1

    def _on_prompt(self, _: object = None) -> None:
        # `restore` writes without an event, and other processes write to shared memory. Local reads are cheap.
        self._changes += connection_type() == "native"

    def warn(self, text: str) -> None:
        gdb.write(f"{text}\n", gdb.STDERR)

    def executable(self) -> str:
        path = gdb.selected_inferior().progspace.filename
        if path is None:
            raise OffsightError("no program is loaded; load one with `file`")
        self.machine()
        # The server checks that a local file of that name is the one that was loaded.
        return path.removeprefix("target:")

    def machine(self) -> str:
        architecture = gdb.selected_inferior().architecture()
        machine = machine_of(architecture)
        if machine is None:
            name = architecture.name()
            raise OffsightError(f"the plug-in reads x86-64 and AArch64 programs, and this one is for {name}")
        return machine

    def entry(self) -> int:
        key = gdb.selected_inferior().num, gdb.selected_inferior().pid
        return self._entries[key] if key in self._entries else self._ask_for_entry()

    def core(self) -> str | None:
        if connection_type() != "core":
            return None
        files = gdb.execute("info files", to_string=True)
        found = re.search(r"^Local core dump file:\s+`(.*)',\s+file type", files, re.MULTILINE)
        return found[1] if found else None

    def process(self) -> tuple[int, bool]:
        return gdb.selected_inferior().pid, connection_type() == "native"

    def _on_new_objfile(self, event: gdb.NewObjFileEvent) -> None:
        """After any command that a script runs, gdb runs a breakpoint's commands. Here it has none waiting."""
        inferior, objfile = gdb.selected_inferior(), event.new_objfile.owner or event.new_objfile
        if objfile.filename == inferior.progspace.filename:
            self._entries.clear()
        elif inferior.pid and (inferior.num, inferior.pid) not in self._entries:
            with contextlib.suppress(OffsightError):
                self._entries[inferior.num, inferior.pid] = self._ask_for_entry()

    def _ask_for_entry(self) -> int:
        found = re.search(r"^\tEntry point: (0x[0-9a-f]+)$", gdb.execute("info files", to_string=True), re.MULTILINE)
        if found is None:
            raise OffsightError("gdb knows no entry point of the program; load its executable with `file`")
        return int(found[1], 16)

    def own_settings(self) -> Json:
        sysroot, folders = str(gdb.parameter("sysroot")), str(gdb.parameter("debug-file-directory"))
        settings: Json = {"debugDirs": [folder for folder in folders.split(os.pathsep) if os.path.isdir(folder)]}
        return {**settings, "sysroot": sysroot} if sysroot != "/" and os.path.isdir(sysroot) else settings

    def modules_key(self) -> Hashable:
        inferior = gdb.selected_inferior()
        return inferior.num, inferior.pid, self._loads

    def stop_key(self) -> Hashable:
        if self._is_running or gdb.parameter("non-stop"):
            return None
        # `return` and `record goto` change the registers without an event.
        frame = gdb.newest_frame()
        return self._changes, gdb.selected_thread().global_num, frame.pc(), int(frame.read_register("sp"))

    def frame(self) -> Json | None:
        thread = gdb.selected_thread()
        if thread is None:
            return None
        if thread.is_running() and gdb.parameter("non-stop") and not has_frame():
            raise OffsightError("the selected thread is running; `interrupt` it, or select one that has stopped")
        frame = gdb.selected_frame()
        if machine_of(frame.architecture()) is None:
            raise OffsightError("the plug-in reads a CPU's frames; for a GPU's, write a dump and use `offsight eval`")
        pc, recursion, inlining = frame.pc(), 0, 0
        # The frames that were inlined into this one are part of the same call.
        newer = frame.newer()
        while newer is not None:
            recursion += newer.type() not in ARTIFICIAL and newer.pc() == pc
            newer = newer.newer()
        outer: gdb.Frame | None = frame
        while outer is not None and outer.type() == gdb.INLINE_FRAME:
            inlining += 1
            outer = outer.older()
        return {"thread": system_id(thread), "pc": pc, "recursion": recursion, "inlining": inlining}

    def threads(self) -> list[int]:
        threads = sorted(gdb.selected_inferior().threads(), key=lambda thread: thread.num)
        running = self._running_threads()
        return [system_id(thread) for thread in threads if thread not in running]

    def _running_threads(self) -> list[gdb.InferiorThread]:
        """In non-stop mode, the other threads may run on, and then have no registers."""
        threads = gdb.selected_inferior().threads() if gdb.parameter("non-stop") else ()
        return [thread for thread in threads if thread.is_running() and thread != gdb.selected_thread()]

    def command(self, name: str, text: str) -> str:
        printed, count = super().command(name, text), len(self._running_threads())
        return f"{printed}\nRunning threads are left out: {count}. `interrupt -a` stops them." if count else printed

    def registers(self, thread: int, names: tuple[str, ...]) -> dict[str, str]:
        known = {}
        with in_thread(thread):
            frame = gdb.newest_frame()
            for name in names:
                try:
                    value = frame.read_register(name)
                    if name.startswith(("xmm", "st", "v")) and name != "vg":
                        known[name] = content(value)[::-1].hex()
                    else:
                        known[name] = f"{int(value) & 0xFFFFFFFFFFFFFFFF:x}"
                except (gdb.error, ValueError):
                    continue
        return known

    def read(self, address: int, length: int) -> str | None:
        try:
            return bytes(gdb.selected_inferior().read_memory(address, length)).hex()
        except gdb.error:
            return None

    def variables(self, expression: str) -> Json:
        found: Json = {}
        for name in dollar_names(expression):
            key = history_number(name)
            if key is not None and not 0 < key <= gdb.history_count():
                continue
            value = gdb.convenience_variable(name) if key is None else gdb.history(key)
            if value is None:
                continue
            text, number = self._stand_ins.get(name if key is None else key, (None, 0))
            is_stand_in = text is not None and value.type.sizeof == len(text) and content(value) == text
            found[name] = {"kept": number} if is_stand_in else share_value(value)
        return found

    def record(self, answer: Json) -> int:
        """Puts a result into the history, and into its variable if it is an assignment's. Returns its number."""
        value, stand_in = adopt_value(answer["value"]), None
        try:
            if value is not None:
                value.fetch_lazy()
        except gdb.error:
            value = None
        if value is None:
            text = answer["text"].encode()[:4096] + b"\0"
            value = gdb.Value(text, gdb.lookup_type("char").array(len(text) - 1))
            stand_in = text, self.keep_last()
        number = gdb.add_history(value)
        if answer["assigns"]:
            gdb.set_convenience_variable(answer["assigns"], value)
        if stand_in:
            self._stand_ins.update(dict.fromkeys(filter(None, (number, answer["assigns"])), stand_in))
        return number


def history_number(name: str) -> int | None:
    """The position in the history that `$NAME` stands for, if it is not a variable."""
    if name.isdecimal() and int(name) > 0:
        return int(name)
    if name in ("", "0"):
        return gdb.history_count()
    if name == "$" or (name.startswith("$") and name[1:].isdecimal()):
        return gdb.history_count() - int(name[1:] or 1)
    return None
