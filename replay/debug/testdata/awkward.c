// Instructions that a translator has to rewrite, or whose faults it has to undo.
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static long table[64], counter;
static __thread long (*hook)(long);
static sigjmp_buf escape;

static long twice(long n) { return 2 * n; }
static void flee(int signal) { siglongjmp(escape, signal); }
static int compare(const void *a, const void *b) { return *(const long *)a - *(const long *)b; }

static void odd_transfers(void) {
    __asm__ volatile("mov $5, %%ecx; 1: incq %0; loop 1b; jrcxz 2f; ud2; 2:"
                     "lea -128(%%rsp), %%rsp; push $1; push $2; call 3f; jmp 4f; 3: ret $16;"
                     "4: lea 128(%%rsp), %%rsp"
                     : "+m"(counter)
                     :
                     : "rcx", "cc");
    // The carry has to survive the end of a block, and each borrowed register its instruction.
    __asm__ volatile("stc; jmp 1f; 1: adc %%rsi, %0; add %0, %%rdi; xchg %%r14, %0; xchg %%r14, %0"
                     : "+m"(counter)
                     :
                     : "rdi", "r14", "cc");
    hook = twice;
    counter = hook(counter);
}

static void copy_both_ways(void) {
    long *from = table + 7, *to = table + 39, count = 8;
    __asm__ volatile("std; rep movsq; cld" : "+S"(from), "+D"(to), "+c"(count) : : "memory");
    from = table, to = table + 48, count = 8;
    __asm__ volatile("rep movsq" : "+S"(from), "+D"(to), "+c"(count) : : "memory");
}

static void faults(void) {
    static volatile int kind;
    signal(SIGSEGV, flee);
    signal(SIGFPE, flee);
    signal(SIGTRAP, flee);
    counter += sigsetjmp(escape, 1);
    switch (kind++) {
    case 0:
        __asm__ volatile("call *%0" : : "r"(0x4141414141414141)); // which is no address
        break;
    case 1:
        __asm__ volatile("call *%0" : : "r"(8L));
        break;
    case 2:
        __asm__ volatile("jmp *(%0)" : : "a"(8L));
        break;
    case 3:
        __asm__ volatile("incq %0" : : "m"(*(long *)twice));
        break;
    case 4:
        __asm__ volatile("xor %%ecx, %%ecx; div %%rcx" : : : "rax", "rcx", "rdx");
        break;
    case 5:
        __asm__ volatile("int3");
    }
}

static void generated_code(void) {
    unsigned char *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < 6; i++) {
        if (i >= 3) // from here on it is never both writable and executable
            mprotect(code, 4096, PROT_READ | PROT_WRITE);
        memcpy(code, (unsigned char[]){0xb8, i, 0, 0, 0, 0x90, 0x90, 0x90, 0xc3}, 9);
        if (i >= 3)
            mprotect(code, 4096, PROT_READ | PROT_EXEC);
        counter = counter * 7 + ((int (*)(void))code)();
    }
}

int main(void) {
    for (int i = 0; i < 64; i++)
        table[i] = (i * 7919 + getpid()) % 101;
    qsort(table, 64, sizeof *table, compare);
    printf("%p\n", (void *)table);
    odd_transfers();
    copy_both_ways();
    faults();
    generated_code();
    printf("%ld %ld\n", counter, table[33]);
}
