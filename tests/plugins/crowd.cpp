// Several threads pass one line all the time, so that they often hit a breakpoint together.
#include <thread>

volatile long turns;

void visit(int who, long turn) {
    turns = turn + who;
}

int main() {
    auto spin = [](int who) { for (long turn = 0;; turn++) visit(who, turn); };
    std::thread first(spin, 1), second(spin, 2), third(spin, 3);
    spin(0);
}
