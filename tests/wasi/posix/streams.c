/* The standard streams, as the first argument says that they are. */
#include "show.h"

#ifndef __wasi__
#include <signal.h>
#endif

static char bytes[1 << 17];

/* The input is a pipe with "hello, world" in it, which is still open. */
static void use_pipes(void) {
    for (int fd = 0; fd < 2; fd++) show_flags(fd), try_descriptor(fd);
    try_descriptor(9), show_poll(9, POLLIN, -1), show_poll(0, POLLIN, -1), show_poll(1, POLLOUT, -1);
    SHOW(write(0, "x", 1)), SHOW(read(1, bytes, 1)), SHOW(read(0, bytes, 1));
    struct iovec in[] = {{bytes + 3, 2}, {NULL, 0}, {bytes, 3}}, out[] = {{"one ", 4}, {NULL, 0}, {"two", 3}};
    static struct iovec many[1025];
    show_bytes(bytes, SHOW(readv(0, in, COUNT(in)))), SHOW(writev(1, out, COUNT(out))), SHOW(writev(1, many, COUNT(many)));
    SHOW(fcntl(1, F_SETFL, O_APPEND)), show_flags(1);
    SHOW(renumber(1, 1)), SHOW(renumber(9, 1)), SHOW(renumber(1, 0)), show_flags(0);
    SHOW(write(0, ", three", 7)), SHOW(write(1, "x", 1)), SHOW(close(0)), SHOW(close(0));
}

/* As above, and nothing reads the output yet. */
static void do_not_block(void) {
    int waiting;
    SHOW(fcntl(0, F_SETFL, O_NONBLOCK)), SHOW(fcntl(1, F_SETFL, O_NONBLOCK)), show_flags(0), show_flags(1);
    SHOW(ioctl(0, FIONREAD, &waiting)), SHOW(waiting);
    SHOW(read(0, bytes, 99)), SHOW(read(0, bytes, 99)), SHOW(read(0, bytes, 0)), show_poll(0, POLLIN, 5);
    SHOW(write(1, bytes, sizeof bytes)), SHOW(write(1, bytes, 1)), show_poll(1, POLLOUT, 5);
}

/* Nothing is at the other end of either pipe. */
static void use_closed_pipes(void) {
#ifndef __wasi__
    signal(SIGPIPE, SIG_IGN);
#endif
    show_poll(0, POLLIN, -1), SHOW(read(0, bytes, 1)), show_poll(1, POLLOUT, -1), SHOW(write(1, "x", 1));
}

/* The input is a file, and the output a device. */
static void use_files(void) {
    for (int fd = 0; fd < 2; fd++) show_flags(fd), try_descriptor(fd);
    SHOW(lseek(0, -5, SEEK_END)), show_bytes(bytes, SHOW(read(0, bytes, 2)));
}

/* The input is a folder, and the output a full device. */
static void fail(void) { SHOW(read(0, bytes, 1)), SHOW(write(1, "x", 1)); }

/* The input is a terminal, and the output another device. */
static void use_a_terminal(void) { SHOW(isatty(0)), SHOW(isatty(1)), SHOW(lseek(0, 0, SEEK_CUR)); }

static long long now(clockid_t clock) {
    struct timespec time;
    return clock_gettime(clock, &time) ? -1 : time.tv_sec * 1000000000ll + time.tv_nsec;
}

static void use_clocks(void) {
    const clockid_t clocks[] = {CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_PROCESS_CPUTIME_ID, CLOCK_THREAD_CPUTIME_ID};
    const long pause = 20000000;
    for (unsigned i = 0; i < COUNT(clocks); i++) {
        struct timespec resolution;
        SHOW(clock_getres(clocks[i], &resolution)), SHOW(resolution.tv_sec || resolution.tv_nsec);
        long long start = now(clocks[i]);
        if (SHOW(start >= 0)) while (now(clocks[i]) == start) {}
        SHOW(now(clocks[i]) > start);
    }
    for (int i = 0; i < 2; i++) {
        long long start = now(CLOCK_MONOTONIC);
        SHOW_ERRNO(clock_nanosleep(clocks[i], 0, &(struct timespec){0, pause}, NULL));
        SHOW(now(CLOCK_MONOTONIC) - start >= pause);
        long long end = now(clocks[i]) + pause;
        SHOW_ERRNO(clock_nanosleep(clocks[i], TIMER_ABSTIME, &(struct timespec){end / 1000000000, end % 1000000000}, NULL));
        SHOW(now(clocks[i]) >= end);
        SHOW_ERRNO(clock_nanosleep(clocks[i], TIMER_ABSTIME, &(struct timespec){0, 1}, NULL));
    }
    SHOW(poll(NULL, 0, 1)), SHOW(usleep(0)), SHOW(sched_yield()), SHOW(getentropy(bytes, 256)), SHOW(getentropy(bytes, 0));
}

static int accept_on(int fd, int flags) {
    struct sockaddr_storage address;
    return accept4(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}, flags);
}

static void show_socket(int fd) {
    int type;
    SHOW(getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type})), SHOW(type == SOCK_STREAM);
    SHOW(type == SOCK_DGRAM), show_flags(fd), SHOW(lseek(fd, 0, SEEK_SET));
}

/* The input listens, and two clients have each sent "hello, world". The output has two such datagrams. */
static void use_sockets(void) {
    show_socket(0), show_poll(0, POLLIN, -1);
    int first = accept_on(0, 0), second = accept_on(0, SOCK_NONBLOCK);
    SHOW(fcntl(0, F_SETFL, O_NONBLOCK)), SHOW(accept_on(0, 0)), SHOW(accept_on(first, 0));
    show_socket(first), show_socket(second);
    show_bytes(bytes, SHOW(recv(first, bytes, 3, MSG_PEEK))), show_bytes(bytes, SHOW(recv(first, bytes, 12, MSG_WAITALL)));
    show_bytes(bytes, SHOW(read(second, bytes, 99))), SHOW(recv(second, bytes, 99, 0)), show_poll(second, POLLIN | POLLOUT, 0);
    SHOW(send(first, "sent", 4, 0)), SHOW(write(first, ", written", 9)), SHOW(shutdown(first, SHUT_WR));
#ifndef __wasi__
    signal(SIGPIPE, SIG_IGN);
#endif
    SHOW(send(first, "late", 4, 0)), SHOW(shutdown(first, SHUT_RD)), SHOW(recv(first, bytes, 1, 0));
    SHOW(shutdown(second, 77)), SHOW(shutdown(second, SHUT_RDWR)), show_poll(second, POLLIN, -1);
    show_socket(1), show_bytes(bytes, SHOW(recv(1, bytes, 5, 0))), show_bytes(bytes, SHOW(recv(1, bytes, 99, 0)));
    SHOW(fcntl(1, F_SETFL, O_NONBLOCK)), SHOW(recv(1, bytes, 99, 0)), SHOW(write(1, bytes, 5000)), SHOW(accept_on(1, 0));
}

int main(int count, char **arguments) {
    const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"pipes", use_pipes}, {"nonblocking", do_not_block}, {"closed", use_closed_pipes}, {"files", use_files},
                 {"failing", fail}, {"clocks", use_clocks}, {"terminal", use_a_terminal}, {"sockets", use_sockets}};
    for (unsigned i = 0; i < COUNT(cases); i++)
        if (count == 2 && !strcmp(arguments[1], cases[i].name)) return cases[i].run(), 0;
    return 2;
}
