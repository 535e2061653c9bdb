/* What each function does before, during and after a suspension. Compiled with --suspend and --fuel. */
#define _POSIX_C_SOURCE 200809L
#include "app.h"
#include "check.h"

static struct {
    app_instance app;
    uint8_t after[64];
} fenced;
#define APP (&fenced.app)

static int32_t result, refusals, asked;
static enum { PLAIN, NEST_IMPORT, NEST_FUEL, RESUME, CANCEL, RESTART, FAIL } behaviour;

planish_trap app_import_host_ask(app_instance *app, int32_t number, double half, int32_t *low, int64_t *high) {
    int32_t inner, now = (int32_t)behaviour;
    CHECK(app == APP && half == 0.5 && !app_is_suspended(app));
    asked++;
    behaviour = PLAIN;
    if (now == NEST_IMPORT) refusals++;
    if (now == NEST_IMPORT) CHECK(app_call_descend(app, 1, &inner) == PLANISH_TRAP_CANNOT_SUSPEND);
    if (now == NEST_FUEL) {
        app_set_fuel(app, 3);
        CHECK(app_call_count(app, 10, &inner) == PLANISH_TRAP_OUT_OF_FUEL);
        app_set_fuel(app, 1000);
    }
    if (now == RESUME) CHECK(app_resume(app) == PLANISH_TRAP_NOT_SUSPENDED);
    if (now == CANCEL) app_cancel(app);
    CHECK(!app_is_suspended(app));
    if (now == RESTART) return app_init(app) ? PLANISH_TRAP_HOST : PLANISH_SUSPENDED;
    if (now == FAIL) return PLANISH_TRAP_HOST + 1;
    if (refusals) return refusals--, PLANISH_SUSPENDED;
    *low = number, *high = 1;
    return PLANISH_TRAP_NONE;
}

/* Resumes further down a stack whose old contents are gone. */
static __attribute__((noinline)) planish_trap resume_at(size_t depth) {
    volatile uint8_t junk[depth + 1];
    for (size_t at = 0; at <= depth; at++) junk[at] = 0xEE;
    planish_trap trap = app_resume(APP);
    CHECK(junk[0] == 0xEE && junk[depth] == 0xEE);
    return trap;
}

/* Gives a unit at a time, and counts them. */
static uint64_t units_to_finish(planish_trap trap) {
    uint64_t units = 0;
    for (; trap == PLANISH_TRAP_OUT_OF_FUEL; trap = resume_at(8 * ((uint32_t)units++ % 50))) {
        CHECK(app_is_suspended(APP) && app_fuel(APP) == 0);
        app_add_fuel(APP, 1);
    }
    CHECK(trap == 0 && !app_is_suspended(APP) && app_fuel(APP) == 0);
    return units;
}

static void check_that_it_is_idle(void) {
    app_set_fuel(APP, 1000000);
    CHECK(!app_is_suspended(APP) && app_resume(APP) == PLANISH_TRAP_NOT_SUSPENDED);
    CHECK(app_call_top(APP, &result) == 0 && result == 4096);
    CHECK(app_call_descend(APP, 3, &result) == 0 && result == 107);
}

static void suspend_one(void) {
    refusals = 1, result = -1;
    CHECK(app_call_descend(APP, 5, &result) == PLANISH_SUSPENDED && app_is_suspended(APP) && result == -1);
}

static void initialize_in_slices(void) {
    MAKE_DIRTY(fenced);
    app_set_fuel(APP, 4);
    CHECK(app_init(APP) == PLANISH_TRAP_OUT_OF_FUEL && app_call_top(APP, &result) == PLANISH_TRAP_BUSY);
    app_set_fuel(APP, 1000), refusals = 1;
    CHECK(resume_at(100) == PLANISH_SUSPENDED && resume_at(0) == 0);
    CHECK(app_call_constructed(APP, &result) == 0 && result == 60);
}

static void wait_in_imports(void) {
    int32_t other = -1, r[9];
    asked = 0, refusals = 3;
    CHECK(app_call_descend(APP, 20, &result) == PLANISH_SUSPENDED);
    CHECK(app_call_top(APP, &other) == PLANISH_TRAP_BUSY && app_call_descend(APP, 1, &other) == PLANISH_TRAP_BUSY);
    CHECK(resume_at(500) == PLANISH_SUSPENDED && resume_at(0) == PLANISH_SUSPENDED && resume_at(52) == 0);
    CHECK(result == 311 && asked == 4 && other == -1);
    refusals = 1;
    CHECK(app_call_many(APP, 0, 1, 2, 3, 4, 5, 6, 7, 8, r, r + 1, r + 2, r + 3, r + 4, r + 5, r + 6, r + 7, r + 8) ==
          PLANISH_SUSPENDED);
    CHECK(resume_at(300) == 0);
    for (int at = 0; at < 9; at++) CHECK(r[at] == 8 - at);
    suspend_one();
    behaviour = FAIL;
    CHECK(resume_at(8) == PLANISH_TRAP_HOST + 1 && result == -1);
}

