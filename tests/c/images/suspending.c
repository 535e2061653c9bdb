/* guest.wat under --suspend. `lying` is an image whose "greet" is suspended, and then says that it is over.
 * `clearing` has its word of suspension among the loader's own. */
#include "firmware.h"

/* Forged code could set the word that says it is suspended, which the header's word 20 locates, and then call an import. */
static void resume_from_import(plugin_instance *instance) {
    uint32_t *length = (uint32_t *)(void *)instance + plugin_image_of(instance)->header[20] / 4;
    *length = 8;
    CHECK(plugin_resume(instance) == PLANISH_TRAP_NOT_SUSPENDED);
    *length = 0;
    while_logging = NULL;
}

static void suspends(const plugin_image *image) {
    plugin_instance *instance = dirty_instance(image);
    planish_trap trap;
    int32_t result, turns = 0;

    /* Initialization goes on in turns, unless it is cancelled. */
    plugin_set_fuel(instance, 10);
    CHECK(plugin_init(instance, image) == PLANISH_TRAP_OUT_OF_FUEL && plugin_is_suspended(instance));
    CHECK(plugin_call_step(instance, 1, &result) == PLANISH_TRAP_BUSY);
    plugin_cancel(instance);
    CHECK(!plugin_is_suspended(instance) && plugin_call_step(instance, 1, &result) == PLANISH_TRAP_NOT_INITIALIZED);
    CHECK(plugin_resume(instance) == PLANISH_TRAP_NOT_INITIALIZED);
    plugin_set_fuel(instance, 10);
    for (trap = plugin_init(instance, image); trap == PLANISH_TRAP_OUT_OF_FUEL; trap = plugin_resume(instance))
        plugin_set_fuel(instance, 10), turns++;
    CHECK(trap == 0 && turns == 10 && plugin_resume(instance) == PLANISH_TRAP_NOT_SUSPENDED);
    plugin_cancel(instance);

    /* The results go where the call was first told to put them. */
    plugin_set_fuel(instance, 0);
    result = 0;
    CHECK(plugin_call_step(instance, 7, &result) == PLANISH_TRAP_OUT_OF_FUEL && result == 0);
    plugin_set_fuel(instance, 1000);
    CHECK(plugin_resume(instance) == 0 && result == 7);

    memset(logged, 0, sizeof logged);
    log_result = PLANISH_SUSPENDED;
    CHECK(plugin_call_greet(instance) == PLANISH_SUSPENDED && plugin_resume(instance) == PLANISH_SUSPENDED);
    CHECK(plugin_call_spin(instance, 1) == PLANISH_TRAP_BUSY && plugin_is_suspended(instance));
    CHECK(plugin_write(instance, 32768, "j", 1) == 0);
    log_result = 0;
    CHECK(plugin_resume(instance) == 0 && !strcmp(logged, "jello") && !plugin_is_suspended(instance));
    while_logging = resume_from_import;
    CHECK(plugin_call_greet(instance) == 0 && !while_logging);
    CHECK(plugin_call_later(instance) == PLANISH_TRAP_MISSING_EXPORT);

    /* A call that is cancelled leaves the instance usable. A nested one cannot be suspended, but the outermost can. */
    plugin_set_fuel(instance, 5);
    CHECK(plugin_call_spin(instance, 0) == PLANISH_TRAP_OUT_OF_FUEL);
    plugin_cancel(instance);
    plugin_set_fuel(instance, 5);
    CHECK(plugin_call_recurse(instance, 10, &result) == PLANISH_TRAP_OUT_OF_FUEL && !plugin_is_suspended(instance));
    plugin_set_fuel(instance, 1000);
    CHECK(plugin_call_recurse(instance, 10, &result) == 0 && result == 10);
    CHECK(plugin_call_spin(instance, 0) == PLANISH_TRAP_OUT_OF_FUEL && plugin_is_suspended(instance));
    plugin_deinit(instance);
    CHECK(plugin_resume(instance) == PLANISH_TRAP_NOT_INITIALIZED);
    free(instance);
}

int main(void) {
    plugin_image image;
    plugin_instance *instance;
    CHECK(plugin_open(&image, unbroken, sizeof unbroken) == PLANISH_TRAP_WRONG_SUSPEND);
    CHECK(plugin_open(&image, clearing, sizeof clearing) == PLANISH_TRAP_DAMAGED);
    CHECK(plugin_open(&image, flat, sizeof flat) == 0);
    suspends(&image);
    CHECK(plugin_open(&image, sparse, sizeof sparse) == 0 && plugin_ram_bytes(&image) <= 8192);
    suspends(&image);

    CHECK(plugin_open(&image, lying, sizeof lying) == 0);
    instance = dirty_instance(&image);
    CHECK(plugin_init(instance, &image) == 0);
    log_result = PLANISH_SUSPENDED;
    CHECK(plugin_call_greet(instance) == PLANISH_TRAP_BUSY);
    CHECK(!plugin_is_suspended(instance) && plugin_resume(instance) == PLANISH_TRAP_NOT_SUSPENDED);
    return PASS();
}
