/* What start.c gives a program. */
#include <stddef.h>

void put_char(char character);
__attribute__((noreturn)) void exit(int status);
void *memcpy(void *to, const void *from, size_t bytes);
void *memset(void *to, int byte, size_t bytes);
