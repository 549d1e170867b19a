#include "tools/analysis/compare/pool_ids.h"

#include <stdio.h>
#include <string.h>

#include "proto/base/numbers.h"
#include "proto/base/units.h"
#include "tools/analysis/compare/allocators.h"

#define POOL_PREFIX "custom:"

enum { ID_BYTES = 16 };

struct follower {
    const struct source *const *sources;
    struct allocator_pairs pairs;
    struct pool_ids *out;
};

/* Reads any spelling of a pool's id that a collector takes, and writes the one of its answers. */
static bool read_id(const char *text, char id[ID_BYTES])
{
    if (strncasecmp(text, POOL_PREFIX, strlen(POOL_PREFIX)) != 0) return false;
    uint64_t number;
    if (!units_read_id(text + strlen(POOL_PREFIX), &number) || number > UINT16_MAX) return false;
    snprintf(id, ID_BYTES, POOL_PREFIX "%u", (unsigned)number);
    return true;
}

static const struct compare_allocator *find_pool(const struct follower *f, const char *id)
{
    return allocators_find_meant(&f->pairs, f->sources[COMPARE_AFTER], id);
}

static void follow_time(struct follower *f, enum compare_side side, char **text)
{
    struct time_spec time;
    char id[ID_BYTES];
    if (units_parse_time(*text, &time, &(struct heapwire_error){0}) < 0) return;
    if (time.kind != TIME_PEAK || !time.allocator || !read_id(time.allocator, id)) return;
    const struct compare_allocator *pool = find_pool(f, id);
    if (!pool || !pool->ids[side]) {
        f->out->lacking[side] = pool ? pool->name : time.allocator;
        *text = "start";
        return;
    }
    *text = memory_keep(&f->out->owner, memory_format("peak:%s", pool->ids[side]));
}

static bool is_selected(const Heapwire__Selection *s, const char *wanted)
{
    char id[ID_BYTES];
    for (size_t i = 0; wanted && i < s->n_allocators; i++)
        if (strcasecmp(s->allocators[i], "custom") == 0 || (read_id(s->allocators[i], id) && strcmp(id, wanted) == 0))
            return true;
    return false;
}

static void follow_allocator(struct follower *f, enum compare_side side, const Heapwire__Selection *given, char **text)
{
    char id[ID_BYTES];
    if (!read_id(*text, id)) return;
    const struct compare_allocator *pool = find_pool(f, id);
    const struct compare_allocator *earlier = allocators_find(&f->pairs, COMPARE_BEFORE, id, false);
    if (!earlier || earlier == pool) {
        if (pool && pool->ids[side]) *text = (char *)pool->ids[side];
    } else if (!pool || !is_selected(given, pool->ids[COMPARE_BEFORE]) ||
               !is_selected(given, earlier->ids[COMPARE_AFTER])) {
        f->out->shared = earlier->ids[COMPARE_BEFORE];
    }
}

static void follow_side(struct follower *f, enum compare_side side, const Heapwire__Selection *given)
{
    Heapwire__Selection *s = &f->out->selections[side];
    char **times[] = {&s->from_time, &s->to_time, &s->at_time, &s->freed_from_time, &s->freed_to_time};
    for (size_t i = 0; i < COUNT_OF(times); i++) follow_time(f, side, times[i]);
    s->allocators = memory_keep(&f->out->owner, memory_zeroed(given->n_allocators, sizeof *s->allocators));
    for (size_t i = 0; i < given->n_allocators; i++) {
        s->allocators[i] = given->allocators[i];
        follow_allocator(f, side, given, &s->allocators[i]);
    }
}

int pool_ids_follow(const struct source *const sources[COMPARE_SIDES], const Heapwire__Selection *before,
                    const Heapwire__Selection *after, struct pool_ids *out, struct heapwire_error *err)
{
    *out = (struct pool_ids){.selections = {*before, *after}};
    if (!sources[COMPARE_BEFORE]) return 0;
    struct comparison pools = {0};
    struct follower f = {.sources = sources, .out = out};
    int rc = allocators_pair_sessions(&f.pairs, &pools, sources[COMPARE_BEFORE]->session,
                                      sources[COMPARE_AFTER]->session, err);
    if (rc == 0) follow_side(&f, COMPARE_BEFORE, before);
    if (rc == 0) follow_side(&f, COMPARE_AFTER, after);
    allocators_release(&f.pairs);
    compare_release(&pools);
    return rc;
}

void pool_ids_release(struct pool_ids *ids)
{
    memory_release(&ids->owner);
    *ids = (struct pool_ids){0};
}
