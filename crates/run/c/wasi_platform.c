/* The platforms' parts of WASI: Linux's, and that of a board, whose semihosting can neither poll nor sleep. */
#ifdef __linux__
#define _GNU_SOURCE
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <time.h>

#include "wasi_platform.h"

const int wasi_can_poll = 1;

/* A guest has no signals, so it learns of a closed pipe from EPIPE. */
__attribute__((constructor)) static void ignore_closed_pipes(void) { signal(SIGPIPE, SIG_IGN); }

void wasi_wait(struct wasi_readiness streams[WASI_STREAMS], uint64_t nanoseconds) {
    const struct timespec timeout = {(time_t)(nanoseconds / 1000000000), (long)(nanoseconds % 1000000000)};
    struct pollfd polled[WASI_STREAMS];
    for (int i = 0; i < WASI_STREAMS; i++) polled[i] = (struct pollfd){streams[i].is_awaited ? i : -1, i ? POLLOUT : POLLIN, 0};
    int failed = ppoll(polled, WASI_STREAMS, &timeout, NULL) < 0 && errno != EINTR;
    for (int i = 0; i < WASI_STREAMS; i++) {
        int bytes = 0;
        streams[i].is_ready = failed || polled[i].revents;
        streams[i].has_hung_up = !!(polled[i].revents & POLLHUP);
        streams[i].has_failed = failed || polled[i].revents & (POLLERR | POLLNVAL);
        streams[i].bytes = polled[i].revents & POLLIN && !ioctl(i, FIONREAD, &bytes) ? (uint32_t)bytes : 0;
    }
}

int32_t wasi_stream_errno(void) {
    switch (errno) {
    case EAGAIN: return WASI_AGAIN;
    case EBADF: return WASI_BADF;
    case ECONNRESET: return WASI_CONNRESET;
    case EDQUOT: return WASI_DQUOT;
    case EFBIG: return WASI_FBIG;
    case EINVAL: return WASI_INVAL;
    case EISDIR: return WASI_ISDIR;
    case ENOSPC: return WASI_NOSPC;
    case EPIPE: return WASI_PIPE;
    default: return WASI_IO;
    }
}
#else
#include "wasi_platform.h"

const int wasi_can_poll = 0;

void wasi_wait(struct wasi_readiness streams[WASI_STREAMS], uint64_t nanoseconds) {
    (void)nanoseconds;
    for (int i = 0; i < WASI_STREAMS; i++) streams[i].is_ready = 1;
}

/* A failed SYS_WRITE gives no cause. */
int32_t wasi_stream_errno(void) { return WASI_IO; }
#endif
