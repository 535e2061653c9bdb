/* Under the direct ABI no call between a trap and the host returns, yet each pays for its loan. The module is linked as a
 * and as b, with --fuel and with its exports' names changed. */
#include <setjmp.h>

#include "a.h"
#include "b.h"
#include "check.h"

static jmp_buf *catcher;
static int reenters;
static planish_ref slots[4];
static planish_table table = {.elements = slots, .size = 4, .capacity = 4, .maximum = 4, .type = PLANISH_FUNCREF};
static planish_global slot_of[2] = {{.value.i32 = 1, .type = PLANISH_I32}, {.value.i32 = 2, .type = PLANISH_I32}};
enum { VIA_B = 2, VIA_B_THEN_A = 2 | 1 << 8, NOWHERE = 3, FOREVER = 0 };

void planish_trap_handler(planish_trap trap) { longjmp(*catcher, (int)trap); }

static planish_trap attempt(void (*pass)(int32_t, int32_t), int32_t route, int32_t trips) {
    jmp_buf here, *outer = catcher;
    volatile planish_trap trap = 0;
    catcher = &here;
    switch (setjmp(here)) {
    case 0: pass(route, trips); break;
    case PLANISH_TRAP_OUT_OF_FUEL: trap = PLANISH_TRAP_OUT_OF_FUEL; break;
    default: trap = PLANISH_TRAP_HOST;
    }
    catcher = outer;
    return trap;
}

void visit(void) {
    if (reenters) CHECK(attempt(b_pass, NOWHERE, 1) == PLANISH_TRAP_HOST);
}

int main(void) {
    a_bind_host_table(&table), a_bind_host_slot(&slot_of[0]), b_bind_host_table(&table), b_bind_host_slot(&slot_of[1]);
    CHECK(!a_init() && !b_init());
    /* A trap that the import catches leaves the loan in force. */
    for (reenters = 1; reenters >= 0; reenters--) {
        a_set_fuel(5000), b_set_fuel(100000);
        CHECK(attempt(a_pass, VIA_B, FOREVER) == PLANISH_TRAP_OUT_OF_FUEL);
        CHECK(a_fuel() == 0 && b_fuel() == 100000 - 4999 && !a_init());
    }
    reenters = 0;
    a_set_fuel(5000), b_set_fuel(100000);
    CHECK(attempt(a_pass, VIA_B_THEN_A, FOREVER) == PLANISH_TRAP_OUT_OF_FUEL && b_fuel() == 100000 - 4999);
    CHECK(!attempt(b_pass, 0, 2000) && b_fuel() == 100000 - 4999 - 2001);
    return PASS();
}
