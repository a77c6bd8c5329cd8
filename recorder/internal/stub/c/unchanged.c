#include "unchanged.h"

#include "link.h"
#include "version.h"

// Asking about a file holds the guest up. A smaller one is logged, and the supervisor still stores
// it only once.
#define MIN_FILE_SIZE (128 * KIB)
#define SETS 64
#define WAYS 4

struct file {
    struct stat version;
    u64 logged, ask_at; // bytes that were read from it
    bool identified;
    u8 digest[DIGEST_SIZE];
};

static struct file files[SETS][WAYS];

static struct file *meet(const struct stat *st) {
    static u32 victim;
    struct file *set = files[st->st_ino * 0x9e3779b97f4a7c15 >> 58];
    for (struct file *f = set; f < set + WAYS; f++)
        if (same_version(&f->version, st))
            return f;
    struct file *f = set;
    while (f < set + WAYS && f->version.st_size)
        f++;
    f = f < set + WAYS ? f : &set[victim++ % WAYS];
    *f = (struct file){.version = *st};
    return f;
}

// The supervisor declines a large file of which little has been read, so it is asked again later.
static void ask(struct file *f, int fd) {
    struct reply reply;
    struct stat after;
    link_ask(&(struct request){.kind = REQUEST_READ, .offset = min(f->logged, UINT32_MAX)}, fd,
             &reply, NULL);
    f->identified =
        !reply.refusal && sys(fstat, fd, &after) == 0 && same_version(&after, &f->version);
    f->ask_at = 2 * f->logged;
    memcpy(f->digest, reply.digest, sizeof f->digest);
}

const u8 *unchanged_digest(int fd, const struct stat *st, u64 size) {
    if (!S_ISREG(st->st_mode) || (u64)st->st_size < MIN_FILE_SIZE || !is_settled(st))
        return NULL;
    struct file *f = meet(st);
    if (!f->identified && (f->logged += size) >= f->ask_at)
        ask(f, fd);
    return f->identified ? f->digest : NULL;
}

void unchanged_forget_all(void) { memset(files, 0, sizeof files); }
