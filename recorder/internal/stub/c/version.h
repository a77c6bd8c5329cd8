// Tells one state of a file from another without reading it.
#pragma once

#include <sys/stat.h>

#include "clock.h"

static inline bool same_version(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_size == b->st_size &&
           a->st_ctim.tv_sec == b->st_ctim.tv_sec && a->st_ctim.tv_nsec == b->st_ctim.tv_nsec;
}

static inline i64 seconds_since(struct timespec time) {
    struct timespec now;
    clock_read(CLOCK_REALTIME_COARSE, &now);
    return now.tv_sec - time.tv_sec;
}

// A fresh file can change within one step of its time stamp, and keep its version.
static inline bool is_settled(const struct stat *st) { return seconds_since(st->st_ctim) >= 2; }
