// The floating-point and vector registers, in the standard xsave format.
#pragma once

#include "base.h"
#include "protocol.h"

struct vectors {
    u16 control, status, tags, opcode;
    u64 last_instruction, last_operand;
    u32 mxcsr, mxcsr_mask;
    u8 legacy[432];
    // How the kernel marks a signal frame that goes on past the legacy area.
    struct {
        u32 magic, extended_size;
        u64 components;
        u32 size, unused[7];
    } frame;
    u64 in_use, header[7];
    u8 extended[XSAVE_SIZE - 576];
} __attribute__((aligned(64)));

_Static_assert(sizeof(struct vectors) == XSAVE_SIZE, "the xsave layout");

extern u64 vector_components; // the ones that are saved
extern u32 vectors_size;      // how much of struct vectors they take

void vectors_init(void);
void vectors_save(struct vectors *v);
void vectors_load(const struct vectors *v);
// Loads a state that a guest may have changed, after clearing what would fault.
void vectors_load_untrusted(struct vectors *v);
// Loads the state that a program or a signal handler starts with.
void vectors_reset(void);
