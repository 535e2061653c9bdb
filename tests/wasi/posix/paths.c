/* Random calls on random paths, among few names so that they meet: links, dots and slashes in every place.
 * A path has at most three `..` and each of its 40 links one, so none climbs more than 43 folders. */
#include "show.h"

static unsigned below(unsigned bound) {
    static uint32_t state = 1;
    state ^= state << 13, state ^= state >> 17, state ^= state << 5;
    return state % bound;
}

static void append_path(char *path, int most_parents) {
    static const char *const names[] = {"a", "a", "a", "b", "b", "b", "c", "c", ".", ".."};
    for (unsigned count = below(2) ? 1 : 1 + below(3); count--;) {
        const char *name = names[below(COUNT(names) - !most_parents)];
        most_parents -= !strcmp(name, "..");
        strcat(strcat(path, name), !count && below(6) ? "" : below(5) ? "/" : "//");
    }
}

static void call_once(int here, const char *base) {
    char one[100], other[100], target[100] = "";
    append_path(strcpy(one, base), 3), append_path(strcpy(other, base), 3), append_path(target, 1);
    unsigned choice = below(2), call = below(12);
    int lookup = choice ? AT_SYMLINK_NOFOLLOW : 0;
    say("%s %s %s %u ", one + strlen(base), other + strlen(base), target, choice);
    switch (call) {
    case 0: SHOW(mkdirat(here, one, 0777)); break;
    case 1: SHOW(symlinkat(target, here, one)); break;
    case 2: SHOW(opened(openat(here, one, O_CREAT | O_WRONLY | (choice ? O_EXCL : 0), 0666))); break;
    case 3: SHOW(opened(openat(here, one, O_RDONLY | (choice ? O_NOFOLLOW : O_DIRECTORY)))); break;
    case 4: SHOW(linkat(here, one, here, other, choice ? AT_SYMLINK_FOLLOW : 0)); break;
    case 5:
    case 6: SHOW(renameat(here, one, here, other)); break;
    case 7: SHOW(unlinkat(here, one, 0)); break;
    case 8: SHOW(unlinkat(here, one, AT_REMOVEDIR)); break;
    case 9: show_bytes(target, SHOW(readlinkat(here, one, target, sizeof target))); break;
    case 10: SHOW(utimensat(here, one, (struct timespec[]){{1, 2}, {3, 4}}, lookup)); break;
    default: show_status(here, one, lookup);
    }
}

int main(void) {
    int here = open(".", O_RDONLY);
    for (int round = 0; round < 100; round++) {
        char base[40];
        sprintf(base, "%d/", round), mkdir(base, 0777);
        for (int level = 0; level < 5; level++) mkdir(strcat(base, "p/"), 0777);
        for (int call = 0; call < 200; call++) call_once(here, base);
    }
    return 0;
}
