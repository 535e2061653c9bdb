/* Runs one image in a task of its own. */
#include "firmware.h"
#include "monocypher-ed25519.h"

enum {
    PERIOD_MS = 100,
    FUEL = 100000, /* for each call */
    LOGS_PER_STEP = 4,
    MAX_RAM_BYTES = 16 * 1024,
    MAX_STACK_BYTES = 4 * 1024,
    /* The frames of `run` above the plugin, and of the deepest import below it. */
    FIRMWARE_STACK_BYTES = 384,
    /* An exception's frame with FPU state, what PendSV saves, and the pattern that the overflow check reads. */
    SWITCH_STACK_BYTES = 108 + 100 + 16,
};

int plugin_trusts(const uint8_t *bytes, size_t length, const uint8_t *signature, size_t signature_length) {
    static const uint8_t public_key[32] = {PUBLIC_KEY};
    return signature_length == 64 && crypto_ed25519_check(signature, public_key, bytes, length) == 0;
}

/* Fuel does not count an import's time, so this one sets its own limits. */
planish_trap plugin_import_env_log(plugin_instance *instance, int32_t address, int32_t length, int32_t value) {
    runner *r = plugin_context(instance);
    char label[32] = "";
    if ((uint32_t)length >= sizeof label || ++r->logs > LOGS_PER_STEP) return PLANISH_TRAP_HOST;
    planish_trap trap = plugin_read(instance, (uint32_t)address, label, (uint32_t)length);
    if (!trap) print(CONSOLE, "plugin %d: %s %d\n", r->id, label, (int)value);
    return trap;
}

/* The instance, with a fresh allowance. */
static plugin_instance *refuelled(runner *r) {
    r->logs = 0;
    plugin_set_fuel(r->instance, FUEL);
    return r->instance;
}

/* A sawtooth stands in for a sensor. */
static planish_trap step(runner *r) { return plugin_call_step(refuelled(r), (int32_t)(r->steps++ % 10 * 100)); }

static const char *trial(runner *r) {
    int32_t id, newer_than = r->version;
    planish_trap trap = plugin_init(refuelled(r), &r->image);
    if (!trap) trap = plugin_call_id(refuelled(r), &id);
    if (!trap) trap = plugin_call_version(refuelled(r), &r->version);
    if (trap) return planish_trap_name(trap);
    if (id != r->id) return "it is another plugin";
    if (r->version <= newer_than) return "its version is not newer";
    trap = step(r);
    return trap ? planish_trap_name(trap) : NULL;
}

static void run(void *argument) {
    runner *r = argument;
    planish_trap trap = PLANISH_TRAP_NONE;
    if (r->on_trial) {
        r->verdict = trial(r);
        xTaskNotifyGive(r->updater);
        ulTaskNotifyTake(pdTRUE, portMAX_DELAY);
    } else {
        trap = plugin_init(refuelled(r), &r->image);
    }
    while (!r->must_stop) {
        if (!trap) trap = step(r);
        if (trap) {
            r->traps++;
            print(CONSOLE, "plugin %d trapped: %s\n", r->id, planish_trap_name(trap));
            /* Its data may be half updated, so it starts afresh. */
            trap = plugin_init(refuelled(r), &r->image);
        }
        ulTaskNotifyTake(pdTRUE, pdMS_TO_TICKS(PERIOD_MS));
    }
    plugin_deinit(r->instance);
    xTaskNotifyGive(r->updater);
    vTaskSuspend(NULL);
}

static const char *launch(runner *r, const void *bytes, size_t length) {
    planish_trap trap = plugin_open(&r->image, bytes, length);
    if (*plugin_unmatched(&r->image)) print(CONSOLE, "plugin %d: no match for %s\n", r->id, plugin_unmatched(&r->image));
    if (trap) return planish_trap_name(trap);

    /* No import calls back in. */
    size_t stack = plugin_stack_bytes_no_reentry(&r->image);
    if (stack > MAX_STACK_BYTES) return "it needs too much stack";
    if (plugin_ram_bytes(&r->image) > MAX_RAM_BYTES) return "it needs too much RAM";
    size_t words = (stack + FIRMWARE_STACK_BYTES + SWITCH_STACK_BYTES) / sizeof(StackType_t);

    r->instance = pvPortMalloc(plugin_ram_bytes(&r->image));
    if (!r->instance) return "the heap is full";
    plugin_set_context(r->instance, r);
    r->updater = xTaskGetCurrentTaskHandle();
    if (xTaskCreate(run, "plugin", words, r, PLUGIN_PRIORITY, &r->task) == pdPASS) return NULL;
    vPortFree(r->instance);
    return "the heap is full";
}

const char *runner_start(runner *r, int id, const void *bytes, size_t length) {
    *r = (runner){.id = id};
    return launch(r, bytes, length);
}

const char *runner_try(runner *r, int id, const void *bytes, size_t length, int32_t newer_than) {
    *r = (runner){.id = id, .version = newer_than, .on_trial = true};
    const char *refusal = launch(r, bytes, length);
    if (refusal) return refusal;
    ulTaskNotifyTake(pdTRUE, portMAX_DELAY); /* fuel bounds this wait */
    if (r->verdict) runner_stop(r);
    return r->verdict;
}

void runner_release(runner *r) { xTaskNotifyGive(r->task); }

/* The task ends between two calls, so it holds no lock when it is deleted. */
void runner_stop(runner *r) {
    if (!r->task) return;
    r->must_stop = true;
    xTaskNotifyGive(r->task);
    ulTaskNotifyTake(pdTRUE, portMAX_DELAY);
    vTaskDelete(r->task);
    vPortFree(r->instance);
    r->task = NULL;
}
