// Access to memory that a guest named. A bad address gives false, and the caller answers EFAULT.
#pragma once

#include "entry.h"
#include "log.h"

static inline bool guest_read(void *to, u64 from, u64 size) {
    return fallible_copy(to, (void *)from, size) == 0;
}

// Writes without logging.
static inline bool guest_write(u64 to, const void *from, u64 size) {
    return fallible_copy((void *)to, from, size) == 0;
}

// Writes and logs.
static inline bool guest_set(u64 to, const void *from, u64 size) {
    if (!guest_write(to, from, size))
        return false;
    log_write(to, size);
    return true;
}

static inline bool guest_can_write(u64 address) { return fallible_touch((void *)address) == 0; }

// Copies a string with its NUL, if that fits.
static inline bool guest_read_string(char *to, u64 from, u64 room) {
    long length = fallible_string_length((char *)from, room);
    return length >= 0 && (u64)length < room && guest_read(to, from, length + 1);
}
