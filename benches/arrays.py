"""100 million floats from a core into numpy, beside `numpy.fromfile` of as many bytes.

Run it with an interpreter that has the package and numpy. It needs g++ and Eigen, and 2 GB in the temporary folder.
Each time includes opening the core, and is the median of seven, taken in turns with the peer's. Both files are in the
page cache.
"""

import statistics
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy
import offsight

RUNS = 7
COUNT = 100_000_000
PROGRAM = """
#include <Eigen/Core>
#include <array>
#include <deque>
#include <span>
#include <vector>

struct Particle { float x, y, z, mass; };

int main() {
    std::vector<float> flat(100'000'000);
    for (size_t i = 0; i < flat.size(); ++i) flat[i] = i % 65521;
    std::vector<std::vector<float>> nested;
    for (auto row = flat.begin(); row != flat.end(); row += 10'000) nested.emplace_back(row, row + 10'000);
    std::deque<float> queue(flat.begin(), flat.end());
    Eigen::Map<Eigen::MatrixXf> by_columns(flat.data(), 10'000, 10'000);
    std::span quads((std::array<float, 4> *)flat.data(), flat.size() / 4);
    std::span particles((Particle *)flat.data(), flat.size() / 4);
    __builtin_trap();
}
"""


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    kept = work(*arguments)
    took = time.perf_counter() - start
    del kept
    return took


def read(core: Path, name: str) -> numpy.ndarray:
    with offsight.open(core) as stop:
        return numpy.asarray(stop.eval(name))


def main(folder: Path) -> None:
    source, program, core, raw = (folder / name for name in ("floats.cpp", "floats", "core", "raw"))
    source.write_text(PROGRAM)
    subprocess.run(["g++", "-std=c++20", "-g", "-I/usr/include/eigen3", source, "-o", program], check=True)
    command = Path(sysconfig.get_path("scripts")) / "offsight"
    subprocess.run([command, "run", "-o", core, "--", program], capture_output=True)
    expected = (numpy.arange(COUNT, dtype="i4") % 65521).astype("f4")
    expected.tofile(raw)
    for name in ("flat", "nested", "by_columns", "quads", "particles", "queue"):
        assert numpy.array_equal(read(core, name).ravel("K").view("f4"), expected)
        pairs = [(seconds(read, core, name), seconds(numpy.fromfile, raw, "f4")) for _ in range(RUNS)]
        own, peer = map(statistics.median, zip(*pairs))
        print(f"{name:12} {own * 1000:5.0f} ms   fromfile {peer * 1000:5.0f} ms   {own / peer:.2f} times")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
