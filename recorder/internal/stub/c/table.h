// What each system call reads and writes. The rows are generated from internal/syscalls.
#pragma once

#include "base.h"

enum call_support {
    CALL_UNKNOWN,
    CALL_RECORDED,
    CALL_REFUSED, // as by an older kernel
    CALL_GAP,     // passed through, at the price of a gap
    CALL_VARIES,  // with args[operand]
};

enum call_waits {
    WAITS_NEVER,
    WAITS_ON_FD,       // only if descriptor args[0] can block
    WAITS_UNLESS_ZERO, // unless the timeout in args[operand] is 0
    WAITS_MAYBE,
};

// What an argument points to. `size` is in bytes, and `count` names another argument.
enum arg_kind {
    ARG_VALUE,
    // Input, which is only noted for readers of the recording.
    ARG_STRING,
    ARG_IN,       // of `size`
    ARG_IN_SIZED, // of `count` bytes
    // Outgoing data, which is digested.
    ARG_SEND,      // `count` bytes
    ARG_SEND_IOV,  // through `count` iovecs
    ARG_SEND_MSG,  // through a msghdr
    ARG_SEND_MMSG, // through `count` mmsghdrs
    // What the kernel writes, which is logged.
    ARG_OUT,         // `size`, which it may also read
    ARG_OUT_ARRAY,   // `count` such elements
    ARG_OUT_RESULT,  // room for `count` elements, of which the result says how many are written
    ARG_OUT_SOCKLEN, // a buffer whose length `count` points to
    ARG_OUT_BITS,    // `count` bits, in whole words
    ARG_OUT_PAGES,   // a byte for each page of `count` bytes
    ARG_OUT_MESSAGE, // a word, then as ARG_OUT_RESULT
    ARG_RECEIVE_IOV,
    ARG_RECEIVE_MSG,
    ARG_RECEIVE_MMSG,
    // A signal mask that holds during the call.
    ARG_SIGMASK,
    ARG_SIGMASK_PAIR, // behind a pointer and a size
};

#define KIND(kind) (1U << (kind))
#define KINDS(first, last) (2 * KIND(last) - KIND(first))
#define NOTED_KINDS KINDS(ARG_STRING, ARG_SEND_MMSG)
#define SENT_KINDS KINDS(ARG_SEND, ARG_SEND_MMSG)
#define WRITTEN_KINDS KINDS(ARG_SEND_MMSG, ARG_RECEIVE_MMSG)
#define MASK_KINDS KINDS(ARG_SIGMASK, ARG_SIGMASK_PAIR)

struct call_arg {
    u8 kind, count;
    u16 size;
};

struct call_spec {
    u8 support, waits, operand, arity;
    u32 kinds; // of all its arguments
    struct call_arg args[6];
};

// Returns the row of a call or of its variant. One that is not known has CALL_UNKNOWN.
const struct call_spec *call_lookup(u32 number, const u64 *args);
// Returns the argument that selects a call's variant, or -1 if it has none.
int call_selector(u32 number);
