// What every part of the stub needs in place of a C library.
//
// The stub is compiled for general registers only, so a guest's vector registers stay live while it
// runs. It is never relocated, so no initialised datum may hold a pointer.
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdnoreturn.h>
#include <sys/syscall.h>
#include <time.h>

#pragma GCC visibility push(hidden)

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int32_t i32;
typedef int64_t i64;

#define PAGE 4096UL
#define KIB 1024UL
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
#define MILLISECOND 1000000L // in nanoseconds
#define SECOND (1000 * MILLISECOND)
#define PATH_SIZE 4096

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
// A return is mispredicted after each real system call, so the common path has none to make.
#define FAST_PATH inline __attribute__((always_inline))
#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)

#define load(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define store(p, v) __atomic_store_n(p, v, __ATOMIC_RELEASE)
#define exchange(p, v) __atomic_exchange_n(p, v, __ATOMIC_SEQ_CST)
#define increment(p) __atomic_add_fetch(p, 1, __ATOMIC_SEQ_CST)
#define replace(p, old, new) __sync_bool_compare_and_swap(p, old, new)

struct range {
    u64 start, end;
};

static inline u64 min(u64 a, u64 b) { return a < b ? a : b; }
static inline u64 max(u64 a, u64 b) { return a > b ? a : b; }
static inline u64 align_down(u64 n, u64 unit) { return n & -unit; }
static inline u64 align_up(u64 n, u64 unit) { return (n + unit - 1) & -unit; }
static inline u64 size_of(struct range r) { return r.end - r.start; }
static inline bool contains(struct range r, u64 address) { return address - r.start < size_of(r); }

static inline struct range pages_of(u64 address, u64 size) {
    return (struct range){align_down(address, PAGE), align_up(address + size, PAGE)};
}

// An empty intersection has its start at or past its end.
static inline struct range intersect(struct range a, struct range b) {
    return (struct range){max(a.start, b.start), min(a.end, b.end)};
}
static inline bool is_empty(struct range r) { return r.start >= r.end; }

static inline long system_call(long number, u64 a, u64 b, u64 c, u64 d, u64 e, u64 f) {
    register u64 r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

// sys(name, args...) makes a system call of the stub's own. An error comes back as -errno.
#define sys(...) sys_padded(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define sys_padded(name, a, b, c, d, e, f, ...)                                                    \
    system_call(SYS_##name, (u64)(a), (u64)(b), (u64)(c), (u64)(d), (u64)(e), (u64)(f))

static inline long sys_with(long number, const u64 a[6]) {
    return system_call(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

static inline bool failed(long result) { return (u64)result > -4096UL; }

// Time-stamp ticks serve for event times and time slices. The supervisor converts them.
static inline u64 ticks(void) { return __builtin_ia32_rdtsc(); }

static inline struct timespec duration(long nanoseconds) {
    return (struct timespec){nanoseconds / SECOND, nanoseconds % SECOND};
}

void *memcpy(void *to, const void *from, size_t size);
void *memmove(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);
int memcmp(const void *a, const void *b, size_t size);
size_t strlen(const char *s);

bool equal(const char *a, const char *b);
// Returns what follows prefix in s, or NULL if s does not start with it.
const char *after_prefix(const char *s, const char *prefix);
// Returns the value of the variable that starts with prefix, which includes the =, or NULL.
const char *find_variable(char **envp, const char *prefix);
// Reads a number at *s, and moves *s past it.
u64 parse_number(const char **s, unsigned base);
// These write at `to`, end with a NUL, and return its address.
char *append_text(char *to, const char *s);
char *append_number(char *to, u64 n);
