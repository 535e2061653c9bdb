#include "ggml.h"
#include "weights.h"

static float weights[WEIGHTS];
static ggml_fp16_t f16_weights[WEIGHTS];

uint32_t run(uint32_t seed) {
    __typeof__(ggml_fp32_to_fp16_row) *volatile kernel = ggml_fp32_to_fp16_row;
    fill_weights(weights, seed + 1);
    /* The odd length reaches the scalar tail. */
    for (int round = 0; round < 512; round++) kernel(weights, f16_weights, WEIGHTS - 1);
    return mix(0, f16_weights, sizeof f16_weights);
}
