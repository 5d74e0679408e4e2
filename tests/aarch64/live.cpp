// `live loop` runs a loop and then crashes. `live wait` waits in `read`, and says how that ended.
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

thread_local int turns;
int pipe_ends[2];

int square(int n) {
    return n * n;
}

void* count(void*) {
    long sum = 0;
    for (int i = 0; i < 20; i++) {
        turns++;
        sum += square(i); // LOOP
    }
    return (void*)sum;
}

// An ignored signal from the child must not end the wait, and the byte that it then sends must.
int wait_for_byte(bool with_child) {
    char byte;
    pipe(pipe_ends);
    if (with_child && fork() == 0) {
        sleep(1), kill(getppid(), SIGWINCH), sleep(1);
        _exit(write(pipe_ends[1], "x", square(1)) != 1);
    }
    printf("waiting\n"), fflush(stdout);
    int ready = read(pipe_ends[0], &byte, 1);
    return ready < 0 ? -errno : ready;
}

int main(int, char** words) {
    if (words[1][0] == 'w') {
        turns = 5;
        return printf("ready %d\n", wait_for_byte(false)) < 0;
    }
    pthread_t other;
    void* theirs;
    pthread_create(&other, nullptr, count, nullptr);
    long own = (long)count(nullptr);
    pthread_join(other, &theirs);
    printf("sums %ld %ld, ready %d\n", own, (long)theirs, wait_for_byte(true)), fflush(stdout);
    int* nowhere = nullptr;
    return words[2] ? *nowhere : 0;
}
