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

int main() {
    sink = gcd(eleven * 17, eleven * 11) + triangle(eleven);
    descend(eleven), unrolled(eleven), unrolled_pairs(eleven);
}
