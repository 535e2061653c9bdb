/* An allocator over the arena, for programs that free. Blocks have sizes that are powers of two, and a free list for each. */
#include "support.h"

static void *free_blocks[32];
static int size_class(size_t size) { return 32 - __builtin_clz((size - 1) | 15); }

/* A size of 0 frees the old block, and no old block makes a new one. */
static void *resize_block(void *old, size_t old_size, size_t size) {
    void *block = NULL;
    if (size) {
        int class = size_class(size);
        if (old && class == size_class(old_size)) return old;
        if ((block = free_blocks[class])) free_blocks[class] = *(void **)block;
        else if (!(block = arena_take((size_t)1 << class))) return NULL;
        if (old) memcpy(block, old, old_size < size ? old_size : size);
    }
    if (old) {
        *(void **)old = free_blocks[size_class(old_size)];
        free_blocks[size_class(old_size)] = old;
    }
    return block;
}
