/* The host reads what a guest throws, and throws from an import. The instance has room for 4 exnrefs. */
#include "app.h"
#include "check.h"

enum { RETURN, ERROR, MIXED, FOREIGN, NOTHING, TRAP, CALL_BACK, SWALLOW, CHURN, TRAP_OFTEN, WAIT_THEN_THROW,
       NOTHING_AFTER_A_CATCH };

static app_instance app;
static planish_tag error = {{PLANISH_I32}, 0}, foreign = {{PLANISH_I64}, 0};
static int waits;

planish_trap app_import_host_act(app_instance *instance, int32_t action, int32_t *result) {
    planish_v128 vector = {{[8] = 100}};
    int32_t ignored;
    *result = 1000;
    switch (action) {
    case ERROR: return app_throw_host_error(instance, 7);
    case MIXED: return app_throw_mixed(instance, 1, 20.0f, vector, NULL, 3000.0);
    case FOREIGN:
        app_exception(instance)->tag = &foreign;
        app_exception(instance)->values[7].i64 = -77;
        return PLANISH_TRAP_EXCEPTION;
    case NOTHING: return PLANISH_TRAP_EXCEPTION;
    case NOTHING_AFTER_A_CATCH: return app_call_guard(instance, ERROR, &ignored) ? PLANISH_TRAP_HOST : PLANISH_TRAP_EXCEPTION;
    case TRAP: return PLANISH_TRAP_HOST + 1;
    case CALL_BACK: return app_call_throw(instance, 3, NULL);
    case SWALLOW: CHECK(app_call_throw(instance, 1, NULL) == PLANISH_TRAP_EXCEPTION); break;
    case CHURN: return app_call_churn(instance, 50);
    case TRAP_OFTEN:
        for (int i = 0; i < 10; i++) CHECK(app_call_hold(instance, 2, TRAP, &ignored) == PLANISH_TRAP_HOST + 1);
        return app_call_churn(instance, 50);
    case WAIT_THEN_THROW: return waits++ % 2 ? app_throw_host_error(instance, 8) : PLANISH_SUSPENDED;
    }
    return PLANISH_TRAP_NONE;
}

static int32_t guard(int32_t action) {
    int32_t result = 0;
    CHECK(!app_call_guard(&app, action, &result));
    return result;
}

static void reads_what_the_guest_throws(void) {
    int32_t number, top;
    int64_t wide;
    float single;
    double real;
    planish_v128 vector;
    planish_ref pointer;
    CHECK(!app_exception(&app)->tag && !app_catch_host_error(&app, &number));
    CHECK(app_call_throw(&app, 1, NULL) == PLANISH_TRAP_EXCEPTION);
    CHECK(app_exception(&app)->tag == &error && app_catch_host_error(&app, &number) && number == 11);
    CHECK(!app_catch_tag2(&app, &number));
    CHECK(app_call_throw(&app, 2, &top) == PLANISH_TRAP_EXCEPTION && app_exception(&app)->tag == app_tag_mixed(&app));
    CHECK(app_catch_mixed(&app, &wide, &single, &vector, &pointer, &real));
    CHECK(wide == -2 && single == 1.5f && vector.bytes[0] == 3 && vector.bytes[8] == 4 && pointer == &top && real == 2.5);
    CHECK(app_tag_mixed(&app)->types[2] == PLANISH_V128 && !app_tag_mixed(&app)->types[5]);
    CHECK(app_call_throw(&app, 3, NULL) == PLANISH_TRAP_EXCEPTION && app_catch_tag2(&app, &number) && number == 33);
    CHECK(!app_call_stack(&app, &top) && top == 4096);
    CHECK(!strcmp(planish_trap_name(PLANISH_TRAP_EXCEPTION), "uncaught exception"));
}

static void throws_from_an_import(void) {
    int32_t result;
    CHECK(guard(RETURN) == 1000 && guard(ERROR) == 7 && guard(MIXED) == 3121 && guard(FOREIGN) == -1);
    CHECK(guard(CALL_BACK) == 33 && guard(SWALLOW) == 1000);
    CHECK(app_call_guard(&app, TRAP, &result) == PLANISH_TRAP_HOST + 1);
    CHECK(guard(ERROR) == 7 && app_call_guard(&app, NOTHING, &result) == PLANISH_TRAP_NULL_EXCEPTION);
    CHECK(app_call_guard(&app, NOTHING_AFTER_A_CATCH, &result) == PLANISH_TRAP_NULL_EXCEPTION);
    CHECK(app_call_pass(&app, ERROR, &result) == PLANISH_TRAP_EXCEPTION && app_catch_host_error(&app, &result) && result == 7);
    CHECK(!app_call_keep(&app, FOREIGN) && guard(MIXED) == 3121 && !app_call_churn(&app, 50));
    app_exception(&app)->values[7].i64 = 0;
    CHECK(app_call_release(&app) == PLANISH_TRAP_EXCEPTION);
    CHECK(app_exception(&app)->tag == &foreign && app_exception(&app)->values[7].i64 == -77);
    CHECK(!app_call_take(&app, NULL) && app_call_take(&app, &app) == PLANISH_TRAP_FOREIGN_EXCEPTION);
}

static void bounds_the_store_exactly(void) {
    int32_t result;
    CHECK(!app_call_hold(&app, 4, RETURN, &result) && result == 1010);
    CHECK(app_call_hold(&app, 5, RETURN, &result) == PLANISH_TRAP_TOO_MANY_EXNREFS);
    CHECK(!app_call_hold(&app, 3, CHURN, &result) && result == 1006);
    CHECK(app_call_hold(&app, 4, CHURN, &result) == PLANISH_TRAP_TOO_MANY_EXNREFS);
    CHECK(!app_call_hold(&app, 2, TRAP_OFTEN, &result) && result == 1003);
    CHECK(!app_call_hold(&app, 4, RETURN, &result) && result == 1010);
}

#ifdef SUSPENDS
static void suspends(void) {
    int32_t result = 0;
    CHECK(app_call_guard(&app, WAIT_THEN_THROW, &result) == PLANISH_SUSPENDED && !app_resume(&app) && result == 8);
    CHECK(app_call_hold(&app, 4, WAIT_THEN_THROW, &result) == PLANISH_SUSPENDED);
    CHECK(app_resume(&app) == PLANISH_TRAP_EXCEPTION && app_catch_host_error(&app, &result) && result == 8);
    /* A call that is refused meanwhile must not free what the suspended one holds, and a cancelled one holds nothing. */
    app_set_fuel(&app, 5);
    CHECK(app_call_hold(&app, 3, RETURN, &result) == PLANISH_TRAP_OUT_OF_FUEL);
    CHECK(app_call_churn(&app, 50) == PLANISH_TRAP_BUSY);
    app_set_fuel(&app, UINT64_MAX);
    CHECK(!app_resume(&app) && result == 1006);
    CHECK(app_call_hold(&app, 4, WAIT_THEN_THROW, &result) == PLANISH_SUSPENDED);
    app_cancel(&app);
    CHECK(!app_call_hold(&app, 4, RETURN, &result) && result == 1010);
}
#endif

int main(void) {
    MAKE_DIRTY(app);
    CHECK(app_init(&app) == PLANISH_TRAP_UNLINKABLE);
    app_bind_host_error(&app, &foreign);
    CHECK(app_init(&app) == PLANISH_TRAP_UNLINKABLE);
    app_bind_host_error(&app, &error);
    CHECK(!app_init(&app));
    reads_what_the_guest_throws();
    throws_from_an_import();
    bounds_the_store_exactly();
#ifdef SUSPENDS
    suspends();
#endif
    return PASS();
}
