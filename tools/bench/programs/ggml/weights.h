/* Shared by the drivers of ggml. They call each kernel through a volatile pointer, so that it is compiled for any
 * arguments, as in the library, and so that no round is optimized away. */
#include "../support.h"

enum { WEIGHTS = 4096 };

/* Repeatable values of both signs, below 4 in magnitude. None is a subnormal float, which would slow software rounding. */
static inline void fill_weights(float *weights, uint32_t state) {
    for (int i = 0; i < WEIGHTS; i++) {
        state = state * 1103515245 + 12345;
        weights[i] = (float)(int32_t)state * 0x1p-29f;
    }
}