/* The deepest call that does not exhaust the stack fills the room for frames. */
static void wait_at_the_stack_limit(void) {
    int32_t depth = 0;
    planish_trap trap;
    for (; refusals = 1, (trap = app_call_descend(APP, depth, &result)) == PLANISH_SUSPENDED; depth++)
        CHECK(resume_at(40) == 0 && result == 101 + depth * (depth + 1) / 2);
    CHECK(trap == PLANISH_TRAP_STACK_EXHAUSTED && depth > 10);
    refusals = 0;
}

static void take_the_fuel_of_an_unbroken_call(void) {
    float half;
    uint8_t byte;
    app_set_fuel(APP, 0);
    CHECK(units_to_finish(app_call_count(APP, 100, &result)) == 101 && result == 5050);
    CHECK(units_to_finish(app_call_halve(APP, 1024, 20, &half)) == 21 && half == 1.0f / 1024);
    CHECK(units_to_finish(app_call_fill(APP, 9)) == 21 && app_read(APP, 8192 + 1279, &byte, 1) == 0 && byte == 9);
    CHECK(units_to_finish(app_call_relay(APP, 77)) == 2 && app_global_flag(APP)->value.i32 == 77);
}

static void see_the_hosts_writes(void) {
    const int32_t zero = 0, word = 42;
    CHECK(app_write(APP, 16384, &zero, 4) == 0);
    app_set_fuel(APP, 5000);
    CHECK(app_call_await_word(APP, 16384, &result) == PLANISH_TRAP_OUT_OF_FUEL && app_write(APP, 16384, &word, 4) == 0);
#ifdef SPARSE
    CHECK(app_write(APP, 40000, &word, 4) == PLANISH_TRAP_OUT_OF_MEMORY && app_write(APP, 40000, &word, 0) == 0);
#endif
    app_set_fuel(APP, 5000);
    CHECK(resume_at(16) == 0 && result == 42);
    app_global_flag(APP)->value.i32 = 0;
    CHECK(app_call_await_flag(APP, &result) == PLANISH_TRAP_OUT_OF_FUEL);
    app_global_flag(APP)->value.i32 = 43;
    app_set_fuel(APP, 5000);
    CHECK(resume_at(16) == 0 && result == 43);
    /* A sparse memory moves the guest's stack to make room for this. */
    suspend_one();
    CHECK(app_write(APP, 0, &word, 4) == 0 && resume_at(24) == 0 && result == 116);
}

static void end_a_suspended_call(void) {
    suspend_one();
    app_cancel(APP);
    check_that_it_is_idle();
    suspend_one();
    app_stop(APP);
    CHECK(resume_at(0) == PLANISH_TRAP_STOPPED && result == -1);
    check_that_it_is_idle();
    suspend_one();
    CHECK(app_init(APP) == 0);
    check_that_it_is_idle();
    suspend_one();
    app_deinit(APP);
    CHECK(!app_is_suspended(APP) && app_init(APP) == 0);
}

static void call_back_in(void) {
    for (int which = NEST_IMPORT; which <= CANCEL; which++) {
        suspend_one();
        behaviour = which, refusals = 1;
        CHECK(resume_at(64) == PLANISH_SUSPENDED && resume_at(0) == 0 && result == 116);
    }
    behaviour = RESTART;
    CHECK(app_call_descend(APP, 2, &result) == PLANISH_TRAP_STOPPED && app_init(APP) == 0);
}

#ifdef THREADS
#include <pthread.h>

static void *resume_here(void *trap) { return *(planish_trap *)trap = app_resume(APP), NULL; }

static planish_trap resume_on_a_thread(size_t stack_bytes) {
    pthread_attr_t attributes;
    pthread_t thread;
    planish_trap trap;
    CHECK(!pthread_attr_init(&attributes) && !pthread_attr_setstacksize(&attributes, stack_bytes));
    CHECK(!pthread_create(&thread, &attributes, resume_here, &trap) && !pthread_join(thread, NULL));
    return trap;
}

static void move_between_threads(void) {
    refusals = 1;
    CHECK(app_call_plunge(APP, 12000, &result) == PLANISH_SUSPENDED);
    CHECK(resume_on_a_thread(128 << 10) == PLANISH_TRAP_STACK_EXHAUSTED && app_is_suspended(APP));
    CHECK(resume_on_a_thread(2 << 20) == 0 && result == 12001);
    suspend_one();
    CHECK(resume_on_a_thread(128 << 10) == 0 && result == 116);
}
#endif

int main(void) {
    void (*const parts[])(void) = {
        initialize_in_slices, wait_in_imports, take_the_fuel_of_an_unbroken_call, see_the_hosts_writes,
        end_a_suspended_call, call_back_in,
#ifdef THREADS
        move_between_threads,
#elif !defined SPARSE
        wait_at_the_stack_limit,
#endif
    };
    (void)wait_at_the_stack_limit;
    for (size_t at = 0; at < sizeof parts / sizeof *parts; at++) parts[at](), check_that_it_is_idle();
    for (size_t at = 0; at < sizeof fenced.after; at++) CHECK(fenced.after[at] == 0xA5);
#ifdef SPARSE
    CHECK(sizeof(app_instance) <= SPARSE && app_peak_ram(APP) <= SPARSE);
#endif
    app_deinit(APP);
    return PASS();
}
