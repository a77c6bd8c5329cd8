// Substitutes the bytes of a key through a table, or compares them, in a way that leaks or in one
// that does not.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define KEY_SIZE 16

static unsigned char table[256];
unsigned char key[KEY_SIZE];

__attribute__((noinline)) static unsigned char look_up(unsigned char secret) {
    return table[secret]; // leaks an address
}

static unsigned char look_up_evenly(unsigned char secret) {
    unsigned char found = 0;
    for (unsigned i = 0; i < sizeof table; i++)
        found |= table[i] & (unsigned char)(((i ^ secret) - 1) >> 8);
    return found;
}

static int is_same(const unsigned char *guess) {
    for (int i = 0; i < KEY_SIZE; i++)
        if (key[i] != guess[i]) // leaks a branch
            return 0;
    return 1;
}

static int is_same_evenly(const unsigned char *guess) {
    unsigned char difference = 0;
    for (int i = 0; i < KEY_SIZE; i++)
        difference |= key[i] ^ guess[i];
    return difference == 0;
}

int main(int argc, char **argv) {
    unsigned char result[KEY_SIZE + 1] = {0};
    if (argc > 2 && read(open(argv[2], O_RDONLY), key, KEY_SIZE) != KEY_SIZE)
        return 1;
    if (argc == 2)
        memcpy(key, getenv("KEY"), KEY_SIZE);
    for (unsigned i = 0; i < sizeof table; i++)
        table[i] = (unsigned char)(i * 167 + 13);
    for (int i = 0; i < KEY_SIZE; i++)
        result[i] = strcmp(argv[1], "table") == 0 ? look_up(key[i]) : look_up_evenly(key[i]);
    if (strcmp(argv[1], "library") == 0)
        result[KEY_SIZE] = (unsigned char)strcmp((char *)key, argv[0]); // leaks in a library
    else
        result[KEY_SIZE] = strcmp(argv[1], "compare") == 0 ? is_same(table) : is_same_evenly(table);
    return write(STDOUT_FILENO, result, sizeof result) != sizeof result;
}
