/* Stands in for check.h on RISC-V, where the tests have no C library but the example's start-up code. */
#ifndef CHECK
#include <stdint.h>

#include "start.h"

static inline int puts(const char *text) {
    while (*text) put_char(*text++);
    put_char('\n');
    return 0;
}

__attribute__((weak)) int memcmp(const void *a, const void *b, size_t bytes) {
    for (const unsigned char *left = a, *right = b; bytes--; left++, right++)
        if (*left != *right) return *left - *right;
    return 0;
}

static inline size_t strlen(const char *text) {
    size_t length = 0;
    while (text[length]) length++;
    return length;
}

static inline int strcmp(const char *a, const char *b) { return memcmp(a, b, strlen(a) + 1); }

static inline void *malloc(size_t bytes) {
    static uint64_t heap[3 << 17], *next = heap;
    uint64_t *given = next;
    next += (bytes + 7) / 8;
    return next <= heap + sizeof heap / 8 ? given : NULL;
}

static inline void free(void *storage) { (void)storage; }

/* clang calls these for doubles. The tests' doubles are normal, and exact as floats. */
__attribute__((weak)) int __eqdf2(uint64_t a, uint64_t b) { return a != b; }
__attribute__((weak)) int __nedf2(uint64_t a, uint64_t b) { return a != b; }
__attribute__((weak)) float __truncdfsf2(uint64_t bits) {
    union { uint32_t bits; float value; } single = {(uint32_t)(bits >> 63 << 31 | ((bits << 1 >> 30) - (896ull << 23)))};
    return single.value;
}

#define CHECK(condition) ((condition) ? (void)0 : (puts(__FILE__ ": " #condition), exit(1)))
#define PASS() (puts("ok"), 0)
#define MAKE_DIRTY(object) memset(&(object), 0xA5, sizeof(object))
#endif
