/* expected.h has the bytes that `planish run --save-profile` wrote for the same call. */
#include "app.h"
#include "check.h"

static const uint8_t expected[] = {
#include "expected.h"
};
static app_instance app;

/* The first counter is that of the calls of the first function, and the second that of its table's default. */
static uint32_t counter(size_t index) {
    uint32_t count;
    memcpy(&count, app_profile(&app) + 20 + 4 * index, sizeof count);
    return count;
}

int main(void) {
    int32_t sum;
    MAKE_DIRTY(app);
    CHECK(app_init(&app) == 0 && app_call_run(&app, 100, &sum) == 0 && sum == 1750);
    CHECK(APP_PROFILE_BYTES == sizeof expected && memcmp(app_profile(&app), expected, sizeof expected) == 0);

    /* Calls add up, and a counter stops at its maximum. */
    const uint32_t nearly_full = UINT32_MAX - 3;
    memcpy((uint8_t *)app_profile(&app) + 20, &nearly_full, sizeof nearly_full);
    CHECK(app_call_run(&app, 100, &sum) == 0 && counter(0) == UINT32_MAX && counter(1) == 50);

    CHECK(app_init(&app) == 0 && counter(0) == 0 && counter(1) == 0);
    app_deinit(&app);
    return PASS();
}
