#include "content.h"

#include <sys/mman.h>
#include <unistd.h>

#include "guest.h"
#include "maps.h"
#include "partners.h"

#define MAX_CONTENT (2 * GIB)
#define MIN_SPARSE MIB

static void log_part(const struct region *r, struct range part) {
    struct range pages = pages_of(part.start, size_of(part));
    if (!(r->protection & PROT_WRITE))
        log_effect(RECORD_PROTECT, pages, 0, PROT_READ | PROT_WRITE);
    if (size_of(part) >= PAGE)
        log_pages(pages);
    else
        log_write(part.start, size_of(part));
    if (!(r->protection & PROT_WRITE))
        log_effect(RECORD_PROTECT, pages, 0, r->protection);
}

// Anonymous pages that were never touched are zero, and reading them would allocate them.
static void log_resident(const struct region *r, struct range part) {
    u8 resident[512];
    for (u64 base = part.start; base < part.end; base += sizeof resident * PAGE) {
        u64 pages = min(sizeof resident, (part.end - base) / PAGE);
        bool known = sys(mincore, base, pages * PAGE, resident) == 0;
        for (u64 i = 0; i < pages; i++)
            if (!known || (resident[i] & 1))
                log_part(r, pages_of(base + i * PAGE, PAGE));
    }
}

void content_log(const struct region *r, struct range part) {
    if (!logging || !(r->protection & PROT_READ) || is_empty(part))
        return;
    u8 byte;
    if (size_of(part) > MAX_CONTENT && guest_read(&byte, part.start + MAX_CONTENT, 1))
        log_gap(GAP_LARGE_FILE, 0);
    else
        log_part(r, part);
}

void content_log_inherited(const struct region *r) {
    if (logging && !(r->flags & REGION_FILE) && (r->protection & PROT_READ))
        log_resident(r, r->range);
    else
        content_log(r, r->range);
}

static bool is_mapped_outside(struct file_id file, struct range range) {
    FOR_EACH_REGION (r) {
        if ((r->flags & (REGION_SHARED | REGION_VIEW)) && same_file(r->file, file) &&
            (r->range.start < range.start || r->range.end > range.end))
            return true;
    }
    return false;
}

void content_log_new(const struct region *r, int fd) {
    // The holes of a large file are skipped, where a replay is known to have zeros there.
    long position = sys(lseek, fd, 0, SEEK_CUR);
    if (size_of(r->range) < MIN_SPARSE || failed(position) || is_mapped_outside(r->file, r->range))
        return content_log(r, r->range);
    for (u64 offset = r->offset, end = offset + size_of(r->range); offset < end;) {
        long data = sys(lseek, fd, offset, SEEK_DATA), hole = sys(lseek, fd, data, SEEK_HOLE);
        if (data == -ENXIO)
            break;
        struct range bytes = {offset, end};
        if (!failed(data) && !failed(hole))
            bytes = intersect(bytes, pages_of(data, hole - data));
        content_log(r, region_addresses(r, bytes));
        offset = max(bytes.start, bytes.end);
    }
    sys(lseek, fd, position, SEEK_SET);
}

static struct range bytes_of(const struct region *r) {
    return (struct range){r->offset, r->offset + size_of(r->range)};
}

static void link_view(struct region *view, const struct region *shared) {
    struct range part = region_addresses(view, intersect(bytes_of(view), bytes_of(shared)));
    struct maps maps;
    if (is_empty(part))
        return;
    if (!maps_open(&maps))
        return log_gap(GAP_NO_PROC, 0);
    view->flags |= REGION_VIEW | REGION_CHANGED;
    log_effect_with(RECORD_MAP_VIEW, part, region_offset(view, part.start), PROT_READ | PROT_WRITE,
                    &view->file, sizeof view->file);
    maps_log_written(&maps, part, false);
    log_effect(RECORD_PROTECT, part, 0, view->protection);
    maps_close(&maps);
}

static bool is_readable_file(const struct region *r, u32 shared) {
    return (r->flags & (REGION_FILE | REGION_SHARED)) == (REGION_FILE | shared) &&
           (r->protection & PROT_READ);
}

void content_link_views(const struct region *changed) {
    FOR_EACH_REGION (shared) {
        if (!is_readable_file(shared, REGION_SHARED) ||
            (changed && !same_file(changed->file, shared->file)))
            continue;
        FOR_EACH_REGION (view) {
            if (logging && is_readable_file(view, 0) && same_file(view->file, shared->file))
                link_view(view, shared);
        }
    }
}

void content_before_unmap(struct range range) {
    for (struct range rest = range, part; !is_empty(rest); rest.start = part.end) {
        const struct region *r = region_first_part(rest, &part);
        if (r && (r->flags & (REGION_SHARED | REGION_VIEW)) && !is_mapped_outside(r->file, range))
            log_effect_with(RECORD_RELEASE, (struct range){0}, 0, 0, &r->file, sizeof r->file);
    }
}

static bool shows(const struct region *r, const struct stat *st) {
    return (r->flags & REGION_FILE) && same_file(r->file, file_id_of(st));
}

u64 content_greatest_size(const struct stat *st) {
    u64 size = st->st_size;
    FOR_EACH_REGION (r) {
        size = shows(r, st) ? max(size, r->greatest_file_size) : size;
    }
    return size;
}

bool content_maps_file(const struct stat *st) {
    FOR_EACH_REGION (r) {
        if (shows(r, st))
            return true;
    }
    return false;
}

static void log_bytes(const struct region *r, struct range bytes) {
    content_log(r, region_addresses(r, intersect(bytes, bytes_of(r))));
}

void content_file_changed(const struct stat *st, struct range bytes) {
    // What follows the end of the file in its last page reads as zeros.
    u64 readable = align_up(st->st_size, PAGE);
    bytes.end = min(bytes.end, readable);
    FOR_EACH_REGION (r) {
        if (!shows(r, st))
            continue;
        r->flags |= REGION_CHANGED;
        log_bytes(r, bytes);
        // A replay still has what a truncation cut off, and the file has grown over that again.
        log_bytes(r, (struct range){r->file_size, min(readable, r->greatest_file_size)});
        r->file_size = st->st_size;
        r->greatest_file_size = max(r->greatest_file_size, st->st_size);
    }
    content_link_views(&(struct region){.file = file_id_of(st)});
    partners_notify(file_id_of(st));
}
