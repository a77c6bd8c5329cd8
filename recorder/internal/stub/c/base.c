#include "base.h"

void *memcpy(void *to, const void *from, size_t size) {
    void *cursor = to;
    __asm__ volatile("rep movsb" : "+D"(cursor), "+S"(from), "+c"(size) : : "memory");
    return to;
}

void *memmove(void *to, const void *from, size_t size) {
    if ((u64)to - (u64)from >= size)
        return memcpy(to, from, size);
    for (; size >= 8; size -= 8)
        __builtin_memmove((u8 *)to + size - 8, (const u8 *)from + size - 8, 8);
    while (size--)
        ((u8 *)to)[size] = ((const u8 *)from)[size];
    return to;
}

void *memset(void *to, int byte, size_t size) {
    void *cursor = to;
    __asm__ volatile("rep stosb" : "+D"(cursor), "+c"(size) : "a"(byte) : "memory");
    return to;
}

int memcmp(const void *a, const void *b, size_t size) {
    const u8 *x = a, *y = b;
    for (size_t i = 0; i < size; i++)
        if (x[i] != y[i])
            return x[i] - y[i];
    return 0;
}

size_t strlen(const char *s) {
    size_t length = 0;
    while (s[length])
        length++;
    return length;
}

const char *after_prefix(const char *s, const char *prefix) {
    while (*prefix)
        if (*s++ != *prefix++)
            return NULL;
    return s;
}

bool equal(const char *a, const char *b) {
    const char *rest = after_prefix(a, b);
    return rest && !*rest;
}

const char *find_variable(char **envp, const char *prefix) {
    for (const char *value; *envp; envp++)
        if ((value = after_prefix(*envp, prefix)))
            return value;
    return NULL;
}

u64 parse_number(const char **s, unsigned base) {
    for (u64 n = 0;; ++*s) {
        char c = **s;
        unsigned digit = c >= 'a' ? c - 'a' + 10 : c <= '9' ? c - '0' : -1;
        if (digit >= base)
            return n;
        n = n * base + digit;
    }
}

char *append_text(char *to, const char *s) {
    while ((*to = *s++))
        to++;
    return to;
}

char *append_number(char *to, u64 n) {
    if (n >= 10)
        to = append_number(to, n / 10);
    *to++ = '0' + n % 10;
    *to = '\0';
    return to;
}
