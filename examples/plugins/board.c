/* QEMU's mps2-an386, a Cortex-M4F. It has no flash, so RAM that outlasts a reset stands in. */
#include "board.h"

#include <string.h>

#include "FreeRTOS.h"
#include "task.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define NVIC_ISER0 REGISTER(0xE000E100)
#define NVIC_IPR ((volatile uint8_t *)0xE000E400)
#define AIRCR REGISTER(0xE000ED0C)
#define CPACR REGISTER(0xE000ED88)

static volatile struct {
    uint32_t data, state, control, interrupts, divider;
} *const uarts[] = {[CONSOLE] = (void *)0x40004000, [LINK] = (void *)0x40005000};
enum { TX = 1, RX = 2, RX_INTERRUPT_ON = 8, LINK_IRQ = 2 };

static void synchronize(void) { __asm__ volatile("dsb\n isb" ::: "memory"); }

void uart_put(uart to, char byte) {
    while (uarts[to]->state & TX) {}
    uarts[to]->data = (uint8_t)byte;
}

static void link_interrupt(void) {
    uarts[LINK]->interrupts = RX;
    if (uarts[LINK]->state & RX) link_received((char)uarts[LINK]->data);
}

/* A part with caches or a flash accelerator must also invalidate those, here and below: see docs/plugins.md. */
void flash_erase(const void *start, size_t length) {
    memset((void *)start, 0xFF, length);
    synchronize();
}

void flash_program(const void *start, const void *bytes, size_t length) {
    for (size_t i = 0; i < length; i++) ((uint8_t *)start)[i] &= ((const uint8_t *)bytes)[i];
    synchronize();
}

void board_start(void) {
    uarts[CONSOLE]->divider = uarts[LINK]->divider = CLOCK_HZ / 115200;
    uarts[CONSOLE]->control = TX;
    uarts[LINK]->control = TX | RX | RX_INTERRUPT_ON;
    NVIC_IPR[LINK_IRQ] = configMAX_SYSCALL_INTERRUPT_PRIORITY;
    NVIC_ISER0 = 1 << LINK_IRQ;
}

void board_reset(void) {
    synchronize();
    AIRCR = 0x05FA0004; /* the key, and SYSRESETREQ */
    for (;;) synchronize();
}

void board_halt(const char *reason) {
    __asm__ volatile("cpsid i");
    for (const char *text = "halted: "; *text; text++) uart_put(CONSOLE, *text);
    while (*reason) uart_put(CONSOLE, *reason++);
    uart_put(CONSOLE, '\n');
    for (;;) __asm__ volatile("wfi");
}

void vApplicationIdleHook(void) { __asm__ volatile("wfi"); }

void vApplicationStackOverflowHook(TaskHandle_t task, char *name) {
    (void)task, (void)name;
    board_halt("stack overflow");
}

extern uint8_t stack_top[], data_image[], data_start[], data_end[], bss_start[], bss_end[];
void vPortSVCHandler(void), xPortPendSVHandler(void), xPortSysTickHandler(void);
int main(void);

void reset(void) {
    CPACR |= 0xFu << 20; /* turn the FPU on */
    synchronize();
    memcpy(data_start, data_image, (size_t)(data_end - data_start));
    memset(bss_start, 0, (size_t)(bss_end - bss_start));
    main();
    board_halt("no memory to start");
}

static void fault(void) { board_halt("fault"); }

/* The handler of exception n is at n - 1. */
__attribute__((section(".vectors"), used)) static const struct {
    void *stack;
    void (*handlers[16 + LINK_IRQ])(void);
} vectors = {stack_top, {reset, fault, fault, [10] = vPortSVCHandler, [13] = xPortPendSVHandler, xPortSysTickHandler,
                         [15 + LINK_IRQ] = link_interrupt}};
