// The stub is the library inside a recorded process that intercepts and logs its events. The kernel
// starts it in place of the guest's program, with the guest's arguments and environment, and it
// goes from here to that program's first instruction.
//
// From then on a thread comes back through a gate (entry.S) or a real signal handler (traps.c),
// makes an event (call.c), and leaves through resume(). docs/architecture.md has the whole picture.
#include <fcntl.h>
#include <linux/prctl.h>
#include <sys/mman.h>

#include "arena.h"
#include "clock.h"
#include "entry.h"
#include "exec.h"
#include "identity.h"
#include "launcher.h"
#include "loader.h"
#include "log.h"
#include "memory.h"
#include "ring.h"
#include "signals.h"
#include "streams.h"
#include "turn.h"
#include "vectors.h"

#define EXIT_FAILED 125
#define INITIAL_FLAGS 0x202
#define HWCAP2_FSGSBASE 0x2

// The stack that the kernel made. The guest gets it, with the stub's traces removed.
static struct {
    u64 *pointer;
    char **argv, **envp;
    Elf64_auxv_t *auxv;
    u64 auxv_size;
    char *launch; // the variable's text
    int tree_fd, slot, program_fd;
    const char *path;
    bool freezes;
} first;

static noreturn void fail(long error) {
    if (ring)
        store(&ring->error, -error);
    for (;;)
        sys(exit_group, EXIT_FAILED);
}

// A program runs unrecorded rather than not at all, unless recording it is all that was asked for.
static noreturn void give_up(long error) {
    if (first.program_fd < 0 && tree && !tree->optional)
        fail(error);
    // There may have been no room to map the ring.
    u64 left = slot_offset(first.slot) + offsetof(struct ring, left);
    u32 reason = error == -EOPNOTSUPP ? GAP_UNSUPPORTED : GAP_NO_MEMORY;
    if (first.slot != NO_SLOT)
        sys(pwrite64, first.tree_fd, &reason, sizeof reason, left);
    sys(close, first.tree_fd);
    if (own_process.known_actions)
        signals_hand_over(thread_after(NULL));
    if (first.program_fd < 0)
        fail(sys(execve, first.path, first.argv, first.envp));
    sys(fcntl, first.program_fd, F_SETFD, FD_CLOEXEC);
    fail(sys(execveat, first.program_fd, "", first.argv, first.envp, AT_EMPTY_PATH));
}

static u64 *auxiliary(u64 type) {
    static u64 missing;
    for (Elf64_auxv_t *a = first.auxv; a->a_type != AT_NULL; a++)
        if (a->a_type == type)
            return &a->a_un.a_val;
    missing = 0;
    return &missing;
}

static int launch_number(const char **s) {
    int n = **s == ',' ? -1 : (int)parse_number(s, 10);
    if (*(*s)++ != ',')
        fail(-EINVAL);
    return n;
}

// Takes the launch variable, which is the last, out of the environment.
static void read_stack(u64 *stack) {
    first.pointer = stack;
    first.argv = (char **)stack + 1;
    first.envp = first.argv + stack[0] + 1;
    char **end = first.envp;
    while (*end)
        end++;
    const char *s = end > first.envp ? after_prefix(end[-1], LAUNCH_VARIABLE) : NULL;
    if (!s)
        launcher_run(first.argv, first.envp);
    first.launch = end[-1];
    if ((first.freezes = after_prefix(s, FREEZE_OPTION)))
        s += strlen(FREEZE_OPTION);
    first.tree_fd = launch_number(&s);
    first.slot = launch_number(&s);
    first.program_fd = launch_number(&s);
    first.path = s;

    for (Elf64_auxv_t *a = (void *)(end + 1); first.auxv_size += sizeof *a, a->a_type != AT_NULL;)
        a++;
    end[-1] = NULL;
    first.auxv = memmove(end, end + 1, first.auxv_size);
}

