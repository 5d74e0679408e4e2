"""Puts the plug-in's parts into gdb."""

from __future__ import annotations

from functools import partial

import gdb

from .gdb_breakpoints import Breakpoints, Stops
from .gdb_commands import Command, Evaluate, ExpressionCommand, print_value
from .gdb_program import GdbProgram
from .gdb_stepping import install_step_warning
from .gdb_xmethods import install_xmethods
from .manuals import OBREAK, OPRINT, OSETTINGS, OSUGGEST, REPORTS


def report(program: GdbProgram, name: str, text: str) -> None:
    gdb.write(f"{program.command(name, text)}\n")


def install() -> None:
    program = GdbProgram()
    install_xmethods(program)
    install_step_warning(program)
    Evaluate(program)
    Stops(program)
    ExpressionCommand(program, "oprint", OPRINT, lambda text: print_value(program, text))
    ExpressionCommand(program, "osuggest", OSUGGEST, lambda text: gdb.write(f"{program.suggest(text)}\n"))
    for name, manual in REPORTS.items():
        ExpressionCommand(program, f"o{name}", manual, partial(report, program, name))
    Command("obreak", OBREAK, Breakpoints(program).add, gdb.COMPLETE_LOCATION)
    Command("osettings", OSETTINGS, lambda text: gdb.write(f"{program.configure(text)}\n"), gdb.COMPLETE_FILENAME)
