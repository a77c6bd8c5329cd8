#include "executor.h"

void *memcpy(void *to, const void *from, size_t size) {
    void *start = to;
    __asm__ volatile("rep movsb" : "+c"(size), "+S"(from), "+D"(to) : : "memory");
    return start;
}

uint32_t crc32c(const void *data, size_t size) {
    const uint8_t *next = data, *end = next + size;
    uint64_t crc = UINT32_MAX;
    for (; end - next >= 8; next += 8)
        __asm__("crc32q %1, %0" : "+r"(crc) : "m"(*(const uint64_t *)next));
    for (; next < end; next++)
        __asm__("crc32b %1, %k0" : "+r"(crc) : "m"(*next));
    return ~crc;
}
