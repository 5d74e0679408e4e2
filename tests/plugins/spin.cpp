// One thread passes a line for ever in a changed rounding mode, and another never stops.
#include <fenv.h>
#include <pthread.h>
#include <unistd.h>

volatile long turns;
long double one = 1, three = 3, third;

void visit(long turn) {
    turns = turn;
}

void *rest(void *) {
    for (;;) usleep(1000);
}

int main() {
    pthread_t other;
    pthread_create(&other, nullptr, rest, nullptr);
    // Only the x87 unit rounds downward, so that MXCSR does not give it away.
    fesetround(FE_DOWNWARD);
    __builtin_ia32_ldmxcsr(0x1f80);
    third = one / three;
    for (long turn = 0;; turn++) visit(turn);
}
