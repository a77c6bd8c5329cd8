// What the replayer and an executor exchange over their socket. It is private to one build; the Go
// side is generated from this file.
#pragma once

#include <stdint.h>

enum {
    // An executor's descriptors.
    CHANNEL_FD = 0,
    FILES_FD = 1,  // read-only: the recording's files
    SHARED_FD = 2, // memory that is mapped more than once, and what guests wrote to files

    WRITES_THROUGH = 4, // is added to a mapping's descriptor, to make it shared

    MAX_THREADS = 16384,
    MAX_DATA = 256 << 10, // after a command or a report
    REGISTERS = 20,
    XSAVE_SIZE = 2688,
};

enum operation {
    OP_CONFINE,   // data: a seccomp filter
    OP_GATES,     // address, offset: where guests jump for calls and for probes
    OP_THREAD,    // value: the thread that later commands apply to
    OP_RUN,       // value: an arrival; offset: its digest; size: seconds of CPU time allowed
    OP_ENTER,     // size: as for OP_RUN; checks nothing, and gives a struct stop
    OP_STEPS,     // value: how many instructions the next run may take
    OP_RESULT,    // value: rax
    OP_REGISTERS, // value: a mask; data
    OP_VECTORS,   // data: an xsave area
    OP_WRITE,     // address; data
    OP_COPY,      // address, size; offset in the descriptor that is value
    OP_KEEP,      // address, size; offset in SHARED_FD
    OP_MAP,       // address, size, offset; value: protection, and above 32 bits 1 + a descriptor
    OP_UNMAP,
    OP_PROTECT,
    OP_REMAP, // offset: new address; value: new size
    OP_DISCARD,
    OP_CHECK,        // address, size; value: digest
    OP_PRINT,        // address, size; value: stream
    OP_ECHO,         // data; value: stream
    OP_FETCH,        // address, size; what cannot be read is left out
    OP_FETCH_THREAD, // gives the registers, then an xsave area
    OP_FORK,         // the child's channel comes along
    OP_SYNC,
};

// How a thread leaves the guest's code. Values below these are the numbers of signals.
enum arrival { ARRIVAL_CALL = 256, ARRIVAL_PROBE, ARRIVAL_STEP, ARRIVAL_TIMEOUT };

struct command {
    uint32_t operation;
    uint32_t length; // of the data that follows, which is padded to 8 bytes
    uint64_t event;
    uint64_t address, size, offset, value;
};

enum report_kind {
    REPORT_OUTPUT,  // value: stream; data
    REPORT_FETCHED, // data
    REPORT_SYNCED,
    // After any of these the executor exits. Their data is a struct failure.
    REPORT_ARRIVAL, // value: the arrival that came
    REPORT_OUTPUT_DIFFERS,
    REPORT_ERROR, // value: errno
};

struct report {
    uint32_t kind, length;
    uint64_t value;
};

struct stop {
    uint64_t arrival, fault;
    uint64_t registers[REGISTERS];
};

struct failure {
    struct command command;
    uint64_t registers[REGISTERS];
    uint64_t fault; // the address that a faulting instruction touched
};
