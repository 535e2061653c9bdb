/* How a firmware ends when its module traps or the core faults. Follows the module's header. */
#include "semihosting.h"

__attribute__((noreturn)) static void exit_by_trap(planish_trap trap) {
#ifdef PLANISH_EXIT_STATUS
    if (trap == PLANISH_TRAP_EXIT) semihost_exit((uint32_t)PLANISH_EXIT_STATUS);
#endif
    semihost(SYS_WRITE0, "trap: ");
    semihost(SYS_WRITE0, planish_trap_name(trap));
    semihost(SYS_WRITE0, "\n");
    semihost_exit(134);
}

static void check(planish_trap trap) {
    if (trap) exit_by_trap(trap);
}

void on_fault(uint32_t pc, uint32_t lr, uint32_t cfsr, uint32_t address) {
    char digits[10];
    (void)lr, (void)cfsr, (void)address;
    for (int i = 0; i < 8; i++) digits[i] = "0123456789abcdef"[pc >> (28 - 4 * i) & 15];
    digits[8] = '\n';
    digits[9] = 0;
    semihost(SYS_WRITE0, "CPU fault at 0x");
    semihost(SYS_WRITE0, digits);
    semihost_exit(139);
}
