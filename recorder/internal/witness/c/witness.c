// The witness's programs. One copy serves all the cgroups in `scopes`, since every system call of
// the machine passes on_return, once for each copy. That does no more than two loads and a look at
// a table for a process which is not recorded.
//
// Calls are seen as they return. By then the kernel has resolved their paths and descriptors, so a
// guest cannot show it one thing and the witness another.
#include <asm/unistd.h>
#include <linux/bpf.h>
#include <linux/fcntl.h>
#include <linux/mman.h>

#include <bpf/bpf_endian.h>

#include "inspect.h"

// The kernel lends its helpers only to a program whose licence is compatible with its own.
char licence[] SEC("license") = "Dual MIT/GPL";

#define PR_SET_SYSCALL_USER_DISPATCH 59
#define PTRACE_SET_SYSCALL_USER_DISPATCH_CONFIG 0x4210
#define WRITING (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)
#define TALLY_JIFFIES 4
#define MAX_SCOPES 8192
#define MAX_THREADS (1 << 17)
#define RING_SIZE (1 << 20)
#define ALLOW 1

const volatile u8 treatments[CALL_NUMBERS]; // set before loading

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, MAX_SCOPES);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, u64);
    __type(value, struct scope);
} scopes SEC(".maps");

// Each scope has a ring to itself, so that none can flood another's.
struct {
    __uint(type, BPF_MAP_TYPE_HASH_OF_MAPS);
    __uint(max_entries, MAX_SCOPES);
    __type(key, u64);
    __array(
        values, struct {
            __uint(type, BPF_MAP_TYPE_RINGBUF);
            __uint(max_entries, RING_SIZE);
        });
} rings SEC(".maps");

// This is no task storage, because a supervisor has to read the tally of a thread that has gone to
// sleep.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, MAX_THREADS);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, u32);
    __type(value, struct thread);
} threads SEC(".maps");

// One program can interrupt another, though never itself.
enum desk { RETURN_DESK, EXEC_DESK, DESKS };

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, DESKS);
    __type(key, u32);
    __type(value, struct statement);
} desks SEC(".maps");

// These only make bpf2go declare the types.
const enum treatment *unused_treatment __attribute__((unused));
const struct sighting *unused_sighting __attribute__((unused));

static __always_inline struct task_struct *current(void) { return (void *)bpf_get_current_task(); }

static __always_inline struct scope *scope_of(u64 cgroup) {
    return bpf_map_lookup_elem(&scopes, &cgroup);
}

static __always_inline struct scope *own_scope(void) {
    return scope_of(bpf_get_current_cgroup_id());
}

// The kernel wakes a supervisor that has read everything. One that rests is woken before its ring
// fills.
static __noinline void submit(struct scope *scope, struct sighting *s, u64 size) {
    void *ring = bpf_map_lookup_elem(&rings, &scope->cgroup);
    bool presses = ring && bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) > RING_SIZE / 4;
    if (!ring || bpf_ringbuf_output(ring, s, size, presses ? BPF_RB_FORCE_WAKEUP : 0))
        __sync_fetch_and_add(&scope->lost, 1);
}

static __noinline void sign(struct sighting *s, enum kind kind) {
    s->kind = kind;
    s->time = bpf_ktime_get_ns();
    identify(&s->identity, current());
}

static __noinline void report(struct scope *scope, enum kind kind, u32 call, i64 value) {
    struct sighting s = {.call = call, .value = value};
    sign(&s, kind);
    submit(scope, &s, sizeof s);
}

static __always_inline struct statement *begin_statement(u32 desk, enum kind kind, i64 value) {
    struct statement *s = bpf_map_lookup_elem(&desks, &desk);
    if (s) {
        s->sighting = (struct sighting){.value = value};
        sign(&s->sighting, kind);
    }
    return s;
}

static __always_inline void submit_statement(struct scope *scope, struct statement *s) {
    u64 size = sizeof s->sighting + s->sighting.path_size + s->sighting.detail_size;
    barrier_var(size);
    submit(scope, &s->sighting, size < sizeof *s ? size : sizeof *s);
}

