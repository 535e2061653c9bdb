#include "ggml-quants.h"
#include "quants.h"
#include "weights.h"

static float weights[WEIGHTS];
static _Alignas(16) char blocks[2 * WEIGHTS];

/* The first three are written with intrinsics, and clang vectorizes the others. */
static const volatile ggml_from_float_t kernels[] = {
    quantize_row_q8_0,
    quantize_row_q8_1,
    quantize_row_q8_K,
    (ggml_from_float_t)quantize_row_q4_0_ref,
    (ggml_from_float_t)quantize_row_q4_1_ref,
    (ggml_from_float_t)quantize_row_q5_0_ref,
};

uint32_t run(uint32_t seed) {
    uint32_t hash = 0;
    fill_weights(weights, seed + 1);
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++) {
        for (int round = 0; round < 128; round++) kernels[i](weights, blocks, WEIGHTS);
        hash = mix(hash, blocks, sizeof blocks);
    }
    return hash;
}
