/* The command loop. `src/driver/protocol.rs` writes the commands and reads the records. */
#include "driver.h"

enum command { END, INSTANTIATE, CALL, READ_GLOBAL, HASH_MEMORY, RELEASE, LOCATE_TRAP, READ_PROFILE, READ_PEAK,
               COUNT_SUSPENSIONS };
enum binding_kind { EXPORT, IDLE_FUNCTION, CONSTANT, HOST_MEMORY, HOST_TABLE, REENTRY, HOST_TABLE64 };
enum status { RETURNED, TRAPPED, NO_INSTANCE, NO_RAM, FAULTED, EXITED, PROFILE };

#define MAX_VALUES 1000 /* WebAssembly's limit on parameters and on results */
#define STACK_EXHAUSTED 9
#define EXIT 15
#define EXCEPTION 21
#define GUARD_BYTES 64
#define FIELD_BYTES (8u << 20)
#define LARGEST_PAGE (64u << 10)
#define DIRT 0xA5C3E1F7u

/* The answer to one command. */
static struct {
    uint32_t status, trap, damage, count;
    slot values[MAX_VALUES];
} record;

static slot arguments[MAX_VALUES];
static struct instance *arena;
static int import_was_called;

static uint32_t next_word(void) {
    static uint32_t buffer[1024];
    static size_t position, length;
    if (position == length) {
        length = platform_read(buffer, sizeof buffer) / 4;
        position = 0;
    }
    return position < length ? buffer[position++] : END;
}

static slot next_slot(void) {
    slot value;
    for (size_t i = 0; i < 4; i++) value.words[i] = next_word();
    return value;
}

static void send_record(void) {
    platform_write(&record, (size_t)((uint8_t *)&record.values[record.count] - (uint8_t *)&record));
    record.status = record.trap = record.damage = record.count = 0;
}

/* A profile may be longer than a record's values, so its bytes follow a record that counts them. */
static void send_profile(uint32_t index) {
    if (!instances[index].begun) {
        record.status = NO_INSTANCE;
        send_record();
        return;
    }
    uint32_t head[] = {PROFILE, 0, 0, modules[index].profile_bytes};
    platform_write(head, sizeof head);
    platform_write(modules[index].profile(instances[index].storage), modules[index].profile_bytes);
}

static void send_peak(uint32_t index) {
    record.values[record.count++].i32 = instances[index].begun ? (int32_t)modules[index].peak_ram(instances[index].storage) : 0;
    send_record();
}

void *plant_canary(void *start, size_t bytes) {
    uint32_t *words = start;
    for (size_t i = 0; i < bytes / 4; i++) words[i] = DIRT;
    return start;
}

void check_canary(const void *start, size_t bytes, uint32_t damage) {
    uint32_t changes = 0;
    for (size_t i = 0; i < bytes / 4; i++) changes |= ((const uint32_t *)start)[i] ^ DIRT;
    if (changes) record.damage |= damage;
}

/* Every fenced instance gets the same room, so only one may live at a time. */
static int allocate_fenced(struct instance *instance, size_t bytes, enum fence fence) {
    uint8_t *field = arena_start + (-(uintptr_t)arena_start & (FIELD_BYTES - 1)), *room = field + FIELD_BYTES / 2;
    size_t room_bytes = LARGEST_PAGE;
    if (bytes + GUARD_BYTES > FIELD_BYTES / 4) return 0;
    while (room_bytes < bytes + GUARD_BYTES) room_bytes *= 2;
    platform_fence(field, FIELD_BYTES, room, room_bytes);
    plant_canary(room, room_bytes);
    instance->canary_below = fence == FENCE_ABOVE ? room_bytes - bytes : 0;
    instance->canary_above = room_bytes - bytes - instance->canary_below;
    instance->storage = room + instance->canary_below;
    instance->bytes = bytes;
    return 1;
}

/* Takes the first gap that holds the instance between two guards. Storage is aligned to 8 and no more,
 * where that can be arranged. */
static int allocate(struct instance *instance, size_t bytes, enum fence fence) {
    if (fence != NO_FENCE) return allocate_fenced(instance, bytes, fence);
    uint8_t *gap = arena_start + 8;
    for (struct instance **link = &arena;; link = &(*link)->next) {
        size_t room = (size_t)((*link ? (*link)->storage - GUARD_BYTES : arena_end) - gap);
        if (room >= 2 * GUARD_BYTES && room - 2 * GUARD_BYTES >= bytes) {
            plant_canary(gap, bytes + 2 * GUARD_BYTES);
            instance->canary_below = instance->canary_above = GUARD_BYTES;
            instance->storage = gap + GUARD_BYTES;
            instance->bytes = bytes;
            instance->next = *link;
            *link = instance;
            return 1;
        }
        if (!*link) return 0;
        gap = (*link)->storage + (*link)->bytes + GUARD_BYTES;
    }
}

static void leave_by_exit(uint32_t module) {
    record.status = EXITED;
    record.trap = 0;
    record.values[0].i64 = modules[module].exit_status(instances[module].storage);
    record.count = 1;
    send_record();
    if (modules[module].peak_ram) send_peak(module);
    if (modules[module].profile) send_profile(module);
    platform_exit();
}

