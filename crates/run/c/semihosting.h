/* Calls to the emulator or debugger, numbered as in Arm's semihosting specification, which RISC-V follows. */
#ifndef SEMIHOSTING_H
#define SEMIHOSTING_H

#include <stdint.h>

enum {
    SYS_OPEN = 0x01,
    SYS_WRITE0 = 0x04,
    SYS_WRITE = 0x05,
    SYS_READ = 0x06,
    SYS_TIME = 0x11,
    SYS_EXIT_EXTENDED = 0x20,
    SYS_ELAPSED = 0x30,
    SYS_TICKFREQ = 0x31,
};

/* The modes of SYS_OPEN that C calls "rb", "wb" and "ab". */
enum { OPEN_TO_READ = 1, OPEN_TO_WRITE = 5, OPEN_TO_APPEND = 9 };

#ifdef __riscv
/* The three instructions are not compressed, and lie in one page. */
static inline uint32_t semihost(uint32_t operation, const void *argument) {
    register uint32_t a0 __asm__("a0") = operation;
    register const void *a1 __asm__("a1") = argument;
    __asm__ volatile(".balign 16\n .option push\n .option norvc\n"
                     "slli zero, zero, 0x1f\n ebreak\n srai zero, zero, 7\n .option pop"
                     : "+r"(a0)
                     : "r"(a1)
                     : "memory");
    return a0;
}
#else
static inline uint32_t semihost(uint32_t operation, const void *argument) {
    register uint32_t r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}
#endif

/* If nothing serves the call, this leaves the status in `exit_status`, and sleeps in `halt`. */
__attribute__((noreturn)) void semihost_exit(uint32_t status);

#endif
