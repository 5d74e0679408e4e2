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
