// The smallest debugger: it serves a stopped child to offsight through callbacks, and watches an expression.
//
//     cc -g watch.c -I../include -L../../target/release -loffsight_c -o watch
//     ./watch 'squares[step] + step'
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "offsight.h"

struct Child {
  pid_t pid;
  // Only the tracing thread may call ptrace, and a callback may run on another.
  struct user_regs_struct registers;
};

static int debuggee(void) {
  ptrace(PTRACE_TRACEME, 0, NULL, NULL);
  int squares[3] = {0};
  for (int step = 0; step < 3; ++step) {
    squares[step] = step * step;
    raise(SIGTRAP);
  }
  return squares[0];
}

static bool read_memory(void *context, uint64_t address, uint8_t *buffer, size_t size) {
  struct iovec here = {buffer, size}, there = {(void *)address, size};
  return process_vm_readv(((struct Child *)context)->pid, &here, 1, &there, 1, 0) == (ssize_t)size;
}

static void list_threads(void *context, OffsightThreads *threads) {
  offsight_threads_add(threads, ((struct Child *)context)->pid);
}

static void get_registers(void *context, uint32_t thread, OffsightRegisters *registers) {
  (void)thread;
  const struct user_regs_struct *own = &((struct Child *)context)->registers;
  offsight_registers_set(registers, "rip", own->rip, 0);
  offsight_registers_set(registers, "rsp", own->rsp, 0);
  offsight_registers_set(registers, "rbp", own->rbp, 0);
  offsight_registers_set(registers, "fs_base", own->fs_base, 0);
}

// The child is a fork, so it has this executable at the same address.
static void list_modules(void *context, OffsightBinaries *binaries) {
  (void)context;
  offsight_binaries_add_entered_at(binaries, "/proc/self/exe", getauxval(AT_ENTRY));
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: watch EXPRESSION\n");
    return 2;
  }
  struct Child child = {.pid = fork()};
  if (child.pid == 0) return debuggee();

  OffsightTarget target = {sizeof target, &child, read_memory, list_threads, get_registers, list_modules};
  OffsightSession *session = NULL;
  OffsightExpression *watched = NULL;
  OffsightDiagnostic *error = NULL;
  int status;
  while (!error && waitpid(child.pid, &status, 0) > 0 && WIFSTOPPED(status)) {
    ptrace(PTRACE_GETREGS, child.pid, NULL, &child.registers);
    if (session) offsight_program_ran(session, &error);
    else if ((session = offsight_open_target(&target, NULL, &error))) watched = offsight_prepare(session, argv[1], false, &error);

    OffsightValue *value = error ? NULL : offsight_run(session, watched, &error);
    OffsightAnswer *answer = error ? NULL : offsight_value_answer(session, value, &error);
    if (answer) printf("%s\n", offsight_answer_value(answer));
    offsight_answer_free(answer);
    offsight_value_free(value);
    if (error) kill(child.pid, SIGKILL);
    else ptrace(PTRACE_CONT, child.pid, NULL, NULL);
  }
  if (error) fprintf(stderr, "%s\n", offsight_diagnostic_render(error));
  status = error != NULL;
  offsight_diagnostic_free(error);
  offsight_expression_free(watched);
  offsight_session_free(session);
  return status;
}
