"""`numpy.asarray` of values."""

from __future__ import annotations

import gc
from pathlib import Path

import numpy as np
import offsight
import pytest
from offsight import Stop
from support import (
    assert_same,
    assert_slices_agree,
    build,
    core_of_crash,
    recorded,
    refused,
)

CUBE = np.arange(24, dtype="i4").reshape(2, 3, 4)
ARRAYS = {
    "cube": CUBE,
    "cube[1]": CUBE[1],
    "*cursor@n": np.array([4, 5, 6], "i4"),
    "cube[0][1]@2": CUBE[0, 1:],
    "fixed": np.array([[1, 2, 3], [4, 5, -6]], "i2"),
    "grid": np.array([[1, 2, 3], [4, 5, 6]], "f4"),
    "hollow": np.empty((2, 0), "f4"),
    "none": np.empty((0, 0), "f4"),
    "empty": np.empty(0, "f8"),
    "ramp": np.arange(100000) * 0.5,
    "points": np.arange(15000, dtype="f4").reshape(5000, 3),
    "flags": np.arange(70) % 3 == 0,
    "bits": np.isin(np.arange(70), [0, 2, 3]),
    "queue": np.arange(-3000, 3000),
    "wave": np.array([1, 2, 4000000000], "u4"),
    "window": np.array([5, 5.5, 6, 6.5]),
    "roots": np.array([1 + 2j, 3 - 4j]),
    "roots[1]": np.array(3 - 4j),
    "wideRoots": np.array([1 + 2j, 3 + 4j], np.clongdouble),
    "halves": np.array([0.5, -2, 65504], "f2"),
    "precise": np.array([1.5, np.longdouble(2**63) + 1], np.longdouble),
    "sides": np.array([1, 200], "u1"),
    "signs": np.array([-1, 1], "i4"),
    "large": np.array([2**64 - 1, 1], "u8"),
    "label": np.array([97, 98, 99, 0, 0, 0, 0, 0], "i1"),
    "row": np.array([7, 8, 9], "i2"),
    "n * 1.5f": np.array(4.5, "f4"),
    "counter": np.array(41, "i4"),
    "squares(4)": np.array([0, 1, 4, 9], "i4"),
    "cells": np.array([(1, 0.5), (2, 1.5), (3, 2.5)], [("id", "i4"), ("heat", "f4")]),
    "cells[1]": np.array((2, 1.5), [("id", "i4"), ("heat", "f4")]),
}


@pytest.mark.parametrize("expression", ARRAYS)
def test_shape_type_and_values(stop: Stop, expression: str) -> None:
    assert_same(stop.eval(expression), ARRAYS[expression])


@pytest.mark.parametrize("name", ["cube", "grid", "fixed", "points", "queue", "flags", "ramp", "roots"])
def test_slices_are_numpys(stop: Stop, name: str) -> None:
    assert_slices_agree(stop[name], ARRAYS[name])


def test_the_complex_type_of_c(core: Path) -> None:
    with offsight.open(core) as stop:
        assert_same(stop["plain"], np.array([1 + 2j, 3 + 4j], "c8"))


def test_a_pointer_is_sliced(stop: Stop) -> None:
    assert_same(stop["cursor"][: stop["n"]], CUBE[0, 1, :3])
    assert_same(stop["cursor"][-2:5:3], np.array([2, 5, 8], "i4"))
    assert_same(stop["cursor"][:0], np.empty(0, "i4"))


def test_a_struct_keeps_the_programs_layout(stop: Stop) -> None:
    bodies = np.asarray(stop["bodies"])
    assert bodies.dtype.names == ("id", "at", "cells", "phase", "side", "alive", "name", "next", "hits")
    assert bodies.itemsize == stop.type("Body").size and bodies.dtype["name"].kind == "V"
    assert bodies["at"].tolist() == [[1, 2, 3], [2, 2, 3]] and bodies["cells"]["id"].tolist() == [[0, 5], [0, 6]]
    assert bodies["phase"].dtype == "c8" and bodies["phase"].tolist() == [1, 1 - 1j]
    assert bodies[["side", "alive", "hits"]].tolist() == [(200, False, 40), (200, True, 41)]
    assert bodies["next"][1] == int(stop["&cells[1]"])
    assert np.asarray(stop["circles"]).tolist() == [(7, 1.5)] * 2


