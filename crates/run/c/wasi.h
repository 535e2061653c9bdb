/* The part of WASI preview 1 that an emulator serves: no files but the standard streams, which behave as pipes.
 * The glue includes this. Each function takes its arguments in slots, and gives an errno. */
#include "driver.h"
#include "wasi_platform.h"

enum { WASI_IOV_MAX = 1024, WASI_PIPE_BUF = 4096 };
enum { WASI_APPEND = 1 << 0, WASI_NONBLOCK = 1 << 2, WASI_ALL_FLAGS = (1 << 5) - 1 };

/* Strings that lie one after the other, each with its NUL. */
struct wasi_strings {
    uint32_t count, bytes;
    const char *text;
};

extern const struct wasi_strings wasi_arguments, wasi_environment;

static struct wasi_descriptor {
    uint8_t is_open, stream, flags;
} wasi_descriptors[WASI_STREAMS] = {{1, 0, 0}, {1, 1, 0}, {1, 2, 0}};

static int wasi_is_open(int32_t fd) { return (uint32_t)fd < WASI_STREAMS && wasi_descriptors[fd].is_open; }

/* So many bytes of the guest's memory, or NULL. An empty range may have any address. */
static uint8_t *wasi_range(uint32_t address, uint64_t bytes) {
    static uint8_t nothing;
    if (!bytes) return &nothing;
    if (!modules[0].memory || address + bytes > UINT32_MAX || address < modules[0].first_address) return NULL;
    address -= modules[0].first_address;
    uint8_t *start = modules[0].memory(instances[0].storage, 0, (uint32_t)(address + bytes));
    return start ? start + address : NULL;
}

static uint32_t wasi_word(const uint8_t *at) { return at[0] | at[1] << 8 | at[2] << 16 | (uint32_t)at[3] << 24; }
static uint64_t wasi_long(const uint8_t *at) { return wasi_word(at) | (uint64_t)wasi_word(at + 4) << 32; }
static uint64_t wasi_least(uint64_t a, uint64_t b) { return a < b ? a : b; }

/* Stores a little-endian number, which is zero past its first 8 bytes. */
static int32_t wasi_store(uint32_t address, uint64_t value, uint32_t bytes) {
    uint8_t *to = wasi_range(address, bytes);
    if (!to) return WASI_FAULT;
    for (uint32_t i = 0; i < bytes; i++, value >>= 8) to[i] = (uint8_t)value;
    return WASI_SUCCESS;
}

static int32_t wasi_sizes(const struct wasi_strings *strings, const slot *in) {
    return wasi_store(in[0].i32, strings->count, 4) | wasi_store(in[1].i32, strings->bytes, 4);
}

static int32_t wasi_copy(const struct wasi_strings *strings, const slot *in) {
    uint32_t pointers = in[0].i32, text = in[1].i32;
    uint8_t *to = wasi_range(text, strings->bytes);
    if (!to || !wasi_range(pointers, 4 * strings->count)) return WASI_FAULT;
    for (uint32_t i = 0, started = 0; i < strings->bytes; i++) {
        if (i == 0 || strings->text[i - 1] == 0) wasi_store(pointers + 4 * started++, text + i, 4);
        to[i] = (uint8_t)strings->text[i];
    }
    return WASI_SUCCESS;
}

static int32_t wasi_args_sizes_get(const slot *in) { return wasi_sizes(&wasi_arguments, in); }
static int32_t wasi_args_get(const slot *in) { return wasi_copy(&wasi_arguments, in); }
static int32_t wasi_environ_sizes_get(const slot *in) { return wasi_sizes(&wasi_environment, in); }
static int32_t wasi_environ_get(const slot *in) { return wasi_copy(&wasi_environment, in); }

static int32_t wasi_clock_res_get(const slot *in) {
    if ((uint32_t)in[0].i32 >= CLOCKS) return WASI_INVAL;
    return wasi_store(in[1].i32, platform_clock_resolution((enum clock)in[0].i32), 8);
}

static int32_t wasi_clock_time_get(const slot *in) {
    if ((uint32_t)in[0].i32 >= CLOCKS) return WASI_INVAL;
    return wasi_store(in[2].i32, platform_clock((enum clock)in[0].i32), 8);
}

