/* varint.h: protobuf's varints, for the event columns on the wire and on disk.
 *
 * The lengths in a column are as good as random, so values below 2^56 are coded without a branch on their length. For
 * that, both directions touch up to VARINT_MAX_BYTES from the cursor, whatever the value: buffers need that much slack.
 * Little-endian machines only. */
#ifndef HEAPWIRE_PROTO_WIRE_VARINT_H
#define HEAPWIRE_PROTO_WIRE_VARINT_H

#include <stdint.h>
#include <string.h>

enum { VARINT_MAX_BYTES = 10 };

#ifdef _MSC_VER
#include <intrin.h>
static inline unsigned bits_highest(uint64_t nonzero)
{
    unsigned long index;
    _BitScanReverse64(&index, nonzero);
    return index;
}
static inline unsigned bits_lowest(uint64_t nonzero)
{
    unsigned long index;
    _BitScanForward64(&index, nonzero);
    return index;
}
#else
static inline unsigned bits_highest(uint64_t nonzero)
{
    return 63U ^ (unsigned)__builtin_clzll(nonzero);
}
static inline unsigned bits_lowest(uint64_t nonzero)
{
    return (unsigned)__builtin_ctzll(nonzero);
}
#endif

static inline uint64_t zigzag_encode(uint64_t difference)
{
    return difference << 1 ^ (0 - (difference >> 63));
}

static inline uint64_t zigzag_decode(uint64_t coded)
{
    return coded >> 1 ^ (0 - (coded & 1));
}

/* Returns the end of what it wrote. */
static inline uint8_t *varint_put(uint8_t *out, uint64_t value)
{
    if (value >> 56) {
        for (; value >= 0x80; value >>= 7) *out++ = (uint8_t)(value | 0x80);
        *out++ = (uint8_t)value;
        return out;
    }
    unsigned more = bits_highest(value | 1) * 37 >> 8; /* Divides by 7. */
    value = (value & 0x000000000fffffffU) | (value & 0x00fffffff0000000U) << 4;
    value = (value & 0x00003fff00003fffU) | (value & 0x0fffc0000fffc000U) << 2;
    value += value & 0x3f803f803f803f80U;
    value |= 0x8080808080808080U & (((uint64_t)1 << (8 * more)) - 1);
    memcpy(out, &value, sizeof value);
    return out + more + 1;
}

/* As varint_put(), and quicker for a column whose values are nearly all below 2^14. */
static inline uint8_t *varint_put_small(uint8_t *out, uint64_t value)
{
    if (value >> 14) return varint_put(out, value);
    unsigned more = value > 0x7f;
    uint16_t bytes = (uint16_t)(value + (value & 0x3f80) + (more << 7));
    memcpy(out, &bytes, sizeof bytes);
    return out + more + 1;
}

/* Advances *cursor by 1 to VARINT_MAX_BYTES. The caller checks that it has not passed the column's end. */
static inline uint64_t varint_get(const uint8_t **cursor)
{
    const uint8_t *in = *cursor;
    uint64_t value;
    memcpy(&value, in, sizeof value);
    uint64_t ends = ~value & 0x8080808080808080U;
    value &= (ends ^ (ends - 1)) & 0x7f7f7f7f7f7f7f7fU;
    value = (value & 0x007f007f007f007fU) | (value & 0x7f007f007f007f00U) >> 1;
    value = (value & 0x00003fff00003fffU) | (value & 0x3fff00003fff0000U) >> 2;
    value = (value & 0x000000000fffffffU) | (value & 0x0fffffff00000000U) >> 4;
    if (ends) {
        *cursor = in + (bits_lowest(ends) >> 3) + 1;
        return value;
    }
    value |= (uint64_t)(in[8] & 0x7f) << 56;
    if (in[8] & 0x80) value |= (uint64_t)in[9] << 63;
    *cursor = in + 9 + (in[8] >> 7);
    return value;
}

/* As varint_get(), and quicker for a column whose values are nearly all below 2^14. */
static inline uint64_t varint_get_small(const uint8_t **cursor)
{
    uint16_t bytes;
    memcpy(&bytes, *cursor, sizeof bytes);
    if ((bytes & 0x8080) == 0x8080) return varint_get(cursor);
    unsigned more = bytes >> 7 & 1U;
    *cursor += 1 + more;
    return (bytes & 0x7fU) | (bytes >> 1 & 0x3f80U & (0 - more));
}

#endif
