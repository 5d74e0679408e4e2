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
