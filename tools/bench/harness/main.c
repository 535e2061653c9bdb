/* Meters one call of a program, and prints its checksum and the bytes of stack that it took. The route's own header
 * gives SEED, SET_UP, a statement, and RUN, an expression of `seed`. */
#include <stdint.h>

void meter_start(void), meter_stop(void), _exit(int);

#include "route.h"
#include "semihost.h"

#define PAINTED_WORDS (32 * 1024)
#define PAINT 0xA5C3E1F7u

/* Volatile, so that the code is the same for every seed. */
static volatile uint32_t seed = SEED;

/* The line ends in eight zeros and a newline. */
static void print(char *line, int length, uint32_t number) {
    for (int i = length - 2; number; number >>= 4) line[i--] = "0123456789abcdef"[number & 15];
    semihost(4, line);
}

int main(void) {
    static char result_line[] = "result=00000000\n", stack_line[] = "stack=00000000\n";
    volatile uint32_t *top;
#ifdef __riscv
    __asm__ volatile("mv %0, sp" : "=r"(top));
#else
    __asm__ volatile("mov %0, sp" : "=r"(top));
#endif
    for (int i = 1; i <= PAINTED_WORDS; i++) top[-i] = PAINT;
    SET_UP;
    meter_start();
    uint32_t result = RUN;
    meter_stop();
    int used = PAINTED_WORDS;
    while (used && top[-used] == PAINT) used--;
    if (used == PAINTED_WORDS) return 42;
    print(result_line, sizeof result_line - 1, result);
    print(stack_line, sizeof stack_line - 1, 4 * used);
    return 0;
}
