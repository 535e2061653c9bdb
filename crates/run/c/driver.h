/* What joins the three parts of the driver: the portable command loop, the glue that is generated for a
 * batch of modules, and the platform. */
#ifndef DRIVER_H
#define DRIVER_H

#include <stddef.h>
#include <stdint.h>

/* One value of any type. Each member is named as its type is in WebAssembly. */
typedef union {
    int32_t i32;
    int64_t i64;
    float f32;
    double f64;
    void *funcref, *externref, *exnref;
    uint32_t words[4];
#ifdef PLANISH_COMMON
    planish_v128 v128;
#endif
} slot;

typedef void (*any_function)(void);

/* Calls a function of one signature, and gives its trap code. */
typedef uint32_t (*thunk)(any_function target, void *instance, const slot *arguments, slot *results);

struct function {
    thunk call;
    any_function target;
};

/* What an import is bound to. */
struct binding {
    uint32_t kind, module, export, counter;
    uint64_t global[4]; /* room for the planish_global of a constant */
};

/* The side of an instance that touches memory which cannot be accessed. Canaries lie between the other and its fence. */
enum fence { NO_FENCE, FENCE_BELOW, FENCE_ABOVE };

struct module {
    enum fence fence;
    int is_image;
    size_t instance_bytes; /* 0 if the instance is static */
    uint32_t stack_bytes, import_count, memory_count;
    struct function init, deinit;
    const struct function *exports; /* by export index; empty where the export is no function */
    struct binding *bindings;       /* by import index */
    void (*bind)(void *instance, uint32_t import, void *item);
    void *(*item)(void *instance, uint32_t export);
    uint8_t *(*memory)(void *instance, uint32_t memory, uint32_t length); /* from its first byte */
    /* A sparse memory has these two instead, and is not counted above. */
    uint32_t (*read)(void *instance, uint32_t address, void *to, uint32_t length);
    size_t (*peak_ram)(void *instance);
    int32_t (*exit_status)(void *instance);
    void *(*exception)(void *instance);
    void (*share_exceptions)(void *instance);
    uintptr_t (*trap_address)(void *instance);
    const uint8_t *(*profile)(void *instance);
    uint32_t profile_bytes;
    /* A module has these if its calls are to be interrupted, and the last only if it counts fuel. */
    uint32_t (*resume)(void *instance);
    int (*is_suspended)(void *instance);
    void (*set_fuel)(void *instance, uint64_t units);
};

/* A module has one instance. */
struct instance {
    uint8_t *storage;
    struct instance *next; /* in the arena, by address */
    size_t bytes;
    size_t canary_below, canary_above; /* their bytes */
    uint32_t random, suspensions[2]; /* by imports, and for fuel */
    uint8_t begun;  /* init was called, so deinit is due */
    uint8_t ready;  /* initialized without a trap */
    uint8_t linked; /* shares something with another instance, whose code may then run on its stack */
};

/* The glue. Only it sees the generated headers, and so the types of what instances share. */
extern const struct module modules[];
extern struct instance instances[];
extern const int has_odd_float_modes; /* whether calls are made under modes that are not the standard's */
void *host_memory(void);
void *host_table(int is_wide);
void make_constant(void *global, uint32_t type, slot value);
slot read_global(void *global);
/* Each `planish_exception` is NULL for a module that uses none. */
void pass_exception(void *to, const void *from);

/* The command loop. */
int run_commands(void);
void watch_call_of_host(uint32_t module, void *instance);
uint32_t call_import(uint32_t module, uint32_t import, void *instance, const slot *arguments, slot *results);
__attribute__((noreturn)) void leave_by_trap(uint32_t trap);
void *plant_canary(void *start, size_t bytes);
void check_canary(const void *start, size_t bytes, uint32_t damage);
void report_fault_record(uintptr_t pc, uintptr_t lr, uint32_t status, uintptr_t address);

/* The ways in which a call can break the C interface, as bits. */
enum {
    DAMAGED_CORE_REGISTERS = 1,
    DAMAGED_FLOAT_REGISTERS = 2,
    DAMAGED_STACK_POINTER = 4,
    DAMAGED_STACK = 8,
    DAMAGED_GUARD = 16,
    WRONG_INSTANCE = 32,
    WRONG_FLOAT_MODES = 64,
    WRONG_PLATFORM_REGISTER = 128,
    DAMAGED_CALLERS_FRAME = 256,
    DAMAGED_RESULTS = 512,
    DAMAGED_LAST_PAGE = 1024,
    RAN_WHILE_SUSPENDED = 2048,
    LEFT_SUSPENDED = 4096,
};

/* The platform. */
extern uint8_t arena_start[], arena_end[];
/* Makes a field of the arena inaccessible, except for a room in it. Each is aligned to its size, a power of two. */
void platform_fence(uint8_t *field, size_t field_bytes, uint8_t *room, size_t room_bytes);
size_t platform_read(void *buffer, size_t bytes);
void platform_write(const void *buffer, size_t bytes);
__attribute__((noreturn)) void platform_exit(void);
/* Gives a wrapper for `target`, of the same signature, that checks what one call does to registers and the stack. */
any_function watch(any_function target, uint32_t stack_bytes);
/* Called from an import. Gives the damage to the state that the host's own code relies on. */
uint32_t watch_host_state(void);
/* What the watched call damaged. */
uint32_t watch_damage(void);
/* Returns from the watched call, from any depth. Nothing counts as damaged. */
__attribute__((noreturn)) void watch_abandon(void);

#endif
