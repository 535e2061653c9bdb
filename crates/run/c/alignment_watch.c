/* QEMU plugin: ends the run at the first misaligned access, which QEMU's RISC-V allows and real cores may not. Written
 * against plugin API version 1 (QEMU 7.2), whose header Debian does not ship. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

struct qemu_plugin_tb;
struct qemu_plugin_insn;
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*cb)(uint64_t, struct qemu_plugin_tb *));
void qemu_plugin_register_vcpu_mem_cb(struct qemu_plugin_insn *, void (*cb)(unsigned, uint32_t, uint64_t, void *),
                                      int flags, int directions, void *);
size_t qemu_plugin_tb_n_insns(const struct qemu_plugin_tb *);
struct qemu_plugin_insn *qemu_plugin_tb_get_insn(const struct qemu_plugin_tb *, size_t);
uint64_t qemu_plugin_insn_vaddr(const struct qemu_plugin_insn *);
unsigned qemu_plugin_mem_size_shift(uint32_t info);

enum { READS_AND_WRITES = 3 };

int qemu_plugin_version = 1;

static void on_access(unsigned cpu, uint32_t info, uint64_t address, void *pc) {
    (void)cpu;
    if (address % 4 == 0 || address % (1u << qemu_plugin_mem_size_shift(info)) == 0) return;
    fprintf(stderr, "misaligned address %08" PRIx64 " at pc %08" PRIxPTR "\n", address, (uintptr_t)pc);
    _exit(1);
}

static void on_translate(uint64_t id, struct qemu_plugin_tb *tb) {
    (void)id;
    for (size_t at = 0; at < qemu_plugin_tb_n_insns(tb); at++) {
        struct qemu_plugin_insn *insn = qemu_plugin_tb_get_insn(tb, at);
        qemu_plugin_register_vcpu_mem_cb(insn, on_access, 0, READS_AND_WRITES,
                                         (void *)(uintptr_t)qemu_plugin_insn_vaddr(insn));
    }
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv) {
    (void)info, (void)argc, (void)argv;
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translate);
    return 0;
}