static int32_t wasi_fd_close(const slot *in) {
    if (!wasi_is_open(in[0].i32)) return WASI_BADF;
    wasi_descriptors[in[0].i32].is_open = 0;
    return WASI_SUCCESS;
}

static int32_t wasi_fd_renumber(const slot *in) {
    if (!wasi_is_open(in[0].i32) || !wasi_is_open(in[1].i32)) return WASI_BADF;
    struct wasi_descriptor *from = &wasi_descriptors[in[0].i32], *to = &wasi_descriptors[in[1].i32];
    to->stream = from->stream;
    to->flags = from->flags;
    from->is_open = from == to;
    return WASI_SUCCESS;
}

/* A pipe is of the type "unknown", which is 0. Its flags follow at offset 2, and its rights at offset 8. */
static int32_t wasi_fd_fdstat_get(const slot *in) {
    enum { TO_READ = 1 << 1, TO_SET_FLAGS = 1 << 3, TO_WRITE = 1 << 6, TO_GET_STATUS = 1 << 21, TO_POLL = 1 << 27 };
    if (!wasi_is_open(in[0].i32)) return WASI_BADF;
    const struct wasi_descriptor *descriptor = &wasi_descriptors[in[0].i32];
    uint32_t rights = (descriptor->stream ? TO_WRITE : TO_READ) | TO_SET_FLAGS | TO_GET_STATUS | TO_POLL;
    if (wasi_store(in[1].i32, (uint32_t)descriptor->flags << 16, 24)) return WASI_FAULT;
    return wasi_store((uint32_t)in[1].i32 + 8, rights, 8);
}

static int32_t wasi_fd_fdstat_set_flags(const slot *in) {
    if (!wasi_is_open(in[0].i32)) return WASI_BADF;
    if (in[1].i32 & ~WASI_ALL_FLAGS) return WASI_INVAL;
    if (in[1].i32 & WASI_NONBLOCK && !wasi_can_poll) return WASI_NOTSUP;
    wasi_descriptors[in[0].i32].flags = in[1].i32 & (WASI_APPEND | WASI_NONBLOCK);
    return WASI_SUCCESS;
}

/* Here a pipe has the type of a stream socket, which is wasi-libc's DT_FIFO. */
static int32_t wasi_fd_filestat_get(const slot *in) {
    enum { TYPE = 16, LINKS = 24, STREAM_SOCKET = 6 };
    uint32_t address = in[1].i32;
    if (!wasi_is_open(in[0].i32)) return WASI_BADF;
    if (wasi_store(address, 0, 64)) return WASI_FAULT;
    return wasi_store(address + TYPE, STREAM_SOCKET, 1) | wasi_store(address + LINKS, 1, 8);
}

static int32_t wasi_fd_allocate(const slot *in) {
    if (!wasi_is_open(in[0].i32)) return WASI_BADF;
    if (in[1].i64 < 0 || in[2].i64 <= 0) return WASI_INVAL;
    return wasi_descriptors[in[0].i32].stream ? WASI_SPIPE : WASI_BADF;
}

static int32_t wasi_fd_seek(const slot *in) {
    return !wasi_is_open(in[0].i32) ? WASI_BADF : (uint32_t)in[2].i32 > 2 ? WASI_INVAL : WASI_SPIPE;
}

static int32_t wasi_path_symlink(const slot *in) { return wasi_is_open(in[2].i32) ? WASI_NOTDIR : WASI_BADF; }

/* Static, since a board has no memset to clear a local with. */
static struct wasi_readiness wasi_streams[WASI_STREAMS];

static int wasi_becomes_ready(uint32_t stream, uint64_t nanoseconds) {
    for (uint32_t i = 0; i < WASI_STREAMS; i++) wasi_streams[i].is_awaited = i == stream;
    wasi_wait(wasi_streams, nanoseconds);
    return wasi_streams[stream].is_ready;
}

/* One read or write, which blocks as the guest's flag says and not as the host's does. Gives a count or -errno. */
static ptrdiff_t wasi_move(const struct wasi_descriptor *descriptor, uint8_t *buffer, size_t bytes) {
    int blocks = !(descriptor->flags & WASI_NONBLOCK);
    if (!blocks && !wasi_becomes_ready(descriptor->stream, 0)) return -WASI_AGAIN;
    if (!blocks && descriptor->stream) bytes = wasi_least(bytes, WASI_PIPE_BUF);
    for (;; wasi_becomes_ready(descriptor->stream, UINT64_MAX)) {
        ptrdiff_t moved = platform_stream(descriptor->stream, buffer, bytes);
        int32_t failure = moved < 0 ? wasi_stream_errno() : WASI_SUCCESS;
        if (failure != WASI_AGAIN || !blocks) return failure ? -failure : moved;
    }
}

