/* Start-up for a metered program on QEMU's virt board: runs main, and exits through semihosting with main's status. */
#include <stdint.h>

#include "semihost.h"

extern int main(void);

__attribute__((noinline)) void meter_start(void) { __asm__ volatile("# start" ::: "memory"); }
__attribute__((noinline)) void meter_stop(void) { __asm__ volatile("# stop" ::: "memory"); }

__attribute__((noreturn)) void _exit(int status) {
    uint32_t block[2] = {0x20026, (uint32_t)status};
    for (;;) semihost(0x20, block);
}

/* QEMU loads .data in place and starts with zeroed RAM. */
__asm__(".section .vectors, \"ax\"\n .global reset\n"
        "reset: .option push\n .option norelax\n .option arch, +zicsr\n"
        "   la gp, __global_pointer$\n la tp, __tls_base\n la sp, __stack_top\n la t0, fault\n csrw mtvec, t0\n"
        "   call main\n tail _exit\n"
        "   .balign 4\n"
        "fault: li a0, 99\n tail _exit\n .option pop\n .text");
