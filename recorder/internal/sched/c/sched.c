// Reports what runs on the cores that a recording's guests use, and when those are ready to run.

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

// The kernel lets only a program with a licence that suits the GPL read its tasks.
char licence[] SEC("license") = "Dual MIT/GPL";

#define MAX_CORES 4096
#define MAX_GUESTS 8192
#define MAX_NAMESPACE_DEPTH 8
#define TASK_RUNNING 0

// What is read of the kernel's structures. The loader finds where the fields are.
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct ns_common {
    unsigned int inum;
};
struct pid_namespace {
    struct ns_common ns;
};
struct upid {
    int nr;
    struct pid_namespace *ns;
};
struct pid {
    unsigned int level;
    struct upid numbers[];
};
struct task_struct {
    unsigned int __state;
    int wake_cpu;
    struct task_struct *real_parent, *group_leader;
    struct pid *thread_pid;
    char comm[16];
};
#pragma clang attribute pop

enum operation : __u8 {
    WOKEN,     // a guest is ready to run
    PREEMPTED, // a guest has lost the core, and is still ready
    RUNS,      // a task has got the core
    HAS_RUN,   // a task has had the core since before that was in use
};

struct event {
    __u64 time;
    __u32 process; // as the supervisor sees it, or 0
    __u32 thread;  // as it sees itself; 0 is the idle task
    __u16 core;
    enum operation operation;
    __u8 name[16];
};

enum use { UNUSED, JUST_USED, USED };

// These are pid namespaces: the supervisor's, and one whose tasks are all guests, or 0.
volatile __u32 own_namespace, guest_namespace;
// This is set once an event has not fitted. None is added from then on.
volatile __u32 overflowed;

// All cores share one buffer, so the memory goes to those that are in use.
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __type(value, struct event);
} events SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, MAX_CORES);
    __type(key, __u32);
    __type(value, enum use);
} cores SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, MAX_GUESTS);
    __type(key, __u32);
    __type(value, __u8);
} guests SEC(".maps");

static __always_inline struct upid *number_at(struct pid *pid, __u32 level) {
    return (void *)pid + bpf_core_field_offset(pid->numbers) +
           level * bpf_core_type_size(struct upid);
}

static __always_inline struct upid *innermost(struct task_struct *task) {
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    return number_at(pid, BPF_CORE_READ(pid, level));
}

static __always_inline __u32 process_of(struct task_struct *task) {
    struct pid *pid = BPF_CORE_READ(task, group_leader, thread_pid);
    __u32 deepest = BPF_CORE_READ(pid, level);
    for (__u32 level = 0; level < MAX_NAMESPACE_DEPTH && level <= deepest; level++) {
        struct upid *number = number_at(pid, level);
        if (BPF_CORE_READ(number, ns, ns.inum) == own_namespace)
            return BPF_CORE_READ(number, nr);
    }
    return 0;
}

// A process may be over before the supervisor has heard of it, so its parent and its container
// count too.
static __always_inline bool is_guest(struct task_struct *task) {
    __u32 process = process_of(task);
    if (!process)
        return false;
    if (bpf_map_lookup_elem(&guests, &process))
        return true;
    struct upid *number = innermost(task);
    if (guest_namespace)
        return BPF_CORE_READ(number, ns, ns.inum) == guest_namespace;
    __u32 parent = process_of(BPF_CORE_READ(task, real_parent));
    return bpf_map_lookup_elem(&guests, &parent);
}

static __always_inline void report(enum operation operation, struct task_struct *task, __u32 core) {
    struct event *e = overflowed ? NULL : bpf_ringbuf_reserve(&events, sizeof *e, 0);
    if (!e) {
        overflowed = true;
        return;
    }
    struct upid *number = innermost(task);
    e->time = bpf_ktime_get_ns();
    e->process = process_of(task);
    e->thread = BPF_CORE_READ(number, nr);
    e->core = core;
    e->operation = operation;
    bpf_core_read(e->name, sizeof e->name, &task->comm);
    // To wake the reader would be to schedule, from within the scheduler.
    bpf_ringbuf_submit(e, BPF_RB_NO_WAKEUP);
}

static __always_inline int on_ready(struct task_struct *task) {
    __u32 core = BPF_CORE_READ(task, wake_cpu);
    enum use *use = bpf_map_lookup_elem(&cores, &core);
    if (!use || !is_guest(task))
        return 0;
    if (*use == UNUSED)
        *use = JUST_USED;
    report(WOKEN, task, core);
    return 0;
}

SEC("raw_tp/sched_wakeup")
int BPF_PROG(on_wakeup, struct task_struct *task) { return on_ready(task); }

SEC("raw_tp/sched_wakeup_new")
int BPF_PROG(on_birth, struct task_struct *task) { return on_ready(task); }

SEC("raw_tp/sched_switch")
int BPF_PROG(on_switch, bool preempted, struct task_struct *previous, struct task_struct *next) {
    __u32 core = bpf_get_smp_processor_id();
    enum use *use = bpf_map_lookup_elem(&cores, &core);
    if (!use)
        return 0;
    bool was_guest = is_guest(previous);
    if (*use == UNUSED && !was_guest && !is_guest(next))
        return 0;
    if (*use != USED)
        report(HAS_RUN, previous, core);
    *use = USED;
    if (was_guest && (preempted || BPF_CORE_READ(previous, __state) == TASK_RUNNING))
        report(PREEMPTED, previous, core);
    report(RUNS, next, core);
    return 0;
}
