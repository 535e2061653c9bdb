/* A firmware that trusts no sender, and runs whatever passes its own check. */
#include "planish_check.h"

static int is_isolated(const uint8_t *bytes, size_t length);
#define TRUSTS(bytes, length) is_isolated(bytes, length)
#include "firmware.h"
/* SCRATCH_BYTES, the scratch that `flat` needs, and the changes to it with the host's verdicts. */
#include "expected.h"

static uint8_t scratch[SCRATCH_BYTES];
static planish_verdict verdict;

static int is_isolated(const uint8_t *bytes, size_t length) {
    verdict = planish_check(bytes, length, scratch, sizeof scratch);
    return verdict.code == PLANISH_CHECK_PASSED;
}

static void runs(const void *bytes, size_t length) {
    plugin_image image;
    plugin_instance *instance;
    int32_t result;
    CHECK(plugin_open(&image, bytes, length) == 0);
    instance = dirty_instance(&image);
    plugin_set_fuel(instance, 100000);
    CHECK(plugin_init(instance, &image) == 0);
    plugin_global_level(instance)->value.i32 = 3;
    CHECK(plugin_call_step(instance, 5, &result) == 0 && result == 15);
    free(instance);
}

static void refuses(const void *bytes, size_t length, uint32_t code, uint32_t offset) {
    plugin_image image;
    CHECK(plugin_open(&image, bytes, length) == PLANISH_TRAP_UNTRUSTED);
    CHECK(verdict.code == code && verdict.offset == offset);
}

/* What `planish check` prints is enough at any alignment, and nothing round it is touched. */
static void needs_just_its_scratch(void) {
    for (size_t start = 0; start < 4; start++) {
        MAKE_DIRTY(scratch);
        CHECK(planish_check(flat, sizeof flat, scratch + start, FLAT_SCRATCH_BYTES).code == PLANISH_CHECK_PASSED);
        for (size_t at = 0; at < sizeof scratch; at++) CHECK(at - start < FLAT_SCRATCH_BYTES || scratch[at] == 0xA5);
    }
    CHECK(planish_check(flat, sizeof flat, scratch, FLAT_SCRATCH_BYTES - 1).code == PLANISH_CHECK_TOO_LITTLE_SCRATCH);
    CHECK(planish_check(flat, sizeof flat, NULL, 0).code == PLANISH_CHECK_TOO_LITTLE_SCRATCH);
    CHECK(planish_check(NULL, 0, scratch, sizeof scratch).code == PLANISH_CHECK_REFUSED);
}

static void agrees_with_the_host(void) {
    static uint8_t changed[sizeof flat];
    for (size_t index = 0; index < sizeof changes / sizeof *changes; index++) {
        memcpy(changed, flat, sizeof flat);
        changed[changes[index].at] = changes[index].byte;
        is_isolated(changed, sizeof changed);
        CHECK(verdict.code == changes[index].verdict.code && verdict.offset == changes[index].verdict.offset);
    }
}

int main(void) {
    runs(flat, sizeof flat);
    runs(growing, sizeof growing);
    runs(sparse, sizeof sparse);
    runs(stored, sizeof stored);
    CHECK(is_isolated((const uint8_t *)suspending, sizeof suspending));
    refuses(lean, sizeof lean, PLANISH_CHECK_NO_CERTIFICATE, 0);
    refuses(cut, sizeof cut, PLANISH_CHECK_REFUSED, CUT_OFFSET);
    refuses(false_ram, sizeof false_ram, PLANISH_CHECK_REFUSED, 0);
    refuses(false_stack, sizeof false_stack, PLANISH_CHECK_REFUSED, 0);
    refuses(false_type, sizeof false_type, PLANISH_CHECK_REFUSED, 0);
    needs_just_its_scratch();
    agrees_with_the_host();
    return PASS();
}
