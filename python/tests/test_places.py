"""Threads, frames, lanes, scans and explanations."""

from __future__ import annotations

import doctest
import re
from pathlib import Path

import numpy as np
import offsight
import pytest
from offsight import Stop
from support import FIXTURES, ROOT, core_of_crash, recorded, refused


def test_frames_and_locals() -> None:
    with recorded("stops/tour/bottom.core") as stop:
        assert [frame.function for frame in stop.frames[:4]] == ["descend", "descend", "descend", "main"]
        assert [int(frame["depth"]) for frame in stop.thread().frames[:3]] == [0, 1, 2]
        assert stop.frame(2).locals() == {"depth": 2, "twice": 4}
        assert (stop.frame("main").number, stop.frame().line, stop.thread().frame("main")["outer"]) == (3, 40, 8)
        assert Path(stop.modules[0].path).name == "tour" and not stop.is_gpu
        with pytest.raises(offsight.Error, match="no frame 99"):
            stop.frame(99)
    with recorded("stops/cpp_optimised/inlined.core") as stop:
        assert "optimised-out" in {it.code for it in stop.locals().values() if isinstance(it, offsight.Refused)}


def test_an_executable_has_types_at_its_lines() -> None:
    with offsight.open_executable(FIXTURES / "stops/tour/tour", no_compile=True) as program:
        assert (program["sizeof(Link)"], program.threads) == (16, [])
        assert program.at("tour.cpp", 65).type("samples").name == "float[8]"


def test_each_thread_answers(workers: Path) -> None:
    with offsight.open(core_of_crash(workers)) as stop:
        first, *others = stop.threads
        assert (first.number, first.signal) == (1, 4)
        assert sorted(int(thread.frame("work")["mine"]) for thread in others) == [10, 20, 30]
        [found] = matches = stop.where("mine == 20")
        assert found["mine"] == 20 and [(it.first.number, it.elsewhere) for it in matches.failures] == [(1, True)]
        table = stop.table("mine")
        assert {row.place.id: row.value for row in table[1:]} == {it.id: int(it["mine"]) for it in others}
        with pytest.raises(offsight.Refused):
            _ = table[0].value


def test_each_lane_answers() -> None:
    with recorded("cuda/blur-debug.nvcore.xz") as dump:
        culprit, lanes = dump.lane(), dump.lanes
        assert (culprit.block, culprit.thread, len(lanes)) == ((2, 0, 0), (5, 2, 0), 186)
        assert dump.lane_groups[0].at_fault and list(dump.lane_groups[0]) == [culprit]
        assert sum(map(len, dump.lane_groups)) == 186
        assert [frame.function for frame in culprit.frames[:2]] == ["fetch", "probe"]
        gids = [lane.thread[1] * 32 + lane.block[0] * 8 + lane.thread[0] for lane in lanes]
        assert [int(lane.frame("blur")["gid"]) for lane in lanes] == dump.array("gid").tolist() == gids
        assert [(row.place, row.value) for row in dump.table("gid")] == list(zip(lanes, gids))
        assert list(dump.where("gid % 100 < 4")) == [lane for lane, gid in zip(lanes, gids) if gid % 100 < 4]
        assert (dump.explain().block, dump.explain().address) == ((2, 0, 0), 0xDEAD0000)
        with refused("no-such-lane", "has exited"):
            dump.lane(block=0, thread=(7, 7))
        with refused("stale", "another stop or lane"):
            lanes[0].frame("blur").eval("$it[0]", it=lanes[1].frame("blur")["history"])


def test_where(stop: Stop) -> None:
    found = stop.where("cube[i][j][k] % 7 < 2", {"i": 2, "j": range(3), "k": "0..4"})
    expected = np.argwhere(np.arange(24).reshape(2, 3, 4) % 7 < 2)
    assert np.array_equal(found, expected) and list(found) == list(map(tuple, expected)) and found[-1] == (1, 2, 2)
    assert len(stop.where("ramp[i] >= 10", "i in 0..ramp.size()")) == 99980
    assert list(stop.where("flags", limit=2)) == [(0,), (3,)]
    assert np.asarray(stop.where("cube[i][0][0] < 0", {"i": 2})).shape == (0, 1)


def test_a_place_without_a_value_is_never_false_or_zero(stop: Stop) -> None:
    over = {"i": range(1022, 1026)}
    with refused("unreadable-memory", "(1024,) and 1 more"):
        stop.where("pages[i] > 0", over)
    found = stop.where("pages[i] > 0", over, partial=True)
    assert list(found) == [(1022,), (1023,)] and [failure[:2] for failure in found.failures] == [(2, (1024,))]
    assert [row.texts[0] for row in stop.table("pages[i]", over=over)] == ["1023", "1024", "?", "?"]
    with refused("unreadable-memory"):
        stop.array("pages[i]", over)


def test_table_and_array(stop: Stop) -> None:
    table = stop.table("cells[i].heat", "cells[i].id > 1", "words[0]", over="i in 1..3")
    assert table.records()[1] == {"i": 2, "cells[i].heat": 2.5, "cells[i].id > 1": True, "words[0]": '"one"'}
    assert (len(stop.table("ramp", limit=5)), stop.table("ramp", limit=5).places) == (5, 100000)
    heat = stop.array("cells[i].heat * j", {"i": "cells.size()", "j": 2})
    assert heat.dtype == "f4" and heat.tolist() == [[0, 0.5], [0, 1.5], [0, 2.5]]
    assert stop.array("roots[i]", {"i": 2}).tolist() == [1 + 2j, 3 - 4j]
    with pytest.raises(offsight.Error, match="rows"):
        stop.table("i", over={"i": 10**9})
    with pytest.raises(offsight.Error, match="same places"):
        stop.table("cells", "words")


def test_explain() -> None:
    with offsight.open(FIXTURES / "crash/mesh.core", source_dirs=FIXTURES / "crash") as stop:
        why = stop.explain()
    assert (why.cause, why.address, why.thread, why.values["k"]) == ("null-pointer", 0x330, 1, "102")
    assert why.culprit and why.culprit[0] == "cell->next->flux" and why.frame and why.frame.line == 12
    assert str(why).startswith(why.summary) and [frame.function for frame in why.stack] == ["total", "main"]


@pytest.mark.parametrize("page", ["docs/python.md", "README.md"])
def test_the_manuals_examples(page: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(ROOT)
    text = "\n".join(re.findall(r"```pycon\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)).replace("…", "...")
    test = doctest.DocTestParser().get_doctest(text, {}, page, page, 0)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    assert tried > 0 and failed == 0
