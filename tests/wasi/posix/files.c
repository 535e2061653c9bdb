/* Opening with every set of flags, and all that can be done with what was opened. */
#include "show.h"

static void open_in_every_way(void) {
    static const int modes[] = {O_RDONLY, O_WRONLY, O_RDWR};
    static const int flags[] = {O_CREAT, O_EXCL, O_TRUNC, O_APPEND, O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK};
    static const char *const paths[] = {"file", "file/", "new", "new/", "folder", "folder/", "link", "link/", "dangling",
                                        "to-folder", "to-folder/", "loop", "file/below", "new/below", "folder/.."};
    mkdir("folder", 0777), symlink("file", "link"), symlink("new", "dangling"), symlink("folder", "to-folder");
    symlink("loop", "loop");
    for (unsigned i = 0; i < COUNT(paths) * COUNT(modes) << COUNT(flags); i++) {
        unsigned chosen = i % (1 << COUNT(flags)), way = i >> COUNT(flags);
        int all = modes[way % COUNT(modes)];
        for (unsigned bit = 0; bit < COUNT(flags); bit++) all |= chosen >> bit & 1 ? flags[bit] : 0;
        /* Linux changed its answer to this in 6.4. */
        if (all & O_CREAT && all & O_DIRECTORY) continue;
        int old = open("file", O_CREAT | O_WRONLY, 0666);
        write(old, "old", 3), ftruncate(old, 3), close(old), unlink("new");
        const char *path = paths[way / COUNT(modes)];
        int fd = open(path, all, 0666);
        say("%s, mode %u, flags %#x: %s\n", path, (unsigned)(way % COUNT(modes)), chosen, errno_name(fd < 0 ? errno : 0));
        if (fd < 0) continue;
        char byte;
        show_flags(fd), SHOW(read(fd, &byte, 1)), SHOW(write(fd, "+", 1)), close(fd);
        show_file("file"), show_file("new");
    }
}

static void move_data(void) {
    char bytes[16] = "................";
    int fd = open("data", O_CREAT | O_RDWR, 0666);
    struct iovec out[] = {{"abc", 3}, {NULL, 0}, {"defgh", 5}, {"abc", 2}};
    struct iovec backwards[] = {{bytes + 8, 4}, {NULL, 0}, {bytes, 3}, {bytes + 3, 5}};
    struct iovec overlapping[] = {{bytes, 4}, {bytes + 2, 4}, {bytes + 1, 1}};
    static struct iovec many[1025];
    for (unsigned i = 0; i < COUNT(many); i++) many[i] = (struct iovec){bytes, 1};
    SHOW(writev(fd, out, COUNT(out))), SHOW(lseek(fd, 0, SEEK_CUR)), SHOW(read(fd, bytes, 1));
    SHOW(lseek(fd, -9, SEEK_END)), SHOW(readv(fd, backwards, COUNT(backwards))), show_bytes(bytes, 16);
    SHOW(preadv(fd, overlapping, COUNT(overlapping), 0)), show_bytes(bytes, 16);
    SHOW(pwritev(fd, out, COUNT(out), 14)), SHOW(lseek(fd, 0, SEEK_CUR)), show_file("data");
    SHOW(readv(fd, many, 0)), SHOW(writev(fd, many, 1024)), SHOW(writev(fd, many, 1025)), SHOW(readv(fd, many, 1025));
    SHOW(lseek(fd, -1, SEEK_SET)), SHOW(lseek(fd, -9999, SEEK_CUR)), SHOW(lseek(fd, -9999, SEEK_END));
    SHOW(pread(fd, bytes, 1, -1)), SHOW(pwrite(fd, bytes, 1, -1)), SHOW(ftruncate(fd, -1));
    SHOW(pwrite(fd, "far", 3, 5ll << 30)), SHOW(lseek(fd, -2, SEEK_END)), show_bytes(bytes, SHOW(read(fd, bytes, 16)));
    SHOW(pwrite(fd, "x", 1, INT64_MAX)), show_status(AT_FDCWD, "data", 0);
    SHOW(ftruncate(fd, 2)), SHOW(ftruncate(fd, 5)), SHOW(lseek(fd, 0, SEEK_CUR)), show_file("data");
    SHOW_ERRNO(posix_fallocate(fd, 0, 3)), SHOW_ERRNO(posix_fallocate(fd, 6, 3)), SHOW_ERRNO(posix_fallocate(fd, -1, 3));
    static const int advice[] = {POSIX_FADV_NORMAL, POSIX_FADV_SEQUENTIAL, POSIX_FADV_RANDOM, POSIX_FADV_WILLNEED,
                                 POSIX_FADV_DONTNEED, POSIX_FADV_NOREUSE, 99};
    for (unsigned i = 0; i < COUNT(advice); i++) SHOW_ERRNO(posix_fadvise(fd, 1, 2, advice[i]));

    int waiting;
    SHOW(lseek(fd, 2, SEEK_SET)), SHOW(ioctl(fd, FIONREAD, &waiting)), SHOW(waiting), show_poll(fd, POLLIN | POLLOUT, -1);
    SHOW(fcntl(fd, F_SETFL, O_APPEND | O_NONBLOCK)), show_flags(fd), SHOW(write(fd, "end", 3)), SHOW(pwrite(fd, "p", 1, 0));
    SHOW(fcntl(fd, F_SETFL, O_SYNC)), SHOW(!!(fcntl(fd, F_GETFL) & O_SYNC)), show_flags(fd);
    SHOW(lseek(fd, 0, SEEK_SET)), SHOW(write(fd, "start", 5)), show_file("data");
    SHOW(unlink("data")), show_bytes(bytes, SHOW(pread(fd, bytes, 16, 0))), close(fd);

    static const int synchronized[] = {O_SYNC, O_DSYNC, O_RSYNC};
    for (unsigned i = 0; i < COUNT(synchronized); i++) {
        fd = open("synchronized", O_CREAT | O_RDWR | O_APPEND | synchronized[i], 0666);
        SHOW(write(fd, "s", 1)), SHOW(fcntl(fd, F_SETFL, 0)), SHOW((fcntl(fd, F_GETFL) & synchronized[i]) == synchronized[i]);
        close(fd);
    }
}

