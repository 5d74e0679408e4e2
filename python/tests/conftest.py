"""The tests run on an installed wheel, and need the compilers that `.ci/toolchains` installs."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import offsight
import pytest
from support import PROGRAMS, build, core_of_crash


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """Away from the user's own models and cache. The cores are large, so none is kept."""
    home = tmp_path_factory.mktemp("home")
    os.environ.update({name: str(home / name) for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_STATE_HOME")})
    os.environ.pop("DEBUGINFOD_URLS", None)
    yield
    shutil.rmtree(tmp_path_factory.getbasetemp())


@pytest.fixture(scope="session")
def core(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return core_of_crash(build(tmp_path_factory.mktemp("gcc"), "g++ -std=c++20", PROGRAMS / "values.cpp"))


@pytest.fixture(scope="session", params=["g++", "clang++ with libc++"])
def stop(
    request: pytest.FixtureRequest, core: Path, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[offsight.Stop]:
    if request.param != "g++":
        compiler = "clang++-22 -std=c++20 -stdlib=libc++"
        core = core_of_crash(build(tmp_path_factory.mktemp("clang"), compiler, PROGRAMS / "values.cpp"))
    with offsight.open(core) as opened:
        yield opened


@pytest.fixture(scope="session")
def workers(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return build(tmp_path_factory.mktemp("threads"), "g++ -pthread", PROGRAMS / "threads.cpp")
