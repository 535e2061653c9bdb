/* An exception passes through a funcref only between instances that share a `planish_exception`. */
#include "app.h"
#include "check.h"

static app_instance instances[2];
static planish_ref elements[2];
static planish_table table = {elements, 2, 2, 2, PLANISH_FUNCREF};
static planish_tag error = {{PLANISH_I32}, 0};
static planish_exception shared, other;

int main(void) {
    int32_t result;
    for (int i = 0; i < 2; i++) {
        MAKE_DIRTY(instances[i]);
        app_bind_host_table(&instances[i], &table);
        app_bind_host_error(&instances[i], &error);
        CHECK(!app_init(&instances[i]) && !app_call_offer(&instances[i], i));
    }
    CHECK(!app_call_guard(&instances[0], 0, 5, &result) && result == 5);
    CHECK(app_call_guard(&instances[0], 1, 6, &result) == PLANISH_TRAP_UNLINKABLE);
    app_share_exceptions(&instances[0], &shared);
    app_share_exceptions(&instances[1], &shared);
    CHECK(!app_call_guard(&instances[0], 1, 7, &result) && result == 7);
    CHECK(!app_init(&instances[1]) && !app_call_guard(&instances[1], 0, 8, &result) && result == 8);
    app_share_exceptions(&instances[1], &other);
    /* What an earlier call has left there is not taken for this one's. */
    CHECK(app_call_throw(&instances[0], 111) == PLANISH_TRAP_EXCEPTION);
    CHECK(app_call_guard(&instances[0], 1, 9, &result) == PLANISH_TRAP_UNLINKABLE);
    return PASS();
}
