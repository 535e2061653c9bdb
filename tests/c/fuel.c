/* Fuel is the same count on every target, at every level and under both ABIs. Compiled with --fuel. */
#define _POSIX_C_SOURCE 200809L

#include "app.h"
#include "check.h"

/* CALL gives the trap of a call, and the others are the header's functions, under either ABI. */
#ifdef DIRECT
#include <setjmp.h>
static jmp_buf *innermost;
static planish_trap caught;
void planish_trap_handler(planish_trap trap) {
    caught = trap;
    longjmp(*innermost, 1);
}
#define ATTEMPT(call) \
    __extension__({ \
        jmp_buf here, *outer = innermost; \
        innermost = &here; \
        caught = 0; \
        if (!setjmp(here)) call; \
        innermost = outer; \
        caught; \
    })
#define CALL(name, ...) ATTEMPT(name(__VA_ARGS__))
#define CALL0(name) ATTEMPT(name())
#define COMPUTE(name, argument) ATTEMPT(result = name(argument))
#define TRIPS() ATTEMPT(result = trips())
#define INIT() ATTEMPT(caught = app_init())
#define DEINIT() app_deinit()
#define SET_FUEL(units) app_set_fuel(units)
#define ADD_FUEL(units) app_add_fuel(units)
#define FUEL() app_fuel()
#define STOP() app_stop()
#else
static app_instance app;
#define CALL(name, ...) app_call_##name(&app, __VA_ARGS__)
#define CALL0(name) app_call_##name(&app)
#define COMPUTE(name, argument) app_call_##name(&app, argument, &result)
#define TRIPS() app_call_trips(&app, &result)
#define INIT() app_init(&app)
#define DEINIT() app_deinit(&app)
#define SET_FUEL(units) app_set_fuel(&app, units)
#define ADD_FUEL(units) app_add_fuel(&app, units)
#define FUEL() app_fuel(&app)
#define STOP() app_stop(&app)
#endif

static int32_t result, visits;
static enum { WATCH, REFUEL, TOP_UP, HALT, REENTER } behaviour;

static void on_visit(int32_t trip) {
    visits++;
    if (behaviour == WATCH) CHECK(FUEL() == 100u - 2 - (uint32_t)trip);
    if (behaviour == REFUEL) SET_FUEL(1);
    if (behaviour == TOP_UP && trip == 2000) STOP();
    if (behaviour == TOP_UP) ADD_FUEL(1);
    if (behaviour == HALT && trip == 3) STOP();
    if (behaviour == REENTER) CHECK(CALL(count, 10) == 0);
}

#ifdef DIRECT
void visit(int32_t trip) { on_visit(trip); }
#else
planish_trap app_import_host_visit(app_instance *instance, int32_t trip) {
    (void)instance;
    on_visit(trip);
    return 0;
}
#endif

#ifdef __linux__
#include <pthread.h>
#include <time.h>

static void *stop_after_a_while(void *nothing) {
    nanosleep(&(struct timespec){0, 20 * 1000 * 1000}, NULL);
    STOP();
    return nothing;
}

static void stop_soon(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, stop_after_a_while, NULL) == 0 && pthread_detach(thread) == 0);
}
#elif defined __riscv
#define MTIME (*(volatile uint64_t *)0x200BFF8)
#define MTIMECMP (*(volatile uint64_t *)0x2004000)
enum { MIE_TIMER = 1 << 7, MSTATUS_MIE = 1 << 3 };

__attribute__((interrupt, aligned(4))) static void on_tick(void) {
    __asm__ volatile("csrc mie, %0" ::"r"(MIE_TIMER));
    STOP();
}

static void stop_soon(void) {
    MTIMECMP = MTIME + 200000;
    __asm__ volatile("csrw mtvec, %0\n csrs mie, %1\n csrs mstatus, %2" ::"r"(on_tick), "r"(MIE_TIMER), "r"(MSTATUS_MIE));
}
#else
#define SYSTICK ((volatile uint32_t *)0xE000E010)
#define VTOR (*(volatile uintptr_t *)0xE000ED08)

static void on_tick(void) {
    SYSTICK[0] = 0;
    STOP();
}

