#include "planish_check.h"

__asm__(".pushsection .rodata\n.balign 4\nmeter_blob_start: .incbin " IMAGE "\nmeter_blob_end:\n.popsection");
extern const uint8_t meter_blob_start[];
/* The scratch is no static, so the RAM that is measured is the stack. */
extern uint8_t end[];

#define SET_UP
#define RUN planish_check(meter_blob_start, SIGNED_BYTES, end, SCRATCH_BYTES).code
