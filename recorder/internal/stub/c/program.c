#include "program.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

bool elf_read(struct elf *elf, int fd) {
    Elf64_Ehdr *h = &elf->header;
    elf->fd = fd;
    if (sys(pread64, fd, h, sizeof *h, 0) != sizeof *h || memcmp(h->e_ident, ELFMAG, SELFMAG) ||
        h->e_ident[EI_CLASS] != ELFCLASS64 || h->e_machine != EM_X86_64 ||
        (h->e_type != ET_EXEC && h->e_type != ET_DYN) || h->e_phentsize != sizeof(Elf64_Phdr) ||
        h->e_phnum == 0 || h->e_phnum > MAX_SEGMENTS)
        return false;
    long size = h->e_phnum * sizeof(Elf64_Phdr);
    return sys(pread64, fd, elf->segments, size, h->e_phoff) == size;
}

// Returns a descriptor, or a negative number.
static long open_executable(const char *path, struct stat *st) {
    long allowed = sys(faccessat2, AT_FDCWD, path, X_OK, AT_EACCESS);
    if (allowed == -ENOSYS ||
        allowed == -EPERM) // from a seccomp profile that is older than the call
        allowed = sys(access, path, X_OK);
    if (failed(allowed) || failed(sys(stat, path, st)) || !S_ISREG(st->st_mode))
        return -1;
    return sys(open, path, O_RDONLY | O_CLOEXEC);
}

bool elf_open_loader(const struct elf *program, struct elf *loader) {
    loader->fd = -1;
    for (const Elf64_Phdr *s = program->segments; s < program->segments + program->header.e_phnum;
         s++) {
        if (s->p_type != PT_INTERP)
            continue;
        char path[PATH_SIZE];
        struct stat st;
        if (s->p_filesz < 2 || s->p_filesz > sizeof path ||
            sys(pread64, program->fd, path, s->p_filesz, s->p_offset) != (long)s->p_filesz ||
            path[s->p_filesz - 1] != '\0')
            return false;
        long fd = open_executable(path, &st);
        if (fd >= 0 && elf_read(loader, fd))
            return true;
        if (fd >= 0)
            sys(close, fd);
        return false;
    }
    return true;
}

// Only the kernel can grant what these ask for.
static bool raises_privilege(int fd, const struct stat *st) {
    long user = sys(geteuid);
    return ((st->st_mode & S_ISUID) && st->st_uid != user) ||
           ((st->st_mode & S_ISGID) && (st->st_mode & S_IXGRP) && st->st_gid != sys(getegid)) ||
           (user != 0 && sys(fgetxattr, fd, "security.capability", NULL, 0) > 0);
}

static bool is_blank(char c) { return c == ' ' || c == '\t'; }

// Splits "#!interpreter argument" in place. The argument is the whole rest of the line, or empty.
static bool split_script_line(char *line, char **interpreter, char **argument) {
    char *end = line;
    while (*end && *end != '\n' && end < line + SCRIPT_LINE_SIZE - 1)
        end++;
    while (is_blank(end[-1]))
        end--;
    *end = '\0';
    char *s = line + 2;
    while (is_blank(*s))
        s++;
    *interpreter = s;
    while (*s && !is_blank(*s))
        s++;
    while (is_blank(*s))
        *s++ = '\0';
    *argument = s;
    return **interpreter;
}

static enum gap_reason check_elf(struct elf *elf, int fd, const struct stat *st) {
    struct elf loader;
    if (!elf_read(elf, fd) || !elf_open_loader(elf, &loader))
        return GAP_FOREIGN_PROGRAM;
    if (loader.fd >= 0)
        sys(close, loader.fd);
    return raises_privilege(fd, st) ? GAP_PRIVILEGED_PROGRAM : GAP_NONE;
}

enum gap_reason program_open(struct program *p, const char *path, const char *name) {
    p->word_count = 0;
    for (int depth = 0;; depth++) {
        struct stat st;
        long fd = open_executable(path, &st);
        if (fd < 0)
            return GAP_UNREADABLE_FILE;
        char *line = memset(p->lines[depth], 0, sizeof p->lines[depth]), *interpreter, *argument;
        sys(pread64, fd, line, SCRIPT_LINE_SIZE, 0);
        if (!after_prefix(line, "#!")) {
            enum gap_reason refusal = check_elf(&p->elf, fd, &st);
            if (refusal)
                sys(close, fd);
            return refusal;
        }
        sys(close, fd);
        if (!name || depth == MAX_SCRIPT_DEPTH || !split_script_line(line, &interpreter, &argument))
            return GAP_FOREIGN_PROGRAM;
        if (depth == 0)
            p->words[p->word_count++] = name;
        if (*argument)
            p->words[p->word_count++] = argument;
        path = p->words[p->word_count++] = interpreter;
    }
}
