/* A firmware with one required hook and one optional one. */
#include "check.h"
#include "images.h"
#include "plugin.h"

static char written[8];

int plugin_trusts(const uint8_t *bytes, size_t length, const uint8_t *signature, size_t signature_length) {
    return bytes && length && signature && !signature_length;
}

int32_t plugin_wasi_write(plugin_instance *instance, int32_t fd, const uint8_t *bytes, uint32_t length) {
    CHECK(instance && fd == 1 && strlen(written) + length < sizeof written);
    strncat(written, (const char *)bytes, length);
    return (int32_t)length;
}

int32_t plugin_wasi_argument(plugin_instance *instance, uint32_t index, uint8_t *bytes, uint32_t length, uint32_t offset) {
    (void)instance;
    return planish_copy_string(index < 2 ? "word" : NULL, bytes, length, offset);
}

static void run(const void *bytes, size_t length) {
    plugin_image image;
    plugin_instance *instance;
    CHECK(plugin_open(&image, bytes, length) == 0);
    instance = malloc(plugin_ram_bytes(&image));
    written[0] = 0;
    CHECK(plugin_init(instance, &image) == 0 && plugin_exit_status(instance) == 0);
    CHECK(plugin_call__start(instance) == PLANISH_TRAP_EXIT && plugin_exit_status(instance) == 9 && !strcmp(written, "hello"));
}

int main(void) {
    plugin_image image;
    run(flat, sizeof flat);
    run(sparse, sizeof sparse);
    CHECK(plugin_open(&image, chancy, sizeof chancy) == PLANISH_TRAP_MISSING_IMPORT);
    CHECK(!strcmp(plugin_unmatched(&image), "wasi_random"));
    CHECK(plugin_open(&image, bare, sizeof bare) == PLANISH_TRAP_MISSING_IMPORT);
    CHECK(!strcmp(plugin_unmatched(&image), "wasi_snapshot_preview1.fd_write"));
    return PASS();
}
