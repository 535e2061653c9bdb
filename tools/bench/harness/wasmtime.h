/* The part of Wasmtime's C interface that the race calls. The wheel has the library but no header, so the layouts
 * follow the wheel's own Python bindings. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct engine engine;
typedef struct module module;
typedef struct store store;
typedef struct context context;
typedef struct failure failure;

typedef struct { size_t size; char *data; } byte_vector;
/* As large as an instance, a function, a memory or any value. */
typedef struct { uint64_t words[3]; } handle;
typedef struct { uint8_t kind; union { handle item; int32_t i32; } of; } tagged;

engine *wasm_engine_new(void);
failure *wasmtime_module_new(engine *, const uint8_t *wasm, size_t size, module **);
failure *wasmtime_module_serialize(module *, byte_vector *);
store *wasmtime_store_new(engine *, void *data, void (*finalizer)(void *));
context *wasmtime_store_context(store *);
failure *wasmtime_instance_new(context *, module *, const tagged *imports, size_t count, handle *, failure **trap);
bool wasmtime_instance_export_get(context *, const handle *instance, const char *name, size_t length, tagged *);
failure *wasmtime_func_call(context *, const handle *, const tagged *args, size_t arg_count, tagged *results,
                            size_t result_count, failure **trap);
uint8_t *wasmtime_memory_data(context *, const handle *);
size_t wasmtime_memory_data_size(context *, const handle *);