/* Checks all of a read's or a write's arguments before a byte is moved, and sums the buffers' lengths. */
static int32_t wasi_check_transfer(const slot *in, int writes, uint64_t *total) {
    uint32_t count = in[2].i32;
    if (!wasi_is_open(in[0].i32) || writes != (wasi_descriptors[in[0].i32].stream != 0)) return WASI_BADF;
    if (count > WASI_IOV_MAX) return WASI_INVAL;
    const uint8_t *list = wasi_range(in[1].i32, 8 * count);
    if (!list || !wasi_range(in[3].i32, 4)) return WASI_FAULT;
    for (*total = 0; count; count--, list += 8) {
        if (!wasi_range(wasi_word(list), wasi_word(list + 4))) return WASI_FAULT;
        *total += wasi_word(list + 4);
    }
    return WASI_SUCCESS;
}

/* Reads once for all the buffers, since a second read could wait with the first one's bytes undelivered. */
static int32_t wasi_fd_read(const slot *in) {
    static uint8_t input[16 << 10], list[8 * WASI_IOV_MAX];
    uint64_t room;
    int32_t failure = wasi_check_transfer(in, 0, &room);
    if (failure) return failure;
    ptrdiff_t count = room ? wasi_move(&wasi_descriptors[in[0].i32], input, wasi_least(room, sizeof input)) : 0;
    if (count < 0) return (int32_t)-count;
    /* The input may overwrite the guest's list. */
    const uint8_t *guest_list = wasi_range(in[1].i32, 8 * in[2].i32);
    for (int32_t i = 0; i < 8 * in[2].i32; i++) list[i] = guest_list[i];
    for (const uint8_t *next = input, *end = input + count, *item = list; next < end; item += 8) {
        uint32_t bytes = wasi_least(wasi_word(item + 4), end - next);
        for (uint8_t *to = wasi_range(wasi_word(item), bytes); bytes; bytes--) *to++ = *next++;
    }
    return wasi_store(in[3].i32, count, 4);
}

static int32_t wasi_fd_write(const slot *in) {
    uint64_t total;
    int32_t failure = wasi_check_transfer(in, 1, &total);
    if (failure) return failure;
    total = wasi_least(total, INT32_MAX);
    uint32_t written = 0;
    for (const uint8_t *item = wasi_range(in[1].i32, 8 * in[2].i32); written < total; item += 8) {
        uint32_t bytes = wasi_least(wasi_word(item + 4), total - written);
        for (uint8_t *next = wasi_range(wasi_word(item), bytes), *end = next + bytes; next < end;) {
            ptrdiff_t moved = wasi_move(&wasi_descriptors[in[0].i32], next, end - next);
            if (moved < 0 && !written) return (int32_t)-moved;
            if (moved <= 0) return wasi_store(in[3].i32, written, 4);
            next += moved, written += moved;
        }
    }
    return wasi_store(in[3].i32, written, 4);
}

/* The offsets in a subscription, and what its tag can be. */
enum { WASI_TAG = 8, WASI_SUBJECT = 16, WASI_TIMEOUT = 24, WASI_CLOCK_FLAGS = 40, WASI_SUBSCRIPTION_BYTES = 48 };
enum { WASI_CLOCK, WASI_READ, WASI_WRITE, WASI_EVENT_BYTES = 32 };

/* The state of one subscription. */
struct wasi_awaited {
    int32_t failure;
    uint64_t nanoseconds;          /* that are left to wait */
    struct wasi_readiness *stream; /* whose readiness ends the wait sooner */
};

