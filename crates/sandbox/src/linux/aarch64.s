    mov x0, #0; mov x1, sp; mov x2, #1; mov x8, #63; svc #0
    mov x0, #0; mov x8, #94; svc #0
    .org offsight_sandbox_stub + {system_call}
    svc #0
    /* One of these is where functions return to. */
    .rept ({out_of_memory} - {system_call}) / 4 - 1
    brk #0
    .endr
.Loffsight_full:
    brk #0

    /* These change only x0, x1 and x9 to x15. */
    .org offsight_sandbox_stub + {free}
.Loffsight_free:
    movz x9, #({state} >> 32), lsl #32; movk x9, #(({state} >> 16) & 0xffff), lsl #16
    ldp x10, x11, [x9]
    cmp x0, x11; b.lo 2f
    cmp x0, x10; b.hs 2f
    ldur x10, [x0, #-8]; and x10, x10, #127; add x9, x9, #64
    ldr x11, [x9, x10, lsl #3]; str x11, [x0]; str x0, [x9, x10, lsl #3]
2:  ret

    .org offsight_sandbox_stub + {malloc}
.Loffsight_malloc:
    mov x1, x0; mov x0, #0; b .Loffsight_memalign
    .org offsight_sandbox_stub + {aligned_new}
    mov x9, x0; mov x0, x1; mov x1, x9; b .Loffsight_memalign
    .org offsight_sandbox_stub + {valloc}
    mov x1, x0; mov x0, #65536; b .Loffsight_memalign

    .org offsight_sandbox_stub + {memalign}
.Loffsight_memalign:
    movz x9, #({state} >> 32), lsl #32; movk x9, #(({state} >> 16) & 0xffff), lsl #16
    orr x10, x0, x1; lsr x10, x10, #40; cbnz x10, .Loffsight_full
    mov x10, #16; cmp x0, x10; csel x0, x10, x0, lo
    cmp x1, #1024; b.hi 2f
    /* Small sizes go in steps of 16, and large ones in powers of two. x10 is the list, and x11 the size. */
    add x10, x1, #15; lsr x10, x10, #4; cmp x10, #0; cinc x10, x10, eq; lsl x11, x10, #4; b 3f
2:  sub x1, x1, #1; clz x10, x1; mov x11, #64; sub x10, x11, x10; mov x11, #1; lsl x11, x11, x10; add x10, x10, #64
3:  add x12, x9, #64; sub x13, x0, #1; ldr x1, [x12, x10, lsl #3]; cbz x1, 4f
    tst x1, x13; b.ne 4f
    ldr x14, [x1]; str x14, [x12, x10, lsl #3]; mov x0, x1; ret
4:  ldr x1, [x9]; add x1, x1, x0; add x1, x1, #15; bic x1, x1, x13
    add x14, x1, x11; ldr x15, [x9, #16]; cmp x14, x15; b.hi .Loffsight_full
    str x14, [x9]; stp x11, x10, [x1, #-16]; mov x0, x1; ret

    .org offsight_sandbox_stub + {calloc}
    umulh x9, x0, x1; cbnz x9, .Loffsight_full
    mul x2, x0, x1; mov x3, x30; mov x0, x2; bl .Loffsight_malloc; mov x9, x0
2:  stp xzr, xzr, [x9], #16; subs x2, x2, #16; b.hi 2b
    ret x3

    .org offsight_sandbox_stub + {posix_memalign}
    mov x3, x0; mov x4, x30; mov x0, x1; mov x1, x2; bl .Loffsight_memalign
    str x0, [x3]; mov w0, #0; ret x4

    .org offsight_sandbox_stub + {usable_size}
    cbz x0, 2f
    lsr x9, x0, #44; cmp x9, #{region}; b.ne 3f
    ldur x0, [x0, #-16]
2:  ret
3:  brk #1

    .org offsight_sandbox_stub + {realloc}
    mov x3, x0; mov x2, x1; mov x4, x30; mov x0, x1; bl .Loffsight_malloc; mov x5, x0
    cbz x3, 5f
    mov x6, x3; mov x7, x0; lsr x9, x3, #44; cmp x9, #{region}; b.ne 2f
    ldur x9, [x3, #-16]; cmp x2, x9; csel x2, x9, x2, hi
2:  cbz x2, 4f; b 3f
    .org offsight_sandbox_stub + {realloc_copy}
3:  ldrb w9, [x6], #1; strb w9, [x7], #1; subs x2, x2, #1; b.ne 3b
4:  mov x0, x3; bl .Loffsight_free
5:  mov x0, x5; ret x4
