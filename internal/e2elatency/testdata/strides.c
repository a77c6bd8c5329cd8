// Strains each cache: with a matrix that is read by columns, a table that is read at random, and
// long code.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TIMES4(x) x x x x
#define TIMES4096(x) TIMES4(TIMES4(TIMES4(TIMES4(TIMES4(TIMES4(x))))))

static volatile unsigned state = 1;

static void stir(void) { TIMES4096(state = state * 1664525 + 1013904223;) }

int main(int argc, char **argv) {
    size_t n = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;
    long *matrix = malloc(n * n * sizeof *matrix), sum = 0;
    for (size_t i = 0; i < n * n; i++)
        matrix[i] = (long)i;
    for (size_t column = 0; column < n; column++)
        for (size_t row = 0; row < n; row++)
            sum += matrix[row * n + column]; // by columns
    for (size_t i = 0; i < n * n / 4; i++)
        matrix[(state = state * 1664525 + 1013904223) % (n * n)] += sum;
    for (int i = 0; argc > 2 && i < 50; i++)
        memcpy(matrix, matrix + n * n / 2, n * n / 2 * sizeof *matrix);
    for (int i = 0; i < 100; i++)
        stir();
    printf("%ld\n", sum + matrix[0]);
    return 0;
}
