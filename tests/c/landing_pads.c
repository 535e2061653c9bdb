/* Runs each kind of indirect branch with BTI enforced on the module's pages. */
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "app.h"
#include "check.h"

/* The linker puts these on either side of the object's code. */
extern char guest_start[], guest_end[];

planish_trap app_import_host_visit(app_instance *instance) { return !instance; }

static void pass(int signal) { puts(signal == SIGILL ? "ok" : ""), exit(0); }

int main(void) {
    static app_instance app;
    planish_trap (*volatile dispatch)(app_instance *, int32_t, int32_t *) = app_call_dispatch;
    int32_t result;
    CHECK(!mprotect(guest_start, guest_end - guest_start, PROT_READ | PROT_EXEC | PROT_BTI) && !app_init(&app));
    for (int32_t i = 0; i < 12; i++) CHECK(!dispatch(&app, i, &result) && result == (i < 7 ? 0 : i < 11 ? i - 6 : 2));
    /* A call past the landing pad must fault, or this has shown nothing. */
    signal(SIGILL, pass);
    ((planish_trap (*)(app_instance *, int32_t, int32_t *))((uintptr_t)dispatch + 4))(&app, 0, &result);
    return 1;
}
