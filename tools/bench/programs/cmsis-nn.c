#include "arm_nnfunctions.h"
#include "support.h"

/* A small image classifier: a convolution, a depthwise-separable one, pooling, and a dense layer. */
enum { SIDE = 12, COLOURS = 4, NARROW = 16, WIDE = 24, POOLED = SIDE / 2, CLASSES = 10 };
enum { DENSE_INPUTS = POOLED * POOLED * WIDE };

static _Alignas(4) struct {
    int8_t first[NARROW * 9 * COLOURS], depthwise[9 * NARROW], pointwise[WIDE * NARROW], dense[CLASSES * DENSE_INPUTS];
} weights;
static _Alignas(4) int8_t front[SIDE * SIDE * WIDE], back[SIDE * SIDE * WIDE];
static _Alignas(4) int16_t columns[2 * 9 * COLOURS];
static int32_t biases[WIDE], multipliers[WIDE], shifts[WIDE];

static void fill_noise(void *buffer, size_t length, uint32_t state) {
    for (int8_t *at = buffer; length--;) *at++ = draw(&state) >> 8;
}

static int classify(int8_t *scores) {
    const cmsis_nn_context scratch = {columns, sizeof columns};
    const cmsis_nn_per_channel_quant_params scales = {multipliers, shifts};
    const cmsis_nn_activation range = {-128, 127};
    const cmsis_nn_dims image = {1, SIDE, SIDE, COLOURS}, narrow = {1, SIDE, SIDE, NARROW}, wide = {1, SIDE, SIDE, WIDE};
    const cmsis_nn_dims pooled = {1, POOLED, POOLED, WIDE}, bias = {0};
    const cmsis_nn_conv_params first = {5, -20, {1, 1}, {1, 1}, {1, 1}, range};
    const cmsis_nn_dw_conv_params depthwise = {20, -20, 1, {1, 1}, {1, 1}, {1, 1}, range};
    const cmsis_nn_conv_params pointwise = {20, -20, {1, 1}, {0, 0}, {1, 1}, range};
    const cmsis_nn_pool_params pool = {{2, 2}, {0, 0}, range};
    const cmsis_nn_fc_params dense = {20, 0, 0, range};
    return arm_convolve_s8(&scratch, &first, &scales, &image, front, &(cmsis_nn_dims){NARROW, 3, 3, COLOURS},
                           weights.first, &bias, biases, &narrow, back) ||
           arm_depthwise_conv_3x3_s8(&scratch, &depthwise, &scales, &narrow, back, &(cmsis_nn_dims){1, 3, 3, NARROW},
                                     weights.depthwise, &bias, biases, &narrow, front) ||
           arm_convolve_1x1_s8_fast(&scratch, &pointwise, &scales, &narrow, front, &(cmsis_nn_dims){WIDE, 1, 1, NARROW},
                                    weights.pointwise, &bias, biases, &wide, back) ||
           arm_max_pool_s8(&scratch, &pool, &wide, back, &(cmsis_nn_dims){1, 2, 2, 1}, &pooled, front) ||
           arm_fully_connected_s8(&scratch, &dense, &(cmsis_nn_per_tensor_quant_params){0x50000000, -9}, &pooled, front,
                                  &(cmsis_nn_dims){DENSE_INPUTS, 1, 1, CLASSES}, weights.dense, &bias, biases,
                                  &(cmsis_nn_dims){1, 1, 1, CLASSES}, scores);
}

uint32_t run(uint32_t seed) {
    /* The model is the same for every seed. */
    fill_noise(&weights, sizeof weights, 1);
    for (int i = 0; i < WIDE; i++) biases[i] = i * 100 - 1000, multipliers[i] = 0x40000000 + (i << 24), shifts[i] = -8;
    uint32_t hash = 0;
    for (int image = 0; image < 3; image++) {
        int8_t scores[CLASSES];
        fill_noise(front, SIDE * SIDE * COLOURS, draw(&seed));
        if (classify(scores)) return 0;
        hash = mix(hash, scores, sizeof scores);
    }
    return hash;
}
