"""offsight as a guest in a Python process: threads, signals, children, forks and lifetimes."""

from __future__ import annotations

import gc
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import offsight
import pytest
from support import FIXTURES, PATIENCE, recorded, refused, run, wait_until

# It would take hours.
ENDLESS = ("triangle(i) < 0", "i in 0..1L << 39")


def status(pid: int, field: str) -> str:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(f"{field}:"))


def children() -> list[str]:
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            if stat.read_text().rpartition(")")[2].split()[1] == str(os.getpid()):
                found.append(stat.parent.name)
        except OSError:
            continue
    return found


def script(text: str, *arguments: object) -> str:
    # Python warns of a fork beside other threads, such as the one that traces the sandbox.
    return run(sys.executable, "-W", "ignore::DeprecationWarning", "-c", text, *arguments)


def test_nothing_outlives_its_stop(core: Path) -> None:
    with offsight.open(core) as stop:
        frame, n, grid, cell, ty = stop.frame(), stop["n"], stop["grid"], stop["cells[0]"], stop.type("Cell")
        part, entries, thread = grid[:1], iter(stop["many"]), stop.thread()
    uses: list[Any] = [lambda: stop["n"], frame.locals, lambda: int(n), lambda: str(n), lambda: n + 1, lambda: cell.id]
    uses += [lambda: len(grid), lambda: np.asarray(grid), lambda: len(part), lambda: np.asarray(part), lambda: ty.size]
    uses += [lambda: next(entries), lambda: thread.frames, stop.explain, lambda: stop.where("flags")]
    for use in uses:
        with refused("stale", "closed"):
            use()
    stop.close()
    assert stop.closed and all("stale" in repr(it) for it in (n, part, ty)) and frame.function == "main"


def test_a_value_keeps_a_stop_that_is_not_closed(core: Path) -> None:
    grid = offsight.open(core)["grid"]
    gc.collect()
    assert grid[1][2] == 6


def test_a_core_that_is_overwritten_is_refused(tmp_path: Path) -> None:
    folder = Path(shutil.copytree(FIXTURES / "stops/tour", tmp_path / "tour"))
    with offsight.open(folder / "main.core", no_compile=True) as stop:
        table = stop["table"]
        (folder / "main.core").write_bytes(b"")
        with refused("stale", "has been written to"):
            np.asarray(table)


def test_a_child_is_held_until_the_stop_is_closed_and_stays_ours(workers: Path) -> None:
    with subprocess.Popen([workers, "live"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as child:
        assert child.stdin and child.stdout and child.stdout.read(1) == b"\n"
        kept = []
        for generation in (1, 2):
            with offsight.attach(child.pid) as stop:
                kept.append(stop["generation"])
                assert kept[-1] == generation and status(child.pid, "State") == "t" and child.poll() is None
            child.stdin.write(b"x")
            assert child.stdout.read(1) == b"x"
        assert offsight.attach(child.pid)["generation"] == 3
        assert status(child.pid, "TracerPid") == "0"
    assert child.returncode == 0


def test_calls_and_compiling_leave_signals_and_children_alone(core: Path) -> None:
    printed = script(
        """
import os, re, sys, offsight
# The C library keeps signals 32 and 33 for its threads.
status = lambda: open("/proc/self/status").read()
masks = lambda: [int(it, 16) & ~(3 << 31) for it in re.findall(r"Sig(?:Blk|Ign|Cgt):\\s*(\\w+)", status())]
before = masks()
with offsight.open(sys.argv[1]) as stop:
    print(int(stop["triangle(4)"]), int(stop["sum_to(5L)"]), masks() == before, "numpy" in sys.modules)
    own = os.fork() or os._exit(7)
    print(os.wait() == (own, 7 << 8), int(stop["triangle(3)"]))
try:
    os.wait()
except ChildProcessError:
    print("no children")
""",
        core,
    )
    assert printed == "10 15 True False\nTrue 6\nno children\n"


def test_after_a_fork_the_child_opens_its_own(core: Path) -> None:
    printed = script(
        """
import gc, os, sys, offsight
stop = offsight.open(sys.argv[1])
value = stop["triangle(4)"]
stop.at("values.cpp", stop.frame().line)
if os.fork() == 0:
    try:
        int(value)
    except offsight.Refused as refusal:
        print(refusal.code)
    stop.close()
    del stop, value
    gc.collect()
    with offsight.open(sys.argv[1]) as own:
        print(int(own["triangle(5)"]), own.at("values.cpp", own.frame().line).type("n"))
    sys.exit()
print(os.wait()[1], int(value), int(stop["triangle(6)"]))
""",
        core,
    )
    assert printed == "stale\n15 int\n0 10 21\n"


def test_threads_share_a_stop(core: Path) -> None:
    def ask(n: int) -> tuple[int, float, int]:
        return int(stop.eval("triangle($n)", n=n)), np.asarray(stop["ramp"][:n]).sum(), int(stop["many"][n])

    with offsight.open(core) as stop, ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, range(64))) == [(n * (n + 1) // 2, n * (n - 1) / 4, -n) for n in range(64)]


def test_other_threads_run_meanwhile_and_closing_ends_the_work(core: Path) -> None:
    others = set(children())
    with ThreadPoolExecutor(1) as pool:
        with offsight.open(core, no_compile=True) as stop:
            scan = pool.submit(stop.where, *ENDLESS)
            wait_until(lambda: set(children()) - others)
            assert stop["n"] == 3 and not scan.done()
        with refused("stale"):
            scan.result(PATIENCE)
    assert set(children()) <= others


def test_ctrl_c_ends_the_main_threads_work_and_no_others(core: Path) -> None:
    others, is_over = set(children()), threading.Event()

    def interrupt() -> None:
        wait_until(lambda: set(children()) - others)
        os.kill(os.getpid(), signal.SIGINT)

    def go_on() -> set[float]:
        sums = {stop.array("ramp[i] * 2", {"i": 100000}).sum()}
        while not is_over.is_set():
            sums.add(stop.array("ramp[i] * 2", {"i": 100000}).sum())
        return sums

    # A shell starts a job in the background with this signal ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with offsight.open(core, no_compile=True) as stop, ThreadPoolExecutor(2) as pool:
        bystander = pool.submit(go_on)
        try:
            with pytest.raises(KeyboardInterrupt):
                pool.submit(interrupt)
                stop.where(*ENDLESS)
        finally:
            is_over.set()
            signal.signal(signal.SIGINT, previous)
        assert bystander.result(PATIENCE) == {99999 * 50000} and stop["triangle(3)"] == 6


def test_a_workspace_opens_many_stops() -> None:
    workspace = offsight.Workspace(no_compile=True)
    with workspace.open(FIXTURES / "stops/tour/main.core") as one:
        with workspace.open(FIXTURES / "stops/tour/bottom.core") as other, recorded("stops/tour/main.core") as third:
            assert (one["outer"], other["depth"], third["outer"]) == (8, 0, 8)
        assert one["length"] == 3