static void wasi_examine(const uint8_t *subscription, uint64_t start, struct wasi_awaited *awaited) {
    uint32_t subject = wasi_word(subscription + WASI_SUBJECT), flags = wasi_word(subscription + WASI_CLOCK_FLAGS) & 0xffff;
    awaited->failure = WASI_SUCCESS, awaited->nanoseconds = 0, awaited->stream = NULL;
    if (subscription[WASI_TAG] != WASI_CLOCK) {
        if (!wasi_is_open(subject)) {
            awaited->failure = WASI_BADF;
            return;
        }
        uint32_t stream = wasi_descriptors[subject].stream;
        awaited->nanoseconds = UINT64_MAX;
        /* A pipe's end is never ready for the other direction. */
        if ((subscription[WASI_TAG] == WASI_WRITE) == (stream != 0)) awaited->stream = &wasi_streams[stream];
    } else if (subject >= CLOCKS || flags > 1) {
        awaited->failure = WASI_INVAL;
    } else {
        uint64_t timeout = wasi_long(subscription + WASI_TIMEOUT);
        uint64_t now = flags ? platform_clock((enum clock)subject) : platform_clock(MONOTONIC_TIME) - start;
        /* A guest that waits takes no processor time. */
        if (subject >= PROCESS_TIME && timeout > (flags ? now : 0)) awaited->failure = WASI_NOTSUP;
        else if (timeout > now) awaited->nanoseconds = timeout - now;
    }
}

static int32_t wasi_poll_oneoff(const slot *in) {
    uint32_t count = in[2].i32, events = 0;
    if (!count) return WASI_INVAL;
    const uint8_t *first = wasi_range(in[0].i32, (uint64_t)count * WASI_SUBSCRIPTION_BYTES);
    if (!first || !wasi_range(in[1].i32, (uint64_t)count * WASI_EVENT_BYTES) || !wasi_range(in[3].i32, 4)) return WASI_FAULT;
    const uint8_t *end = first + count * WASI_SUBSCRIPTION_BYTES;
    struct wasi_awaited awaited;
    for (uint64_t start = platform_clock(MONOTONIC_TIME); !events;) {
        uint64_t timeout = UINT64_MAX;
        for (int i = 0; i < WASI_STREAMS; i++) wasi_streams[i].is_awaited = 0;
        for (const uint8_t *subscription = first; subscription < end; subscription += WASI_SUBSCRIPTION_BYTES) {
            if (subscription[WASI_TAG] > WASI_WRITE) return WASI_INVAL;
            wasi_examine(subscription, start, &awaited);
            timeout = wasi_least(timeout, awaited.nanoseconds);
            if (awaited.stream) awaited.stream->is_awaited = 1;
        }
        wasi_wait(wasi_streams, timeout);
        for (const uint8_t *subscription = first; subscription < end; subscription += WASI_SUBSCRIPTION_BYTES) {
            wasi_examine(subscription, start, &awaited);
            const struct wasi_readiness *stream = awaited.stream;
            if (stream ? !stream->is_ready : awaited.nanoseconds != 0) continue;
            uint32_t event = (uint32_t)in[1].i32 + WASI_EVENT_BYTES * events++, tag = subscription[WASI_TAG];
            wasi_store(event, wasi_long(subscription), 8);
            wasi_store(event + 8, tag << 16 | (stream && stream->has_failed ? WASI_IO : awaited.failure), 8);
            wasi_store(event + 16, stream ? stream->bytes : 0, 8);
            wasi_store(event + 24, stream && stream->has_hung_up, 8);
        }
    }
    return wasi_store(in[3].i32, events, 4);
}

static int32_t wasi_proc_exit(const slot *in) { leave_by_exit(in[0].i32); }

/* Takes the signal's default action on the guest alone. From 16 on, Linux's number is one more than WASI's. */
static int32_t wasi_proc_raise(const slot *in) {
    enum { IGNORED = 1 | 1 << 13 | 1 << 16 | 1 << 17 | 1 << 22 | 1 << 27, STOPPING = 15 << 18, LAST = 30 };
    uint32_t number = in[0].i32;
    if (number > LAST) return WASI_INVAL;
    if (STOPPING >> number & 1) return WASI_NOTSUP;
    if (IGNORED >> number & 1) return WASI_SUCCESS;
    leave_by_exit(128 + number + (number >= 16));
}

static int32_t wasi_random_get(const slot *in) {
    uint32_t bytes = in[1].i32;
    uint8_t *buffer = wasi_range(in[0].i32, bytes);
    if (!buffer) return WASI_FAULT;
    for (size_t filled; bytes; buffer += filled, bytes -= filled)
        if (!(filled = platform_random(buffer, bytes))) return WASI_IO;
    return WASI_SUCCESS;
}
