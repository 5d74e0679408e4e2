"""The commands and the function that the plug-in adds to gdb."""

from __future__ import annotations

from collections.abc import Callable

import gdb

from .client import OffsightError
from .gdb_breakpoints import text_of
from .gdb_program import GdbProgram
from .gdb_values import adopt_value


class Command(gdb.Command):
    """Reports a refusal as gdb reports its own errors."""

    def __init__(self, name: str, manual: str, run: Callable[[str], None], completer: int | None = None) -> None:
        self.__doc__ = manual
        topic = gdb.COMMAND_BREAKPOINTS if name == "obreak" else gdb.COMMAND_DATA
        if completer is None:
            super().__init__(name, topic)
        else:
            super().__init__(name, topic, completer)
        self._run = run

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        try:
            self._run(argument)
        except (OffsightError, gdb.error) as error:
            raise gdb.GdbError(str(error)) from None


class ExpressionCommand(Command):
    def __init__(self, program: GdbProgram, name: str, manual: str, run: Callable[[str], None]) -> None:
        super().__init__(name, manual, run)
        self._program = program

    def complete(self, text: str, word: str | None) -> list[str]:
        # gdb first asks without a word, to learn where words break.
        if word is None:
            return []
        try:
            answer = self._program.ask("complete", expression=text, variables=self._program.variables(text))
        except (OffsightError, gdb.error):
            return []
        # gdb replaces its own last word, which may start before offsight's.
        before = text.removesuffix(answer["typed"])
        return [(before + candidate)[len(text) - len(word) :] for candidate in answer["candidates"]]


def print_value(program: GdbProgram, expression: str) -> None:
    answer = program.evaluate(expression or "$")
    label = f"${program.record(answer)} = " if answer["isValue"] else ""
    gdb.write("".join(f"{line}\n" for line in (label + answer["text"], *program.notes(answer))))


class Evaluate(gdb.Function):
    """The value of an expression as offsight evaluates it, for `display` and for watch windows.

    Usage: $_offsight("EXPRESSION")"""

    def __init__(self, program: GdbProgram) -> None:
        super().__init__("_offsight")
        self._program = program

    def invoke(self, *arguments: gdb.Value) -> gdb.Value:
        if len(arguments) != 1:
            raise gdb.GdbError('usage: $_offsight("EXPRESSION")')
        try:
            answer = self._program.evaluate(text_of(arguments[0]))
        except OffsightError as error:
            raise gdb.GdbError(getattr(error, "summary", str(error))) from None
        value = adopt_value(answer["value"])
        return gdb.Value(answer["text"]) if value is None else value
