/* What the tests of images share: a firmware's side of plugin.wat. The test writes images.h, with an array for each image. */
#include "check.h"
#include "images.h"
#include "plugin.h"

#ifndef TRUSTS
#define TRUSTS(bytes, length) 1
#endif

static int is_trusting = 1, questions;
static size_t signed_length, signature_length;
static char logged[16];
static planish_trap log_result;
static void (*while_logging)(plugin_instance *);

int plugin_trusts(const uint8_t *bytes, size_t length, const uint8_t *signature, size_t signature_bytes) {
    CHECK(signature == bytes + length);
    questions++, signed_length = length, signature_length = signature_bytes;
    return is_trusting > 0 ? TRUSTS(bytes, length) : is_trusting;
}

planish_trap plugin_import_env_unused(plugin_instance *instance, double x) {
    (void)instance, (void)x;
    return PLANISH_TRAP_HOST;
}

planish_trap plugin_import_env_log(plugin_instance *instance, int32_t address, int32_t length) {
    CHECK(length < (int32_t)sizeof logged);
    if (while_logging) while_logging(instance);
    return log_result ? log_result : plugin_read(instance, (uint32_t)address, logged, (uint32_t)length);
}

planish_trap plugin_import_env_mix(plugin_instance *instance, float a, int64_t b, double c, int32_t d, planish_v128 e,
                                   int32_t f, int64_t *whole, float *real) {
    *whole = b + d + e.bytes[0] + e.bytes[15] + f + *(int *)plugin_context(instance);
    *real = a + (float)c;
    return PLANISH_TRAP_NONE;
}

planish_trap plugin_import_env_again(plugin_instance *instance, int32_t depth, int32_t *result) {
    return plugin_call_recurse(instance, depth, result);
}

static inline plugin_instance *dirty_instance(const plugin_image *image) {
    void *storage = malloc(plugin_ram_bytes(image));
    CHECK(storage);
    return (plugin_instance *)memset(storage, 0xA5, plugin_ram_bytes(image));
}
