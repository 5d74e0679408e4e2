//! Takes from the scratch process all that it inherited, and all system calls but three of the stub's.

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
use offsight_resolver::Outcome;

use super::layout::{CODE, HEAP_STATE, STACK, page_size};
use super::processor::{AUDIT_ARCH, top};
use super::stub;
use super::tracee::Tracee;
use crate::no_sandbox;

/// A seccomp program. ptrace already stops each system call, except those through the vsyscall page.
fn filter() -> Vec<u8> {
    let after_call = stub::SYSTEM_CALL + offsight_machine::native::SYSTEM_CALL.len() as u64;
    let load = |offset: u32| (BPF_LD | BPF_W | BPF_ABS, 0, 0, offset);
    let jump_if = |value: u32, equal: u8, other: u8| (BPF_JMP | BPF_JEQ | BPF_K, equal, other, value);
    let program = [
        load(4),
        jump_if(AUDIT_ARCH, 0, 8),
        load(8),
        jump_if(after_call as u32, 0, 6),
        load(12),
        jump_if((after_call >> 32) as u32, 0, 4),
        load(0),
        jump_if(libc::SYS_mmap as u32, 3, 0),
        jump_if(libc::SYS_mprotect as u32, 2, 0),
        jump_if(libc::SYS_munmap as u32, 1, 0),
        (BPF_RET | BPF_K, 0, 0, libc::SECCOMP_RET_TRAP),
        (BPF_RET | BPF_K, 0, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let encode = |(code, equal, other, value): (u32, u8, u8, u32)| {
        (u64::from(code) | u64::from(equal) << 16 | u64::from(other) << 24 | u64::from(value) << 32).to_le_bytes()
    };
    program.into_iter().flat_map(encode).collect()
}

/// Leaves only the stub, its state and its stack.
pub fn clear(tracee: &Tracee) -> Outcome<()> {
    tracee.unmap(0..CODE)?;
    tracee.unmap(STACK.end..top())
}

pub fn confine(tracee: &Tracee) -> Outcome<()> {
    tracee.map(HEAP_STATE..HEAP_STATE + page_size())?;
    tracee.map(STACK)?;
    // Where the kernel is too old for this, the files stay open, and still no code can use them.
    let _ = tracee.try_system_call(libc::SYS_close_range, [0, u32::MAX.into(), 0, 0, 0, 0])?;
    // This covers code that a call writes itself. Other code has traps in place of these instructions anyway.
    let _ =
        tracee.try_system_call(libc::SYS_prctl, [libc::PR_SET_TSC as u64, libc::PR_TSC_SIGSEGV as u64, 0, 0, 0, 0])?;
    let program = filter();
    let header = [program.len() as u64 / 8, HEAP_STATE + 16].map(u64::to_le_bytes);
    tracee.write(&[(HEAP_STATE, header.as_flattened()), (HEAP_STATE + 16, &program)])?;
    let options = [
        [libc::PR_SET_NO_NEW_PRIVS as u64, 1, 0],
        [libc::PR_SET_SECCOMP as u64, libc::SECCOMP_MODE_FILTER.into(), HEAP_STATE],
    ];
    for [option, first, second] in options {
        tracee.try_system_call(libc::SYS_prctl, [option, first, second, 0, 0, 0])?.map_err(|error| {
            no_sandbox(format!("seccomp is denied ({})", error.desc()))
                .help("use a kernel or a container that allows seccomp filters")
        })?;
    }
    Ok(())
}
