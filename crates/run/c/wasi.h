/* The part of WASI preview 1 that an emulator serves: no files but the standard streams. The glue includes this.
 * Each function takes its arguments in slots, and gives an errno. */
#include "driver.h"

enum {
    WASI_SUCCESS = 0,
    WASI_BADF = 8,
    WASI_FAULT = 21,
    WASI_INVAL = 28,
    WASI_IO = 29,
    WASI_NOSYS = 52,
    WASI_NOTDIR = 54,
    WASI_NOTSOCK = 57,
    WASI_NOTSUP = 58,
    WASI_SPIPE = 70,
};

/* Strings that lie one after the other, each with its NUL. */
struct wasi_strings {
    uint32_t count, bytes;
    const char *text;
};

extern const struct wasi_strings wasi_arguments, wasi_environment;

static uint32_t wasi_closed_streams;

static int wasi_is_open(int32_t fd) { return (uint32_t)fd < 3 && !(wasi_closed_streams >> fd & 1); }

/* So many bytes of the guest's memory, or NULL. */
static uint8_t *wasi_range(uint32_t address, uint64_t bytes) {
    if (!modules[0].memory || address + bytes > UINT32_MAX || (address < modules[0].first_address && bytes)) return NULL;
    address = address < modules[0].first_address ? 0 : address - modules[0].first_address;
    uint8_t *start = modules[0].memory(instances[0].storage, 0, (uint32_t)(address + bytes));
    return start ? start + address : NULL;
}

static uint32_t wasi_word(const uint8_t *at) { return at[0] | at[1] << 8 | at[2] << 16 | (uint32_t)at[3] << 24; }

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
    wasi_closed_streams |= 1u << in[0].i32;
    return WASI_SUCCESS;
}

/* A stream is of the type "unknown", which is 0. Its rights follow at offset 8. */
static int32_t wasi_fd_fdstat_get(const slot *in) {
    enum { RIGHT_TO_READ = 1 << 1, RIGHT_TO_WRITE = 1 << 6 };
    if (!wasi_is_open(in[0].i32)) return WASI_BADF;
    if (wasi_store(in[1].i32, 0, 24)) return WASI_FAULT;
    return wasi_store((uint32_t)in[1].i32 + 8, in[0].i32 ? RIGHT_TO_WRITE : RIGHT_TO_READ, 8);
}

static int32_t wasi_fd_filestat_get(const slot *in) {
    return wasi_is_open(in[0].i32) ? wasi_store(in[1].i32, 0, 64) : WASI_BADF;
}

/* Reads or writes a list of buffers. A second read could wait with the first one's bytes undelivered. */
static int32_t wasi_transfer(const slot *in) {
    uint32_t fd = in[0].i32, count = in[2].i32, total = 0;
    const uint8_t *list = wasi_range(in[1].i32, 8ull * count);
    if (!list) return WASI_FAULT;
    for (; count; count--, list += 8) {
        uint32_t bytes = wasi_word(list + 4);
        uint8_t *buffer = wasi_range(wasi_word(list), bytes);
        if (!buffer) return WASI_FAULT;
        if (!bytes) continue;
        ptrdiff_t moved = platform_stream(fd, buffer, bytes);
        if (moved < 0 && !total) return WASI_IO;
        if (moved > 0) total += (uint32_t)moved;
        if (fd == 0 || moved != (ptrdiff_t)bytes) break;
    }
    return wasi_store(in[3].i32, total, 4);
}

static int32_t wasi_fd_read(const slot *in) { return wasi_is_open(in[0].i32) && !in[0].i32 ? wasi_transfer(in) : WASI_BADF; }
static int32_t wasi_fd_write(const slot *in) { return wasi_is_open(in[0].i32) && in[0].i32 ? wasi_transfer(in) : WASI_BADF; }

static int32_t wasi_proc_exit(const slot *in) { leave_by_exit(in[0].i32); }

static int32_t wasi_random_get(const slot *in) {
    uint32_t bytes = in[1].i32;
    uint8_t *buffer = wasi_range(in[0].i32, bytes);
    if (!buffer) return WASI_FAULT;
    for (size_t filled; bytes; buffer += filled, bytes -= filled)
        if (!(filled = platform_random(buffer, bytes))) return WASI_IO;
    return WASI_SUCCESS;
}
