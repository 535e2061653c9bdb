/* One firmware runs guest.wat as images with every kind of memory. */
#include "firmware.h"

static int bias = 1000;

static void calls(const plugin_image *image) {
    plugin_instance *one = dirty_instance(image), *other = dirty_instance(image);
    const planish_v128 vector = {{3, [15] = 40}};
    int32_t result;
    int64_t whole;
    float real;
    CHECK(plugin_context(one) == NULL);
    plugin_set_context(one, &bias);
    CHECK(plugin_init(one, image) == 0 && plugin_init(other, image) == 0 && plugin_image_of(one) == image);
    CHECK(plugin_call_step(one, 5, &result) == 0 && result == 5);
    plugin_global_level(one)->value.i32 = 10;
    CHECK(plugin_call_step(one, 2, &result) == 0 && result == 25);
    CHECK(plugin_call_step(other, 2, &result) == 0 && result == 2);
    CHECK(plugin_call_mix(one, 1.5f, 1ll << 40, 2.25, 200, vector, 10000, &whole, &real) == 0);
    CHECK(whole == (1ll << 40) + 11243 && real == 3.75f);
    CHECK(plugin_call_recurse(one, 10, &result) == 0 && result == 10);
    CHECK(plugin_call_recurse(one, -1, &result) == PLANISH_TRAP_STACK_EXHAUSTED);
    CHECK(plugin_call_load(one, 65536, &result) == PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS);

    memset(logged, 0, sizeof logged);
    CHECK(plugin_has_greet(image) && plugin_call_greet(one) == 0 && !strcmp(logged, "hello"));
    log_result = PLANISH_TRAP_HOST + 1;
    CHECK(plugin_call_greet(one) == PLANISH_TRAP_HOST + 1);
    log_result = 0;
    CHECK(!plugin_has_later(image) && plugin_call_later(one) == PLANISH_TRAP_MISSING_EXPORT);
    CHECK(!plugin_has_rare(image) && plugin_global_rare(one) == NULL);

    plugin_deinit(one);
    CHECK(plugin_call_step(one, 1, &result) == PLANISH_TRAP_NOT_INITIALIZED && plugin_memory(one, 32768, 1) == NULL);
    CHECK(plugin_init(one, image) == 0 && plugin_call_step(one, 1, &result) == 0 && result == 1);
    CHECK(plugin_context(one) == &bias);
    free(one), free(other);
}

/* The addresses from `start` up to `end` are in bounds. */
static void memory(const plugin_image *image, uint32_t start, uint32_t end, int grows) {
    plugin_instance *instance = dirty_instance(image);
    uint8_t bytes[200], copy[200], *at;
    int32_t result;
    CHECK(plugin_init(instance, image) == 0);
    CHECK(plugin_read(instance, 32768, copy, 14) == 0 && !strcmp((char *)copy, "hello, plugin"));
    for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = (uint8_t)(i + 1);
    CHECK(plugin_write(instance, end - 200, bytes, 200) == 0 && plugin_read(instance, end - 200, copy, 200) == 0);
    CHECK(!memcmp(bytes, copy, 200) && plugin_call_load(instance, (int32_t)end - 1, &result) == 0 && result == 200);
    CHECK(plugin_write(instance, end - 199, copy, 200) == PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS);
    CHECK(plugin_read(instance, end - 199, copy, 200) == PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS && !memcmp(bytes, copy, 200));
    CHECK(plugin_read(instance, end, copy, 0) == 0 && plugin_write(instance, 0, copy, 0) == 0);
    CHECK(plugin_memory(instance, start, 1) && !plugin_memory(instance, start - 1, 1) && !plugin_memory(instance, end, 1));
    CHECK(!plugin_memory(instance, start + 2, UINT32_MAX) && !plugin_memory(instance, end + 1, 0));

    CHECK((at = plugin_memory(instance, end - 200, 200)) && !memcmp(at, bytes, 200));
    CHECK(plugin_write(instance, end - 199, at, 100) == 0 && !memcmp(at + 1, bytes, 100));
    CHECK(plugin_write(instance, end - 200, at + 1, 100) == 0 && !memcmp(at, bytes, 100));

    CHECK(plugin_call_grow(instance, 1, &result) == 0 && result == (grows ? 1 : -1));
    CHECK(plugin_write(instance, end + 65535, bytes, 1) == (grows ? 0 : PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS));
    free(instance);
}

