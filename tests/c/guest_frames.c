/* Traps within a guest's frames, nested under an import that ignores them. KEEP is for --trap-stack keep. */
#include "app.h"
#include "check.h"

enum { TOP = 65520, SECRET = 0x5ec2e7 };

static struct {
    app_instance app;
    volatile uint32_t behind[64];
} state;

planish_trap app_import_host_try(app_instance *app, int32_t levels) {
    CHECK(app_call_nest(app, levels) != PLANISH_TRAP_NONE);
    return PLANISH_TRAP_NONE;
}

static int32_t ask(planish_trap (*call)(app_instance *, int32_t *)) {
    int32_t value;
    CHECK(!call(&state.app, &value));
    return value;
}

int main(void) {
    app_instance *app = &state.app;
    int32_t value = 0;
    for (int i = 0; i < 64; i++) state.behind[i] = SECRET;
    CHECK(!app_init(app));
    planish_trap trap = app_call_swap(app, 113, &value);
    CHECK(value != SECRET);
    for (int i = 0; i < 64; i++) CHECK(state.behind[i] == SECRET);
    CHECK(ask(app_call_counter) == 16000000 - 16 * 113);
#ifdef KEEP
    CHECK(trap == PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS);
    CHECK(ask(app_call_top) == (int32_t)(TOP - 113u * 1247u * 30480u));
#else
    CHECK(!trap && ask(app_call_top) == TOP);
    for (int round = 0; round < 100; round++) {
        CHECK(!app_call_framed(app, 0, &value) && value == TOP - 48);
        CHECK(app_call_framed(app, 1, &value) == PLANISH_TRAP_UNREACHABLE && ask(app_call_top) == TOP);
    }
#endif
    app_deinit(app);
    return PASS();
}
