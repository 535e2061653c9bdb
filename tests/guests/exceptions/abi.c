/* As much of the Itanium C++ ABI as unwinding.cc needs, since Debian builds libc++abi for WASI without exceptions. It knows
 * single inheritance, and catches no pointer by another's type. */
#include <stdint.h>
#include <stdlib.h>

typedef struct type {
    const void *const *vtable;
    const char *name;
    const struct type *base;
} type;

/* A type_info points two words into its class's vtable. */
const void *const _ZTVN10__cxxabiv117__class_type_infoE[3], *const _ZTVN10__cxxabiv120__si_class_type_infoE[3];
const type _ZTIi = {.name = "i"}, _ZTIc = {.name = "c"}, _ZTId = {.name = "d"};

/* It lies just before the object. Its address is what is thrown. */
typedef struct header {
    _Alignas(16) const type *type;
    void *(*destroy)(void *);
    struct header *outer;
    int handlers, is_rethrown;
} header;

static header *caught;

/* A landing pad fills in the first two, and reads the last after the personality has run. */
struct {
    uintptr_t landing_pad;
    const uint8_t *table;
    intptr_t selector;
} __wasm_lpad_context;

void _ZdlPvm(void *object, size_t size) { (void)size, free(object); }
_Noreturn void _ZSt9terminatev(void) { abort(); }
void *__cxa_allocate_exception(size_t size) { return (header *)calloc(1, sizeof(header) + size) + 1; }
void __cxa_free_exception(void *object) { free((header *)object - 1); }
void *__cxa_get_exception_ptr(header *thrown) { return thrown + 1; }

void __cxa_throw(void *object, const type *type, void *(*destroy)(void *)) {
    header *thrown = (header *)object - 1;
    thrown->type = type;
    thrown->destroy = destroy;
    __builtin_wasm_throw(0, thrown);
}

void __cxa_rethrow(void) {
    caught->is_rethrown = 1;
    __builtin_wasm_throw(0, caught);
}

void *__cxa_begin_catch(header *thrown) {
    thrown->is_rethrown = 0;
    if (thrown->handlers++ == 0) thrown->outer = caught, caught = thrown;
    return thrown + 1;
}

void __cxa_end_catch(void) {
    header *ended = caught;
    if (--ended->handlers) return;
    caught = ended->outer;
    if (ended->is_rethrown) return;
    if (ended->destroy) ended->destroy(ended + 1);
    free(ended);
}

static intptr_t read_leb128(const uint8_t **at, int is_signed) {
    intptr_t value = 0, scale = 1;
    uint8_t byte;
    do value += ((byte = *(*at)++) & 0x7f) * scale, scale *= 128;
    while (byte & 0x80);
    return is_signed && byte & 0x40 ? value - scale : value;
}

static int is_a(const type *thrown, const type *wanted) {
    for (; thrown != wanted; thrown = thrown->base)
        if (thrown->vtable != _ZTVN10__cxxabiv120__si_class_type_infoE + 2) return 0;
    return 1;
}

/* Finds the landing pad's first handler for the exception in the function's table. */
int _Unwind_CallPersonality(header *thrown) {
    const uint8_t *at = __wasm_lpad_context.table + 2;
    intptr_t distance = read_leb128(&at, 0), action = 0;
    const type *const *types = (const type *const *)(const void *)(at++ + distance);
    distance = read_leb128(&at, 0);
    const uint8_t *actions = at + distance;
    for (uintptr_t pad = 0; pad <= __wasm_lpad_context.landing_pad; pad++) read_leb128(&at, 0), action = read_leb128(&at, 0);
    __wasm_lpad_context.selector = 0;
    for (at = action ? actions + action - 1 : NULL; at;) {
        intptr_t filter = read_leb128(&at, 1);
        if (filter > 0 && (!types[-filter] || is_a(thrown->type, types[-filter]))) {
            __wasm_lpad_context.selector = filter;
            break;
        }
        const uint8_t *link = at;
        distance = read_leb128(&at, 1);
        at = distance ? link + distance : NULL;
    }
    return 0;
}
