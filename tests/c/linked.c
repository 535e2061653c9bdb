/* One object's import is bound to another's export. With FUEL, both count it. */
#include "check.h"
#include "lib.h"
#include "user.h"

static lib_instance lib;
static user_instance user;
static planish_ref given;
static int reenters;

planish_trap lib_import_host_visit(lib_instance *instance, int32_t value, int32_t *result) {
    CHECK(instance == &lib);
    *result = value;
    if (value == -1) return PLANISH_TRAP_HOST;
    if (!reenters) return 0;
    /* A chain within a chain has its own results. */
    reenters = 0;
    CHECK(user_call_forward(&user, 3, result) == 0 && *result == 21);
    ++*result;
    return 0;
}

planish_trap user_import_host_give(user_instance *instance, planish_ref *result) {
    CHECK(instance == &user);
    *result = given;
    return 0;
}

static planish_trap start_with(planish_function *step) {
    user_bind_lib_step(&user, step);
    return user_init(&user);
}

static void only_a_function_of_the_type_links(void) {
    planish_function own = {.value.ref = NULL, .type = PLANISH_FUNCREF}, number = {.value.i32 = 8, .type = PLANISH_I32};
    int32_t value;
    CHECK(user_init(&user) == PLANISH_TRAP_UNLINKABLE);
    CHECK(start_with(&own) == PLANISH_TRAP_UNLINKABLE);
    CHECK(start_with(&number) == PLANISH_TRAP_UNLINKABLE);
    CHECK(start_with(lib_function_other(&lib)) == PLANISH_TRAP_UNLINKABLE);

    /* The import has the type of what it is bound to. */
    own.value.ref = lib_function_bounce(&lib)->value.ref;
    CHECK(start_with(&own) == 0);
    CHECK(user_call_as_even(&user, 4, &value) == PLANISH_TRAP_SIGNATURE_MISMATCH);
    CHECK(start_with(lib_function_double(&lib)) == 0);
    CHECK(user_call_as_even(&user, 4, &value) == 0 && value == 8);
    CHECK(user_call_forward(&user, 5, &value) == 0 && value == 10);
    CHECK(user_call_forward(&user, -1, &value) == PLANISH_TRAP_HOST);
}

static void a_wrong_reference_only_traps(void) {
    int32_t value;
    CHECK(user_call_apply(&user, lib_function_double(&lib)->value.ref, &value) == 0 && value == 8);
    CHECK(user_call_apply(&user, lib_function_other(&lib)->value.ref, &value) == PLANISH_TRAP_SIGNATURE_MISMATCH);
    CHECK(user_call_apply(&user, user_function_ask(&user)->value.ref, &value) == PLANISH_TRAP_SIGNATURE_MISMATCH);
    CHECK(user_call_apply(&user, NULL, &value) == PLANISH_TRAP_NULL_REFERENCE);
    CHECK(user_call_ask(&user, &value) == PLANISH_TRAP_NULL_REFERENCE);
    given = lib_function_double(&lib)->value.ref;
    CHECK(user_call_ask(&user, &value) == 0 && value == 0);
}

static void tail_calls_take_no_stack(void) {
    int32_t value;
    CHECK(start_with(lib_function_bounce(&lib)) == 0);
    lib_global_next(&lib)->value.ref = user_function_forward(&user)->value.ref;
    CHECK(user_call_forward(&user, 20000, &value) == 0 && value == 21);
    reenters = 1;
    CHECK(lib_call_bounce(&lib, 4, &value) == 0 && value == 22);
#ifdef FUEL
    /* The instance that begins the chain pays for all 21 calls, and the other for its own. */
    user_set_fuel(&user, 100);
    lib_set_fuel(&lib, 100);
    CHECK(lib_call_bounce(&lib, 10, &value) == 0 && lib_fuel(&lib) == 79 && user_fuel(&user) == 90);
    CHECK(lib_call_bounce(&lib, -1, &value) == PLANISH_TRAP_OUT_OF_FUEL && lib_fuel(&lib) == 0);
#endif
}

int main(void) {
    MAKE_DIRTY(lib);
    MAKE_DIRTY(user);
    CHECK(lib_init(&lib) == 0);
    only_a_function_of_the_type_links();
    a_wrong_reference_only_traps();
    tail_calls_take_no_stack();
    user_deinit(&user);
    lib_deinit(&lib);
    return PASS();
}
