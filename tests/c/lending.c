/* Fuel bounds time: that of copies and fills, and that of calls through a shared table. The module is linked as app, with
 * --fuel, and as unmetered, without. */
#include "app.h"
#include "check.h"
#include "unmetered.h"

enum { A = 0, B, C, UNMETERED };
#define PLENTY (1ull << 40)
#define SPENT PLANISH_TRAP_OUT_OF_FUEL
#define FOREVER 0

static app_instance apps[3], *a = &apps[A], *b = &apps[B], *c = &apps[C], *to_stop;
static uint64_t gift;
static unmetered_instance unmetered;
static planish_ref slots[5];
static planish_table table = {.elements = slots, .size = 5, .capacity = 5, .maximum = 5, .type = PLANISH_FUNCREF};
static planish_global slot_of[4];

/* Instance N has slot N + 1. */
#define VIA(first) ((first) + 1)
#define THEN(first, rest) (VIA(first) | (rest) << 8)

planish_trap app_import_host_visit(app_instance *instance) {
    if (to_stop) app_stop(to_stop);
    app_add_fuel(instance, gift);
    return !instance;
}

planish_trap unmetered_import_host_visit(unmetered_instance *instance) { return !instance; }

static void give(uint64_t to_a, uint64_t to_b, uint64_t to_c) {
    app_set_fuel(a, to_a), app_set_fuel(b, to_b), app_set_fuel(c, to_c);
}

static void check_lengths(void) {
    static const int32_t lengths[] = {0, 63, 64, 6400, 65535};
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++) {
        uint64_t units = 1 + (uint64_t)lengths[i] / 64;
        app_set_fuel(a, PLENTY);
        CHECK(!app_call_fill(a, lengths[i]) && app_fuel(a) == PLENTY - units);
        app_set_fuel(a, units);
        CHECK(!app_call_copy(a, lengths[i]) && app_fuel(a) == 0);
    }
    /* What there is too little fuel for does not start, and what is out of bounds costs nothing. */
    *app_memory(a, 0, 1) = 0;
    app_set_fuel(a, 1024);
    CHECK(app_call_fill(a, 65536) == SPENT && app_fuel(a) == 0 && *app_memory(a, 0, 1) == 0);
    app_set_fuel(a, 100);
    CHECK(app_call_fill(a, -1) == PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS && app_fuel(a) == 99);
    CHECK(!app_call_others(a) && app_fuel(a) == 99 - (1 + 1 + 8 + 4 + 1));
}

static void check_loans(void) {
    /* Each pays for its own work, and for what it has asked of the others. */
    give(10000, 10000, 10000);
    CHECK(!app_call_pass(a, THEN(B, VIA(C)), 1500));
    CHECK(app_fuel(a) == 10000 - 3 * 1501 && app_fuel(b) == 10000 - 2 * 1501 && app_fuel(c) == 10000 - 1501);
    give(10000, 10000, 10000);
    CHECK(!app_call_pass(a, THEN(B, THEN(A, VIA(B))), 1500));
    CHECK(app_fuel(a) == 10000 - 4 * 1501 && app_fuel(b) == 10000 - 3 * 1501);

    /* What an import gives to a lender is still there afterward. */
    give(10000, 10000, 10000), gift = 500;
    CHECK(!app_call_pass(a, THEN(B, VIA(A)), 10));
    CHECK(app_fuel(a) == 10000 - 3 * 11 + 2 * gift && app_fuel(b) == 10000 - 2 * 11 + gift);
    gift = 0;

    /* Whichever has least ends the call. */
    give(5000, PLENTY, PLENTY);
    CHECK(app_call_pass(a, THEN(B, VIA(C)), FOREVER) == SPENT && app_fuel(a) == 0 && app_fuel(c) == PLENTY - 4998);
    give(PLENTY, 5000, PLENTY);
    CHECK(app_call_pass(a, THEN(B, VIA(C)), FOREVER) == SPENT && app_fuel(b) == 0 && app_fuel(a) == PLENTY - 5001);
    give(PLENTY, PLENTY, 5000);
    CHECK(app_call_pass(a, THEN(B, VIA(C)), FOREVER) == SPENT && app_fuel(c) == 0);

    for (to_stop = a; to_stop <= c; to_stop++) {
        give(UINT64_MAX, UINT64_MAX, UINT64_MAX);
        CHECK(app_call_pass(a, THEN(B, VIA(C)), FOREVER) == PLANISH_TRAP_STOPPED && app_fuel(c) == UINT64_MAX - 6);
    }
    /* No loan outlasts its call. */
    to_stop = NULL;
    give(0, 0, 3000);
    app_stop(a);
    CHECK(!app_call_pass(c, 0, 2000) && app_fuel(c) == 999);

    give(100, 100, 100);
    CHECK(app_call_pass(a, VIA(UNMETERED), FOREVER) == PLANISH_TRAP_UNLINKABLE);
    CHECK(unmetered_call_pass(&unmetered, VIA(B), FOREVER) == SPENT && app_fuel(b) == 0);
}

int main(void) {
    MAKE_DIRTY(apps);
    MAKE_DIRTY(unmetered);
    for (int i = A; i <= UNMETERED; i++) slot_of[i] = (planish_global){.value.i32 = VIA(i), .type = PLANISH_I32};
    for (int i = A; i <= C; i++) {
        app_bind_host_table(&apps[i], &table), app_bind_host_slot(&apps[i], &slot_of[i]);
        CHECK(!app_init(&apps[i]));
    }
    unmetered_bind_host_table(&unmetered, &table), unmetered_bind_host_slot(&unmetered, &slot_of[UNMETERED]);
    CHECK(!unmetered_init(&unmetered));
    check_lengths();
    check_loans();
    return PASS();
}
