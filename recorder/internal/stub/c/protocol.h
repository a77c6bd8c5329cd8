// What the stub and the supervisor exchange. It is private to one build and free to change; the Go
// side is generated from this file.
//
// All processes of a recording share one memory file: a struct tree, then lessons, then the plans
// of executable files, then a ring for each process. No descriptor stays open in a guest. When the
// stub has to pass one or get one, it connects to the supervisor's socket for that moment.
#pragma once

#include <stdint.h>

enum {
    MAX_SLOTS = 1024, // processes that are alive, or whose rings are not yet drained
    ROOT_SLOT = 0,    // of the recorded command; a container's recording leaves it empty
    PRINT_LOCKS = 64,
    MAX_SHARES = 24,
    MAX_CPUID_MASKS = 16,
    MAX_STREAM_FDS = 64,
    MAX_DETOUR_CODE = 48,
    MAX_PROBE_CHOICES = 2,
    MAX_LESSONS = 512,
    MAX_GRANTS = 64,
    POSITION_BITS = 40, // of a position in a connection's input; those above name the connection
    DIGEST_SIZE = 32,
    XSAVE_SIZE = 2688,

    LESSONS_OFFSET = 256 << 10,
    PLANS_OFFSET = 320 << 10,
    RINGS_OFFSET = 16 << 20,
    RING_HEADER_SIZE = 4096,
    RING_DATA_SIZE = 2 << 20,
    RING_STRIDE = RING_HEADER_SIZE + RING_DATA_SIZE,
    MAX_RECORD_DATA = 64 << 10,
};

// The last variable in a new stub's environment: "TREE_FD,SLOT,PROGRAM_FD,PATH". Where PROGRAM_FD
// is empty, the stub opens PATH itself, and where SLOT is, it claims one. FREEZE_OPTION may come
// before all that.
#define LAUNCH_VARIABLE "REPRISE_LAUNCH="
// As a launcher's first argument: the command is started for a snapshot.
#define FREEZE_OPTION "--freeze"
// Where the supervisor of a container listens, and where the stub is, as seen from within.
#define SANDBOX_LAUNCHER "/.reprise/launch"
#define SANDBOX_SOCKET "/.reprise/socket"

enum slot_state { SLOT_FREE, SLOT_CLAIMED, SLOT_IN_USE, SLOT_ABANDONED };
enum slot_role { ROLE_GUEST, ROLE_COPIER };

// A stub claims the slot of a process that it is about to start. Only the supervisor frees one.
struct slot {
    uint32_t state, role, log, pid; // a copier's log is its keyframe
    uint32_t frozen;                // a futex: the copier has all that the guest might still change
    uint32_t ringless;              // the process had no room to map its ring
    uint32_t freezes;               // at its first accept; see freeze.h
    uint32_t unused;
    uint64_t notices; // a bit for each hash of something that another process may have changed
    uint64_t shares[MAX_SHARES]; // a hash of each thing that it maps shared; see partners.c
};

struct file_id {
    uint64_t device, inode;
};

struct cpuid_mask {
    uint32_t leaf, subleaf, reg, keep;
};

struct tree {
    uint32_t doorbell;   // the futex on which the supervisor sleeps
    uint32_t idle;       // it sleeps with no timeout, so the next record must ring
    uint32_t heartbeat;  // moves while it works
    uint32_t closed;     // the recording is over
    uint8_t secret[16];  // admits a request
    uint8_t address[32]; // of its socket: a path, or else a name in the abstract namespace
    uint32_t paused;     // no program logs, until it is asked for a keyframe
    uint32_t optional;   // a first program that cannot be recorded runs all the same
    uint32_t cpu;        // the one that guests are shown
    uint32_t masks;
    uint32_t logs;    // how many are numbered
    uint32_t planned; // bytes of plans
    struct cpuid_mask mask[MAX_CPUID_MASKS];

    uint64_t origin;                // the one that the supervisor has, or 0
    uint64_t order;                 // numbers new processes, and writes to streams
    uint32_t printing[PRINT_LOCKS]; // held around such a write; all but the first are for calls
    uint32_t lease;    // the log of the process whose turn it is at shared memory, or 0
    uint32_t wanted;   // another process waits for the lease
    uint32_t leases;   // how often it was taken
    uint32_t renewals; // moves while its holder runs
    uint32_t processes;
    uint32_t reach;   // no slot from here on has ever been used
    uint32_t lessons; // how many there are; they are only ever added to
    uint32_t nested;  // some process may be in another PID namespace than the supervisor
    uint32_t unused;
    struct slot slot[MAX_SLOTS];
};

_Static_assert(sizeof(struct tree) <= LESSONS_OFFSET, "the tree's layout");

// Output that a replay makes again. The last two are those of a process that is started for one
// call.
enum stream { STREAM_STDOUT = 1, STREAM_STDERR, STREAM_REPLY, STREAM_CALL_STDERR };
enum { STREAMS = STREAM_CALL_STDERR };

