/* What app_init does, to fresh storage and to a live instance. Compiled with --fuel=1000. */
#include "app.h"
#include "check.h"

static app_instance app;

static int32_t runs(void) {
    int32_t count;
    CHECK(!app_call_runs(&app, &count));
    return count;
}

static int depth, only_ends;

/* Calls back in, and ends the instance's life from the innermost call. */
planish_trap app_import_host_visit(app_instance *instance) {
    if (depth--) CHECK(app_call_visit(instance) == PLANISH_TRAP_STOPPED);
    else if (only_ends) app_deinit(instance);
    else CHECK(!app_init(instance));
    return PLANISH_TRAP_NONE;
}

/* QEMU counts its own pages among the program's. */
static unsigned long mapped_pages(void) {
    unsigned long pages = 0;
#if defined __linux__ && !EMULATED
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%lu", &pages) == 1 && fclose(file) == 0);
#endif
    return pages;
}

int main(void) {
    unsigned long at_first = mapped_pages();
    /* The constructors follow the start function, and run once. */
    MAKE_DIRTY(app);
    CHECK(!app_init(&app) && app_fuel(&app) == 998 && runs() == 10);
    CHECK(!app_call__initialize(&app) && runs() == 10);

    unsigned long with_one = mapped_pages();
    for (int round = 0; round < 5; round++) {
        *app_memory(&app, 99, 1) = 1;
        app_set_fuel(&app, 100);
        CHECK(app_call_spin(&app) == PLANISH_TRAP_OUT_OF_FUEL);
        CHECK(!app_init(&app) && app_fuel(&app) == 998 && runs() == 10 && *app_memory(&app, 99, 1) == 0);
    }
    CHECK(mapped_pages() == with_one);

    /* Fuel that the host has just set serves the next start, and that alone. */
    app_set_fuel(&app, 1);
    CHECK(app_init(&app) == PLANISH_TRAP_OUT_OF_FUEL);
    CHECK(!app_init(&app) && app_fuel(&app) == 998);

    /* No call outlasts the life in which it began. */
    depth = 2;
    CHECK(app_call_visit(&app) == PLANISH_TRAP_STOPPED && runs() == 10 && *app_memory(&app, 99, 1) == 0);
    depth = 2, only_ends = 1;
    CHECK(app_call_visit(&app) == PLANISH_TRAP_STOPPED);
    app_deinit(&app);
    CHECK(mapped_pages() == at_first);
    return PASS();
}
