// A program for the debuggers' plug-ins. It calls none of the templates that the tests evaluate.
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "stop.h"

struct Point {
    int x, y;
    int sum() const { return x + y; }
};

struct Counter {
    int count = 0;
    int next() { return ++count; }
};

thread_local int own = 1;
int limit = 7;

int descend(int depth) {
    int doubled = 2 * depth;
    if (depth == 0) {
        STOP(bottom);
        return 0;
    }
    return descend(depth - 1) + doubled;
}

int add_up(const std::vector<int> &values, const std::map<std::string, int> &ages) {
    int total = 0;
    for (int i = 0; i < 10; ++i) {
        STOP(loop);
        total += i;
    }
    int step = 3;
    for (int i = 0; i < 5; ++i) {
        STOP(hidden);
        int step = 100 + i;
        total += step;
    }
    return total;
}

int main() {
    std::vector<int> values{10, 20, 30, 40, 50, 60};
    std::vector<Point> points{{1, 2}, {3, 4}};
    std::map<std::string, int> ages{{"ada", 36}, {"alan", 41}};
    std::string name = "alan";
    std::unique_ptr<Point> owner(new Point{5, 6});
    Counter counter;
    counter.next();
    double ratio = 0.25;
    auto twice = [ratio](int n) { return n * ratio; };
    std::thread worker([] {
        own = 2;
        descend(3);
    });
    worker.join();
    STOP(main);
    add_up(values, ages);
    return points[0].sum() - 3;
}
