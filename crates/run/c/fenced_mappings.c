/* Linked in with fenced modules. Address space that cannot be accessed lies on both sides of each mapping. */
#include <stddef.h>
#include <sys/mman.h>

void *__real_mmap(void *, size_t, int, int, int, off_t);

enum { FENCE_BYTES = 16 << 20 };

void *__wrap_mmap(void *place, size_t bytes, int protection, int flags, int file, off_t offset) {
    if (place || protection != PROT_NONE) return __real_mmap(place, bytes, protection, flags, file, offset);
    char *start = __real_mmap(NULL, bytes + 2 * FENCE_BYTES, protection, flags, file, offset);
    return start == MAP_FAILED ? start : start + FENCE_BYTES;
}
