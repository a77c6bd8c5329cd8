#include "lessons.h"

#include "log.h"
#include "patch.h"
#include "probe.h"

#define NOT_BEGUN UINT32_MAX

u32 lessons_heeded = NOT_BEGUN;

static void heed(const struct lesson *l) {
    FOR_EACH_REGION (r) {
        u64 address = region_address(r, l->site.offset);
        if (!patch_is_allowed(r) || !contains(r->range, address) ||
            memcmp(r->digest, l->digest, sizeof l->digest))
            continue;
        if (l->site.kind == SITE_SYSCALL)
            patch_detour(address);
        else
            probes_adopt(address, &l->site);
    }
}

void lessons_heed(void) {
    const struct lesson *lessons = (void *)((u8 *)tree + LESSONS_OFFSET);
    u32 count = load(&tree->lessons);
    for (u32 i = lessons_heeded; i < min(count, MAX_LESSONS) && !confined; i++)
        heed(&lessons[i]);
    lessons_heeded = count;
}

void lessons_begin(void) {
    if (lessons_heeded == NOT_BEGUN)
        lessons_begin_again();
}

void lessons_begin_again(void) {
    lessons_heeded = 0;
    lessons_heed();
}

void lessons_teach(const struct region *r, const struct site *s) {
    if (lessons_heeded != NOT_BEGUN)
        log_effect_with(RECORD_LEARNED, (struct range){0}, s->offset, s->kind, r->digest,
                        sizeof r->digest);
}