// The report of any but a thread's last tally also tells the supervisor that another has begun.
static __noinline void close_tally(struct thread *t, bool is_last) {
    struct sighting s = {
        .kind = SAW_CALLS, .value = is_last, .identity = t->identity, .tally = t->tally};
    struct scope *scope = scope_of(t->cgroup);
    if (scope) {
        s.time = bpf_ktime_get_ns();
        submit(scope, &s, sizeof s);
        t->key = scope->key;
    }
}

static __always_inline bool is_intercepted(struct task_struct *task) {
    return task->thread_info.syscall_work & SYSCALL_WORK_USER_DISPATCH;
}

static __always_inline u64 dispatch_of(struct task_struct *task) {
    struct syscall_user_dispatch *d = &task->syscall_dispatch;
    return is_intercepted(task) ? ((u64)d->selector * 31 + d->offset) * 31 + d->len : 0;
}

static __noinline struct thread *meet(u64 dispatch) {
    struct thread t = {.cgroup = bpf_get_current_cgroup_id(), .dispatch = dispatch};
    struct scope *scope = scope_of(t.cgroup);
    if (!scope)
        return NULL;
    identify(&t.identity, current());
    if (bpf_map_update_elem(&threads, &t.identity.task, &t, BPF_ANY))
        __sync_fetch_and_add(&scope->lost, 1);
    return bpf_map_lookup_elem(&threads, &t.identity.task);
}

static __always_inline struct thread *known_thread(u32 task) {
    return bpf_map_lookup_elem(&threads, &task);
}

static __always_inline struct thread *own_thread(struct task_struct *task) {
    return known_thread(task->pid) ?: meet(dispatch_of(task));
}

static __always_inline void forget(u32 task) {
    struct thread *t = known_thread(task);
    if (t) {
        close_tally(t, true);
        bpf_map_delete_elem(&threads, &task);
    }
}

static __noinline bool leads_to_supervisor(u32 fd) {
    struct socket *socket = socket_at(current(), fd);
    if (!socket || BPF_CORE_READ(socket, type) != SOCK_SEQPACKET)
        return false;
    struct pid *peer = BPF_CORE_READ(socket, sk, sk_peer_pid);
    struct scope *scope = own_scope();
    return scope && number_at(peer, BPF_CORE_READ(peer, level)) == scope->listener;
}

static __always_inline void count(struct task_struct *task, u32 call, u32 fd, long result) {
    if ((call == __NR_connect || call == __NR_sendmsg || call == __NR_recvmsg) &&
        leads_to_supervisor(fd))
        return;
    struct thread *t = own_thread(task);
    if (!t)
        return;
    u32 jiffy = bpf_jiffies64(), code = call + result * CALL_NUMBERS;
    if (!t->tally.count || jiffy - t->tally.jiffy >= TALLY_JIFFIES) {
        close_tally(t, false);
        t->tally = (struct tally){.began = bpf_ktime_get_ns(), .jiffy = jiffy};
    }
    t->tally.count++;
    t->tally.sum += code;
    t->tally.hash = t->tally.hash * t->key + code;
}

// A loop of such calls gets one report for each tally.
static __always_inline void see_bypass(struct task_struct *task, u32 call, long result) {
    struct thread *t = own_thread(task);
    struct scope *scope = own_scope();
    u32 jiffy = bpf_jiffies64();
    if (t && scope && jiffy - t->bypassed >= TALLY_JIFFIES) {
        t->bypassed = jiffy;
        report(scope, SAW_BYPASS, call, result);
    }
}

// The stub turns dispatch on once, and after a snapshot again with the same settings.
static __always_inline void see_dispatch(struct task_struct *task) {
    struct scope *scope = own_scope();
    struct thread *t = scope ? own_thread(task) : NULL;
    if (!scope || !t)
        return;
    u64 dispatch = dispatch_of(task);
    if (!dispatch || (t->dispatch && t->dispatch != dispatch))
        report(scope, SAW_TAMPER, __NR_prctl, dispatch != 0);
    t->dispatch = dispatch;
}

