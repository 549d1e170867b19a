#include "server/store/format.h"

#include <inttypes.h>

#include "proto/base/numbers.h"
#include "server/store/internal.h"

int format_check_version(struct store *s, uint32_t version, struct heapwire_error *err)
{
    s->version = version;
    if (version <= SCHEMA_VERSION) return 0;
    return error_set(err, HEAPWIRE_EUNSUPPORTED,
                     "%s is from a newer heapwire: its format version is %" PRIu32 ", and this one reads up to %d",
                     s->path, version, SCHEMA_VERSION);
}

static bool is_known_part(const char *part)
{
    return strcmp(part, "folded") == 0 || strcmp(part, "sampled") == 0;
}

int format_check_requirements(struct store *s, struct heapwire_error *err)
{
    struct arena arena = {0};
    struct cursor c = store_query(s, STMT_SELECT_NOTES, err, VALUES(value_text("requires")));
    while (cursor_next(&c)) {
        const char *part = cursor_text(&c, 0, &arena);
        if (c.rc == 0 && !is_known_part(part))
            c.rc =
                error_set(err, HEAPWIRE_EUNSUPPORTED,
                          "%s is from a newer heapwire: it requires '%s', which this one cannot read", s->path, part);
    }
    arena_free(&arena);
    return cursor_close(&c);
}

static bool came_without_a_version(const char *table)
{
    static const char *const parts[] = {"hooked_allocators", "snapshot", "sampling",     "_errors",     "window",
                                        "folded_",           "delivery", "ingest_state", "block_bounds"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (strstr(table, parts[i])) return true;
    return false;
}

int format_has_table(struct store *s, const char *table, bool *out, struct heapwire_error *err)
{
    uint64_t count = strcmp(table, "evidence") != 0 || s->version >= 2;
    if (came_without_a_version(table))
        TRY(store_select_number(s, STMT_COUNT_TABLES_NAMED, &count, err, VALUES(value_text(table))));
    *out = count != 0;
    return 0;
}
