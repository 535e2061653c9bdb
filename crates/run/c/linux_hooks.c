/* What is behind WASI's hooks on Linux. It is apart from the glue, where the C library's names could clash with a
 * module's. */
#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#define SECOND 1000000000u

/* A guest has no signals, so it learns of a closed pipe from EPIPE. */
__attribute__((constructor)) static void ignore_closed_pipes(void) { signal(SIGPIPE, SIG_IGN); }

/* WASI's number for an errno, negated. */
static int32_t failure(int number) {
    switch (number) {
    case EAGAIN: return -6;
    case EBADF: return -8;
    case ECONNRESET: return -15;
    case EDQUOT: return -19;
    case EFBIG: return -22;
    case EINVAL: return -28;
    case EISDIR: return -31;
    case ENOSPC: return -51;
    case EPIPE: return -64;
    default: return -29; /* EIO */
    }
}

static int events_of(int32_t fd, int milliseconds) {
    struct pollfd polled = {fd, fd ? POLLOUT : POLLIN, 0};
    return poll(&polled, 1, milliseconds) < 0 && errno != EINTR ? POLLERR : polled.revents;
}

/* A transfer blocks, whatever flags the stream has in this process. */
static int32_t transfer(int32_t fd, uint8_t *bytes, uint32_t length) {
    for (;; events_of(fd, -1)) {
        ssize_t count = fd ? write(fd, bytes, length) : read(fd, bytes, length);
        if (count >= 0) return (int32_t)count;
        if (errno != EAGAIN && errno != EINTR) return failure(errno);
    }
}

int32_t planish_write_hook(int32_t fd, const uint8_t *bytes, uint32_t length) { return transfer(fd, (uint8_t *)bytes, length); }
int32_t planish_read_hook(int32_t fd, uint8_t *bytes, uint32_t length) { return transfer(fd, bytes, length); }

/* A pipe that polls as writable takes PIPE_BUF bytes without blocking. */
int32_t planish_poll_hook(int32_t fd) {
    int events = events_of(fd, 0), bytes;
    if (events & POLLIN) return ioctl(fd, FIONREAD, &bytes) ? PIPE_BUF : bytes;
    if (events & (POLLERR | POLLNVAL)) return failure(EIO);
    return events & POLLHUP ? 0 : events & POLLOUT ? PIPE_BUF : failure(EAGAIN);
}

int32_t planish_random_hook(uint8_t *bytes, uint32_t length) {
    ssize_t count = getrandom(bytes, length, 0);
    return count > 0 ? (int32_t)count : failure(EIO);
}

static int32_t ask_clock(int (*ask)(clockid_t, struct timespec *), int32_t clock, uint64_t *nanoseconds) {
    static const clockid_t ids[] = {CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_PROCESS_CPUTIME_ID, CLOCK_THREAD_CPUTIME_ID};
    struct timespec time;
    if ((uint32_t)clock >= sizeof ids / sizeof *ids || ask(ids[clock], &time)) return failure(EINVAL);
    *nanoseconds = (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
    return 0;
}

int32_t planish_clock_hook(int32_t clock, uint64_t *nanoseconds) { return ask_clock(clock_gettime, clock, nanoseconds); }
int32_t planish_resolution_hook(int32_t clock, uint64_t *nanoseconds) { return ask_clock(clock_getres, clock, nanoseconds); }

int32_t planish_sleep_hook(uint64_t nanoseconds) {
    struct timespec left = {(time_t)(nanoseconds / SECOND), (long)(nanoseconds % SECOND)};
    while (nanosleep(&left, &left))
        if (errno != EINTR) return failure(errno);
    return 0;
}
