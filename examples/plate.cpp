// Has a bug on purpose. docs/tutorial.md finds it.
#include <algorithm>
#include <cassert>
#include <vector>

#define AMBIENT 20.0

template <class T> struct Grid {
    int rows, cols;
    std::vector<T> cells = std::vector<T>(rows * cols);

    T &operator()(int r, int c) { return cells[r * rows + c]; }
    T hottest() const { return *std::max_element(cells.begin(), cells.end()); }
};

void check(const Grid<double> &plate) {
    for (double degrees : plate.cells)
        assert(degrees >= AMBIENT);
}

int main() {
    Grid<double> plate{3, 5};
    for (int r = 0; r < plate.rows; ++r)
        for (int c = 0; c < plate.cols; ++c)
            plate(r, c) = AMBIENT + r;
    check(plate);
}
