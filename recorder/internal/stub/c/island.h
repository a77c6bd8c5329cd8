// Trampolines, and the islands that hold them within a 32-bit jump of the code that they serve. An
// island is guest memory like any other: it is logged, and a replay runs it.
#pragma once

#include "base.h"
#include "protocol.h"

// The opcodes, with ModRM, of instructions that end in a 32-bit displacement from rip.
#define LEA_RCX "\x48\x8d\x0d"
#define LOAD_RCX "\x48\x8b\x0d"
#define STORE_RCX "\x48\x89\x0d"
#define JUMP "\xe9"

#define TRAMPOLINE_DATA_SIZE 64

struct trampoline {
    struct island *island;
    u64 address;
    u32 size;
    bool out_of_reach;
    u8 code[192];
};

// Starts a trampoline that a jump at `origin` can reach.
bool trampoline_begin(struct trampoline *t, u64 origin);
// Returns TRAMPOLINE_DATA_SIZE writable bytes within its reach, or 0.
u64 trampoline_data(struct trampoline *t);
void trampoline_emit(struct trampoline *t, const void *code, u32 size);
void trampoline_emit_relative(struct trampoline *t, const char *opcode, u64 target);
void trampoline_emit_gate(struct trampoline *t, const char *gate);
// Emits the site's code, which was assembled for `origin`.
void trampoline_relocate(struct trampoline *t, const struct site *s, u64 origin);
bool trampoline_finish(struct trampoline *t);

bool island_contains(u64 address);
