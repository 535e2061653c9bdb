/* The least runtime that wasm2c's output needs, in place of its own, which allocates.
 * The benchmark defines MEMORY_BYTES, and ARGUMENT for the export. */
#include <stdarg.h>

#include "app.h"

uint32_t wasm_rt_call_stack_depth;
Z_app_instance_t app;
static _Alignas(16) uint8_t memory[MEMORY_BYTES];
static wasm_rt_funcref_t table[1024];

void wasm_rt_trap(wasm_rt_trap_t trap) { _exit(40 + trap); }
bool wasm_rt_is_initialized(void) { return true; }
uint32_t wasm_rt_register_func_type(uint32_t params, uint32_t results, ...) {
    va_list types;
    va_start(types, results);
    uint32_t id = params * 16 + results + 1;
    for (uint32_t i = 0; i < params + results; i++) id = id * 7 + va_arg(types, int);
    return id;
}
void wasm_rt_allocate_memory(wasm_rt_memory_t *m, uint32_t pages, uint32_t most) {
    *m = (wasm_rt_memory_t){memory, pages, pages, pages << 16};
}
void wasm_rt_allocate_funcref_table(wasm_rt_funcref_table_t *t, uint32_t size, uint32_t most) {
    *t = (wasm_rt_funcref_table_t){table, most, size};
}

#define SET_UP Z_app_init_module(), Z_app_instantiate(&app)
#define RUN Z_appZ_run(ARGUMENT, seed)