// Makes /proc show the guest's environment and auxiliary vector, where the kernel allows it.
static void describe_to_kernel(const struct image *program) {
    u64 heap = sys(brk, 0);
    u64 environment = (u64)(first.envp[0] ?: first.launch);
    struct prctl_mm_map map = {
        .start_code = program->code.start,
        .end_code = program->code.end,
        .start_data = program->data.start,
        .end_data = program->data.end,
        .start_brk = heap,
        .brk = heap,
        .start_stack = (u64)first.pointer,
        .arg_start = (u64)first.argv[0] ?: environment,
        .arg_end = environment,
        .env_start = environment,
        .env_end = (u64)first.launch,
        .auxv = (void *)first.auxv,
        .auxv_size = first.auxv_size,
        .exe_fd = -1,
    };
    sys(prctl, PR_SET_MM, PR_SET_MM_MAP, &map, sizeof map, 0);
}

// Returns the address of the first instruction.
static u64 load_program(const struct elf *elf) {
    struct elf loader;
    struct image program, interpreter = {0};
    u64 vdso = loader_map_vdso();
    if (!vdso || !loader_map(elf, &program) || !elf_open_loader(elf, &loader) ||
        (loader.fd >= 0 && !loader_map(&loader, &interpreter)))
        give_up(-ENOEXEC);
    sys(close, first.tree_fd);
    sys(close, elf->fd);
    sys(close, loader.fd);

    const char *stub_name = (char *)*auxiliary(AT_EXECFN);
    u64 top = align_up((u64)stub_name + strlen(stub_name), PAGE);
    u64 length = strlen(first.path);
    memmove(first.launch, first.path, length);
    memset(first.launch + length, 0, top - (u64)first.launch - length);
    *auxiliary(AT_EXECFN) = (u64)first.launch;
    *auxiliary(AT_PHDR) = program.headers;
    *auxiliary(AT_PHNUM) = elf->header.e_phnum;
    *auxiliary(AT_ENTRY) = program.entry;
    *auxiliary(AT_BASE) = interpreter.bias;
    *auxiliary(AT_SYSINFO_EHDR) = vdso;
    describe_to_kernel(&program);

    memory_init_stack(top);
    log_write((u64)first.pointer, top - (u64)first.pointer);
    if (program.wants_executable_stack)
        memory_protect(top - PAGE, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC | PROT_GROWSDOWN);
    return interpreter.entry ?: program.entry;
}

static noreturn void start(struct thread *t) {
    streams_import(t->process);
    struct program p = {.elf.fd = -1};
    if (first.program_fd >= 0) {
        if (!elf_read(&p.elf, first.program_fd))
            fail(-ENOEXEC);
    } else if (program_open(&p, first.path, first.path) != GAP_NONE || p.word_count > 0) {
        // The arguments on this stack are not the ones that a script's interpreter needs.
        sys(close, p.elf.fd);
        sys(close, first.tree_fd);
        fail(exec_program(t, first.path, (u64)first.argv, (u64)first.envp));
    }
    identity_init(p.elf.fd, first.path);

    log_restart();
    log_other_thread(t->tid);
    if (load(&tree->paused))
        log_gap(GAP_PAUSED, 0);
    log_start(sys(getpid), identity_program());
    streams_notice_call(t->process, first.envp);
    t->regs[RIP] = load_program(&p.elf);
    t->regs[RSP] = (u64)first.pointer;
    t->regs[RFLAGS] = INITIAL_FLAGS;
    vectors_reset();
    log_thread(t);
    resume(t, ticks());
}

void boot(u64 *stack) {
    read_stack(stack);
    struct thread *t = NULL;
    arena_init();
    if (!ring_attach(first.tree_fd, &first.slot) || !(t = thread_new()))
        give_up(-ENOMEM);
    if (!(*auxiliary(AT_HWCAP2) & HWCAP2_FSGSBASE))
        give_up(-EOPNOTSUPP);
    tree->slot[own_slot].freezes |= first.freezes;
    clock_init(*auxiliary(AT_SYSINFO_EHDR));
    vectors_init();

    t->process = &own_process;
    thread_count = 1;
    turn_init(t);
    signals_init(t);
    if (failed(thread_attach(t)))
        give_up(-EOPNOTSUPP);
    call_on_stack(t, start, t);
}
