/* Loops over constants. `tables.h` has 200 KiB of weights and the table of a CRC. Natively, it prints each result. */
#include <stdint.h>

#include "tables.h"

#define EXPORT(name) __attribute__((export_name(#name))) int name(int seed)

enum { INPUTS = 256, HIDDEN = 400, BYTES = 768, ROUNDS = 40 };

static void draw(uint8_t *bytes, int count, uint32_t seed) {
    for (int i = 0; i < count; i++) bytes[i] = (seed = seed * 1664525 + 1013904223) >> 24;
}

static void layer(const int8_t *row, const int8_t *in, int inputs, int8_t *out, int outputs) {
    for (int o = 0; o < outputs; o++, row += inputs) {
        int sum = 0;
        for (int i = 0; i < inputs; i++) sum += row[i] * in[i];
        sum >>= 11;
        out[o] = sum < 0 ? 0 : sum > 127 ? 127 : sum;
    }
}

EXPORT(infer) {
    int8_t input[INPUTS], hidden[HIDDEN], output[INPUTS];
    draw((uint8_t *)input, INPUTS, seed);
    layer(WEIGHTS, input, INPUTS, hidden, HIDDEN);
    layer(WEIGHTS + INPUTS * HIDDEN, hidden, HIDDEN, output, INPUTS);
    uint32_t hash = 0;
    for (int i = 0; i < INPUTS; i++) hash = hash * 31 + output[i];
    return hash;
}

EXPORT(crc32) {
    uint8_t bytes[BYTES];
    uint32_t crc = -1;
    for (int round = 0; round < ROUNDS; round++) {
        draw(bytes, BYTES, seed + round);
        for (int i = 0; i < BYTES; i++) crc = CRC[(crc ^ bytes[i]) & 255] ^ crc >> 8;
    }
    return ~crc;
}

EXPORT(base64) {
    static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint8_t bytes[BYTES], text[BYTES / 3 * 4];
    uint32_t hash = 0;
    for (int round = 0; round < ROUNDS; round++) {
        draw(bytes, BYTES, seed + round);
        for (int i = 0; i < BYTES / 3; i++) {
            uint32_t bits = bytes[3 * i] << 16 | bytes[3 * i + 1] << 8 | bytes[3 * i + 2];
            for (int digit = 0; digit < 4; digit++) text[4 * i + digit] = DIGITS[bits >> (18 - 6 * digit) & 63];
        }
        hash = hash * 31 + text[hash % sizeof text];
    }
    return hash;
}

#ifndef __wasm__
#include <stdio.h>

int main(void) {
    printf("%d\n%d\n%d\n", infer(7), crc32(7), base64(7));
}
#endif
