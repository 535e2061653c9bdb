/* Runs cases under qemu-riscv32, with no C library. All code around a case is zeros, so each ends in SIGILL. The handler
 * writes the state that it finds, and returns into the next case. `case.rs` has the same constants. */
#include <stdint.h>

enum { CODE = 0x20200000, CODE_REACH = 0x200000, PROGRAM_BYTES = 128, WINDOW = 0x30000000, WINDOW_BYTES = 32 };
enum { READ = 63, WRITE = 64, EXIT = 93, SIGALTSTACK = 132, SIGACTION = 134, MMAP = 222 };
enum { SIGILL = 4, SA_SIGINFO = 4, SA_ONSTACK = 0x08000000, ANY_ACCESS = 7, FIXED_ANONYMOUS = 0x32 };

/* Linux's `ucontext`. The place of x0 holds the pc. */
struct context {
    uint8_t other[160];
    uint32_t x[32];
    struct { uint32_t bits, box; } f[32];
};

static long call(long number, long a, long b, long c, long d) {
    register long a0 __asm__("a0") = a, a1 __asm__("a1") = b, a2 __asm__("a2") = c, a3 __asm__("a3") = d;
    register long a4 __asm__("a4") = -1, a5 __asm__("a5") = 0, a7 __asm__("a7") = number;
    __asm__ volatile("ecall" : "+r"(a0) : "r"(a1), "r"(a2), "r"(a3), "r"(a4), "r"(a5), "r"(a7) : "memory");
    return a0;
}

static void transfer(long number, long file, void *bytes, long count) {
    long done = call(number, file, (long)bytes, count, 0);
    if (done != count) call(EXIT, done != 0, 0, 0, 0);
}

static uint32_t *preserved(struct context *context, int index) { return &context->f[index + (index < 2 ? 8 : 16)].bits; }

static void next_case(int signal, void *information, struct context *context) {
    static struct { uint32_t registers[44], window[WINDOW_BYTES / 4]; } state;
    static uint32_t program[PROGRAM_BYTES / 4], has_run;
    volatile uint32_t *window = (uint32_t *)WINDOW, *code = (uint32_t *)CODE;
    (void)signal, (void)information;
    for (int i = 0; i < 44; i++) state.registers[i] = i < 32 ? context->x[i] : *preserved(context, i - 32);
    for (int i = 0; i < WINDOW_BYTES / 4; i++) state.window[i] = window[i];
    if (has_run++) transfer(WRITE, 1, &state, sizeof state);

    transfer(READ, 0, &state, sizeof state);
    transfer(READ, 0, program, sizeof program);
    for (int i = 0; i < 44; i++) *(i < 32 ? &context->x[i] : preserved(context, i - 32)) = state.registers[i];
    for (int i = 0; i < 32; i++) context->f[i].box = UINT32_MAX;
    for (int i = 0; i < WINDOW_BYTES / 4; i++) window[i] = state.window[i];
    for (int i = 0; i < PROGRAM_BYTES / 4; i++) code[i] = program[i];
    context->x[0] = CODE;
    __asm__ volatile("fence.i" ::: "memory");
}

void _start(void) {
    static _Alignas(16) uint8_t stack[16384];
    static const struct { void *start; int flags, bytes; } alternate = {stack, 0, sizeof stack};
    static const struct { void (*handler)(int, void *, struct context *); uint32_t flags, mask[3]; } action = {
        next_case, SA_SIGINFO | SA_ONSTACK, {0}};
    call(MMAP, CODE - CODE_REACH, 2 * CODE_REACH, ANY_ACCESS, FIXED_ANONYMOUS);
    call(MMAP, WINDOW, 4096, ANY_ACCESS, FIXED_ANONYMOUS);
    call(SIGALTSTACK, (long)&alternate, 0, 0, 0);
    call(SIGACTION, SIGILL, (long)&action, 0, 8);
    __builtin_trap();
}
