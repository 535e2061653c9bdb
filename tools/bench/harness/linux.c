/* Meters one call of a program on Linux and prints its checksum. The route's own
 * header gives SEED, SET_UP, a statement, and RUN, an expression of `seed`. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "route.h"

__attribute__((noipa)) void meter_start(void) {}
__attribute__((noipa)) void meter_stop(void) {}

int main(void) {
    uint32_t seed = SEED;
    SET_UP;
    meter_start();
    uint32_t result = RUN;
    meter_stop();
    printf("result=%08" PRIx32 "\n", result);
    return 0;
}
