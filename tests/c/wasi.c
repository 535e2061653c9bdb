/* --wasi, with a hostile guest and with hooks that misbehave. The numbers are those of the specification. GROWS says
 * that there is room for one more page, CUT that 8K are kept from 60K up, and BARE that no optional hook is defined. */
#include <setjmp.h>

#include "app.h"
#include "check.h"

enum { AGAIN = 6, BADF = 8, INTR = 27, INVAL = 28, IO = 29, NOSPC = 51, NOTSUP = 58 };
enum { NONBLOCK = 4, ABSOLUTE = 1, CLOCK = 0, READABLE = 1, WRITABLE = 2 };

/* A call gives its errno, or its trap negated. */
#define OUTSIDE (-(int32_t)PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS)
static int32_t outcome;
#ifdef DIRECT
static jmp_buf *catcher;
void planish_trap_handler(planish_trap trap) { outcome = -(int32_t)trap, longjmp(*catcher, 1); }
#define CALL(name, ...) \
    __extension__({ jmp_buf here, *outer = catcher; catcher = &here; \
                    if (!setjmp(here)) outcome = name(__VA_ARGS__); \
                    catcher = outer; outcome; })
#define HOOK(name, ...) int32_t app_wasi_##name(__VA_ARGS__)
#define WITH(function, ...) function(__VA_ARGS__)
#define ON(function) function()
#else
static app_instance app;
static int32_t settle(planish_trap trap) { return trap ? -(int32_t)trap : outcome; }
#define CALL(name, ...) settle(app_call_##name(&app, __VA_ARGS__, &outcome))
#define HOOK(name, ...) int32_t app_wasi_##name(app_instance *instance __attribute__((unused)), __VA_ARGS__)
#define WITH(function, ...) function(&app, __VA_ARGS__)
#define ON(function) function(&app)
#endif

#ifdef CUT
static uint32_t start = 60 << 10, end = 68 << 10;
#else
static uint32_t start = 0, end = 2 << 16;
#endif
enum { RESULT = 62000, LIST = 62016, EVENTS = 63000, TEXT = 64000, DATA = 65536 };

static uint64_t get(uint32_t address, uint32_t bytes) {
    uint64_t value = 0;
    CHECK(WITH(app_read, address, &value, bytes) == 0);
    return value;
}
static void put(uint32_t address, uint64_t value, uint32_t bytes) { CHECK(WITH(app_write, address, &value, bytes) == 0); }
static void list(uint32_t index, uint32_t address, uint32_t length) { put(LIST + 8 * index, (uint64_t)length << 32 | address, 8); }

static int holds(uint32_t address, const char *text, uint32_t length) {
    char copy[32];
    return WITH(app_read, address, copy, length) == 0 && !memcmp(copy, text, length);
}

/* The hooks. After `honest_calls` more of them, the next returns `lie` and does nothing. */
static int32_t calls, honest_calls = -1, lie, last_fd;
static uint32_t written, offered;
static char output[32];
static uint64_t now, slept;
static void (*interruption)(void);

static void lie_after(int32_t count, int32_t result) { honest_calls = count, lie = result, written = calls = 0; }

static int is_lying(void) {
    void (*action)(void) = interruption;
    interruption = NULL;
    if (action) action();
    calls++;
    return honest_calls >= 0 && honest_calls-- == 0;
}

static void check_lent(const uint8_t *bytes, uint32_t length) {
    const uint8_t *first = WITH(app_memory, start, end - start);
    CHECK(length > 0 && length <= end - start && (uintptr_t)bytes - (uintptr_t)first <= end - start - length);
}

HOOK(write, int32_t fd, const uint8_t *bytes, uint32_t length) {
    check_lent(bytes, length);
    CHECK((last_fd = fd) == 1 || fd == 2);
    if (is_lying()) return lie;
    if (written + length <= sizeof output) memcpy(output + written, bytes, length);
    written += length;
    return (int32_t)length;
}

HOOK(read, int32_t fd, uint8_t *bytes, uint32_t length) {
    if ((offered = length) > 64) check_lent(bytes, length);
    CHECK(fd == 0 && length > 0);
    if (is_lying()) return lie;
    if (length > 8) length = 8;
    memcpy(bytes, "12345678", length);
    return (int32_t)length;
}