static void use_each_kind(void) {
    const struct {
        const char *path;
        int flags;
    } kinds[] = {{"file", O_RDONLY}, {"file", O_WRONLY}, {"file", O_RDWR}, {"folder", O_RDONLY}, {"fifo", O_RDWR}};
    for (unsigned i = 0; i < COUNT(kinds); i++) {
        put("file", "contents");
        int fd = open(kinds[i].path, kinds[i].flags);
        say("%s\n", kinds[i].path), show_flags(fd), try_descriptor(fd), show_file("file"), SHOW(close(fd));
        try_descriptor(fd), SHOW(close(fd)), SHOW(fcntl(fd, F_GETFL)), SHOW(fcntl(fd, F_SETFL, 0)), show_poll(fd, POLLIN, -1);
    }
}

static void use_a_fifo(void) {
    static char bytes[1 << 17];
    struct stat status;
    SHOW(stat("fifo", &status)), SHOW(S_ISFIFO(status.st_mode)), SHOW(open("fifo", O_WRONLY | O_NONBLOCK));
    int in = open("fifo", O_RDONLY | O_NONBLOCK), out = open("fifo", O_WRONLY), waiting;
    SHOW(read(in, bytes, 1)), show_poll(in, POLLIN, 5), show_poll(out, POLLOUT, -1);
    SHOW(write(out, "hello", 5)), show_poll(in, POLLIN, -1), SHOW(ioctl(in, FIONREAD, &waiting)), SHOW(waiting);
    fd_set readable, writable;
    FD_ZERO(&readable);
    FD_ZERO(&writable);
    FD_SET(in, &readable);
    FD_SET(out, &writable);
    SHOW(select(out + 1, &readable, &writable, NULL, NULL)), SHOW(read(in, bytes, 9));
    SHOW(ioctl(out, FIONBIO, &(int){1})), SHOW(write(out, bytes, sizeof bytes)), SHOW(write(out, bytes, 1));
    show_poll(out, POLLOUT, 0), close(out), SHOW(read(in, bytes, sizeof bytes));
    show_poll(in, POLLIN, -1), SHOW(read(in, bytes, 1)), close(in);
}

static void number_descriptors(void) {
    char byte;
    put("one", "1"), put("two", "2");
    int one = open("one", O_RDONLY), two = open("two", O_RDONLY), three = open("two", O_RDONLY);
    SHOW(renumber(one, one)), SHOW(renumber(one, two)), SHOW(renumber(one, two)), SHOW(read(one, &byte, 1));
    show_bytes(&byte, SHOW(read(two, &byte, 1))), close(three), SHOW(open("one", O_RDONLY) == one);
    SHOW(close(0)), SHOW(open("two", O_RDONLY)), SHOW(getchar());
    SHOW(freopen("output", "w", stdout) == stdout), SHOW(write(1, "redirected", 10)), show_file("output");
}

int main(void) {
    open_in_every_way(), move_data(), use_each_kind(), use_a_fifo(), number_descriptors();
    return 0;
}
