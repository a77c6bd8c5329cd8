// The guest's threads. The selected one's vector registers and segment bases are live in the
// processor, since the executor uses neither.
#include <signal.h>
#include <sys/time.h>
#include <ucontext.h>

#include "executor.h"

#define SA_RESTORER 0x04000000
#define SAVED_COMPONENTS 0xe7 // x87, SSE, AVX and AVX-512
#define GUEST_FLAGS 0x200cd5
#define FIXED_FLAGS 0x202
#define R11_AT_CALL 0x202

struct thread {
    _Alignas(64) uint8_t vectors[XSAVE_SIZE];
    uint64_t registers[REGISTERS];
};

uint64_t registers[REGISTERS];
uint64_t fault_address;
volatile uint64_t steps_left;

static struct thread threads[MAX_THREADS], *selected;
static volatile uint64_t seconds_left; // for the running thread, or 0 while none runs

static void load_vectors(const void *area) {
    __asm__ volatile("xrstor64 (%0)" : : "r"(area), "a"(SAVED_COMPONENTS), "d"(0) : "memory");
}

static void save_vectors(void *area) {
    __asm__ volatile("xsave64 (%0)" : : "r"(area), "a"(SAVED_COMPONENTS), "d"(0) : "memory");
}

static void load_bases(void) {
    __asm__ volatile("wrfsbase %0; wrgsbase %1"
                     :
                     : "r"(registers[FS_BASE]), "r"(registers[GS_BASE]));
}

static void save_bases(void) {
    __asm__ volatile("rdfsbase %0; rdgsbase %1"
                     : "=r"(registers[FS_BASE]), "=r"(registers[GS_BASE]));
}

void select_thread(const struct command *c) {
    if (selected) {
        save_bases();
        save_vectors(selected->vectors);
        memcpy(selected->registers, registers, sizeof registers);
    }
    selected = &threads[c->value % MAX_THREADS];
    memcpy(registers, selected->registers, sizeof registers);
    load_vectors(selected->vectors);
    load_bases();
}

void set_registers(const struct command *c) {
    const uint64_t *value = (const uint64_t *)(c + 1);
    save_bases();
    for (int r = 0; r < REGISTERS; r++)
        if (c->value >> r & 1)
            registers[r] = *value++;
    registers[RFLAGS] = (registers[RFLAGS] & GUEST_FLAGS) | FIXED_FLAGS;
    load_bases();
}

void set_vectors(const struct command *c) {
    memcpy(selected->vectors, c + 1, XSAVE_SIZE);
    load_vectors(selected->vectors);
}

void report_thread(const struct command *c __attribute__((unused))) {
    save_bases();
    save_vectors(selected->vectors);
    report(REPORT_FETCHED, 0, registers, sizeof registers);
    report(REPORT_FETCHED, 0, selected->vectors, XSAVE_SIZE);
}

static uint64_t await_arrival(const struct command *c) {
    seconds_left = c->size;
    uint64_t arrival = attempt(steps_left ? step_into_guest : jump_to_guest, c);
    seconds_left = steps_left = 0;
    if (arrival == ARRIVAL_CALL)
        registers[R11] = R11_AT_CALL;
    return arrival;
}

void enter_thread(const struct command *c) {
    struct stop stop;
    stop.arrival = await_arrival(c);
    stop.fault = fault_address;
    save_bases();
    memcpy(stop.registers, registers, sizeof registers);
    report(REPORT_FETCHED, 0, &stop, sizeof stop);
}

void run_thread(const struct command *c) {
    uint64_t arrival = await_arrival(c);
    if (arrival != c->value || crc32c(registers, (RIP + 1) * sizeof *registers) != c->offset)
        fail(REPORT_ARRIVAL, arrival, c);
}

static bool in_executor(uint64_t address) {
    return address >= (uint64_t)__ehdr_start && address < (uint64_t)_end;
}

static void on_signal(int signal, siginfo_t *info, ucontext_t *context) {
    static const uint8_t order[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                    REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                    REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP, REG_EFL};
    const greg_t *interrupted = context->uc_mcontext.gregs;
    bool in_guest = !in_executor(interrupted[REG_RIP]);
    if (signal == SIGPROF && (!in_guest || --seconds_left > 0))
        return;
    bool stepped = signal == SIGTRAP && in_guest && steps_left;
    if (stepped && --steps_left > 0)
        return;
    load_vectors(context->uc_mcontext.fpregs);
    fault_address = (uint64_t)info->si_addr;
    if (in_guest) {
        for (size_t r = 0; r < sizeof order; r++)
            registers[r] = interrupted[order[r]];
        registers[RFLAGS] = (registers[RFLAGS] & GUEST_FLAGS) | FIXED_FLAGS;
    }
    if (stepped)
        escape(ARRIVAL_STEP);
    escape(signal == SIGSYS ? ARRIVAL_CALL : signal == SIGPROF ? ARRIVAL_TIMEOUT : signal);
}

void start_timer(void) {
    call(setitimer, ITIMER_PROF, &((struct itimerval){{1, 0}, {1, 0}}), NULL);
}

void threads_init(void) {
    static const uint8_t signals[] = {SIGSYS, SIGILL, SIGSEGV, SIGBUS, SIGFPE, SIGTRAP, SIGPROF};
    static uint8_t stack[128 << 10];
    call(sigaltstack, &((stack_t){.ss_sp = stack, .ss_size = sizeof stack}));
    // The handler leaves without sigreturn, so it must not change the mask.
    uint64_t action[] = {(uint64_t)on_signal,
                         SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART | SA_RESTORER,
                         (uint64_t)return_from_signal, 0};
    for (size_t i = 0; i < sizeof signals; i++)
        call(rt_sigaction, signals[i], action, NULL, sizeof(uint64_t));
    call(rt_sigprocmask, SIG_SETMASK, &(uint64_t){0}, NULL, sizeof(uint64_t));
    start_timer();
}
