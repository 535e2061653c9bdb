typedef struct planish_v128 {
    uint8_t bytes[16];
} planish_v128;

/* NULL is ref.null. An externref is any pointer of the host's. A funcref is opaque. */
typedef void *planish_ref;

enum { PLANISH_I32 = 1, PLANISH_I64, PLANISH_F32, PLANISH_F64, PLANISH_V128, PLANISH_FUNCREF, PLANISH_EXTERNREF,
       PLANISH_EXNREF };

#define PLANISH_NO_MAXIMUM (~(size_t)0)

/* Set in a memory that a module has mapped on Linux: growing it takes mprotect. */
#define PLANISH_MEMORY_MAPPED 1u
/* Set in a memory whose addresses are i64s. */
#define PLANISH_MEMORY_64 2u
/* Set in a memory whose pages have one byte, and not 65536. */
#define PLANISH_MEMORY_BYTE_PAGES 4u
/* Set in a memory that --guest-stack has cut: its data starts at the module's MEMORY_START. It cannot be imported. */
#define PLANISH_MEMORY_CUT 8u
/* Set in a mapped memory whose room could not be reserved: growing it takes mremap. */
#define PLANISH_MEMORY_UNRESERVED 16u
/* Set in the type of a table whose indices are i64s. */
#define PLANISH_TABLE_64 0x100u
/* Set in the type of a table or a global whose references are never NULL. */
#define PLANISH_NON_NULL 0x200u

/* What instances share. The host may make these itself, with every field that it does not name zero. */
typedef struct planish_memory {
    uint8_t *data;
    size_t size;     /* bytes that can be accessed */
    size_t capacity; /* bytes reserved */
    size_t pages;    /* what memory.size gives */
    size_t maximum;  /* in pages, or PLANISH_NO_MAXIMUM */
    uint32_t flags;  /* any of PLANISH_MEMORY_64 and its kin */
} planish_memory;

typedef struct planish_table {
    planish_ref *elements;
    size_t size;     /* what table.size gives */
    size_t capacity; /* elements reserved; none past this can be accessed */
    size_t maximum;  /* or PLANISH_NO_MAXIMUM */
    uint32_t type;   /* PLANISH_FUNCREF or PLANISH_EXTERNREF, and perhaps PLANISH_TABLE_64 */
} planish_table;

typedef struct planish_global {
    union {
        int32_t i32;
        int64_t i64;
        float f32;
        double f64;
        planish_v128 v128;
        planish_ref ref;
    } value;
    uint32_t type; /* PLANISH_I32 and so on */
    uint32_t is_mutable;
} planish_global;

/* What a linked import is bound to: an immutable global that holds a funcref. */
typedef planish_global planish_function;

/* A kind of exception. Two tags are the same only if their addresses are. */
typedef struct planish_tag {
    uint8_t types[16]; /* PLANISH_I32 and so on for each value, and then zeros */
    uint64_t digest;   /* 0, unless those do not spell the whole type */
} planish_tag;

/* A v128 takes two of these. */
typedef union planish_value {
    int32_t i32;
    int64_t i64;
    float f32;
    double f64;
    planish_ref ref;
} planish_value;

typedef struct planish_exception {
    const planish_tag *tag;
    planish_value values[8];
} planish_exception;

/* The rest of this part serves the inline functions below.
 * A sealed pointer can be told from whatever its storage held before. */
typedef union planish_sealed {
    uintptr_t words[2];
    uint64_t alignment;
} planish_sealed;

static inline void planish_seal(planish_sealed *slot, const void *instance, const void *pointer) {
    slot->words[0] = (uintptr_t)pointer;
    slot->words[1] = (uintptr_t)pointer ^ (uintptr_t)instance ^ PLANISH_SEAL;
}

static inline void *planish_unseal(const planish_sealed *slot, const void *instance) {
    return slot->words[1] == (slot->words[0] ^ (uintptr_t)instance ^ PLANISH_SEAL) ? (void *)slot->words[0] : NULL;
}

typedef struct planish_fuel {
    uint64_t reserve;
    int32_t slice; /* what the code counts down before it looks at the other members */
    volatile uint32_t stop;
    uintptr_t seal;
} planish_fuel;

static inline void planish_refuel(planish_fuel *fuel, const void *instance, uint64_t units) {
    fuel->reserve = units;
    fuel->slice = 0;
    fuel->seal = (uintptr_t)instance ^ PLANISH_SEAL;
    fuel->stop = 0;
}

static inline void planish_top_up(planish_fuel *fuel, uint64_t units) {
    uint64_t room = UINT64_MAX - fuel->reserve - (uint32_t)fuel->slice;
    fuel->reserve += units < room ? units : room;
}

/* The distance of a range from the lowest address that is kept. Below that only an empty one is in bounds. */
static inline uint64_t planish_cut(uint64_t first, uint64_t address, uint64_t length) {
    return address < first && length == 0 ? 0 : address - first;
}

static inline uint8_t *planish_range(uint8_t *data, size_t size, uint64_t address, uint64_t length) {
    return address <= size && length <= size - (size_t)address ? data + (size_t)address : NULL;
}

/* memmove, with no <string.h>, whose names a module may have. A freestanding program calls no library for it. */
static inline void planish_move(void *to, const void *from, size_t length) {
#if defined __GNUC__ && __STDC_HOSTED__
    if (length) __builtin_memmove(to, from, length);
#else
    size_t at;
    if ((uintptr_t)to < (uintptr_t)from)
        for (at = 0; at < length; at++) ((uint8_t *)to)[at] = ((const uint8_t *)from)[at];
    else
        for (at = length; at > 0; at--) ((uint8_t *)to)[at - 1] = ((const uint8_t *)from)[at - 1];
#endif
}
