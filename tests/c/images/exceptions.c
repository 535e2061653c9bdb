/* The firmware reads what an image throws, and throws from an import. */
#include "check.h"
#include "images.h"
#include "plugin.h"

static uint64_t ram[512];

int plugin_trusts(const uint8_t *bytes, size_t length, const uint8_t *signature, size_t signature_length) {
    (void)bytes, (void)length, (void)signature, (void)signature_length;
    return 1;
}

planish_trap plugin_import_env_act(plugin_instance *instance, int32_t number, int32_t *result) {
    *result = 1000;
    return number ? plugin_throw_error(instance, number, 0.5) : PLANISH_TRAP_NONE;
}

int main(void) {
    plugin_instance *instance = (plugin_instance *)ram;
    plugin_image image;
    int32_t number;
    double real;
    MAKE_DIRTY(ram);
    CHECK(!plugin_open(&image, throwing, sizeof throwing) && plugin_has_error(&image));
    CHECK(plugin_ram_bytes(&image) <= sizeof ram && !plugin_init(instance, &image));
    CHECK(!plugin_catch_error(instance, &number, &real));
    CHECK(!plugin_call_guard(instance, 0, &number) && number == 1000);
    CHECK(!plugin_call_guard(instance, 7, &number) && number == 7);
    CHECK(plugin_call_guard(instance, -3, &number) == PLANISH_TRAP_EXCEPTION);
    CHECK(plugin_exception(instance)->tag == plugin_tag_error(instance));
    CHECK(plugin_catch_error(instance, &number, &real) && number == -3 && real == 2.5);

    CHECK(!plugin_open(&image, plain, sizeof plain) && !plugin_has_error(&image) && !plugin_init(instance, &image));
    CHECK(plugin_call_guard(instance, 7, &number) == PLANISH_TRAP_MISSING_EXPORT);
    CHECK(!plugin_exception(instance) && !plugin_catch_error(instance, &number, &real));
    return PASS();
}
