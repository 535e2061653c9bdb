/* Meters one call of a program and prints its checksum. The route's own header
 * gives SET_UP, a statement, and RUN, an expression. */
#include <stdint.h>

void meter_start(void), meter_stop(void), _exit(int);

#include "route.h"

int main(void) {
    SET_UP;
    meter_start();
    uint32_t result = RUN;
    meter_stop();
    char text[] = "result=00000000\n";
    for (int i = 14; result; result >>= 4) text[i--] = "0123456789abcdef"[result & 15];
    register int call __asm__("r0") = 4;
    register char *argument __asm__("r1") = text;
    __asm__ volatile("bkpt 0xab" : "+r"(call) : "r"(argument) : "memory");
    return 0;
}
