// The few members of the kernel's types that the witness reads. The loader finds their real
// offsets.
#pragma once

#include <linux/types.h>
#include <stdbool.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;
typedef __s64 i64;

#define TS_COMPAT 0x2
#define SYSCALL_WORK_USER_DISPATCH (1 << 5)
#define FMODE_WRITE 0x2
#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define SOCK_SEQPACKET 5

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs {
    unsigned long di, si, dx, r10, r8, orig_ax, ip;
};

struct upid {
    int nr;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct qstr {
    const unsigned char *name;
};

struct dentry {
    struct dentry *d_parent;
    struct qstr d_name;
};

struct vfsmount {
    struct dentry *mnt_root;
};

struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
};

struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};

struct super_block {
    u32 s_dev;
};

struct inode {
    unsigned long i_ino;
    struct super_block *i_sb;
};

struct file {
    struct path f_path;
    struct inode *f_inode;
    unsigned int f_mode;
    void *private_data;
};

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct fs_struct {
    struct path root;
};

struct mm_struct {
    unsigned long arg_start, arg_end;
};

typedef struct {
    u32 val;
} kuid_t;

struct cred {
    kuid_t euid;
};

struct thread_info {
    unsigned long syscall_work;
    u32 status;
};

struct syscall_user_dispatch {
    char *selector;
    unsigned long offset, len;
};

struct task_struct {
    struct thread_info thread_info;
    struct syscall_user_dispatch syscall_dispatch;
    unsigned int ptrace;
    int pid;
    struct task_struct *group_leader, *real_parent;
    struct pid *thread_pid;
    struct mm_struct *mm;
    struct fs_struct *fs;
    struct files_struct *files;
    const struct cred *cred;
    struct css_set *cgroups;
};

struct linux_binprm {
    struct file *file;
};

struct in6_addr {
    u8 bytes[16];
};

struct sock_common {
    u32 skc_daddr;
    u16 skc_num, skc_family;
    struct in6_addr skc_v6_daddr;
};

struct sock {
    struct sock_common __sk_common;
    struct pid *sk_peer_pid;
};

struct socket {
    short type;
    struct file *file;
    struct sock *sk;
};

struct kernfs_node {
    u64 id;
};

struct cgroup {
    struct kernfs_node *kn;
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

#pragma clang attribute pop
