/* Suspends a module's calls at random, in its imports and by giving it little fuel, and resumes them from elsewhere on the
 * stack. It is a part of `driver.c`. The outcomes must be those of calls that are never suspended. */

enum { OUT_OF_FUEL = 13, SUSPENDED = 16, BUSY = 17 };

/* How many calls that imports have made are running. Those cannot be suspended. */
static uint32_t nested_calls;

/* Each instance has its own sequence, so a module is interrupted alike in any batch. */
static uint32_t random_below(struct instance *instance, uint32_t limit) {
    instance->random = instance->random * 1664525u + 1013904223u;
    return (instance->random >> 8) % limit;
}

/* Slices grow, so that a long call ends soon. A call that another instance makes cannot be suspended either. */
static void give_slice(uint32_t module, uint32_t resumptions) {
    struct instance *instance = &instances[module];
    uint32_t doublings = resumptions / 3 < 20 ? resumptions / 3 : 20;
    if (!modules[module].set_fuel) return;
    uint64_t units = instance->linked ? UINT64_MAX : random_below(instance, 4u << doublings);
    modules[module].set_fuel(instance->storage, units);
}

static int says_not_yet(uint32_t module) {
    struct instance *instance = &instances[module];
    return modules[module].resume && !nested_calls && !instance->linked && random_below(instance, 3) == 0;
}

/* Makes a call for an import, with all the fuel that it needs. */
static uint32_t call_unbroken(uint32_t module, const struct function *function, const slot *values, slot *results) {
    if (modules[module].set_fuel) modules[module].set_fuel(instances[module].storage, UINT64_MAX);
    nested_calls++;
    uint32_t trap = function->call(function->target, instances[module].storage, values, results);
    if (!--nested_calls && modules[module].resume && !instances[module].linked) give_slice(module, 30);
    return trap;
}

/* Gives the code with which the call ends. */
static __attribute__((noinline)) uint32_t resume_deeper(uint32_t module, size_t bytes) {
    /* This also overwrites the frames that the call has left. */
    void *gap = plant_canary(__builtin_alloca(bytes), bytes);
    any_function stand_in = watch((any_function)modules[module].resume, modules[module].stack_bytes);
    uint32_t trap = ((uint32_t(*)(void *))stand_in)(instances[module].storage);
    note_damage(module);
    check_canary(gap, bytes, DAMAGED_CALLERS_FRAME);
    return trap;
}

static uint32_t resume_to_the_end(uint32_t module, const struct function *function, uint32_t trap) {
    struct instance *instance = &instances[module];
    for (uint32_t resumptions = 1; trap == SUSPENDED || trap == OUT_OF_FUEL; resumptions++) {
        instance->suspensions[trap == OUT_OF_FUEL]++;
        if (!modules[module].is_suspended(instance->storage)) return trap;
        if (function != &modules[module].init && random_below(instance, 4) == 0 &&
            function->call(function->target, instance->storage, arguments, record.values) != BUSY)
            record.damage |= RAN_WHILE_SUSPENDED;
        if (trap == OUT_OF_FUEL || random_below(instance, 2)) give_slice(module, resumptions);
        trap = resume_deeper(module, 16 * (1 + random_below(instance, 48)));
    }
    if (modules[module].is_suspended(instance->storage)) record.damage |= LEFT_SUSPENDED;
    if (modules[module].set_fuel) modules[module].set_fuel(instance->storage, UINT64_MAX);
    return trap;
}