HOOK(random, uint8_t *bytes, uint32_t length) {
    check_lent(bytes, offered = length);
    if (is_lying()) return lie;
    memset(bytes, 0x5a, length < 16 ? length : 16);
    return 0;
}

/* The time of day has ticks of 1000. */
HOOK(clock, int32_t clock, uint64_t *nanoseconds) {
    CHECK(clock >= 0 && clock <= 3);
    if (is_lying()) return lie;
    *nanoseconds = clock ? now : now - now % 1000 + ((uint64_t)1 << 60);
    return 0;
}

/* It overruns by as much again. One for long is interrupted. */
HOOK(sleep, uint64_t nanoseconds) {
    CHECK(nanoseconds > 0);
    if (nanoseconds > 100000000) return slept = nanoseconds, -PLANISH_WASI_EINTR;
    slept += nanoseconds, now += 2 * nanoseconds;
    return 0;
}

#ifndef BARE
static uint64_t ready_at;

HOOK(argument, uint32_t index, uint8_t *bytes, uint32_t length, uint32_t offset) {
    static const char *const arguments[] = {"app", "", "two words"};
    if (length) check_lent(bytes, length);
    return is_lying() ? lie : planish_copy_string(index < 3 ? arguments[index] : NULL, bytes, length, offset);
}
HOOK(variable, uint32_t index, uint8_t *bytes, uint32_t length, uint32_t offset) {
    return planish_copy_string(index ? NULL : "A=b", bytes, length, offset);
}
HOOK(isatty, int32_t fd) { return fd == 2; }
HOOK(poll, int32_t fd) { return now < ready_at ? -PLANISH_WASI_EAGAIN : fd == 2 ? 0 : 3; }
HOOK(resolution, int32_t clock, uint64_t *nanoseconds) { return *nanoseconds = 1000, clock ? -PLANISH_WASI_ENOTSUP : 0; }
#endif

static int32_t write_list(int32_t fd, int32_t count) { return CALL(fd_write, fd, LIST, count, RESULT); }
static int32_t read_list(int32_t count) { return CALL(fd_read, 0, LIST, count, RESULT); }

static void check_writes(void) {
    list(0, DATA + 4, 4), list(1, UINT32_MAX, 0), list(2, DATA, 4);
    lie_after(-1, 0);
    CHECK(write_list(2, 3) == 0 && get(RESULT, 4) == 8 && !memcmp(output, "warefirm", 8) && last_fd == 2);
    CHECK(CALL(fd_write, 1, -1, 0, RESULT) == 0 && get(RESULT, 4) == 0);
    CHECK(write_list(0, 3) == BADF && write_list(3, 3) == BADF && write_list(-1, 3) == BADF && write_list(1 << 29 | 1, 3) == BADF);
    CHECK(write_list(1, 1025) == INVAL && write_list(1, 1 << 29) == INVAL);

    /* What the hook returns at its first call or its second, and what the guest then gets. */
    const int32_t cases[][4] = {{0, 3, 0, 3}, {1, 1, 0, 5}, {0, 0, 0, 0}, {0, -NOSPC, NOSPC, 99}, {1, -NOSPC, 0, 4}, {0, 5, IO, 99},
                                {1, 5, 0, 4}, {0, INT32_MAX, IO, 99}, {0, INT32_MIN, IO, 99}, {0, -77, IO, 99}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        lie_after(cases[i][0], cases[i][1]), put(RESULT, 99, 4);
        CHECK(write_list(1, 3) == cases[i][2] && get(RESULT, 4) == (uint64_t)cases[i][3] && calls == cases[i][0] + 1);
    }
}

