/* Calls a module, serves its import, and carries on after it traps. */
#include <stdio.h>
#include <string.h>

#include "app.h"

#define SAMPLES_ADDRESS 256

/* The start-up code does not clear this section, and need not: app_init takes storage as it finds it. */
__attribute__((section(".noinit"))) static app_instance app;

planish_trap app_import_env_log(app_instance *instance, int32_t address, int32_t length) {
    /* The guest chose these numbers, so they are checked. */
    const uint8_t *text = app_memory(instance, (uint32_t)address, (uint32_t)length);
    if (!text) return PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS;
    printf("guest: %.*s\n", (int)length, (const char *)text);
    return PLANISH_TRAP_NONE;
}

static void show_mean(int32_t count) {
    int32_t mean;
    planish_trap trap = app_call_mean(&app, SAMPLES_ADDRESS, count, &mean);
    if (trap)
        printf("mean of %d: trap: %s\n", (int)count, planish_trap_name(trap));
    else
        printf("mean of %d: %d\n", (int)count, (int)mean);
}

int main(void) {
    /* An emulator's RAM starts as zeros, and a real board's does not. */
    memset(&app, 0xA5, sizeof app);
    if (app_init(&app) || app_call_greet(&app)) return 1;

    const int16_t samples[] = {100, -20, 310, 10};
    uint8_t *buffer = app_memory(&app, SAMPLES_ADDRESS, sizeof samples);
    if (!buffer) return 1;
    memcpy(buffer, samples, sizeof samples);

    show_mean(4);
    show_mean(0);
    show_mean(100000);
    show_mean(8); /* the instance still works, and the rest of its memory is zeros */
    app_deinit(&app);
    return 0;
}
