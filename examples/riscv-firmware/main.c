/* Calls a module, serves its import, and carries on after it traps. */
#include "app.h"
#include "start.h"

/* It is odd. The core may fault on a misaligned access, but the guest's code makes none. */
#define SAMPLES_ADDRESS 257

static app_instance app;

static void put_text(const char *text) {
    while (*text) put_char(*text++);
}

static void put_number(uint32_t number) {
    if (number >= 10) put_number(number / 10);
    put_char((char)('0' + number % 10));
}

planish_trap app_import_env_log(app_instance *instance, int32_t address, int32_t length) {
    /* The guest chose these numbers, so they are checked. */
    const uint8_t *text = app_memory(instance, (uint32_t)address, (uint32_t)length);
    if (!text) return PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS;
    put_text("guest: ");
    for (int32_t at = 0; at < length; at++) put_char((char)text[at]);
    put_char('\n');
    return PLANISH_TRAP_NONE;
}

static void show_mean(int32_t count) {
    int32_t mean;
    planish_trap trap = app_call_mean(&app, SAMPLES_ADDRESS, count, &mean);
    put_text("mean of ");
    put_number((uint32_t)count);
    put_text(trap ? ": trap: " : ": ");
    if (trap)
        put_text(planish_trap_name(trap));
    else
        put_number((uint32_t)mean);
    put_char('\n');
}

int main(void) {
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
