/* Each C test prints "ok" and exits with 0, or names the first check that failed. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : (printf("%s:%d: %s\n", __FILE__, __LINE__, #condition), exit(1)))
#define PASS() (puts("ok"), 0)
#define MAKE_DIRTY(object) memset(&(object), 0xA5, sizeof(object))