struct outputs {
    struct file_id file[STREAMS];
    uint64_t call; // the log of the process that was started for the call, or 0
};

struct stream_fd {
    uint32_t fd, stream;
};

enum keyframe_wish {
    KEYFRAME_NOW = 1 << 0,
    KEYFRAME_AFTER_RESPONSE = 1 << 1, // when the least of a call's data is in use
    KEYFRAME_IN_PLACE = 1 << 2,       // with no copier
    KEYFRAME_FORGET_FILES = 1 << 3,   // some that the stub was told about are not stored
    KEYFRAME_REAP = 1 << 4,           // the last copier has ended
    KEYFRAME_ENDS_GAP = 1 << 5, // so it cannot wait for the end of a call that reads a request
    KEYFRAME_PAUSE = 1 << 6,    // none: stop logging
    KEYFRAME_MARK = 1 << 7,     // none: if a thread is stuck in the guest's code, log where
};

struct ring {
    uint64_t head;  // bytes ever written
    uint32_t left;  // a gap_reason, while the process is frozen, or tries an unrecorded exec
    uint32_t error; // the errno for which the first program did not start
    uint32_t streams;
    uint32_t inherits; // a stub has filled in streams and outputs
    uint32_t unused[10];
    // The supervisor writes this cache line.
    uint64_t tail;     // bytes ever read
    uint32_t drained;  // the futex on which a stub waits for room
    uint32_t keyframe; // a keyframe_wish
    uint32_t spare[12];
    // By descriptor: the position up to which its input need not be logged.
    uint64_t grant[MAX_GRANTS];
    struct stream_fd stream[MAX_STREAM_FDS]; // for the next program
    struct outputs outputs;                  // likewise
};

// An event's record opens it, and the effects that follow belong to it. RECORD_EXIT comes after the
// effects of its call.
enum record_type {
    RECORD_SKIP,   // fills the end of the ring
    RECORD_THREAD, // struct record_event: number is the thread of the records that follow
    RECORD_ENTER,  // struct record_enter
    RECORD_EXIT,   // struct record_exit
    RECORD_CLOCK,  // struct record_clock
    RECORD_START,  // struct record_start, then the program's path

    // struct record_event
    RECORD_FORKED,       // number: pid
    RECORD_THREAD_START, //
    RECORD_THREAD_END,   //
    RECORD_INSTRUCTION,  // number: a site_kind
    RECORD_FAULT,        // number: signal
    RECORD_SIGNAL,       // number: signal
    RECORD_PREEMPT,      //
    RECORD_PROBE,        //
    RECORD_STEP,         // number: of instructions
    RECORD_CHILD,        // number: log, or 0 if it is not recorded; address: order
    RECORD_GAP,          // number: a gap_reason; address: its detail
    RECORD_KEYFRAME,     // number: the keyframe; address: whether a copier logs it
    RECORD_STATE,        // number: the keyframe that gets the records up to RECORD_STATE_END
    RECORD_STATE_END,    //
    RECORD_ORIGIN,       // as RECORD_STATE; address: names the state that a snapshot's copies share
    RECORD_RESTORED,     // the process begins with the origin that address names

    // struct record_socket, then data
    RECORD_ACCEPTED,
    RECORD_CONNECTED,  // data: the address
    RECORD_DUPLICATED, // size: the new descriptor
    RECORD_CLOSED,
    RECORD_SHUT_DOWN, // for writing
    RECORD_HUNG_UP,
    RECORD_SPLICED,     // size bytes went out without passing through memory
    RECORD_DRAINED,     // or came in so
    RECORD_TRANSMITTED, // as RECORD_SENT; data: how the buffer begins
    RECORD_RECEIVED,    // as RECORD_WRITE
    RECORD_SKIPPED,     // the same without data, under a grant

    // struct record_effect, then data
    RECORD_WRITE,
    RECORD_PAGES,      // a write of whole pages, which have often been seen before
    RECORD_IMAGE_READ, // a write from a public file of the container's root; value: its ctime
    RECORD_REGISTERS,  // value: a mask
    RECORD_VECTORS,    // data: an xsave area
    RECORD_MAP,        // value: protection
    RECORD_MAP_FILE,   // data: digest
    RECORD_MAP_SHARED, // data: a name
    RECORD_MAP_VIEW,   // a private mapping of the same
    RECORD_RELEASE,    // data: a name
    RECORD_UNMAP,
    RECORD_PROTECT,
    RECORD_REMAP, // offset: new address; value: new size
    RECORD_DISCARD,
    RECORD_COPY_FILE,  // data: digest
    RECORD_KEEP,       // data: a name
    RECORD_COPY_KEPT,  // data: a name
    RECORD_SENT,       // value: digest; offset: descriptor
    RECORD_WILL_PRINT, // stands in for the print if the process dies in the call
    RECORD_PRINT,      // value: stream; offset: order, as for its neighbours; data: how it begins
    RECORD_PRINT_DATA,
    RECORD_PRINT_LOST, // size bytes reached the stream without passing through memory
    RECORD_SAW,
    RECORD_VARIABLE,  // data: one of the Http_* variables of the call that begins
    RECORD_COMMANDED, // after those; value: the stream of its reply
    RECORD_LEARNED, // offset: of a site that was patched; value: its kind; data: its file's digest
    RECORD_CORE,    // value: the one that the thread has moved to
};

