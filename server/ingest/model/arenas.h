/* arenas.h: which of one allocator's live blocks are in which arena, as EventKind in heapwire.proto defines that.
 * It keeps the books only, and only for blocks that are in one. A zeroed set is empty. */
#ifndef HEAPWIRE_SERVER_INGEST_MODEL_ARENAS_H
#define HEAPWIRE_SERVER_INGEST_MODEL_ARENAS_H

#include "proto/base/array.h"
#include "proto/base/map.h"
#include "server/ingest/state/state.h"
#include "server/store/survivors.h"

enum { ARENA_NONE, ARENA_AS_BEFORE };

struct arenas {
    size_t member_count;                /* While it is 0, only a block that is in an arena needs any call here. */
    ARRAY(struct arena_member) members; /* Numbered from 1, which the maps give. */
    uint32_t unused_member;
    struct map first_by_arena, live_by_id;
    /* The block that each thread freed last stays a member, for the allocation that ends a realloc in place. */
    struct map freed_by_address, freed_by_thread;
};

/* Takes note of a new block. arena is as the event has it. */
int arenas_add(struct arenas *a, uint64_t arena, struct live_block block, struct heapwire_error *err);

/* Takes note that a block has ended, whether it is in an arena or not. With `freed_by`, a block that is made at its
 * address can take its arena over, until that thread frees another member. */
int arenas_end(struct arenas *a, uint64_t id, const uint32_t *freed_by, struct heapwire_error *err);

/* Takes the oldest block out of the arena, and gives it as it was added. False once it has none. */
bool arenas_take(struct arenas *a, uint64_t arena, struct live_block *out);

/* Passes the freed blocks that are still members. */
void arenas_pass_freed(struct arenas *a, struct state_stream *s);

/* Writes the live members from an id on. arenas_read_members() gives the arena of each by its id. */
void arenas_write_members(const struct arenas *a, uint64_t first_id, struct state_stream *s);
void arenas_read_members(struct map *out, struct state_stream *s);

/* Makes the block the arena's newest member, whatever was at its address before. */
int arenas_insert(struct arenas *a, uint64_t arena, struct live_block block, struct heapwire_error *err);

uint64_t arenas_memory_bytes(const struct arenas *a);
void arenas_free(struct arenas *a); /* Leaves it empty. */

#endif
