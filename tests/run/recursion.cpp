#include <algorithm>
#include <cstdio>

#define CALLED __attribute__((noinline))
volatile int sink, eleven = 11;

CALLED int gcd(int a, int b) {
    sink = a;
    return b ? gcd(b, a % b) : a;
}
CALLED int triangle(int n) {
    return n ? n + triangle(n - 1) : 0;
}
CALLED void descend(int n) {
    if (n) descend(n - 1);
    sink = n;
}

inline void store(int value) {
    sink = value;
}
inline void wrap(int value) {
    store(value);
}
inline void pair(int value) {
    store(value);
    store(value + 1);
}
CALLED void unrolled(int count) {
    for (int i = 0; i < count; i++) wrap(i);
}
CALLED void unrolled_pairs(int count) {
    for (int i = 0; i < count; i++) pair(i);
}

// g++ inlines the test, and makes a function of the rest.
int split(int count) {
    if (count < 2) return 0;
    for (int i = 0; i < count; i++) {
        fflush(stdout), printf("%.0d", 0), fflush(stderr), printf("%.0d%.0d", 0, 0);
        fflush(stdout), printf("%.0d", 0), fflush(stderr), printf("%.0d%.0d", 0, 0);
    }
    return count;
}

struct List { int values[4]; CALLED int count() const { return std::count(values, values + eleven % 4, 0); } };

int main() {
    split(eleven), split(eleven - 10), split(eleven - 9), sink = List{}.count();
    sink = gcd(eleven * 17, eleven * 11) + triangle(eleven);
    descend(eleven), unrolled(eleven), unrolled_pairs(eleven);
}
