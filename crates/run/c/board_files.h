/* The driver's files on a board, through semihosting. */
#include "driver.h"
#include "semihosting.h"

static uint32_t open_file(const char *name, uint32_t length, uint32_t mode) {
    const uint32_t block[3] = {(uint32_t)name, mode, length};
    uint32_t handle = semihost(SYS_OPEN, block);
    if (handle == UINT32_MAX) semihost_exit(3);
    return handle;
}

/* A semihosting read or write gives the number of bytes that it did not transfer. */
static size_t transfer(uint32_t operation, uint32_t handle, const void *buffer, size_t bytes) {
    const uint32_t block[3] = {handle, (uint32_t)buffer, bytes};
    return bytes - semihost(operation, block);
}

size_t platform_read(void *buffer, size_t bytes) {
    static uint32_t handle;
    if (!handle) handle = open_file("commands", sizeof "commands" - 1, OPEN_TO_READ);
    return transfer(SYS_READ, handle, buffer, bytes);
}

void platform_write(const void *buffer, size_t bytes) {
    static uint32_t handle;
    if (!handle) handle = open_file("records", sizeof "records" - 1, OPEN_TO_WRITE);
    if (transfer(SYS_WRITE, handle, buffer, bytes) != bytes) semihost_exit(4);
}

void platform_exit(void) { semihost_exit(0); }

void on_fault(uint32_t pc, uint32_t lr, uint32_t status, uint32_t address) {
    report_fault_record(pc, lr, status, address);
    semihost_exit(0);
}
