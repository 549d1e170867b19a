#include "server/store/format.h"

#include <inttypes.h>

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

int format_has_table(struct store *s, const char *table, bool *out, struct heapwire_error *err)
{
    uint64_t count = strcmp(table, "evidence") != 0 || s->version >= 2;
    /* These came without a new version. */
    if (strcmp(table, "hooked_allocators") == 0 || strstr(table, "snapshot") || strcmp(table, "sampling") == 0 ||
        strstr(table, "_errors") || strcmp(table, "window") == 0 || strstr(table, "folded_") || strcmp(table, "delivery") == 0 || strcmp(table, "ingest_state") == 0)
        TRY(store_select_number(s, STMT_COUNT_TABLES_NAMED, &count, err, VALUES(value_text(table))));
    *out = count != 0;
    return 0;
}
