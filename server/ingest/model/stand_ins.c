#include "server/ingest/model/stand_ins.h"

/* An address that has had this many sizes answers to any, which is still right for frees of whole blocks. */
enum { MAX_SIZES = 256, FIRST_SWEEP_COUNT = 64 };

struct stand_in_address {
    uint64_t address, end_id, time_ns;
    ARRAY(uint64_t) sizes;
};

static struct stand_in_address *find(const struct stand_ins *s, uint64_t address)
{
    uint64_t number = map_get(&s->numbers, address);
    return number ? &s->addresses.items[number - 1] : NULL;
}

static bool is_too_old(const struct stand_in_address *a, uint64_t now_ns)
{
    return now_ns - a->time_ns > SUPERSEDED_WINDOW_NS;
}

static bool answers_to(const struct stand_in_address *a, uint64_t size_bytes)
{
    if (a->sizes.count == MAX_SIZES) return true;
    for (size_t i = 0; i < a->sizes.count; i++)
        if (a->sizes.items[i] == size_bytes) return true;
    return false;
}

uint64_t stand_ins_end_id(const struct stand_ins *s, const struct late_free *f)
{
    const struct stand_in_address *a = find(s, f->address);
    return a && !is_too_old(a, f->time_ns) && answers_to(a, f->size_bytes) ? a->end_id : 0;
}

uint64_t stand_ins_any_end_id(const struct stand_ins *s, const struct late_free *f)
{
    const struct stand_in_address *a = find(s, f->address);
    return a && !is_too_old(a, f->time_ns) ? a->end_id : 0;
}

int stand_ins_settle(struct stand_ins *s, uint64_t address, struct heapwire_error *err)
{
    struct stand_in_address *a = find(s, address);
    if (!a) return 0;
    free(a->sizes.items);
    *a = s->addresses.items[--s->addresses.count];
    TRY(map_put(&s->numbers, a->address, (uint64_t)(a - s->addresses.items) + 1, err));
    map_remove(&s->numbers, address);
    return 0;
}

static int sweep(struct stand_ins *s, uint64_t now_ns, struct heapwire_error *err)
{
    for (size_t i = s->addresses.count; i-- > 0;)
        if (is_too_old(&s->addresses.items[i], now_ns)) TRY(stand_ins_settle(s, s->addresses.items[i].address, err));
    s->sweep_count = FIRST_SWEEP_COUNT + 2 * s->addresses.count;
    return 0;
}

int stand_ins_add(struct stand_ins *s, const struct late_free *f, uint64_t block_bytes, uint64_t end_id,
                  struct heapwire_error *err)
{
    uint64_t number = map_get(&s->numbers, f->address);
    if (!number) {
        if (s->addresses.count >= s->sweep_count) TRY(sweep(s, f->time_ns, err));
        TRY(array_push(&s->addresses, err, (struct stand_in_address){.address = f->address}));
        number = s->addresses.count;
        TRY(map_put(&s->numbers, f->address, number, err));
    }
    struct stand_in_address *a = &s->addresses.items[number - 1];
    if (is_too_old(a, f->time_ns)) a->sizes.count = 0;
    a->end_id = end_id;
    a->time_ns = f->time_ns;
    return answers_to(a, block_bytes) ? 0 : array_push(&a->sizes, err, block_bytes);
}

void stand_ins_pass(struct stand_ins *s, struct state_stream *state)
{
    struct heapwire_error *err = &state->failure;
    STATE_PASS(state, s->sweep_count);
    uint64_t count = state_number(state, s->addresses.count);
    for (size_t i = 0; i < count && state_is_sound(state); i++) {
        if (state->reads && array_push(&s->addresses, err, (struct stand_in_address){0}) < 0) return;
        struct stand_in_address *a = &s->addresses.items[i];
        STATE_PASS(state, a->address);
        STATE_PASS(state, a->end_id);
        STATE_PASS(state, a->time_ns);
        size_t size_count = state_bounded(state, a->sizes.count, MAX_SIZES);
        if (state->reads &&
            (!state_check(state, !find(s, a->address)) || array_extend(&a->sizes, size_count, err) < 0 ||
             map_put(&s->numbers, a->address, i + 1, err) < 0))
            return;
        for (size_t j = 0; j < size_count; j++) STATE_PASS(state, a->sizes.items[j]);
    }
}

void stand_ins_free(struct stand_ins *s)
{
    for (size_t i = 0; i < s->addresses.count; i++) free(s->addresses.items[i].sizes.items);
    free(s->addresses.items);
    map_free(&s->numbers);
    *s = (struct stand_ins){0};
}
