#define ARENA_BYTES 2048
#include "g722_codec.h"
#include "support.h"

/* The flags rename malloc and free to these. */
void *heap_take(size_t size) { return arena_take(size); }
void heap_give(void *block) {}

enum { FRAMES = 8, SAMPLES = 160, BITS_PER_SECOND = 64000 };

static int16_t sound[SAMPLES], back[SAMPLES];
static uint8_t packed[SAMPLES];

uint32_t run(uint32_t seed) {
    G722_ENC_CTX *encoder = g722_encoder_new(BITS_PER_SECOND, 0);
    G722_DEC_CTX *decoder = g722_decoder_new(BITS_PER_SECOND, 0);
    if (!encoder || !decoder) return 0;
    uint32_t hash = 0, phase = 0;
    for (int frame = 0; frame < FRAMES; frame++) {
        /* A sawtooth with noise, whose pitch changes with each frame. */
        uint32_t pitch = 400 + draw(&seed) % 2000;
        for (int i = 0; i < SAMPLES; i++) sound[i] = (int16_t)(phase += pitch) / 4 + (int)(draw(&seed) % 512);
        int size = g722_encode(encoder, sound, SAMPLES, packed);
        if (g722_decode(decoder, packed, size, back) != SAMPLES) return 0;
        hash = mix(hash, back, sizeof back);
    }
    return hash;
}
