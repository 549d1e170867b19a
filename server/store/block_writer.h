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

struct block_writer {
    uint8_t *next[BLOCK_COLUMNS];
    uint32_t record_count; /* The caller takes the block before this passes BLOCK_RECORDS. */
    uint32_t last_thread;
    uint32_t last_site[2]; /* Of allocations, and of frees. */
    uint64_t first_id, next_id;
    uint64_t first_ns, last_ns;
    uint64_t last_far_id;
    struct predictor_class classes[PREDICTOR_CLASSES];
    uint8_t *buffer;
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

static inline void block_put_value(struct block_writer *w, enum block_column column, uint64_t value)
{
    if (value >= BYTE_ESCAPE) {
        w->next[column + COLUMN_TO_LONG] = varint_put_small(w->next[column + COLUMN_TO_LONG], value - BYTE_ESCAPE);
        value = BYTE_ESCAPE;
    }
    *w->next[column]++ = (uint8_t)value;
}

__attribute__((always_inline)) static inline void
block_put_common(struct block_writer *w, unsigned kind, const struct origin *o, uint32_t site, uint64_t detail)
{
    uint64_t time_ns = o->time_ns;
    if (w->record_count++ == 0) w->first_ns = w->last_ns = time_ns;
    if (o->thread != w->last_thread) {
        kind |= RECORD_THREAD;
        w->last_thread = o->thread;
        w->next[COLUMN_THREADS] = varint_put(w->next[COLUMN_THREADS], o->thread);
    }
    if (detail) {
        kind |= RECORD_DETAIL;
        w->next[COLUMN_DETAILS] = varint_put(w->next[COLUMN_DETAILS], detail);
    }
    uint64_t elapsed_ns = time_ns - w->last_ns, site_step = (uint64_t)site - w->last_site[kind & RECORD_FREE];
    w->last_ns = time_ns;
    w->last_site[kind & RECORD_FREE] = site;
    *w->next[COLUMN_KINDS]++ = (uint8_t)kind;
    block_put_value(w, COLUMN_TIMES, elapsed_ns);
    block_put_value(w, COLUMN_SITES, zigzag_encode(site_step));
}

/* Times must not go back. Returns the allocation's id. */
__attribute__((always_inline)) static inline uint64_t block_put_allocation(struct block_writer *w,
                                                                           const struct origin *o, uint32_t site,
                                                                           uint64_t address, uint64_t size_bytes,
                                                                           uint64_t detail)
{
    struct predictor_class *c = predictor_class(w->classes, size_bytes);
    bool reused = c->freed[c->top % PREDICTOR_DEPTH] == address;
    if (reused) {
        c->top--;
    } else {
        uint64_t rotated = address_rotate(address), step = rotated - c->last_missed;
        c->last_missed = rotated;
        w->next[COLUMN_ADDRESSES] = varint_put(w->next[COLUMN_ADDRESSES], zigzag_encode(step));
    }
    block_put_value(w, COLUMN_SIZES, size_bytes);
    block_put_common(w, reused * RECORD_REUSED, o, site, detail);
    return w->next_id++;
}

/* kind has any of RECORD_PART, RECORD_LEAVES, RECORD_SUPERSEDED and RECORD_LATE. */
__attribute__((always_inline)) static inline void block_put_free(struct block_writer *w, unsigned kind,
                                                                 const struct origin *o, uint32_t site, uint64_t id,
                                                                 uint64_t address, uint64_t size_bytes, uint64_t detail)
{
    if (id < w->first_id) {
        kind |= RECORD_FAR;
        block_put_value(w, COLUMN_TARGETS, zigzag_encode(id - w->last_far_id));
        w->last_far_id = id;
    } else {
        block_put_value(w, COLUMN_TARGETS, w->next_id - 1 - id);
    }
    if (kind & (RECORD_FAR | RECORD_PART))
        block_put_value(w, COLUMN_SIZES, size_bytes);
    else
        predictor_push(predictor_class(w->classes, size_bytes), address);
    if (kind & RECORD_PART) w->next[COLUMN_ADDRESSES] = varint_put(w->next[COLUMN_ADDRESSES], address);
    block_put_common(w, kind | RECORD_FREE, o, site, detail);
}

#endif
