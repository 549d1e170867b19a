/* estimate.h: writes a figure that may be an estimate. With an error of 0 it is exact, and nothing is added to it. */
#ifndef HEAPWIRE_TOOLS_CLI_OUTPUT_ESTIMATE_H
#define HEAPWIRE_TOOLS_CLI_OUTPUT_ESTIMATE_H

#include "tools/analysis/base/format.h"
#include "tools/cli/write/json.h"
#include "tools/cli/write/table.h"

struct formatted estimate_error(const struct terminal *t, uint64_t error, format_fn *format);  /* ±310 KiB */
struct formatted estimate_size(const struct terminal *t, uint64_t size_bytes, uint64_t error); /* ~1.20 MiB ±310 KiB */
struct formatted estimate_change(const struct terminal *t, int64_t change_bytes, uint64_t error);

/* The column for the errors of the one before it. It is left out where all figures are exact. */
#define ESTIMATE_ERROR_COLUMN(drop_rank)                                                                               \
    {                                                                                                                  \
        "", TABLE_LEFT, drop_rank                                                                                      \
    }

/* A size takes its own cell and one of such a column. A count has only its tilde. */
void estimate_add_size(struct table *table, enum style style, uint64_t size_bytes, uint64_t error);
void estimate_add_count(struct table *table, enum style style, uint64_t count, uint64_t error);

static inline void estimate_emit_error(struct json_writer *w, const char *key, uint64_t error)
{
    if (error) emit_number(w, key, error);
}

#endif
