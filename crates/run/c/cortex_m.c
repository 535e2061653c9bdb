/* The driver's platform on a Cortex-M: fences by the MPU, and calls watched from assembly. */
#include "board_files.h"

#define CCR (*(volatile uint32_t *)0xE000ED14)
#define CCR_UNALIGN_TRP (1u << 3)
#define CCR_DIV_0_TRP (1u << 4)

/* Makes a division by zero fault, as hosts such as Zephyr do, and under --strict-align a misaligned access too. */
int main(void) {
    CCR |= CCR_DIV_0_TRP;
#ifndef __ARM_FEATURE_UNALIGNED
    CCR |= CCR_UNALIGN_TRP;
#endif
    __asm__ volatile("dsb\n isb" ::: "memory");
    return run_commands();
}

#define MPU_CTRL (*(volatile uint32_t *)0xE000ED94)
#define MPU_RBAR (*(volatile uint32_t *)0xE000ED9C)
#define MPU_RASR (*(volatile uint32_t *)0xE000EDA0)
enum { MPU_ON_OVER_DEFAULT_MAP = 5, SELECTS_REGION = 1 << 4, NO_ACCESS = 0, NORMAL_RAM = 3 << 24 | 1 << 19 };

static void set_region(uint32_t number, uint8_t *start, size_t bytes, uint32_t attributes) {
    MPU_RBAR = (uint32_t)start | SELECTS_REGION | number;
    MPU_RASR = attributes | (uint32_t)(__builtin_ctz(bytes) - 1) << 1 | 1;
}

/* Armv8-M's regions may not overlap, so there an instance has only its canaries. */
void platform_fence(uint8_t *field, size_t field_bytes, uint8_t *room, size_t room_bytes) {
    if (__ARM_ARCH != 7) return;
    MPU_CTRL = 0;
    set_region(0, field, field_bytes, NO_ACCESS);
    set_region(1, room, room_bytes, NORMAL_RAM);
    MPU_CTRL = MPU_ON_OVER_DEFAULT_MAP;
    __asm__ volatile("dsb\n isb" ::: "memory");
}

/* What a callee must preserve, in the order in which the assembly below moves it. */
struct registers {
    uint32_t core[8], sp, lr, floats[16];
};

#ifdef __ARM_FP
#define FLOATS(instruction) #instruction " ip, {s16-s31}\n"
#define FLOAT_COUNT 16
#else
#define FLOATS(instruction)
#define FLOAT_COUNT 0
#endif

#define SHARED __attribute__((used)) static volatile
SHARED struct registers callers, planted, found;
SHARED any_function watched;
SHARED uint32_t claimed_bytes, canary_changes, returned;

#if __ARM_ARCH_ISA_THUMB == 1
/* These two move a `struct registers` at r3, but for its floats, and destroy r4 to r7 on the way. */
#define SAVE \
    "stm r3!, {r4-r7}\n mov r4, r8\n mov r5, r9\n mov r6, r10\n mov r7, r11\n stm r3!, {r4-r7}\n" \
    "mov r4, sp\n mov r5, lr\n stm r3!, {r4, r5}\n"
#define LOAD_CORE \
    "adds r3, #16\n ldm r3!, {r4-r7}\n mov r8, r4\n mov r9, r5\n mov r10, r6\n mov r11, r7\n" \
    "subs r3, #32\n ldm r3!, {r4-r7}\n"

/* Leaves r6 at the top of the canary, which is 256 words long, its pattern in r3 and its length in r4. */
#define FIND_CANARY \
    "ldr r6, =callers\n ldr r6, [r6, #32]\n ldr r3, =claimed_bytes\n ldr r3, [r3]\n subs r6, r6, r3\n" \
    "ldr r3, =0xCA4A21E5\n movs r4, #1\n lsls r4, #8\n"

/* Uses no stack, so the arguments that lie there stay where the target looks for them. */
__attribute__((naked)) static void stand_in(void) {
    __asm__ volatile(
        ".syntax unified\n mov ip, r3\n ldr r3, =callers\n" SAVE FIND_CANARY
        "1: subs r6, #4\n str r3, [r6]\n subs r4, #1\n bne 1b\n"
        "ldr r3, =planted\n" LOAD_CORE
        "ldr r3, =watched\n ldr r3, [r3]\n mov lr, r3\n mov r3, ip\n mov ip, lr\n blx ip\n"
        "ldr r3, =found\n" SAVE FIND_CANARY "movs r5, #0\n"
        "2: subs r6, #4\n ldr r2, [r6]\n eors r2, r3\n orrs r5, r2\n subs r4, #1\n bne 2b\n"
        "ldr r2, =canary_changes\n str r5, [r2]\n"
        "ldr r2, =returned\n movs r3, #1\n str r3, [r2]\n"
        "bl watch_abandon\n .ltorg");
}

