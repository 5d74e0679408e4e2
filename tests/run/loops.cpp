volatile long sink;

template <class T> inline void record(T value) {
    sink = value;
}

__attribute__((noinline)) void unrolled(const int *values, int count) {
#pragma GCC unroll 4
    for (int i = 0; i < count; i++)
        sink = values[i];
}

int main(int count, char **) {
    int values[11] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10};

    unrolled(values, 10 + count);
    char value = count;
    record(value + 20);
    record(count + 30L);
}

int data[4] = {3, -1, 4, -5}, sum;

__attribute__((destructor)) void loops() {
    int k = 0;
    while (data[k] != -5) {
        k++;
    }
    for (int i = 0; i < 4; i++) sum += data[i];
    for (int j = 7; j < 9; j++) {
        sum += j;
    }
}

#define CALLED __attribute__((noinline))
volatile int turn;

CALLED void repeats(int call) {
    do
        turn = turn + 1;
    while (turn % 3);
    sink = call;
}

CALLED void spins(int call)
{
    for (;;) {
        turn = turn + 1;
        if (turn % 3 == 0) break;
    }
    sink = call;
}

inline __attribute__((always_inline)) void retries(int call) {
again:
    turn = turn + 1;
    if (turn % 3) goto again;
    sink = call;
}

__attribute__((destructor)) void calls() {
    for (volatile int call = 0; call < 2; call = call + 1) repeats(call), spins(call), retries(call);
}

#define REPEAT(statement) do statement; while (turn % 3)
#define INLINED inline __attribute__((always_inline))
volatile int three = 3;

INLINED void rotated(int call) {
    while ((turn = turn + 1) % 3)
        sink = call;
}
INLINED void plain(int call) {
    sink = call;
}
INLINED void by_macro() {
    REPEAT(turn = turn + 1);
}
CALLED void computed() {
top:
    turn = turn + 1;
    static void *const next[] = {&&out, &&top, &&top};
    goto *next[turn % 3];
out:;
}

#define THRICE(call) [](int count) CALLED { for (int i = 0; i < count; i++) call; }(three)
__attribute__((destructor(200))) void in_loops() {
    THRICE(rotated(i));
    THRICE(plain(i));
    THRICE(by_macro());
    THRICE(computed());
}
