#include "call.h"

#include <asm/prctl.h>
#include <linux/prctl.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/uio.h>

#include "arena.h"
#include "clock.h"
#include "clone.h"
#include "copier.h"
#include "exec.h"
#include "fds.h"
#include "freeze.h"
#include "futex.h"
#include "guest.h"
#include "identity.h"
#include "interrupt.h"
#include "keyframe.h"
#include "lessons.h"
#include "memory.h"
#include "patch.h"
#include "print.h"
#include "probe.h"
#include "receive.h"
#include "ring.h"
#include "send.h"
#include "sharing.h"
#include "sigframe.h"
#include "signals.h"
#include "sockets.h"
#include "step.h"
#include "turn.h"

// What r11 holds after a call. The processor puts the flags there, some of them undefined.
#define R11_AFTER_CALL 0x202
#define SYSCALL_LENGTH 2

static FAST_PATH long wait(struct call *c, const u64 args[6]) {
    bool releases = turn_is_shared();
    if (releases) {
        c->thread->slices = 0;
        turn_release(c->thread);
    }
    long result = call_until_signal(c->thread, c->number, args);
    if (releases)
        turn_acquire(c->thread);
    return result;
}

long call_waiting(struct call *c, const u64 args[6]) { return wait(c, args); }

static FAST_PATH bool may_wait(const struct call *c) {
    switch (c->spec->waits) {
    case WAITS_ON_FD:
        // Finding out costs a call, which a lone thread has no use for.
        return !turn_is_shared() || fd_may_block(c->thread->process, c->args[0]);
    case WAITS_UNLESS_ZERO:
        return (i32)c->args[c->spec->operand] != 0;
    default:
        return c->spec->waits == WAITS_MAYBE && !fds_change_mapping(c);
    }
}

static FAST_PATH long generic(struct call *c) {
    u32 kinds = c->spec->kinds;
    bool waits = may_wait(c);
    struct reception reception;
    struct wait_mask mask;
    u64 *args = reception.args;
    for (int i = 0; i < 6; i++)
        args[i] = c->args[i];

    print_begin(c);
    if (kinds & WRITTEN_KINDS)
        receive_prepare(&reception, c, waits && turn_is_shared());
    if (kinds & KIND(ARG_STRING))
        identity_redirect(c, args);
    if (kinds & MASK_KINDS)
        wait_mask_begin(&mask, c, args);

    long result = waits ? wait(c, args) : sys_with(c->number, args);

    if (kinds & MASK_KINDS)
        wait_mask_end(c->thread, result);
    if (kinds & WRITTEN_KINDS)
        receive_finish(&reception, c, result);
    if (kinds & SENT_KINDS)
        send_finish(c, result);
    if (c->stream)
        print_end(c, result);
    fds_track(c, result);
    sockets_track(c, result);
    return result;
}

long call_generic(struct call *c) { return generic(c); }

// Libraries try a filter that is NULL, to learn what the kernel supports.
static bool installs_filter(const struct call *c) {
    if (c->number == SYS_seccomp)
        return c->args[0] == SECCOMP_SET_MODE_FILTER && c->args[2];
    return c->number == SYS_prctl && c->args[0] == PR_SET_SECCOMP && c->args[2];
}

// A call that the table cannot describe costs a gap, unless the kernel had no use for it either.
static long pass_through(struct call *c) {
    if (installs_filter(c)) {
        copier_end();
        log_gap(GAP_CALL, c->number);
        confined = true;
    }
    long result = call_waiting(c, c->args);
    if (result != -ENOSYS && result != -EINVAL && result != -ENOTTY && result != -EBADF &&
        result != -EFAULT && result != -EPERM && result != -EOPNOTSUPP) {
        int operand = call_selector(c->number);
        u64 selector = operand < 0 ? 0 : (u32)c->args[operand];
        log_gap(GAP_CALL, selector << 32 | c->number);
    }
    return result;
}

static long set_segment_base(struct call *c) {
    long result = call_generic(c);
    if (c->args[0] == ARCH_SET_FS || c->args[0] == ARCH_SET_GS)
        log_registers(c->thread, SEGMENT_BASES);
    return result;
}

static long control_device(struct call *c) {
    long result = call_generic(c);
    struct ifconf list;
    if ((u32)c->args[1] == SIOCGIFCONF && result == 0 &&
        guest_read(&list, c->args[2], sizeof list) && list.ifc_buf)
        log_write((u64)list.ifc_buf, list.ifc_len);
    return result;
}

static long trace(struct call *c) {
    long result = call_generic(c);
    struct iovec filled;
    if (c->args[0] == PTRACE_GETREGSET && result == 0 &&
        guest_read(&filled, c->args[3], sizeof filled))
        log_write((u64)filled.iov_base, filled.iov_len);
    return result;
}

// The signal may stop or end the sender, and others should not have to wait for its lease.
static long send_signal(struct call *c) {
    sharing_release();
    long result = sys_with(c->number, c->args);
    sharing_acquire();
    return result;
}

static long set_limit(struct call *c, u32 resource) {
    long result = call_generic(c);
    if (resource == RLIMIT_STACK)
        memory_grow_stack();
    if (resource == RLIMIT_AS)
        arena_respect_limit();
    return result;
}

