/* Holds many small blocks at once, made under 256 stacks, and prints their exact totals as churn.c does.
 *
 *   hoard BLOCKS keep|free
 *
 * With "free", it frees them all at the end, in a scattered order. */
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEEP_FRAME __attribute__((noipa))

enum { LEVELS = 8, BURST = 4 };

/* A prime above any count of blocks, so that stepping by it visits each once. */
#define STRIDE UINT64_C(2654435761)

struct hoard {
    void **blocks;
    uint64_t quota, count, bytes, random;
};

KEEP_FRAME static void hoard_allocate(struct hoard *h)
{
    h->random = h->random * 6364136223846793005U + 1442695040888963407U;
    size_t size_bytes = 8 + 8 * (h->random >> 61);
    h->blocks[h->count] = malloc(size_bytes);
    if (!h->blocks[h->count++]) abort();
    h->bytes += size_bytes;
}

static void load(struct hoard *h, int level);

#define LOADER(name)                                                                                                   \
    KEEP_FRAME static void name(struct hoard *h, int level)                                                            \
    {                                                                                                                  \
        load(h, level + 1);                                                                                            \
        __asm__ volatile("" ::: "memory"); /* no tail call */                                                          \
    }
LOADER(load_meshes)
LOADER(load_sounds)

KEEP_FRAME static void load(struct hoard *h, int level)
{
    if (level == LEVELS) {
        for (int i = 0; i < BURST && h->count < h->quota; i++) hoard_allocate(h);
        return;
    }
    load_meshes(h, level);
    load_sounds(h, level);
    __asm__ volatile("" ::: "memory");
}

int main(int argc, char **argv)
{
    struct hoard h = {.quota = argc == 3 ? strtoull(argv[1], NULL, 10) : 0};
    if (!h.quota || h.quota >= STRIDE || (strcmp(argv[2], "keep") != 0 && strcmp(argv[2], "free") != 0)) {
        fputs("usage: hoard BLOCKS keep|free\n", stderr);
        return 2;
    }
    bool keep = strcmp(argv[2], "keep") == 0;
    h.blocks = calloc(h.quota, sizeof *h.blocks);
    if (!h.blocks) abort();
    while (h.count < h.quota) load(&h, 0);
    for (uint64_t i = 0; !keep && i < h.count; i++) free(h.blocks[i * STRIDE % h.count]);
    printf("{\"allocation_count\":%" PRIu64 ",\"allocated_bytes\":%" PRIu64 ",\"unfreed_count\":%" PRIu64
           ",\"unfreed_bytes\":%" PRIu64 "}\n",
           h.count, h.bytes, keep ? h.count : 0, keep ? h.bytes : 0);
    return 0;
}
