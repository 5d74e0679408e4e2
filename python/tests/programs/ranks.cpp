// A rank, as a launcher numbers it. Rank 2 crashes, and the others quit. With an argument, it waits for its input.
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **) {
    int rank = atoi(getenv("PMI_RANK")), steps = rank == 2 ? 7 : 40;
    float heat[3] = {0.5f * rank, rank == 1 ? -1.0f : 1.0f, 2};
    int *cell = rank == 2 ? nullptr : &steps;
    if (char line = '\n'; argc > 1) return write(1, &line, 1) + read(0, &line, 1) - 1;
    if (*cell) raise(SIGQUIT);
}
