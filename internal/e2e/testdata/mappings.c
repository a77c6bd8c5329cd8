// Mapped files, and what happens to them meanwhile.
#include "fixture.h"

#include <dlfcn.h>
#include <setjmp.h>

enum { SIZE = 3 * PAGE };

static int new_file(void) {
    static char content[SIZE];
    for (int i = 0; i < SIZE; i++)
        content[i] = 'a' + i % 23;
    int fd = open("data", O_RDWR | O_CREAT | O_TRUNC, 0600);
    CHECK(write(fd, content, SIZE) == SIZE);
    return fd;
}

SCENARIO(written_through_mapping) {
    int fd = new_file();
    volatile uint64_t *first = map(SIZE, READ_WRITE, MAP_SHARED, fd);
    volatile uint64_t *second = map(SIZE, PROT_READ, MAP_SHARED, fd);
    uint64_t word = first[600] = random_word(), stored;
    CHECK(second[600] == word && !msync((void *)first, SIZE, MS_SYNC));
    CHECK(pread(fd, &stored, 8, 600 * 8) == 8 && stored == word);
    printf("~%lx\n", checksum((void *)second, SIZE));
}

SCENARIO(changed) {
    int fd = new_file();
    char *shared = map(SIZE, PROT_READ, MAP_SHARED, fd);
    char *private = map(SIZE, READ_WRITE, MAP_PRIVATE, fd);
    private[0] = '!';
    CHECK(pwrite(fd, "FIRST", 5, 1) == 5 && pwrite(fd, "SECOND", 6, PAGE) == 6);
    printf("%.8s %.8s %.8s %.8s\n", shared, shared + PAGE, private, private + PAGE);
}

// A private page shows the file's own until it is first written.
SCENARIO(private_beside_shared) {
    int fd = new_file();
    volatile char *shared = map(SIZE, READ_WRITE, MAP_SHARED, fd);
    volatile char *private = map(SIZE, PROT_READ, MAP_PRIVATE, fd);
    shared[0] = '!';
    printf("%c\n", private[0]);
}

SCENARIO(private_after_shared) {
    int fd = new_file();
    char *shared = map(SIZE, READ_WRITE, MAP_SHARED, fd);
    shared[0] = '!';
    CHECK(!munmap(shared, SIZE));
    printf("%.8s\n", (char *)map(SIZE, PROT_READ, MAP_PRIVATE, fd));
}

SCENARIO(truncated_by_open) {
    char *before = map(SIZE, PROT_READ, MAP_SHARED, new_file());
    int fd = open("data", O_RDWR | O_TRUNC);
    char *after = map(SIZE, PROT_READ, MAP_SHARED, fd);
    CHECK(pwrite(fd, "new", 3, 3) == 3);
    printf("%lx %lx\n", checksum(before, PAGE), checksum(after, PAGE));
}

SCENARIO(changed_by_child) {
    char *shared = map(SIZE, PROT_READ, MAP_SHARED, new_file());
    printf("%.8s\n", shared);
    CHECK(system("printf CHILD 1<>data") == 0);
    printf("%.8s\n", shared);
}

SCENARIO(rewritten_between_mappings) {
    for (int round = 0; round < 20; round++) {
        int fd = new_file();
        CHECK(pwrite(fd, &round, sizeof round, 0) == sizeof round);
        int *mapped = map(SIZE, PROT_READ, MAP_PRIVATE, fd);
        printf("%d\n", *mapped);
        CHECK(!munmap(mapped, SIZE) && !close(fd));
    }
}

SCENARIO(deleted) {
    int fd = new_file();
    char *before = map(SIZE, PROT_READ, MAP_PRIVATE, fd);
    CHECK(!unlink("data"));
    char *after = map(SIZE, PROT_READ, MAP_SHARED, fd);
    CHECK(!close(fd));
    printf("%lx %lx\n", checksum(before, SIZE), checksum(after, SIZE));
}

static sigjmp_buf escape;

HANDLER(flee) { siglongjmp(escape, 1); }

static void peek(volatile char *at) {
    if (sigsetjmp(escape, 1))
        puts("SIGBUS");
    else
        printf("%d\n", *at);
}

SCENARIO(truncated) {
    int fd = new_file();
    char *mapped = map(SIZE + PAGE, PROT_READ, MAP_SHARED, fd);
    handle(SIGBUS, flee, 0);
    peek(mapped + SIZE);
    peek(mapped + 2 * PAGE);
    CHECK(!ftruncate(fd, 100));
    peek(mapped + 99);
    peek(mapped + 100);
    peek(mapped + 2 * PAGE);
    CHECK(!ftruncate(fd, SIZE + PAGE));
    peek(mapped + 2 * PAGE);
    peek(mapped + SIZE);
}

SCENARIO(killed_by_truncation) {
    int fd = new_file();
    volatile char *mapped = map(SIZE, PROT_READ, MAP_PRIVATE, fd);
    printf("%d\n", mapped[PAGE]);
    CHECK(!ftruncate(fd, 0));
    printf("%d\n", mapped[PAGE]);
}

SCENARIO(moved) {
    char *mapped = map(PAGE, READ_WRITE, MAP_PRIVATE, new_file());
    mapped[0] = '!';
    void *elsewhere = map(SIZE, PROT_NONE, MAP_PRIVATE, -1);
    CHECK(mremap(mapped, PAGE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, elsewhere) == elsewhere);
    printf("%lx\n", checksum(elsewhere, SIZE));
    CHECK(!madvise(elsewhere, SIZE, MADV_DONTNEED));
    printf("%lx\n", checksum(elsewhere, SIZE));
}

SCENARIO(load_library) {
    void *library = dlopen(arguments[2], RTLD_NOW);
    CHECK(library);
    printf("version %d\n", ((int (*)(void))dlsym(library, "version"))());
}
