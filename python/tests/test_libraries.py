"""`numpy.asarray` of the containers of SYCL, Kokkos, Eigen and libtorch."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import offsight
import pytest
from support import (
    FIXTURES,
    PROGRAMS,
    TOOLCHAINS,
    assert_same,
    assert_slices_agree,
    build,
    core_at,
    core_of_crash,
    recorded,
)


def test_sycl_accessors_with_ranges_and_offsets(tmp_path: Path) -> None:
    source, data = PROGRAMS / "accessors.cpp", np.arange(48, dtype="i4").reshape(6, 8)
    program = build(tmp_path, f"{TOOLCHAINS}/dpcpp/bin/icpx -fsycl -Wl,-rpath,{TOOLCHAINS}/dpcpp/lib", source)
    with offsight.open(core_at(program, source, "KERNEL"), no_compile=True) as stop:
        assert_same(stop["inKernel"], data[1:3, 4:7])
    with offsight.open(core_at(program, source, "HOST"), no_compile=True) as stop:
        assert_same(stop["onHost"], data[2:5, 5:7])
        assert_same(stop["onHost[1]"], data[3, 5:7])
        assert_same(stop["halves"], np.array([0.5, -3], "f2"))
        assert_same(stop["triples"], np.array([[1, 2, 3], [4, 5, 6]], "f4"))
        assert float(stop["halves"][1]) == -3
    with recorded("stops/sycl_first/kernel.core") as stop:
        assert_slices_agree(stop["anAccessor"], np.arange(999, 1335, dtype="i4").reshape(8, 6, 7))


def test_kokkos_views_and_eigen_matrices(tmp_path: Path) -> None:
    source = FIXTURES / "suites/lib_arrays.cpp"
    program = build(tmp_path, "g++ -I/usr/include/eigen3 -I/usr/include/trilinos", source, "-ltrilinos_kokkoscore")

    def numbered(dtype: str, order: Any, *shape: int) -> Any:
        return np.arange(np.prod(shape), dtype=dtype).reshape(shape, order=order)

    left, right = numbered("i4", "F", 3, 4, 5), numbered("i4", "C", 3, 4, 5)
    with offsight.open(core_at(program, source, "STOP(views)"), no_compile=True) as stop:
        for name, expected in {
            "left": left,
            "right": right,
            "fixed": numbered("i2", "F", 2, 3),
            "deep": numbered("i4", "C", 2, 1, 3, 2, 2, 2, 1, 3),
            "padded": numbered("f4", "C", 3, int(stop["padded.stride(0)"]))[:, :101],
            "none": np.empty(0),
            "one": np.array(0),
            "slab": right[1:3, 2],
            "box": left[1:3, 1:3, 2:5],
            "strided": np.add.outer([0, 2, 4], [0, 10, 20, 30]).astype("i4"),
            "shared": right,
        }.items():
            assert_same(stop[name], expected)
        assert np.isfortran(np.asarray(stop["left"])) and np.asarray(stop["right"]).flags.c_contiguous
        assert_slices_agree(stop["left"], left)
        assert_slices_agree(stop["box"], left[1:3, 1:3, 2:5])
    with offsight.open(core_at(program, source, "STOP(matrices)"), no_compile=True) as stop:
        for name, expected in {
            "byRows": numbered("i4", "C", 2, 3),
            "tall": numbered("f4", "F", 4, 3),
            "wide": numbered("f4", "C", 2, 5),
            "bounded": numbered("i4", "F", 3, 2),
            "field": numbered("f8", "F", 3, 4),
            "row": np.array([1, 2, 3, 4], "f4"),
            "empty": np.empty(0),
            "mapped": numbered("f8", "F", 4, 6),
            "thirds": np.arange(0.0, 24, 3),
            "part": np.add.outer([0.0, 1], [0, 5, 10]),
            "sparse": np.add.outer([0.0, 9], [0, 2, 4]),
            "spread": np.add.outer([0.0, 4, 8], [0, 12]),
        }.items():
            assert_same(stop[name], expected)
        assert np.isfortran(np.asarray(stop["field"])) and stop["field"][2, 1] == stop["field"][2][1] == 5


def test_tensors(tmp_path: Path) -> None:
    root = TOOLCHAINS / "libtorch"
    libraries = f"-L{root}/lib -Wl,-rpath,{root}/lib,--no-as-needed,--allow-shlib-undefined -ltorch_cpu -lc10"
    program = build(tmp_path, f"g++ -std=c++20 -I{root}/include", PROGRAMS / "tensors.cpp", libraries)
    t = np.arange(6, dtype="f4").reshape(2, 3)
    with offsight.open(core_of_crash(program), no_compile=True) as stop:
        for name, expected in {
            "t": t,
            "t[1]": t[1],
            "turned": t.T,
            "one": np.array(5, "f4"),
            "flags": t > 3,
            "odd": np.array([[1, 3], [5, 7]]),
            "spread": t[[0, 0]],
            "half": t.astype("f2"),
            "brain": t,
            "waves": t - 1j * t,
            "none": np.empty((0, 3), "f4"),
        }.items():
            assert_same(stop[name], expected)
        assert float(stop["one"]) == 5 and stop["turned"].value_() == t.T.tolist()
        for name in ("meta", "negated", "undefined"):
            with pytest.raises(offsight.Refused):
                np.asarray(stop[name])
