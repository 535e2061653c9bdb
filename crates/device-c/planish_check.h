/* The isolation check of planish's loadable images, for the device that is about to run them.
 * It needs no heap and no C library, and has no statics, so several tasks may call it at once. */
#ifndef PLANISH_CHECK_H
#define PLANISH_CHECK_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The most native stack that a check takes, whatever the image. Interrupts are extra. */
#define PLANISH_CHECK_STACK_BYTES 5632u

/* Only an image that has passed may run. */
#define PLANISH_CHECK_PASSED 0u
#define PLANISH_CHECK_NO_CERTIFICATE 1u
/* Says nothing of the image. `planish check` prints the scratch that it needs. */
#define PLANISH_CHECK_TOO_LITTLE_SCRATCH 2u
/* `planish check` gives the reason. */
#define PLANISH_CHECK_REFUSED 3u

typedef struct {
    /* One of the four above. */
    uint32_t code;
    /* That of the instruction which was refused, in the image's code, or 0 if none was. */
    uint32_t offset;
} planish_verdict;

/* Proves that an image cannot leave its sandbox. `bytes` and `length` are what the loader gives to NAME_trusts.
 * `scratch` may have any alignment and contents, and is free again afterwards. Nothing else may write to either
 * during the call. */
planish_verdict planish_check(const void *bytes, size_t length, void *scratch, size_t scratch_bytes);

#ifdef __cplusplus
}
#endif

#endif
