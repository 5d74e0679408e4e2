"""Builds the tests' programs, and has the wheel's own command take their cores."""

from __future__ import annotations

import os
import random
import subprocess
import sysconfig
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import offsight
import pytest

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "fixtures"
PROGRAMS = Path(__file__).parent / "programs"
COMMAND = Path(sysconfig.get_path("scripts")) / "offsight"
TOOLCHAINS = Path(os.environ.get("OFFSIGHT_TOOLCHAINS") or Path.home() / ".cache/offsight-toolchains")
PATIENCE = 300


def run(*words: object, cwd: Path | None = None, status: int = 0, **environment: str) -> str:
    """Standard output and standard error."""
    done = subprocess.run(
        list(map(str, words)),
        cwd=cwd,
        env={**os.environ, **environment},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode == status, done.stdout
    return done.stdout


def build(folder: Path, compiler: str, source: Path, libraries: str = "") -> Path:
    run(*compiler.split(), "-g", "-O0", "-w", source, *libraries.split(), "-o", folder / source.stem)
    return folder / source.stem


def core_of_crash(program: Path) -> Path:
    core = program.with_suffix(".core")
    subprocess.run([COMMAND, "run", "-o", core, "--", program], capture_output=True, timeout=PATIENCE)
    assert core.exists()
    return core


def core_at(program: Path, source: Path, mark: str) -> Path:
    """A core at the line that has the mark."""
    [line] = (number for number, text in enumerate(source.read_text().splitlines(), 1) if mark in text)
    core, vendors = program.with_suffix(f".{line}.core"), str(TOOLCHAINS / "dpcpp/etc/OpenCL/vendors")
    run(COMMAND, "run", "--at", f"{source.name}:{line}", "-o", core, "--", program, OCL_ICD_VENDORS=vendors)
    return core


def recorded(name: str) -> offsight.Stop:
    return offsight.open(FIXTURES / name, no_compile=True)


@contextmanager
def refused(code: str, words: str = "") -> Iterator[None]:
    with pytest.raises(offsight.Refused) as raised:
        yield
    assert raised.value.code == code and words in str(raised.value), str(raised.value)


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def assert_same(value: Any, expected: Any) -> None:
    array = np.asarray(value)
    assert (array.shape, array.dtype) == (expected.shape, expected.dtype) and value.shape_ == expected.shape
    assert array.tolist() == expected.tolist() and np.array_equal(array, expected)


def assert_slices_agree(value: offsight.Value, whole: Any) -> None:
    draw = random.Random(1)

    def index(extent: int) -> Any:
        start, end = (draw.choice([None, draw.randint(-extent - 1, extent + 1)]) for _ in range(2))
        return draw.choice([draw.randrange(-extent, extent), slice(start, end, draw.choice([None, 1, 2, -1, -3, 50]))])

    for _ in range(25):
        key = tuple(index(extent) for extent in whole.shape[: draw.randint(1, whole.ndim)])
        part, expected = value[key], whole[key]
        # A container that is never reached does not say how long it is.
        if expected.size:
            assert_same(part, np.asarray(expected))
            assert part.value_() == expected.tolist() if expected.size < 100 else len(part) == len(expected)
