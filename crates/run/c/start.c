/* The vector table and start-up code of every image. The image supplies `main` and `on_fault`. */
#include "semihosting.h"

#define VTOR (*(const void *volatile *)0xE000ED08)
#define CFSR (*(volatile uint32_t *)0xE000ED28)
#define BFAR (*(volatile uint32_t *)0xE000ED38)
#define CPACR (*(volatile uint32_t *)0xE000ED88)
#define FPCCR (*(volatile uint32_t *)0xE000EF34)
#define CFSR_BFAR_VALID (1u << 15)
#define FPCCR_LAZY (1u << 30)

extern uint32_t stack_top[], data_image[], data_start[], data_end[], bss_start[], bss_end[];
int main(void);
void reset(void);
__attribute__((noreturn)) void on_fault(uint32_t pc, uint32_t lr, uint32_t cfsr, uint32_t address);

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

__attribute__((used)) static void report_fault(uint32_t pc, uint32_t lr, uint32_t status) {
    uint32_t address = status & CFSR_BFAR_VALID ? BFAR : 0;
    if (status) CFSR = status; /* this clears it */
    on_fault(pc, lr, status, address);
}

/* With no debugger, a semihosting call faults, and is skipped. In a handler it would lock the core up instead, so any
 * other fault returns into report_fault, and on an empty stack, as the stack pointer may be what is wrong. */
#if __ARM_ARCH_ISA_THUMB == 1
/* gcc calls these two for structures on Thumb-1, and no image has a C library. */
void *memcpy(void *to, const void *from, __SIZE_TYPE__ bytes) {
    while (bytes--) ((uint8_t *)to)[bytes] = ((const uint8_t *)from)[bytes];
    return to;
}

void *memset(void *to, int byte, __SIZE_TYPE__ bytes) {
    while (bytes--) ((uint8_t *)to)[bytes] = (uint8_t)byte;
    return to;
}

/* These cores do not say what the fault was. A frame that lies below the stack, or code that does not lie in the image,
 * is not read, since that could fault again. */
__attribute__((naked)) static void fault(void) {
    __asm__ volatile(".syntax unified\n"
                     "   movs r0, #0\n"
                     "   movs r1, #0\n"
                     "   ldr r3, =stack_bottom\n"
                     "   cmp sp, r3\n"
                     "   blo 1f\n"
                     "   ldr r1, [sp, #20]\n" /* the frame's lr and pc */
                     "   ldr r0, [sp, #24]\n"
                     "   ldr r3, =code_start\n"
                     "   cmp r0, r3\n"
                     "   blo 1f\n"
                     "   ldr r3, =data_image\n"
                     "   cmp r0, r3\n"
                     "   bhs 1f\n"
                     "   ldrh r2, [r0]\n"
                     "   ldr r3, =0xBEAB\n" /* bkpt 0xab */
                     "   cmp r2, r3\n"
                     "   bne 1f\n"
                     "   adds r0, #2\n"
                     "   str r0, [sp, #24]\n"
                     "   bx lr\n"
                     "1: movs r2, #0\n"
                     "   ldr r3, =stack_top - 32\n"
                     "   mov sp, r3\n"
                     "   stm r3!, {r0-r2}\n"
                     "   ldr r0, =report_fault\n"
                     "   movs r1, #1\n"
                     "   bics r0, r1\n"
                     "   lsls r1, #24\n" /* an xPSR with only the Thumb bit */
                     "   str r0, [sp, #24]\n"
                     "   str r1, [sp, #28]\n"
                     "   bx lr\n"
                     "   .ltorg");
}
#else
__attribute__((naked)) static void fault(void) {
    __asm__ volatile("   movs r0, #0\n"
                     "   movs r1, #0\n"
                     "   ldr r2, =0xE000ED28\n"
                     "   ldr r2, [r2]\n"      /* CFSR */
                     "   movw r3, #0x1010\n"  /* the core could not push its frame */
                     "   tst r2, r3\n"
                     "   bne 1f\n"
                     "   ldrd r1, r0, [sp, #20]\n" /* the frame's lr and pc */
                     "   cbnz r2, 1f\n"
                     "   ldrh ip, [r0]\n"
                     "   movw r3, #0xBEAB\n" /* bkpt 0xab */
                     "   cmp ip, r3\n"
                     "   bne 1f\n"
                     "   adds r0, #2\n"
                     "   str r0, [sp, #24]\n"
                     "   bx lr\n"
                     "1: ldr r3, =stack_top - 32\n"
                     "   mov sp, r3\n"
                     "   stm r3, {r0-r2}\n"
                     "   ldr r0, =report_fault\n"
                     "   bic r0, #1\n"
                     "   mov r1, #1 << 24\n" /* an xPSR with only the Thumb bit */
                     "   strd r0, r1, [sp, #24]\n"
                     "   orr lr, #0x10\n" /* the new frame has none of the FPU's registers */
                     "   bx lr\n"
                     "   .ltorg");
}
#endif

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*handlers[15])(void);
} vectors = {
    stack_top,
    {reset, fault, fault, fault, fault, fault, fault, fault, fault, fault, fault, fault, fault, fault, fault},
};

void reset(void) {
    VTOR = &vectors; /* a boot loader may have left its own */
#ifdef __ARM_FP
    /* Under the soft ABI the FPU stays off, so that any use of it faults. */
    CPACR |= 0xFu << 20;
    /* A lazy save would come after the frame that it is for has been given up. */
    FPCCR &= ~FPCCR_LAZY;
#endif
    __asm__ volatile("dsb\n isb" ::: "memory");
    const uint32_t *from = data_image;
    for (uint32_t *to = data_start; to < data_end; to++) *to = *from++;
    for (uint32_t *to = bss_start; to < bss_end; to++) *to = 0;
    semihost_exit((uint32_t)main());
}
