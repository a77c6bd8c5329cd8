// Prints each entry and exit that -finstrument-functions tells it of, with its address.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#define TRACED __attribute__((noipa))
#define UNTRACED __attribute__((no_instrument_function, noipa))

static _Thread_local void *open_calls[256];
static _Thread_local int depth;
static volatile int sink;
static sigjmp_buf escape;

UNTRACED static void report(char mark, void *function);

UNTRACED void __cyg_profile_func_enter(void *function, void *caller) {
    (void)caller;
    report('>', open_calls[depth++] = function);
}

UNTRACED void __cyg_profile_func_exit(void *function, void *caller) {
    (void)caller;
    depth--;
    report('<', function);
}

// No hook tells of the calls that a jump leaves.
UNTRACED static void report_jump(int to_depth) {
    while (depth > to_depth)
        report('<', open_calls[--depth]);
}

TRACED static int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
TRACED static int is_even(int n);
TRACED static int is_odd(int n) { return n == 0 ? 0 : is_even(n - 1); }
TRACED static int is_even(int n) { return n == 0 ? 1 : is_odd(n - 1); }
TRACED static void nothing(void) {}
TRACED static int compare(const void *a, const void *b) { return *(int *)a - *(int *)b; }

TRACED static void dive(int levels) {
    if (levels > 0)
        dive(levels - 1);
    else if (sink >= 0)
        siglongjmp(escape, 1);
}

TRACED static void on_signal(int number) {
    sink = fibonacci(3);
    if (number == SIGUSR2)
        dive(1);
}

TRACED static void *work(void *unused) {
    sink = fibonacci(4);
    return unused;
}

// The handlers' stack lies above this frame, within that of main.
TRACED static void take_signals(void) {
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK};
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGUSR2, &action, NULL);
    raise(SIGUSR1);
    if (!sigsetjmp(escape, 1))
        raise(SIGUSR2);
    report_jump(2);
    nothing();
}

TRACED int main(void) {
    int numbers[] = {5, 3, 9, 1, 7, 2};
    char handler_stack[1 << 16];
    pthread_t thread;
    sink = fibonacci(9) + is_even(7);
    qsort(numbers, sizeof numbers / sizeof *numbers, sizeof *numbers, compare);
    if (!sigsetjmp(escape, 1))
        dive(4);
    report_jump(1);
    take_signals();
    sigaltstack(&(stack_t){.ss_sp = handler_stack, .ss_size = sizeof handler_stack}, NULL);
    take_signals();
    pthread_create(&thread, NULL, work, NULL);
    pthread_join(thread, NULL);
    nothing();
    return 0;
}

#define NAMED(function)                                                                            \
    { (void *)function, #function }

static void report(char mark, void *function) {
    static const struct {
        void *address;
        const char *name;
    } names[] = {
        NAMED(fibonacci), NAMED(is_odd),    NAMED(is_even), NAMED(nothing),      NAMED(compare),
        NAMED(dive),      NAMED(on_signal), NAMED(work),    NAMED(take_signals), NAMED(main),
    };
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (names[i].address == function)
            printf("%c %s %p\n", mark, names[i].name, function);
}
