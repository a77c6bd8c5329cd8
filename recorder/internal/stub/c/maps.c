#include "maps.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "arena.h"
#include "borrow.h"
#include "log.h"

#define PAGE_PRESENT (1UL << 63)
#define PAGE_SWAPPED (1UL << 62)
#define PAGE_OF_FILE (1UL << 61)
#define BATCH 4096 // pages
#define MAX_SEARCHED (16 * GIB)

static char text[2 * PATH_SIZE];
static u8 written[BATCH];

bool maps_open(struct maps *maps) {
    *maps = (struct maps){
        .list = borrow_descriptor(SYS_open, (u64) "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC)};
    if (maps->list < 0)
        return false;
    // This one is denied to a process that is not dumpable.
    maps->pagemap =
        borrow_descriptor(SYS_open, (u64) "/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC);
    return true;
}

void maps_close(struct maps *maps) {
    sys(close, maps->list);
    if (maps->pagemap >= 0)
        sys(close, maps->pagemap);
}

static const char *next_line(struct maps *maps) {
    for (;;) {
        for (u32 i = maps->start; i < maps->end; i++) {
            if (text[i] != '\n')
                continue;
            const char *line = text + maps->start;
            text[i] = '\0';
            maps->start = i + 1;
            return line;
        }
        maps->end -= maps->start;
        memmove(text, text + maps->start, maps->end);
        maps->start = 0;
        long n = sys(read, maps->list, text + maps->end, sizeof text - maps->end);
        if (failed(n) || (n == 0 && maps->end))
            log_gap(GAP_NO_PROC, 0);
        if (n <= 0)
            return NULL;
        maps->end += n;
    }
}

static const char *next_field(const char *s) {
    while (*s && *s != ' ')
        s++;
    while (*s == ' ')
        s++;
    return s;
}

// A line is "start-end rwxp offset device inode name".
static void parse(const char *s, struct mapping *m) {
    m->range.start = parse_number(&s, 16);
    s++;
    m->range.end = parse_number(&s, 16);
    s++;
    m->protection = (s[0] == 'r' ? PROT_READ : 0) | (s[1] == 'w' ? PROT_WRITE : 0) |
                    (s[2] == 'x' ? PROT_EXEC : 0);
    m->shared = s[3] == 's';
    s = next_field(next_field(next_field(s)));
    m->inode = parse_number(&s, 10);
    m->name = next_field(s);
}

bool maps_next(struct maps *maps, struct mapping *m) {
    for (;;) {
        *m = maps->rest;
        m->range = arena_first_foreign(m->range);
        if (!is_empty(m->range)) {
            maps->rest.range.start = m->range.end;
            return true;
        }
        do {
            const char *line = next_line(maps);
            if (!line)
                return false;
            parse(line, &maps->rest);
        } while (after_prefix(maps->rest.name, "[v")); // the kernel's vdso, vvar and vsyscall
    }
}

// Sets the byte of `written` for each page that may have been written.
static bool find_written(const struct maps *maps, u64 address, u64 pages, bool shared) {
    static u64 entries[BATCH];
    u64 size = pages * sizeof *entries;
    // Another process may have written a shared page that this one has never touched.
    if (shared || maps->pagemap < 0)
        return sys(mincore, address, pages * PAGE, written) == 0;
    if (sys(pread64, maps->pagemap, entries, size, address / PAGE * sizeof *entries) != (long)size)
        return false;
    for (u64 i = 0; i < pages; i++)
        written[i] = (entries[i] & (PAGE_PRESENT | PAGE_SWAPPED)) && !(entries[i] & PAGE_OF_FILE);
    return true;
}

void maps_log_written(struct maps *maps, struct range range, bool shared) {
    for (u64 address = range.start; address < range.end && logging; address += BATCH * PAGE) {
        u64 pages = min(BATCH, (range.end - address) / PAGE);
        if (!find_written(maps, address, pages, shared))
            return log_gap(GAP_NO_PROC, 0);
        for (u64 first = 0, last; first < pages; first = last + 1) {
            for (last = first; last < pages && (written[last] & 1);)
                last++;
            log_pages((struct range){address + first * PAGE, address + last * PAGE});
        }
    }
}

bool maps_has_written(struct maps *maps, struct range range) {
    // Address space of this size is a reservation, and searching it would take seconds.
    if (size_of(range) > MAX_SEARCHED)
        return false;
    for (u64 address = range.start; address < range.end; address += BATCH * PAGE) {
        u64 pages = min(BATCH, (range.end - address) / PAGE);
        if (!find_written(maps, address, pages, false))
            return true;
        for (u64 i = 0; i < pages; i++)
            if (written[i] & 1)
                return true;
    }
    return false;
}
