/* The package lacks CMSIS Core, so this gives the native build the DSP instructions by the compilers' own intrinsics. */
#include <arm_acle.h>
#include <stdint.h>

#define __ALIGNED(bytes) __attribute__((aligned(bytes)))
#define __ASM __asm__
#define __STATIC_FORCEINLINE static inline __attribute__((always_inline))
#define __STATIC_INLINE static inline
#define __WEAK __attribute__((weak))

#define __CLZ(value) ((value) ? __builtin_clz(value) : 32)
#define __SSAT __ssat
#define __USAT __usat
#define __QADD __qadd
#define __QSUB __qsub
#define __SMUAD __smuad
#define __SMLAD __smlad
#define __SMLALD __smlald
#define __SMLALDX __smlaldx

/* There is no intrinsic for this one. */
#define __PKHBT(low, high, shift) ({ \
    uint32_t packed; \
    __asm__("pkhbt %0, %1, %2, lsl %3" : "=r"(packed) : "r"(low), "r"(high), "I"(shift)); \
    packed; \
})
