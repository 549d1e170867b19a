#include "tools/cli/output/estimate.h"

struct formatted estimate_error(const struct terminal *t, uint64_t error, format_fn *format)
{
    struct formatted f = {0};
    if (error) snprintf(f.text, sizeof f.text, "%s%.30s", t->unicode ? "±" : "+/-", format(error).text);
    return f;
}

static struct formatted with_error(const struct terminal *t, struct formatted figure, uint64_t error)
{
    if (!error) return figure;
    struct formatted f;
    snprintf(f.text, sizeof f.text, "~%.30s %.30s", figure.text, estimate_error(t, error, format_size).text);
    return f;
}

struct formatted estimate_size(const struct terminal *t, uint64_t size_bytes, uint64_t error)
{
    return with_error(t, format_size(size_bytes), error);
}

struct formatted estimate_change(const struct terminal *t, int64_t change_bytes, uint64_t error)
{
    return with_error(t, format_change(change_bytes, format_size), error);
}

void estimate_add_size(struct table *table, enum style style, uint64_t size_bytes, uint64_t error)
{
    table_add(table, style, format_estimate(format_size(size_bytes), error).text);
    table_add(table, STYLE_DIM, estimate_error(table->terminal, error, format_size).text);
}

void estimate_add_count(struct table *table, enum style style, uint64_t count, uint64_t error)
{
    table_add(table, style, format_estimate(format_count(count), error).text);
}
