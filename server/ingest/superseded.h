/* superseded.h: the ranges that custom allocations superseded lately, for frees that arrive late to claim.
 *
 * A title may release a block and only then record the free. Another thread can record an allocation of the same bytes
 * in between, and that free must then not end the new allocation.
 *
 * A free that names just one superseded part of an allocation may instead be the free of a newer block that happens to
 * have those bytes. Only the later free of the whole old allocation shows that, and it then owes the newer block its
 * free. A zeroed list is empty. */
#ifndef HEAPWIRE_SERVER_INGEST_SUPERSEDED_H
#define HEAPWIRE_SERVER_INGEST_SUPERSEDED_H

#include "server/ingest/spans.h"

/* A range is forgotten after 10 s, or when this many newer ones wait. */
enum { SUPERSEDED_MAX_RANGES = 1 << 18 };

struct superseded {
    struct superseded_entry *ring; /* Entries are numbered from 1, and lie at their number modulo the capacity. */
    uint64_t capacity, dropped_count, added_count;
    struct map newest;        /* By allocator and address. */
    ARRAY(struct range) owed; /* Frees for the caller to make, the last one first. */
};

/* o is the allocation that took the bytes. */
int superseded_add(struct superseded *s, uint32_t allocator, const struct taken *taken, const struct origin *o,
                   struct heapwire_error *err);

struct claim {
    struct taken taken;   /* What was superseded, added up. Its allocation's id is 0 if the free matches nothing. */
    uint64_t range_count; /* Of those ranges. */
    uint64_t owed_bytes;  /* What the claim added to `owed`. */
    bool whole;           /* The free is of the whole allocation, so also of what is still live of it. */
};

/* Passes over the ranges that o's thread superseded, unless that is 0. */
int superseded_claim(struct superseded *s, uint32_t allocator, uint64_t address, uint64_t size_bytes,
                     const struct origin *o, struct claim *out, struct heapwire_error *err);

void superseded_free(struct superseded *s);

#endif
