#include <assert.h>
#include <string.h>

#include "own.h"
#include "user.h"

static own_instance own, moved;
static user_instance user;
static uint8_t bytes[64];

int main(void) {
    planish_memory memory = {.data = bytes, .size = 32, .capacity = 64, .pages = 1, .maximum = PLANISH_NO_MAXIMUM};

    for (int dirt = 0; dirt < 256; dirt++) {
        memset(&own, dirt, sizeof own);
        memset(&user, dirt, sizeof user);
        assert(own_context(&own) == NULL);
        assert(user_memory(&user, 0, 0) == NULL && user_memory_again(&user) == NULL);
    }
    own_set_context(&own, bytes);
    assert(own_context(&own) == bytes);
    moved = own;
    assert(own_context(&moved) == NULL);

    assert(own_memory(&own, 1000, 1) == own_memory(&own, 0, 1001) + 1000);
    assert(own_memory(&own, 1001, 0) != NULL);
    assert(own_memory(&own, 1001, 1) == NULL && own_memory(&own, 1002, 0) == NULL);
    assert(own_memory(&own, 2, UINT32_MAX) == NULL && own_memory(&own, UINT32_MAX, 2) == NULL);

    user_bind_env_memory(&user, &memory);
    assert(user_memory_again(&user) == &memory);
    assert(user_memory(&user, 31, 1) == bytes + 31 && user_memory(&user, 32, 1) == NULL);

    assert(strcmp(planish_trap_name(PLANISH_TRAP_DIVIDE_BY_ZERO), "integer divide by zero") == 0);
    assert(strcmp(planish_trap_name(PLANISH_TRAP_HOST + 7), "host trap") == 0);
    return 0;
}
