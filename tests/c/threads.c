/* Instances of two objects start, trap and end on several threads at once. */
#include <pthread.h>

#include "app.h"
#include "check.h"
#include "other.h"

planish_trap app_import_host_poke(app_instance *instance) { return (void)instance, 0; }
planish_trap other_import_host_poke(other_instance *instance) { return (void)instance, 0; }

/* QEMU takes long over each mapping of 8 GiB. */
#define ROUNDS (EMULATED ? 2 : 300)

#define WORKER(name) \
    static void *name##_worker(void *mark) { \
        for (int round = 0; round < ROUNDS; round++) { \
            name##_instance instance; \
            int32_t value; \
            MAKE_DIRTY(instance); \
            CHECK(name##_init(&instance) == 0); \
            *name##_memory(&instance, 100, 1) = *(uint8_t *)mark; \
            for (int i = 0; i < 20; i++) { \
                CHECK(name##_call_load(&instance, 65536 + i, &value) == PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS); \
                CHECK(name##_call_load(&instance, 100, &value) == 0 && value == *(uint8_t *)mark); \
            } \
            name##_deinit(&instance); \
        } \
        return NULL; \
    }

WORKER(app)
WORKER(other)

int main(void) {
    static uint8_t marks[6] = {1, 2, 3, 4, 5, 6};
    pthread_t threads[6];
    for (int i = 0; i < 6; i++) CHECK(pthread_create(&threads[i], NULL, i % 2 ? app_worker : other_worker, &marks[i]) == 0);
    for (int i = 0; i < 6; i++) CHECK(pthread_join(threads[i], NULL) == 0);
    return PASS();
}