/* The header's figure for the stack leaves out the frames of imports and of other instances. */
static void note_damage(uint32_t module) {
    uint32_t excused = import_was_called || instances[module].linked ? DAMAGED_STACK : 0;
    record.damage |= watch_damage() & ~excused;
    import_was_called = 0;
}

#include "interruptions.h"

static void watched_call(uint32_t module, const struct function *function) {
    struct instance *instance = &instances[module];
    int is_interrupted = modules[module].resume && function != &modules[module].deinit;
    if (is_interrupted) give_slice(module, 0);
    import_was_called = 0;
    any_function stand_in = watch(function->target, modules[module].stack_bytes);
    uint32_t trap = function->call(stand_in, instance->storage, arguments, record.values);
    note_damage(module);
    if (is_interrupted) trap = resume_to_the_end(module, function, trap);
    if (!record.trap) record.trap = trap;
    if (record.trap) record.status = TRAPPED;
    if (instance->storage) {
        check_canary(instance->storage - instance->canary_below, instance->canary_below, DAMAGED_GUARD);
        check_canary(instance->storage + instance->bytes, instance->canary_above, DAMAGED_GUARD);
    }
    if (record.trap == EXIT && modules[module].exit_status) leave_by_exit(module);
}

/* An image's imports run in whatever float modes it needs. */
static void watch_import(uint32_t module) {
    record.damage |= watch_host_state() & ~(modules[module].is_image ? (uint32_t)WRONG_FLOAT_MODES : 0);
}

void watch_call_of_host(uint32_t module, void *instance) {
    import_was_called = 1;
    if (instance != instances[module].storage) record.damage |= WRONG_INSTANCE;
    watch_import(module);
}

static void *exception_of(uint32_t module) {
    return modules[module].exception ? modules[module].exception(instances[module].storage) : NULL;
}

uint32_t call_import(uint32_t module, uint32_t import, void *instance, const slot *values, slot *results) {
    const struct binding *binding = &modules[module].bindings[import];
    watch_call_of_host(module, instance);
    if (says_not_yet(module)) return SUSPENDED;
    if (binding->kind == IDLE_FUNCTION) return 0;
    uint32_t owner = binding->kind == REENTRY ? module : binding->module;
    const struct function *function = &modules[owner].exports[binding->export];
    uint32_t trap = call_unbroken(owner, function, values, results);
    watch_import(module);
    if (trap == EXCEPTION) pass_exception(exception_of(module), exception_of(owner));
    if (binding->kind != REENTRY || trap == STACK_EXHAUSTED) return trap;
    if (trap) results[0].i32 = (int32_t)trap;
    ++*(uint32_t *)modules[module].item(instance, binding->counter); /* a global's value is its first member */
    return 0;
}

void leave_by_trap(uint32_t trap) {
    record.trap = trap;
    record.damage |= watch_host_state();
    watch_abandon();
}

/* Reads one binding. Gives whether what it names exists. */
static int read_binding(struct binding *binding) {
    binding->kind = next_word();
    if (binding->kind == CONSTANT) {
        uint32_t type = next_word();
        make_constant(binding->global, type, next_slot());
    } else if (binding->kind == EXPORT) {
        binding->module = next_word();
        binding->export = next_word();
        return instances[binding->module].ready;
    } else if (binding->kind == REENTRY) {
        binding->export = next_word();
        binding->counter = next_word();
    }
    return 1;
}

/* The descriptor that a binding names, or NULL for a function that has none. */
static void *bound_item(struct instance *importer, struct binding *binding) {
    const struct module *owner = &modules[binding->module];
    switch ((enum binding_kind)binding->kind) {
    case EXPORT:
        importer->linked = instances[binding->module].linked = 1;
        return owner->item ? owner->item(instances[binding->module].storage, binding->export) : NULL;
    case CONSTANT:
        return binding->global;
    case HOST_MEMORY:
        return host_memory();
    case HOST_TABLE:
    case HOST_TABLE64:
        importer->linked = 1;
        return host_table(binding->kind == HOST_TABLE64);
    case IDLE_FUNCTION:
    case REENTRY:
        break;
    }
    return NULL;
}

static void instantiate(uint32_t index) {
    const struct module *module = &modules[index];
    struct instance *instance = &instances[index];
    for (uint32_t i = 0; i < module->import_count; i++)
        if (!read_binding(&module->bindings[i])) record.status = NO_INSTANCE;
    if (record.status == NO_INSTANCE) return;
    if (module->instance_bytes && !allocate(instance, module->instance_bytes, module->fence)) {
        record.status = NO_RAM;
        return;
    }
    for (uint32_t i = 0; i < module->import_count; i++) {
        void *item = bound_item(instance, &module->bindings[i]);
        if (item && module->bind) module->bind(instance->storage, i, item);
    }
    if (module->share_exceptions) module->share_exceptions(instance->storage);
    instance->begun = 1;
    watched_call(index, &module->init);
    instance->ready = record.status == RETURNED;
}

