#include "ggml-cpu.h"
#include "ggml-impl.h"
#include "ggml-quants.h"
#include "quants.h"
#include "weights.h"

/* The kernels look their scales up here. */
float ggml_table_f32_f16[1 << 16];

static float weights[WEIGHTS], activations[WEIGHTS];
static _Alignas(16) char left[2 * WEIGHTS], right[2 * WEIGHTS];

#define KERNEL(a, b) {(ggml_from_float_t)quantize_row_##a##_ref, quantize_row_##b, ggml_vec_dot_##a##_##b}
static const volatile struct {
    ggml_from_float_t left, right;
    ggml_vec_dot_t dot;
} kernels[] = {
    KERNEL(q4_0, q8_0), KERNEL(q4_1, q8_1), KERNEL(q5_0, q8_0), KERNEL(q8_0, q8_0), KERNEL(q4_K, q8_K), KERNEL(q6_K, q8_K),
};

uint32_t run(uint32_t seed) {
    uint32_t hash = 0;
    for (int i = 0; i < 1 << 16; i++) ggml_table_f32_f16[i] = GGML_FP16_TO_FP32(i);
    fill_weights(weights, seed + 1);
    fill_weights(activations, seed + 2);
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++) {
        kernels[i].left(weights, left, WEIGHTS);
        kernels[i].right(activations, right, WEIGHTS);
        float sum = 0;
        for (int round = 0; round < 2048; round++) kernels[i].dot(WEIGHTS, &sum, 0, left, 0, right, 0, 1);
        if (sum == 0) return 0;
        hash = mix(hash, &sum, sizeof sum);
    }
    return hash;
}
