/* `kept` is read-only, and has `file`, `link` and an empty `folder`. Each errno is that of a read-only mount on Linux. */
#include "show.h"

static int wrong;

#define EXPECT(expected, call) \
    if (errno = 0, ((call) < 0 ? errno : 0) != (expected)) wrong = 1, say("%s: %s\n", #call, errno_name(errno))

static void try_changes(int kept, int here) {
    const struct timespec times[2] = {{1, 0}, {2, 0}};
    char bytes[10];
    EXPECT(EROFS, openat(kept, "file", O_WRONLY));
    EXPECT(EROFS, openat(kept, "link", O_RDWR | O_APPEND));
    EXPECT(EROFS, openat(kept, "file", O_RDONLY | O_TRUNC));
    EXPECT(EROFS, openat(kept, "folder/new", O_RDONLY | O_CREAT, 0666));
    EXPECT(0, openat(kept, "file", O_RDONLY | O_CREAT, 0666));
    EXPECT(EEXIST, openat(kept, "file", O_WRONLY | O_CREAT | O_EXCL, 0666));
    EXPECT(ENOENT, openat(kept, "new", O_WRONLY));
    EXPECT(EISDIR, openat(kept, "folder", O_WRONLY));
    EXPECT(ENOTDIR, openat(kept, "file", O_WRONLY | O_DIRECTORY));
    EXPECT(ELOOP, openat(kept, "link", O_WRONLY | O_NOFOLLOW));
    EXPECT(EROFS, mkdirat(kept, "new", 0777));
    EXPECT(EEXIST, mkdirat(kept, "folder", 0777));
    EXPECT(EROFS, mkdirat(openat(kept, "folder", O_RDONLY), "new", 0777));
    EXPECT(EROFS, symlinkat("file", kept, "new"));
    EXPECT(EROFS, unlinkat(kept, "file", 0));
    EXPECT(EROFS, unlinkat(kept, "folder", AT_REMOVEDIR));
    EXPECT(EROFS, utimensat(kept, ".", times, 0));
    EXPECT(EROFS, utimensat(kept, "link", times, AT_SYMLINK_NOFOLLOW));
    EXPECT(EROFS, futimens(kept, times));
    EXPECT(EROFS, linkat(kept, "file", kept, "new", 0));
    EXPECT(EROFS, linkat(here, "free", kept, "new", 0));
    EXPECT(EXDEV, linkat(kept, "file", here, "new", 0));
    EXPECT(EROFS, renameat(kept, "file", kept, "new"));
    EXPECT(EXDEV, renameat(kept, "folder", here, "new"));
    EXPECT(EXDEV, renameat(here, "free", kept, "file"));
    EXPECT(0, faccessat(kept, "file", R_OK, 0));
    EXPECT(0, readlinkat(kept, "link", bytes, sizeof bytes));
    /* wasi-libc makes this EACCES. */
    EXPECT(0, faccessat(kept, "file", W_OK, 0) ? 0 : (errno = EPERM, -1));

    int file = openat(kept, "link", O_RDONLY);
    EXPECT(0, read(file, bytes, sizeof bytes));
    EXPECT(EBADF, write(file, "x", 1));
    EXPECT(EBADF, pwrite(file, "x", 1, 0));
    EXPECT(EINVAL, ftruncate(file, 0));
    EXPECT(EBADF, (errno = posix_fallocate(file, 0, 99)) ? -1 : 0);
    EXPECT(EROFS, futimens(file, times));
}

int main(void) {
    int here = open(".", O_RDONLY);
    put("free", ""), mkdir("other", 0777), symlink("kept/file", "into");
    /* Through its own preopen, and through the writable one that holds it. */
    try_changes(open("kept", O_RDONLY), here);
    try_changes(openat(here, "other/../kept", O_RDONLY), here);
    EXPECT(EROFS, openat(here, "into", O_WRONLY));
    EXPECT(EROFS, openat(here, "kept/folder/../new", O_WRONLY | O_CREAT, 0666));
    EXPECT(EROFS, utimensat(here, "kept", (struct timespec[]){{1, 0}, {2, 0}}, 0));
    EXPECT(EXDEV, linkat(here, "into", here, "new", AT_SYMLINK_FOLLOW));
    EXPECT(EBUSY, renameat(here, "kept", here, "new"));
    EXPECT(EBUSY, renameat(here, "other", here, "kept"));
    EXPECT(EBUSY, unlinkat(here, "kept", AT_REMOVEDIR));
    EXPECT(0, openat(here, "kept/../free", O_WRONLY));
    return wrong;
}
