/* Compiled with --guest-stack 4K, and with --memory 8K or, if GROWS is defined, room for one more page. */
#include "app.h"
#include "check.h"

#define TOP 1048576
#define LOW (TOP - 4096)
#define OUTSIDE PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS

static app_instance app;
static int32_t value;

static void check_edges(int32_t end) {
    CHECK(app_call_store(&app, LOW, 11) == 0 && app_call_store(&app, end - 4, 22) == 0);
    CHECK(app_call_load(&app, LOW, &value) == 0 && value == 11);
    CHECK(app_call_load_past_8(&app, LOW - 8, &value) == 0 && value == 11);
    CHECK(app_call_load_past_8(&app, end - 12, &value) == 0 && value == 22);
    const int32_t wild[] = {0, 4, LOW - 4096, LOW - 4, LOW - 1, end - 3, end, INT32_MIN, -4, -LOW};
    for (size_t i = 0; i < sizeof wild / sizeof *wild; i++) {
        CHECK(app_call_load(&app, wild[i], &value) == OUTSIDE && app_call_store(&app, wild[i], 1) == OUTSIDE);
        CHECK(app_call_load_past_8(&app, (int32_t)((uint32_t)wild[i] - 8), &value) == OUTSIDE);
        CHECK(app_call_fill(&app, wild[i], 4) == OUTSIDE && app_call_place(&app, wild[i], 4) == OUTSIDE);
        CHECK(app_call_copy(&app, wild[i], TOP, 4) == OUTSIDE && app_call_copy(&app, TOP, wild[i], 4) == OUTSIDE);
        CHECK(app_memory(&app, (uint32_t)wild[i], 4) == NULL);
    }
    CHECK(app_memory(&app, LOW, (uint32_t)(end - LOW))[0] == 11 && *app_memory(&app, (uint32_t)end - 4, 4) == 22);
}

int main(void) {
    MAKE_DIRTY(app);
    CHECK(app_init(&app) == 0 && APP_MEMORY_START == LOW);
    CHECK(memcmp(app_memory(&app, TOP, 8), "firmware", 8) == 0);
    CHECK(app_memory_memory(&app)->data == app_memory(&app, LOW, 1) && app_memory_memory(&app)->flags & PLANISH_MEMORY_CUT);

    /* An offset does not wrap. */
    CHECK(app_call_load_data(&app, 1, &value) == 0 && value == 'i');
    CHECK(app_call_load_data(&app, -1, &value) == OUTSIDE);
    /* An empty range at a dangling pointer is in bounds. */
    CHECK(app_call_fill(&app, 1, 0) == 0 && app_call_copy(&app, 4, 8, 0) == 0 && app_call_place(&app, 0, 0) == 0);
    CHECK(app_memory(&app, 1, 0) != NULL && app_call_fill(&app, -1, 0) == OUTSIDE);
    CHECK(app_call_place(&app, LOW + 8, 4) == 0 && app_call_copy(&app, TOP, LOW + 8, 4) == 0);
    CHECK(memcmp(app_memory(&app, TOP, 8), "abcdware", 8) == 0);

    CHECK(app_call_size(&app, &value) == 0 && value == 17);
#ifdef GROWS
    check_edges(17 << 16);
    CHECK(app_call_grow(&app, 1, &value) == 0 && value == 17 && app_call_size(&app, &value) == 0 && value == 18);
    CHECK(app_call_load(&app, (18 << 16) - 4, &value) == 0 && value == 0);
    check_edges(18 << 16);
#else
    CHECK(sizeof app < 8192 + 128);
    check_edges(LOW + 8192);
#endif
    CHECK(app_call_grow(&app, 1, &value) == 0 && value == -1);

    CHECK(app_call_descend(&app, 16, &value) == 0 && value == 136);
    CHECK(app_call_descend(&app, 17, &value) == OUTSIDE);
    app_deinit(&app);
    return PASS();
}
