#include "server/store/survivors.h"

#include "server/store/chunks.h"

enum { GROUP_IDS = 1 << SURVIVOR_GROUP_SHIFT, CHUNK_ROWS = 16384 };

int survivors_begin(struct survivors *s, uint64_t end_id, struct heapwire_error *err)
{
    size_t group_count = (end_id >> SURVIVOR_GROUP_SHIFT) + 1;
    return array_extend(&s->group_ends, group_count, err);
}

static int reserve(struct survivors *s, size_t count, struct heapwire_error *err)
{
    TRY(array_reserve(&s->all, count, err));
    if (s->has_addresses) TRY(array_reserve(&s->addresses, count, err));
    s->all.count = count;
    return 0;
}

int survivors_make_room(struct survivors *s, struct heapwire_error *err)
{
    /* Each group's count becomes its start, which survivors_place() then moves to its end. */
    size_t total = 0;
    for (size_t i = 0; i < s->group_ends.count; i++) {
        size_t count = s->group_ends.items[i];
        s->group_ends.items[i] = total;
        total += count;
    }
    return reserve(s, total, err);
}

int survivors_append(struct survivors *s, struct live_block b, struct heapwire_error *err)
{
    while (s->group_ends.count <= b.id >> SURVIVOR_GROUP_SHIFT) TRY(array_push(&s->group_ends, err, s->all.count));
    TRY(reserve(s, s->all.count + 1, err));
    survivors_place(s, b);
    return 0;
}

struct saver {
    struct store *store;
    struct chunk_writer writer;
    struct codec codec;
};

/* Ids are distinct, so a bitmap sorts them. */
static int save_group(struct saver *saver, const struct survivors *s, size_t number, struct heapwire_error *err)
{
    size_t start = survivors_group_start(s, number), count = s->group_ends.items[number] - start;
    if (!count) return 0;
    const struct survivor *group = s->all.items + start;
    uint64_t base_id = (uint64_t)number << SURVIVOR_GROUP_SHIFT;
    uint64_t present[GROUP_IDS / 64] = {0};
    uint16_t index_of[GROUP_IDS];
    for (size_t i = 0; i < count; i++) {
        present[group[i].id_in_group / 64] |= (uint64_t)1 << group[i].id_in_group % 64;
        index_of[group[i].id_in_group] = (uint16_t)i;
    }
    struct chunk_writer *w = &saver->writer;
    for (size_t word = 0; word < GROUP_IDS / 64; word++) {
        for (uint64_t bits = present[word]; bits; bits &= bits - 1) {
            const struct survivor *one = &group[index_of[word * 64 + bits_lowest(bits)]];
            uint64_t row[SURVIVOR_COLUMNS] = {base_id + one->id_in_group, one->site, one->bytes,
                                              s->addresses.items[one - s->all.items]};
            if (!w->chunk.row_count) w->chunk.low_id = row[SURVIVOR_ID];
            w->chunk.high_id = row[SURVIVOR_ID];
            TRY(chunk_writer_add(w, LIST_SURVIVORS, row, err));
            if (w->chunk.row_count == CHUNK_ROWS)
                TRY(chunk_writer_finish(w, LIST_SURVIVORS, saver->store, &saver->codec, err));
        }
    }
    return 0;
}

int survivors_save(const struct survivors *s, struct store *store, struct heapwire_error *err)
{
    struct saver saver = {.store = store};
    int rc = 0;
    for (size_t group = 0; group < s->group_ends.count && rc == 0; group++) rc = save_group(&saver, s, group, err);
    if (rc == 0) rc = chunk_writer_finish(&saver.writer, LIST_SURVIVORS, store, &saver.codec, err);
    chunk_writer_free(&saver.writer);
    codec_free(&saver.codec);
    return rc;
}

void survivors_free(struct survivors *s)
{
    free(s->all.items);
    free(s->group_ends.items);
    free(s->addresses.items);
    *s = (struct survivors){0};
}
