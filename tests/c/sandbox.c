/* A guest misbehaves in every way of sandbox.wat. Each must trap, and leave alone the canaries around the instance
 * and below the stack. Compiled with --memory 128K --stack-limit 12K. */
#include "app.h"
#include "check.h"

#define PAGE 65536
#define CANARY 0x5AA5F00Fu
#define CANARY_WORDS 1024
/* More than the frames of the import below. */
#define IMPORT_STACK_BYTES 256
#define COUNT(array) (sizeof(array) / sizeof *(array))

static struct {
    uint32_t before[CANARY_WORDS];
    app_instance app;
    uint32_t after[CANARY_WORDS];
} box;
static app_instance *const app = &box.app;

typedef planish_trap attempt(app_instance *, int32_t);

planish_trap app_import_host_again(app_instance *instance, int32_t reenters) {
    int32_t pages;
    return reenters ? app_call_reenter(instance, 1) : app_call_grow(instance, &pages);
}

/* Makes an attempt with canaries below all the stack that it may use, and gives its trap. */
__attribute__((noinline)) static planish_trap watched(attempt *call, uint32_t argument) {
    volatile uint32_t *below;
#ifdef __x86_64__
    __asm__ volatile("mov %%rsp, %0" : "=r"(below));
#elif defined __riscv
    __asm__ volatile("mv %0, sp" : "=r"(below));
#else
    __asm__ volatile("mov %0, sp" : "=r"(below));
#endif
    below -= (APP_STACK_BYTES + IMPORT_STACK_BYTES) / 4 + CANARY_WORDS;
    /* Linux would put a signal's frame on the stack too, so it gets one of its own in main. */
    for (int i = 0; i < CANARY_WORDS; i++) below[i] = CANARY;
    planish_trap trap = call(app, (int32_t)argument);
    int changed = 0;
    for (int i = 0; i < CANARY_WORDS; i++)
        changed += (below[i] != CANARY) + (box.before[i] != CANARY) + (box.after[i] != CANARY);
    CHECK(changed == 0);
    return trap;
}

static planish_trap sweep(app_instance *instance, int32_t step) { return app_call_sweep(instance, 4096, step); }
static planish_trap counted(app_instance *instance, int32_t count) { return app_call_counted(instance, 60000, count); }
static planish_trap guest_frames(app_instance *instance, int32_t unused) {
    (void)unused;
    return app_call_guest_frames(instance);
}
static planish_trap huge_frames(app_instance *instance, int32_t unused) {
    int64_t result = unused;
    return app_call_huge_frames(instance, &result);
}

static void wild_addresses(uint32_t size) {
    attempt *const accesses[] = {app_call_store8, app_call_store16, app_call_store32,    app_call_store64,
                                 app_call_store128, app_call_load64, app_call_unused_load, app_call_neighbours,
                                 app_call_fill,   app_call_fill_count, app_call_copy_to,   app_call_copy_from,
                                 app_call_init,   app_call_store_second, app_call_wrapped_offset};
    /* Past the end, in the other memory's place, and below the start, where the instance's state may lie. */
    const uint32_t addresses[] = {size, size + 4, 2 * PAGE, 3 * PAGE, 0x7FFFFFFF, 0x80000000, 0xE0000000,
                                  0u - PAGE, 0u - 256, 0u - 64, 0u - 16, 0u - 4, 0u - 1};
    for (size_t i = 0; i < COUNT(accesses); i++)
        for (size_t j = 0; j < COUNT(addresses); j++)
            CHECK(watched(accesses[i], addresses[j]) == PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS);
    CHECK(watched(app_call_wrapped_offset, 0x20) == PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS);

    /* A store that straddles the end writes nothing. */
    uint8_t *last = app_memory(app, size - 16, 16);
    memset(last, 0, 16);
    for (size_t i = 1; i <= 4; i++)
        for (uint32_t inside = 1; inside < 1u << i; inside++)
            CHECK(watched(accesses[i], size - inside) == PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS);
    for (int i = 0; i < 16; i++) CHECK(last[i] == 0);

    const uint32_t steps[] = {4, 4096, 0u - 4, 0u - 4096, 0x40000000};
    for (size_t i = 0; i < COUNT(steps); i++) CHECK(watched(sweep, steps[i]) == PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS);
    /* The bytes that these counts cover wrap to few. */
    const uint32_t counts[] = {0, 0x40000001, 0x80000001};
    for (size_t i = 0; i < COUNT(counts); i++) CHECK(watched(counted, counts[i]) == PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS);
}

static void bad_indices(void) {
    attempt *const uses[] = {app_call_call,       app_call_call_constant, app_call_tail_call, app_call_table_set,
                             app_call_table_fill, app_call_table_copy,    app_call_table_init};
    const uint32_t indices[] = {4, 5, 0x20000000, 0x40000000, 0x80000000, 0u - 2, 0u - 1};
    for (size_t i = 0; i < COUNT(uses); i++)
        for (size_t j = 0; j < COUNT(indices); j++) CHECK(watched(uses[i], indices[j]) == PLANISH_TRAP_TABLE_OUT_OF_BOUNDS);
    CHECK(watched(app_call_call, 1) == PLANISH_TRAP_SIGNATURE_MISMATCH);
    CHECK(watched(app_call_tail_call, 1) == PLANISH_TRAP_SIGNATURE_MISMATCH);
    CHECK(watched(app_call_call_constant, 0) == PLANISH_TRAP_SIGNATURE_MISMATCH);
    CHECK(watched(app_call_call, 3) == PLANISH_TRAP_NULL_ELEMENT);
    CHECK(watched(app_call_call_constant, 1) == PLANISH_TRAP_NULL_ELEMENT);
}

#ifdef __linux__
#include <signal.h>
static void give_signals_a_stack(void) {
    static char bytes[1 << 16];
    stack_t stack = {.ss_sp = bytes, .ss_size = sizeof bytes};
    CHECK(sigaltstack(&stack, NULL) == 0);
}
#else
static void give_signals_a_stack(void) {}
#endif

int main(void) {
    give_signals_a_stack();
    for (int i = 0; i < CANARY_WORDS; i++) box.before[i] = box.after[i] = CANARY;
    CHECK(app_init(app) == 0);
    wild_addresses(PAGE);
    bad_indices();
    CHECK(watched(guest_frames, 0) == PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS);
    CHECK(watched(app_call_call, 0) == PLANISH_TRAP_STACK_EXHAUSTED);
    CHECK(watched(huge_frames, 0) == PLANISH_TRAP_STACK_EXHAUSTED);
    CHECK(watched(app_call_reenter, 1) == PLANISH_TRAP_STACK_EXHAUSTED);

    /* The first call grows memory under the guest. In the second there is no room to. */
    CHECK(watched(app_call_store_after_growth, 2 * PAGE - 4) == 0 && *app_memory(app, 2 * PAGE - 4, 1) == 7);
    CHECK(watched(app_call_store_after_growth, 2 * PAGE - 3) == PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS);
    wild_addresses(2 * PAGE);

    /* Nothing has reached the second memory, and the table is as it was. */
    const uint8_t *second = app_memory1(app, 0, PAGE);
    for (int i = 0; i < PAGE; i++) CHECK(second[i] == 0);
    bad_indices();
    app_deinit(app);
    return PASS();
}
