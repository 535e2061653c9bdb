/* A sparse memory as its host sees it, in an instance of 8K with fuel. */
#include "app.h"
#include "check.h"

#define OUTSIDE PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS
#define NO_RAM PLANISH_TRAP_OUT_OF_MEMORY
enum { DATA = 0x100000, SIZE = 17 << 16 };

static app_instance app;
static int32_t value;

static int holds(uint32_t address, const char *text, uint32_t length) {
    char copy[40];
    return !app_read(&app, address, copy, length) && !memcmp(copy, text, length);
}

static int64_t load(int32_t address) {
    int64_t loaded;
    CHECK(app_call_load(&app, address, &loaded) == 0);
    return loaded;
}

/* Of all of memory. */
static uint32_t hash(void) {
    static uint32_t words[1024];
    uint32_t sum = 0;
    for (uint32_t at = 0; !app_read(&app, at, words, sizeof words); at += sizeof words)
        for (int i = 0; i < 1024; i++) sum = sum * 31 + words[i];
    return sum;
}

/* Takes RAM below the caller's word, once itself and once through the guest, and so moves that word. */
planish_trap app_import_host_disturb(app_instance *instance) {
    static const char ones[600] = {1};
    planish_trap trap = app_write(instance, 20000, ones, sizeof ones);
    return trap ? trap : app_call_fill(instance, 30000, 1, 600);
}

static void start(void) {
    MAKE_DIRTY(app);
    CHECK(app_init(&app) == 0);
}

static void reading_and_zeroing_take_no_ram(void) {
    start();
    size_t least = app_peak_ram(&app);
    CHECK(sizeof app <= 8192 && least < 1024 + 256);
    CHECK(holds(DATA - 2, "\0\0const", 7) && holds(0x1080fd, "\0over\0", 6) && load(DATA - 7) == (int64_t)'c' << 56);
    CHECK(app_call_grow(&app, 983, &value) == 0 && value == 17 && app_call_grow(&app, 1, &value) == 0 && value == -1);
    CHECK(app_call_fill(&app, SIZE, 0, 983 << 16) == 0 && app_call_fill(&app, 0, 0, DATA) == 0);
    for (int at = 0; at < 100000; at += 3001) CHECK(app_call_store(&app, at, 0) == 0);
    CHECK(load((1000 << 16) - 8) == 0 && app_peak_ram(&app) == least);
    CHECK(app_call_store(&app, (1000 << 16) - 7, 1) == OUTSIDE && app_read(&app, (1000 << 16) - 3, &value, 4) == OUTSIDE);
}

static void writes_cross_from_part_to_part(void) {
    start();
    CHECK(app_call_constant(&app, 1, &value) == 0 && value == 'o');
    CHECK(app_call_store(&app, DATA - 4, 0x4847464544434241) == 0 && holds(DATA - 5, "\0ABCDEFGHtants", 14));
    CHECK(app_call_constant(&app, 1, &value) == 0 && value == 'F');
    CHECK(app_call_copy(&app, 0x1080ff, 0x1080fe, 4) == 0 && holds(0x1080fe, "oover\0", 6));
    CHECK(app_call_unpack(&app, 253) == 0 && holds(252, "\0passive\0", 9));
    uint8_t *bytes = app_memory(&app, 0, 1000);
    CHECK(bytes && !memcmp(bytes + 253, "passive", 7));
    bytes[999] = 7;
    CHECK(load(999) == 7 && !app_memory(&app, SIZE - 1, 2) && app_write(&app, SIZE - 1, "ab", 2) == OUTSIDE);
    start();
    CHECK(holds(DATA, "constants", 9) && load(999) == 0);
}

static void a_write_that_finds_no_ram_changes_nothing(void) {
    start();
    int32_t end = 0;
    while (app_call_store(&app, end, -1) == 0) end += 8;
    CHECK(end > 7000 && app_peak_ram(&app) <= 8192 && app_peak_ram(&app) > 8192 - 300);
    /* Each of these starts in bytes that have RAM. */
    while (app_call_fill(&app, end, 1, 1) == 0) end++;
    uint32_t before = hash();
    CHECK(app_call_store(&app, end - 4, 0x0505050505050505) == NO_RAM && app_call_store_vector(&app, end - 8, 5) == NO_RAM);
    CHECK(app_call_fill(&app, 0, 5, end + 1) == NO_RAM && app_call_copy(&app, end - 4, DATA, 9) == NO_RAM);
    CHECK(app_call_fill(&app, 0, 0, SIZE) == NO_RAM && app_call_unpack(&app, end - 3) == NO_RAM);
    CHECK(app_write(&app, end - 1, "ab", 2) == NO_RAM && !app_memory(&app, DATA, 1) && hash() == before);
    CHECK(app_call_store(&app, 16, 5) == 0 && load(16) == 5 && holds(DATA, "constants", 9));
}

static void what_moves_is_found_again_and_fuel_is_exact(void) {
    start();
    app_set_fuel(&app, 100);
    CHECK(app_call_count(&app, 50000, 12, &value) == 0 && value == 25 && load(11000) == 1);
    /* Three calls, twelve trips, and nine times 64 bytes. */
    CHECK(app_fuel(&app) == 100 - 3 - 12 - 9);
}

int main(void) {
    reading_and_zeroing_take_no_ram();
    writes_cross_from_part_to_part();
    a_write_that_finds_no_ram_changes_nothing();
    what_moves_is_found_again_and_fuel_is_exact();
    return PASS();
}
