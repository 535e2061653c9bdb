/* The start-up code of every image for RISC-V, in machine mode. The image supplies `main` and `on_fault`. */
#include <stddef.h>

#include "semihosting.h"

extern uint32_t data_image[], data_start[], data_end[], bss_start[], bss_end[];

int main(void);
__attribute__((noreturn)) void on_fault(uint32_t pc, uint32_t lr, uint32_t cause, uint32_t address);

/* For a debugger that comes later. */
volatile uint32_t exit_status;

__attribute__((noreturn, noinline)) void halt(void) {
    for (;;) __asm__ volatile("wfi");
}

void semihost_exit(uint32_t status) {
    const uint32_t application_exit[2] = {0x20026, status};
    exit_status = status;
    semihost(SYS_EXIT_EXTENDED, application_exit);
    halt();
}

/* clang calls these two to copy and clear the host's own structures. A module's object calls neither. */
__attribute__((weak)) void *memcpy(void *to, const void *from, size_t bytes) {
    for (size_t at = 0; at < bytes; at++) ((uint8_t *)to)[at] = ((const uint8_t *)from)[at];
    return to;
}

__attribute__((weak)) void *memset(void *to, int byte, size_t bytes) {
    for (size_t at = 0; at < bytes; at++) ((uint8_t *)to)[at] = (uint8_t)byte;
    return to;
}

__attribute__((used)) static void start(void) {
    const uint32_t *from = data_image;
    for (uint32_t *to = data_start; to < data_end; to++) *to = *from++;
    for (uint32_t *to = bss_start; to < bss_end; to++) *to = 0;
    semihost_exit((uint32_t)main());
}

/* With no debugger, a semihosting call raises a breakpoint, and is skipped. Any other exception is reported on an empty
 * stack, as the stack pointer may be what is wrong. Some cores want the handler at a multiple of 256. */
__asm__("   .section .vectors, \"ax\"\n"
        "   .global reset\n"
        "   .type reset, %function\n"
        "reset:\n"
        "   la sp, stack_top\n"
        "   andi sp, sp, -16\n"
        "   la t0, fault\n"
        "   csrw mtvec, t0\n"
#ifdef __riscv_flen
        "   li t0, 1 << 13\n" /* mstatus.FS. Under the soft ABI the FPU stays off, so that any use of it faults. */
        "   csrs mstatus, t0\n"
#endif
        "   tail start\n"
        "   .size reset, . - reset\n"
        "   .balign 256\n"
        "fault:\n"
        "   csrw mscratch, t0\n"
        "   csrr t0, mcause\n"
        "   addi t0, t0, -3\n"
        "   bnez t0, 1f\n"
        "   csrr t0, mepc\n"
        "   addi t0, t0, 4\n"
        "   csrw mepc, t0\n"
        "   csrr t0, mscratch\n"
        "   mret\n"
        "1: la sp, stack_top\n"
        "   andi sp, sp, -16\n"
        "   csrr a0, mepc\n"
        "   mv a1, ra\n"
        "   csrr a2, mcause\n"
        "   csrr a3, mtval\n"
        "   tail on_fault\n"
        "   .text");
