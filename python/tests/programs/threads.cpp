// Three workers wait, each with its own number. With an argument, it says when they do, and echoes its input.
#include <pthread.h>
#include <unistd.h>

pthread_barrier_t started;
int generation = 1;

void *work(void *argument) {
    long mine = (long)argument * 10;
    pthread_barrier_wait(&started);
    for (;;) pause();
}

int main(int argc, char **) {
    pthread_barrier_init(&started, nullptr, 4);
    pthread_t thread;
    for (long i = 1; i <= 3; ++i) pthread_create(&thread, nullptr, work, (void *)i);
    pthread_barrier_wait(&started);
    if (argc == 1) __builtin_trap();
    for (char line = '\n'; write(1, &line, 1) == 1 && read(0, &line, 1) == 1;) ++generation;
}
