#include "clock.h"

#include <elf.h>
#include <linux/prctl.h>
#include <sys/time.h>

#include "guest.h"

static int (*kernel_clock_gettime)(int clock, struct timespec *time);

void clock_init(u64 base) {
    if (!base)
        return;
    const Elf64_Ehdr *header = (void *)base;
    const Elf64_Shdr *sections = (void *)(base + header->e_shoff);
    for (const Elf64_Shdr *s = sections; s < sections + header->e_shnum; s++) {
        if (s->sh_type != SHT_DYNSYM)
            continue;
        const Elf64_Sym *symbols = (void *)(base + s->sh_offset);
        const char *names = (char *)(base + sections[s->sh_link].sh_offset);
        for (u64 i = 0; i < s->sh_size / sizeof *symbols; i++)
            if (equal(names + symbols[i].st_name, "__vdso_clock_gettime"))
                kernel_clock_gettime = (void *)(base + symbols[i].st_value);
    }
}

long clock_read(int clock, struct timespec *time) {
    if (unlikely(!kernel_clock_gettime))
        return sys(clock_gettime, clock, time);
    // For some clocks the vDSO makes a system call, from outside the stub.
    dispatch_selector = SYSCALL_DISPATCH_FILTER_ALLOW;
    long result = kernel_clock_gettime(clock, time);
    dispatch_selector = SYSCALL_DISPATCH_FILTER_BLOCK;
    return result;
}

bool clock_read_quickly(struct thread *t, u64 now) {
    struct timespec time;
    if (clock_read(t->regs[RDI], &time) != 0 || !guest_write(t->regs[RSI], &time, sizeof time))
        return false;
    log_clock(t, now, &time);
    t->regs[RAX] = 0;
    return true;
}

long clock_legacy_call(struct call *c) {
    struct timespec now;
    u64 out = c->args[0];
    if (c->number == SYS_time) {
        clock_read(CLOCK_REALTIME_COARSE, &now);
        return !out || guest_set(out, &now.tv_sec, sizeof now.tv_sec) ? now.tv_sec : -EFAULT;
    }
    if (!out || c->args[1])
        return call_generic(c);
    clock_read(CLOCK_REALTIME, &now);
    struct timeval value = {now.tv_sec, now.tv_nsec / 1000};
    return guest_set(out, &value, sizeof value) ? 0 : -EFAULT;
}
