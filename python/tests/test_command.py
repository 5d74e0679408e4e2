"""The wheel's `offsight` is the whole command."""

from __future__ import annotations

import importlib.metadata
import os
import subprocess
from pathlib import Path

import offsight
from support import COMMAND, PATIENCE, run


def test_it_is_the_native_executable_of_this_version() -> None:
    with COMMAND.open("rb") as file:
        assert file.read(4) == b"\x7fELF"
    assert run(COMMAND, "--version").split() == ["offsight", offsight.__version__]
    files = {file.name for file in importlib.metadata.files("offsight") or ()}
    assert {"offsight", "py.typed", "_native.pyi", "_native.abi3.so"} <= files


def test_it_calls_compiles_and_has_its_exit_statuses(core: Path) -> None:
    printed = run(COMMAND, "eval", "--core", core, "triangle(4)", "sum_to(5L)", "gird", status=1)
    assert "triangle(4) = 10" in printed and "sum_to(5L) = 15" in printed
    run(COMMAND, "eval", "--core", "nowhere", "1", status=2)


def test_a_reader_may_leave(core: Path) -> None:
    words = [str(COMMAND), "table", "--json", "--core", str(core), "ramp"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as table:
        assert table.stdout and table.stderr and table.stdout.readline().startswith(b'{"index":[0]')
        table.stdout.close()
        assert (table.stderr.read(), table.wait(PATIENCE)) == (b"", 0)


def test_the_plug_in_of_gdb_finds_it(core: Path, tmp_path: Path) -> None:
    script = tmp_path / "plugin.py"
    script.write_text(run(COMMAND, "plugin", "gdb"))
    words = ["gdb", "-nx", "-batch", "-x", script, "-ex", "oprint grid[1][2] * 7", core.with_suffix(""), core]
    assert "= 42" in run(*words, PATH=f"{COMMAND.parent}:{os.defpath}", OFFSIGHT="")
