"""Warns before a step that cannot finish, because gdb holds the threads that a barrier waits for."""

from __future__ import annotations

import contextlib

import gdb

from .client import OffsightError
from .gdb_program import GdbProgram

# For each command, the modes of scheduler locking in which it runs one thread alone.
LOCKED_IN = {
    **dict.fromkeys(("next", "step", "until"), ("on", "step")),
    **dict.fromkeys(("advance", "finish", "continue"), ("on",)),
}


class WarnBefore(gdb.Command):
    """Warn if scheduler locking would keep COMMAND waiting at a barrier.

    Usage: owarn-before COMMAND

    The plug-in calls this from gdb's hooks. If you define such a hook yourself, call it from there."""

    def __init__(self, program: GdbProgram) -> None:
        super().__init__("owarn-before", gdb.COMMAND_RUNNING)
        self._program = program

    def invoke(self, argument: str, from_tty: bool) -> None:
        # An error in a hook would cancel the command.
        with contextlib.suppress(OffsightError, gdb.error, RuntimeError):
            if gdb.parameter("scheduler-locking") in LOCKED_IN.get(argument, ()):
                warning = self._program.ask("ahead")["warning"]
                if warning:
                    self._program.warn(f"offsight: {warning}")


def install_step_warning(program: GdbProgram) -> None:
    """gdb has no event before a command, only hooks."""
    WarnBefore(program)
    for command in LOCKED_IN:
        try:
            gdb.execute(f"show user hook-{command}", to_string=True)
        except gdb.error:
            gdb.execute(f"define hook-{command}\nowarn-before {command}\nend")
