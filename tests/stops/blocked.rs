//! A system call that a process is blocked in goes on after offsight has looked at it.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use offsight::{Options, Session};

use crate::common::processes::{eventually, signal, status};
use crate::common::{offsight_alone, value};
use crate::project::Project;

/// Four threads wait, each in a call of its own, until a line of input has them woken. With a number, one waits that long.
const PROGRAM: &str = r#"
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>
int level = 5, ends[2], sockets[2], semaphore;
sigset_t wanted;
long outcome(long result) { return result < 0 ? -errno : result; }
long poll_pipe(int timeout) {
    epoll_event event{EPOLLIN};
    int set = epoll_create1(0);
    epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &event);
    return outcome(epoll_wait(set, &event, 1, timeout));
}
long (*waits[])() = {
    [] { return poll_pipe(-1); },
    [] { char byte; return outcome(recv(sockets[0], &byte, 1, 0)); },
    [] { sembuf down{0, -1, 0}; return outcome(semop(semaphore, &down, 1)); },
    [] { timespec time{600, 0}; return outcome(sigtimedwait(&wanted, nullptr, &time)); },
};
long milliseconds() { timespec at; clock_gettime(CLOCK_MONOTONIC, &at); return at.tv_sec * 1000 + at.tv_nsec / 1000000; }
int main(int count, char **words) {
    pipe(ends);
    signal(SIGUSR1, [](int) {});
    if (count > 1) {
        long start = milliseconds(), timeout = atoi(words[1]), result = poll_pipe(timeout);
        return printf("%ld %s\n", result, milliseconds() - start < timeout ? "early" : "in full") < 0;
    }
    timeval patience{600, 0};
    socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
    setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    semaphore = semget(IPC_PRIVATE, 1, 0600);
    sigaddset(&wanted, SIGUSR2);
    sigprocmask(SIG_BLOCK, &wanted, nullptr);
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) pthread_create(threads + i, nullptr, (void *(*)(void *))waits[i], nullptr);
    getchar();
    sembuf up{0, 1, 0};
    write(ends[1], "x", 1), write(sockets[1], "x", 1), semop(semaphore, &up, 1), kill(getpid(), SIGUSR2);
    for (auto thread : threads) { void *result; pthread_join(thread, &result); printf("%ld ", (long)result); }
    semctl(semaphore, 0, IPC_RMID);
}
"#;

struct Waiter(Child, #[expect(dead_code)] Project);

impl Waiter {
    fn start(arguments: &[&str], threads: usize) -> Waiter {
        let project = Project::new(&[("m.cpp", PROGRAM)]);
        let mut command = Command::new(project.shell("g++ -g -w m.cpp -o m").path("m"));
        let child = command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let waiter = Waiter(child, project);
        eventually(|| (waiter.states() == "S".repeat(threads)).then_some(()));
        waiter
    }

    fn states(&self) -> String {
        let threads = fs::read_dir(format!("/proc/{}/task", self.0.id())).unwrap();
        threads.filter_map(|thread| Some(status(thread.ok()?.file_name().to_str()?.parse().ok()?)?.0)).collect()
    }

    fn attach(&self) -> Option<Session> {
        Session::attach(self.0.id(), None, &Options::default()).ok()
    }

    fn results(&mut self) -> String {
        drop(self.0.stdin.take());
        std::io::read_to_string(self.0.stdout.take().unwrap()).unwrap().trim().to_string()
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs g++ and the right to use ptrace"]
fn calls_that_a_stop_breaks_off_go_on_even_if_offsight_is_killed() {
    let mut waiter = Waiter::start(&[], 5);
    assert_eq!(value(&mut waiter.attach().unwrap(), "level"), "5");

    let mut command = offsight_alone();
    command.args(["repl", "--pid", &waiter.0.id().to_string()]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut repl = command.stderr(Stdio::null()).spawn().unwrap();
    repl.stdin.as_mut().unwrap().write_all(b"level * 1000\n").unwrap();
    let mut lines = BufReader::new(repl.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("5000")));
    assert_eq!(waiter.states(), "ttttt");
    repl.kill().unwrap();
    repl.wait().unwrap();
    assert_eq!(waiter.results(), "1 1 0 12");
}

#[test]
#[ignore = "needs g++ and the right to use ptrace"]
fn a_signal_that_is_handled_still_breaks_the_call_off() {
    let mut waiter = Waiter::start(&["600000"], 1);
    let session = waiter.attach().unwrap();
    signal(waiter.0.id(), "USR1");
    drop(session);
    assert_eq!(waiter.results(), "-4 early");
}

#[test]
#[ignore = "needs g++ and the right to use ptrace"]
fn a_timeout_ends_however_often_the_process_is_looked_at_and_never_early() {
    let mut waiter = Waiter::start(&["1500"], 1);
    eventually(|| waiter.attach().is_none().then_some(()));
    assert_eq!(waiter.results(), "0 in full");
}
