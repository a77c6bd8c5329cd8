// Does for a program what the kernel's ELF loader would, through the calls that log mappings.
#pragma once

#include "program.h"

struct image {
    u64 bias; // added to each address in the file
    u64 entry, headers;
    struct range code, data;
    bool wants_executable_stack;
};

bool loader_map(const struct elf *elf, struct image *image);
// Returns the address of the guest's vDSO, or 0.
u64 loader_map_vdso(void);
