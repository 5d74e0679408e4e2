// Each mode prints what a tracer could disturb.
#include "work.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <setjmp.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>

char **words;

void print_status(const char *start) {
    FILE *file = fopen("/proc/thread-self/status", "r");
    for (char line[256]; fgets(line, sizeof line, file);)
        if (!strncmp(line, start, strlen(start)))
            fputs(line, stdout);
    fclose(file);
}

void print_signals() { print_status("SigBlk"), print_status("SigIgn"), print_status("SigCgt"), print_status("ShdPnd"); }

void inheritance() {
    for (int descriptor = 0; descriptor < 64; descriptor++)
        if (fcntl(descriptor, F_GETFD) >= 0)
            printf("descriptor %d\n", descriptor);
    print_signals();
    work(1);
    print_signals();
    printf("parent %d, group %d, children %d\n", getppid(), getpgrp(), wait(nullptr));
    for (char **word = words + 1; *word; word++)
        puts(*word);
    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, "_=", 2))
            puts(*variable);
    exit(7);
}

volatile int traps;
volatile bool is_over;

void own_traps() {
    signal(SIGTRAP, [](int) { traps = traps + 1, work(1); });
    for (int round = 0; round < 3; round++) {
        work(1);
        raise(SIGTRAP);
        asm("int3");
        block(SIG_BLOCK, SIGTRAP);
        raise(SIGTRAP);
        work(1);
        printf("%d traps\n", traps), print_signals();
        block(SIG_UNBLOCK, SIGTRAP);
    }
    signal(SIGTRAP, SIG_IGN);
    work(1);
    raise(SIGTRAP);
    print_signals();
}

void own_traps_beside_blocking_threads() {
    signal(SIGTRAP, [](int) { traps = traps + 1; });
    pthread_t worker = start([](void *) -> void * {
        block(SIG_BLOCK, 0);
        for (int round = 0; round < 100; round++)
            work(1);
        print_status("SigBlk");
        is_over = true;
        return nullptr;
    });
    int raised = 0;
    for (; !is_over || raised < 50; raised++)
        raise(SIGTRAP);
    pthread_join(worker, nullptr);
    printf("%d lost\n", raised - traps);
}

char *page;
sigjmp_buf escape;

void own_faults() {
    page = (char *)mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGSEGV, [](int) { work(1), mprotect(page, 4096, PROT_READ | PROT_WRITE); });
    *page = 5;
    signal(SIGSEGV, [](int) { siglongjmp(escape, 1); });
    if (!sigsetjmp(escape, 1))
        *(volatile int *)nullptr = 1;
    signal(SIGABRT, SIG_IGN);
    raise(SIGABRT);
    block(SIG_BLOCK, SIGQUIT);
    raise(SIGQUIT);
    printf("survived with %d\n", *page);
}

void leaf() { work(1), print_status("TracerPid"); }

void children() {
    work(1);
    pid_t child = fork();
    if (!child)
        leaf(), exit(3);
    printf("fork %#x\n", status_of(child));
    if (!(child = vfork()))
        work(1), _exit(4);
    printf("vfork %#x\n", status_of(child));
    char *arguments[] = {words[0], (char *)"leaf", nullptr};
    if (!(child = vfork()))
        work(1), execv(words[0], arguments);
    printf("vfork and exec %#x\n", status_of(child));
    posix_spawn(&child, words[0], nullptr, nullptr, arguments, environ);
    printf("spawn %#x\n", status_of(child));
    printf("system %#x\n", system("exit 5"));
    work(1);
    // This one outlives the program.
    pid_t parent = getpid();
    if (!fork()) {
        while (getppid() == parent)
            usleep(1000);
        leaf();
    }
}

double seconds() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

pthread_t volatile waiter, first_waiter;
int ends[2];
char bytes[1 << 20];