static void check_reads(void) {
    list(0, 1, 0), list(1, TEXT + 10, 2), list(2, 1, 0), list(3, TEXT, 10), put(TEXT, 0, 8);
    lie_after(-1, 0);
    CHECK(read_list(4) == 0 && get(RESULT, 4) == 8 && calls == 1 && holds(TEXT + 10, "12", 2) && holds(TEXT, "345678", 7));
    CHECK(read_list(1) == 0 && get(RESULT, 4) == 0 && calls == 1 && CALL(fd_read, 1, LIST, 4, RESULT) == BADF);
    for (uint32_t first = 2; first <= 200; first += 198) {
        list(1, TEXT + 10, first);
        lie_after(0, 0);
        CHECK(read_list(4) == 0 && get(RESULT, 4) == 0);
        lie_after(0, (int32_t)offered + 1);
        CHECK(read_list(4) == IO);
        lie_after(0, -AGAIN);
        CHECK(read_list(4) == AGAIN);
    }
    /* A count of bytes that were never written shows the guest nothing of the host's. */
    list(1, TEXT + 10, 2), lie_after(0, 12);
    CHECK(read_list(4) == 0 && get(TEXT, 8) == 0 && get(TEXT + 8, 4) == 0);
    /* The input lands on the list, and makes a wild buffer of the next. */
    list(0, LIST + 8, 4), list(1, TEXT, 4);
    CHECK(read_list(2) == OUTSIDE);
}

static void check_descriptors(void) {
#ifdef BARE
    CHECK(CALL(fd_fdstat_get, 1, TEXT) == 0 && get(TEXT, 8) == 2 && CALL(fd_fdstat_set_flags, 1, NONBLOCK) == NOTSUP);
#else
    CHECK(CALL(fd_fdstat_get, 1, TEXT) == 0 && get(TEXT, 8) == 0 && CALL(fd_fdstat_set_flags, 1, NONBLOCK) == 0);
    CHECK(CALL(fd_fdstat_get, 1, TEXT) == 0 && get(TEXT, 8) == NONBLOCK << 16);
    list(0, DATA, 8), lie_after(-1, 0), ready_at = now + 1;
    CHECK(write_list(1, 1) == AGAIN && calls == 0);
    ready_at = 0;
    CHECK(write_list(1, 1) == 0 && get(RESULT, 4) == 8 && calls == 3 && !memcmp(output, "firmware", 8));
#endif
    CHECK(CALL(fd_filestat_get, 2, TEXT) == 0 && get(TEXT + 16, 8) == 2 && get(TEXT + 24, 8) == 1);
    list(0, DATA, 8);
    CHECK(CALL(fd_renumber, 2, 0) == 0 && write_list(0, 1) == 0 && last_fd == 2 && write_list(2, 1) == BADF && read_list(1) == BADF);
    CHECK(CALL(fd_renumber, 1, 2) == BADF && CALL(fd_close, 1) == 0 && CALL(fd_close, 1) == BADF && CALL(fd_close, 4) == BADF);
    CHECK(ON(app_init) == 0);
    list(0, DATA, 8);
    CHECK(write_list(1, 1) == 0 && write_list(2, 1) == 0 && write_list(0, 1) == BADF);
}

static void check_strings(void) {
    CHECK(CALL(args_sizes_get, RESULT, RESULT + 4) == 0 && CALL(args_get, LIST, TEXT) == 0);
#ifdef BARE
    CHECK(get(RESULT, 8) == 0 && CALL(environ_sizes_get, RESULT, RESULT + 4) == 0 && get(RESULT, 8) == 0);
#else
    CHECK(get(RESULT, 4) == 3 && get(RESULT + 4, 4) == 15 && holds(TEXT, "app\0\0two words", 15));
    CHECK(get(LIST, 4) == TEXT && get(LIST + 4, 4) == TEXT + 4 && get(LIST + 8, 4) == TEXT + 5);
    CHECK(CALL(args_get, (int32_t)end - 12, TEXT) == 0 && CALL(args_get, (int32_t)end - 11, TEXT) == OUTSIDE);
    CHECK(CALL(args_get, LIST, (int32_t)end - 15) == 0 && CALL(args_get, LIST, (int32_t)end - 14) == OUTSIDE);
    CHECK(CALL(environ_get, LIST, TEXT) == 0 && holds(TEXT, "A=b", 4));
    lie_after(1, INT32_MAX);
    CHECK(CALL(args_sizes_get, RESULT, RESULT + 4) == 1);
    lie_after(0, 1 << 20);
    CHECK(CALL(args_get, LIST, TEXT) == OUTSIDE);
#endif
}

