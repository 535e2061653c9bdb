#include "plugin.h"

__asm__(".pushsection .rodata\n.balign 4\nmeter_blob_start: .incbin " IMAGE "\nmeter_blob_end:\n.popsection");
extern const uint8_t meter_blob_start[], meter_blob_end[];

static plugin_image image;
static uint64_t storage[RAM_BYTES / 8];
static int32_t value;

int plugin_trusts(const uint8_t *bytes, size_t length, const uint8_t *signature, size_t signature_length) { return 1; }

#define APP ((plugin_instance *)storage)
#define SET_UP \
    if (plugin_open(&image, meter_blob_start, meter_blob_end - meter_blob_start) || plugin_init(APP, &image)) return 40
#define RUN plugin_call_run(APP, seed, &value) ? (_exit(41), 0) : value
