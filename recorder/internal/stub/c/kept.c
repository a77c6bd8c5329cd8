#include "kept.h"

#include <sys/resource.h>
#include <unistd.h>

#include "arena.h"
#include "fds.h"
#include "guest.h"
#include "input.h"
#include "regions.h"
#include "version.h"

#define MAX_FILES 32
#define MAX_KEPT GIB   // in all; a replay holds it in memory
#define IDLE_IF_READ 2 // seconds
#define IDLE_IF_UNREAD 60
#define SPOILED UINT16_MAX

typedef unsigned __int128 u128;

struct __attribute__((packed)) block {
    u128 digest;    // see digest_of_page
    u16 head, tail; // how much at each end has been written; between them a replay has zeros
};

struct kept {
    struct block *blocks; // NULL if it is not in use
    struct file_id file;
    u32 name;
    u64 extent, read; // in bytes
    struct timespec used;
};

static struct kept files[MAX_FILES];
static u64 total; // of their extents
static _Alignas(PAGE) u64 page[PAGE / sizeof(u64)];
static u64 weights[COUNT(page)];

static void choose_weights(void) {
    for (u64 i = 0, state = ticks(); i < COUNT(weights); i++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        weights[i] = (state ^ state >> 32) | 1;
    }
}

// The digests of a block's pieces add up to its own. So would their CRCs, but records that end in
// their own CRC all have the same.
static u128 digest_of_page(void) {
    u128 even = 0, odd = 0;
#pragma GCC unroll 4
    for (u32 i = 0; i < COUNT(page); i += 2) {
        even += (u128)page[i] * weights[i];
        odd += (u128)page[i + 1] * weights[i + 1];
    }
    return even + odd;
}

static bool read_piece(u32 start, u64 address, u64 size) {
    return guest_read((u8 *)page + start, address, size);
}

static void log_named(enum record_type type, const struct kept *k, struct range r, u64 offset) {
    log_effect_with(type, r, offset, 0, &k->name, sizeof k->name);
}

static void release(struct kept *k) {
    if (!k->blocks)
        return;
    log_named(RECORD_RELEASE, k, (struct range){0}, 0);
    arena_unmap(k->blocks);
    total -= k->extent;
    *k = (struct kept){0};
}

void kept_release_all(void) {
    for (struct kept *k = files; k < files + MAX_FILES; k++)
        release(k);
}

void kept_release_idle(void) {
    for (struct kept *k = files; total && k < files + MAX_FILES; k++)
        if (k->blocks &&
            seconds_since(k->used) > (k->read >= k->extent / 2 ? IDLE_IF_READ : IDLE_IF_UNREAD))
            release(k);
}

static bool used_earlier(const struct kept *a, const struct kept *b) {
    return a->used.tv_sec != b->used.tv_sec ? a->used.tv_sec < b->used.tv_sec : a->name < b->name;
}

static struct kept *stalest(const struct kept *except) {
    struct kept *found = NULL;
    for (struct kept *k = files; k < files + MAX_FILES; k++)
        if (k->blocks && k != except && (!found || used_earlier(k, found)))
            found = k;
    return found;
}

struct kept *kept_find(const struct stat *st) {
    for (struct kept *k = files; total && k < files + MAX_FILES; k++) {
        if (k->blocks && same_file(k->file, file_id_of(st))) {
            clock_read(CLOCK_REALTIME_COARSE, &k->used);
            return k;
        }
    }
    return NULL;
}

static struct kept *begin(const struct stat *st) {
    static u32 names;
    // A guest under a limit needs its address space more.
    struct rlimit limit;
    if (failed(sys(getrlimit, RLIMIT_AS, &limit)) || limit.rlim_cur != RLIM_INFINITY)
        return NULL;
    if (!names)
        choose_weights();
    struct kept *k = files;
    while (k < files + MAX_FILES && k->blocks)
        k++;
    if (k == files + MAX_FILES)
        release(k = stalest(NULL));
    k->blocks = arena_map(MAX_KEPT / PAGE * sizeof *k->blocks);
    k->file = file_id_of(st);
    k->name = ++names;
    clock_read(CLOCK_REALTIME_COARSE, &k->used);
    return k->blocks ? k : NULL;
}