static void check_clocks_and_random_bytes(void) {
    now = 0x123456789;
    CHECK(CALL(clock_time_get, 1, 0, RESULT) == 0 && get(RESULT, 8) == now && CALL(clock_time_get, 4, 0, RESULT) == INVAL);
    lie_after(0, -NOTSUP);
    CHECK(CALL(clock_time_get, 0, 0, RESULT) == NOTSUP);
    lie_after(0, 0);
    CHECK(CALL(clock_time_get, 0, 0, RESULT) == 0 && get(RESULT, 8) == 0);
    CHECK(CALL(clock_res_get, -1, RESULT) == INVAL && CALL(clock_res_get, 0, RESULT) == 0);
#ifdef BARE
    CHECK(get(RESULT, 8) == 1);
#else
    CHECK(get(RESULT, 8) == 1000 && CALL(clock_res_get, 1, RESULT) == NOTSUP);
#endif
    CHECK(CALL(random_word, TEXT) == 0x5a5a5a5a && CALL(random_get, -1, 0) == 0);
    lie_after(0, 3);
    CHECK(CALL(random_get, TEXT, 8) == 0 && calls == 2 && offered == 5);
    lie_after(0, 9);
    CHECK(CALL(random_get, TEXT, 8) == IO);
}

static void subscribe(uint32_t index, uint32_t tag, uint32_t subject, uint64_t timeout, uint32_t flags) {
    uint32_t at = LIST + 48 * index;
    put(at, 0xabcdef0000000000 + index, 8), put(at + 8, tag, 1), put(at + 16, subject, 4), put(at + 24, timeout, 8), put(at + 40, flags, 2);
}

/* Gives the count of events, or -1. */
static int32_t poll_for(int32_t count) {
    slept = 0;
    return CALL(poll_oneoff, LIST, EVENTS, count, RESULT) ? -1 : (int32_t)get(RESULT, 4);
}

static int is_event(uint32_t position, uint32_t index, uint32_t tag, uint32_t error) {
    return get(EVENTS + 32 * position, 8) == 0xabcdef0000000000 + index && get(EVENTS + 32 * position + 8, 3) == (tag << 16 | error);
}

static void check_polls(void) {
    now = 5000;
    subscribe(0, CLOCK, 1, 700, 0), subscribe(1, CLOCK, 0, 300, 0), subscribe(2, CLOCK, 1, 5400, ABSOLUTE);
    CHECK(poll_for(3) == 2 && slept == 300 && is_event(0, 1, CLOCK, 0) && is_event(1, 2, CLOCK, 0));
    /* A coarse clock is waited for until it shows the deadline. */
    subscribe(0, CLOCK, 0, ((uint64_t)1 << 60) + 5100, ABSOLUTE);
    CHECK(poll_for(1) == 1 && now == 6000);
    subscribe(0, CLOCK, 4, 1, 0), subscribe(1, CLOCK, 1, 1, 2), subscribe(2, CLOCK, 2, 1, 0), subscribe(3, READABLE, 3, 0, 0);
    subscribe(4, CLOCK, 1, 1, 0);
    CHECK(poll_for(5) == 4 && !slept && is_event(0, 0, CLOCK, INVAL) && is_event(1, 1, CLOCK, INVAL));
    CHECK(is_event(2, 2, CLOCK, NOTSUP) && is_event(3, 3, READABLE, BADF));
    subscribe(0, CLOCK, 1, UINT64_MAX - 1, 0);
    CHECK(CALL(poll_oneoff, LIST, EVENTS, 1, RESULT) == INTR && slept == UINT64_MAX - 1);
    subscribe(0, 3, 0, 0, 0);
    CHECK(CALL(poll_oneoff, LIST, EVENTS, 1, RESULT) == INVAL && CALL(poll_oneoff, LIST, EVENTS, 0, RESULT) == INVAL);

    subscribe(0, READABLE, 0, 0, 0), subscribe(1, WRITABLE, 2, 0, 0), subscribe(2, WRITABLE, 0, 0, 0);
    CHECK(poll_for(3) == 2 && is_event(0, 0, READABLE, 0) && is_event(1, 1, WRITABLE, 0));
#ifndef BARE
    CHECK(get(EVENTS + 16, 8) == 3 && get(EVENTS + 24, 2) == 0 && get(EVENTS + 32 + 24, 2) == 1);
    /* The overrun of each short sleep counts toward a delay. */
    subscribe(1, CLOCK, 1, 10000000, 0), ready_at = now + 15000000;
    CHECK(poll_for(2) == 1 && is_event(0, 1, CLOCK, 0) && slept == 5000000);
    CHECK(poll_for(2) == 1 && is_event(0, 0, READABLE, 0) && slept == 3000000);
#endif
}

