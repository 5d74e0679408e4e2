// A hang for each argument.
#include <csignal>
#include <cstdio>
#include <cstring>
#include <pthread.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <mutex>
#include <vector>

struct Account {
    long balance;
    std::mutex lock;
};
std::mutex ledger, journal;
pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
pthread_cond_t ready = PTHREAD_COND_INITIALIZER;
pthread_barrier_t halfway;
std::vector<Account> accounts(2);
Account *plain = new Account[3];

void both(std::mutex &first, std::mutex &second) {
    std::lock_guard one(first);
    pthread_barrier_wait(&halfway);
    std::lock_guard other(second);
}

pthread_t start(void (*work)()) {
    pthread_t thread;
    pthread_create(&thread, nullptr, [](void *work) -> void * { return ((void (*)())work)(), nullptr; }, (void *)work);
    return thread;
}

int main(int, char **words) {
    auto is = [&](const char *mode) { return !strcmp(words[1], mode); };
    alarm(120);
    pthread_barrier_init(&halfway, nullptr, 2);
    if (is("cycle")) {
        start([] { both(journal, ledger); });
        pthread_join(start([] { both(ledger, journal); }), nullptr);
    } else if (is("heap")) {
        start([] { both(accounts[0].lock, accounts[1].lock); });
        both(accounts[1].lock, accounts[0].lock);
    } else if (is("unnamed")) {
        start([] { both(plain[1].lock, plain[2].lock); });
        both(plain[2].lock, plain[1].lock);
    } else if (is("join")) {
        pthread_rwlock_wrlock(&table);
        pthread_join(start([] { pthread_rwlock_rdlock(&table); }), nullptr);
    } else if (is("self")) {
        ledger.lock(), ledger.lock();
    } else if (is("abandoned")) {
        pthread_join(start([] { ledger.lock(); }), nullptr);
        ledger.lock();
    } else if (is("forked")) {
        ledger.lock();
        if (!fork()) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            start([] { ledger.lock(); });
            dprintf(1, "%d\n", getpid());
        }
        pause();
    } else if (is("patient")) {
        timespec limit = {time(nullptr) + 100, 0};
        ledger.lock();
        pthread_timedjoin_np(start([] { ledger.lock(); }), nullptr, &limit);
    } else if (is("retaken")) {
        timespec limit = {};
        ledger.lock(), journal.lock();
        start([] { journal.lock(), ledger.lock(); });
        for (;;)
            pthread_cond_timedwait(&ready, journal.native_handle(), &limit);
    } else if (is("idle")) {
        start([] { ledger.lock(), pthread_barrier_wait(&halfway), journal.lock(), pthread_cond_wait(&ready, journal.native_handle()); });
        pthread_barrier_wait(&halfway);
        ledger.lock();
    }
}
