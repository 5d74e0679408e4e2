//! The only code that the scratch process has of its own: a start, a few traps, and an allocator.
//!
//! The program's allocator cannot be trusted: on a crash dump its lock may be held and its lists corrupt.
//! This one takes memory from the end of the call's block, with a free list for each size. Before each
//! allocation are its size and its list's number. It never frees what it did not allocate in this call.
#![allow(unsafe_code)]

use object::elf::{self, FileHeader64, ProgramHeader64};
use object::{LittleEndian as LE, U16, U32, U64, pod};

use super::layout::{CODE, HEAP_STATE, PAGE};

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
    r#"
    .pushsection .rodata.offsight_stub, "a"
    .globl offsight_sandbox_stub
    .hidden offsight_sandbox_stub
offsight_sandbox_stub:
    /* Waits to be traced. If the parent dies first, its pipe closes. */
    xor eax, eax; xor edi, edi; mov rsi, rsp; mov edx, 1; syscall
    mov eax, 231; xor edi, edi; syscall
    .org offsight_sandbox_stub + {system_call}, 0xcc
    syscall

    .org offsight_sandbox_stub + {out_of_memory}, 0xcc
.Loffsight_full:
    .org offsight_sandbox_stub + {free}, 0xcc
.Loffsight_free:
    movabs rcx, {state}
    cmp rdi, [rcx + 8]; jb 2f
    cmp rdi, [rcx]; jae 2f
    mov rax, [rdi - 8]; and eax, 127
    mov rdx, [rcx + 64 + rax * 8]; mov [rdi], rdx; mov [rcx + 64 + rax * 8], rdi
2:  ret

    .org offsight_sandbox_stub + {malloc}, 0xcc
.Loffsight_malloc:
    mov rsi, rdi; xor edi, edi; jmp .Loffsight_memalign
    .org offsight_sandbox_stub + {aligned_new}, 0xcc
    xchg rdi, rsi; jmp .Loffsight_memalign
    .org offsight_sandbox_stub + {valloc}, 0xcc
    mov rsi, rdi; mov edi, 4096; jmp .Loffsight_memalign

    .org offsight_sandbox_stub + {memalign}, 0xcc
.Loffsight_memalign:
    movabs rcx, {state}
    mov rax, rsi; or rax, rdi; shr rax, 40; jnz .Loffsight_full
    mov eax, 16; cmp rdi, rax; cmovb rdi, rax
    cmp rsi, 1024; ja 2f
    /* Small sizes go in steps of 16, and large ones in powers of two. rax is the list, and rdx the size. */
    lea rax, [rsi + 15]; shr rax, 4; cmp rax, 1; adc rax, 0
    mov rdx, rax; shl rdx, 4; jmp 3f
2:  dec rsi; bsr rax, rsi; inc eax; xor edx, edx; bts rdx, rax; add eax, 64
3:  mov rsi, [rcx + 64 + rax * 8]; test rsi, rsi; jz 4f
    lea r8, [rdi - 1]; test rsi, r8; jnz 4f
    mov r8, [rsi]; mov [rcx + 64 + rax * 8], r8; mov rax, rsi; ret
4:  mov rsi, [rcx]; lea rsi, [rsi + rdi + 15]; neg rdi; and rsi, rdi
    lea r8, [rsi + rdx]; cmp r8, [rcx + 16]; ja .Loffsight_full
    mov [rcx], r8; mov [rsi - 8], rax; mov [rsi - 16], rdx; mov rax, rsi; ret

    .org offsight_sandbox_stub + {calloc}, 0xcc
    mov rax, rdi; mul rsi; jo .Loffsight_full
    push rax; mov rdi, rax; call .Loffsight_malloc; pop rcx
    mov rdi, rax; mov rdx, rax; xor eax, eax; rep stosb; mov rax, rdx; ret

    .org offsight_sandbox_stub + {posix_memalign}, 0xcc
    push rdi; mov rdi, rsi; mov rsi, rdx; call .Loffsight_memalign; pop rdi
    mov [rdi], rax; xor eax, eax; ret

    .org offsight_sandbox_stub + {usable_size}, 0xcc
    xor eax, eax; test rdi, rdi; jz 2f
    mov rax, rdi; shr rax, 44; cmp eax, {region}; jne 3f
    mov rax, [rdi - 16]
2:  ret
3:  ud2

    .org offsight_sandbox_stub + {realloc}, 0xcc
    push rdi; push rsi; push rsi; mov rdi, rsi; call .Loffsight_malloc; pop rcx; pop rcx; pop rsi
    test rsi, rsi; jnz 2f; ret
2:  mov r9, rsi; mov r10, rax; mov rdi, rax
    mov rax, rsi; shr rax, 44; cmp eax, {region}; jne 3f
    cmp rcx, [rsi - 16]; cmova rcx, [rsi - 16]; jmp 3f
    .org offsight_sandbox_stub + {realloc_copy}, 0xcc
3:  rep movsb
    mov rdi, r9; call .Loffsight_free; mov rax, r10; ret

    .org offsight_sandbox_stub + {size}, 0xcc
    .popsection
    "#,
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
    let mut file = vec![0; PAGE as usize];
    file[..8].copy_from_slice(b"\x7fELF\x02\x01\x01\0");
    if let Ok((header, rest)) = pod::from_bytes_mut::<FileHeader64<LE>>(&mut file)
        && let Ok((segment, _)) = pod::from_bytes_mut::<ProgramHeader64<LE>>(rest)
    {
        header.e_type.set(LE, elf::ET_EXEC);
        header.e_machine.set(LE, elf::EM_X86_64);
        (header.e_entry, header.e_phoff) = (word(CODE), word(size_of_val(header) as u64));
        (header.e_phentsize, header.e_phnum) = (half(size_of_val(segment)), half(1));
        (segment.p_type, segment.p_flags) = (U32::new(LE, elf::PT_LOAD), U32::new(LE, elf::PF_R | elf::PF_X));
        (segment.p_offset, segment.p_vaddr, segment.p_align) = (word(PAGE), word(CODE), word(PAGE));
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
