#include "setjmp.h"

/* LLVM's number for the tag `__c_longjmp`. */
enum { LONGJMP_TAG = 1 };

/* `label` tells apart the calls of setjmp in one function, and is never 0. */
void __wasm_setjmp(jmp_buf buffer, unsigned label, void *activation) {
    buffer->activation = activation;
    buffer->label = label;
}

/* The label at which this activation goes on, or 0 if the jump is to another. */
unsigned __wasm_setjmp_test(jmp_buf buffer, void *activation) {
    return buffer->activation == activation ? buffer->label : 0;
}

void __wasm_longjmp(jmp_buf buffer, int value) {
    buffer->jump.buffer = buffer;
    buffer->jump.value = value ? value : 1;
    __builtin_wasm_throw(LONGJMP_TAG, &buffer->jump);
}
