/* Loads the module as a shared library, and unloads it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>

#include "app.h"
#include "check.h"

#define FIND(name) (__extension__(__typeof__(&name)) dlsym(library, #name))

planish_trap app_import_host_poke(app_instance *instance) { return (void)instance, PLANISH_TRAP_HOST; }

int main(void) {
    for (int round = 0; round < 2; round++) {
        app_instance app;
        struct sigaction action;
        int32_t value;
        void *library = dlopen("./libapp.so", RTLD_LAZY);
        CHECK(library && FIND(app_init)(&app) == 0);
        CHECK(FIND(app_call_load)(&app, 0, &value) == 0 && !memcmp(&value, "0123", 4));
        CHECK(FIND(app_call_load)(&app, 65536, &value) == PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS);
        CHECK(FIND(app_call_poke)(&app) == PLANISH_TRAP_HOST);
        FIND(app_deinit)(&app);
        CHECK(dlclose(library) == 0 && !dlopen("./libapp.so", RTLD_LAZY | RTLD_NOLOAD));
        CHECK(sigaction(SIGSEGV, NULL, &action) == 0 && action.sa_handler == SIG_DFL);
    }
    return PASS();
}