def test_a_member_whose_class_is_only_declared_is_its_bytes(tmp_path: Path) -> None:
    source = tmp_path / "log.cpp"
    source.write_text(
        "#include <stdexcept>\n"
        "struct Entry { int id; std::runtime_error why; float heat; };\n"
        'int main() { Entry log[1] = {{4, std::runtime_error("cold"), 0.5f}}; __builtin_trap(); }\n'
    )
    with offsight.open(core_of_crash(build(tmp_path, "clang++-22", source)), no_compile=True) as stop:
        log = np.asarray(stop["log"])
        assert log[["id", "heat"]].tolist() == [(4, 0.5)] and log.dtype["why"] == "V16"


def test_bit_fields_unions_and_namesakes_become_fields(stop: Stop) -> None:
    assert np.asarray(stop["packets"]).tolist() == [(5, -3, True, 300, 2.5), (2, 15, False, -1, -1)]
    for name, fields in [
        ("both", {"Named::id": 1, "Left::id": 2, "left": 3, "whole": 0x3F800000, "real": 1}),
        ("hider", {"Named::id": 4, "id": 5}),
    ]:
        [record] = np.asarray(stop[name])
        assert dict(zip(record.dtype.names, record.item())) == fields == stop[name][0].value_()


def test_a_ragged_array_is_refused_and_its_even_part_is_not(stop: Stop) -> None:
    with refused("unsupported", "ragged: [0] has 2 elements, and [2] has 1"):
        np.asarray(stop["ragged"])
    assert np.asarray(stop["ragged"][:2]).tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize("name", ["words", "named", "chain", "text", "huge", "shared"])
def test_what_numpy_has_no_type_for_is_refused(stop: Stop, name: str) -> None:
    with refused("unsupported", "an array cannot hold"):
        np.asarray(stop[name])


def test_missing_memory_is_never_zeros(stop: Stop) -> None:
    pages = stop["pages"]
    with refused("unreadable-memory", "at [1024], cannot read memory"):
        np.asarray(pages[: 3 * 1024])
    with refused("unreadable-memory", "at [1024],"):
        np.asarray(pages[2 * 1024 : 5 * 1024])
    with refused("unreadable-memory", "the last of this array's 1099511627776 elements"):
        np.asarray(stop["garbage"])
    with refused("unreadable-memory"):
        stop.read(int(pages) + 4090, 10)
    with refused("undefined", "at [1], a `bool` holds 7"):
        np.asarray(stop["unset.truths"])
    assert np.asarray(pages[: 5 * 1024 : 2048]).tolist() == [1, 2049, 4097]
    with recorded("stops/tour/main.core") as snapshot, refused("not-in-snapshot"):
        np.asarray(snapshot["heap"][: 1 << 20])


def test_an_array_is_a_copy_that_outlives_its_stop(core: Path) -> None:
    with offsight.open(core) as stop:
        view = np.asarray(stop["ramp"])[5:]
        view[0] = -1
        assert np.asarray(stop["ramp"], dtype=int)[4:6].tolist() == [2, 2]
        with pytest.raises(ValueError, match="always a copy"):
            np.asarray(stop["ramp"], copy=False)
    del stop
    gc.collect()
    assert view[:2].tolist() == [-1, 3] and view.flags.aligned


def test_a_gpus_memory() -> None:
    with recorded("cuda/blur-debug.nvcore.xz") as dump:
        kernel = dump.lane(block=1, thread=(4, 2)).frame("blur")
        image = np.add.outer(np.arange(8) * 100, np.arange(32)).astype("f4")
        assert np.array_equal(np.asarray(kernel["in.data"][:320]).reshape(8, 40)[:, :32], image)
        assert_same(kernel["tile"], image[:, 8:16] / 2)
        assert_same(kernel["history"], np.arange(760, 765, dtype="i4"))
        assert_same(kernel["kWeights"], np.array([0.5, 0.25, 2, 4], "f4"))
        assert_same(kernel["ids"], np.array([3, 1, 4, 1, 5, 9, 2, 6], "i2"))
        assert np.asarray(kernel["kConfig"]).item() == (3, 1.5, 1)
        with refused("unreadable-memory"):
            np.asarray(kernel["wild"][:4])
