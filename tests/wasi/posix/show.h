/* The programs here are built for WASI and for this machine, and must print the same. */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>
#ifdef __wasi__
#include <wasi/api.h>
#include <wasi/libc.h>
#endif

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* The two C libraries differ in their numbers and their messages. */
static inline const char *errno_name(int number) {
#define NAME(name) if (number == name) return #name;
    NAME(0) NAME(EACCES) NAME(EAGAIN) NAME(EBADF) NAME(EBUSY) NAME(EEXIST) NAME(EFBIG) NAME(EINVAL) NAME(EIO) NAME(EISDIR)
    NAME(ELOOP) NAME(ENAMETOOLONG) NAME(ENODEV) NAME(ENOENT) NAME(ENOSPC) NAME(ENOTCONN) NAME(ENOTDIR) NAME(ENOTEMPTY)
    NAME(ENOTSOCK) NAME(ENOTSUP) NAME(ENOTTY) NAME(ENXIO) NAME(EPERM) NAME(EPIPE) NAME(EROFS) NAME(ESPIPE) NAME(EXDEV)
    return strerror(number);
}

/* Reports go to standard error, which leaves the other streams to be tested. */
#define say(...) fprintf(stderr, __VA_ARGS__)

static inline long long show(const char *call, long long result) {
    if (result == -1) say("%s: %s\n", call, errno_name(errno));
    else say("%s: %lld\n", call, result);
    return result;
}

/* For a call that gives -1 and sets errno, and for one that gives an errno. */
#define SHOW(call) show(#call, (call))
#define SHOW_ERRNO(call) say("%s: %s\n", #call, errno_name(call))

/* Only WASI has preopens among its descriptors, so their numbers differ. */
static inline int opened(int fd) { return fd < 0 ? -1 : close(fd); }

static inline void put(const char *path, const char *text) {
    int fd = open(path, O_CREAT | O_TRUNC | O_WRONLY, 0666);
    if (fd < 0 || write(fd, text, strlen(text)) < 0 || close(fd)) abort();
}

static inline void show_bytes(const char *bytes, ssize_t count) {
    for (ssize_t i = 0; i < count; i++) say("%c", bytes[i] ? bytes[i] : '0');
    say("|\n");
}

static inline void show_file(const char *path) {
    char bytes[100];
    int fd = open(path, O_RDONLY);
    show_bytes(bytes, show(path, fd < 0 ? -1 : read(fd, bytes, sizeof bytes)));
    close(fd);
}

static inline const char *type_name(mode_t mode) {
    return S_ISREG(mode) ? "file" : S_ISDIR(mode) ? "folder" : S_ISLNK(mode) ? "link" : S_ISCHR(mode) ? "device" : "stream";
}

static inline void show_status(int folder, const char *path, int flags) {
    struct stat status;
    if (show(path, fstatat(folder, path, &status, flags))) return;
    long long size = S_ISDIR(status.st_mode) ? 0 : status.st_size;
    say("  %s, %lld bytes, %d links\n", type_name(status.st_mode), size, (int)status.st_nlink);
}

static inline void show_flags(int fd) {
    int flags = fcntl(fd, F_GETFL), mode = flags & O_ACCMODE;
    say("flags: read %d, write %d, append %d, nonblock %d\n", mode == O_RDONLY || mode == O_RDWR,
        mode == O_WRONLY || mode == O_RDWR, !!(flags & O_APPEND), !!(flags & O_NONBLOCK));
}

static inline void show_poll(int fd, short events, int milliseconds) {
    struct pollfd polled = {fd, events, 0};
    int count = poll(&polled, 1, milliseconds), happened = polled.revents;
    /* wasi-libc reports input with every hang-up, and no output with an error. */
    say("poll: %d, in %d, out %d, hang-up %d, error %d, invalid %d\n", count, !!(happened & (POLLIN | POLLHUP)),
        !!(happened & (POLLOUT | POLLERR)), !!(happened & POLLHUP), !!(happened & POLLERR), !!(happened & POLLNVAL));
}

static inline int renumber(int from, int to) {
#ifdef __wasi__
    return __wasilibc_fd_renumber(from, to);
#else
    return dup2(from, to) < 0 ? -1 : from == to ? 0 : close(from);
#endif
}

/* The calls on a descriptor that take nothing from a stream. */
static inline void try_descriptor(int fd) {
    char byte = 'x';
    int type;
    socklen_t size = sizeof type;
    struct stat status;
    if (!SHOW(fstat(fd, &status))) say("  %s\n", type_name(status.st_mode));
    SHOW(isatty(fd));
    SHOW(read(fd, &byte, 0));
    SHOW(write(fd, &byte, 0));
    SHOW(pread(fd, &byte, 1, 0));
    SHOW(pwrite(fd, "p", 1, 1));
    SHOW(lseek(fd, 0, SEEK_SET));
    SHOW(lseek(fd, 0, SEEK_CUR));
    SHOW(lseek(fd, 0, 77));
    SHOW(ftruncate(fd, 4));
    SHOW(fsync(fd));
    SHOW(fdatasync(fd));
    SHOW_ERRNO(posix_fadvise(fd, 0, 0, POSIX_FADV_NORMAL));
    SHOW_ERRNO(posix_fallocate(fd, 0, 6));
    SHOW_ERRNO(posix_fallocate(fd, 0, 0));
    SHOW(accept(fd, (struct sockaddr *)&(struct sockaddr_storage){0}, &(socklen_t){sizeof(struct sockaddr_storage)}));
    SHOW(recv(fd, &byte, 1, 0));
    SHOW(send(fd, &byte, 1, 0));
    SHOW(shutdown(fd, SHUT_RDWR));
    SHOW(getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size));
    SHOW(opened(openat(fd, "absent", O_RDONLY)));
    SHOW(fstatat(fd, "absent", &status, 0));
    SHOW(mkdirat(fd, "absent/new", 0777));
    SHOW(symlinkat("target", fd, "absent/new"));
    SHOW(readlinkat(fd, "absent", &byte, 1));
    SHOW(linkat(fd, "absent", fd, "new", 0));
    SHOW(renameat(fd, "absent", fd, "new"));
    SHOW(utimensat(fd, "absent", NULL, 0));
    SHOW(unlinkat(fd, "absent", 0));
    SHOW(unlinkat(fd, "absent", AT_REMOVEDIR));
}