static void stop_soon(void) {
    __attribute__((aligned(512))) static void (*volatile vectors[16])(void);
    vectors[15] = on_tick;
    VTOR = (uintptr_t)vectors;
    SYSTICK[1] = 500000, SYSTICK[2] = 0, SYSTICK[0] = 7;
}
#endif

static uint32_t mix_in_c(uint32_t n) {
    uint32_t v[12] = {0};
    for (uint32_t left = n; left; left--) {
        v[0] += v[11] ^ left;
        for (int i = 1; i < 12; i++) v[i] = i % 2 ? v[i] + v[i - 1] : v[i] ^ v[i - 1];
    }
    return v[11] + n;
}

static void check_counts(void) {
    /* Either side of the end of a slice. */
    static const uint32_t lengths[] = {1, 7, 1022, 1023, 1024, 5000};
    for (volatile size_t i = 0; i < sizeof lengths / sizeof *lengths; i++) {
        volatile uint32_t n = lengths[i];
        SET_FUEL(n + 1);
        CHECK(CALL(count, (int32_t)n) == 0 && FUEL() == 0);
        SET_FUEL(n);
        CHECK(CALL(count, (int32_t)n) == PLANISH_TRAP_OUT_OF_FUEL && FUEL() == 0);
        CHECK(TRIPS() == PLANISH_TRAP_OUT_OF_FUEL);
        SET_FUEL(1);
        CHECK(TRIPS() == 0 && result == (int32_t)n - 1);
    }
    /* fib(15) makes 2 * fib(16) - 1 calls. The fuel needs both of its words. */
    SET_FUEL((1ull << 32) + 100);
    CHECK(COMPUTE(fib, 15) == 0 && result == 610 && FUEL() == (1ull << 32) + 100 - 1973);
    SET_FUEL(100);
    CHECK(CALL0(overrun) == PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS && FUEL() == 100 - 18);
    SET_FUEL(10000);
    CHECK(COMPUTE(mix, 3000) == 0 && (uint32_t)result == mix_in_c(3000) && FUEL() == 10000 - 3001);
    CHECK(CALL0(spin) == PLANISH_TRAP_OUT_OF_FUEL);
    SET_FUEL(100000);
    CHECK(CALL0(ping) == PLANISH_TRAP_OUT_OF_FUEL);
}

static void check_imports(void) {
    SET_FUEL(100), behaviour = WATCH;
    CHECK(CALL(tour, 5) == 0 && visits == 5 && FUEL() == 94);
    SET_FUEL(2), behaviour = REFUEL;
    CHECK(CALL(tour, 2000) == 0 && FUEL() == 1);
    SET_FUEL(7), behaviour = TOP_UP, visits = 0;
    CHECK(CALL(tour, 3000) == PLANISH_TRAP_STOPPED && visits == 2001 && FUEL() == 6);
    ADD_FUEL(UINT64_MAX);
    CHECK(FUEL() == UINT64_MAX);
    SET_FUEL(100), behaviour = REENTER;
    CHECK(CALL(tour, 3) == 0 && FUEL() == 100 - 4 - 3 * 11);
    SET_FUEL(100), behaviour = HALT, visits = 0;
    CHECK(CALL(tour, 50) == PLANISH_TRAP_STOPPED && visits == 4 && FUEL() == 95);
    CHECK(CALL(count, 1) == PLANISH_TRAP_STOPPED && FUEL() == 95);
}

int main(void) {
#ifndef DIRECT
    MAKE_DIRTY(app);
#endif
    /* The start function takes six units, of no end of them or of what the host gave beforehand. */
    CHECK(INIT() == 0 && FUEL() == UINT64_MAX - 6);
    DEINIT(), SET_FUEL(5);
    CHECK(INIT() == PLANISH_TRAP_OUT_OF_FUEL);
    DEINIT(), SET_FUEL(10), STOP();
    CHECK(INIT() == 0 && FUEL() == 4);
    /* The next instance in the same storage inherits none. */
    DEINIT();
    CHECK(INIT() == 0 && FUEL() == UINT64_MAX - 6);

    check_counts();
    check_imports();

    SET_FUEL(UINT64_MAX);
    stop_soon();
    CHECK(CALL0(spin) == PLANISH_TRAP_STOPPED);
    SET_FUEL(2);
    CHECK(CALL(count, 1) == 0);
    return PASS();
}
