/* For the routes other than planish, on which a Lua error is a trap. planish gets ../setjmp in its place. */
typedef int jmp_buf[1];

#define setjmp(buffer) 0
#define longjmp(buffer, value) __builtin_trap()