static __noinline void see_open(u32 call, u32 fd, u64 path, u64 flags) {
    struct scope *scope = own_scope();
    if (!scope)
        return;
    struct file *file = file_at(current(), fd);
    if (!(flags & WRITING) && !(BPF_CORE_READ(file, f_mode) & FMODE_WRITE))
        return;
    struct statement *s = begin_statement(RETURN_DESK, SAW_OPEN, (u32)flags);
    if (!s)
        return;
    s->sighting.call = call;
    state_path(s, current(), file);
    state_string(s, path);
    submit_statement(scope, s);
}

static __noinline void see_accept(u32 call, u32 fd) {
    struct scope *scope = own_scope();
    if (!scope)
        return;
    struct socket *socket = socket_at(current(), fd);
    struct sock_common *peer = &BPF_CORE_READ(socket, sk)->__sk_common;
    struct sighting s = {.call = call};
    u16 family = BPF_CORE_READ(peer, skc_family);
    if (family == AF_INET)
        map_ipv4(s.address, BPF_CORE_READ(peer, skc_daddr));
    else if (family == AF_INET6 && bpf_core_field_exists(peer->skc_v6_daddr))
        bpf_core_read(s.address, sizeof s.address, &peer->skc_v6_daddr);
    if (family == AF_INET || family == AF_INET6)
        s.value = BPF_CORE_READ(peer, skc_num);
    sign(&s, SAW_ACCEPT);
    submit(scope, &s, sizeof s);
}

static __noinline void see_program(struct scope *scope, enum desk desk, enum kind kind,
                                   struct file *file) {
    struct task_struct *task = current();
    struct statement *s = begin_statement(desk, kind, BPF_CORE_READ(task, cred, euid.val));
    if (!s)
        return;
    state_path(s, task, file);
    state_arguments(s, task);
    submit_statement(scope, s);
}

// The first file that a new stub maps privately is the program that it runs.
static __always_inline void see_mapping(struct task_struct *task, u32 fd) {
    struct thread *t = known_thread(task->pid);
    struct scope *scope = t && t->loading ? own_scope() : NULL;
    if (t && scope) {
        t->loading = false;
        see_program(scope, RETURN_DESK, SAW_LOAD, file_at(current(), fd));
    }
}

static __always_inline void see_privilege(u32 call, u64 argument) {
    struct scope *scope = own_scope();
    bool tampers = call == __NR_ptrace && argument == PTRACE_SET_SYSCALL_USER_DISPATCH_CONFIG;
    if (scope)
        report(scope, tampers ? SAW_TAMPER : SAW_PRIVILEGE, call, argument);
}

// Returns whether the call is still of interest.
static __always_inline bool check_origin(struct task_struct *task, struct pt_regs *regs, u32 call,
                                         long result) {
    if (task->thread_info.status & TS_COMPAT || call >= CALL_NUMBERS) {
        if (result >= 0)
            see_bypass(task, FOREIGN_CALL | (u16)call, result);
        return false;
    }
    // The kernel's vDSO makes calls for the stub, and CRIU makes them in a process that it has
    // stopped.
    if (regs->ip - task->syscall_dispatch.offset < task->syscall_dispatch.len ||
        call == __NR_clock_gettime)
        return true;
    if (task->ptrace)
        return false;
    see_bypass(task, call, result);
    return true;
}

