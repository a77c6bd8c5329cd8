#include "state.h"

#include <sys/mman.h>

#include "content.h"
#include "identity.h"
#include "log.h"
#include "maps.h"
#include "memory.h"
#include "regions.h"
#include "ring.h"

#define READ_WRITE (PROT_READ | PROT_WRITE)

// Logs a part of a mapping that lies within the region r, or within none.
static void log_part(struct maps *maps, const struct mapping *m, struct range part,
                     const struct region *r) {
    bool of_file = r && (r->flags & REGION_FILE);
    bool anonymous = !m->inode || (!m->shared && (after_prefix(m->name, "/dev/zero") ||
                                                  after_prefix(m->name, "/anon_hugepage")));
    if (!anonymous && !of_file && !(r && (r->flags & REGION_SHARED)))
        return log_gap(GAP_DEVICE_MAPPING, 0);
    // Reserved address space can be vast, and a replay should not have to commit memory for it.
    bool hidden = !(m->protection & PROT_READ);
    if (hidden && !r && !maps_has_written(maps, part))
        return log_effect(RECORD_MAP, part, 0, m->protection);

    if (hidden)
        sys(mprotect, part.start, size_of(part), m->protection | PROT_READ);
    memory_log_map(r, part, READ_WRITE);
    if (of_file && (r->flags & (REGION_SHARED | REGION_UNIDENTIFIED | REGION_CHANGED)))
        log_pages(part);
    else
        maps_log_written(maps, part, m->shared && !of_file);
    if (m->protection != READ_WRITE)
        log_effect(RECORD_PROTECT, part, 0, m->protection);
    if (hidden)
        sys(mprotect, part.start, size_of(part), m->protection);
}

static bool is_volatile(const struct region *r) {
    return r && (r->flags & (REGION_SHARED | REGION_UNIDENTIFIED | REGION_CHANGED));
}

bool state_has_volatile_memory(void) {
    FOR_EACH_REGION (r) {
        if (is_volatile(r))
            return true;
    }
    return false;
}

static void log_memory(bool volatile_parts) {
    struct maps maps;
    if (!maps_open(&maps))
        return log_gap(GAP_NO_PROC, 0);
    for (struct mapping m; logging && maps_next(&maps, &m);) {
        for (struct range rest = m.range, part; !is_empty(rest); rest.start = part.end) {
            const struct region *r = region_first_part(rest, &part);
            if (is_volatile(r) == volatile_parts)
                log_part(&maps, &m, part, r);
        }
    }
    maps_close(&maps);
}

static void log_empty_process(u32 pid) {
    log_start(pid, identity_program());
    log_effect(RECORD_MAP, memory_stack(), 0, READ_WRITE);
}

void state_log_volatile(const struct thread *t, u32 keyframe, u32 pid) {
    log_restart();
    log_other_thread(t->tid);
    log_event(RECORD_STATE, keyframe, 0, 0);
    log_empty_process(pid);
    if (state_has_volatile_memory())
        log_memory(true);
}

void state_log_rest(struct thread *t) {
    log_memory(false);
    content_link_views(NULL);
    // The other threads' vectors are live in the kernel. They log them when their turn comes.
    for (struct thread *other = thread_after(NULL); other; other = thread_after(other)) {
        if (other == t)
            continue;
        log_other_thread(other->tid);
        log_event(RECORD_THREAD_START, 0, 0, 0);
        log_registers(other, GENERAL_REGISTERS);
    }
    log_thread(t);
    log_event(RECORD_STATE_END, 0, 0, 0);
}

void state_log_restored(struct thread *t, u64 origin) {
    if (load(&tree->origin) != origin) {
        log_event(RECORD_ORIGIN, 0, 0, origin);
        log_empty_process(sys(getpid));
        state_log_rest(t);
    }
    log_event(RECORD_RESTORED, 0, 0, origin);
    if (state_has_volatile_memory()) {
        log_memory(true);
        content_link_views(NULL);
    }
}
