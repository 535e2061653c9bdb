/* The host of tests/guests/average.c, compiled with -g. It prints where a call trapped. */
#include "app.h"
#include "check.h"

static app_instance app;

__attribute__((noinline)) static planish_trap host_frame(int32_t count, int32_t *mean) {
    volatile planish_trap trap = app_call_average(&app, count, mean);
    return trap;
}

static void print_trap_address(void) {
    char digits[2 * sizeof(uintptr_t) + 1] = {0};
    uintptr_t address = (uintptr_t)app_trap_address(&app);
    for (size_t at = sizeof digits - 1; at--; address >>= 4) digits[at] = "0123456789abcdef"[address & 15];
    puts(digits);
}

int main(void) {
    int32_t mean;
    MAKE_DIRTY(app);
    CHECK(app_init(&app) == 0 && app_trap_address(&app) == 0);
    CHECK(host_frame(4, &mean) == 0 && mean == 25);
    CHECK(host_frame(0, &mean) == PLANISH_TRAP_DIVIDE_BY_ZERO);
    print_trap_address();
    CHECK(host_frame(1 << 20, &mean) == PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS);
    print_trap_address();
    return 0;
}