/* Every pointer at each edge of memory. A call that traps has moved nothing. */
static void check_edges(void) {
    const uint32_t wild[] = {start - 1, end - 3, end, 1u << 31, UINT32_MAX - 3, UINT32_MAX};
    for (size_t i = 0; i < sizeof wild / sizeof *wild; i++) {
        int32_t at = (int32_t)wild[i];
        lie_after(-1, 0), list(0, TEXT, 4), list(1, wild[i], 4);
        CHECK(write_list(1, 2) == OUTSIDE && CALL(fd_write, 1, at, 1, RESULT) == OUTSIDE && CALL(fd_write, 1, LIST, 1, at) == OUTSIDE);
        CHECK(read_list(2) == OUTSIDE && CALL(fd_read, 0, at, 1, RESULT) == OUTSIDE && CALL(fd_read, 0, LIST, 1, at) == OUTSIDE);
        list(1, TEXT, wild[i] == start - 1 ? end - TEXT + 1 : wild[i]);
        CHECK(write_list(1, 2) == OUTSIDE && read_list(2) == OUTSIDE && CALL(random_get, TEXT, (int32_t)get(LIST + 12, 4)) == OUTSIDE);
        subscribe(0, CLOCK, 1, 1, ABSOLUTE);
        CHECK(CALL(poll_oneoff, at, EVENTS, 1, RESULT) == OUTSIDE && CALL(poll_oneoff, LIST, at, 1, RESULT) == OUTSIDE);
        CHECK(CALL(poll_oneoff, LIST, EVENTS, 1, at) == OUTSIDE && CALL(random_get, at, 4) == OUTSIDE && calls == 0);
        CHECK(CALL(clock_time_get, 1, 0, at) == OUTSIDE && CALL(clock_res_get, 0, at) == OUTSIDE);
        CHECK(CALL(fd_fdstat_get, 1, at) == OUTSIDE && CALL(fd_filestat_get, 1, at) == OUTSIDE);
        CHECK(CALL(args_sizes_get, at, RESULT) == OUTSIDE && CALL(environ_sizes_get, RESULT, at) == OUTSIDE);
    }
    /* The products of these counts wrap. */
    CHECK(CALL(poll_oneoff, LIST, EVENTS, 1 << 28, RESULT) == INVAL && CALL(poll_oneoff, LIST, EVENTS, 1 << 17, RESULT) == OUTSIDE);
    list(0, start, end - start), list(1, end - 1, 1);
    CHECK(CALL(fd_write, 1, LIST, 2, (int32_t)end - 4) == 0 && get(end - 4, 4) == end - start + 1);
    CHECK(CALL(random_get, (int32_t)end - 4, 4) == 0 && CALL(fd_filestat_get, 1, (int32_t)end - 64) == 0);
}

static uint32_t next_number(void) {
    static uint32_t state = 1;
    const uint32_t near[] = {0, 0, start, end, LIST, LIST, TEXT, 1u << 31};
    state = state * 1664525 + 1013904223;
    return near[state >> 29] + (state >> 28 & 1 ? state >> 20 & 3 : (state >> 20 & 127) - 64);
}

