"""Opening programs."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypedDict, Union

from . import _native
from ._stop import Stop

if TYPE_CHECKING:
    from typing_extensions import Unpack

Path = Union[str, "os.PathLike[str]"]


class Options(TypedDict, total=False):
    """The keywords for opening a program. They mean what the command's flags do."""

    sysroot: Path
    debug_dirs: Path | Iterable[Path]
    source_dirs: Path | Iterable[Path]
    models: Path | Iterable[Path]
    trust_files: bool
    no_models: bool
    no_calls: bool
    no_compile: bool
    cxx: Path
    cxxflags: str | Iterable[str]
    cache_dir: Path


def absolute(path: Path) -> str:
    """Files are read late, and a script may change its folder before that."""
    return os.path.join(os.getcwd(), os.fsdecode(path)) if not os.path.isabs(path) else os.fsdecode(path)


def optional(path: Path | None) -> str | None:
    return None if path is None else absolute(path)


def paths(given: Path | Iterable[Path]) -> list[str]:
    return [absolute(given)] if isinstance(given, (str, bytes, os.PathLike)) else [absolute(path) for path in given]


def _settings(options: Options) -> _native.Settings:
    for unknown in options.keys() - Options.__annotations__.keys():
        raise TypeError(f"there is no option `{unknown}`; the options are {', '.join(Options.__annotations__)}")
    cxx, flags = options.get("cxx"), options.get("cxxflags")
    return {
        "sysroot": optional(options.get("sysroot")),
        "debug_dirs": paths(options.get("debug_dirs", ())),
        "source_dirs": paths(options.get("source_dirs", ())),
        "models": paths(options.get("models", ())),
        "trust_files": options.get("trust_files", False),
        "no_models": options.get("no_models", False),
        "no_calls": options.get("no_calls", False),
        "no_compile": options.get("no_compile", False),
        # A bare name is looked for on `PATH`.
        "cxx": os.fspath(cxx) if cxx and os.sep not in os.fspath(cxx) else optional(cxx),
        "cxxflags": [] if flags is None else [flags if isinstance(flags, str) else shlex.join(flags)],
        "cache_dir": optional(options.get("cache_dir")),
    }


class Workspace:
    """Opens stops that share what is read and compiled, so that a second core of a program costs little.

    It reads the nearest `offsight.toml`, as the command does.
    """

    def __init__(self, **options: Unpack[Options]) -> None:
        self._native = _native.Workspace(_settings(options))

    def open(self, path: Path, executable: Path | None = None) -> Stop:
        """Opens a core, a snapshot or a GPU's dump. Without `executable`, the one that it records is looked for."""
        return Stop(self._native.open_core(absolute(path), optional(executable)), os.fsdecode(path))

    def attach(self, pid: int, executable: Path | None = None) -> Stop:
        """Holds a live process still until the stop is closed."""
        return Stop(self._native.attach(pid, optional(executable)), f"process {pid}")

    def open_executable(self, path: Path) -> Stop:
        """Opens an executable alone, which has types and constants, but no threads."""
        return Stop(self._native.open_executable(absolute(path)), os.fsdecode(path))


def open(path: Path, executable: Path | None = None, **options: Unpack[Options]) -> Stop:
    """Opens a core, a snapshot or a GPU's dump. Without `executable`, the one that it records is looked for."""
    return Workspace(**options).open(path, executable)


def attach(pid: int, executable: Path | None = None, **options: Unpack[Options]) -> Stop:
    """Holds a live process still until the stop is closed."""
    return Workspace(**options).attach(pid, executable)


def open_executable(path: Path, **options: Unpack[Options]) -> Stop:
    """Opens an executable alone, which has types and constants, but no threads."""
    return Workspace(**options).open_executable(path)
