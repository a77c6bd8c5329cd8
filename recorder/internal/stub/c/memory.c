#include "memory.h"

#include <fcntl.h>
#include <linux/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>

#include "content.h"
#include "entry.h"
#include "fds.h"
#include "link.h"
#include "log.h"
#include "maps.h"
#include "partners.h"
#include "patch.h"
#include "ring.h"
#include "sharing.h"
#include "unforked.h"
#include "version.h"

#define PROTECTIONS (PROT_READ | PROT_WRITE | PROT_EXEC)
#define DEV_ZERO 0x105
#define SYSTEM_V_DEVICE 1 // in a made-up file_id; that of anonymous memory is 0
#define MAX_STACK GIB
// A file that nobody has written for this long is taken to stay as it is.
#define SETTLED_SECONDS 600

static struct range stack;
static u64 heap_end;
static struct stat last_identified; // a loader maps each file several times in a row

void memory_log_map(const struct region *r, struct range part, int protection) {
    u32 flags = r ? r->flags : 0;
    u64 offset = r ? region_offset(r, part.start) : 0;
    if (flags & REGION_SHARED)
        log_effect_with(RECORD_MAP_SHARED, part, offset, protection, &r->file, sizeof r->file);
    else if ((flags & REGION_FILE) && !(flags & REGION_UNIDENTIFIED))
        log_effect_with(RECORD_MAP_FILE, part, offset, protection, r->digest, sizeof r->digest);
    else
        log_effect(RECORD_MAP, part, 0, protection);
}

// Returns the reason why the supervisor cannot store the file, if there is one.
static enum gap_reason identify(struct region *r, int fd, const struct stat *st) {
    static struct reply reply;
    if (!same_version(st, &last_identified) || reply.refusal || !is_settled(st))
        link_ask(&(struct request){.kind = REQUEST_FILE}, fd, &reply, NULL);
    last_identified = *st;
    if (reply.refusal)
        return reply.refusal;
    r->flags &= ~REGION_UNIDENTIFIED;
    r->plan = reply.plan;
    r->sites = reply.sites;
    memcpy(r->digest, reply.digest, sizeof r->digest);
    return GAP_NONE;
}

static bool needs_look(const struct region *r, bool restored) {
    return r && (r->flags & (restored ? REGION_FILE : REGION_UNIDENTIFIED));
}

