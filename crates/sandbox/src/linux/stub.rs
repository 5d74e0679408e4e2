//! The only code that the scratch process has of its own: a start, a few traps, and an allocator.
//!
//! The start waits to be traced. If the parent dies first, its pipe closes.
//!
//! The program's allocator cannot be trusted: on a crash dump its lock may be held and its lists corrupt.
//! This one takes memory from the end of the call's block, with a free list for each size. Before each
//! allocation are its size and its list's number. It never frees what it did not allocate in this call.
#![allow(unsafe_code)]

use object::elf::{self, FileHeader64, ProgramHeader64};
use object::{LittleEndian as LE, U16, U32, U64, pod};

use super::layout::{CODE, HEAP_STATE, blank_page, page_size};
use super::processor;

const SIZE: usize = 0x400;
/// Makes the system call in the registers, and traps.
pub const SYSTEM_CALL: u64 = CODE + 0x20;
/// Functions return to this trap.
pub const RETURN: u64 = CODE + 0x30;
pub const OUT_OF_MEMORY: u64 = CODE + 0x40;
pub const FREE: u64 = CODE + 0x50;
pub const MALLOC: u64 = CODE + 0xa0;
pub const ALIGNED_NEW: u64 = CODE + 0xb0;
pub const VALLOC: u64 = CODE + 0xc0;
pub const MEMALIGN: u64 = CODE + 0xd0;
pub const CALLOC: u64 = CODE + 0x1a0;
pub const POSIX_MEMALIGN: u64 = CODE + 0x1e0;
pub const USABLE_SIZE: u64 = CODE + 0x200;
pub const REALLOC: u64 = CODE + 0x240;
/// `realloc` does not know the size of the program's own allocations, so this copy may run off their mapping.
pub const REALLOC_COPY: u64 = CODE + 0x2a0;

// SAFETY: this only assembles bytes into read-only data. They never run in this process.
std::arch::global_asm!(
    ".pushsection .rodata.offsight_stub, \"a\"",
    ".balign 16",
    ".globl offsight_sandbox_stub",
    ".hidden offsight_sandbox_stub",
    "offsight_sandbox_stub:",
    #[cfg(target_arch = "x86_64")]
    include_str!("x86_64.s"),
    #[cfg(target_arch = "aarch64")]
    include_str!("aarch64.s"),
    ".org offsight_sandbox_stub + {size}",
    ".popsection",
    system_call = const SYSTEM_CALL - CODE,
    out_of_memory = const OUT_OF_MEMORY - CODE,
    free = const FREE - CODE,
    malloc = const MALLOC - CODE,
    aligned_new = const ALIGNED_NEW - CODE,
    valloc = const VALLOC - CODE,
    memalign = const MEMALIGN - CODE,
    calloc = const CALLOC - CODE,
    posix_memalign = const POSIX_MEMALIGN - CODE,
    usable_size = const USABLE_SIZE - CODE,
    realloc = const REALLOC - CODE,
    realloc_copy = const REALLOC_COPY - CODE,
    state = const HEAP_STATE,
    region = const CODE >> 44,
    size = const SIZE,
);

// SAFETY: the assembly above defines the symbol, pads it to this size, and nothing writes to it.
unsafe extern "C" {
    #[link_name = "offsight_sandbox_stub"]
    safe static BYTES: [u8; SIZE];
}

/// An executable that holds the stub alone.
pub fn executable() -> Vec<u8> {
    let (half, word) = (|value: usize| U16::new(LE, value as u16), |value| U64::new(LE, value));
    let mut file = blank_page();
    file[..8].copy_from_slice(b"\x7fELF\x02\x01\x01\0");
    if let Ok((header, rest)) = pod::from_bytes_mut::<FileHeader64<LE>>(&mut file)
        && let Ok((segment, _)) = pod::from_bytes_mut::<ProgramHeader64<LE>>(rest)
    {
        header.e_type.set(LE, elf::ET_EXEC);
        header.e_machine.set(LE, processor::ELF);
        (header.e_entry, header.e_phoff) = (word(CODE), word(size_of_val(header) as u64));
        (header.e_phentsize, header.e_phnum) = (half(size_of_val(segment)), half(1));
        (segment.p_type, segment.p_flags) = (U32::new(LE, elf::PT_LOAD), U32::new(LE, elf::PF_R | elf::PF_X));
        (segment.p_offset, segment.p_vaddr, segment.p_align) = (word(page_size()), word(CODE), word(page_size()));
        (segment.p_filesz, segment.p_memsz) = (word(SIZE as u64), word(SIZE as u64));
    }
    file.extend(BYTES);
    file
}

/// The address that a signal of the kernel's is about.
pub fn fault_address(signal: &libc::siginfo_t) -> u64 {
    // SAFETY: the union holds only integers, and ptrace has filled all of it.
    unsafe { signal.si_addr() as u64 }
}

/// Runs a process up to its next system call, which is skipped, or for one instruction. nix has this only for x86.
#[cfg(target_arch = "aarch64")]
pub fn resume(pid: nix::unistd::Pid, is_single: bool) -> nix::Result<()> {
    const SYSEMU: u32 = 31;
    const SYSEMU_SINGLESTEP: u32 = 32;
    let request = if is_single { SYSEMU_SINGLESTEP } else { SYSEMU };
    // SAFETY: these requests take no pointer.
    nix::errno::Errno::result(unsafe { libc::ptrace(request as _, pid.as_raw(), 0_usize, 0_usize) }).map(drop)
}
