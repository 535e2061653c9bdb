// Runs tool.c, compiled with --wasi, on this process's arguments and streams. It has no clock and no random bytes.
#include <unistd.h>

#include "tool.h"

static tool_instance tool;

static int32_t count_or_error(ssize_t count) { return count < 0 ? -PLANISH_WASI_EIO : static_cast<int32_t>(count); }

int32_t tool_wasi_write(tool_instance *, int32_t fd, const uint8_t *bytes, uint32_t length) { return count_or_error(write(fd, bytes, length)); }
int32_t tool_wasi_read(tool_instance *, int32_t fd, uint8_t *bytes, uint32_t length) { return count_or_error(read(fd, bytes, length)); }
int32_t tool_wasi_clock(tool_instance *, int32_t, uint64_t *) { return -PLANISH_WASI_ENOTSUP; }
int32_t tool_wasi_random(tool_instance *, uint8_t *, uint32_t) { return -PLANISH_WASI_ENOTSUP; }

int32_t tool_wasi_argument(tool_instance *instance, uint32_t index, uint8_t *bytes, uint32_t length, uint32_t offset) {
    char **arguments = static_cast<char **>(tool_context(instance));
    for (; index > 0 && *arguments; index--) arguments++;
    return planish_copy_string(*arguments, bytes, length, offset);
}

int run(int, char **arguments) {
    tool_set_context(&tool, arguments);
    planish_trap trap = tool_init(&tool);
    if (!trap) trap = tool_call__start(&tool);
    return trap == PLANISH_TRAP_EXIT ? tool_exit_status(&tool) : trap ? 134 : 0;
}
