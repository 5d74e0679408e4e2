// The places that the tests stop at. `once` fits a debug register, and the copies of `often` need traps as well.
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

long total;

void once(long n) { __atomic_fetch_add(&total, n, __ATOMIC_RELAXED); }

template <int N> void often(long n) { __atomic_fetch_add(&total, n + N, __ATOMIC_RELAXED); }

// One hit of `once`, and eight of `often`.
void work(long n) {
    once(n);
    often<0>(n), often<1>(n), often<2>(n), often<3>(n), often<4>(n), often<5>(n), often<6>(n), often<7>(n);
}

pthread_t start(void *(*body)(void *), void *argument = nullptr) {
    pthread_t thread;
    if (pthread_create(&thread, nullptr, body, argument))
        exit(99);
    return thread;
}

int status_of(pid_t child) {
    int status;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {}
    return status;
}

void block(int how, int signal) {
    sigset_t set;
    sigemptyset(&set);
    signal ? sigaddset(&set, signal) : sigfillset(&set);
    pthread_sigmask(how, &set, nullptr);
}
