#include "server/query/engine/block_bits.h"

static uint64_t bits_below(size_t index, size_t word)
{
    return index >= (word + 1) * 64 ? UINT64_MAX : index <= word * 64 ? 0 : ((uint64_t)1 << index % 64) - 1;
}

void block_bits_fill(struct block_bits *b, size_t first, size_t end)
{
    for (size_t word = 0; word < BLOCK_WORDS; word++) b->words[word] = bits_below(end, word) & ~bits_below(first, word);
}

void block_bits_pack(struct block_bits *b, uint8_t flags[BLOCK_RECORDS], size_t count)
{
    memset(b, 0, sizeof *b);
    memset(flags + count, 0, (0 - count) % 8);
    for (size_t i = 0; i < count; i += 8) {
        uint64_t eight;
        memcpy(&eight, flags + i, sizeof eight);
        ((uint8_t *)b->words)[i / 8] = eight * 0x0102040810204080U >> 56;
    }
}

void block_bits_keep(struct block_bits *b, const struct block_bits *also)
{
    for (size_t word = 0; word < BLOCK_WORDS; word++) b->words[word] &= also->words[word];
}

bool block_bits_are_empty(const struct block_bits *b)
{
    for (size_t word = 0; word < BLOCK_WORDS; word++)
        if (b->words[word]) return false;
    return true;
}

uint32_t block_bits_count(const struct block_bits *b)
{
    uint32_t count = 0;
    for (size_t word = 0; word < BLOCK_WORDS; word++)
        if (b->words[word]) count += (uint32_t)__builtin_popcountll(b->words[word]);
    return count;
}
