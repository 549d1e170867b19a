/* superseded.h: the ranges that custom allocations superseded lately, for frees that arrive late to claim.
 *
 * A title may release a block and only then record the free. Another thread can record an allocation of the same bytes
 * in between, and that free must then not end the new allocation.
 *
 * A free that names just one superseded part of an allocation may instead be the free of a newer block that happens to
 * have those bytes. The claim is kept: the later free of the whole old allocation shows that it was wrong, and then
 * owes the newer block its free.
 *
 * A zeroed one is empty. */
#ifndef HEAPWIRE_SERVER_INGEST_MODEL_SUPERSEDED_H
#define HEAPWIRE_SERVER_INGEST_MODEL_SUPERSEDED_H

#include "server/ingest/model/spans.h"

/* An entry is forgotten after 10 s, or when this many newer ones wait. */
#define SUPERSEDED_WINDOW_NS UINT64_C(10000000000)
enum { SUPERSEDED_MAX_RANGES = 1 << 18 };

struct superseded_ring {
    struct superseded_entry *entries; /* They are numbered from 1, and lie at their number modulo the capacity. */
    uint64_t capacity, dropped_count, added_count;
    struct map newest; /* By key. */
};

struct superseded {
    struct superseded_ring ranges; /* By allocator and address. */
    ARRAY(struct range) owed;      /* Frees for the caller to make, the last one first. */
};

/* o is the allocation that took the bytes. */
int superseded_add(struct superseded *s, uint32_t allocator, const struct taken *taken, const struct origin *o,
                   struct heapwire_error *err);

struct late_free {
    uint32_t allocator;
    uint32_t thread; /* It cannot claim what this thread superseded. 0 is no thread. */
    uint64_t address, size_bytes, time_ns;
    uint64_t stand_in_end_id; /* It names the allocations at its address with an id below this, whatever their size. */
    bool trusts_parts;        /* With size 0, it takes the claims of parts as right, and owes nothing for them. */
};

/* What a free can claim. It lasts until the next change. */
struct match {
    struct superseded_entry *entry; /* NULL if there is nothing. */
    uint64_t allocation_id, allocation_bytes;
    bool whole; /* The free is of the whole allocation, so also of what is still live of it. */
    /* It also names an older part, or it has size 0 and a part of an allocation at its address was claimed in doubt. */
    bool is_uncertain;
};

/* The oldest allocation that the free names whole, or else the oldest part. The oldest must win even over one that has
 * just the free's size. A block then stands in only for older ones, so the thread that owes such a free has not
 * superseded it, and may claim it. */
struct match superseded_find(struct superseded *s, const struct late_free *f);

struct claim {
    struct taken taken;   /* What was superseded, added up. */
    uint64_t range_count; /* Of those ranges. */
    uint64_t owed_bytes;  /* What the claim added to `owed`. */
};

struct claim superseded_claim_part(struct match match, bool in_doubt);
int superseded_claim_whole(struct superseded *s, const struct late_free *f, struct match match, struct claim *out,
                           struct heapwire_error *err);

/* Whether a range at the free's address, or of an allocation there, is unclaimed or claimed only as a part. */
bool superseded_awaits_free(struct superseded *s, const struct late_free *f);

/* Whether the free has bytes of an unclaimed range that another thread superseded, among the newest ranges. */
bool superseded_overlaps(struct superseded *s, const struct late_free *f);

/* Passes the entries that are not too old at now_ns. */
void superseded_pass(struct superseded *s, uint64_t now_ns, size_t site_count, struct state_stream *state);

void superseded_free(struct superseded *s);

#endif
