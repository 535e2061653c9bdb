// Runs cases from the file `in`, an instruction at a time under the trap flag, and writes their outcomes to `out`.
// All happens in a signal handler, which reads one case's registers from its context and puts in the next one's.

#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

// These match case.rs. The pages on both sides of DATA are guards.
enum { CODE = 0x10000000, DATA = 0x10002000, STACK = 0x10010000, PAGE = 4096, STACK_PAGES = 8 };
enum { CODE_BYTES = 64, EDGE_BYTES = 32, TRAP_FLAG = 0x100, ARITHMETIC_FLAGS = 0x8d5 };

struct snapshot {
    uint64_t registers[16], flags, pc;
    uint8_t edges[2][EDGE_BYTES];
};

static struct {
    struct snapshot before;
    uint64_t steps;
    uint8_t code[CODE_BYTES];
} current;

static const int PLACES[16] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                               REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
static uint8_t *const EDGES[2] = {(uint8_t *)DATA, (uint8_t *)DATA + PAGE - EDGE_BYTES};
static FILE *in, *out;

static void report(const greg_t *registers, uint64_t signal) {
    struct snapshot after = {.flags = registers[REG_EFL], .pc = registers[REG_RIP]};
    for (int i = 0; i < 16; i++) after.registers[i] = registers[PLACES[i]];
    for (int i = 0; i < 2; i++) memcpy(after.edges[i], EDGES[i], EDGE_BYTES);
    fwrite(&after, sizeof after, 1, out);
    fwrite(&signal, sizeof signal, 1, out);
}

static void start(mcontext_t *context) {
    if (fread(&current, sizeof current, 1, in) != 1) exit(fclose(out) != 0);
    for (int i = 0; i < 16; i++) context->gregs[PLACES[i]] = current.before.registers[i];
    for (int i = 0; i < 2; i++) memcpy(EDGES[i], current.before.edges[i], EDGE_BYTES);
    memcpy((void *)CODE, current.code, CODE_BYTES);
    context->gregs[REG_EFL] = (current.before.flags & ARITHMETIC_FLAGS) | TRAP_FLAG;
    context->gregs[REG_RIP] = current.before.pc;
    context->fpregs->mxcsr = 0x1f80;
    for (int i = 0; i < 64; i++) context->fpregs->_xmm[i / 4].element[i % 4] = mrand48();
}

// QEMU does not align the stack for a handler.
__attribute__((force_align_arg_pointer)) static void handle(int signal, siginfo_t *info, void *context) {
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    if (signal == SIGTRAP && --current.steps > 0) return;
    if (signal != SIGUSR1) report(machine->gregs, signal == SIGTRAP ? 0 : signal);
    start(machine);
}

int main(void) {
    static char stack[1 << 17];
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    if (!(in = fopen("in", "rb")) || !(out = fopen("out", "wb")) ||
        mmap((void *)CODE, STACK + STACK_PAGES * PAGE - CODE, PROT_NONE, flags, -1, 0) == MAP_FAILED ||
        mprotect((void *)CODE, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC) ||
        mprotect((void *)DATA, PAGE, PROT_READ | PROT_WRITE) ||
        mprotect((void *)STACK, STACK_PAGES * PAGE, PROT_READ) ||
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL)) {
        perror("harness");
        return 1;
    }
    struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    int signals[] = {SIGUSR1, SIGTRAP, SIGSEGV, SIGBUS, SIGILL, SIGFPE};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) sigaction(signals[i], &action, NULL);
    raise(SIGUSR1);
    return 1;
}
