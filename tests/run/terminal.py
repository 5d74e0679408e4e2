"""Types at an interactive shell, in which offsight runs the modes of alone.cpp."""

import os
import pty
import select
import sys

offsight, program = sys.argv[1:]
shell, terminal = pty.fork()
if shell == 0:
    os.execvpe("bash", ["bash", "--norc", "-i"], {**os.environ, "PS1": "shell> ", "TERM": "vt100", "HISTFILE": ""})
unread = b""


def exchange(typed: str, *awaited: str) -> None:
    global unread
    os.write(terminal, typed.encode())
    for text in awaited:
        while text.encode() not in unread:
            if not select.select([terminal], [], [], 60)[0]:
                sys.exit(f"after {typed!r}, {text!r} did not come:\n{unread.decode()}")
            unread += os.read(terminal, 4096)
        unread = unread.split(text.encode(), 1)[1]


exchange("", "shell> ")
for options in ["", "--at often --if 'n < 0'"]:
    exchange(f"{offsight} run {options} -- {program} patient\n", "ready")
    exchange("\x03", "interrupted")
    exchange("\x1a", "Stopped", "shell> ")
    exchange("fg\n", "continued")
    exchange("typed\n", "read typed", "shell> ")
    exchange("echo status $?\n", "status 8")

exchange(f"{offsight} run --at once --if 'n % 2' -- {program} counts\n", "hit 2 of", "(offsight) ")
exchange("n * 100\n", "= 100", "(offsight) ")
exchange("\x03", "(offsight) ")
exchange("continue\n", "hit 4 of", "(offsight) ")
exchange("n * 100\n", "= 300", "(offsight) ")
exchange("quit\n", "total 303", "shell> ")

# The program has its terminal back after a prompt.
exchange(f"{offsight} run --at once --if 'n == 1' -- {program} patient\n", "ready")
exchange("\x03", "(offsight) ")
exchange("c\n", "interrupted")
exchange("typed\n", "read typed", "shell> ")

# A job in the background gets no prompt.
exchange(f"{offsight} run --at once --if 'n == 4' -- {program} counts & wait\n", "n = 4", "total 303", "shell> ")
os.write(terminal, b"exit\n")
os.waitpid(shell, 0)
print("done")
