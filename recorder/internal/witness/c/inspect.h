// Reading the kernel's own account of a task. None of this is on the path of an ordinary call.
#pragma once

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "protocol.h"

#define MAX_PATH 2048 // a power of two
#define MAX_NAME 256
#define MAX_DEPTH 40 // in names and mounts
#define MAX_DETAIL 512

// A sighting with room for its text.
struct statement {
    struct sighting sighting;
    char text[MAX_PATH + MAX_NAME + MAX_DETAIL];
};

static __always_inline u32 number_at(struct pid *pid, u32 level) {
    int number = 0;
    if (pid && level <= BPF_CORE_READ(pid, level))
        bpf_probe_read_kernel(&number, sizeof number,
                              (char *)&pid->numbers[0].nr +
                                  level * bpf_core_type_size(struct upid));
    return number;
}

static __always_inline void identify(struct identity *id, struct task_struct *task) {
    struct pid *own = BPF_CORE_READ(task, thread_pid);
    u32 level = BPF_CORE_READ(own, level);
    id->thread = number_at(own, level);
    id->process = number_at(BPF_CORE_READ(task, group_leader, thread_pid), level);
    id->parent = number_at(BPF_CORE_READ(task, real_parent, group_leader, thread_pid), level);
    id->task = BPF_CORE_READ(task, pid);
}

static __always_inline struct file *file_at(struct task_struct *task, u32 fd) {
    struct fdtable *table = BPF_CORE_READ(task, files, fdt);
    struct file *file = NULL;
    if (fd < BPF_CORE_READ(table, max_fds))
        bpf_probe_read_kernel(&file, sizeof file, BPF_CORE_READ(table, fd) + fd);
    return file;
}

static __always_inline struct socket *socket_at(struct task_struct *task, u32 fd) {
    struct file *file = file_at(task, fd);
    struct socket *socket = BPF_CORE_READ(file, private_data);
    return file && BPF_CORE_READ(socket, file) == file ? socket : NULL;
}

static __always_inline void map_ipv4(u8 address[16], u32 ipv4) {
    address[10] = address[11] = 0xff;
    __builtin_memcpy(address + 12, &ipv4, sizeof ipv4);
}

// Gives a statement the path of a file below the task's root, with all links resolved. bpf_d_path
// is refused to tracepoints.
static __noinline void state_path(struct statement *s, struct task_struct *task,
                                  struct file *file) {
    struct dentry *dentry = BPF_CORE_READ(file, f_path.dentry);
    struct vfsmount *at = BPF_CORE_READ(file, f_path.mnt);
    struct dentry *root = BPF_CORE_READ(task, fs, root.dentry);
    struct vfsmount *root_at = BPF_CORE_READ(task, fs, root.mnt);
    u64 mount_offset =
        __builtin_preserve_field_info(((struct mount *)0)->mnt, BPF_FIELD_BYTE_OFFSET);
    // The size lives in the map, where the verifier does not follow each value that it may have.
    volatile u16 *size = &s->sighting.path_size;
    for (int depth = 0; depth < MAX_DEPTH && *size < MAX_PATH; depth++) {
        if (dentry == root && at == root_at)
            return;
        if (dentry == BPF_CORE_READ(at, mnt_root)) {
            struct mount *mount = (void *)at - mount_offset;
            struct mount *outer = BPF_CORE_READ(mount, mnt_parent);
            if (outer == mount)
                return;
            dentry = BPF_CORE_READ(mount, mnt_mountpoint);
            at = (void *)outer + mount_offset;
            continue;
        }
        long length = bpf_probe_read_kernel_str(s->text + (*size & (MAX_PATH - 1)), MAX_NAME,
                                                BPF_CORE_READ(dentry, d_name.name));
        if (length <= 0)
            break;
        *size += length;
        struct dentry *parent = BPF_CORE_READ(dentry, d_parent);
        if (parent == dentry) // it is in no folder, as a memfd
            return;
        dentry = parent;
    }
    s->sighting.path_is_cut = true;
}

static __always_inline char *detail_of(struct statement *s) {
    u64 size = s->sighting.path_size;
    barrier_var(size);
    return s->text + (size < MAX_PATH + MAX_NAME ? size : MAX_PATH + MAX_NAME);
}

static __always_inline void state_string(struct statement *s, u64 address) {
    long size = bpf_probe_read_user_str(detail_of(s), MAX_DETAIL, (void *)address);
    s->sighting.detail_size = size > 0 ? size - 1 : 0;
}

static __always_inline void state_arguments(struct statement *s, struct task_struct *task) {
    u64 start = BPF_CORE_READ(task, mm, arg_start), size = BPF_CORE_READ(task, mm, arg_end) - start;
    size = size < MAX_DETAIL ? size : MAX_DETAIL - 1;
    barrier_var(size);
    if (bpf_probe_read_user(detail_of(s), size & (MAX_DETAIL - 1), (void *)start) == 0)
        s->sighting.detail_size = size;
}
