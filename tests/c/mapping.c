/* The edges and the life of a mapped memory. BYTES is its size, and MOST_PAGES how far it can grow. */
#define _GNU_SOURCE
#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "app.h"
#include "check.h"

#define OUT_OF_BOUNDS PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS

static app_instance app;

planish_trap app_import_host_poke(app_instance *instance) { return (void)instance, 0; }

static void a_store_that_straddles_the_end_writes_nothing(uint32_t size) {
    static const struct {
        planish_trap (*store)(app_instance *, int32_t);
        uint32_t bytes;
    } stores[] = {{app_call_store16, 2},   {app_call_store32, 4}, {app_call_store64, 8},
                  {app_call_store_f64, 8}, {app_call_fill, 16},   {app_call_copy, 16}};
    static const uint8_t zeros[16];
    uint8_t *tail = app_memory(&app, size - 16, 16);
    CHECK(tail && !app_memory(&app, size - 16, 17));
    for (size_t i = 0; i < sizeof stores / sizeof *stores; i++) {
        for (uint32_t inside = 0; inside < stores[i].bytes; inside++)
            CHECK(stores[i].store(&app, (int32_t)(size - inside)) == OUT_OF_BOUNDS && !memcmp(tail, zeros, 16));
        CHECK(stores[i].store(&app, (int32_t)(size - stores[i].bytes)) == 0 && tail[15] != 0);
        memset(tail, 0, 16);
    }
}

static void far_addresses_trap(void) {
    int32_t value;
    int64_t wide;
    CHECK(app_call_load(&app, BYTES - 4, &value) == 0 && app_call_load(&app, BYTES - 3, &value) == OUT_OF_BOUNDS);
    for (int32_t address = -1; address <= 1; address++) {
        CHECK(app_call_load_far(&app, address, &value) == OUT_OF_BOUNDS);
        CHECK(app_call_load_farthest(&app, address, &wide) == OUT_OF_BOUNDS);
    }
}

static void memory_grows_to_its_limit(void) {
    int32_t old;
    CHECK(app_call_grow(&app, MOST_PAGES, &old) == 0 && old == -1);
    if (MOST_PAGES == 1) return;
    CHECK(app_call_grow(&app, 1, &old) == 0 && old == 1);
    a_store_that_straddles_the_end_writes_nothing(2 << 16);
    CHECK(app_call_grow(&app, MOST_PAGES - 2, &old) == 0 && old == 2);
    CHECK(app_memory_memory(&app)->size == (size_t)MOST_PAGES << 16);
    if (MOST_PAGES < 65536) return;
    CHECK(app_call_store32(&app, -4) == 0 && app_call_store32(&app, -3) == OUT_OF_BOUNDS);
    CHECK(*app_memory(&app, UINT32_MAX, 1) == 0xff);
}

static int is_mapped(uint8_t *page) { return msync(page, 1, MS_ASYNC) == 0 || errno != ENOMEM; }

static unsigned long mapped_pages(void) {
    unsigned long pages;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%lu", &pages) == 1 && fclose(file) == 0);
    return pages;
}

/* A limit on writable pages fails the second step of mapping, and one on all pages the first. */
static void a_failure_holds_nothing(int resource) {
    struct rlimit usual;
    unsigned long before = mapped_pages();
    CHECK(getrlimit(resource, &usual) == 0 && setrlimit(resource, &(struct rlimit){1, usual.rlim_max}) == 0);
    MAKE_DIRTY(app);
    planish_trap trap = app_init(&app);
    CHECK(setrlimit(resource, &usual) == 0 && trap == PLANISH_TRAP_OUT_OF_MEMORY && mapped_pages() == before);
    app_deinit(&app);
}

static void growth_fails_when_the_system_refuses(void) {
    struct rlimit usual;
    int32_t old;
    CHECK(app_init(&app) == 0);
    CHECK(getrlimit(RLIMIT_DATA, &usual) == 0 && setrlimit(RLIMIT_DATA, &(struct rlimit){1, usual.rlim_max}) == 0);
    planish_trap trap = app_call_grow(&app, 1, &old);
    CHECK(setrlimit(RLIMIT_DATA, &usual) == 0 && trap == 0 && old == -1 && !app_memory(&app, BYTES, 1));
    app_deinit(&app);
}

int main(void) {
    unsigned long before = mapped_pages();
    MAKE_DIRTY(app);
    CHECK(app_init(&app) == 0);
    uint8_t *start = app_memory(&app, 0, 16);
    CHECK(start == app_memory_memory(&app)->data && !memcmp(start, "0123456789abcdef", 16) && is_mapped(start));
    a_store_that_straddles_the_end_writes_nothing(BYTES);
    far_addresses_trap();
    memory_grows_to_its_limit();
    app_deinit(&app);
    CHECK(!is_mapped(start) && !app_memory(&app, 0, 1));
    app_deinit(&app);

    /* QEMU applies no limit on memory, and counts its own pages among the program's. */
    if (!EMULATED) {
        CHECK(mapped_pages() == before);
        a_failure_holds_nothing(RLIMIT_DATA);
        a_failure_holds_nothing(RLIMIT_AS);
        growth_fails_when_the_system_refuses();
    }
    return PASS();
}
