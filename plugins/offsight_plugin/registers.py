"""The registers that the server may need, by the names that gdb and lldb have for them."""

from __future__ import annotations

from typing import NamedTuple


class Registers(NamedTuple):
    """Each includes the one before it. A debugger passes over the names that it does not know."""

    frame: tuple[str, ...]
    general: tuple[str, ...]
    all: tuple[str, ...]


def _growing(frame: str, general: str, rest: str) -> Registers:
    first, second, third = (tuple(names.split()) for names in (frame, general, rest))
    return Registers(first, first + second, first + second + third)


def _numbered(prefix: str, start: int, stop: int) -> str:
    return " ".join(f"{prefix}{number}" for number in range(start, stop))


# Without the floating-point controls a condition would not be refused, but computed in the default mode.
REGISTERS = {
    "x86_64": _growing(
        "rip rsp rbp mxcsr fctrl",
        f"rax rbx rcx rdx rsi rdi fs_base {_numbered('r', 8, 16)}",
        f"eflags rflags gs_base {_numbered('xmm', 0, 32)} {_numbered('st', 0, 8)}",
    ),
    "aarch64": _growing(
        "pc sp x29 x30 fpcr pauth_cmask code_mask",
        f"{_numbered('x', 0, 29)} tpidr TPIDR_EL0 vg",
        f"cpsr fpsr {_numbered('v', 0, 32)}",
    ),
}
