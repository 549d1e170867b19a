/* block_writer.h: codes records into the columns of one block as they come. This runs for every event. */
#ifndef HEAPWIRE_SERVER_STORE_BLOCK_WRITER_H
#define HEAPWIRE_SERVER_STORE_BLOCK_WRITER_H

#include "proto/wire/varint.h"
#include "server/store/block.h"
#include "server/store/codec.h"

/* When, by whom and from where a call was made. */
struct origin {
    uint64_t time_ns;
    uint32_t thread, stack;
};

enum { WRITER_KNOWN_THREADS = 256 };

/* Only the start of most parts is ever touched. The odd lengths keep the columns' ends out of each other's cache sets.
 */
struct block_space {
    uint8_t bytes[COLUMN_KINDS / 2 + 1][BLOCK_RECORDS + 448]; /* By half the number of the column. */
    uint64_t made_ns[BLOCK_RECORDS];                          /* By allocation. */
    struct lane_state states[LANE_STATES];
    struct known_thread {
        uint32_t thread, lane_plus_1;
    } known_threads[WRITER_KNOWN_THREADS]; /* One that is pushed out gets a second lane. */
    uint8_t varints[BLOCK_COLUMNS][BLOCK_RECORDS * VARINT_MAX_BYTES + 448];
};

struct block_writer {
    struct block_space *space;
    uint32_t record_count; /* The caller takes the block before this passes BLOCK_RECORDS. */
    uint32_t free_size_count;
    uint64_t first_id, next_id;
    uint64_t first_ns, last_ns;
    uint64_t last_far_id;
    uint64_t thread; /* Of the last record, or that of none if the next must take the rare path in any case. */
    uint32_t lane_count;
    uint8_t lane_byte;
    struct lane_state *state;
    struct block_bounds bounds;
    uint8_t *next[BLOCK_COLUMNS]; /* Of the columns of varints. */
    struct codec_habit habits[BLOCK_COLUMNS];
};

int block_writer_init(struct block_writer *w, struct heapwire_error *err);
void block_writer_start_next(struct block_writer *w);

/* Packs the records so far into codec->blob. More can be added afterwards. */
int block_writer_pack(struct block_writer *w, struct codec *codec, struct heapwire_error *err);

void block_writer_free(struct block_writer *w);

static inline struct block_info block_writer_info(const struct block_writer *w)
{
    return (struct block_info){w->first_id, w->first_ns, w->last_ns, w->record_count,
                               (uint32_t)(w->next_id - w->first_id)};
}

/* The rare paths of the calls below. */
void block_writer_switch_thread(struct block_writer *w, const struct origin *o);
void block_writer_put_detail(struct block_writer *w, uint64_t detail);

__attribute__((always_inline)) static inline void block_put_value(struct block_writer *w, struct block_space *space,
                                                                  enum block_column column, size_t index,
                                                                  uint64_t value)
{
    if (__builtin_expect(value >= BYTE_ESCAPE, false)) {
        w->next[column + 1] = varint_put_small(w->next[column + 1], value - BYTE_ESCAPE);
        value = BYTE_ESCAPE;
    }
    space->bytes[column / 2][index] = (uint8_t)value;
}

__attribute__((always_inline)) static inline void block_put_common(struct block_writer *w, struct block_space *space,
                                                                   unsigned kind, uint64_t time_ns, uint64_t detail)
{
    if (detail) block_writer_put_detail(w, detail);
    size_t index = w->record_count++;
    uint64_t elapsed_ns = time_ns - w->last_ns;
    w->last_ns = time_ns;
    space->bytes[COLUMN_LANES / 2][index] = w->lane_byte;
    block_put_value(w, space, COLUMN_TIMES, index, elapsed_ns);
    space->bytes[COLUMN_KINDS / 2][index] = (uint8_t)(detail ? kind | RECORD_DETAIL : kind);
}

/* Times must not go back. Returns the allocation's id. */
__attribute__((always_inline)) static inline uint64_t block_put_allocation(struct block_writer *w,
                                                                           const struct origin *o, uint32_t site,
                                                                           uint64_t address, uint64_t size_bytes,
                                                                           uint64_t detail)
{
    if (__builtin_expect(o->thread != w->thread, false)) block_writer_switch_thread(w, o);
    struct block_space *space = w->space;
    uint64_t id = w->next_id++, index = id - w->first_id, time_ns = o->time_ns, site_step = site - w->state->last_site;
    w->state->last_site = site;
    space->made_ns[index] = time_ns;
    bounds_widen(&w->bounds.size_bytes, size_bytes);

    struct predictor_class *c = predictor_class(w->state->classes, size_bytes);
    bool reused = c->freed[c->top % PREDICTOR_DEPTH] == address;
    if (reused) {
        c->top--;
    } else {
        uint64_t rotated = address_rotate(address), step = rotated - c->last_missed;
        c->last_missed = rotated;
        w->next[COLUMN_ADDRESSES] = varint_put(w->next[COLUMN_ADDRESSES], zigzag_encode(step));
    }
    block_put_value(w, space, COLUMN_SITES, index, zigzag_encode(site_step));
    block_put_value(w, space, COLUMN_SIZES, index, size_bytes);
    block_put_common(w, space, reused * RECORD_REUSED, time_ns, detail);
    return id;
}

/* kind has any of RECORD_PART, RECORD_LEAVES, RECORD_SUPERSEDED and RECORD_LATE. */
__attribute__((always_inline)) static inline void block_put_free(struct block_writer *w, unsigned kind,
                                                                 const struct origin *o, uint32_t site, uint64_t id,
                                                                 uint64_t address, uint64_t size_bytes, uint64_t detail)
{
    if (__builtin_expect(o->thread != w->thread, false)) block_writer_switch_thread(w, o);
    struct block_space *space = w->space;
    uint64_t index = w->record_count - (w->next_id - w->first_id), time_ns = o->time_ns;
    uint64_t site_step = site - w->state->last_site, target;
    if (id < w->first_id) {
        kind |= RECORD_FAR;
        target = zigzag_encode(id - w->last_far_id);
        w->last_far_id = id;
    } else {
        target = w->next_id - 1 - id;
        bounds_widen(&w->bounds.lifetime_ns, time_ns - space->made_ns[id - w->first_id]);
    }
    if (kind & (RECORD_FAR | RECORD_PART))
        block_put_value(w, space, COLUMN_FREE_SIZES, w->free_size_count++, size_bytes);
    else
        predictor_push(predictor_class(w->state->classes, size_bytes), address);
    if (kind & RECORD_PART) w->next[COLUMN_ADDRESSES] = varint_put(w->next[COLUMN_ADDRESSES], address);
    block_put_value(w, space, COLUMN_TARGETS, index, target);
    block_put_value(w, space, COLUMN_FREE_SITES, index, zigzag_encode(site_step));
    block_put_common(w, space, kind | RECORD_FREE, time_ns, detail);
}

#endif
