// A walk over the buffers of a guest's iovec array.
#pragma once

#include <sys/uio.h>

#include "guest.h"

#define MAX_IOVECS 1024

struct iovec_walk {
    u64 array, count;
    u64 bytes; // the walk ends after this many
};

// Gives the next buffer that is not empty, cut to the bytes that remain.
static inline bool iovec_next(struct iovec_walk *w, struct range *buffer) {
    struct iovec v;
    while (w->count && w->count <= MAX_IOVECS && w->bytes && guest_read(&v, w->array, sizeof v)) {
        w->array += sizeof v;
        w->count--;
        u64 size = min(v.iov_len, w->bytes);
        w->bytes -= size;
        *buffer = (struct range){(u64)v.iov_base, (u64)v.iov_base + size};
        if (size)
            return true;
    }
    return false;
}
