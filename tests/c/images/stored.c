/* Runs a signed image of guest.wat with --fuel. Those in tests/stored are for cortex-m4f, with -Os --sparse 8K too. */
#include "firmware.h"

int main(void) {
    plugin_image image;
    plugin_instance *instance;
    int32_t result;
    CHECK(plugin_open(&image, stored, sizeof stored) == 0 && signature_length == 64);
    instance = dirty_instance(&image);
    plugin_set_fuel(instance, 1000);
    CHECK(plugin_init(instance, &image) == 0 && plugin_fuel(instance) < 900);
    plugin_global_level(instance)->value.i32 = 3;
    CHECK(plugin_call_step(instance, 5, &result) == 0 && result == 15);
    CHECK(plugin_call_greet(instance) == 0 && !strcmp(logged, "hello"));
    CHECK(plugin_write(instance, 9, "x", 1) == 0 && plugin_call_load(instance, 9, &result) == 0 && result == 'x');
    CHECK(plugin_call_spin(instance, 0) == PLANISH_TRAP_OUT_OF_FUEL);
    return PASS();
}
