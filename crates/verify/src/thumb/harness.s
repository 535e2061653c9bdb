@ Runs each case of tests.rs from its snapshot, and appends the snapshot that it leaves to the file `out`.
@ A snapshot is memory, s0 to s31, the flags, sp, lr, r0 to r12, and the case's address. s0 is lost.
    .syntax unified
    .thumb
    .equ SNAPSHOT, 0x20000100
    .equ SINGLES, SNAPSHOT + 128
    .equ CORE, SINGLES + 128
    .equ BYTES, 324
    @ The arguments of a write, and then the next case's snapshot.
    .equ WRITE, 0x20000000
    .equ NEXT, WRITE + 12

    .word 0x20001000, reset
    .org 0x40
    @ Every case ends by branching here.
    vmov s0, r0
    ldr r0, =CORE + 16
    stm r0, {r1-r12}
    mrs r1, APSR
    mov r2, sp
    vmov r4, s0
    mov r3, lr
    stmdb r0!, {r1-r4}
    vstmdb r0!, {s0-s31}
    movs r0, #5
    ldr r1, =WRITE
    bkpt 0xab
next:
    ldr r4, =NEXT
    ldr r0, [r4]
    ldr r1, =end
    cmp r0, r1
    beq exit
    ldr r1, =SNAPSHOT
    movs r2, #BYTES / 4
1:  ldr r3, [r0], #4
    str r3, [r1], #4
    subs r2, #1
    bne 1b
    str r0, [r4]
    ldr r0, =SINGLES
    vldm r0!, {s0-s31}
    ldm r0!, {r1, r2, lr}
    msr APSR_nzcvq, r1
    mov sp, r2
    ldm r0, {r0-r12, pc}
exit:
    movs r0, #0x18
    ldr r1, =0x20026
    bkpt 0xab

    .thumb_func
reset:
    ldr r0, =0xe000ed88
    mov r1, #0xf00000
    str r1, [r0]
    isb
    movs r0, #1
    ldr r1, =open
    bkpt 0xab
    ldr r1, =SNAPSHOT
    mov r2, #BYTES
    ldr r3, =snapshots
    ldr r4, =WRITE
    stm r4!, {r0-r3}
    b next
    .ltorg
open:
    .word name, 5, 3
name:
    .asciz "out"

    .org 0x1000
    .incbin "code"
snapshots:
    .incbin "snapshots"
end:
