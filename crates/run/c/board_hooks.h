/* What is behind WASI's hooks on a board: semihosting, which can neither poll nor sleep. Follows the module's header. */
#include "semihosting.h"

/* With no debugger a call is skipped, which leaves its own number as its result. */
static inline int planish_has_debugger(void) { return semihost(SYS_TICKFREQ, NULL) != SYS_TICKFREQ; }

/* Reads or writes a file, which is opened at its first use. Gives the bytes that were moved, or -EIO. */
static inline int32_t planish_move_bytes(uint32_t *handle, const char *name, uint32_t mode, const uint8_t *bytes,
                                         uint32_t length) {
    if (!*handle) {
        uint32_t name_length = 0;
        while (name[name_length]) name_length++;
        const uint32_t block[3] = {(uint32_t)name, mode, name_length};
        *handle = planish_has_debugger() ? semihost(SYS_OPEN, block) : UINT32_MAX;
    }
    if (*handle == UINT32_MAX) return -PLANISH_WASI_EIO;
    const uint32_t block[3] = {*handle, (uint32_t)bytes, length};
    uint32_t left = semihost(mode == OPEN_TO_READ ? SYS_READ : SYS_WRITE, block);
    return left > length ? -PLANISH_WASI_EIO : (int32_t)(length - left);
}

/* The mode in which the console is opened selects the stream. */
static inline int32_t planish_write_hook(int32_t fd, const uint8_t *bytes, uint32_t length) {
    static uint32_t handles[2];
    int32_t count = planish_move_bytes(&handles[fd == 2], ":tt", fd == 2 ? OPEN_TO_APPEND : OPEN_TO_WRITE, bytes, length);
    return count ? count : -PLANISH_WASI_EIO;
}

/* A failed read looks like the end. */
static inline int32_t planish_read_hook(int32_t fd, uint8_t *bytes, uint32_t length) {
    static uint32_t handle;
    (void)fd;
    return planish_move_bytes(&handle, ":tt", OPEN_TO_READ, bytes, length);
}

static inline int32_t planish_random_hook(uint8_t *bytes, uint32_t length) {
    static uint32_t handle;
    int32_t count = planish_move_bytes(&handle, "/dev/urandom", OPEN_TO_READ, bytes, length);
    return count ? count : -PLANISH_WASI_EIO;
}

static inline int32_t planish_resolution_hook(int32_t clock, uint64_t *nanoseconds) {
    const uint32_t second = 1000000000u;
    uint32_t frequency = clock == 0 ? 1 : semihost(SYS_TICKFREQ, NULL);
    if (!planish_has_debugger() || frequency - 1 >= second) return -PLANISH_WASI_ENOTSUP;
    *nanoseconds = second / frequency;
    return 0;
}

/* The core runs nothing else, so its time is the process's and the thread's too. */
static inline int32_t planish_clock_hook(int32_t clock, uint64_t *nanoseconds) {
    uint64_t tick, ticks = 0;
    if (planish_resolution_hook(clock, &tick)) return -PLANISH_WASI_ENOTSUP;
    if (clock == 0) ticks = semihost(SYS_TIME, NULL);
    else if (semihost(SYS_ELAPSED, &ticks)) return -PLANISH_WASI_ENOTSUP;
    *nanoseconds = ticks * tick;
    return 0;
}

static inline int32_t planish_sleep_hook(uint64_t nanoseconds) {
    uint64_t start = 0, now = 0;
    int32_t failure = planish_clock_hook(1, &start);
    while (!failure && !(failure = planish_clock_hook(1, &now)) && now - start <= nanoseconds) {}
    return failure;
}
