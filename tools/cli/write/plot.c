#include "tools/cli/write/plot.h"

#include <stdlib.h>
#include <string.h>

#include "proto/base/text.h"
#include "tools/analysis/base/format.h"
#include "tools/analysis/base/memory.h"

enum {
    LABEL_COLUMNS = 16,
    SCALE_COLUMNS = 11,
    MARGIN = LABEL_COLUMNS + SCALE_COLUMNS + 2,
    PIPE_BARS = 60,
    EIGHTHS = 8
};

size_t plot_room(const struct terminal *t)
{
    return t->width == TERMINAL_UNLIMITED ? PIPE_BARS : terminal_room(t, MARGIN + 1, 10);
}

struct plot plot_begin(const struct terminal *t, uint64_t from_ns, uint64_t to_ns, uint64_t bucket_ns,
                       size_t bucket_count)
{
    struct plot p = {t, from_ns, to_ns, bucket_ns, bucket_count, 0, 0, 0};
    size_t room = plot_room(t);
    if (t->width == TERMINAL_UNLIMITED && bucket_count > room) room = bucket_count;
    p.buckets_per_bar = (bucket_count + room - 1) / room;
    p.bar_count = (bucket_count + p.buckets_per_bar - 1) / p.buckets_per_bar;
    p.bar_columns = room / p.bar_count;
    return p;
}

static uint64_t bar_value(const struct plot *p, const struct plot_series *series, size_t bar)
{
    uint64_t value = 0;
    for (size_t i = bar * p->buckets_per_bar; i < (bar + 1) * p->buckets_per_bar && i < series->value_count; i++) {
        if (series->unit != PLOT_LEVEL)
            value += series->values[i];
        else if (series->values[i] > value)
            value = series->values[i];
    }
    return value;
}

static struct formatted format_scale(const struct plot *p, enum plot_unit unit, uint64_t top)
{
    if (unit == PLOT_BYTES || unit == PLOT_LEVEL) return format_size(top);
    if (unit == PLOT_COUNT) return format_count(top);
    double rate = (double)top * 1e9 / ((double)p->bucket_ns * (double)p->buckets_per_bar);
    if (rate >= 10 && rate < 1e9) return format_count((uint64_t)rate);
    struct formatted f;
    snprintf(f.text, sizeof f.text, "%.2g", rate);
    return f;
}

void plot_print_series(const struct plot *p, struct plot_series series, size_t lines)
{
    static const char *const glyphs[2][EIGHTHS + 1] = {{" ", ".", ".", ":", ":", "+", "+", "#", "#"},
                                                       {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"}};
    const struct terminal *t = p->terminal;
    uint64_t top = 0;
    for (size_t bar = 0; bar < p->bar_count; bar++)
        if (bar_value(p, &series, bar) > top) top = bar_value(p, &series, bar);
    if (!top) lines = 1;

    char *bars = memory_zeroed(p->bar_count * p->bar_columns + 1, strlen("█"));
    for (size_t line = 0; line < lines; line++) {
        size_t below = (lines - 1 - line) * EIGHTHS;
        char *end = bars, *drawn_end = bars;
        for (size_t bar = 0; bar < p->bar_count; bar++) {
            uint64_t value = bar_value(p, &series, bar);
            size_t height = value ? 1 + (size_t)((double)value / (double)top * (double)(lines * EIGHTHS - 1)) : 0;
            size_t part = height <= below ? 0 : height - below > EIGHTHS ? EIGHTHS : height - below;
            for (size_t i = 0; i < p->bar_columns; i++) end = text_append(end, glyphs[t->unicode][part]);
            if (part) drawn_end = end;
        }
        *drawn_end = '\0';
        terminal_print(t, STYLE_PLAIN, "  %-*s", LABEL_COLUMNS - 2, line ? "" : series.label);
        terminal_print(t, STYLE_DIM, "%*s %s", SCALE_COLUMNS, line ? "" : format_scale(p, series.unit, top).text,
                       !t->unicode ? "|"
                       : line      ? "│"
                                   : "┤");
        terminal_write(t, series.style, bars);
        terminal_newline(t);
    }
    free(bars);
}

/* The smallest of 1, 2, 5, 10, 20, ... that is not less than `least`. */
static uint64_t round_step(double least)
{
    uint64_t step = 1;
    for (int i = 0; (double)step < least && step < UINT64_MAX / 4; i++) step = i % 3 == 1 ? step / 2 * 5 : step * 2;
    return step;
}

void plot_print_axis(const struct plot *p)
{
    const struct terminal *t = p->terminal;
    size_t columns = p->bar_count * p->bar_columns;
    double column_ns = (double)p->bucket_ns * (double)p->buckets_per_bar / (double)p->bar_columns;
    uint64_t step_ns = round_step(column_ns * 7);

    char *labels = memory_zeroed(columns + 1, 1);
    bool *ticks = memory_zeroed(columns, sizeof *ticks);
    size_t used = 0;
    for (uint64_t n = p->from_ns / step_ns + (p->from_ns % step_ns != 0); n <= p->to_ns / step_ns; n++) {
        size_t column = (size_t)((double)(n * step_ns - p->from_ns) / column_ns);
        if (column >= columns) break;
        ticks[column] = true;
        struct formatted label = format_exact_time(n * step_ns);
        if ((used && column <= used) || column + strlen(label.text) > columns) continue;
        memset(labels + used, ' ', column - used);
        used = (size_t)(text_append(labels + column, label.text) - labels);
    }

    char *rule = memory_zeroed(columns + 2, strlen("─")), *end = text_append(rule, t->unicode ? "└" : "+");
    for (size_t i = 0; i < columns; i++)
        end = text_append(end, t->unicode ? (ticks[i] ? "┬" : "─") : (ticks[i] ? "+" : "-"));
    terminal_spaces(t, MARGIN - 1);
    terminal_line(t, STYLE_DIM, "%s", rule);
    terminal_spaces(t, MARGIN);
    terminal_line(t, STYLE_DIM, "%s", labels);
    free(rule);
    free(ticks);
    free(labels);
}
