/* Opens the database that its first argument names, and prints the rows of the statements that follow. */
#include <stdio.h>

#include "sqlite3.h"

static int print_row(void *unused, int count, char **values, char **names) {
    for (int i = 0; i < count; i++) printf("%s%c", values[i], i + 1 < count ? '|' : '\n');
    return 0;
}

int main(int count, char **arguments) {
    sqlite3 *database;
    /* WASI has no locks on files. */
    int failed = sqlite3_open_v2(arguments[1], &database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, "unix-none");
    for (int i = 2; i < count && !failed; i++) failed = sqlite3_exec(database, arguments[i], print_row, NULL, NULL);
    if (failed) fprintf(stderr, "%s\n", sqlite3_errmsg(database));
    return sqlite3_close(database) || failed;
}
