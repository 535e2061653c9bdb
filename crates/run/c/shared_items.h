/* The host's own memory, tables and globals. The glue includes this after the generated headers. */
#include "driver.h"

/* As the specification's `spectest` module declares them, with room to grow to their maximum. */
static uint64_t host_bytes[2 * 65536 / 8];
static planish_memory the_memory = {
    .data = (uint8_t *)host_bytes, .size = 65536, .capacity = sizeof host_bytes, .pages = 1, .maximum = 2};
static planish_ref host_elements[2][20];
static planish_table the_tables[2] = {
    {.elements = host_elements[0], .size = 10, .capacity = 20, .maximum = 20, .type = PLANISH_FUNCREF},
    {.elements = host_elements[1], .size = 10, .capacity = 20, .maximum = 20, .type = PLANISH_FUNCREF | PLANISH_TABLE_64}};

void *host_memory(void) { return &the_memory; }
void *host_table(int is_wide) { return &the_tables[is_wide]; }

_Static_assert(sizeof(planish_global) <= sizeof((struct binding *)0)->global, "a binding must hold a global");

void make_constant(void *storage, uint32_t type, slot value) {
    planish_global *global = storage;
    global->value.v128 = value.v128;
    global->type = type;
}

slot read_global(void *global) { return (slot){.v128 = ((planish_global *)global)->value.v128}; }

/* The last exception to have left an instance. */
static planish_exception in_flight;

void pass_exception(void *to, const void *from) {
    if (from) planish_move(&in_flight, from, sizeof in_flight);
    if (to) planish_move(to, &in_flight, sizeof in_flight);
}

/* A function's address. This does not compile unless the header gives the function this type. */
#define TYPED(function, ...) _Generic(&function, __VA_ARGS__: (any_function)function)

#define WITH_JUNK(value) (int64_t)(0xBAD0BAD0ull << 32 | (uint32_t)(value))
