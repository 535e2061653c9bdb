/* Two objects share a memory, a table and a global. */
#include "check.h"
#include "owner.h"
#include "user.h"

static owner_instance owner;
static user_instance user;

static void link_them(void) {
    MAKE_DIRTY(owner);
    MAKE_DIRTY(user);
    CHECK(owner_init(&owner) == 0);
    CHECK(user_init(&user) == PLANISH_TRAP_UNLINKABLE);

    planish_global wrong_type = {.type = PLANISH_I32, .is_mutable = 1};
    user_bind_owner_memory(&user, owner_memory_memory(&owner));
    user_bind_owner_table(&user, owner_table_table(&owner));
    user_bind_owner_count(&user, &wrong_type);
    CHECK(user_init(&user) == PLANISH_TRAP_UNLINKABLE);
    CHECK(*owner_memory(&owner, 12, 1) == 0 && owner_table_table(&owner)->elements[1] == NULL);

    user_bind_owner_count(&user, owner_global_count(&owner));
    CHECK(user_init(&user) == 0);
}

static void share_memory(void) {
    int32_t value;
    CHECK(*user_memory(&user, 8, 1) == 42 && *owner_memory(&owner, 12, 1) == 7);
    CHECK(user_call_store(&user, 65536, 9) == PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS);
    CHECK(owner_memory(&owner, 65536, 1) == NULL);

    CHECK(user_call_grow(&user, &value) == 0 && value == 1);
    CHECK(owner_call_load(&owner, 131068, &value) == 0 && value == 0);
    CHECK(user_call_store(&user, 65536, 9) == 0);
    CHECK(owner_call_load(&owner, 65536, &value) == 0 && value == 9);
    CHECK(owner_call_load(&owner, 131069, &value) == PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS);
    CHECK(user_call_grow(&user, &value) == 0 && value == -1);
}

/* A function runs in the instance that defined it, whoever calls it. */
static void share_table(void) {
    int32_t value;
    CHECK(owner_call_set_factor(&owner, 5) == 0);
    CHECK(user_call_dispatch(&user, 0, 7, &value) == 0 && value == 35);
    CHECK(owner_call_dispatch(&owner, 1, 21, &value) == 0 && value == 7);
    CHECK(owner_call_dispatch(&owner, 2, 0, &value) == PLANISH_TRAP_SIGNATURE_MISMATCH);
    CHECK(owner_call_dispatch(&owner, 3, 0, &value) == PLANISH_TRAP_NULL_ELEMENT);
    CHECK(user_call_dispatch(&user, 4, 0, &value) == PLANISH_TRAP_TABLE_OUT_OF_BOUNDS);

    CHECK(user_call_set_divisor(&user, 0) == 0);
    CHECK(owner_call_dispatch(&owner, 1, 21, &value) == PLANISH_TRAP_DIVIDE_BY_ZERO);
    CHECK(user_call_set_divisor(&user, 7) == 0);
    CHECK(owner_call_dispatch(&owner, 1, 21, &value) == 0 && value == 3);
}

static void share_global(void) {
    int64_t count;
    CHECK(user_call_bump(&user) == 0);
    CHECK(owner_global_count(&owner)->value.i64 == 0x100000029);
    owner_global_count(&owner)->value.i64 = -1;
    CHECK(user_call_bump(&user) == 0);
    CHECK(owner_call_read_count(&owner, &count) == 0 && count == 0x100000000);
}

int main(void) {
    link_them();
    share_memory();
    share_table();
    share_global();
    user_deinit(&user);
    owner_deinit(&owner);
    return PASS();
}