// Only a traced thread is woken by a signal that it ignores. These keep coming, so a wait that starts anew never ends.
void waits() {
    waiter = first_waiter = pthread_self();
    signal(SIGUSR1, SIG_IGN);
    signal(SIGUSR2, [](int) {});
    start([](void *) -> void * {
        for (int round = 0;; round++)
            pthread_kill(waiter, is_over ? SIGUSR2 : round % 2 ? SIGWINCH : SIGUSR1), usleep(3000);
    });
    epoll_event event;
    double begun = seconds();
    int poller = epoll_create1(0), result = epoll_wait(poller, &event, 1, 60);
    printf("epoll %d, in full %d\n", result, seconds() - begun >= 0.06);
    sigset_t none;
    sigemptyset(&none);
    timespec limit = {0, 60'000'000};
    result = sigtimedwait(&none, nullptr, &limit);
    printf("sigtimedwait %d %s, in full %d\n", result, strerror(errno), seconds() - begun >= 0.12);

    pipe(ends);
    for (size_t at = 0; at < sizeof bytes; at++)
        bytes[at] = at % 251;
    pthread_t reader = start([](void *) -> void * {
        char part[1 << 16];
        size_t at = 0, wrong = 0;
        for (long count; usleep(4000), (count = read(ends[0], part, sizeof part)) > 0; at += count)
            wrong += memcmp(part, bytes + at, count) != 0;
        printf("read %zu, %zu wrong\n", at, wrong);
        return nullptr;
    });
    long written = write(ends[1], bytes, sizeof bytes);
    close(ends[1]);
    pthread_join(reader, nullptr);
    printf("wrote %ld\n", written);

    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    static char copy[2 * sizeof bytes];
    static long received[2];
    reader = start([](void *) -> void * {
        usleep(20'000), waiter = pthread_self();
        received[0] = recv(ends[0], copy, sizeof bytes + 9, MSG_WAITALL);
        iovec parts[] = {{copy + sizeof bytes + 9, 100}, {copy + sizeof bytes + 109, sizeof bytes - 109}};
        msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
        received[1] = recvmsg(ends[0], &message, MSG_WAITALL);
        waiter = first_waiter, usleep(20'000);
        return nullptr;
    });
    iovec parts[] = {{bytes, 5}, {bytes + 5, 0}, {bytes + 5, 600'000}, {bytes + 600'005, sizeof bytes - 600'005}};
    printf("writev %ld\n", writev(ends[1], parts, 4));
    usleep(20'000), send(ends[1], bytes, 50, 0), usleep(20'000);
    iovec rest[] = {{bytes + 50, 50}, {bytes + 100, sizeof bytes - 100}};
    msghdr message = {.msg_iov = rest, .msg_iovlen = 2};
    printf("sendmsg %ld\n", sendmsg(ends[1], &message, 0));
    close(ends[1]);
    pthread_join(reader, nullptr);
    bool differs = memcmp(copy, bytes, sizeof bytes) || memcmp(copy + sizeof bytes, bytes, sizeof bytes);
    printf("received %ld and %ld, wrong %d\n", received[0], received[1], differs);

    is_over = true;
    result = epoll_wait(poller, &event, 1, -1);
    printf("handled %d %s\n", result, strerror(errno));
    work(1);
}

void exec_from_thread() {
    work(1);
    start([](void *) -> void * { return work(1), execl(words[0], words[0], "main_ends_first", nullptr), nullptr; });
    pause();
}

void main_ends_first() {
    waiter = pthread_self();
    start([](void *) -> void * { pthread_join(waiter, nullptr), work(1), puts("last"), exit(6); });
    pthread_exit(nullptr);
}

// A thread that was there before the library, and is asleep when its breakpoints change.
void library() {
    pipe(ends);
    static int done[2];
    pipe(done);
    start([](void *) -> void * {
        int poller = epoll_create1(0);
        epoll_event event = {EPOLLIN};
        epoll_ctl(poller, EPOLL_CTL_ADD, ends[0], &event);
        for (void (*entry)(int); epoll_wait(poller, &event, 1, -1) == 1; write(done[1], "", 1))
            read(ends[0], &entry, sizeof entry), entry(2);
        exit(9);
    });
    for (int round = 0; round < 3; round++) {
        usleep(10'000);
        void *handle = dlopen(words[2], RTLD_NOW), *entry = dlsym(handle, "entry");
        ((void (*)(int))entry)(1);
        write(ends[1], &entry, sizeof entry), read(done[0], bytes, 1);
        dlclose(handle);
        // The next copy then lies elsewhere.
        mmap((void *)((long)entry & -4096), 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    }
}

// The first four take the debug registers. Each other starts with an instruction that depends on where it is.
asm(R"(
    .macro shape name
    .globl shape_\name; .type shape_\name, @function; shape_\name:
    .endm
    shape a1; ret; shape a2; ret; shape a3; ret; shape a4; ret
    shape load; mov word(%rip), %rsi; lea (%rsi,%rdi), %rax; ret
    shape store; addq $3, word(%rip); mov word(%rip), %rax; ret
    shape vector; movq word(%rip), %xmm0; movq %xmm0, %rax; ret
    shape address; lea word(%rip), %rax; mov (%rax), %rax; ret
    shape call; call returner; lea shape_call(%rip), %rdx; sub %rdx, %rax; ret
    shape indirect; call *slot(%rip); lea shape_indirect(%rip), %rdx; sub %rdx, %rax; ret
    shape jump; jmp 1f; ud2; 1: mov $11, %eax; ret
    shape branch; jz 1f; mov $12, %eax; ret; 1: mov $13, %eax; ret
    shape return; ret
    shape repeat; rep stosb; movzbl -1(%rdi), %eax; ret
    shape fault; mov (%rdi), %rax; ret
    shape system; syscall; ret
    returner: mov (%rsp), %rax; ret
    .globl branch, repeat, system_call
    branch: test %rdi, %rdi; jmp shape_branch
    repeat: mov $5000, %ecx; mov $14, %al; jmp shape_repeat
    system_call: mov $110, %eax; jmp shape_system
    .data; word: .quad 100; slot: .quad returner; .text
)");
extern "C" long shape_load(long), shape_store(), shape_vector(), shape_address(), shape_call(), shape_indirect(),
    shape_jump(), branch(long), shape_return(), repeat(char *), shape_fault(void *), system_call();

void instructions() {
    for (long value : (long[]){shape_load(1), shape_store(), shape_vector(), shape_address(), shape_call(), shape_indirect(),
                               shape_jump(), branch(1), branch(0), repeat(bytes), system_call() == getppid()})
        printf("%ld ", value);
    shape_return();
    struct sigaction action = {};
    action.sa_flags = SA_SIGINFO;
    action.sa_sigaction = [](int, siginfo_t *info, void *context) {
        printf("%p %d\n", info->si_addr, ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] == (long)shape_fault);
        siglongjmp(escape, 1);
    };
    sigaction(SIGSEGV, &action, nullptr);
    if (!sigsetjmp(escape, 1))
        shape_fault((void *)24);
}

struct Node { Node *next; int weight; };

void crash_in_thread() {
    pthread_join(start([](void *) -> void * {
        Node last = {nullptr, 41};
        return (void *)(long)last.next->weight;
    }), nullptr);
}

void crash_after_handler() {
    signal(SIGSEGV, [](int number) { puts("handler"), signal(number, SIG_DFL), raise(number); });
    crash_in_thread();
}

long *large, *secret, *shared;
thread_local int own_number;

void memory() {
    auto map = [](size_t size, int flags) { return (long *)mmap(nullptr, size, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0); };
    large = map(1L << 31, MAP_PRIVATE | MAP_NORESERVE), secret = map(4096, MAP_PRIVATE), shared = map(4096, MAP_SHARED);
    memset(large, 0, 64 << 20);
    large[100'000'000] = 21;
    for (int at = 0; at < 16; at++)
        ((char *)secret)[at] = 'a' + at * 7 % 26;
    madvise(secret, 4096, MADV_DONTDUMP);
    if (!fork())
        *shared = 22, _exit(0);
    wait(nullptr);
    start([](void *) -> void * { own_number = 24, is_over = true, pause(); return nullptr; });
    while (!is_over) {}
    own_number = 23;
    work(5);
    puts("went on");
}

// Says what it gets, until its input has a line.
void patient() {
    signal(SIGINT, [](int) { work(1), write(1, "interrupted\n", 12); });
    signal(SIGCONT, [](int) { write(1, "continued\n", 10); });
    start([](void *) -> void * { for (block(SIG_BLOCK, 0);;) work(0), usleep(1000); });
    printf("ready %d\n", getpid());
    char line[80];
    printf("read %s", fgets(line, sizeof line, stdin));
    exit(8);
}

void counts() {
    for (long n = 0; n < 6; n++)
        work(n);
    printf("total %ld\n", total);
}

int main(int, char **arguments) {
    words = arguments;
    setvbuf(stdout, nullptr, _IOLBF, 0);
#define MODE(name) if (!strcmp(words[1], #name)) name();
    MODE(inheritance) MODE(own_traps) MODE(own_traps_beside_blocking_threads) MODE(own_faults) MODE(leaf) MODE(children)
    MODE(waits) MODE(exec_from_thread) MODE(main_ends_first) MODE(library) MODE(instructions) MODE(crash_in_thread)
    MODE(crash_after_handler) MODE(memory) MODE(patient) MODE(counts) MODE(abort)
}
