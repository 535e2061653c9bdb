/* What plugin_open refuses. Each image lies against memory that the MPU forbids, and an unaligned access faults. The test
 * defines CASES, each with an image, its code and the name that is unmatched. */
#include "firmware.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define CCR REGISTER(0xE000ED14)
#define ROOM 0x20200000u
#define ROOM_BYTES 0x4000u
enum { UNALIGN_TRP = 8, NO_ACCESS = 0, NORMAL_RAM = 3 << 24 | 1 << 19 };

static plugin_image image;
static uint32_t copy[ROOM_BYTES / 4];

static void set_region(uint32_t number, uint32_t start, uint32_t bytes, uint32_t attributes) {
    REGISTER(0xE000ED9C) = start | 1 << 4 | number;
    REGISTER(0xE000EDA0) = attributes | (uint32_t)(__builtin_ctz(bytes) - 1) << 1 | 1;
}

static planish_trap open_at(uint32_t address, const void *bytes, size_t length) {
    planish_trap trap;
    memcpy((void *)address, bytes, length);
    CCR |= UNALIGN_TRP;
    trap = plugin_open(&image, (const void *)address, length);
    CCR &= ~(uint32_t)UNALIGN_TRP;
    return trap;
}

static planish_trap open_fenced(const void *bytes, size_t length) {
    planish_trap trap = open_at(ROOM, bytes, length);
    CHECK(open_at((ROOM + ROOM_BYTES - length) & ~3u, bytes, length) == trap);
    CHECK(trap == 0 || plugin_init((plugin_instance *)(void *)copy, &image) == PLANISH_TRAP_NOT_OPEN);
    return trap;
}

static void mend(uint8_t *bytes, size_t length) {
    uint32_t crc = ~0u;
    for (size_t at = 0; at < length - 4; at++) {
        crc ^= bytes[at];
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320u : 0);
    }
    crc = ~crc;
    memcpy(bytes + length - 4, &crc, 4);
}

int main(void) {
    static const struct {
        const uint32_t *bytes;
        size_t length;
        planish_trap code;
        const char *name;
    } cases[] = {CASES};
    uint8_t *bytes = (uint8_t *)copy;
    uint32_t random = 1, seen = 0;
    set_region(0, ROOM - 0x10000, 0x10000, NO_ACCESS);
    set_region(1, ROOM, 0x10000, NO_ACCESS);
    set_region(2, ROOM, ROOM_BYTES, NORMAL_RAM);
    REGISTER(0xE000ED94) = 5;
    __asm__ volatile("dsb\n isb" ::: "memory");

    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        planish_trap trap = open_fenced(cases[i].bytes, cases[i].length);
        if (trap != cases[i].code || strcmp(plugin_unmatched(&image), cases[i].name))
            return printf("case %d: %s, \"%s\"\n", (int)i, planish_trap_name(trap), plugin_unmatched(&image));
    }
    CHECK(open_fenced(good, sizeof good) == 0 && open_at(ROOM + 2, good, sizeof good) == PLANISH_TRAP_MISALIGNED);
    CHECK(plugin_open(&image, NULL, 1000) == PLANISH_TRAP_NOT_AN_IMAGE);

    /* Cut short, half written over erased flash, and with one bit wrong. None of those is put to plugin_trusts. */
    questions = 0;
    for (size_t length = 0; length < sizeof good; length++) {
        CHECK(open_fenced(good, length) == PLANISH_TRAP_TRUNCATED);
        memcpy(memset(bytes, 0xFF, sizeof good), good, length);
        CHECK(!memcmp(bytes, good, sizeof good) || open_fenced(bytes, sizeof good) != 0);
        memcpy(bytes, good, sizeof good);
        bytes[length] ^= 1 << length % 8;
        CHECK(length < 8 ? open_fenced(bytes, sizeof good) != 0 : open_fenced(bytes, sizeof good) == PLANISH_TRAP_DAMAGED);
    }
    CHECK(questions == 0);

    /* Changes to the header and the names, under a right checksum. */
    for (int round = 0; round < 4000; round++) {
        planish_trap trap;
        memcpy(bytes, good, sizeof good);
        for (int change = 0; change <= round % 3; change++) {
            random = random * 1664525 + 1013904223;
            uint32_t at = (random >> 8) % 400;
            bytes[at < 100 ? at : sizeof good - 4 - (at - 99)] ^= (uint8_t)(round & 4 ? random >> 24 : 1u << (random >> 29));
        }
        mend(bytes, sizeof good);
        trap = open_fenced(bytes, sizeof good);
        CHECK(strlen(plugin_unmatched(&image)) < sizeof good);
        seen |= trap ? 1u << (trap - 32) : 0;
    }
    CHECK(__builtin_popcount(seen) >= 10);
    return PASS();
}
