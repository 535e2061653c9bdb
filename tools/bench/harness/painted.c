/* Runs a program of planish's on a painted stack. The status is 0 only if it keeps within what its header states. */
#include <stdint.h>

void _exit(int);

#include "planish.h"

#ifndef APP_STACK_BYTES_NO_REENTRY
#define APP_STACK_BYTES_NO_REENTRY APP_STACK_BYTES
#endif

#define PAINTED_WORDS (APP_STACK_BYTES + 4096)
#define PAINT 0xA5C3E1F7u

int main(void) {
    volatile uint32_t *top;
    __asm__ volatile("mov %0, sp" : "=r"(top));
    for (int i = 1; i <= (int)PAINTED_WORDS; i++) top[-i] = PAINT;
    SET_UP;
    (void)(RUN);
    int used = PAINTED_WORDS;
    while (used && top[-used] == PAINT) used--;
    /* Every program takes some, so none would mean that the paint was in the wrong place. */
    return used == 0 ? 42 : 4u * used > APP_STACK_BYTES_NO_REENTRY ? 43 : 0;
}
