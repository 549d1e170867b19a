/* block_bits.h: a bit for each allocation of one block, in their order. */
#ifndef HEAPWIRE_SERVER_QUERY_ENGINE_BLOCK_BITS_H
#define HEAPWIRE_SERVER_QUERY_ENGINE_BLOCK_BITS_H

#include "proto/wire/varint.h"
#include "server/store/block.h"

enum { BLOCK_WORDS = BLOCK_RECORDS / 64 };

struct block_bits {
    uint64_t words[BLOCK_WORDS];
};

/* `break` does not leave it. */
#define FOR_EACH_BIT(index, bits)                                                                                      \
    for (size_t word_ = 0, index; word_ < BLOCK_WORDS; word_++)                                                        \
        for (uint64_t left_ = (bits)->words[word_]; left_ && ((index) = word_ * 64 + bits_lowest(left_), true);        \
             left_ &= left_ - 1)

static inline bool block_bits_has(const struct block_bits *b, size_t index)
{
    return b->words[index / 64] >> index % 64 & 1;
}

static inline void block_bits_set(struct block_bits *b, size_t index)
{
    b->words[index / 64] |= (uint64_t)1 << index % 64;
}

static inline void block_bits_clear(struct block_bits *b, size_t index)
{
    b->words[index / 64] &= ~((uint64_t)1 << index % 64);
}

/* Sets those of [first, end), and clears the others. */
void block_bits_fill(struct block_bits *b, size_t first, size_t end);

/* A loop that writes a byte for each allocation needs no branch. This takes the first `count` of those, which must be 0
 * or 1, and may change the ones after them. */
void block_bits_pack(struct block_bits *b, uint8_t flags[BLOCK_RECORDS], size_t count);

void block_bits_keep(struct block_bits *b, const struct block_bits *also);
bool block_bits_are_empty(const struct block_bits *b);
uint32_t block_bits_count(const struct block_bits *b);

#endif
