/* Vectors at any address, several memories, and the host's own descriptors of every type. */
#include "app.h"
#include "check.h"

static app_instance app;
static uint8_t wide_bytes[65536], few_bytes[8];
static planish_memory wide = {.data = wide_bytes, .size = 65536, .capacity = 65536, .pages = 1, .maximum = 1};
static planish_memory few = {
    .data = few_bytes, .size = 3, .capacity = 7, .pages = 3, .maximum = 100, .flags = PLANISH_MEMORY_BYTE_PAGES};
static planish_ref slots[2];
static planish_table table = {
    .elements = slots, .size = 2, .capacity = 2, .maximum = 2, .type = PLANISH_FUNCREF | PLANISH_TABLE_64};
static planish_global mask = {.type = PLANISH_V128};

planish_trap app_import_host_twice(app_instance *instance, planish_v128 value, planish_v128 *result) {
    CHECK(instance == &app);
    for (int i = 0; i < 16; i++) result->bytes[i] = (uint8_t)(2 * value.bytes[i]);
    return PLANISH_TRAP_NONE;
}

int main(void) {
    static struct {
        uint64_t aligned;
        uint8_t before;
        planish_v128 result;
    } odd;
    int32_t pages;
    MAKE_DIRTY(app);
    memset(mask.value.v128.bytes, 0x1e, 16);
    app_bind_host_wide(&app, &wide);
    app_bind_host_bytes(&app, &few);
    app_bind_host_table(&app, &table);
    app_bind_host_mask(&app, &mask);
    CHECK(app_init(&app) == PLANISH_TRAP_UNLINKABLE);
    app_deinit(&app);
    wide.flags = PLANISH_MEMORY_64;
    CHECK(app_init(&app) == 0);

    /* A memory takes its own size, and no more. */
    CHECK(sizeof app < 4096 + 512);
    CHECK(app_memory(&app, 65535, 1) == wide_bytes + 65535 && !app_memory(&app, 1ull << 32, 1));
    CHECK(!app_memory(&app, 0, 1ull << 32) && !app_memory(&app, 2, ~0ull));
    CHECK(app_memory1(&app, 0, 3) == few_bytes && !app_memory1(&app, 0, 4));
    CHECK(*app_memory2(&app, 4095, 1) == 'p' && !app_memory2(&app, 4096, 1));
    CHECK(*app_memory3(&app, 4, 1) == 'o' && !app_memory3(&app, 4, 2));
    CHECK(app_memory_odd(&app)->data == app_memory3(&app, 0, 0) && app_memory_odd(&app)->pages == 5);
    CHECK(app_memory_odd(&app)->flags & PLANISH_MEMORY_BYTE_PAGES);

    for (int i = 0; i < 16; i++) wide_bytes[101 + i] = (uint8_t)(i + 3);
    CHECK(app_call_masked(&app, 101, &odd.result) == 0);
    for (int i = 0; i < 16; i++) CHECK(odd.result.bytes[i] == (2 * (i + 3) & 0x1e));
    CHECK(!memcmp(&app_global_last(&app)->value.v128, &odd.result, 16));

    MAKE_DIRTY(few_bytes);
    CHECK(app_call_grow(&app, 5, &pages) == 0 && pages == -1);
    CHECK(app_call_grow(&app, 4, &pages) == 0 && pages == 3 && few.size == 7);
    CHECK(!memcmp(few_bytes, "\xa5\xa5\xa5\0\0\0\0\xa5", 8));
    app_deinit(&app);
    return PASS();
}
