#include "simd-mappings.h"
#include "weights.h"

static float weights[WEIGHTS];
static ggml_fp16_t f16_weights[WEIGHTS];

/* In a module, GGML_F16_VEC_STORE is __wasm_f16x4_store. */
static void store_loop(const float *from, ggml_fp16_t *to, int count) {
    for (int i = 0; i < count; i += GGML_F16_EPR) {
        GGML_F16_VEC lanes[] = {GGML_F32_VEC_LOAD(from + i)};
        GGML_F16_VEC_STORE(to + i, lanes, 0);
    }
}

uint32_t run(uint32_t seed) {
    __typeof__(store_loop) *volatile kernel = store_loop;
    fill_weights(weights, seed + 1);
    for (int round = 0; round < 512; round++) kernel(weights, f16_weights, WEIGHTS);
    return mix(0, f16_weights, sizeof f16_weights);
}