SEC("tp_btf/sys_exit")
int on_return(u64 *context) {
    struct pt_regs *regs = (void *)context[0];
    long result = context[1];
    struct task_struct *task = bpf_get_current_task_btf();
    u32 call = regs->orig_ax;
    bool intercepted = is_intercepted(task);
    // A return from a signal handler has no number.
    if ((int)call < 0 || (intercepted && !check_origin(task, regs, call, result)))
        return 0;
    if (result < 0 || call >= CALL_NUMBERS)
        return 0;
    barrier_var(call);
    u8 treatment = treatments[call & (CALL_NUMBERS - 1)];
    if (intercepted && treatment & TREAT_COUNT)
        count(task, call, regs->di, result);

    switch (call) {
    case __NR_open:
        if (regs->si & WRITING)
            see_open(call, result, regs->di, regs->si);
        break;
    case __NR_openat:
        if (regs->dx & WRITING)
            see_open(call, result, regs->si, regs->dx);
        break;
    case __NR_creat:
        see_open(call, result, regs->di, O_WRONLY | O_CREAT | O_TRUNC);
        break;
    case __NR_openat2:
        see_open(call, result, regs->si, 0);
        break;
    case __NR_open_by_handle_at:
        see_open(call, result, 0, regs->dx);
        break;
    case __NR_accept:
    case __NR_accept4:
        see_accept(call, result);
        break;
    case __NR_mmap:
        if (intercepted && (regs->r10 & (MAP_PRIVATE | MAP_ANONYMOUS)) == MAP_PRIVATE)
            see_mapping(task, regs->r8);
        break;
    case __NR_prctl:
        if ((u32)regs->di == PR_SET_SYSCALL_USER_DISPATCH)
            see_dispatch(task);
        break;
    default:
        if (treatment & TREAT_PRIVILEGE && !(task->thread_info.status & TS_COMPAT))
            see_privilege(call, regs->di);
    }
    return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(u64 *context) {
    struct scope *scope = own_scope();
    if (!scope)
        return 0;
    forget(context[1]); // its former id, as any thread that executes becomes the first
    struct file *file = BPF_CORE_READ((struct linux_binprm *)context[2], file);
    if (BPF_CORE_READ(file, f_inode, i_ino) != scope->stub_inode ||
        BPF_CORE_READ(file, f_inode, i_sb, s_dev) != scope->stub_device) {
        see_program(scope, EXEC_DESK, SAW_EXEC, file);
    }
    // A copy of the stub serves as a launcher, so any program may turn out to be one.
    struct thread *t = meet(0);
    if (t)
        t->loading = true;
    return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(u64 *context) {
    forget(((struct task_struct *)context[0])->pid);
    return 0;
}

SEC("tp_btf/cgroup_attach_task")
int on_move(u64 *context) {
    struct task_struct *task = (void *)context[2];
    struct thread *t = known_thread(task->pid);
    if (!t || t->cgroup == BPF_CORE_READ(task, cgroups, dfl_cgrp, kn, id))
        return 0;
    struct sighting s = {.kind = SAW_MOVED, .time = bpf_ktime_get_ns(), .identity = t->identity};
    struct scope *scope = scope_of(t->cgroup);
    if (scope)
        submit(scope, &s, sizeof s);
    return 0;
}

// The hooks below are attached to each cgroup, and cost nothing outside it. They see the kernel's
// copy of an address, also of an attempt that fails.

static __always_inline int see_peer(struct bpf_sock_addr *peer, enum kind kind, int family) {
    struct scope *scope = own_scope();
    if (!scope)
        return ALLOW;
    struct sighting s = {.value = peer->protocol, .port = bpf_ntohs(peer->user_port)};
    if (family == AF_INET) {
        map_ipv4(s.address, peer->user_ip4);
    } else {
        u32 words[] = {peer->user_ip6[0], peer->user_ip6[1], peer->user_ip6[2], peer->user_ip6[3]};
        __builtin_memcpy(s.address, words, sizeof words);
    }
    sign(&s, kind);
    submit(scope, &s, sizeof s);
    return ALLOW;
}

SEC("cgroup/connect4")
int on_connect4(struct bpf_sock_addr *peer) { return see_peer(peer, SAW_CONNECT, AF_INET); }

SEC("cgroup/connect6")
int on_connect6(struct bpf_sock_addr *peer) { return see_peer(peer, SAW_CONNECT, AF_INET6); }

SEC("cgroup/sendmsg4")
int on_datagram4(struct bpf_sock_addr *peer) { return see_peer(peer, SAW_DATAGRAM, AF_INET); }

SEC("cgroup/sendmsg6")
int on_datagram6(struct bpf_sock_addr *peer) { return see_peer(peer, SAW_DATAGRAM, AF_INET6); }
