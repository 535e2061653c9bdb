/* Linked in under qemu-user, which takes a sixth of a second to map or unmap the address space of a linear memory.
 * A reservation that is given back is kept for the next of its size. Only the part that was opened is mapped afresh,
 * so to a module it is as inaccessible, and then as empty, as a new one. */
#include <stddef.h>
#include <sys/mman.h>

void *__real_mmap(void *, size_t, int, int, int, off_t);
int __real_mprotect(void *, size_t, int);
int __real_munmap(void *, size_t);

enum { KEPT = 16, LARGE = 1 << 30, RESERVED = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE };

static struct reservation {
    char *start;
    size_t bytes, opened;
    int is_taken;
} reservations[KEPT];

#define EACH(kept) for (struct reservation *kept = reservations; kept < reservations + KEPT; kept++)

void *__wrap_mmap(void *place, size_t bytes, int protection, int flags, int file, off_t offset) {
    if (!place && bytes >= LARGE && protection == PROT_NONE && flags == RESERVED) {
        EACH(kept) {
            if (!kept->start) {
                void *start = __real_mmap(NULL, bytes, protection, flags, file, offset);
                if (start == MAP_FAILED) return start;
                *kept = (struct reservation){.start = start, .bytes = bytes};
            }
            if (kept->bytes == bytes && !kept->is_taken) {
                kept->is_taken = 1;
                return kept->start;
            }
        }
    }
    return __real_mmap(place, bytes, protection, flags, file, offset);
}

int __wrap_mprotect(void *start, size_t bytes, int protection) {
    EACH(kept) {
        size_t offset = (size_t)start - (size_t)kept->start;
        if (offset < kept->bytes && offset + bytes > kept->opened) kept->opened = offset + bytes;
    }
    return __real_mprotect(start, bytes, protection);
}

int __wrap_munmap(void *start, size_t bytes) {
    EACH(kept) {
        if (kept->start != start || kept->bytes != bytes) continue;
        if (kept->opened && __real_mmap(start, kept->opened, PROT_NONE, RESERVED | MAP_FIXED, -1, 0) != start) return -1;
        kept->opened = 0;
        kept->is_taken = 0;
        return 0;
    }
    return __real_munmap(start, bytes);
}
