@ Runs each case in the file `in`, and appends the snapshot that it leaves to `out`. snapshot.rs has the layout.
@ A case is a snapshot, the size of its code, and its code as pairs of an address and a halfword.
@ All other code in the arena is `udf`, so a case that goes to the wrong place faults. A fault ends the run.
    .syntax unified
    .thumb
    .equ ARENA, 0x60000000
    .equ ARENA_END, 0x61000000
    .equ UDF, 0xdededede
    .equ SNAPSHOT, 0x20000100
    .equ SINGLES, SNAPSHOT + 256
    .equ CORE, SINGLES + 128
    .equ BYTES, 452
    .equ CODE_SIZE, SNAPSHOT + BYTES
    .equ CODE, 0x20010000
    .equ IN, 0x20020000
    .equ OUT, IN + 4
    .equ ARGUMENTS, IN + 8

    @ A semihosting read or write of r4 bytes. It leaves in r0 how many were not moved.
    .macro transfer call, file, buffer
    ldr r2, =\file
    ldr r2, [r2]
    ldr r3, =\buffer
    ldr r1, =ARGUMENTS
    stm r1, {r2-r4}
    movs r0, #\call
    bkpt 0xab
    .endm

    .macro open file, arguments
    movs r0, #1
    ldr r1, =\arguments
    bkpt 0xab
    ldr r1, =\file
    str r0, [r1]
    .endm

    .macro each_halfword action:vararg
    ldr r0, =CODE
    ldr r1, =CODE_SIZE
    ldr r1, [r1]
1:  ldm r0!, {r2, r3}
    \action
    subs r1, #8
    bne 1b
    .endm

    .word 0x20030000, reset, fault, fault
    .org 0x40
    @ Every case ends by jumping here. The lifter does not follow s0.
    vmov s0, r0
    ldr r0, =CORE + 16
    stm r0, {r1-r12}
    mrs r1, APSR
    mov r2, sp
    mov r3, lr
    vmov r4, s0
    stmdb r0!, {r1-r4}
    vstmdb r0!, {s0-s31}
    mov r4, #BYTES
    transfer 5, OUT, SNAPSHOT
    ldr r4, =UDF
    each_halfword strh r4, [r2]
next:
    mov r4, #BYTES + 4
    transfer 6, IN, SNAPSHOT
    ldr r1, =0x20026
    cbnz r0, exit
    ldr r4, =CODE_SIZE
    ldr r4, [r4]
    transfer 6, IN, CODE
    each_halfword strh r3, [r2]
    isb
    ldr r0, =SINGLES
    vldm r0!, {s0-s31}
    ldm r0!, {r1, r2, lr}
    msr APSR_nzcvq, r1
    mov sp, r2
    ldm r0, {r0-r12, pc}

    .thumb_func
fault:
    ldr r1, =0x20023
exit:
    movs r0, #0x18
    bkpt 0xab

    .thumb_func
reset:
    @ Turns on the FPU.
    ldr r0, =0xe000ed88
    mov r1, #0xf00000
    str r1, [r0]
    isb
    open IN, in
    open OUT, out
    ldr r0, =ARENA
    ldr r1, =UDF
    mov r2, r1
1:  stm r0!, {r1, r2}
    cmp r0, #ARENA_END
    bne 1b
    b next
    .ltorg
in:
    .word 1f, 1, 2
out:
    .word 2f, 5, 3
1:  .asciz "in"
2:  .asciz "out"
