"""Many processes as one target."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import offsight
import pytest
from support import COMMAND, PATIENCE, PROGRAMS, build, refused, run


def environment(rank: int) -> dict[str, str]:
    return {**os.environ, "PMI_RANK": str(rank), "PMI_SIZE": "4", "PMI_JOBID": str(os.getpid())}


@pytest.fixture(scope="module")
def program(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return build(tmp_path_factory.mktemp("ranks"), "g++", PROGRAMS / "ranks.cpp")


@pytest.fixture(scope="module")
def cores(program: Path) -> Path:
    folder = program.with_name("cores")
    folder.mkdir()
    for rank in range(4):
        words = [str(COMMAND), "run", "-o", str(folder / "core"), "--", str(program)]
        # A shell starts a job in the background with this signal ignored.
        heed = lambda: signal.signal(signal.SIGQUIT, signal.SIG_DFL)  # noqa: E731
        subprocess.run(words, env=environment(rank), preexec_fn=heed, capture_output=True, timeout=PATIENCE)
    return folder


@pytest.fixture
def pids(program: Path) -> Iterator[list[int]]:
    with ExitStack() as stack:
        pipe, pids = subprocess.PIPE, []
        for rank in range(4):
            own = stack.enter_context(
                subprocess.Popen([program, "live"], env=environment(rank), stdin=pipe, stdout=pipe)
            )
            assert own.stdout and own.stdout.read(1)
            pids.append(own.pid)
        yield pids


def test_a_folder_of_cores(cores: Path) -> None:
    with offsight.open_job(cores) as job:
        assert job.ranks == [0, 1, 2, 3] and job.processes[1].core == str(cores / "core.1")
        steps = job.eval("steps")
        assert steps == {0: 40, 1: 40, 2: 7, 3: 40} and repr(steps) == "{0-1,3: 40, 2: 7}"
        assert job.eval("*cell")[2].code == "null-dereference" and job.eval("heat")[1] == "{0.5, -1, 2}"
        assert {rank: list(found) for rank, found in job.where("heat[i] < 0", {"i": 3}).items()} == {1: [(1,)]}
        assert job.table("heat[i]", "steps", over={"i": 2}).records()[3] == {
            "rank": 1,
            "i": 1,
            "heat[i]": -1,
            "steps": 40,
        }
        assert job.array("heat")[:, 0].tolist() == [0, 0.5, 1, 1.5] and job.array("steps").tolist() == [40, 40, 7, 40]
        assert job.array("heat[i] * 2", {"i": 2})[1].tolist() == [1, -2]
        assert [group.ranks for group in job.stacks()] == [[2], [0, 1, 3]]
        assert sorted(group["cause"] for group in job.explain().json["groups"]) == ["null-pointer", "signal"]
        stop = job.open(2)
        assert stop["steps"] == 7
    for use in (lambda: stop["steps"], lambda: job.eval("steps")):
        with refused("stale"):
            use()
    with pytest.raises(offsight.Error, match="open_job"):
        offsight.open(cores)


def test_the_rank_that_crashed_is_named(cores: Path) -> None:
    with pytest.warns(offsight.Caveat, match="not here"):
        why = offsight.open_job([cores / "core.2"]).explain()
    assert (why.cause, why.rank, why.culprit and why.culprit[0]) == ("null-pointer", 2, "cell")


def test_a_rank_without_an_answer_is_never_passed_over(cores: Path, tmp_path: Path) -> None:
    with offsight.open_job(cores) as job:
        with refused("null-dereference", "rank 2"):
            job.where("cell[i] > 0", {"i": 1})
        found = job.where("cell[i] > 0", {"i": 1}, partial=True)
        assert [len(found[rank]) for rank in range(4)] == [1, 1, 0, 1] and found[2].failures
        with refused("null-dereference", "rank 2 has no value"):
            job.table("i", over={"i": "*cell"})
        with pytest.warns(offsight.Caveat, match="rank 2"):
            assert len(job.table("i", over={"i": "*cell"}, partial=True)) == 120
    with pytest.warns(offsight.Caveat, match="rank 1"):
        job = offsight.open_job([cores / "core.0", cores / "core.2", cores / "core.3"])
    with pytest.raises(offsight.Error, match="no rank 1"):
        job.array("steps")
    job = offsight.open_job(shutil.copytree(cores, tmp_path / "cores"))
    (tmp_path / "cores/core.3").unlink()
    with pytest.raises(offsight.Error, match="rank 3"):
        job.eval("steps")


def test_live_ranks(pids: list[int]) -> None:
    with offsight.open_job(pids=pids[::-1]) as job:
        assert [process.pid for process in job.processes] == pids
        for _ in range(2):
            with job.open(2) as stop:
                assert stop["steps"] == 7 and job.eval("rank * 2") == {0: 0, 1: 2, 2: 4, 3: 6}


def test_the_wheels_command_is_the_one_that_nodes_start(pids: list[int], program: Path) -> None:
    with offsight.open_job(launch="env", executable=program) as job:
        assert job.eval("steps") == {0: 40, 1: 40, 2: 7, 3: 40}
    assert "0-1,3: 40" in run(COMMAND, "eval", "--launch", "env", "--exe", program, "steps")
