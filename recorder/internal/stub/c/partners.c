#include "partners.h"

#include "ring.h"

// An entry of slot.shares is a hash, with this bit if the process may write. The bit alone stands
// for all that did not fit.
#define WRITES 1UL

static u64 hash_of(struct file_id file) {
    return ((file.inode + (file.device << 40)) * 0x9e3779b97f4a7c15 | 2) & ~WRITES;
}

static u64 notice_of(struct file_id file) { return 1UL << (hash_of(file) >> 58); }

static bool lists(const u64 *shares, u64 entry) {
    for (int i = 0; i < MAX_SHARES && shares[i]; i++)
        if (shares[i] == entry || shares[i] == (entry | WRITES) || shares[i] == WRITES)
            return true;
    return false;
}

void partners_publish(void) {
    u64 shares[MAX_SHARES] = {0};
    int count = 0;
    FOR_EACH_REGION (r) {
        u64 entry = hash_of(r->file) | (r->flags & REGION_WRITER ? WRITES : 0);
        if (!(r->flags & (REGION_SHARED | REGION_WATCHED)) || lists(shares, entry))
            continue;
        shares[count] = count < MAX_SHARES - 1 ? entry : WRITES;
        count++;
    }
    if (own_slot != NO_SLOT)
        memcpy(tree->slot[own_slot].shares, shares, sizeof shares);
}

// Steps through the other processes that list the entry, from NULL to NULL.
static struct slot *next_partner(u64 entry, struct slot *s) {
    struct slot *end = tree->slot + min(load(&tree->reach), MAX_SLOTS);
    for (s = s ? s + 1 : tree->slot; s < end; s++)
        if (load(&s->state) == SLOT_IN_USE && s - tree->slot != own_slot && lists(s->shares, entry))
            return s;
    return NULL;
}

bool partners_map(struct file_id file) { return next_partner(hash_of(file), NULL); }

bool partners_write(struct file_id file) { return next_partner(hash_of(file) | WRITES, NULL); }

void partners_notify(struct file_id file) {
    for (struct slot *s = NULL; (s = next_partner(hash_of(file), s));)
        notices_add(&s->notices, file);
}

void notices_add(u64 *notices, struct file_id file) {
    __atomic_or_fetch(notices, notice_of(file), __ATOMIC_SEQ_CST);
}

bool notices_concern(u64 notices, struct file_id file) { return notices & notice_of(file); }