static FAST_PATH long perform(struct call *c) {
    struct thread *t = c->thread;
    if (unlikely(c->spec->support == CALL_REFUSED))
        return call_selector(c->number) < 0 ? -ENOSYS : -EINVAL;
    if (unlikely(c->spec->support != CALL_RECORDED))
        return pass_through(c);

    switch (c->number) {
    case SYS_mmap:
        return memory_map(c->args);
    case SYS_munmap:
        return memory_unmap(c->args[0], c->args[1]);
    case SYS_mprotect:
        return memory_protect(c->args[0], c->args[1], c->args[2]);
    case SYS_mremap:
        return memory_remap(c->args);
    case SYS_madvise:
        return memory_advise(c->args[0], c->args[1], c->args[2]);
    case SYS_shmat:
        return memory_attach(c->args);
    case SYS_shmdt:
        return memory_detach(c->args[0]);
    case SYS_brk:
        return memory_break(c->args[0]);
    case SYS_setrlimit:
        return set_limit(c, c->args[0]);
    case SYS_prlimit64:
        return set_limit(c, c->args[1]);

    case SYS_clone:
        return clone_call(t, c->args);
    case SYS_fork:
    case SYS_vfork:
        return fork_call(t, c->number == SYS_vfork);
    case SYS_execve:
    case SYS_execveat:
        return exec_call(c);
    case SYS_exit:
    case SYS_exit_group:
        return exit_call(c);

    case SYS_wait4:
    case SYS_waitid:
        if (!t->borrows_memory)
            copier_hide_from_wait(c->args[c->number == SYS_wait4 ? 2 : 3]);
        return call_generic(c);

    case SYS_unshare:
    case SYS_setns:
        if (c->number == SYS_setns || (c->args[0] & CLONE_NEWPID))
            store(&tree->nested, true);
        return call_generic(c);
    case SYS_kill:
    case SYS_tkill:
    case SYS_tgkill:
        return send_signal(c);

    case SYS_futex:
        return futex_call(c);
    case SYS_set_tid_address:
        t->clear_tid = c->args[0];
        return t->tid;
    case SYS_set_robust_list:
        t->robust_list = c->args[0];
        return call_generic(c);
    case SYS_sched_yield:
        turn_cut_short();
        return turn_is_wanted() ? 0 : sys(sched_yield);
    case SYS_arch_prctl:
        return set_segment_base(c);

    case SYS_rt_sigaction:
        return signal_action_call(t, c->args);
    case SYS_rt_sigprocmask:
        return signal_mask_call(t, c->args);
    case SYS_rt_sigpending:
        return signal_pending_call(c);
    case SYS_rt_sigtimedwait:
        return signal_wait_call(c);
    case SYS_sigaltstack:
        return sigframe_altstack_call(t, c->args[0], c->args[1]);
    case SYS_rt_sigreturn:
        return sigframe_pop(t);

    case SYS_socket:
        // CRIU cannot dump such a socket. Go listens on one unless the kernel lacks them.
        return (int)c->args[2] == IPPROTO_MPTCP && freeze_is_due(t) ? -EPROTONOSUPPORT
                                                                    : call_generic(c);
    case SYS_accept:
    case SYS_accept4:
        lessons_begin();
        return freeze_is_due(t) ? RESTART_ALWAYS : call_generic(c);
    case SYS_connect:
        return sockets_connect_call(c);
    case SYS_ioctl:
        return control_device(c);
    case SYS_ptrace:
        return trace(c);
    case SYS_gettimeofday:
    case SYS_time:
        return clock_legacy_call(c);
    case SYS_readlink:
    case SYS_readlinkat:
        return identity_readlink_call(c);
    case SYS_sched_getaffinity:
    case SYS_sched_setaffinity:
    case SYS_getcpu:
        return identity_cpu_call(c);
    default:
        return generic(c);
    }
}

static FAST_PATH noreturn void end_event(struct thread *t, u64 now) {
    t->stall_ticks = t->step_limit = 0;
    if (unlikely(probes_waiting))
        probes_plant();
    if (unlikely(lessons_are_new()))
        lessons_heed();
    if (unlikely(load(&ring->keyframe)))
        keyframe_attend(t);
    if (unlikely(turn_is_over(now)))
        step_end_slice(t);
    if (unlikely(load(own_notices)))
        sharing_take_notices();
    if (unlikely(t->interrupted))
        signals_deliver(t);
    enter_guest(t);
}

void resume(struct thread *t, u64 now) { end_event(t, now); }

void on_call(struct thread *t, bool trapped) {
    u64 *regs = t->regs, now = ticks();
    regs[R11] = R11_AFTER_CALL;
    if ((u32)regs[RAX] == SYS_clock_gettime && !trapped && clock_read_quickly(t, now))
        end_event(t, now);

    struct call c = {
        t, NULL, regs[RAX], {regs[RDI], regs[RSI], regs[RDX], regs[R10], regs[R8], regs[R9]}, 0, 0};
    c.spec = call_lookup(c.number, c.args);
    log_enter(t, now);
    if (c.spec->kinds & NOTED_KINDS)
        send_note_inputs(&c);
    // Unwinders know a signal frame by the bytes of the code that returns from it.
    if (unlikely(trapped) && c.number != SYS_rt_sigreturn)
        patch_call_site(regs[RIP] - SYSCALL_LENGTH);

    t->waited = 0;
    long result = perform(&c);
    // What sigreturn gives is a saved rax, which may be any number.
    bool may_restart = c.number != SYS_rt_sigreturn || regs[RAX] != (u64)result;
    if (unlikely(result == RESTART_IF_ALLOWED) && may_restart && !signal_allows_restart(t))
        result = -EINTR;
    now = ticks();
    log_exit(result, now, t->waited);
    log_core(t, now);
    if (unlikely(result == RESTART_IF_ALLOWED || result == RESTART_ALWAYS) && may_restart) {
        regs[RIP] -= SYSCALL_LENGTH;
        log_registers(t, REGISTER(RAX) | REGISTER(RIP));
        if ((c.number == SYS_accept || c.number == SYS_accept4) && freeze_is_due(t))
            freeze(t);
    } else {
        regs[RAX] = result;
    }
    end_event(t, now);
}
