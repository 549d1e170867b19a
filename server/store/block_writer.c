#include "server/store/block_writer.h"

#include "proto/base/error.h"

int block_writer_init(struct block_writer *w, struct heapwire_error *err)
{
    *w = (struct block_writer){.next_id = 1, .space = malloc(sizeof *w->space)};
    if (!w->space) return error_no_memory(err);
    block_writer_start_next(w);
    return 0;
}

void block_writer_start_next(struct block_writer *w)
{
    w->first_id = w->last_far_id = w->next_id;
    w->record_count = w->free_size_count = w->lane_count = 0;
    w->thread = UINT64_MAX;
    w->bounds = (struct block_bounds){BOUNDS_OF_NOTHING, BOUNDS_OF_NOTHING, BOUNDS_OF_NOTHING, 0};
    memset(w->space->known_threads, 0, sizeof w->space->known_threads);
    for (size_t i = 0; i < BLOCK_COLUMNS; i++) w->next[i] = w->space->varints[i];
}

static __attribute__((noinline)) void add_lane(struct block_writer *w, const struct origin *o,
                                               struct known_thread *known)
{
    if (!w->lane_count) w->first_ns = w->last_ns = o->time_ns;
    if (w->lane_count < LANE_STATES) memset(&w->space->states[w->lane_count], 0, sizeof *w->state);
    *known = (struct known_thread){o->thread, ++w->lane_count};
    w->next[COLUMN_THREADS] = varint_put(w->next[COLUMN_THREADS], o->thread);
    w->bounds.threads |= block_thread_bit(o->thread);
}

void block_writer_switch_thread(struct block_writer *w, const struct origin *o)
{
    struct known_thread *known = &w->space->known_threads[o->thread % WRITER_KNOWN_THREADS];
    if (known->thread != o->thread || !known->lane_plus_1) add_lane(w, o, known);
    uint32_t lane = known->lane_plus_1 - 1;
    w->state = &w->space->states[lane % LANE_STATES];
    w->thread = lane < BYTE_ESCAPE ? known->thread : UINT64_MAX;
    w->lane_byte = lane < BYTE_ESCAPE ? (uint8_t)lane : BYTE_ESCAPE;
    if (lane >= BYTE_ESCAPE) w->next[COLUMN_LANES + 1] = varint_put(w->next[COLUMN_LANES + 1], lane - BYTE_ESCAPE);
}

void block_writer_put_detail(struct block_writer *w, uint64_t detail)
{
    w->next[COLUMN_DETAILS] = varint_put(w->next[COLUMN_DETAILS], detail);
    bounds_widen(&w->bounds.details, detail);
}

int block_writer_pack(struct block_writer *w, struct codec *codec, struct heapwire_error *err)
{
    size_t allocation_count = w->next_id - w->first_id, free_count = w->record_count - allocation_count;
    const size_t byte_counts[BLOCK_COLUMNS] = {
        [COLUMN_SITES] = allocation_count,
        [COLUMN_SIZES] = allocation_count,
        [COLUMN_LANES] = w->lane_count > 1 ? w->record_count : 0,
        [COLUMN_TARGETS] = free_count,
        [COLUMN_TIMES] = w->record_count,
        [COLUMN_FREE_SITES] = free_count,
        [COLUMN_FREE_SIZES] = w->free_size_count,
        [COLUMN_KINDS] = w->record_count,
    };
    codec->blob.count = 0;
    for (size_t i = 0; i < BLOCK_COLUMNS; i++) {
        const uint8_t *start = byte_counts[i] ? w->space->bytes[i / 2] : w->space->varints[i];
        size_t size_bytes = byte_counts[i] ? byte_counts[i] : (size_t)(w->next[i] - start);
        TRY(codec_pack(codec, start, size_bytes, &w->habits[i], err));
    }
    return 0;
}

void block_writer_free(struct block_writer *w)
{
    free(w->space);
    w->space = NULL;
}