static void fuel(const plugin_image *image) {
    plugin_instance *instance = dirty_instance(image);
    CHECK(plugin_takes_fuel(image));
    plugin_set_fuel(instance, 50);
    CHECK(plugin_init(instance, image) == PLANISH_TRAP_OUT_OF_FUEL);
    CHECK(plugin_call_spin(instance, 1) == PLANISH_TRAP_NOT_INITIALIZED && plugin_global_level(instance) == NULL);
    CHECK(plugin_init(instance, image) == 0 && plugin_fuel(instance) > 1ull << 63);
    plugin_set_fuel(instance, 5000);
    CHECK(plugin_call_spin(instance, 3000) == 0 && plugin_fuel(instance) == 1999);
    CHECK(plugin_call_spin(instance, 0) == PLANISH_TRAP_OUT_OF_FUEL && plugin_fuel(instance) == 0);
    plugin_add_fuel(instance, 20);
    CHECK(plugin_call_spin(instance, 10) == 0 && plugin_fuel(instance) == 9);
    plugin_stop(instance);
    CHECK(plugin_call_spin(instance, 1) == PLANISH_TRAP_STOPPED);
    free(instance);
}

/* Nothing that the RAM held before is left where the code could read it, which is all but the first six words. */
static void clearing(const plugin_image *image, int sets_fuel) {
    plugin_instance *instance = dirty_instance(image);
    if (sets_fuel) plugin_set_fuel(instance, 1000);
    CHECK(plugin_init(instance, image) == 0);
    for (size_t i = 6; i < plugin_ram_bytes(image) / 4; i++) CHECK(((uint32_t *)(void *)instance)[i] != 0xA5A5A5A5);
    free(instance);
}

int main(void) {
    static uint32_t slot[2][2048];
    plugin_image image;
    plugin_instance *instance;
    int32_t result;

    MAKE_DIRTY(image);
    CHECK(plugin_open(&image, flat, sizeof flat) == 0 && !plugin_takes_fuel(&image) && !*plugin_unmatched(&image));
    CHECK(questions == 1 && signed_length == sizeof flat - 4 && signature_length == 0);
    CHECK(plugin_stack_bytes(&image) >= plugin_stack_bytes_no_reentry(&image) && plugin_stack_bytes_no_reentry(&image) > 0);
    calls(&image), memory(&image, 0, 65536, 0), clearing(&image, 0);
    CHECK(plugin_open(&image, growing, sizeof growing) == 0);
    calls(&image), memory(&image, 0, 65536, 1), fuel(&image), clearing(&image, 0), clearing(&image, 1);
    CHECK(plugin_open(&image, cut, sizeof cut) == 0 && plugin_ram_bytes(&image) < 10000);
    calls(&image), memory(&image, 32768 - 1024, 32768 - 1024 + 8192, 0);
    CHECK(plugin_open(&image, sparse, sizeof sparse) == 0 && plugin_ram_bytes(&image) <= 8192);
    calls(&image), memory(&image, 0, 65536, 1), fuel(&image);
    instance = dirty_instance(&image);
    CHECK(plugin_init(instance, &image) == 0 && plugin_write(instance, 0, slot, sizeof slot) == PLANISH_TRAP_OUT_OF_MEMORY);

    /* From RAM, at each alignment that is allowed, in a slot whose rest is erased. */
    for (int i = 0; i < 2; i++) {
        CHECK(sizeof lean < sizeof slot[i] - 4);
        memcpy((uint32_t *)memset(slot[i], 0xFF, sizeof slot[i]) + i, lean, sizeof lean);
        CHECK(plugin_open(&image, slot[i] + i, sizeof slot[i] - 4) == 0);
        calls(&image);
    }
    /* The instance that is left over does not run the new image's code. */
    CHECK(plugin_call_step(instance, 1, &result) == PLANISH_TRAP_NOT_INITIALIZED && !plugin_memory(instance, 0, 1));
    plugin_deinit(instance);

    /* Nor does it trust a checksum, which a sender can choose: the same bytes count as another image. */
    instance = dirty_instance(&image);
    CHECK(plugin_init(instance, &image) == 0 && plugin_open(&image, slot[1] + 1, sizeof slot[1] - 4) == 0);
    CHECK(plugin_call_step(instance, 1, &result) == PLANISH_TRAP_NOT_INITIALIZED);

    CHECK(plugin_init(NULL, &image) == PLANISH_TRAP_OUT_OF_MEMORY);
    plugin_deinit(NULL);
    CHECK(plugin_init((plugin_instance *)(void *)((uint8_t *)instance + 4), &image) == PLANISH_TRAP_MISALIGNED);
    for (is_trusting = -1; is_trusting < 1; is_trusting++) {
        CHECK(plugin_open(&image, flat, sizeof flat) == PLANISH_TRAP_UNTRUSTED);
        CHECK(plugin_ram_bytes(&image) == 0 && !plugin_has_greet(&image) && plugin_init(instance, &image) == PLANISH_TRAP_NOT_OPEN);
    }
    CHECK(!strcmp(planish_trap_name(PLANISH_TRAP_UNTRUSTED), "untrusted image"));
    return PASS();
}
