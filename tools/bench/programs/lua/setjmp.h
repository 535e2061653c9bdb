/* WebAssembly 2.0 cannot unwind, so on every route a Lua error is a trap. */
typedef int jmp_buf[1];

#define setjmp(buffer) 0
#define longjmp(buffer, value) __builtin_trap()
