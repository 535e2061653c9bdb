/* All that a Csmith program needs of a C library, so that it becomes a module with no imports. */
#include <float.h>
#include <limits.h>
#include <stddef.h>
#include <stdint.h>

/* Csmith's own arithmetic without undefined behaviour. The programs have no floats. */
#define STATIC static
#define FUNC_NAME(name) (safe_##name)
#define LOG_INDEX
#define LOG_EXEC
#define UNDEFINED(value) (value)
#define UNSAFE_FLOAT
#include <csmith/safe_math.h>

static uint32_t crc32_context, checksum;

#define printf(...) ((void)0)
#define crc32_gentab()
#define platform_main_begin()
#define platform_main_end(value, verbose) (checksum = (value))

static void transparent_crc(uint64_t value, const char *name, int verbose) {
    crc32_context = (crc32_context * 31 + (uint32_t)value) * 0x9E3779B1u + (uint32_t)(value >> 32);
}

#define main program
static int program(void);

__attribute__((export_name("checksum"))) uint32_t run(void) {
    program();
    return checksum;
}

/* The compiler may call these. `volatile` keeps it from turning them into calls of themselves. */
void *memset(void *to, int byte, size_t bytes) {
    while (bytes--) ((volatile char *)to)[bytes] = (char)byte;
    return to;
}

void *memmove(void *to, const void *from, size_t bytes) {
    for (size_t done = 0; done < bytes; done++) {
        size_t at = (uintptr_t)to < (uintptr_t)from ? done : bytes - 1 - done;
        ((volatile char *)to)[at] = ((const char *)from)[at];
    }
    return to;
}

void *memcpy(void *to, const void *from, size_t bytes) { return memmove(to, from, bytes); }

unsigned __int128 __multi3(unsigned __int128 a, unsigned __int128 b) {
    volatile unsigned __int128 product = 0;
    for (; b; a <<= 1, b >>= 1)
        if (b & 1) product += a;
    return product;
}
