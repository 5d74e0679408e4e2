//! The one request to ptrace that nix does not wrap.
#![allow(unsafe_code)]

use nix::libc;
use nix::unistd::Pid;

/// As much of a traced thread's register set as the buffer holds.
pub(super) fn read(thread: Pid, kind: object::elf::NoteType, buffer: &mut [u8]) -> Option<&[u8]> {
    let mut vector = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    // SAFETY: the kernel writes at most `iov_len` bytes to the buffer, and then their count to the vector.
    let result = unsafe { libc::ptrace(libc::PTRACE_GETREGSET, thread.as_raw(), kind.0 as usize, &raw mut vector) };
    buffer.get(..vector.iov_len).filter(|_| result == 0)
}
