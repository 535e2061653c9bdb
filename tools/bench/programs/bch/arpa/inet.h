/* newlib lacks this header, and the library wants only the byte swap from it. */
#undef htobe32
#define htobe32 __builtin_bswap32

/* The library has a function of the same name as one in newlib's strings.h. */
#include <string.h>
#define fls last_set_bit
