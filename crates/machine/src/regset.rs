//! The requests to the kernel that nix does not wrap.
#![allow(unsafe_code)]

use nix::libc;
use nix::unistd::Pid;

/// As much of a traced thread's register set as the buffer holds.
pub fn read(thread: Pid, kind: object::elf::NoteType, buffer: &mut [u8]) -> Option<&[u8]> {
    let mut vector = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    // SAFETY: the kernel writes at most `iov_len` bytes to the buffer, and then their count to the vector.
    let result = unsafe { libc::ptrace(libc::PTRACE_GETREGSET, thread.as_raw(), kind.0 as usize, &raw mut vector) };
    buffer.get(..vector.iov_len).filter(|_| result == 0)
}

#[cfg(target_arch = "aarch64")]
pub fn write(thread: Pid, kind: object::elf::NoteType, data: &[u8]) -> nix::Result<()> {
    let mut vector = libc::iovec { iov_base: data.as_ptr().cast_mut().cast(), iov_len: data.len() };
    // SAFETY: the kernel reads at most `iov_len` bytes, and then writes their count to the vector.
    let result = unsafe { libc::ptrace(libc::PTRACE_SETREGSET, thread.as_raw(), kind.0 as usize, &raw mut vector) };
    nix::errno::Errno::result(result).map(drop)
}

/// `PTRACE_SYSCALL_INFO_ENTRY` or `_EXIT`, if the thread has stopped at one of those.
#[cfg(target_arch = "aarch64")]
pub(crate) fn system_call_stop(thread: Pid) -> u8 {
    let mut kind = 0_u8;
    // SAFETY: the kernel writes as many bytes as it is told, and the kind comes first.
    unsafe { libc::ptrace(libc::PTRACE_GET_SYSCALL_INFO, thread.as_raw(), 1_usize, &raw mut kind) };
    kind
}

/// The first argument of a stopped thread's last system call, even if the kernel has forgotten the call.
#[cfg(target_arch = "aarch64")]
pub(crate) fn last_first_argument(thread: Pid) -> Option<u64> {
    use nix::sys::ptrace;
    // The kernel gives the arguments only at some stops, and tells those by the signal's code.
    let real = ptrace::getsiginfo(thread).ok()?;
    let (mut feigned, mut words) = (real, [0_u64; 5]);
    (feigned.si_signo, feigned.si_code) = (libc::SIGTRAP, libc::SIGTRAP | libc::PTRACE_EVENT_SECCOMP << 8);
    ptrace::setsiginfo(thread, &feigned).ok()?;
    // SAFETY: the kernel writes at most as many bytes as it is told.
    let size =
        unsafe { libc::ptrace(libc::PTRACE_GET_SYSCALL_INFO, thread.as_raw(), size_of_val(&words), &raw mut words) };
    ptrace::setsiginfo(thread, &real).ok()?;
    let [_kind, _pc, _stack, _number, first] = words;
    (size >= size_of_val(&words) as i64).then_some(first)
}

/// That of this machine's kernel.
#[cfg(target_arch = "aarch64")]
pub fn page_size() -> u64 {
    // SAFETY: it takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}
