/* An import calls back into its instance. Compiled with --stack-limit 8K. */
#include "app.h"
#include "check.h"

/* More than the frame of the import below. */
#define IMPORT_STACK_BYTES 256
#define PAINT 0x5AA5F00Fu

static app_instance first, second;
static enum { CALL_BACK, REFUSE, DIVE } behaviour;
static int32_t inner_depth;

static int32_t depth_of_dive(app_instance *app) {
    int32_t depth;
    CHECK(app_call_dive(app, 0) == PLANISH_TRAP_STACK_EXHAUSTED);
    CHECK(app_call_depth(app, &depth) == 0);
    return depth;
}

__attribute__((noinline)) static void dive_from_lower_down(app_instance *app) {
    volatile char ballast[4096];
    ballast[0] = 1;
    inner_depth = depth_of_dive(app);
    CHECK(ballast[0] == 1);
}

planish_trap app_import_host_again(app_instance *app, int32_t count, int32_t *result) {
    ++*(int *)app_context(app);
    if (behaviour == REFUSE) return PLANISH_TRAP_HOST + 7;
    if (behaviour == DIVE) dive_from_lower_down(app);
    return app_call_bounce(app, count, result);
}

/* How far below this function's frame an endless re-entry writes. */
__attribute__((noinline)) static uint32_t stack_used_by_endless_reentry(void) {
    const int words = 2 * APP_STACK_BYTES / 4;
    volatile uint32_t *top;
    int32_t result;
#ifdef __x86_64__
    __asm__ volatile("mov %%rsp, %0" : "=r"(top));
#else
    __asm__ volatile("mov %0, sp" : "=r"(top));
#endif
    for (int i = 1; i <= words; i++) top[-i] = PAINT;
    planish_trap trap = app_call_bounce(&first, 1000000, &result);
    int used = words;
    while (top[-used] == PAINT) used--;
    CHECK(trap == PLANISH_TRAP_STACK_EXHAUSTED);
    return 4 * (uint32_t)used;
}

int main(void) {
    int first_calls = 0, second_calls = 0;
    int32_t result;
    MAKE_DIRTY(first);
    MAKE_DIRTY(second);
    CHECK(app_context(&first) == NULL);
    app_set_context(&first, &first_calls);
    CHECK(app_init(&first) == 0 && app_init(&second) == 0);
    app_set_context(&second, &second_calls);

    CHECK(app_call_bounce(&first, 10, &result) == 0 && result == 10);
    CHECK(app_call_bounce(&second, 3, &result) == 0 && result == 3);
    CHECK(first_calls == 10 && second_calls == 3);

    uint32_t used = stack_used_by_endless_reentry();
    CHECK(used > 7 * 1024 && used <= APP_STACK_BYTES + IMPORT_STACK_BYTES);

    /* Half the budget is gone when the inner call starts. Its trap ends only that call. */
    int32_t full_depth = depth_of_dive(&first);
    behaviour = DIVE;
    CHECK(app_call_bounce(&first, 1, &result) == 0 && result == 1);
    CHECK(inner_depth > full_depth / 3 && inner_depth < full_depth * 2 / 3);

    /* An outermost call has the whole budget, wherever it starts. */
    dive_from_lower_down(&first);
    CHECK(inner_depth == full_depth);

    behaviour = REFUSE;
    result = -1;
    CHECK(app_call_bounce(&first, 5, &result) == PLANISH_TRAP_HOST + 7 && result == -1);
    behaviour = CALL_BACK;
    CHECK(app_call_bounce(&first, 5, &result) == 0 && result == 5);
    return PASS();
}
