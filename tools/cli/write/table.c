#include "tools/cli/write/table.h"

#include <stdlib.h>
#include <string.h>

#include "tools/analysis/base/memory.h"

enum { GAP = 2, SHRUNK_COLUMNS = 22, NARROWEST_COLUMNS = 8 };

struct table_cell {
    char *text;
    enum style style;
};

struct table table_begin(const struct terminal *t, const struct table_column *columns, size_t indent)
{
    struct table table = {.terminal = t, .columns = columns, .indent = indent};
    while (table.column_count < TABLE_MAX_COLUMNS && columns[table.column_count].heading) table.column_count++;
    return table;
}

void table_take(struct table *table, enum style style, char *text)
{
    size_t column = table->cell_count % table->column_count;
    size_t width = terminal_text_width(text), heading_width = strlen(table->columns[column].heading);
    if (width && width < heading_width) width = heading_width;
    if (width > table->natural_widths[column]) table->natural_widths[column] = width;
    table->cells = memory_reserve(table->cells, &table->cell_capacity, table->cell_count + 1, sizeof *table->cells);
    table->cells[table->cell_count++] = (struct table_cell){text, style};
}

void table_add(struct table *table, enum style style, const char *text)
{
    table_take(table, style, memory_copy(text));
}

static size_t excess(const struct table *table, const size_t *widths)
{
    size_t total = table->indent;
    for (size_t i = 0; i < table->column_count; i++) total += widths[i] ? widths[i] + GAP : 0;
    return total > table->terminal->width + GAP ? total - table->terminal->width - GAP : 0;
}

/* Takes from the widest column first. Returns whether the table then fits. */
static bool shrink(const struct table *table, size_t *widths, size_t floor)
{
    for (size_t left = excess(table, widths); left; left--) {
        size_t *widest = NULL;
        for (size_t i = 0; i < table->column_count; i++)
            if (table->columns[i].fit == TABLE_SHRINKS && widths[i] > (widest ? *widest : floor)) widest = &widths[i];
        if (!widest) return false;
        --*widest;
    }
    return true;
}

static void choose_widths(const struct table *table, size_t *widths)
{
    size_t kept[TABLE_MAX_COLUMNS];
    memcpy(kept, table->natural_widths, sizeof kept);
    for (;;) {
        memcpy(widths, kept, sizeof kept);
        if (shrink(table, widths, SHRUNK_COLUMNS)) return;
        int rank = 0;
        size_t victim = 0;
        for (size_t i = 0; i < table->column_count; i++) {
            if (!kept[i] || table->columns[i].drop_rank <= rank) continue;
            rank = table->columns[i].drop_rank;
            victim = i;
        }
        if (!rank) break;
        kept[victim] = 0;
    }
    shrink(table, widths, NARROWEST_COLUMNS);
}

/* Prints the headings if `cells` is NULL. */
static void print_row(const struct table *table, const struct table_cell *cells)
{
    const struct terminal *t = table->terminal;
    size_t owed = table->indent; /* Spaces wait for text to follow them, so that no line ends in any. */
    for (size_t i = 0; i < table->column_count; i++) {
        size_t room = table->printed_widths[i];
        if (!room) continue;
        const char *text = cells ? cells[i].text : table->columns[i].heading;
        size_t width = terminal_text_width(text);
        char *fitted = width > room ? terminal_fit(t, text, room) : NULL;
        if (fitted) width = terminal_text_width(text = fitted);
        size_t padding = room > width ? room - width : 0;
        bool right = table->columns[i].fit == TABLE_RIGHT;
        if (right) owed += padding;
        if (*text) {
            terminal_spaces(t, owed);
            terminal_write(t, cells ? cells[i].style : STYLE_DIM, text);
            owed = 0;
        }
        owed += GAP + (right ? 0 : padding);
        free(fitted);
    }
    terminal_newline(t);
}

void table_flush(struct table *table)
{
    size_t widths[TABLE_MAX_COLUMNS];
    choose_widths(table, widths);
    if (memcmp(widths, table->printed_widths, sizeof widths) != 0) {
        memcpy(table->printed_widths, widths, sizeof widths);
        print_row(table, NULL);
    }
    for (size_t at = 0; at < table->cell_count; at += table->column_count) print_row(table, table->cells + at);
    table_discard(table);
}

void table_discard(struct table *table)
{
    for (size_t i = 0; i < table->cell_count; i++) free(table->cells[i].text);
    free(table->cells);
    table->cells = NULL;
    table->cell_count = table->cell_capacity = 0;
}
