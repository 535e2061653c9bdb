/* Each hook that may wait says "not yet" before every answer. Compiled with --suspend and --wasi. */
#include "app.h"
#include "check.h"

static app_instance app;
static int32_t error, count, suspensions, polls;
static uint32_t written;
static uint64_t slept;
static char output[100];

static int is_early(void) {
    static int calls;
    return ++calls % 2;
}

int32_t app_wasi_read(app_instance *instance, int32_t fd, uint8_t *bytes, uint32_t length) {
    CHECK(instance == &app && fd == 0 && length >= 5);
    if (is_early()) return -PLANISH_WASI_SUSPENDED;
    return memcpy(bytes, "hello", 5), 5;
}

/* The input is gone once a read has begun. */
int32_t app_wasi_poll(app_instance *instance, int32_t fd) {
    CHECK(instance == &app && fd == 0);
    return polls++ ? -6 : 5;
}

int32_t app_wasi_write(app_instance *instance, int32_t fd, const uint8_t *bytes, uint32_t length) {
    CHECK(instance == &app && fd == 1 && written + length <= sizeof output);
    if (is_early()) return -PLANISH_WASI_SUSPENDED;
    memcpy(output + written, bytes, length);
    return written += length, (int32_t)length;
}

int32_t app_wasi_sleep(app_instance *instance, uint64_t nanoseconds) {
    CHECK(instance == &app);
    return is_early() ? -PLANISH_WASI_SUSPENDED : (slept += nanoseconds, 0);
}

int32_t app_wasi_random(app_instance *instance, uint8_t *bytes, uint32_t length) {
    CHECK(instance == &app);
    return is_early() ? -PLANISH_WASI_SUSPENDED : (memset(bytes, 1, length), 0);
}

int32_t app_wasi_clock(app_instance *instance, int32_t clock, uint64_t *nanoseconds) {
    return (void)instance, (void)clock, *nanoseconds = slept, 0;
}

/* Each write gives a sparse memory a new granule below the buffers, which therefore move. */
static int32_t finish(planish_trap trap) {
    for (; trap == PLANISH_SUSPENDED; trap = app_resume(&app))
        CHECK(app_write(&app, 1024u * (uint32_t)++suspensions, "x", 1) == 0);
    CHECK(trap == 0 && error == 0);
    return count;
}

int main(void) {
    char text[5];
    CHECK(app_init(&app) == 0);
    CHECK(finish(app_call_read(&app, 16, 2, &error, &count)) == 5 && suspensions == 1);
    CHECK(finish(app_call_read(&app, 32, 1, &error, &count)) == 5 && suspensions == 2);
    CHECK(app_read(&app, 12288, text, 5) == 0 && !memcmp(text, "hello", 5));
    CHECK(finish(app_call_write(&app, &error, &count)) == 100 && suspensions == 4 && !strcmp(output, "hello"));
    CHECK(finish(app_call_sleep(&app, &error, &count)) == 1 && suspensions == 5 && slept == 7);
    CHECK(finish(app_call_random(&app, &error, &count)) == 0x01010101 && suspensions == 6);
    /* Only the hook that said "not yet" is called again. */
    CHECK(app_call_unblock(&app, &error) == 0 && error == 0);
    polls = 0;
    CHECK(finish(app_call_read(&app, 16, 2, &error, &count)) == 5 && suspensions == 7 && polls == 1);
    return PASS();
}
