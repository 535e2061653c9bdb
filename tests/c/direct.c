/* --abi direct: plain functions both ways, and a trap handler that jumps out. */
#include <setjmp.h>

#include "app.h"
#include "check.h"

static jmp_buf escape;
static volatile planish_trap caught;

void planish_trap_handler(planish_trap trap) {
    caught = trap;
    longjmp(escape, 1);
}

#define CHECK_TRAPS(call, expected) \
    do { \
        caught = PLANISH_TRAP_NONE; \
        if (!setjmp(escape)) (void)(call); \
        CHECK(caught == (expected)); \
    } while (0)

double blend(int32_t a, int64_t b, float c, double d, int32_t e, int64_t f) {
    CHECK(a == 1 && b == 0x200000000 && e == 5 && f == -6);
    return c + d;
}

void split(int64_t value, int32_t *high, int32_t *low) {
    *high = (int32_t)(value >> 32);
    *low = (int32_t)value;
}

int main(void) {
    static int32_t quotient, remainder;
    CHECK(app_init() == 0);
    CHECK(add(40, 2) == 42);
    divide(-17, 5, &quotient, &remainder);
    CHECK(quotient == -3 && remainder == -2);
    CHECK(blend_twice(1.5f) == 3.5);
    CHECK(high_minus_low(0x900000002) == 7);

    CHECK(peek(4) == 5);
    *app_memory(4, 1) = 6;
    CHECK(peek(4) == 6 && app_memory(65535, 2) == NULL);

    CHECK_TRAPS(divide(1, 0, &quotient, &remainder), PLANISH_TRAP_DIVIDE_BY_ZERO);
    CHECK(calls() == 2);
    CHECK_TRAPS(peek(65533), PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS);
    CHECK_TRAPS(descend(1000000), PLANISH_TRAP_STACK_EXHAUSTED);
    CHECK(descend(100) == 100);

    CHECK(app_init() == 0 && calls() == 0 && peek(4) == 5);
    return PASS();
}
