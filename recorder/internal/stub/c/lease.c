#include "lease.h"

#include <linux/futex.h>

#include "log.h"
#include "ring.h"

#define LEASE_STEP (10 * MILLISECOND)
// The supervisor frees a dead process's lease. One that is not renewed for this many steps belongs
// to a process that is stopped, and is taken from it.
#define MAX_SILENT_STEPS 200

bool lease_held;

static u32 own_lease; // tree->leases when this process took it
static bool gave_way; // it was wanted when this process last gave it up

bool lease_take(void) {
    u32 previous = own_lease;
    struct timespec step = duration(LEASE_STEP);
    // Without this, the process that waited would lose the race every time.
    if (gave_way && load(&tree->leases) == own_lease) {
        struct timespec moment = duration(MILLISECOND);
        sys(futex, &tree->leases, FUTEX_WAIT, own_lease, &moment);
    }
    bool waited = false;
    for (u32 silent = 0; !replace(&tree->lease, 0, own_log()); waited = true) {
        u32 holder = load(&tree->lease), renewals = load(&tree->renewals);
        store(&tree->wanted, true);
        if (!holder || sys(futex, &tree->lease, FUTEX_WAIT, holder, &step) != -ETIMEDOUT)
            continue;
        silent = renewals == load(&tree->renewals) ? silent + 1 : 0;
        if (silent >= MAX_SILENT_STEPS)
            replace(&tree->lease, holder, 0);
    }
    own_lease = increment(&tree->leases);
    increment(&tree->renewals);
    if (waited)
        sys(futex, &tree->leases, FUTEX_WAKE, INT32_MAX);
    lease_held = true;
    return own_lease != previous + 1;
}

void lease_give(void) {
    lease_held = false;
    if (!replace(&tree->lease, own_log(), 0))
        log_gap(GAP_LEASE_LOST, 0);
    gave_way = exchange(&tree->wanted, false);
    if (gave_way)
        sys(futex, &tree->lease, FUTEX_WAKE, INT32_MAX);
}

void lease_forget(void) { lease_held = gave_way = false; }

void lease_renew(void) {
    if (lease_held)
        increment(&tree->renewals);
}

FAST_PATH bool lease_is_wanted(void) { return lease_held && load(&tree->wanted); }
