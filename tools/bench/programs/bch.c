#define ARENA_BYTES (40 * 1024)
#include "bch.h"
#include "support.h"

/* The flags rename malloc and free to these. */
void *heap_take(size_t size) { return arena_take(size); }
void heap_give(void *block) {}

enum { FIELD_BITS = 11, CORRECTABLE = 8, SECTORS = 96, SECTOR_BYTES = 128 };

static _Alignas(4) uint8_t sector[SECTOR_BYTES];

uint32_t run(uint32_t seed) {
    struct bch_control *code = bch_init(FIELD_BITS, CORRECTABLE, 0, false);
    if (!code) return 0;
    fill_text(sector, sizeof sector, seed);
    uint32_t hash = 0;
    for (int round = 0; round < SECTORS; round++) {
        uint8_t parity[(FIELD_BITS * CORRECTABLE + 7) / 8] = {0};
        sector[round] = draw(&seed);
        bch_encode(code, sector, sizeof sector, parity);
        for (int flips = draw(&seed) % (CORRECTABLE + 1); flips; flips--) {
            uint32_t bit = draw(&seed) % (8 * sizeof sector);
            sector[bit / 8] ^= 1 << bit % 8;
        }
        unsigned wrong_bits[CORRECTABLE];
        int count = bch_decode(code, sector, sizeof sector, parity, NULL, NULL, wrong_bits);
        if (count < 0) return 0;
        for (int i = 0; i < count; i++) sector[wrong_bits[i] / 8] ^= 1 << wrong_bits[i] % 8;
        hash = mix(hash + count, parity, sizeof parity);
    }
    return mix(hash, sector, sizeof sector);
}
