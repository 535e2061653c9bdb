/* A call that has passed its last check of the stack has large frames still to come. A small thread must refuse it. */
#include <pthread.h>

#include "app.h"
#include "check.h"

static app_instance app;
static int is_ready;

planish_trap app_import_host_wait(app_instance *instance) { return (void)instance, is_ready ? 0 : PLANISH_SUSPENDED; }

static void *resume(void *trap) { return *(planish_trap *)trap = app_resume(&app), NULL; }

int main(void) {
    int refused = 0, finished = 0;
    for (size_t kibibytes = 132; kibibytes < 400; kibibytes += 12) {
        pthread_attr_t attributes;
        pthread_t thread;
        planish_trap trap;
        is_ready = 0;
        CHECK(app_init(&app) == 0 && app_call_descend(&app, 3500) == PLANISH_SUSPENDED);
        is_ready = 1;
        CHECK(!pthread_attr_init(&attributes) && !pthread_attr_setstacksize(&attributes, kibibytes << 10));
        CHECK(!pthread_create(&thread, &attributes, resume, &trap) && !pthread_join(thread, NULL));
        refused += trap == PLANISH_TRAP_STACK_EXHAUSTED, finished += trap == 0;
    }
    CHECK(refused && finished);
    return PASS();
}
