/* At the limit of recursion, an import calls an export that has a large frame and checks no limit. */
#include "app.h"
#include "check.h"

static app_instance app;
static int32_t result;

/* This compiles to a jump, so the import itself takes no stack. */
planish_trap app_import_host_back(app_instance *instance, int32_t value, int32_t *out) {
    return app_call_leaf(instance, value, out);
}

__attribute__((noinline)) static size_t stack_used(int32_t depth) {
    uintptr_t top;
#ifdef __x86_64__
    __asm__ volatile("mov %%rsp, %0" : "=r"(top));
#else
    __asm__ volatile("mov %0, sp" : "=r"(top));
#endif
    volatile uint32_t *low = (uint32_t *)((top - APP_STACK_BYTES - 8192) & ~(uintptr_t)3), *at;
    for (at = low; (uintptr_t)at < top; at++) *at = 0xDEADBEEF;
    planish_trap trap = app_call_go(&app, depth, &result);
    for (at = low; *at == 0xDEADBEEF; at++) {}
    return trap ? 0 : top - (uintptr_t)at;
}

int main(void) {
    int32_t depth = 0;
    CHECK(!app_init(&app) && !app_call_go(&app, 0, &result));
    for (int32_t step = 1 << 12; step; step /= 2)
        if (stack_used(depth + step)) depth += step;
    size_t used = stack_used(depth);
    CHECK(used > 8192 + 1600 && used <= APP_STACK_BYTES);
    return PASS();
}
