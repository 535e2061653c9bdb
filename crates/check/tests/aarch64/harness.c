// Runs each case on standard input until its first signal, and writes the state at that signal to standard output.
// Returning from the handler starts the next case. The constants and structures are as case.rs has them.

#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#define ARENA 0x2000000000
#define ARENA_BYTES (1 << 29)
#define CODE (ARENA + ARENA_BYTES / 2)
#define DATA 0x3000000000
#define STACK 0x3100000000
#define STACK_BYTES (1 << 28)

static struct {
    uint64_t registers[40], pc, nzcv;
    uint8_t window[64];
} state;

static struct {
    uint64_t window;
    uint32_t code[32];
} setting;

static void map(uint64_t at, size_t bytes, int protection) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE;
    if (mmap((void *)at, bytes, protection, flags, -1, 0) == MAP_FAILED) exit(2);
}

static void next_case(int signal, siginfo_t *info, void *context) {
    mcontext_t *cpu = &((ucontext_t *)context)->uc_mcontext;
    struct fpsimd_context *fpu = (void *)cpu->__reserved;
    if (fpu->head.magic != FPSIMD_MAGIC) exit(3);
    if (setting.window) {
        memcpy(state.registers, cpu->regs, sizeof cpu->regs);
        state.registers[31] = cpu->sp;
        for (int i = 0; i < 8; i++) state.registers[32 + i] = fpu->vregs[8 + i];
        state.pc = cpu->pc;
        state.nzcv = cpu->pstate >> 28 & 15;
        memcpy(state.window, (void *)setting.window, sizeof state.window);
        uint64_t is_undefined = signal == SIGILL;
        fwrite(&state, sizeof state, 1, stdout);
        fwrite(&is_undefined, sizeof is_undefined, 1, stdout);
    }
    if (!fread(&state, sizeof state, 1, stdin) || !fread(&setting, sizeof setting, 1, stdin)) exit(0);
    memcpy((void *)setting.window, state.window, sizeof state.window);
    memcpy((void *)CODE, setting.code, sizeof setting.code);
    __builtin___clear_cache((char *)CODE, (char *)CODE + sizeof setting.code);
    memcpy(cpu->regs, state.registers, sizeof cpu->regs);
    cpu->sp = state.registers[31];
    for (int i = 0; i < 32; i++)
        fpu->vregs[i] = (__uint128_t)state.registers[i] << 64 | state.registers[i / 8 == 1 ? 24 + i : 31 - i];
    fpu->fpcr = 0;
    cpu->pc = state.pc;
    cpu->pstate = state.nzcv << 28;
}

int main(void) {
    static char stack[1 << 18];
    map(ARENA, ARENA_BYTES, PROT_READ);
    map(CODE, 4096, PROT_READ | PROT_WRITE | PROT_EXEC);
    map(DATA, 4096, PROT_READ | PROT_WRITE);
    map(STACK - STACK_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE);
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    struct sigaction action = {.sa_sigaction = next_case, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(SIGILL, &action, NULL);
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGBUS, &action, NULL);
    __asm__ volatile(".inst 0");
}