static void identify_at(struct region *r, const char *path, bool restored) {
    struct stat st;
    long fd = sys(open, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (sys(fstat, fd, &st) == 0 && (restored || same_file(r->file, file_id_of(&st)))) {
        r->file = file_id_of(&st);
        if ((r->flags & REGION_UNIDENTIFIED) && identify(r, fd, &st) == GAP_NONE)
            patch_instructions(r);
    }
    sys(close, fd);
}

void memory_identify_all(bool restored) {
    bool needed = false;
    FOR_EACH_REGION (r) {
        needed |= needs_look(r, restored);
    }
    struct maps maps;
    if (!needed || !maps_open(&maps))
        return;
    for (struct mapping m; maps_next(&maps, &m);) {
        for (struct range rest = m.range, part; !is_empty(rest); rest.start = part.end) {
            struct region *r = region_first_part(rest, &part);
            if (needs_look(r, restored))
                identify_at(r, m.name, restored);
        }
    }
    maps_close(&maps);
}

void memory_forget_files(void) {
    last_identified = (struct stat){0};
    FOR_EACH_REGION (r) {
        if ((r->flags & (REGION_FILE | REGION_SHARED)) == REGION_FILE)
            r->flags |= REGION_UNIDENTIFIED;
    }
}

static void map_anonymous(struct region *new, bool shared) {
    static u32 shared_count;
    if (shared) {
        new->flags = REGION_SHARED | REGION_WRITER;
        new->file = (struct file_id){0, (u64)own_log() << 32 | ++shared_count};
        new->offset = 0;
        if (region_add(new))
            sharing_join(new);
    }
    memory_log_map(shared ? new : NULL, new->range, new->protection);
}

static void map_file(struct region *new, bool shared, int fd) {
    struct stat st;
    sys(fstat, fd, &st);
    if (S_ISCHR(st.st_mode) && st.st_rdev == DEV_ZERO)
        return map_anonymous(new, shared);
    if (!S_ISREG(st.st_mode))
        return log_gap(GAP_DEVICE_MAPPING, 0);

    new->flags = REGION_FILE | ((new->protection &PROT_WRITE) ? REGION_TOUCHED : 0);
    new->file = file_id_of(&st);
    new->file_size = st.st_size;
    new->greatest_file_size = content_greatest_size(&st);
    if (shared && (sys(fcntl, fd, F_GETFL) & O_ACCMODE) != O_RDONLY) {
        new->flags |= REGION_SHARED | REGION_WRITER;
    } else if (shared && seconds_since(st.st_mtim) < SETTLED_SECONDS) {
        new->flags |= REGION_SHARED;
    } else {
        new->flags |= REGION_UNIDENTIFIED | (shared ? REGION_WATCHED : 0);
        enum gap_reason refusal = identify(new, fd, &st);
        if (refusal)
            log_gap(refusal, 0);
    }
    struct region *r = region_add(new);
    if (!r)
        return;
    fds_recheck_files();
    memory_log_map(r, r->range, r->protection);
    if (shared)
        sharing_join(r);
    if (r->flags & REGION_SHARED)
        content_log_new(r, fd);
    content_link_views(r);
    patch_instructions(r);
}

long memory_map(const u64 args[6]) {
    long address = sys_with(SYS_mmap, args);
    if (failed(address))
        return address;
    struct region new = {
        .range = pages_of(address, args[1]),
        .protection = args[2] & PROTECTIONS,
        .offset = args[5],
    };
    bool shared = (args[3] & MAP_TYPE) != MAP_PRIVATE;
    content_before_unmap(new.range);
    regions_remove(new.range);
    unforked_remove(new.range);
    if (args[3] & MAP_ANONYMOUS)
        map_anonymous(&new, shared);
    else
        map_file(&new, shared, args[4]);
    return address;
}

static void forget(struct range range) {
    content_before_unmap(range);
    regions_remove(range);
    unforked_remove(range);
    log_effect(RECORD_UNMAP, range, 0, 0);
}

long memory_unmap(u64 address, u64 size) {
    long result = sys(munmap, address, size);
    if (result == 0)
        forget(pages_of(address, size));
    return result;
}

long memory_attach(const u64 args[6]) {
    long address = sys_with(SYS_shmat, args);
    struct shmid_ds segment;
    if (failed(address))
        return address;
    if (failed(sys(shmctl, args[0], IPC_STAT, &segment))) {
        log_gap(GAP_CALL, SYS_shmat);
        return address;
    }
    bool writes = !(args[2] & SHM_RDONLY);
    struct region new = {
        .range = pages_of(address, segment.shm_segsz),
        .flags = REGION_SHARED | (writes ? REGION_WRITER : 0),
        .protection =
            PROT_READ | (writes ? PROT_WRITE : 0) | ((args[2] & SHM_EXEC) ? PROT_EXEC : 0),
        .file = {SYSTEM_V_DEVICE, (u32)args[0]},
    };
    forget(new.range);
    if (region_add(&new))
        sharing_join(&new);
    memory_log_map(&new, new.range, new.protection);
    content_log_inherited(&new);
    return address;
}

long memory_detach(u64 address) {
    long result = sys(shmdt, address);
    // The segment may have been split, but each part is as far from the address as it is into that.
    for (u32 i = region_count; result == 0 && i-- > 0;)
        if (regions[i].file.device == SYSTEM_V_DEVICE && region_address(&regions[i], 0) == address)
            forget(regions[i].range);
    return result;
}

long memory_protect(u64 address, u64 size, int protection) {
    long result = sys(mprotect, address, size, protection);
    // A range with a hole is changed up to the hole, and a replay does the same.
    if ((failed(result) && result != -ENOMEM) || !size)
        return result;
    struct range range = pages_of(address, size), part;
    if ((protection & PROT_GROWSDOWN) && contains(stack, address))
        range.start = stack.start;
    log_effect(RECORD_PROTECT, range, 0, protection & PROTECTIONS);
    regions_isolate(range);
    for (; result == 0 && !is_empty(range); range.start = part.end) {
        struct region *r = region_first_part(range, &part);
        if (!r)
            continue;
        bool was_hidden = !(r->protection & PROT_READ);
        r->protection = protection & PROTECTIONS;
        r->flags |= protection & PROT_WRITE ? REGION_TOUCHED : 0;
        if (was_hidden && (r->flags & (REGION_SHARED | REGION_CHANGED)))
            content_log(r, r->range);
        if (was_hidden && (r->flags & REGION_FILE))
            content_link_views(r);
        patch_instructions(r);
    }
    return result;
}

long memory_remap(const u64 args[6]) {
    long address = sys_with(SYS_mremap, args);
    if (failed(address))
        return address;
    struct range old = pages_of(args[0], args[1]), new = pages_of(address, args[2]);
    const struct region *source = region_at(old.start);
    struct region moved = source ? *source : (struct region){0};
    moved.offset = region_offset(&moved, old.start);
    moved.range = new;
    bool unforked = unforked_contains(old.start);
    if (!(args[3] & MREMAP_DONTUNMAP)) {
        regions_remove(old);
        unforked_remove(old);
    }
    regions_remove(new);
    unforked_remove(new);
    if (unforked)
        unforked_add(new);
    struct region *r = source ? region_add(&moved) : NULL;

    // A detour's jump leads nowhere once it has moved.
    if ((args[3] & MREMAP_DONTUNMAP) || (r && r->sites && (r->protection & PROT_EXEC)))
        log_gap(GAP_CALL, SYS_mremap);
    if (is_empty(old))
        memory_log_map(r, new, moved.protection);
    else
        log_effect(RECORD_REMAP, old, new.start, size_of(new));
    if (r && (r->flags & REGION_FILE) && size_of(new) > size_of(old)) {
        r->flags |= REGION_CHANGED;
        content_log(r, (struct range){new.start + size_of(old), new.end});
        content_link_views(r);
    }
    return address;
}

static long discard(struct range range, int advice) {
    long result = sys(madvise, range.start, size_of(range), advice);
    // Freed pages would vanish at a moment of the kernel's choosing.
    if (advice == MADV_FREE && (result == 0 || result == -ENOMEM))
        sys(madvise, range.start, size_of(range), MADV_DONTNEED);
    if (result != 0 && result != -ENOMEM)
        return result;
    log_effect(RECORD_DISCARD, range, 0, 0);
    for (struct range part; !is_empty(range); range.start = part.end) {
        struct region *r = region_first_part(range, &part);
        if (r && (advice == MADV_REMOVE || (r->flags & REGION_CHANGED))) {
            content_log(r, part);
            content_link_views(r);
        }
        if (r && advice == MADV_REMOVE) { // logging has brought the pages back
            sys(madvise, part.start, size_of(part), advice);
            partners_notify(r->file);
        }
        if (r && (r->flags & REGION_REWRITTEN)) {
            r->flags &= ~REGION_REWRITTEN;
            patch_instructions(r);
        }
    }
    return result;
}

static long set_wiping(struct range range, int advice) {
    long result = sys(madvise, range.start, size_of(range), advice);
    if (result != 0)
        return result;
    regions_isolate(range);
    for (struct range part; !is_empty(range); range.start = part.end) {
        const struct region *r = region_first_part(range, &part);
        if (!r && advice == MADV_WIPEONFORK)
            region_add(&(struct region){.range = part, .flags = REGION_WIPED_ON_FORK});
        else if (r && advice == MADV_KEEPONFORK && (r->flags & REGION_WIPED_ON_FORK))
            regions_remove(part);
    }
    return 0;
}

static long set_forking(struct range range, int advice) {
    long result = sys(madvise, range.start, size_of(range), advice);
    if (result == 0 && advice == MADV_DONTFORK)
        unforked_add(range);
    else if (advice == MADV_DOFORK && (result == 0 || result == -ENOMEM))
        unforked_remove(range);
    return result;
}

long memory_advise(u64 address, u64 size, int advice) {
    if (address % PAGE || address + size < address)
        return -EINVAL;
    switch (advice) {
    case MADV_DONTNEED:
    case MADV_DONTNEED_LOCKED:
    case MADV_FREE:
    case MADV_REMOVE:
        return discard(pages_of(address, size), advice);
    case MADV_DONTFORK:
    case MADV_DOFORK:
        return set_forking(pages_of(address, size), advice);
    case MADV_WIPEONFORK:
    case MADV_KEEPONFORK:
        return set_wiping(pages_of(address, size), advice);
    default:
        // Later advice, such as guard regions, may change what memory holds. A guest has to expect
        // a kernel that does not know it.
        return (u32)advice <= MADV_COLLAPSE ? sys(madvise, address, size, advice) : -EINVAL;
    }
}

long memory_break(u64 wanted) {
    if (!heap_end)
        heap_end = align_up(sys(brk, 0), PAGE);
    long result = sys(brk, wanted);
    u64 end = align_up(result, PAGE);
    if (end > heap_end)
        log_effect(RECORD_MAP, (struct range){heap_end, end}, 0, PROT_READ | PROT_WRITE);
    else if (end < heap_end)
        forget((struct range){end, heap_end});
    heap_end = end;
    return result;
}

void memory_init_stack(u64 top) {
    stack = (struct range){top, top};
    memory_grow_stack();
}

void memory_grow_stack(void) {
    struct rlimit limit;
    sys(getrlimit, RLIMIT_STACK, &limit);
    // The kernel puts other mappings below the stub.
    u64 lowest =
        max(stack.end - align_down(min(limit.rlim_cur, MAX_STACK), PAGE), stub_image().end + MIB);
    if (lowest >= stack.start)
        return;
    log_effect(RECORD_MAP, (struct range){lowest, stack.start}, 0, PROT_READ | PROT_WRITE);
    stack.start = lowest;
}

struct range memory_stack(void) {
    return stack;
}

void memory_log_fork(void) {
    FOR_EACH_REGION (r) {
        if (r->flags & REGION_WIPED_ON_FORK)
            log_effect(RECORD_DISCARD, r->range, 0, 0);
        // In a replay each process has its own copy of what it shared.
        if (r->flags & REGION_SHARED) {
            memory_log_map(r, r->range, r->protection);
            content_log_inherited(r);
        } else if ((r->flags & REGION_VIEW) && (r->protection & PROT_READ)) {
            memory_log_map(r, r->range, r->protection);
            content_log(r, r->range);
        }
    }
    content_link_views(NULL);
}
