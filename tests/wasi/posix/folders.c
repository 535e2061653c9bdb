/* Listings, times, and the limits on paths. */
#include "show.h"

enum { FILES = 700 };

static const char *numbered(int number) {
    static char path[300];
    sprintf(path, "many/%0*d", 4 + number * 7 % 252, number);
    return path;
}

static int count_rest(DIR *folder) {
    int count = 0;
    for (errno = 0; readdir(folder);) count++;
    return errno ? -1 : count;
}

static void list(void) {
    mkdir("many", 0777);
    for (int i = 0; i < FILES; i++) put(numbered(i), "");
    DIR *folder = opendir("many");
    static long places[FILES + 2];
    static ino_t inodes[FILES + 2];
    int count = 0, found_again = 0;
    for (struct dirent *entry; count < FILES + 2 && (places[count] = telldir(folder), entry = readdir(folder));)
        inodes[count++] = entry->d_ino;
    for (int i = count - 1; i >= 0; i -= 13) seekdir(folder, places[i]), found_again += readdir(folder)->d_ino == inodes[i];
    SHOW(count), SHOW(found_again);
    put("many/late", ""), rewinddir(folder), SHOW(count_rest(folder)), SHOW(count_rest(folder)), unlink("many/late");

    /* Whether a new entry is listed is unspecified. Each old one comes once. */
    static int visits[FILES];
    int visited_once = 0, removed = 0;
    rewinddir(folder);
    for (struct dirent *entry; (entry = readdir(folder));) {
        if (entry->d_name[0] == '.' || entry->d_name[0] == 'n') continue;
        char name[20];
        int number = atoi(entry->d_name);
        sprintf(name, "new-%d", number), visits[number]++;
        if (number % 2) renameat(dirfd(folder), entry->d_name, dirfd(folder), name);
    }
    for (int i = 0; i < FILES; i++) visited_once += visits[i] == 1;
    rewinddir(folder);
    for (struct dirent *entry; (entry = readdir(folder));) removed += !unlinkat(dirfd(folder), entry->d_name, 0);
    SHOW(visited_once), SHOW(removed), SHOW(rmdir("many"));
    rewinddir(folder), SHOW(count_rest(folder)), SHOW(mkdirat(dirfd(folder), "new", 0777)), closedir(folder);

    mkdir("folder", 0777), put("file", "text"), symlink("file", "link"), put("\xff\xfe is no UTF-8", "");
    struct dirent **entries;
    count = SHOW(scandir(".", &entries, NULL, alphasort));
    for (int i = 0; i < count; i++) {
        struct stat status;
        int type = entries[i]->d_type, is_parent = !strcmp(entries[i]->d_name, "..");
        say("%s: %d %d %d %d\n", entries[i]->d_name, type == DT_REG, type == DT_DIR, type == DT_LNK, type == DT_FIFO);
        if (!is_parent) SHOW(!lstat(entries[i]->d_name, &status) && status.st_ino == entries[i]->d_ino);
    }
    SHOW_ERRNO(opendir("file") ? 0 : errno), SHOW_ERRNO(fdopendir(open("file", O_RDONLY)) ? 0 : errno);
}

static void show_times(const char *path) {
    struct stat status;
    lstat(path, &status);
    const struct timespec times[] = {status.st_atim, status.st_mtim, status.st_ctim};
    for (unsigned i = 0; i < COUNT(times); i++) {
        if (llabs(times[i].tv_sec - time(NULL)) < 3600) say(" now");
        else say(" %lld.%09ld", (long long)times[i].tv_sec, times[i].tv_nsec);
    }
    say("\n");
}

/* Some releases of wasi-libc mistake UTIME_NOW and UTIME_OMIT, so this goes round it. A null path stands for `fd`. */
static int set_times(int fd, const char *path, const struct timespec times[2], int flags) {
#ifdef __wasi__
    __wasi_timestamp_t stamps[2];
    __wasi_fstflags_t which = 0;
    for (int i = 0; i < 2; i++) {
        stamps[i] = times[i].tv_sec * 1000000000ull + times[i].tv_nsec;
        which |= (times[i].tv_nsec == UTIME_OMIT ? 0 : times[i].tv_nsec == UTIME_NOW ? 2 : 1) << 2 * i;
    }
    errno = path ? __wasi_path_filestat_set_times(fd, !flags, path, stamps[0], stamps[1], which)
                 : __wasi_fd_filestat_set_times(fd, stamps[0], stamps[1], which);
    return errno ? -1 : 0;
#else
    return path ? utimensat(fd, path, times, flags) : futimens(fd, times);
#endif
}

static void change_times(void) {
    const struct timespec old[2] = {{1000, 1}, {2000, 999999999}};
    const struct timespec choices[] = {{1234567890, 123456789}, {1, UTIME_NOW}, {1, UTIME_OMIT}};
    int here = open(".", O_RDONLY), file = open("file", O_RDONLY);
    for (int i = 0; i < 9; i++) {
        const struct timespec times[2] = {choices[i / 3], choices[i % 3]};
        SHOW(futimens(file, old)), SHOW(set_times(file, NULL, times, 0)), show_times("file");
        SHOW(utimensat(here, "file", old, 0)), SHOW(set_times(here, "link", times, 0)), show_times("file");
        SHOW(utimensat(here, "link", old, AT_SYMLINK_NOFOLLOW)), SHOW(set_times(here, "link", times, AT_SYMLINK_NOFOLLOW));
        show_times("link"), show_times("file");
    }
    SHOW(futimens(here, old)), show_times("."), SHOW(utimensat(here, "folder/", old, 0)), show_times("folder");
}

static void reach_limits(void) {
    static char path[5000], target[5000];
    int here = open(".", O_RDONLY);
    memset(path, 'n', 256);
    SHOW(mkdirat(here, path, 0777)), SHOW(opened(openat(here, path, O_CREAT | O_WRONLY, 0666)));
    SHOW(mkdirat(here, path + 1, 0777)), SHOW(opened(openat(here, "", O_RDONLY))), SHOW(mkdirat(here, "", 0777));
    for (int length = 4095; length <= 4096; length++) {
        memset(path, '/', length), path[0] = '.', strcpy(path + length - 4, "file");
        SHOW(opened(openat(here, path, O_RDONLY))), SHOW(symlinkat(path, here, "long"));
    }
    SHOW(readlink("long", target, sizeof target)), show_bytes(target, SHOW(readlink("link", target, 2)));
    SHOW(readlink("link", target, 0)), SHOW(symlink("", "empty")), show_file("long");

    strcpy(target, "file");
    for (int links = 1; links <= 41; links++) sprintf(path, "chain-%d", links), symlink(target, path), strcpy(target, path);
    show_file("chain-40"), show_file("chain-41");

    /* Deeper than the usual limit on open files. */
    int deep = open(".", O_RDONLY);
    for (int level = 0; level < 1100; level++) {
        mkdirat(deep, "d", 0777), renumber(openat(deep, "d", O_RDONLY), deep);
        strcpy(path + 2 * level, "d/");
    }
    show_status(here, path, 0);
    for (int level = 1100; level > 0; level--) path[2 * level] = 0, unlinkat(here, path, AT_REMOVEDIR);

    int folder = open("folder", O_RDONLY);
    SHOW(rename("folder", "moved")), SHOW(linkat(here, "link", folder, "hard", AT_SYMLINK_FOLLOW)), show_file("moved/hard");
    SHOW(access("file", R_OK | W_OK)), SHOW(access("moved", R_OK | W_OK | X_OK)), SHOW(access("folder", F_OK));
}

int main(void) {
    list(), change_times(), reach_limits();
    return 0;
}
