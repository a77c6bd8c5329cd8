// A program's file, opened and checked as execve would, with its #! lines followed.
#pragma once

#include <elf.h>

#include "base.h"
#include "protocol.h"

#define MAX_SEGMENTS 64
#define MAX_SCRIPT_DEPTH 4
#define SCRIPT_LINE_SIZE 256

struct elf {
    int fd;
    Elf64_Ehdr header;
    Elf64_Phdr segments[MAX_SEGMENTS];
};

struct program {
    struct elf elf;
    // For a script: the words that take the place of argv[0], last first.
    const char *words[2 * MAX_SCRIPT_DEPTH + 1];
    u32 word_count;
    char lines[MAX_SCRIPT_DEPTH + 1][SCRIPT_LINE_SIZE + 1];
};

// Returns why the program cannot run under the stub. It may be unable to run at all, which is for
// the kernel to say. `name` is how a script's interpreter is to find the file at `path`.
enum gap_reason program_open(struct program *p, const char *path, const char *name);
// Reads the headers of the x86-64 program or library that is open at fd.
bool elf_read(struct elf *elf, int fd);
// Opens the dynamic loader that a program names. loader->fd is negative if it names none.
bool elf_open_loader(const struct elf *program, struct elf *loader);
