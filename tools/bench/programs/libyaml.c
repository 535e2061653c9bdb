#define ARENA_BYTES (112 * 1024)
#include "blocks.h"
#include "yaml.h"

/* The flags rename malloc and its kin to these. Each block starts with its size. */
void *heap_resize(void *old, size_t size) {
    uint64_t *block = old ? (uint64_t *)old - 1 : NULL;
    if (!(block = resize_block(block, block ? *block : 0, size + sizeof *block))) return NULL;
    *block = size + sizeof *block;
    return block + 1;
}

void *heap_take(size_t size) { return heap_resize(NULL, size); }

void heap_give(void *old) {
    if (old) resize_block((uint64_t *)old - 1, ((uint64_t *)old)[-1], 0);
}

char *heap_copy(const char *text) {
    size_t size = strlen(text) + 1;
    char *copy = heap_take(size);
    return copy ? memcpy(copy, text, size) : NULL;
}

enum { DEVICES = 40 };

static const char *const fields[] = {
    "    pins: [4, 17, 22]\n", "    interval: 60s  # between readings\n", "    name: \"north \\u00b0C probe\"\n",
    "    filter: {kind: median, window: 5}\n", "    limits:\n      low: -10.5\n      high: 85\n", "    bus: *main\n",
    "    note: |\n      Calibrated in March.\n      Replace after two years.\n", "    topic: 'site/7/state'\n",
};

static char text[DEVICES * 256];

uint32_t run(uint32_t seed) {
    char *end = put_text(text, "bus: &main {speed: 400000}\ndevices:\n");
    for (int device = 0; device < DEVICES; device++) {
        end = put_text(end, "  - kind: sensor\n");
        for (int field = 0; field < 8; field++)
            if (draw(&seed) % 2) end = put_text(end, fields[field]);
    }
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser)) return 0;
    yaml_parser_set_input_string(&parser, (unsigned char *)text, end - text);
    for (uint32_t hash = 0;;) {
        yaml_event_t event;
        if (!yaml_parser_parse(&parser, &event)) return 0;
        if (event.type == YAML_STREAM_END_EVENT) return hash;
        hash = hash * 31 + event.type;
        if (event.type == YAML_SCALAR_EVENT) hash = mix(hash, event.data.scalar.value, event.data.scalar.length);
        yaml_event_delete(&event);
    }
}
