/* The vector table and start-up code of every image. The image supplies `main` and `on_fault`. */
#include "semihosting.h"

#define CPACR (*(volatile uint32_t *)0xE000ED88)
#define CFSR (*(volatile uint32_t *)0xE000ED28)
#define BFAR (*(volatile uint32_t *)0xE000ED38)
#define CFSR_STACKING_FAILED (1u << 4 | 1u << 12)
#define CFSR_BFAR_VALID (1u << 15)

extern uint32_t stack_top[], data_image[], data_start[], data_end[], bss_start[], bss_end[];
int main(void);
__attribute__((noreturn)) void on_fault(uint32_t pc, uint32_t lr, uint32_t cfsr, uint32_t address);

void reset(void) {
#ifdef __ARM_FP
    /* Under the soft ABI the FPU stays off, so that any use of it faults. */
    CPACR |= 0xFu << 20;
    __asm__ volatile("dsb\n isb" ::: "memory");
#endif
    const uint32_t *from = data_image;
    for (uint32_t *to = data_start; to < data_end; to++) *to = *from++;
    for (uint32_t *to = bss_start; to < bss_end; to++) *to = 0;
    semihost_exit((uint32_t)main());
}

__attribute__((used)) static void report_fault(const uint32_t *frame) {
    uint32_t status = CFSR, address = status & CFSR_BFAR_VALID ? BFAR : 0;
    if (status & CFSR_STACKING_FAILED) on_fault(0, 0, status, address);
    on_fault(frame[6], frame[5], status, address);
}

/* The stack pointer may be what is wrong, so the report has a stack of its own. */
__attribute__((used)) static uint64_t fault_stack[64];

__attribute__((naked)) static void fault(void) {
    __asm__ volatile("mov r0, sp\n ldr r1, =fault_stack + 64 * 8\n mov sp, r1\n b report_fault\n .ltorg");
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[15])(void);
} vectors = {
    stack_top,
    {reset, fault, fault, fault, fault, fault, fault, fault, fault, fault, fault, fault, fault, fault, fault},
};
