/* Races one module, compiled by planish and linked in, against Wasmtime, and with HAS_NATIVE against the native
 * program too. SEED is the program's argument. All times are seconds of CPU time.
 *
 *   versus run MODULE                 prints each side's time for one call: ours, Wasmtime's, and the native one
 *   versus compile MODULE             prints Wasmtime's time to compile and serialize the module
 *   versus time COMMAND...            prints the time that the command takes
 */
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

#include "app.h"
#include "wasmtime.h"

/* In a round, the sides take turns until each has run for ROUND_SECONDS, so that noise affects both alike. */
enum { ROUNDS = 3 };
static const double ROUND_SECONDS = 0.2, TURN_SECONDS = 0.01;

extern char **environ;

static void require(bool holds, const char *complaint) {
    if (holds) return;
    fprintf(stderr, "%s\n", complaint);
    exit(1);
}

static double now(clockid_t clock) {
    struct timespec time;
    require(!clock_gettime(clock, &time), "cannot read the clock");
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static module *compile(engine *engine, const char *path) {
    FILE *file = fopen(path, "rb");
    require(file && !fseek(file, 0, SEEK_END), "cannot open the module");
    size_t size = (size_t)ftell(file);
    uint8_t *wasm = malloc(size);
    rewind(file);
    require(wasm && fread(wasm, 1, size, file) == size, "cannot read the module");
    module *compiled;
    require(!wasmtime_module_new(engine, wasm, size, &compiled), "Wasmtime refuses the module");
    return compiled;
}

static app_instance app;
static context *their_context;
static tagged their_run;

static int32_t run_ours(void) {
    int32_t result;
    require(!app_call_run(&app, SEED, &result), "planish's code traps");
    return result;
}

static int32_t run_theirs(void) {
    tagged seed = {.of.i32 = SEED}, result;
    failure *trap = NULL;
    require(!wasmtime_func_call(their_context, &their_run.of.item, &seed, 1, &result, 1, &trap) && !trap,
            "Wasmtime's code traps");
    return result.of.i32;
}

#ifdef HAS_NATIVE
extern uint8_t native_state[], native_state_end[];
uint32_t run(uint32_t seed);

static int32_t run_native(void) { return (int32_t)run(SEED); }
#endif

typedef struct {
    int32_t (*run)(void);
    /* All of the program's variables, and a copy of their first values. */
    uint8_t *memory, *fresh;
    size_t size;
    double seconds, calls, best;
} side;

static side new_side(int32_t (*run)(void), uint8_t *memory, size_t size) {
    uint8_t *fresh = malloc(size + 1);
    require(memory && fresh, "cannot copy the fresh memory");
    return (side){.run = run, .memory = memory, .fresh = memcpy(fresh, memory, size), .size = size};
}

static side *furthest_behind(side *sides, side *end) {
    side *found = sides;
    for (side *each = sides; each < end; each++)
        if (each->seconds < found->seconds) found = each;
    return found;
}

static void race(const char *path) {
    engine *engine = wasm_engine_new();
    their_context = wasmtime_store_context(wasmtime_store_new(engine, NULL, NULL));
    handle instance;
    tagged memory;
    failure *trap = NULL;
    require(!wasmtime_instance_new(their_context, compile(engine, path), NULL, 0, &instance, &trap) && !trap &&
                wasmtime_instance_export_get(their_context, &instance, "run", 3, &their_run) &&
                wasmtime_instance_export_get(their_context, &instance, "memory", 6, &memory),
            "Wasmtime cannot instantiate the module");
    require(!app_init(&app), "planish's code cannot instantiate the module");

    /* Each call starts from a copy of the fresh memory. With a new instance the time would include page faults. */
    size_t size = wasmtime_memory_data_size(their_context, &memory.of.item);
    side sides[] = {
        new_side(run_ours, app_memory(&app, 0, (uint32_t)size), size),
        new_side(run_theirs, wasmtime_memory_data(their_context, &memory.of.item), size),
#ifdef HAS_NATIVE
        new_side(run_native, native_state, (size_t)(native_state_end - native_state)),
#endif
    };
    side *last = sides + sizeof sides / sizeof *sides - 1;
    require(!memcmp(sides[0].fresh, sides[1].fresh, size), "the fresh memories differ");
    int32_t expected = run_theirs();
    require(expected, "the program reports failure");

    for (int round = 0; round < ROUNDS; round++) {
        for (side *next; (next = furthest_behind(sides, last + 1))->seconds < ROUND_SECONDS;) {
            for (double end = next->seconds + TURN_SECONDS; next->seconds < end; next->calls++) {
                memcpy(next->memory, next->fresh, next->size);
                double start = now(CLOCK_THREAD_CPUTIME_ID);
                int32_t result = next->run();
                next->seconds += now(CLOCK_THREAD_CPUTIME_ID) - start;
                require(result == expected, "the results differ");
            }
        }
        for (side *each = sides; each <= last; each++) {
            double mean = each->seconds / each->calls;
            if (round == 0 || mean < each->best) each->best = mean;
            each->seconds = each->calls = 0;
        }
    }
    for (side *each = sides; each <= last; each++) printf("%.9f\n", each->best);
}

static void time_compilation(const char *path) {
    double start = now(CLOCK_PROCESS_CPUTIME_ID);
    byte_vector code;
    require(!wasmtime_module_serialize(compile(wasm_engine_new(), path), &code), "Wasmtime cannot serialize");
    printf("%.9f\n", now(CLOCK_PROCESS_CPUTIME_ID) - start);
}

static void time_command(char **command) {
    pid_t child;
    int status;
    struct rusage used;
    require(!posix_spawnp(&child, command[0], NULL, NULL, command, environ), "cannot start the command");
    require(wait4(child, &status, 0, &used) == child && status == 0, "the command fails");
    printf("%.9f\n", (double)(used.ru_utime.tv_sec + used.ru_stime.tv_sec) +
                         (double)(used.ru_utime.tv_usec + used.ru_stime.tv_usec) / 1e6);
}

int main(int count, char **arguments) {
    require(count >= 3, "usage: versus run MODULE | compile MODULE | time COMMAND...");
    if (!strcmp(arguments[1], "run")) {
        race(arguments[2]);
    } else if (!strcmp(arguments[1], "compile")) {
        time_compilation(arguments[2]);
    } else {
        require(!strcmp(arguments[1], "time"), "no such mode");
        time_command(arguments + 2);
    }
    return 0;
}
