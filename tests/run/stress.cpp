// Calls `work` with each number below the count, from threads that come and go, amid signals, stops and forks.
#include "work.h"
#include <sched.h>

long count, taken, sent, handled, handled_sum, sent_sum, bad_children;
pid_t program;

void work_once() {
    long n = __atomic_fetch_add(&taken, 1, __ATOMIC_RELAXED);
    if (n < count)
        work(n);
}

void *worker(void *seed) {
    for (unsigned state = (long)seed, rounds = 1 + rand_r(&state) % 40; rounds--;) {
        work_once();
        int choice = rand_r(&state) % 256, value = rand_r(&state) % 1000;
        if (choice < 128) {
            // Real-time signals are queued, so each must arrive.
            while (choice % 2 ? sigqueue(program, SIGRTMIN, {value}) : pthread_sigqueue(pthread_self(), SIGRTMIN + 1, {value}))
                sched_yield();
            __atomic_fetch_add(&sent, 1, __ATOMIC_RELAXED), __atomic_fetch_add(&sent_sum, value, __ATOMIC_RELAXED);
        } else if (choice < 131) {
            pid_t child = choice == 128 ? vfork() : fork();
            if (!child) {
                work(-1);
                if (choice == 130)
                    kill(program, SIGSTOP), usleep(300), kill(program, SIGCONT);
                _exit(5);
            }
            __atomic_fetch_add(&bad_children, status_of(child) != 5 << 8, __ATOMIC_RELAXED);
        }
    }
    return nullptr;
}

int main(int, char **words) {
    count = atol(words[1]), program = getpid();
    struct sigaction action = {};
    action.sa_flags = SA_SIGINFO;
    action.sa_sigaction = [](int, siginfo_t *info, void *) {
        work_once();
        __atomic_fetch_add(&handled, 1, __ATOMIC_RELAXED), __atomic_fetch_add(&handled_sum, info->si_int, __ATOMIC_RELAXED);
    };
    sigaction(SIGRTMIN, &action, nullptr), sigaction(SIGRTMIN + 1, &action, nullptr);
    pthread_t threads[6];
    long started = 0;
    for (; started < 6 || __atomic_load_n(&taken, __ATOMIC_RELAXED) < count; started++) {
        if (started >= 6)
            pthread_join(threads[started % 6], nullptr);
        threads[started % 6] = start(worker, (void *)started);
    }
    for (pthread_t thread : threads)
        pthread_join(thread, nullptr);
    // A signal that is still pending is delivered when this call returns.
    block(SIG_BLOCK, 0), block(SIG_UNBLOCK, 0);
    printf("lost %ld signals, changed %d, %ld bad children\n", sent - handled, sent_sum != handled_sum, bad_children);
    printf("%ld threads, %ld signals\n", started, sent);
}
