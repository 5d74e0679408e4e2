"""Opening programs."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable
from typing import TYPE_CHECKING, TypedDict, Union

from . import _native
from ._errors import Error
from ._job import Job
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
        if os.path.isdir(path):
            raise Error(f"`{_native.escape(os.fsdecode(path))}` is a folder", "open a folder of cores with `open_job`")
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


def _own_command() -> str | None:
    """The `offsight` that was installed with this package, which need not be on `PATH`."""
    from importlib import metadata

    try:
        files = metadata.files("offsight") or []
    except metadata.PackageNotFoundError:
        return None
    found = (os.path.normpath(str(file.locate())) for file in files if file.name == "offsight")
    return next(filter(os.path.isfile, found), None)


def open_job(
    cores: Path | Iterable[Path] = (),
    *,
    pids: Iterable[int] = (),
    launcher: int | None = None,
    slurm: int | str | None = None,
    launch: str | None = None,
    executable: Path | None = None,
    node_program: Path | None = None,
    node_timeout: float | None = None,
    **options: Unpack[Options],
) -> Job:
    """Opens many processes as one: cores and folders of them, live processes, or the ranks under a launcher's id.

    `slurm` is a running job's id, and `launch` a command that starts a process on each node. There, `node_program` is
    started, which is this package's `offsight` unless you name another. `node_timeout` is in seconds.
    """
    is_remote = slurm is not None or launch is not None
    wanted: _native.Wanted = {
        "cores": paths(cores),
        "pids": list(pids),
        "launcher": launcher,
        "slurm": None if slurm is None else str(slurm),
        "launch": launch,
        "executable": optional(executable),
        "node_program": os.fspath(node_program) if node_program else _own_command() if is_remote else None,
        "node_timeout": node_timeout,
    }
    return Job(Workspace(**options)._native.open_job(wanted))