__attribute__((naked)) void watch_abandon(void) {
    __asm__ volatile(".syntax unified\n ldr r3, =callers\n" LOAD_CORE
                     "ldr r2, [r3, #16]\n mov sp, r2\n ldr r2, [r3, #20]\n bx r2\n .ltorg");
}
#else
/* Leaves r2 at the top of the canary, which is 256 words long, its pattern in r3 and its length in r4. */
#define FIND_CANARY \
    "ldr r2, =callers\n ldr r2, [r2, #32]\n ldr r3, =claimed_bytes\n ldr r3, [r3]\n subs r2, r2, r3\n" \
    "ldr r3, =0xCA4A21E5\n mov r4, #256\n"

/* Uses no stack, so the arguments that lie there stay where the target looks for them. */
__attribute__((naked)) static void stand_in(void) {
    __asm__ volatile(
        "ldr ip, =callers\n stm ip!, {r4-r11}\n mov r4, sp\n stm ip!, {r4, lr}\n" FLOATS(vstm)
        "mov r6, r2\n mov r7, r3\n" FIND_CANARY
        "1: str r3, [r2, #-4]!\n subs r4, #1\n bne 1b\n"
        "mov r2, r6\n mov r3, r7\n"
        "ldr ip, =planted\n ldm ip, {r4-r11}\n add ip, #40\n" FLOATS(vldm)
        "ldr ip, =watched\n ldr ip, [ip]\n blx ip\n"
        "ldr ip, =found\n stm ip!, {r4-r11}\n mov r4, sp\n stm ip!, {r4, lr}\n" FLOATS(vstm)
        FIND_CANARY "movs r5, #0\n"
        "2: ldr r6, [r2, #-4]!\n eors r6, r3\n orrs r5, r6\n subs r4, #1\n bne 2b\n"
        "ldr r2, =canary_changes\n str r5, [r2]\n"
        "ldr r2, =returned\n movs r3, #1\n str r3, [r2]\n"
        "b watch_abandon\n .ltorg");
}

__attribute__((naked)) void watch_abandon(void) {
    __asm__ volatile("ldr ip, =callers\n ldm ip!, {r4-r11}\n ldm ip!, {r2, lr}\n mov sp, r2\n" FLOATS(vldm)
                     "bx lr\n .ltorg");
}
#endif

/* The cycle meter counts between calls of these. */
__attribute__((noipa)) void meter_start(void) {}
__attribute__((noipa)) void meter_stop(void) {}

#ifdef __ARM_FP
/* The other half-float format, default NaNs, flushing to zero and rounding toward zero. */
#define ODD_MODES (0x1Fu << 22)
static uint32_t wanted_modes(void) { return has_odd_float_modes ? ODD_MODES : 0; }
static int has_wanted_modes(void) { return (__builtin_arm_get_fpscr() & ODD_MODES) == wanted_modes(); }
static void set_wanted_modes(void) { __builtin_arm_set_fpscr((__builtin_arm_get_fpscr() & ~ODD_MODES) | wanted_modes()); }
#else
static int has_wanted_modes(void) { return 1; }
static void set_wanted_modes(void) {}
#endif

/* All of the driver is compiled with -ffixed-r9, as position-independent firmware is. */
uint32_t watch_host_state(void) {
    uint32_t r9;
    __asm__ volatile("mov %0, r9" : "=r"(r9));
    return (r9 == planted.core[9 - 4] ? 0 : WRONG_PLATFORM_REGISTER) | (has_wanted_modes() ? 0 : WRONG_FLOAT_MODES);
}

any_function watch(any_function target, uint32_t stack_bytes) {
    set_wanted_modes();
    /* A call that is resumed must leave the registers of whoever has resumed it. */
    static uint32_t calls;
    uint32_t salt = (calls++ & 0xFF) << 8;
    for (uint32_t i = 0; i < 8; i++) planted.core[i] = 0xD0D00004 + salt + i;
    for (uint32_t i = 0; i < 16; i++) planted.floats[i] = 0xF0F00010 + salt + i;
    watched = target;
    claimed_bytes = stack_bytes;
    returned = 0;
    meter_start();
    return stand_in;
}

uint32_t watch_damage(void) {
    meter_stop();
    if (!returned) return 0;
    uint32_t damage = (found.sp != callers.sp ? DAMAGED_STACK_POINTER : 0) | (canary_changes ? DAMAGED_STACK : 0);
    for (int i = 0; i < 8; i++)
        if (found.core[i] != planted.core[i]) damage |= DAMAGED_CORE_REGISTERS;
    for (int i = 0; i < FLOAT_COUNT; i++)
        if (found.floats[i] != planted.floats[i]) damage |= DAMAGED_FLOAT_REGISTERS;
    return damage | (has_wanted_modes() ? 0 : WRONG_FLOAT_MODES);
}
