// What the programs share with the Go side, which gets these types from bpf2go.
#pragma once

#include "kernel.h"

#define CALL_NUMBERS 1024
#define FOREIGN_CALL (1 << 16)

// As in package testimony.
enum kind {
    SAW_EXEC = 1,
    SAW_LOAD,
    SAW_CONNECT,
    SAW_DATAGRAM,
    SAW_ACCEPT,
    SAW_OPEN,
    SAW_PRIVILEGE,
    SAW_TAMPER,
    SAW_BYPASS,
    SAW_CALLS,
    SAW_MOVED,
};

// What is done about a system call that has succeeded.
enum treatment {
    TREAT_COUNT = 1,
    TREAT_PRIVILEGE = 2,
};

// A scope is a cgroup that is watched.
struct scope {
    u64 cgroup;
    u64 lost;
    u64 stub_inode;
    u32 stub_device;
    u32 listener; // the process that made the supervisor's socket, as it knows itself
    u32 key;
    u32 unused;
};

struct identity {
    u32 process, thread, parent; // as the thread knows them
    u32 task;                    // as the kernel does
};

struct tally {
    u64 began;
    u32 count, sum, hash;
    u32 jiffy; // at which it began
};

// A thread is one whose calls the stub intercepts, or did.
struct thread {
    struct tally tally;
    struct identity identity;
    u64 cgroup;
    u64 dispatch; // a digest of its settings
    u32 key;
    u32 bypassed; // the jiffy of the last report of that
    u32 loading;  // it has executed the stub, which has not mapped the program yet
    u32 unused;
};

// A sighting may be followed by a path, from its last name to its first, and by a detail.
struct sighting {
    u64 time;
    i64 value;
    struct identity identity;
    struct tally tally;
    u32 kind, call;
    u8 address[16];
    u16 port;
    u16 path_size, detail_size;
    u16 path_is_cut;
};
