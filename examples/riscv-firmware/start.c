/* Start-up for QEMU's virt board, in machine mode. */
#include "start.h"

#include <stdint.h>

#define UART_DATA (*(volatile uint8_t *)0x10000000)
#define TEST_FINISHER (*(volatile uint32_t *)0x100000)

extern uint8_t data_image[], data_start[], data_end[], bss_start[], bss_end[];
int main(void);

void put_char(char character) { UART_DATA = (uint8_t)character; }

void exit(int status) {
    for (;;) TEST_FINISHER = status ? (uint32_t)status << 16 | 0x3333 : 0x5555;
}

void *memcpy(void *to, const void *from, size_t bytes) {
    for (size_t at = 0; at < bytes; at++) ((uint8_t *)to)[at] = ((const uint8_t *)from)[at];
    return to;
}

void *memset(void *to, int byte, size_t bytes) {
    for (size_t at = 0; at < bytes; at++) ((uint8_t *)to)[at] = (uint8_t)byte;
    return to;
}

__attribute__((aligned(4))) static void fault(void) { exit(139); }

__attribute__((used)) static void start(void) {
    __asm__ volatile("csrw mtvec, %0" ::"r"(fault));
#ifdef __riscv_flen
    __asm__ volatile("csrs mstatus, %0" ::"r"(1 << 13)); /* turn the FPU on */
#endif
    memcpy(data_start, data_image, (size_t)(data_end - data_start));
    memset(bss_start, 0, (size_t)(bss_end - bss_start));
    exit(main());
}

__attribute__((naked, section(".reset"))) void reset(void) { __asm__("la sp, stack_top\n tail start"); }
