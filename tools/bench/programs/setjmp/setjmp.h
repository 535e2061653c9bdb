/* For clang 19 under `-mexception-handling -mllvm -wasm-enable-sjlj`, which turns these two into exceptions. Debian's
 * wasi-libc lacks this header, and the three functions in setjmp.c that the result calls. */
#pragma once

typedef struct jump_buffer {
    void *activation;
    unsigned label;
    /* What is thrown is a pointer to this. */
    struct {
        struct jump_buffer *buffer;
        int value;
    } jump;
} jmp_buf[1];

int setjmp(jmp_buf);
_Noreturn void longjmp(jmp_buf, int);
