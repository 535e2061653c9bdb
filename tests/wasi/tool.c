/* A program whose first argument says what to ask of WASI. */
#include <dirent.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

extern char **environ;

static int fail(const char *what) {
    fprintf(stderr, "%s: %s\n", what, strerror(errno));
    return 3;
}

static int copy(FILE *from, FILE *to) {
    for (int byte; (byte = getc(from)) != EOF;) putc(byte, to);
    return ferror(from) || fclose(to) ? fail("copy") : 0;
}

static long long nanoseconds(clockid_t clock) {
    struct timespec time;
    if (clock_gettime(clock, &time)) exit(fail("clock"));
    return time.tv_sec * 1000000000ll + time.tv_nsec;
}

int main(int count, char **arguments) {
    const char *action = arguments[1], *path = arguments[2];
    if (!strcmp(action, "echo")) {
        for (int i = 0; i < count; i++) printf("[%s]", arguments[i]);
        for (char **variable = environ; *variable; variable++) printf("{%s}", *variable);
        return fputs("to stderr", stderr) < 0;
    }
    if (!strcmp(action, "exit")) exit(atoi(arguments[2]));
    if (!strcmp(action, "abort")) abort();
    if (!strcmp(action, "cat")) return copy(stdin, stdout);
    if (!strcmp(action, "time")) {
        for (long long start = nanoseconds(CLOCK_MONOTONIC); nanoseconds(CLOCK_MONOTONIC) <= start;) {}
        return printf("%lld", nanoseconds(CLOCK_REALTIME) / 1000000000) < 0;
    }
    if (!strcmp(action, "random")) {
        uint64_t words[2] = {0};
        return getentropy(words, sizeof words) ? fail("random") : printf("%llx %llx", words[0], words[1]) < 0;
    }
    if (!strcmp(action, "read")) {
        FILE *file = fopen(path, "r");
        return file ? copy(file, stdout) : fail(path);
    }
    if (!strcmp(action, "write")) {
        FILE *file = fopen(path, "w");
        return file ? fputs("written", file) < 0 || fclose(file) : fail(path);
    }
    if (!strcmp(action, "list")) {
        DIR *folder = opendir(path);
        if (!folder) return fail(path);
        for (struct dirent *entry; (entry = readdir(folder));) printf("[%s]", entry->d_name);
        return 0;
    }
    return 2;
}
