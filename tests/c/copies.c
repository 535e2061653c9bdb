/* app_read and app_write. GROWS says that there is room for one more page, and CUT that 8K are kept from 60K up. */
#include "app.h"
#include "check.h"

#define OUTSIDE PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS

#ifdef DIRECT
#define WITH(function, ...) function(__VA_ARGS__)
#define INIT() app_init()
#define PEEK(function, address) function(address)
#else
static app_instance app;
static int32_t value;
#define WITH(function, ...) function(&app, __VA_ARGS__)
#define INIT() app_init(&app)
#define PEEK(function, address) (app_call_##function(&app, address, &value) ? -1 : value)
#endif

static void check_edges(uint32_t start, uint32_t end) {
    char copy[5] = "....";
    CHECK(WITH(app_write, start, "abcd", 4) == 0 && WITH(app_write, end - 4, "efgh", 4) == 0);
    CHECK(PEEK(peek, (int32_t)start) == 0x64636261 && PEEK(peek, (int32_t)end - 4) == 0x68676665);
    const uint32_t wild[][2] = {{start - 1, 4}, {end - 3, 4}, {end, 1}, {end + 1, 0}, {start, end - start + 1},
                                {start + 4, UINT32_MAX - 3}, {UINT32_MAX - 1, 4}, {1u << 31, 1u << 31}};
    for (volatile size_t i = 0; i < sizeof wild / sizeof *wild; i++)
        CHECK(WITH(app_read, wild[i][0], copy, wild[i][1]) == OUTSIDE && WITH(app_write, wild[i][0], copy, wild[i][1]) == OUTSIDE);
    CHECK(!strcmp(copy, "...."));
    CHECK(WITH(app_read, start, copy, 4) == 0 && !strcmp(copy, "abcd"));
    CHECK(WITH(app_read, end - 4, copy, 4) == 0 && !strcmp(copy, "efgh"));
    CHECK(WITH(app_read, end, NULL, 0) == 0 && WITH(app_write, 1, NULL, 0) == 0);
}

int main(void) {
    char copy[9] = "";
    CHECK(INIT() == 0);
#ifdef CUT
    check_edges(60 << 10, 68 << 10);
#else
    check_edges(0, 2 << 16);
#endif
#ifdef GROWS
    CHECK(app_call_grow(&app, &value) == 0 && value == 2);
    check_edges(0, 3 << 16);
#endif

    /* The host's buffer may overlap the range, in either direction. */
    CHECK(WITH(app_write, 65537, WITH(app_memory, 65536, 4), 4) == 0);
    CHECK(WITH(app_read, 65541, WITH(app_memory, 65540, 3), 3) == 0);
    CHECK(WITH(app_read, 65536, copy, 8) == 0 && !strcmp(copy, "ffiraree"));

    CHECK(WITH(app_write1, 6, "wide", 4) == 0 && PEEK(peek_wide, 6) == 0x65646977);
    CHECK(WITH(app_read1, 6, copy, 4) == 0 && !strcmp(copy, "widearee"));
    CHECK(WITH(app_write1, 7, "wide", 4) == OUTSIDE && WITH(app_read1, (uint64_t)1 << 32, copy, 1) == OUTSIDE);
    return PASS();
}
