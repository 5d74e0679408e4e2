// `live loop` runs a loop and then crashes. `live wait` waits in `epoll_wait`, and says how that ended.
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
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
    pipe(pipe_ends);
    epoll_event event{EPOLLIN};
    int waits = epoll_create1(0);
    epoll_ctl(waits, EPOLL_CTL_ADD, pipe_ends[0], &event);
    if (with_child && fork() == 0) {
        sleep(1), kill(getppid(), SIGWINCH), sleep(1);
        _exit(write(pipe_ends[1], "x", square(1)) != 1);
    }
    printf("waiting\n"), fflush(stdout);
    int ready = epoll_wait(waits, &event, 1, -1);
    return ready < 0 ? -errno : ready;
}

int main(int, char** words) {
    if (words[1][0] == 'w') {
        turns = 5;
        // With two, only what was noted before the stop tells which one the call was for.
        epoll_create1(0);
        signal(SIGUSR1, [](int) {});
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
