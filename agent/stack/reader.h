/* reader.h: reads DWARF's encodings of numbers from memory, on a little-endian machine. */
#ifndef HEAPWIRE_AGENT_STACK_READER_H
#define HEAPWIRE_AGENT_STACK_READER_H

#include <stdint.h>
#include <string.h>

static inline uint64_t read_unsigned(const uint8_t **at, size_t size_bytes)
{
    uint64_t value = 0;
    memcpy(&value, *at, size_bytes);
    *at += size_bytes;
    return value;
}

static inline int64_t read_signed(const uint8_t **at, size_t size_bytes)
{
    uint64_t sign = UINT64_C(1) << (8 * size_bytes - 1);
    return (int64_t)((read_unsigned(at, size_bytes) ^ sign) - sign);
}

static inline uint64_t read_uleb(const uint8_t **at)
{
    uint64_t value = 0;
    for (unsigned shift = 0;; shift += 7) {
        uint8_t byte = *(*at)++;
        if (shift < 64) value |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80)) return value;
    }
}

static inline int64_t read_sleb(const uint8_t **at)
{
    const uint8_t *start = *at;
    uint64_t value = read_uleb(at);
    size_t bits = 7 * (size_t)(*at - start);
    return (int64_t)(bits < 64 && ((*at)[-1] & 0x40) ? value | UINT64_MAX << bits : value);
}

#endif
