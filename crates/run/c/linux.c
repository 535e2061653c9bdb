/* The driver's platform on Linux: plain files, a report of any fault, and calls watched from assembly. */
#define _GNU_SOURCE
#include <elf.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "driver.h"

/* Untouched pages take no RAM. */
__asm__(".pushsection .bss\n .balign 16\n .globl arena_start, arena_end\n"
        "arena_start: .skip 256 << 20\narena_end:\n .popsection");

/* Each batch defines these. A timeout of 0 is none. */
extern const size_t thread_stack_bytes;
extern const unsigned timeout_seconds;

void platform_fence(uint8_t *field, size_t field_bytes, uint8_t *room, size_t room_bytes) {
    if (mprotect(field, field_bytes, PROT_NONE) || mprotect(room, room_bytes, PROT_READ | PROT_WRITE)) _exit(5);
}

static int open_file(const char *name, int flags) {
    int file = open(name, flags);
    if (file < 0) _exit(3);
    return file;
}

size_t platform_read(void *buffer, size_t bytes) {
    static int file;
    if (!file) file = open_file("commands", O_RDONLY);
    ssize_t moved = read(file, buffer, bytes);
    if (moved < 0) _exit(3);
    return (size_t)moved;
}

/* Each record ends a command, so the next one's time starts here. */
void platform_write(const void *buffer, size_t bytes) {
    static int file;
    if (!file) file = open_file("records", O_WRONLY);
    if (write(file, buffer, bytes) != (ssize_t)bytes) _exit(4);
    alarm(timeout_seconds);
}

void platform_exit(void) { _exit(0); }

/* Reports addresses as they are in the file. A module's own handler forwards other faults here. */
static void on_signal(int signal, siginfo_t *info, void *context) {
    extern const Elf64_Ehdr __ehdr_start;
    uintptr_t bias = __ehdr_start.e_type == ET_DYN ? (uintptr_t)&__ehdr_start : 0;
    const mcontext_t *registers = &((ucontext_t *)context)->uc_mcontext;
#ifdef __aarch64__
    uintptr_t pc = registers->pc - bias, lr = registers->regs[30] - bias;
#else
    uintptr_t pc = registers->gregs[REG_RIP] - bias, lr = 0;
#endif
    report_fault_record(pc, lr, (uint32_t)signal, (uintptr_t)info->si_addr);
    _exit(0);
}

/* Signals have a stack of their own, so that an overflow is reported and the canary is spared. */
static void *run(void *unused) {
    static uint8_t signal_stack[256 << 10];
    static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGALRM};
    const stack_t stack = {.ss_sp = signal_stack, .ss_size = sizeof signal_stack};
    const struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    if (sigaltstack(&stack, NULL) || pthread_sigmask(SIG_SETMASK, &action.sa_mask, NULL)) _exit(5);
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        if (sigaction(signals[i], &action, NULL)) _exit(5);
    alarm(timeout_seconds);
    (void)unused;
    _exit(run_commands());
}

/* The commands run on a thread, whose stack can have any size. It alone takes signals. */
int main(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t alarms;
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    return pthread_sigmask(SIG_BLOCK, &alarms, NULL) || pthread_attr_init(&attributes) ||
           pthread_attr_setstacksize(&attributes, thread_stack_bytes) || pthread_create(&thread, &attributes, run, NULL) ||
           pthread_join(thread, NULL);
}

/* What a callee must preserve, at the offsets that the assembly below uses. */
struct registers {
    uint64_t core[11], sp, return_address, floats[8];
};

#define SHARED __attribute__((used)) static volatile
SHARED struct registers callers, planted, found;
SHARED any_function watched;
SHARED uint64_t claimed_bytes, canary_changes, returned;

/* Uses no stack, so the arguments that lie there stay where the target looks for them. The canary is 256 words
 * that lie just below the stack that the header claims. */
void stand_in(void);

#ifdef __aarch64__
enum { CORE_COUNT = 11, FLOAT_COUNT = 8 };
#define ADDRESS(reg, name) "adrp " #reg ", " #name "\n add " #reg ", " #reg ", :lo12:" #name "\n"
#define MOVE(pair, one, name) \
    ADDRESS(x9, name) #pair " x19, x20, [x9]\n" #pair " x21, x22, [x9, 16]\n" #pair " x23, x24, [x9, 32]\n" \
    #pair " x25, x26, [x9, 48]\n" #pair " x27, x28, [x9, 64]\n" #one " x29, [x9, 80]\n" #pair " d8, d9, [x9, 104]\n" \
    #pair " d10, d11, [x9, 120]\n" #pair " d12, d13, [x9, 136]\n" #pair " d14, d15, [x9, 152]\n"
#define SAVE(name) MOVE(stp, str, name) "mov x10, sp\n stp x10, x30, [x9, 88]\n"
#define FIND_CANARY \
    ADDRESS(x9, callers) "ldr x10, [x9, 88]\n" ADDRESS(x9, claimed_bytes) \
    "ldr x11, [x9]\n sub x10, x10, x11\n mov x11, 0x5555555555555555\n mov x12, 256\n"