/* The hooks check each pointer that they get. */
static void make_random_calls(void) {
    int32_t successes = 0;
    for (int round = 0; round < 4000; round++) {
        int32_t a = (int32_t)next_number(), b = (int32_t)next_number(), c = (int32_t)next_number(), count = round / 8 % 4, result;
        for (uint32_t i = 0; i < 3; i++) list(i, next_number(), next_number());
        lie_after(round % 5 ? -1 : round % 3, (int32_t)next_number());
        switch (round % 8) {
        case 0: result = CALL(fd_write, 1, round % 3 ? LIST : a, count, b); break;
        case 1: result = CALL(fd_read, 0, round % 3 ? LIST : a, count, b); break;
        case 2: result = CALL(fd_write, a, b, c, RESULT); break;
        case 3: result = CALL(random_get, a, b); break;
        case 4: result = CALL(args_get, a, b); break;
        case 5: result = CALL(fd_fdstat_get, a & 3, b); break;
        case 6: result = CALL(clock_time_get, a & 7, b, c); break;
        default: result = CALL(poll_oneoff, a, b, count, c); break;
        }
        CHECK(result == OUTSIDE || (result >= 0 && result <= 76));
        successes += !result;
    }
    CHECK(successes > 400);
    lie_after(-1, 0);
}

static void close_and_spoil_the_list(void) {
    CHECK(CALL(fd_close, 2) == 0 && CALL(random_get, -1, 1) == OUTSIDE);
    list(1, end - 1, 2);
}

static void initialize(void) {
    CHECK(ON(app_init) == 0);
#ifdef GROWS
    end -= 1 << 16;
#endif
}

static void check_reentry(void) {
    list(0, DATA, 4), list(1, DATA, 4), interruption = close_and_spoil_the_list, written = 0;
    CHECK(write_list(2, 2) == OUTSIDE && written == 4 && write_list(2, 1) == BADF);
    interruption = initialize;
    CHECK(CALL(clock_time_get, 1, 0, RESULT) == -(int32_t)PLANISH_TRAP_STOPPED);
}

#ifdef FUEL
static void stop(void) { ON(app_stop); }

static void check_fuel(void) {
    list(0, DATA, 4), list(1, DATA, 0), list(2, DATA, 200), lie_after(-1, 0);
    WITH(app_set_fuel, 5);
    CHECK(write_list(1, 3) == 0 && ON(app_fuel) == 2 && calls == 2);
    CHECK(write_list(1, 3) == -(int32_t)PLANISH_TRAP_OUT_OF_FUEL && calls == 2);
    WITH(app_set_fuel, 100);
    subscribe(0, CLOCK, 1, 700, 0), subscribe(1, CLOCK, 1, 300, 0);
    CHECK(poll_for(2) == 1 && ON(app_fuel) == 96 && CALL(args_sizes_get, RESULT, RESULT) == 0 && ON(app_fuel) == 93);
    /* A stream that is never ready holds the guest only while it has fuel. */
    subscribe(0, READABLE, 0, 0, 0), ready_at = UINT64_MAX;
    CHECK(CALL(poll_oneoff, LIST, EVENTS, 1, RESULT) == -(int32_t)PLANISH_TRAP_OUT_OF_FUEL);
    WITH(app_set_fuel, 100);
    list(0, DATA, 4), list(1, DATA, 4), interruption = stop, calls = 0;
    CHECK(write_list(1, 2) == -(int32_t)PLANISH_TRAP_STOPPED && calls == 1);
    WITH(app_set_fuel, 100);
}
#endif

int main(void) {
#ifndef DIRECT
    MAKE_DIRTY(app);
#endif
    CHECK(ON(app_init) == 0 && ON(app_exit_status) == 0);
    check_writes(), check_reads(), check_descriptors(), check_strings(), check_clocks_and_random_bytes(), check_polls();
    check_edges();
#ifdef GROWS
    CHECK(CALL(grow, 1) == 2);
    end += 1 << 16;
    check_edges();
#endif
    make_random_calls(), check_reentry();
#ifdef FUEL
    check_fuel();
#endif
    CHECK(CALL(quit, -300) == -(int32_t)PLANISH_TRAP_EXIT && ON(app_exit_status) == -300);
    CHECK(CALL(quit, 0) == -(int32_t)PLANISH_TRAP_EXIT && ON(app_exit_status) == 0);
    CHECK(CALL(quit, 1) == -(int32_t)PLANISH_TRAP_EXIT && ON(app_init) == 0 && ON(app_exit_status) == 0);
    return PASS();
}
