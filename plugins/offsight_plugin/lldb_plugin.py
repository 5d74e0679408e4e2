"""Puts the plug-in's commands into lldb."""

from __future__ import annotations

import atexit
from collections.abc import Callable

import lldb

from .client import OffsightError
from .lldb_breakpoints import add_breakpoint
from .lldb_program import LldbProgram
from .manuals import OBREAK, OPRINT, OSETTINGS, OSUGGEST, REPORTS

Run = Callable[[lldb.SBExecutionContext, str], str]


def print_value(program: LldbProgram, expression: str) -> str:
    if not expression.strip():
        raise OffsightError("usage: oprint [/FORMAT] EXPRESSION")
    answer = program.evaluate(expression)
    label = f"({answer['typeName']}) {program.record(answer)} = " if answer["isValue"] else ""
    return "\n".join((label + answer["text"], *program.notes(answer)))


def report(program: LldbProgram, name: str) -> Run:
    return lambda _, text: program.command(name, text)


def add_command(debugger: lldb.SBDebugger, program: LldbProgram, name: str, manual: str, run: Run) -> None:
    class Command:
        def __init__(self, *_: object) -> None:
            pass

        def __call__(
            self, _: lldb.SBDebugger, text: str, context: lldb.SBExecutionContext, result: lldb.SBCommandReturnObject
        ) -> None:
            program.enter(context)
            try:
                result.AppendMessage(run(context, text))
            except OffsightError as error:
                result.SetError(str(error).removeprefix("error"))
            except KeyboardInterrupt:
                result.SetError("interrupted")

        def get_short_help(self) -> str:
            return manual.partition("\n")[0]

        def get_long_help(self) -> str:
            return manual.partition("\n")[2]

    # lldb finds a command's class by its name.
    globals()[name] = Command
    completion = {"obreak": "symbol", "osettings": "disk-file"}.get(name, "variable-path")
    debugger.HandleCommand(f"command script add --overwrite -C {completion} --class {__name__}.{name} {name}")


def install(debugger: lldb.SBDebugger) -> None:
    program = LldbProgram(debugger)
    atexit.register(program.close)
    add_command(debugger, program, "oprint", OPRINT, lambda _, text: print_value(program, text))
    add_command(debugger, program, "osuggest", OSUGGEST, lambda _, text: program.suggest(text))
    for name, manual in REPORTS.items():
        add_command(debugger, program, f"o{name}", manual, report(program, name))
    add_command(debugger, program, "obreak", OBREAK, lambda at, text: add_breakpoint(program, at.GetTarget(), text))
    add_command(debugger, program, "osettings", OSETTINGS, lambda _, text: program.configure(text))
