// `live loop` runs a loop and then crashes. `live wait` waits in `epoll_wait`, and says how that ended.
// `live signals` has one signal end a call, and ignored ones come during others.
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

// A child sends the first signal, and then does the rest a second later.
template <class Rest> void after_signal(int first, Rest rest) {
    if (fork() == 0) sleep(1), kill(getppid(), first), sleep(1), rest(), _exit(0);
}

int wait_for_signals() {
    sigset_t wanted;
    sigemptyset(&wanted), sigaddset(&wanted, SIGUSR2), sigprocmask(SIG_BLOCK, &wanted, nullptr);
    signal(SIGUSR1, [](int) {});
    auto send = [] { kill(getppid(), SIGUSR2); };
    after_signal(SIGUSR1, [] {});
    int handled = sigwaitinfo(&wanted, nullptr) < 0 ? -errno : 0;
    after_signal(SIGWINCH, send);
    int waited = sigwaitinfo(&wanted, nullptr);

    static char bytes[1 << 20];
    pipe(pipe_ends);
    after_signal(SIGWINCH, [] { for (close(pipe_ends[1]); read(pipe_ends[0], bytes, sizeof bytes) > 0;) {} });
    long written = write(pipe_ends[1], bytes, sizeof bytes);
    return printf("handled %d, waited %d, wrote %ld\n", handled, waited, written) < 0;
}

int main(int, char** words) {
    if (words[1][0] == 's') return wait_for_signals();
    if (words[1][0] == 'w') {
        turns = 5;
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
