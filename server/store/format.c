#include "server/store/format.h"

#include <inttypes.h>

#include "proto/base/numbers.h"
#include "server/store/internal.h"

static const struct {
    const char *table;
    uint32_t first_version;
} later_tables[] = {{"evidence", 2}};

int format_check_version(struct store *s, uint32_t version, struct heapwire_error *err)
{
    s->version = version;
    if (version <= SCHEMA_VERSION) return 0;
    return error_set(err, HEAPWIRE_EUNSUPPORTED,
                     "%s is from a newer heapwire: its format version is %" PRIu32 ", and this one reads up to %d",
                     s->path, version, SCHEMA_VERSION);
}

/* This version writes no such part, so it knows none. */
int format_check_requirements(struct store *s, struct heapwire_error *err)
{
    struct arena arena = {0};
    struct cursor c = store_query(s, STMT_SELECT_NOTES, err, VALUES(value_text("requires")));
    const char *part = cursor_next(&c) ? cursor_text(&c, 0, &arena) : NULL;
    if (part && c.rc == 0)
        c.rc = error_set(err, HEAPWIRE_EUNSUPPORTED,
                         "%s is from a newer heapwire: it requires '%s', which this one cannot read", s->path, part);
    arena_free(&arena);
    return cursor_close(&c);
}

bool format_has_table(const struct store *s, const char *table)
{
    for (size_t i = 0; i < COUNT_OF(later_tables); i++)
        if (strcmp(table, later_tables[i].table) == 0) return s->version >= later_tables[i].first_version;
    return true;
}
