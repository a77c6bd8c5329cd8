// Reads files whose bytes need not be logged, and files that only look so. Each scenario prints a
// checksum of all that it has read.
#include "fixture.h"

#define SIZE (8L << 20)

static unsigned char data[SIZE], back[SIZE];

static uint64_t next_random(void) {
    static uint64_t state;
    state = state ? state : random_word() | 1;
    state ^= state << 13, state ^= state >> 7, state ^= state << 17;
    return state;
}

static long up_to(long most) { return 1 + next_random() % most; }

static long least(long a, long b) { return a < b ? a : b; }

// The content does not compress, and comes from the guest's own computation.
static int create(void) {
    for (long i = 0; i < SIZE; i++)
        data[i] = next_random() >> 32;
    int fd = open("spool", O_RDWR | O_CREAT | O_TRUNC, 0600);
    CHECK(fd >= 0);
    return fd;
}

static int create_and_fill(void) {
    int fd = create();
    CHECK(write(fd, data, SIZE) == SIZE);
    return fd;
}

static void read_back(const char *path) {
    int fd = open(path, O_RDONLY);
    long done = 0;
    for (long n; (n = read(fd, back + done, least(PAGE + up_to(70000), SIZE - done))) > 0;)
        done += n;
    printf("%ld\n~%lx\n", done, checksum(back, done));
    close(fd);
}

SCENARIO(written_in_odd_pieces) {
    int fd = create();
    for (long done = 0, n; done < SIZE; done += n) {
        n = least(done ? up_to(up_to(60000)) : PAGE, SIZE - done);
        struct iovec halves[] = {{data + done, n / 2}, {data + done + n / 2, n - n / 2}};
        CHECK((n % 2 ? write(fd, data + done, n) : writev(fd, halves, 2)) == n);
    }
    read_back("spool");
    read_back("spool");
}

SCENARIO(written_in_ranges_and_renamed) {
    enum { RANGES = 7, STEP = 30001 };
    int fd = create();
    const long range = SIZE / RANGES + 1;
    for (long at = 0; at < range; at += STEP) {
        for (long start = (RANGES - 1) * range; start >= 0; start -= range) {
            long n = least(least(STEP, range - at), SIZE - start - at);
            CHECK(n <= 0 || pwrite(fd, data + start + at, n, start + at) == n);
        }
    }
    CHECK(!rename("spool", "done"));
    read_back("done");
}

SCENARIO(written_anew) {
    for (int round = 0; round < 3; round++) {
        close(create_and_fill());
        read_back("spool");
        CHECK(round % 2 || !unlink("spool"));
    }
}

SCENARIO(overwritten_and_cut) {
    int fd = create_and_fill();
    for (int i = 0; i < 40; i++) {
        long at = up_to(SIZE - 20000), n = up_to(20000);
        CHECK(pwrite(fd, data + at + i % 2, n, at) == n);
    }
    read_back("spool");
    CHECK(!ftruncate(fd, SIZE - 12345) && !ftruncate(fd, SIZE));
    read_back("spool");
}

SCENARIO(changed_by_another_process) {
    int fd = create_and_fill();
    pid_t child = fork();
    if (!child) {
        for (int i = 0; i < 20; i++)
            CHECK(pwrite(fd, "x", 1, up_to(SIZE - 1)) == 1);
        _exit(0);
    }
    CHECK(reap(child) == 0);
    read_back("spool");
}

SCENARIO(changed_through_a_mapping) {
    int fd = create_and_fill();
    char *mapped = map(3 * PAGE, READ_WRITE, MAP_SHARED, fd);
    mapped[PAGE + 1]++;
    CHECK(!munmap(mapped, 3 * PAGE));
    read_back("spool");
}

// Any two records of this kind have the same CRC, and so have blocks that differ only in them.
static void seal_record(unsigned char record[64]) {
    uint32_t crc = ~0u;
    for (int bit = 0; bit < 60 * 8; bit++)
        crc = crc >> 1 ^ ((crc ^ record[bit / 8] >> bit % 8) & 1 ? 0x82f63b78 : 0);
    memcpy(record + 60, &(uint32_t){~crc}, sizeof crc);
}

SCENARIO(record_replaced) {
    int fd = create();
    seal_record(data);
    seal_record(data + PAGE);
    CHECK(write(fd, data, SIZE) == SIZE);
    CHECK(pwrite(open("spool", O_WRONLY), data + PAGE, 64, 0) == 64);
    read_back("spool");
}

// The second argument names a file that has not been written lately.
SCENARIO(unchanged) {
    for (int i = 0; i < 5; i++)
        read_back(arguments[2]);
    int fd = open(arguments[2], O_WRONLY);
    CHECK(pwrite(fd, "changed", 7, SIZE / 2) == 7);
    read_back(arguments[2]);
}

// The same bytes come through a socket again and again, in other portions each time.
SCENARIO(repeated_input) {
    enum { MESSAGE = 1 << 20, TIMES = 16 };
    int ends[2];
    create();
    CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    for (long done = 0, n; done < TIMES * MESSAGE; done += n) {
        n = least(60000 + up_to(60000), MESSAGE - done % MESSAGE);
        CHECK(write(ends[0], data + done % MESSAGE, n) == n);
        CHECK(recv(ends[1], back + done % MESSAGE, n, MSG_WAITALL) == n);
    }
    printf("~%lx\n", checksum(back, MESSAGE));
}
