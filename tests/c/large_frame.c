/* The guest's one frame takes 80 KiB, which is more than a small thread has left. */
#include <pthread.h>

#include "app.h"
#include "check.h"

static app_instance app;
static int32_t result;

static void *call_from_half_way(void *nothing) {
    volatile char used[64 << 10];
    used[0] = 0;
    CHECK(app_call_wide(&app, 1, &result) == PLANISH_TRAP_STACK_EXHAUSTED && !used[0]);
    return nothing;
}

int main(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(!app_init(&app) && !app_call_wide(&app, 1, &result));
    CHECK(!pthread_attr_init(&attributes) && !pthread_attr_setstacksize(&attributes, 128 << 10));
    CHECK(!pthread_create(&thread, &attributes, call_from_half_way, NULL) && !pthread_join(thread, NULL));
    return PASS();
}
