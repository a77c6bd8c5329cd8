#include "vectors.h"

#include <cpuid.h>

#define X87_AND_SSE 0x03
#define THROUGH_AVX512 0xe7 // leaves out MPX, protection keys and AMX, which a guest cannot enable
#define DEFAULT_MXCSR 0x1f80
#define VALID_MXCSR 0xffff
#define DEFAULT_X87_CONTROL 0x37f

u64 vector_components;
u32 vectors_size = offsetof(struct vectors, extended);

void vectors_init(void) {
    u32 enabled;
    __asm__("xgetbv" : "=a"(enabled) : "c"(0) : "rdx");
    vector_components = enabled & THROUGH_AVX512;
    int last = 63 - __builtin_clzl(vector_components);
    if (last >= 2) {
        u32 size, offset, unused;
        __cpuid_count(0xd, last, size, offset, unused, unused);
        vectors_size = offset + size;
    }
}

void vectors_save(struct vectors *v) {
    memset(v, 0, sizeof *v);
    __asm__ volatile("xsave64 %0" : "+m"(*v) : "a"(vector_components), "d"(0));
    // Whether these two count as in use depends on the kernel's context switches.
    v->in_use |= X87_AND_SSE;
}

void vectors_load(const struct vectors *v) {
    __asm__ volatile("xrstor64 %0" : : "m"(*v), "a"(vector_components), "d"(0));
}

void vectors_load_untrusted(struct vectors *v) {
    v->mxcsr &= VALID_MXCSR;
    v->in_use = (v->in_use & vector_components) | X87_AND_SSE;
    memset(v->header, 0, sizeof v->header);
    vectors_load(v);
}

void vectors_reset(void) {
    struct vectors v = {
        .control = DEFAULT_X87_CONTROL, .mxcsr = DEFAULT_MXCSR, .in_use = X87_AND_SSE};
    vectors_load(&v);
}