// Every record starts at a multiple of 8 bytes.
struct record {
    uint32_t type;
    uint32_t size; // with this header, without padding
};

struct record_enter {
    struct record header;
    uint64_t ticks;
    uint32_t digest, number;
    uint64_t args[6];
};

struct record_exit {
    struct record header;
    uint64_t ticks;
    int64_t result;
    uint64_t waited; // ticks, for the turn
};

// A whole clock_gettime that succeeded.
struct record_clock {
    struct record header;
    uint64_t ticks;
    uint32_t digest;
    int32_t clock;
    uint64_t address;
    uint8_t time[16];
};

struct record_start {
    struct record header;
    uint64_t ticks, pid, gate, probe, reserved, size;
};

struct record_event {
    struct record header;
    uint64_t ticks;
    uint32_t digest, number;
    uint64_t address;
};

struct record_effect {
    struct record header;
    uint64_t address, size, offset, value;
};

struct record_socket {
    struct record header;
    uint64_t ticks;
    uint32_t fd, digest;
    uint64_t address, size;
    uint64_t position; // in the connection's input, or 0 if that is not counted
    uint8_t tail[8];   // of a buffer that is longer than the data
};

enum gap_reason {
    GAP_NONE,
    GAP_RING_FULL,
    GAP_NO_ANSWER,
    GAP_PARENT, // the process was forked during a gap
    GAP_CALL,   // detail: the call's number, and above 32 bits its selecting argument
    GAP_FOREIGN_CALL,
    GAP_UNREADABLE_FILE,
    GAP_LARGE_FILE,
    GAP_DEVICE_MAPPING,
    GAP_CANNOT_PATCH,
    GAP_NO_MEMORY,
    GAP_NO_DESCRIPTOR,
    GAP_NO_PROC,
    GAP_TOO_MANY_MAPPINGS,
    GAP_LARGE_SHARING,
    GAP_LEASE_LOST,
    GAP_SHARED_ADDRESS_SPACE,
    GAP_PRIVILEGED_PROGRAM,
    GAP_FOREIGN_PROGRAM,
    GAP_UNSUPPORTED,
    GAP_PAUSED,
    GAP_CRASH_LOOP,
    GAP_FROZEN,
};

// All kinds but SITE_PROBE are those of package sites.
enum site_kind {
    SITE_PROBE,
    SITE_SYSCALL,
    SITE_CPUID,
    SITE_RDTSC,
    SITE_RDTSCP,
    SITE_RDRAND,
    SITE_RDSEED,
    SITE_RDPID,
    SITE_XGETBV,
    SITE_XSAVE,
};

// An instruction to rewrite. A file's plan is an array of these, sorted by offset. Plans are
// cached, so sites.Version has to change with this layout.
struct site {
    uint64_t fixups; // bit i: code[i] starts a rel32 that is relative to the jump's address
    uint32_t offset;
    uint8_t kind, length;
    uint8_t back, covers, size; // where the jump goes, what it overwrites, how long code is
    uint8_t unused[7];
    uint8_t code[MAX_DETOUR_CODE];
};

// A site that a server of the same function has found worth patching. That of a system call has
// only its kind and offset.
struct lesson {
    uint8_t digest[DIGEST_SIZE];
    struct site site;
};

_Static_assert(LESSONS_OFFSET + MAX_LESSONS * sizeof(struct lesson) <= PLANS_OFFSET,
               "the tree's layout");

enum request_kind {
    REQUEST_FILE,   // store the file whose descriptor comes along, and plan it
    REQUEST_READ,   // store it, if that is worth it now that `offset` bytes of it have been read
    REQUEST_LAUNCH, // send the descriptors of the stub's image and of the tree
    REQUEST_JOIN,   // the same for a container's launcher, which has no secret yet
    REQUEST_WATCH,  // the sender is the process of slot `offset`
    REQUEST_PROBE,  // plan a probe for the loop around `offset` in the file with `digest`
};

// The descriptors that come with the reply to a launch or a join.
enum { IMAGE_FD, TREE_FD };

struct request {
    uint8_t secret[16];
    uint32_t kind, offset;
    uint8_t digest[DIGEST_SIZE];
};

struct reply {
    uint32_t refusal; // a gap_reason
    uint32_t plan;    // offset in the tree's file
    uint32_t sites;
    uint32_t probes;
    uint8_t digest[DIGEST_SIZE];
    struct site probe[MAX_PROBE_CHOICES]; // the cheapest first
};
