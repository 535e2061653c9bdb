/* The guest neither depends on what the host has set in the processor, nor changes it. With DIRECT, the trap handler
 * and what it jumps to find the host's registers. */
#include <setjmp.h>

#include "app.h"
#include "check.h"

#if defined __arm__
register uint32_t static_base __asm__("r9");
#define MARK_R9(value) (static_base = (value))
#define HAS_R9(value) (static_base == (value))
#define MODES() (__builtin_arm_get_fpscr() & 0x07C00000)
#define SET_MODES(modes) __builtin_arm_set_fpscr(modes)
#else
#define MARK_R9(value) ((void)(value))
#define HAS_R9(value) ((void)(value), 1)
#endif

#if defined __x86_64__
enum { USUAL = 0x1F80, FLUSHING = 0x9FC0, UPWARD = 0x4000 };
#define MODES() (__builtin_ia32_stmxcsr() & ~0x3Fu)
#define SET_MODES(modes) __builtin_ia32_ldmxcsr(modes)
#else
enum { USUAL = 0, FLUSHING = 3 << 24, UPWARD = 1 << 22 };
#endif

#if defined __aarch64__
#define MODES() __builtin_aarch64_get_fpcr()
#define SET_MODES(modes) __builtin_aarch64_set_fpcr(modes)
#endif

enum { OUTER = 0x20001000, INNER = 0x20002000 };
static uint32_t wanted_r9 = OUTER;
static int looks;

#ifdef DIRECT
static jmp_buf *innermost;

void planish_trap_handler(planish_trap trap) {
    CHECK(trap == PLANISH_TRAP_DIVIDE_BY_ZERO && HAS_R9(wanted_r9));
    longjmp(*innermost, 1);
}

__attribute__((noipa)) static int traps(int32_t x) {
    jmp_buf here, *outer = innermost;
    volatile int trapped = 1;
    innermost = &here;
    if (!setjmp(here)) busy(x), trapped = 0;
    innermost = outer;
    return trapped;
}

float visit(float value) { return value; }
#define LOOK void look(void)
#define LOOKED
#else
static app_instance app;
static uint32_t wanted_modes = USUAL, argument;

__attribute__((noipa)) static int traps(int32_t x) { return app_call_busy(&app, x, &x) != 0; }

planish_trap app_import_host_visit(app_instance *instance, float value, float *result) {
    CHECK(instance == &app && MODES() == wanted_modes);
    memcpy(&argument, &value, sizeof argument);
    *result = value;
    /* The caller gets the modes that the host set last. */
    wanted_modes = wanted_modes == FLUSHING ? UPWARD : FLUSHING;
    SET_MODES(wanted_modes);
    return 0;
}

#define LOOK planish_trap app_import_host_look(app_instance *instance)
#define LOOKED CHECK(instance == &app && MODES() == wanted_modes); return 0

static uint32_t scaled_in_c(uint32_t bits) {
    volatile union { uint32_t bits; float value; } number = {bits};
    number.value *= 0.3f;
    return number.bits;
}

static void check_float_modes(void) {
    static const uint32_t inputs[] = {0x00800000, 0x00012345, 0x3F812345, 0x3F812346, 0x3F812347};
    for (size_t i = 0; i < 3 * sizeof inputs / sizeof *inputs; i++) {
        int32_t found;
        SET_MODES(USUAL);
        volatile uint32_t input = inputs[i / 3], once = scaled_in_c(input), twice = scaled_in_c(once);
        wanted_modes = (const uint32_t[]){USUAL, FLUSHING, UPWARD}[i % 3];
        SET_MODES(wanted_modes);
        CHECK(!app_call_scale(&app, input, &found) && (uint32_t)found == once && MODES() == wanted_modes);
        CHECK(!app_call_relay(&app, input, &found) && argument == once && (uint32_t)found == twice);
        CHECK(MODES() == wanted_modes && traps(0) && MODES() == wanted_modes);
    }
    SET_MODES(wanted_modes = USUAL);
}
#endif

/* Every other look calls back in with another r9, as the code of a second position-independent image would. */
LOOK {
    CHECK(HAS_R9(wanted_r9));
    if (wanted_r9 == OUTER && looks++ % 2) {
        MARK_R9(wanted_r9 = INNER);
        CHECK(traps(0) && !traps(1));
        MARK_R9(wanted_r9 = OUTER);
    }
    LOOKED;
}

volatile float hundred = 100;

int main(void) {
    MARK_R9(OUTER);
#ifdef __arm__
    *(volatile uint32_t *)0xE000ED14 |= 1u << 4; /* CCR.DIV_0_TRP */
#endif
#ifdef DIRECT
    CHECK(!app_init() && split(9, 0) == 0 && split(9, 3) == 3);
#else
    int32_t trips;
    CHECK(!app_init(&app) && !app_call_split(&app, 9, 0, &trips) && trips == 0);
    check_float_modes();
#endif
    for (int round = 0; round < 4; round++) {
        float kept = hundred * 2;
#ifdef __arm__
        __asm__ volatile("" : "+t"(kept));
#endif
        CHECK(traps(round / 2) == (round < 2) && HAS_R9(OUTER) && kept == 200);
    }
    return PASS();
}
