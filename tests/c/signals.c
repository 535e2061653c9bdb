/* A signal that is not a guest's fault goes where it went before. The module is linked twice, as app and other. */
#define _GNU_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "app.h"
#include "check.h"
#include "other.h"

static app_instance app;
static other_instance other;
static sigjmp_buf escape;
static volatile char *forbidden, *poked;
static void *volatile fault_address;
static volatile int seen;
static sigset_t mask_in_handler;

planish_trap app_import_host_poke(app_instance *instance) { return (void)instance, *poked = 1, 0; }
planish_trap other_import_host_poke(other_instance *instance) { return (void)instance, 0; }

static void plain_handler(int signal) {
    seen = signal;
    sigprocmask(SIG_BLOCK, NULL, &mask_in_handler);
    siglongjmp(escape, 1);
}

static void informed_handler(int signal, siginfo_t *info, void *context) {
    fault_address = context ? info->si_addr : NULL;
    plain_handler(signal);
}

static void repairing_handler(int signal) {
    seen = signal;
    mprotect((void *)forbidden, 1, PROT_READ | PROT_WRITE);
}

#define CHECK_HANDLED(statement, signal) \
    do { \
        seen = 0; \
        if (!sigsetjmp(escape, 1)) (void)(statement); \
        CHECK(seen == (signal)); \
    } while (0)

typedef void (*handler)(int);

static handler installed(int signal) {
    struct sigaction action;
    CHECK(sigaction(signal, NULL, &action) == 0);
    return action.sa_handler;
}

static void install(handler function, int flags) {
    struct sigaction action = {.sa_handler = function, .sa_flags = flags};
    if (flags & SA_SIGINFO) action.sa_sigaction = informed_handler;
    sigaddset(&action.sa_mask, SIGUSR1);
    CHECK(sigaction(SIGSEGV, &action, NULL) == 0 && sigaction(SIGBUS, &action, NULL) == 0);
}

static void guests_trap(int both) {
    int32_t value;
    sigset_t mask;
    for (int i = 0; i < 3; i++) {
        CHECK(app_call_load(&app, 65533, &value) == PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS);
        CHECK(!both || other_call_load(&other, -1, &value) == PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS);
    }
    CHECK(sigprocmask(SIG_BLOCK, NULL, &mask) == 0 && !sigismember(&mask, SIGSEGV));
}

static void two_objects_chain(void) {
    install(NULL, SA_SIGINFO);
    handler ours = installed(SIGSEGV);
    CHECK(app_init(&app) == 0 && other_init(&other) == 0);
    guests_trap(1);
    CHECK_HANDLED(*forbidden = 1, SIGSEGV);
    CHECK(fault_address == forbidden);
    CHECK(sigismember(&mask_in_handler, SIGSEGV) && sigismember(&mask_in_handler, SIGUSR1));
    CHECK_HANDLED(raise(SIGSEGV), SIGSEGV);
    CHECK_HANDLED(raise(SIGBUS), SIGBUS);

    /* The module's code faults, outside its memory, in a function that needs no context. */
    CHECK_HANDLED(app_call_answer(&app, (int32_t *)(forbidden + 4)), SIGSEGV);
    CHECK(fault_address == forbidden + 4);
    /* The host's code faults, inside the module's guard pages. */
    poked = (char *)app_memory(&app, 0, 0) + 65536;
    CHECK_HANDLED(app_call_poke(&app), SIGSEGV);
    CHECK(fault_address == poked);

    /* The lower handler leaves the chain and joins it again, with no cycle. */
    app_deinit(&app);
    CHECK(app_init(&app) == 0);
    guests_trap(1);
    CHECK_HANDLED(*forbidden = 1, SIGSEGV);
    app_deinit(&app);
    other_deinit(&other);
    CHECK(app_init(&app) == 0);
    guests_trap(0);
    app_deinit(&app);
    CHECK(installed(SIGSEGV) == ours && installed(SIGBUS) == ours);
}

/* A handler that was left buried may since have been replaced by one that passes nothing on. */
static void a_buried_handler_is_not_trusted(void) {
    for (volatile int round = 0; round < 10; round++) {
        CHECK(app_init(&app) == 0 && other_init(&other) == 0);
        app_deinit(&app);
        other_deinit(&other);
        install(plain_handler, 0);
        CHECK(app_init(&app) == 0);
        seen = 0;
        if (!sigsetjmp(escape, 1)) guests_trap(0);
        CHECK(!seen);
        CHECK_HANDLED(*forbidden = 1, SIGSEGV);
        app_deinit(&app);
        CHECK(installed(SIGSEGV) == plain_handler);
    }
    /* However often two objects bury each other, a signal gets through to the host. */
    CHECK(app_init(&app) == 0);
    for (volatile int round = 0; round < 10; round++) {
        CHECK(other_init(&other) == 0 && app_init(&app) == 0);
        guests_trap(1);
        CHECK_HANDLED(*forbidden = 1, SIGSEGV);
    }
    app_deinit(&app);
    other_deinit(&other);
    CHECK(installed(SIGSEGV) == plain_handler);
    install(repairing_handler, 0);
    CHECK(app_init(&app) == 0);
    guests_trap(0);
    app_deinit(&app);
}

static void plain_handlers_are_called(void) {
    install(plain_handler, SA_NODEFER);
    CHECK(app_init(&app) == 0);
    guests_trap(0);
    CHECK_HANDLED(*forbidden = 1, SIGSEGV);
    CHECK(!sigismember(&mask_in_handler, SIGSEGV));
    app_deinit(&app);

    install(repairing_handler, 0);
    CHECK(app_init(&app) == 0);
    CHECK_HANDLED(*forbidden = 7, SIGSEGV);
    CHECK(*forbidden == 7 && mprotect((void *)forbidden, 1, PROT_NONE) == 0);
    guests_trap(0);
    app_deinit(&app);
}

static void fault(void) { *forbidden = 1; }
static void send_signal(void) { raise(SIGSEGV); }

static void fault_twice(void) {
    CHECK_HANDLED(fault(), SIGSEGV);
    guests_trap(0);
    if (!sigsetjmp(escape, 1)) fault();
}

/* Whether SIGSEGV ends a child that does this. */
static int is_fatal(handler earlier, int flags, void (*action)(void)) {
    int status;
    pid_t child = fork();
    if (child == 0) {
        CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
        alarm(60);
        install(earlier, flags);
        CHECK(app_init(&app) == 0);
        action();
        guests_trap(0);
        _exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child);
    CHECK(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV));
    return status != 0;
}

int main(void) {
    forbidden = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    two_objects_chain();
    a_buried_handler_is_not_trusted();
    plain_handlers_are_called();
    CHECK(is_fatal(SIG_DFL, 0, fault) && is_fatal(SIG_DFL, 0, send_signal));
    CHECK(is_fatal(SIG_IGN, 0, fault) && !is_fatal(SIG_IGN, 0, send_signal));
    CHECK(is_fatal(plain_handler, SA_RESETHAND, fault_twice) && !is_fatal(plain_handler, 0, fault_twice));
    return PASS();
}
