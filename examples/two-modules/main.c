/* Smooths two channels, each with its own instance of one module, and has another module sum the results. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "crc.h"
#include "filter.h"

enum { COUNT = 4 };

static filter_instance left, right;
static crc_instance crc;

static void check(planish_trap trap) {
    if (!trap) return;
    printf("trap: %s\n", planish_trap_name(trap));
    exit(1);
}

static planish_trap smooth(filter_instance *filter, int16_t samples[COUNT]) {
    int32_t address;
    planish_trap trap = filter_call_samples(filter, &address);
    if (trap) return trap;
    /* The guest chose the address, so it is checked. */
    uint8_t *block = filter_memory(filter, (uint32_t)address, COUNT * sizeof *samples);
    if (!block) return PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS;

    memcpy(block, samples, COUNT * sizeof *samples);
    trap = filter_call_smooth(filter, COUNT);
    if (!trap) memcpy(samples, block, COUNT * sizeof *samples);
    return trap;
}

static planish_trap checksum(const void *bytes, uint32_t length, int32_t *sum) {
    uint8_t *input = crc_memory(&crc, 0, length);
    if (!input) return PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS;
    memcpy(input, bytes, length);
    return crc_call_sum(&crc, (int32_t)length, sum);
}

static void show(const char *channel, filter_instance *filter, int16_t level) {
    int16_t samples[COUNT] = {level, level, level, level};
    int32_t sum;
    check(smooth(filter, samples));
    check(checksum(samples, sizeof samples, &sum));
    printf("%s: %d %d %d %d, crc %08lx\n", channel, samples[0], samples[1], samples[2], samples[3],
           (unsigned long)(uint32_t)sum);
}

int main(void) {
    check(crc_init(&crc));
    check(filter_init(&left));
    check(filter_init(&right));
    check(filter_call_set_window(&left, 2));
    check(filter_call_set_window(&right, 8));

    show("left", &left, 80);
    show("right", &right, 80);
    /* A trap in one instance touches no other. */
    printf("left, too many samples: %s\n", planish_trap_name(filter_call_smooth(&left, 1000)));
    show("left", &left, 0);
    show("right", &right, 0);
    return 0;
}
