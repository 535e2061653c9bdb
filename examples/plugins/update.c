/* Each plugin has two slots: the one in service, and a spare that takes the next image.
 *
 * A slot is marked once its image has passed its trial, and the slot with the higher mark is the one in service. So that
 * one write is the whole update: before it, any failure or loss of power leaves the old plugin in place. */
#include "firmware.h"

/* A write or an erase that is cut short moves bits only one way, so it cannot leave another valid pair. */
typedef struct {
    int32_t version, complement;
} mark;

/* It is a whole number of the flash's sectors. */
typedef struct {
    uint8_t image[32 * 1024 - sizeof(mark)];
    mark mark;
} slot;

extern slot slots[PLUGINS][2];
static runner runners[PLUGINS][2];

/* The transfer under way. */
static const slot *receiving;
static int receiving_id;
static size_t received;

static int32_t version_of(const slot *s) { return s->mark.version == ~s->mark.complement ? s->mark.version : 0; }

static int in_service(int id) { return version_of(&slots[id][1]) > version_of(&slots[id][0]); }

void update_boot(void) {
    for (int id = 0; id < PLUGINS; id++) {
        const slot *s = &slots[id][in_service(id)];
        if (!version_of(s)) continue;
        const char *refusal = runner_start(&runners[id][in_service(id)], id, s->image, sizeof s->image);
        if (refusal) print(CONSOLE, "plugin %d refused: %s\n", id, refusal);
    }
}

const char *update_begin(int id) {
    receiving = NULL;
    if (id < 0 || id >= PLUGINS) return "there is no such plugin";
    receiving = &slots[id][!in_service(id)];
    receiving_id = id;
    received = 0;
    flash_erase(receiving, sizeof *receiving);
    return NULL;
}

const char *update_write(const uint8_t *bytes, size_t length) {
    if (!receiving) return "no transfer has begun";
    if (length > sizeof receiving->image - received) return "it is larger than a slot";
    flash_program(receiving->image + received, bytes, length);
    received += length;
    return NULL;
}

const char *update_end(void) {
    const slot *s = receiving;
    if (!s) return "no transfer has begun";
    receiving = NULL; /* the bytes must not change once they are checked */

    int id = receiving_id, old = in_service(id);
    runner *r = &runners[id][!old];
    const char *refusal = runner_try(r, id, s->image, received, version_of(&slots[id][old]));
    if (refusal) return refusal;
    flash_program(&s->mark, &(mark){r->version, ~r->version}, sizeof(mark));
    if (in_service(id) == old) {
        runner_stop(r);
        return "the flash has failed";
    }
    runner_stop(&runners[id][old]);
    runner_release(r);
    return NULL;
}

void update_print_status(void) {
    for (int id = 0; id < PLUGINS; id++) {
        const runner *r = &runners[id][in_service(id)];
        if (!r->task) continue;
        int version = (int)version_of(&slots[id][in_service(id)]);
        int spare = (int)(uxTaskGetStackHighWaterMark(r->task) * sizeof(StackType_t));
        print(LINK, "plugin %d: version %d, %d steps, %d traps, %d bytes of stack unused\n", id, version, (int)r->steps,
              (int)r->traps, spare);
    }
    print(LINK, "%d bytes of heap free\n", (int)xPortGetFreeHeapSize());
}
