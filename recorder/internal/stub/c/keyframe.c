#include "keyframe.h"

#include "copier.h"
#include "kept.h"
#include "log.h"
#include "memory.h"
#include "ring.h"
#include "sharing.h"
#include "signals.h"
#include "state.h"
#include "unchanged.h"

static void take(struct thread *t, u32 wish) {
    if (wish & KEYFRAME_FORGET_FILES) {
        memory_forget_files();
        unchanged_forget_all();
    }
    // The supervisor may have been away when the process began.
    if (!load(&tree->slot[own_slot].pid))
        slot_occupy(own_slot);
    memory_identify_all(false);
    kept_release_all();

    log_restart();
    log_other_thread(t->tid);
    sharing_check_size();
    if (logging && ((wish & KEYFRAME_IN_PLACE) || !copier_start(t))) {
        u32 id = increment(&tree->logs);
        log_event(RECORD_KEYFRAME, id, 0, false);
        if (logging) {
            state_log_volatile(t, id, sys(getpid));
            state_log_rest(t);
        }
    }
    log_thread(t);
}

void keyframe_attend(struct thread *t) {
    // A vfork child is not the process whose state is wanted.
    if (t->borrows_memory || confined)
        return;
    u32 wish = load(&ring->keyframe);
    if (wish & KEYFRAME_REAP) {
        __atomic_and_fetch(&ring->keyframe, ~KEYFRAME_REAP, __ATOMIC_SEQ_CST);
        copier_reap();
    }
    // A thread that makes events needs no mark.
    if (wish & (KEYFRAME_PAUSE | KEYFRAME_MARK))
        __atomic_and_fetch(&ring->keyframe, ~(KEYFRAME_PAUSE | KEYFRAME_MARK), __ATOMIC_SEQ_CST);
    if (wish & KEYFRAME_PAUSE)
        log_gap(GAP_PAUSED, 0);
    if (!(wish & KEYFRAME_NOW) || !ring_has_room() || !signals_block(t))
        return;
    take(t, exchange(&ring->keyframe, 0));
    signals_unblock(t);
}

// To the log, the thread is then like any other that was waiting in a call at the keyframe.
FAST_PATH void keyframe_before_input(struct thread *t) {
    if (unlikely(load(&ring->keyframe) & KEYFRAME_ENDS_GAP))
        keyframe_attend(t);
}

void keyframe_note_response(void) {
    if (unlikely(load(&ring->keyframe) & KEYFRAME_AFTER_RESPONSE))
        __atomic_or_fetch(&ring->keyframe, KEYFRAME_NOW, __ATOMIC_SEQ_CST);
}
