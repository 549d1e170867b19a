#include "server/store/varints.h"

#include <stdbool.h>

static const uint8_t *get_one_by_one(const uint8_t *in, uint64_t *out, size_t count)
{
    for (size_t i = 0; i < count; i++) out[i] = varint_get(&in);
    return in;
}

#ifdef __x86_64__
#include <immintrin.h>

enum { GROUP_BYTES = 8, LANE_BYTES = 4, ZERO_BYTE = 0x80 };

static bool has_avx2;

/* By the bytes of a group at which values start: what moves the first four bytes of each into a lane of its own. */
static _Alignas(32) uint8_t shuffles[1 << GROUP_BYTES][GROUP_BYTES * LANE_BYTES];

__attribute__((constructor)) static void prepare(void)
{
    __builtin_cpu_init();
    has_avx2 = __builtin_cpu_supports("avx2");
    memset(shuffles, ZERO_BYTE, sizeof shuffles);
    for (unsigned starts = 0; starts < 1 << GROUP_BYTES; starts++) {
        uint8_t *next = shuffles[starts];
        for (unsigned left = starts; left; left &= left - 1)
            for (unsigned i = 0; i < LANE_BYTES; i++) *next++ = (uint8_t)(bits_lowest(left) + i);
    }
}

static const uint8_t *skip_rest_of_value(const uint8_t *in)
{
    while (*in++ & 0x80) continue;
    return in;
}

/* Each step takes the values that start in the next 8 bytes, so no step waits for the lengths of the one before. */
__attribute__((target("avx2"))) static const uint8_t *get_with_avx2(const uint8_t *in, uint64_t *out, size_t count)
{
    const uint64_t *end = out + count;
    unsigned is_within_value = 0;
    while (end - out >= GROUP_BYTES) {
        __m256i bytes = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)in));
        unsigned goes_on = (unsigned)_mm256_movemask_epi8(bytes), starts = ~(goes_on << 1 | is_within_value) & 0xff;
        unsigned value_count = (unsigned)__builtin_popcount(starts), goes_on_twice = goes_on & goes_on >> 1;
        if (__builtin_expect(starts & goes_on_twice & goes_on_twice >> 2, 0)) { /* One is too long for a lane. */
            in = get_one_by_one(in + bits_lowest(starts), out, value_count);
            is_within_value = 0;
        } else {
            __m256i x = _mm256_shuffle_epi8(bytes, _mm256_load_si256((const __m256i *)shuffles[starts]));
            __m256i ends = _mm256_andnot_si256(x, _mm256_set1_epi8(INT8_MIN));
            x = _mm256_and_si256(_mm256_and_si256(x, _mm256_set1_epi8(INT8_MAX)),
                                 _mm256_xor_si256(ends, _mm256_sub_epi32(ends, _mm256_set1_epi32(1))));
            x = _mm256_maddubs_epi16(_mm256_set1_epi16(INT16_MIN + 1), x); /* Times 1 and 128, in pairs. */
            x = _mm256_madd_epi16(x, _mm256_set1_epi32(1 << 30 | 1));
            _mm256_storeu_si256((__m256i *)out, _mm256_cvtepu32_epi64(_mm256_castsi256_si128(x)));
            _mm256_storeu_si256((__m256i *)out + 1, _mm256_cvtepu32_epi64(_mm256_extracti128_si256(x, 1)));
            in += GROUP_BYTES;
            is_within_value = goes_on >> (GROUP_BYTES - 1) & 1;
        }
        out += value_count;
    }
    return get_one_by_one(is_within_value ? skip_rest_of_value(in) : in, out, (size_t)(end - out));
}
#endif

const uint8_t *varints_get(const uint8_t *in, uint64_t *out, size_t count)
{
#ifdef __x86_64__
    if (has_avx2) return get_with_avx2(in, out, count);
#endif
    return get_one_by_one(in, out, count);
}
