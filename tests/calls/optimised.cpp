// Built with -O2: variables in registers, and functions that the optimiser may change.
#include "stop.h"

struct Padded { char tag; long count; };

[[gnu::noinline]] static int scaled(int n, int unused, int factor) { return n * factor; }
[[gnu::noinline]] long count(const Padded &padded) { return padded.count; }
[[gnu::noinline]] long tag(Padded padded) { return padded.tag; }
[[gnu::noinline]] int twice(int *n) { return *n *= 2; }
volatile long sink;
[[gnu::noinline]] long next() { return ++sink; }

[[gnu::noinline]] void run(int n, long wide) {
    Padded whole{char(n), wide}, part{char(next()), wide};
    sink = part.tag;
    next();
    STOP(run);
    sink = whole.tag + whole.count + part.count + scaled(n, 0, 3);
}

int main(int argc, char **) {
    run(argc + 4, argc + 40);
    return scaled(argc, 1, 3) * 0;
}