__asm__(".text\n .balign 4\n .globl stand_in, watch_abandon\nstand_in:\n" SAVE(callers) FIND_CANARY
        "1: str x11, [x10, -8]!\n subs x12, x12, 1\n b.ne 1b\n"
        MOVE(ldp, ldr, planted) ADDRESS(x9, watched) "ldr x9, [x9]\n blr x9\n"
        SAVE(found) FIND_CANARY "mov x13, 0\n"
        "2: ldr x14, [x10, -8]!\n eor x14, x14, x11\n orr x13, x13, x14\n subs x12, x12, 1\n b.ne 2b\n"
        ADDRESS(x9, canary_changes) "str x13, [x9]\n" ADDRESS(x9, returned) "str x11, [x9]\n"
        "watch_abandon:\n" MOVE(ldp, ldr, callers) "ldp x10, x30, [x9, 88]\n mov sp, x10\n ret");
#else
enum { CORE_COUNT = 6, FLOAT_COUNT = 0 };
#define EACH(move, name) move(rbx, name, 0) move(rbp, name, 8) move(r12, name, 16) move(r13, name, 24) \
    move(r14, name, 32) move(r15, name, 40)
#define STORE(reg, name, offset) "mov %" #reg ", " #name "+" #offset "(%rip)\n"
#define LOAD(reg, name, offset) "mov " #name "+" #offset "(%rip), %" #reg "\n"
#define FIND_CANARY LOAD(r10, callers, 88) "sub claimed_bytes(%rip), %r10\n mov $256, %r11\n"
__asm__(".text\n .globl stand_in, watch_abandon\nstand_in:\n popq callers+96(%rip)\n"
        EACH(STORE, callers) STORE(rsp, callers, 88) FIND_CANARY
        "1: sub $8, %r10\n movq $0x55555555, (%r10)\n dec %r11\n jnz 1b\n"
        EACH(LOAD, planted) "call *watched(%rip)\n"
        EACH(STORE, found) STORE(rsp, found, 88) FIND_CANARY "xor %ecx, %ecx\n"
        "2: sub $8, %r10\n mov (%r10), %rsi\n xor $0x55555555, %rsi\n or %rsi, %rcx\n dec %r11\n jnz 2b\n"
        STORE(rcx, canary_changes, 0) "movq $1, returned(%rip)\n"
        "watch_abandon:\n" EACH(LOAD, callers) LOAD(rsp, callers, 88) "jmp *callers+96(%rip)");
#endif

#ifdef __aarch64__
/* The other half-float format, default NaNs, flushing to zero and rounding toward zero. */
enum { USUAL_MODES = 0, ODD_MODES = 0x1F << 22 };
static uint32_t float_modes(void) { return __builtin_aarch64_get_fpcr(); }
static void set_float_modes(uint32_t modes) { __builtin_aarch64_set_fpcr(modes); }
#else
/* Flushing to zero on both sides, rounding toward zero, and a signal for every exception. */
enum { USUAL_MODES = 0x1F80, ODD_MODES = 0xE040, FLAGS = 0x3F };
static uint32_t float_modes(void) { return __builtin_ia32_stmxcsr() & ~FLAGS; }
static void set_float_modes(uint32_t modes) { __builtin_ia32_ldmxcsr(modes); }
#endif

static uint32_t wanted_modes(void) { return has_odd_float_modes ? ODD_MODES : USUAL_MODES; }

uint32_t watch_host_state(void) { return float_modes() == wanted_modes() ? 0 : WRONG_FLOAT_MODES; }

any_function watch(any_function target, uint32_t stack_bytes) {
    set_float_modes(wanted_modes());
    /* A call that is resumed must leave the registers of whoever has resumed it. */
    static uint32_t calls;
    uint32_t salt = (calls++ & 0xFF) << 8;
    for (int i = 0; i < CORE_COUNT; i++) planted.core[i] = 0xD0D0D0D0D0D00000 + salt + i;
    for (int i = 0; i < FLOAT_COUNT; i++) planted.floats[i] = 0xF0F0F0F0F0F00000 + salt + i;
    watched = target;
    claimed_bytes = stack_bytes;
    returned = 0;
    return stand_in;
}

uint32_t watch_damage(void) {
    if (!returned) return 0;
    uint32_t damage = (found.sp != callers.sp ? DAMAGED_STACK_POINTER : 0) | (canary_changes ? DAMAGED_STACK : 0);
    for (int i = 0; i < CORE_COUNT; i++)
        if (found.core[i] != planted.core[i]) damage |= DAMAGED_CORE_REGISTERS;
    for (int i = 0; i < FLOAT_COUNT; i++)
        if (found.floats[i] != planted.floats[i]) damage |= DAMAGED_FLOAT_REGISTERS;
    return damage | watch_host_state();
}
