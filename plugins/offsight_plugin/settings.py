"""The options of `osettings`, which are those of the command line."""

from __future__ import annotations

import argparse
import os
import shlex
from typing import NoReturn

from .client import Json, OffsightError


class Parser(argparse.ArgumentParser):
    """Reports a mistake as an exception, and never ends the debugger."""

    def __init__(self, name: str) -> None:
        super().__init__(prog=name, add_help=False, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise OffsightError(f"{message}\n{self.format_usage().strip()}")


def path(text: str) -> str:
    """The server keeps the working directory that it started in, and the debugger may not."""
    return os.path.abspath(os.path.expanduser(text))


def parse_settings(text: str) -> Json:
    parser = Parser("osettings")
    parser.add_argument("--models", action="append", type=path, metavar="F")
    parser.add_argument("--debug-dir", action="append", type=path, dest="debugDirs", metavar="DIR")
    parser.add_argument("--source-dir", action="append", type=path, dest="sourceDirs", metavar="DIR")
    parser.add_argument("--sysroot", type=path, metavar="DIR")
    parser.add_argument("--trust-files", action="store_true", dest="trustFiles")
    parser.add_argument("--cxx", metavar="PATH")
    parser.add_argument("--cxxflags", action="append", metavar="FLAGS")
    for word in ("models", "calls", "compile"):
        parser.add_argument(f"--no-{word}", action="store_true", dest=f"no{word.title()}")
    parser.add_argument("--defaults", action="store_const", const=None)
    try:
        words = shlex.split(text)
    except ValueError as error:
        parser.error(str(error).lower())
    # argparse would take the value `-DX` for an option.
    while "--cxxflags" in words[:-1]:
        at = words.index("--cxxflags")
        words[at : at + 2] = [f"--cxxflags={words[at + 1]}"]
    return {name: value for name, value in vars(parser.parse_args(words)).items() if value}
