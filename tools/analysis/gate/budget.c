#include "tools/analysis/gate/budget.h"

#include <stdlib.h>
#include <string.h>

#include "proto/base/units.h"
#include "tools/analysis/compare/allocators.h"
#include "tools/analysis/input/text_file.h"

#define BIT(measure) (1U << MEASURE_##measure)

const struct limit_key limit_keys[] = {
    {"max-unfreed", BIT(UNFREED), false},
    {"max-lost", BIT(LOST), false},
    {"max-peak", BIT(PEAK), false},
    {"max-growth", BIT(UNFREED) | BIT(PEAK), true},
    {"max-unfreed-growth", BIT(UNFREED), true},
    {"max-peak-growth", BIT(PEAK), true},
    {"max-frame-allocations", BIT(GAME_FRAME_ALLOCATIONS), false},
    {"max-frame-bytes", BIT(GAME_FRAME_BYTES), false},
    {0},
};

const struct limit_key *limit_find_key(const char *name)
{
    const struct limit_key *key = limit_keys;
    while (key->name && strcmp(key->name, name) != 0) key++;
    return key->name ? key : NULL;
}

const char *limit_name(const struct limit *limit)
{
    const struct limit_key *key = limit_keys;
    while (key->measures != 1U << limit->measure || key->of_growth != limit->of_growth) key++;
    return key->name + strlen("max-");
}

/* Rounds down, which errs on the strict side. */
static int parse_share(const char *text, uint64_t *out, struct heapwire_error *err)
{
    enum { MAX_WHOLE_DIGITS = 9 };
    size_t whole = strspn(text, "0123456789"),
           fraction = text[whole] == '.' ? strspn(text + whole + 1, "0123456789") : 0;
    const char *end = text + whole + (text[whole] == '.') + fraction;
    if (whole + fraction == 0 || whole > MAX_WHOLE_DIGITS || strcmp(end + strspn(end, " \t"), "%") != 0)
        return error_set(err, HEAPWIRE_EINVALID, "'%.200s' is not a percentage; write it like 5%% or 0.5%%", text);
    *out = 0;
    for (size_t i = 0; i < whole; i++) *out = *out * 10 + (uint64_t)(text[i] - '0');
    *out *= LIMIT_PARTS_PER_PERCENT;
    for (size_t i = 0, scale = LIMIT_PARTS_PER_PERCENT / 10; i < fraction; i++, scale /= 10)
        *out += (uint64_t)(text[whole + 1 + i] - '0') * scale;
    return 0;
}

static int parse_value(const struct limit_key *key, const char *text, struct limit *limit, struct heapwire_error *err)
{
    limit->is_share = strchr(text, '%') != NULL;
    if (limit->is_share && !key->of_growth)
        return error_set(err, HEAPWIRE_EINVALID, "'%.200s': only a growth can be a percentage", text);
    if (limit->is_share) return parse_share(text, &limit->value, err);
    if (key->measures == BIT(GAME_FRAME_ALLOCATIONS)) return option_parse_number("the count", text, &limit->value, err);
    return units_parse_size(text, &limit->value, err);
}

bool budget_has_filters(const Heapwire__Selection *s)
{
    Heapwire__Selection rest = *s;
    rest.from_time = rest.to_time = rest.at_time = "";
    rest.n_allocators = 0;
    return heapwire__selection__get_packed_size(&rest) != 0;
}

static bool selects_only_freed(const Heapwire__Selection *s)
{
    return s->lifetime_ns || *s->freed_from_time || *s->freed_to_time;
}

static int refuse_never_lost(const struct limit *limit, struct heapwire_error *err)
{
    if (limit->allocator && allocators_capture_kind(limit->allocator) == HEAPWIRE__CAPTURE_KIND__CAPTURE_VIRTUAL)
        return error_set(err, HEAPWIRE_EINVALID,
                         "only the heap and pools have blocks that can be lost: give %s a "
                         "max-unfreed",
                         limit->allocator);
    if (limit->selection->reach == HEAPWIRE__SELECTION__REACH__REACH_KEPT)
        return error_set(err, HEAPWIRE_EINVALID, "the selection has only kept blocks, so this limit could not break");
    return 0;
}

static int add_for(struct budget *budget, const struct limit_key *key, struct limit limit, const char *allocator,
                   struct heapwire_error *err)
{
    limit.allocator = strcasecmp(allocator, "all") == 0 ? NULL : allocator;
    limit.of_process = strcasecmp(allocator, "resident") == 0 || strcasecmp(allocator, "private") == 0;
    unsigned measures = key->measures & (limit.of_process ? BIT(PEAK) : ~0U);
    if (!measures) return error_set(err, HEAPWIRE_EINVALID, "%s memory has only a peak", allocator);
    if (selects_only_freed(limit.selection)) measures &= ~(BIT(UNFREED) | BIT(LOST));
    if (!measures)
        return error_set(err, HEAPWIRE_EINVALID,
                         "a lifetime or a time of freeing selects only what was freed, so this limit could not break");
    if (measures == BIT(LOST)) TRY(refuse_never_lost(&limit, err));
    if (limit.of_process && budget_has_filters(limit.selection))
        return error_set(err, HEAPWIRE_EINVALID, "%s memory is the whole process's, so only times can narrow it",
                         allocator);
    for (limit.measure = 0; limit.measure <= MEASURE_GAME_FRAME_BYTES; limit.measure++)
        if (measures & 1U << limit.measure) TRY(array_push(&budget->limits, err, limit));
    return 0;
}

int budget_add(struct budget *budget, const struct limit_key *key, const char *text, struct limit place,
               struct word_list allocators, struct heapwire_error *err)
{
    char *copy = memory_keep(&budget->owner, strdup(text)), *equals = strrchr(copy, '=');
    place.of_growth = key->of_growth;
    TRY(parse_value(key, text_file_trim(equals ? equals + 1 : copy), &place, err));
    if (equals) {
        *equals = '\0';
        place.allocator_from_section = false;
        const char *allocator = text_file_trim(copy);
        if (*allocator) return add_for(budget, key, place, allocator, err);
    } else if (allocators.count || key->of_growth) {
        for (size_t i = 0; i < allocators.count; i++) TRY(add_for(budget, key, place, allocators.items[i], err));
        return allocators.count ? 0 : add_for(budget, key, place, "all", err);
    }
    return error_set(err, HEAPWIRE_EINVALID, "'%.200s' names no allocator; write it like heap=%.200s", text,
                     equals ? equals + 1 : text);
}

void budget_release(struct budget *budget)
{
    free(budget->limits.items);
    suppressions_release(&budget->suppressions);
    memory_release(&budget->owner);
}
