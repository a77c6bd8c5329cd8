#include "loader.h"

#include <sys/mman.h>

#include "guest.h"
#include "memory.h"

#define FOR_EACH_SEGMENT(s, elf)                                                                   \
    for (const Elf64_Phdr *s = (elf)->segments; s < (elf)->segments + (elf)->header.e_phnum; s++)

static long map(u64 address, u64 size, int protection, int flags, int fd, u64 offset) {
    return memory_map((u64[6]){address, size, protection, MAP_PRIVATE | flags, fd, offset});
}

// Finds free addresses for all the segments. The kernel's choice keeps them random.
static bool place(const struct elf *elf, u64 *bias) {
    struct range span = {UINT64_MAX, 0};
    u64 alignment = PAGE;
    FOR_EACH_SEGMENT (s, elf) {
        if (s->p_type != PT_LOAD)
            continue;
        struct range pages = pages_of(s->p_vaddr, s->p_memsz);
        span = (struct range){min(span.start, pages.start), max(span.end, pages.end)};
        if ((s->p_align & (s->p_align - 1)) == 0)
            alignment = max(alignment, s->p_align);
    }
    bool fixed = elf->header.e_type == ET_EXEC;
    u64 size = size_of(span) + (fixed ? 0 : alignment - PAGE);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (fixed ? MAP_FIXED_NOREPLACE : 0);
    long start = sys(mmap, fixed ? span.start : 0, size, PROT_NONE, flags, -1, 0);
    if (is_empty(span) || failed(start))
        return false;
    sys(munmap, start, size);
    *bias = fixed ? 0 : align_up(start, alignment) - span.start;
    return true;
}

static bool map_segment(int fd, const Elf64_Phdr *s, u64 bias) {
    int protection = (s->p_flags & PF_R ? PROT_READ : 0) | (s->p_flags & PF_W ? PROT_WRITE : 0) |
                     (s->p_flags & PF_X ? PROT_EXEC : 0);
    u64 start = bias + s->p_vaddr, file_end = start + s->p_filesz;
    struct range file = pages_of(start, s->p_filesz), zeros = pages_of(start, s->p_memsz);
    if (s->p_filesz) {
        if (failed(map(file.start, size_of(file), protection, MAP_FIXED, fd,
                       align_down(s->p_offset, PAGE))))
            return false;
        zeros.start = file.end;
        static const u8 blank[PAGE];
        if (s->p_memsz > s->p_filesz)
            guest_set(file_end, blank, file.end - file_end);
    }
    return is_empty(zeros) ||
           !failed(map(zeros.start, size_of(zeros), protection, MAP_FIXED | MAP_ANONYMOUS, -1, 0));
}

bool loader_map(const struct elf *elf, struct image *image) {
    *image = (struct image){0};
    if (!place(elf, &image->bias))
        return false;
    image->entry = image->bias + elf->header.e_entry;
    FOR_EACH_SEGMENT (s, elf) {
        if (s->p_type == PT_GNU_STACK)
            image->wants_executable_stack = s->p_flags & PF_X;
        if (s->p_type != PT_LOAD)
            continue;
        if (s->p_filesz > s->p_memsz || !map_segment(elf->fd, s, image->bias))
            return false;
        struct range loaded = {image->bias + s->p_vaddr, image->bias + s->p_vaddr + s->p_filesz};
        if (elf->header.e_phoff - s->p_offset < s->p_filesz)
            image->headers = loaded.start + elf->header.e_phoff - s->p_offset;
        if (s->p_flags & PF_X)
            image->code = (struct range){image->code.start ?: loaded.start, loaded.end};
        image->data = loaded;
    }
    return true;
}

u64 loader_map_vdso(void) {
    long address = map(0, PAGE, PROT_READ | PROT_WRITE, MAP_ANONYMOUS, -1, 0);
    if (failed(address))
        return 0;
    const char *gate = call_gate;
    guest_set(address, vdso_image, vdso_image_end - vdso_image);
    guest_set(address + PAGE - sizeof gate, &gate, sizeof gate);
    memory_protect(address, PAGE, PROT_READ | PROT_EXEC);
    return address;
}
