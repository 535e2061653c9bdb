/* A call to the emulator. */
static inline void semihost(int operation, void *block) {
#ifdef __riscv
    register int call __asm__("a0") = operation;
    register void *argument __asm__("a1") = block;
    __asm__ volatile(".balign 16\n .option push\n .option norvc\n slli zero, zero, 0x1f\n ebreak\n srai zero, zero, 7\n .option pop"
                     : "+r"(call) : "r"(argument) : "memory");
#else
    register int call __asm__("r0") = operation;
    register void *argument __asm__("r1") = block;
    __asm__ volatile("bkpt 0xab" : "+r"(call) : "r"(argument) : "memory");
#endif
}
