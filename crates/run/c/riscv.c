/* The driver's platform on RISC-V: fences by the PMP, and calls watched from assembly. */
#include "board_files.h"

int main(void) { return run_commands(); }

enum { NO_ACCESS = 3 << 3, ANY_ACCESS = 3 << 3 | 7, MSTATUS_MPP = 3 << 11, MSTATUS_MPRV = 1 << 17 };

static uint32_t region(const uint8_t *start, size_t bytes) { return ((uint32_t)start | (bytes / 2 - 1)) >> 2; }

/* The first entry that matches decides. With MPRV, the PMP checks loads and stores as those of user mode. */
void platform_fence(uint8_t *field, size_t field_bytes, uint8_t *room, size_t room_bytes) {
    __asm__ volatile("csrc mstatus, %0" ::"r"(MSTATUS_MPRV | MSTATUS_MPP) : "memory");
    __asm__ volatile("csrw pmpaddr0, %0" ::"r"(region(room, room_bytes)));
    __asm__ volatile("csrw pmpaddr1, %0" ::"r"(region(field, field_bytes)));
    __asm__ volatile("csrw pmpaddr2, %0" ::"r"(UINT32_MAX));
    __asm__ volatile("csrw pmpcfg0, %0" ::"r"(ANY_ACCESS | NO_ACCESS << 8 | ANY_ACCESS << 16));
    __asm__ volatile("csrs mstatus, %0\n sfence.vma" ::"r"(MSTATUS_MPRV) : "memory");
}

/* What a callee must preserve, in the order in which the assembly below moves it. */
struct registers {
    uint32_t core[12], gp, tp, sp, ra, floats[12];
};

#ifdef __riscv_float_abi_single
#define FLOAT_COUNT 12
#define FLOATS(op) ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11\n f" #op " fs\\n, 64 + 4 * \\n(t0)\n .endr\n"
#else
#define FLOAT_COUNT 0
#define FLOATS(op)
#endif

/* Leaves t0 at the registers. */
#define MOVE(op, registers)                                                                           \
    "la t0, " #registers "\n .irp n, 0,1,2,3,4,5,6,7,8,9,10,11\n " #op " s\\n, 4 * \\n(t0)\n .endr\n" \
    #op " gp, 48(t0)\n " #op " tp, 52(t0)\n" FLOATS(op)

#define SHARED __attribute__((used)) static volatile
SHARED struct registers callers, planted, found;
SHARED any_function watched;
SHARED uint32_t claimed_bytes, canary_changes, returned;

/* Leaves t0 at the top of the canary, which is 256 words long, its pattern in t1 and its bottom in t2. */
#define FIND_CANARY \
    "lw t0, callers + 56\n lw t1, claimed_bytes\n sub t0, t0, t1\n li t1, 0xCA4A21E5\n addi t2, t0, -1024\n"

/* Uses no stack, so the arguments that lie there stay where the target looks for them. */
__attribute__((naked)) static void stand_in(void) {
    __asm__ volatile(
        MOVE(sw, callers) "sw sp, 56(t0)\n sw ra, 60(t0)\n"
        FIND_CANARY "1: addi t0, t0, -4\n sw t1, 0(t0)\n bne t0, t2, 1b\n"
        MOVE(lw, planted) "lw t0, watched\n jalr t0\n"
        MOVE(sw, found) "sw sp, 56(t0)\n"
        FIND_CANARY "li t3, 0\n 2: addi t0, t0, -4\n lw t4, 0(t0)\n xor t4, t4, t1\n or t3, t3, t4\n bne t0, t2, 2b\n"
        "sw t3, canary_changes, t0\n li t3, 1\n sw t3, returned, t0\n tail watch_abandon");
}

__attribute__((naked)) void watch_abandon(void) {
    __asm__ volatile(MOVE(lw, callers) "lw sp, 56(t0)\n lw ra, 60(t0)\n ret");
}

/* The meter counts between calls of these. */
__attribute__((noinline)) void meter_start(void) { __asm__ volatile(""); }
__attribute__((noinline)) void meter_stop(void) { __asm__ volatile("nop"); }

#ifdef __riscv_flen
enum { ROUND_UP = 3 };

static uint32_t wanted_modes(void) { return has_odd_float_modes ? ROUND_UP : 0; }
static void set_wanted_modes(void) { __asm__ volatile("fsrm %0" ::"r"(wanted_modes())); }

static int has_wanted_modes(void) {
    uint32_t mode;
    __asm__ volatile("frrm %0" : "=r"(mode));
    return mode == wanted_modes();
}
#else
static int has_wanted_modes(void) { return 1; }
static void set_wanted_modes(void) {}
#endif

/* The psABI lets any C function assume that the stack is aligned to 16. */
uint32_t watch_host_state(void) {
    uint32_t gp, tp, sp;
    __asm__ volatile("mv %0, gp\n mv %1, tp\n mv %2, sp" : "=r"(gp), "=r"(tp), "=r"(sp));
    return (gp == planted.gp && tp == planted.tp ? 0 : WRONG_PLATFORM_REGISTER) | (sp % 16 ? DAMAGED_STACK_POINTER : 0) |
           (has_wanted_modes() ? 0 : WRONG_FLOAT_MODES);
}

any_function watch(any_function target, uint32_t stack_bytes) {
    set_wanted_modes();
    /* A call that is resumed must leave the registers of whoever has resumed it. */
    static uint32_t calls;
    uint32_t salt = (calls++ & 0xFF) << 8;
    for (uint32_t i = 0; i < 12; i++) {
        planted.core[i] = 0xD0D00000 + salt + i;
        planted.floats[i] = 0xF0F00000 + salt + i;
    }
    planted.gp = 0xD0D00013 + salt;
    planted.tp = 0xD0D00014 + salt;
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
    if (found.gp != planted.gp || found.tp != planted.tp) damage |= WRONG_PLATFORM_REGISTER;
    for (int i = 0; i < 12; i++) {
        if (found.core[i] != planted.core[i]) damage |= DAMAGED_CORE_REGISTERS;
        if (i < FLOAT_COUNT && found.floats[i] != planted.floats[i]) damage |= DAMAGED_FLOAT_REGISTERS;
    }
    return damage | (has_wanted_modes() ? 0 : WRONG_FLOAT_MODES);
}
