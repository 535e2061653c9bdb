/* A guest in plain C: a moving average, which remembers its window from one block of samples to the next. */
#include <stdint.h>

#define EXPORT(name) __attribute__((export_name(#name))) name

enum { BLOCK = 64, LONGEST_WINDOW = 16 };

static int16_t block[BLOCK], history[LONGEST_WINDOW];
static int32_t window, oldest, sum;

/* Where the host puts samples, and finds them smoothed. */
int16_t *EXPORT(samples)(void) { return block; }

void EXPORT(set_window)(uint32_t length) {
    if (length == 0 || length > LONGEST_WINDOW) __builtin_trap();
    window = (int32_t)length;
}

void EXPORT(smooth)(uint32_t count) {
    if (count > BLOCK) __builtin_trap();
    for (uint32_t i = 0; i < count; i++) {
        sum += block[i] - history[oldest];
        history[oldest] = block[i];
        oldest = (oldest + 1) % window;
        block[i] = (int16_t)(sum / window);
    }
}
