/* Whatever a Linux process does with its signals, stacks and address space, a bad guest only traps. */
#define _GNU_SOURCE
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "app.h"
#include "check.h"

static app_instance app;
static int32_t result;
static void (*on_visit)(void);

planish_trap app_import_host_visit(app_instance *instance) {
    if (on_visit) on_visit();
    return !instance;
}

static void signals_are_the_hosts_own(void) {
    struct sigaction action;
    sigset_t all, usual;
    CHECK(!sigaction(SIGSEGV, NULL, &action) && action.sa_handler == SIG_DFL);
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &usual);
    CHECK(app_call_load(&app, -8, &result) == PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
}

static void use_some_stack(void) {
    volatile char bytes[12 << 10];
    for (size_t i = 0; i < sizeof bytes; i += 512) bytes[i] = 1;
}

/* Finds how deep the guest can go, and has an import run down there. */
static int32_t deepest;
static void recurse(void) {
    CHECK(app_call_down(&app, -1, &result) == PLANISH_TRAP_STACK_EXHAUSTED);
    on_visit = use_some_stack;
    deepest = 0;
    for (int32_t step = 1 << 16; step; step /= 2)
        if (!app_call_down(&app, deepest + step, &result)) deepest += step;
    on_visit = NULL;
}

static void *recurse_on_thread(void *nothing) { return recurse(), nothing; }

static void in_child(void (*check)(void)) {
    int status;
    pid_t child = fork();
    if (!child) check(), exit(0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

/* The child's one thread is its first, and has the stack of the thread that forked. */
static void *recurse_in_child(void *nothing) { return in_child(recurse), nothing; }

static int32_t deepest_on_thread(void *(*start)(void *), char *top, size_t bytes) {
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(!mprotect(top - bytes - (64 << 10), 64 << 10, PROT_NONE));
    CHECK(!pthread_attr_init(&attributes) && !pthread_attr_setstack(&attributes, top - bytes, bytes));
    CHECK(!pthread_create(&thread, &attributes, start, NULL) && !pthread_join(thread, NULL));
    return deepest;
}

static void recursion_fits_any_stack(void) {
    enum { LARGE = 2 << 20 };
    recurse();
    int32_t usual = deepest;
    char *top = (char *)mmap(NULL, 2 * LARGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + 2 * LARGE;

    ucontext_t fiber, back;
    CHECK(!getcontext(&fiber));
    fiber.uc_stack = (stack_t){.ss_sp = top - LARGE, .ss_size = LARGE};
    fiber.uc_link = &back;
    makecontext(&fiber, recurse, 0);
    CHECK(!swapcontext(&back, &fiber) && deepest == usual);

    /* Stacks with one top give their threads the same pthread_t. */
    CHECK(deepest_on_thread(recurse_on_thread, top, LARGE) == usual);
    int32_t small = deepest_on_thread(recurse_on_thread, top, 128 << 10);
    CHECK(usual / 8 < small && small < usual / 4);
    deepest_on_thread(recurse_in_child, top, 128 << 10);
}

static void *return_address;
static int was_found;

static void look_for_caller(void) {
    void *frames[64];
    for (int count = backtrace(frames, 64); count--;) was_found |= frames[count] == return_address;
}

static void cancel_self(void) {
    pthread_cancel(pthread_self());
    pthread_testcancel();
}

static void note_cleanup(int *value) { was_found = *value; }

/* With -fexceptions the cleanup runs only if the unwinder gets through the guest's frames. */
static void *be_cancelled(void *nothing) {
    __attribute__((cleanup(note_cleanup))) int value = 42;
    app_call_down(&app, 10, &result);
    value = 0;
    return nothing;
}

__attribute__((noinline)) static void unwinders_pass_through(void) {
    pthread_t thread;
    void *status;
    return_address = __builtin_return_address(0), on_visit = look_for_caller;
    CHECK(!app_call_down(&app, 10, &result) && was_found);
    on_visit = cancel_self;
    CHECK(!pthread_create(&thread, NULL, be_cancelled, NULL) && !pthread_join(thread, &status));
    CHECK(status == PTHREAD_CANCELED && was_found == 42);
    on_visit = NULL;
    CHECK(!app_init(&app) && !app_call_down(&app, 10, &result));
}

static void the_first_thread_keeps_its_limit(void) {
    CHECK(!setrlimit(RLIMIT_STACK, &(struct rlimit){256 << 10, 256 << 10}));
    execl("/proc/self/exe", "again", "recurse", (char *)NULL);
    CHECK(0);
}

static void the_address_space_is_shared(void) {
    enum { COUNT = 500, LARGE_PAGES = 4096 };
    static app_instance many[COUNT];
    app_deinit(&app);
    CHECK(!setrlimit(RLIMIT_AS, &(struct rlimit){1ul << 30, 1ul << 30}));
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < COUNT; i++) CHECK(!app_init(&many[i]) && !app_call_grow(&many[i], 2, &result) && result == 1);
        uint8_t *start = app_memory(&many[7], 0, 1);
        CHECK(!app_call_grow(&many[7], LARGE_PAGES, &result) && result == 3 && app_memory(&many[7], 0, 1) == start);
        CHECK(!app_call_load(&many[7], ((LARGE_PAGES + 3) << 16) - 4, &result) && result == 0);
        CHECK(app_call_load(&many[7], (LARGE_PAGES + 3) << 16, &result) == PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS);
        CHECK(!app_call_grow(&many[8], 4 * LARGE_PAGES, &result) && result == -1);
        void *volatile own = malloc(512 << 20);
        CHECK(own);
        free(own);
    }
}

int main(int count, char **arguments) {
    CHECK(arguments && !app_init(&app));
    if (count > 1) return recurse(), 0;
    signals_are_the_hosts_own();
    recursion_fits_any_stack();
    unwinders_pass_through();
    /* QEMU applies neither limit. */
    if (!EMULATED) in_child(the_first_thread_keeps_its_limit), in_child(the_address_space_is_shared);
    return PASS();
}