static void release(uint32_t index) {
    struct instance *instance = &instances[index];
    if (instance->begun) watched_call(index, &modules[index].deinit);
    instance->begun = instance->ready = 0;
    for (struct instance **link = &arena; *link; link = &(*link)->next) {
        if (*link == instance) {
            *link = instance->next;
            break;
        }
    }
}

static int is_ready(uint32_t index) {
    if (!instances[index].ready) record.status = NO_INSTANCE;
    return instances[index].ready;
}

static void call(uint32_t index) {
    uint32_t export = next_word(), result_count = next_word(), argument_count = next_word();
    for (uint32_t i = 0; i < argument_count; i++) arguments[i] = next_slot();
    if (!is_ready(index)) return;
    plant_canary(record.values, result_count * sizeof(slot));
    record.count = result_count;
    watched_call(index, &modules[index].exports[export]);
}

static void report_global(uint32_t index) {
    uint32_t export = next_word();
    if (!is_ready(index)) return;
    record.values[record.count++] = read_global(modules[index].item(instances[index].storage, export));
}

static uint32_t mix(uint32_t hash, uint32_t word) {
    hash ^= word;
    return (hash << 13 | hash >> 19) * 0x9E3779B1u;
}

/* As `hash_memory`, through copies. Gives the size. */
static uint32_t hash_sparse_memory(uint32_t index, uint32_t *hash) {
    static uint32_t words[256];
    uint32_t size = 0;
    for (uint32_t bit = 1u << 31; bit; bit >>= 1)
        if (!modules[index].read(instances[index].storage, size | bit, words, 0)) size |= bit;
    for (uint32_t at = 0, length; at < size; at += length) {
        length = size - at < sizeof words ? size - at : sizeof words;
        if (modules[index].read(instances[index].storage, at, words, length)) return 0;
        uint32_t sum = *hash;
#pragma GCC unroll 32
        for (uint32_t i = 0; i < length / 4; i++) sum = mix(sum, words[i]);
        for (uint32_t i = length & ~3u; i < length; i++) sum = mix(sum, ((const uint8_t *)words)[i]);
        *hash = sum;
    }
    return size;
}

/* Finds each memory's size as the greatest length that the header's accessor accepts, and hashes its bytes. */
static void hash_memory(uint32_t index) {
    if (!is_ready(index)) return;
    uint32_t total = 0, hash = 0;
    if (modules[index].read) total = hash_sparse_memory(index, &hash);
    for (uint32_t memory = 0; memory < modules[index].memory_count; memory++) {
        uint32_t size = 0;
        for (uint32_t bit = 1u << 31; bit; bit >>= 1)
            if (modules[index].memory(instances[index].storage, memory, size | bit)) size |= bit;
        const uint8_t *bytes = modules[index].memory(instances[index].storage, memory, size);
        /* An emulator pays for each branch, and this loop is most of a differential test's run. */
#pragma GCC unroll 32
        for (uint32_t i = 0; i < size / 4; i++) hash = mix(hash, ((const uint32_t *)bytes)[i]);
        for (uint32_t i = size & ~3u; i < size; i++) hash = mix(hash, bytes[i]);
        total += size;
        /* A mapped memory may end short of its fence, and the zeros up to there are its canary. */
        if (modules[index].fence != NO_FENCE && sizeof(void *) == 8 && bytes)
            for (const uint8_t *past = bytes + size; (uintptr_t)past % 4096; past++)
                if (*past) record.damage |= DAMAGED_LAST_PAGE;
    }
    record.values[record.count++].i32 = (int32_t)total;
    record.values[record.count++].i32 = (int32_t)hash;
}

static void locate_trap(uint32_t index) {
    record.values[record.count++].i64 = instances[index].begun ? modules[index].trap_address(instances[index].storage) : 0;
    record.values[record.count++].i64 = (uintptr_t)modules[index].init.target;
}

void report_fault_record(uintptr_t pc, uintptr_t lr, uint32_t status, uintptr_t address) {
    record.status = FAULTED;
    record.values[0].i64 = pc;
    record.values[1].i64 = lr;
    record.values[2].i64 = status;
    record.values[3].i64 = address;
    record.count = 4;
    send_record();
}

int run_commands(void) {
    for (;;) {
        enum command command = (enum command)next_word();
        uint32_t module = next_word();
        switch (command) {
        case END:
            return 0;
        case INSTANTIATE:
            instantiate(module);
            break;
        case CALL:
            call(module);
            break;
        case READ_GLOBAL:
            report_global(module);
            break;
        case HASH_MEMORY:
            hash_memory(module);
            break;
        case RELEASE:
            release(module);
            break;
        case LOCATE_TRAP:
            locate_trap(module);
            break;
        case COUNT_SUSPENSIONS:
            for (size_t i = 0; i < 2; i++) record.values[record.count++].i32 = (int32_t)instances[module].suspensions[i];
            break;
        case READ_PEAK:
            send_peak(module);
            continue;
        case READ_PROFILE:
            send_profile(module);
            continue;
        }
        send_record();
    }
}
