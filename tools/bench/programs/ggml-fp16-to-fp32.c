#include "ggml.h"
#include "weights.h"

static float weights[WEIGHTS];
static ggml_fp16_t f16_weights[WEIGHTS];

uint32_t run(uint32_t seed) {
    __typeof__(ggml_fp16_to_fp32_row) *volatile kernel = ggml_fp16_to_fp32_row;
    /* Every exponent but that of infinities and NaNs, with both signs. */
    for (int i = 0; i < WEIGHTS; i++) f16_weights[i] = i * 7 % 0x7C00 | i << 15;
    for (int round = 0; round < 512; round++) kernel(f16_weights, weights, WEIGHTS - 1);
    return mix(0, weights, sizeof weights);
}