struct kept *kept_for_write(const struct call *c, u64 size, u64 *offset) {
    struct stat st;
    u32 fd = c->args[0];
    if (!fd_writes_bulk(c->thread->process, fd, size >= MIN_BULK) || failed(sys(fstat, fd, &st)))
        return NULL;
    bool positioned = c->number != SYS_write && c->number != SYS_writev && (long)c->args[3] >= 0;
    *offset = positioned ? c->args[3] : sys(lseek, fd, 0, SEEK_CUR) - size;
    if (*offset > MAX_KEPT || *offset + size > MAX_KEPT)
        return NULL;

    struct kept *k = kept_find(&st);
    // It was truncated, or it is a new file with the inode of an old one.
    if (k && (u64)st.st_size < k->extent) {
        release(k);
        k = NULL;
    }
    if (!k && (size < MIN_BULK || !(k = begin(&st))))
        return NULL;
    u64 growth = max(k->extent, *offset + size) - k->extent;
    k->extent += growth;
    for (total += growth; total > MAX_KEPT;)
        release(stalest(k));
    return k;
}

static void note_piece(struct block *b, u32 start, u64 address, u32 size) {
    if (size == PAGE)
        *b = (struct block){0};
    else
        memset(page, 0, PAGE);
    if (start < b->head || start + size > PAGE - b->tail || !read_piece(start, address, size)) {
        b->head = SPOILED;
        return;
    }
    b->digest += digest_of_page();
    if (start > b->head && start + size == PAGE - b->tail)
        b->tail += size;
    else
        b->head = start + size;
}

// Returns how much of the rest of a buffer, which is at offset in its file, lies in one block.
static u64 piece_size(u64 offset, struct range rest) {
    return min(PAGE - offset % PAGE, size_of(rest));
}

void kept_log_write(struct kept *k, u64 offset, struct range buffer) {
    log_named(RECORD_KEEP, k, buffer, offset);
    for (u64 size; !is_empty(buffer); buffer.start += size, offset += size) {
        size = piece_size(offset, buffer);
        note_piece(&k->blocks[offset / PAGE], offset % PAGE, buffer.start, size);
    }
}

static bool is_kept(const struct kept *k, int fd, u64 offset, u64 address, u64 size) {
    if (offset >= k->extent || k->blocks[offset / PAGE].head == SPOILED)
        return false;
    // The rest of the block comes from the file, and this piece from what the guest got.
    if (size < PAGE &&
        failed(sys(pread64, fd, memset(page, 0, PAGE), PAGE, align_down(offset, PAGE))))
        return false;
    return read_piece(offset % PAGE, address, size) &&
           digest_of_page() == k->blocks[offset / PAGE].digest;
}

static void log_run(const struct kept *k, bool kept, struct range run, u64 offset) {
    if (!kept)
        log_write(run.start, size_of(run));
    else if (!is_empty(run))
        log_named(RECORD_COPY_KEPT, k, run, offset);
}

void kept_log_read(struct kept *k, int fd, u64 offset, struct range buffer) {
    struct range run = {buffer.start, buffer.start};
    bool run_is_kept = true;
    k->read += size_of(buffer);
    while (run.end < buffer.end) {
        u64 next = offset + size_of(run),
            size = piece_size(next, (struct range){run.end, buffer.end});
        if (is_kept(k, fd, next, run.end, size) != run_is_kept) {
            log_run(k, run_is_kept, run, offset);
            offset = next;
            run.start = run.end;
            run_is_kept = !run_is_kept;
        }
        run.end += size;
    }
    log_run(k, run_is_kept, run, offset);
}
