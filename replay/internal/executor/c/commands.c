#include <linux/mman.h>
#include <linux/prctl.h>
#include <linux/sched.h>
#include <signal.h>

#include "executor.h"

#define PRIVATE_MAPPING (MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE)

// These touch the guest's memory, and are run by attempt, since a recording may name any address.

static void write_memory(const struct command *c) { memcpy((void *)c->address, c + 1, c->length); }

static void compare_memory(const struct command *c) {
    for (uint32_t i = 0; i < c->length; i++)
        if (((uint8_t *)c->address)[i] != ((uint8_t *)(c + 1))[i])
            escape(true);
}

static void check_memory(const struct command *c) {
    if (crc32c((void *)c->address, c->size) != c->value)
        escape(true);
}

static void report_memory(const struct command *c) {
    static uint8_t piece[MAX_DATA];
    enum report_kind kind = c->operation == OP_PRINT ? REPORT_OUTPUT : REPORT_FETCHED;
    for (uint64_t done = 0, size; done < c->size; done += size) {
        size = c->size - done < sizeof piece ? c->size - done : sizeof piece;
        report(kind, c->value, memcpy(piece, (void *)(c->address + done), size), size);
    }
}

static long guarded(void (*function)(const struct command *), const struct command *c) {
    return attempt(function, c) ? -EFAULT : 0;
}

static void set_gate(uint64_t gate, const char *target) {
    static const uint8_t jump_through_next_word[] = {0xff, 0x25, 0, 0, 0, 0};
    memcpy((void *)gate, jump_through_next_word, sizeof jump_through_next_word);
    memcpy((void *)(gate + sizeof jump_through_next_word), &target, sizeof target);
}

// The replayer has mapped the pages.
static void write_gates(const struct command *c) {
    set_gate(c->address, call_arrival);
    set_gate(c->offset, probe_arrival);
}

static long map(const struct command *c) {
    int backing = c->value >> 32, fd = (backing & ~WRITES_THROUGH) - 1;
    int flags = backing & WRITES_THROUGH ? MAP_SHARED | MAP_FIXED
                                         : PRIVATE_MAPPING | (fd < 0 ? MAP_ANONYMOUS : 0);
    return call(mmap, c->address, c->size, (uint32_t)c->value, flags, fd, c->offset);
}

static long transfer(long read_or_write, int fd, const struct command *c) {
    for (uint64_t done = 0; done < c->size;) {
        long n =
            kernel(fd, c->address + done, c->size - done, c->offset + done, 0, 0, read_or_write);
        if (n <= 0)
            return n ? n : -EIO;
        done += n;
    }
    return 0;
}

static long remap(const struct command *c) {
    int flags = c->offset == c->address ? 0 : MREMAP_MAYMOVE | MREMAP_FIXED;
    return call(mremap, c->address, c->size, c->value, flags, c->offset);
}

// The child is the replayer's, like its parent, and gets a channel of its own.
static long fork_executor(void) {
    int channel = take_descriptor();
    long pid = call(clone, CLONE_PARENT | SIGCHLD);
    if (pid == 0) {
        call(dup2, channel, CHANNEL_FD);
        call(prctl, PR_SET_PDEATHSIG, SIGKILL);
        start_timer();
    }
    call(close, channel);
    return pid;
}

// A range with holes is changed as far as it can be, as it was when it was recorded.
static long despite_holes(long result) { return result == -ENOMEM ? 0 : result; }

static long execute(const struct command *c) {
    switch (c->operation) {
    case OP_CONFINE:
        return confine(c);
    case OP_GATES:
        return guarded(write_gates, c);
    case OP_THREAD:
        return guarded(select_thread, c);
    case OP_RUN:
        run_thread(c);
        return 0;
    case OP_ENTER:
        enter_thread(c);
        return 0;
    case OP_STEPS:
        steps_left = c->value;
        return 0;
    case OP_RESULT:
        registers[RAX] = c->value;
        return 0;
    case OP_REGISTERS:
        return guarded(set_registers, c);
    case OP_VECTORS:
        return guarded(set_vectors, c);
    case OP_WRITE:
        // A recorder may log more than was written, and that part may be read-only.
        return attempt(write_memory, c) ? guarded(compare_memory, c) : 0;
    case OP_COPY:
        return transfer(SYS_pread64, c->value, c);
    case OP_KEEP:
        return transfer(SYS_pwrite64, SHARED_FD, c);
    case OP_MAP:
        return map(c);
    case OP_UNMAP:
        return call(munmap, c->address, c->size);
    case OP_PROTECT:
        return despite_holes(call(mprotect, c->address, c->size, c->value));
    case OP_REMAP:
        return remap(c);
    case OP_DISCARD:
        return despite_holes(call(madvise, c->address, c->size, MADV_DONTNEED));
    case OP_CHECK:
        if (attempt(check_memory, c))
            fail(REPORT_OUTPUT_DIFFERS, 0, c);
        return 0;
    case OP_PRINT:
        return guarded(report_memory, c);
    case OP_FETCH:
        attempt(report_memory, c);
        return 0;
    case OP_FETCH_THREAD:
        return guarded(report_thread, c);
    case OP_ECHO:
        report(REPORT_OUTPUT, c->value, c + 1, c->length);
        return 0;
    case OP_FORK:
        return fork_executor();
    case OP_SYNC:
        report(REPORT_SYNCED, 0, NULL, 0);
        return 0;
    default:
        return -EINVAL;
    }
}

// Only switch.S calls this.
__attribute__((used)) noreturn void serve(void) {
    threads_init();
    for (;;) {
        const struct command *c = next_command();
        long result = execute(c);
        if (is_error(result))
            fail(REPORT_ERROR, -result, c);
    }
}
