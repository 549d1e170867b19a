/* table.h: rows in aligned columns that fit the terminal. A column whose cells are all empty is left out. */
#ifndef HEAPWIRE_TOOLS_CLI_WRITE_TABLE_H
#define HEAPWIRE_TOOLS_CLI_WRITE_TABLE_H

#include "tools/cli/write/terminal.h"

enum { TABLE_MAX_COLUMNS = 16 };

/* An array of these ends with an entry that has no heading. */
struct table_column {
    const char *heading;
    enum table_fit {
        TABLE_LEFT,
        TABLE_RIGHT,
        TABLE_SHRINKS, /* To the left, and shortened when the terminal is too narrow. */
    } fit;
    int drop_rank; /* Where shortening is not enough, columns go from the highest rank down. Rank 0 stays. */
};

struct table {
    const struct terminal *terminal;
    const struct table_column *columns;
    size_t column_count, indent;
    size_t natural_widths[TABLE_MAX_COLUMNS], printed_widths[TABLE_MAX_COLUMNS];
    struct table_cell *cells;
    size_t cell_count, cell_capacity;
};

/* Borrows the terminal and the columns. */
struct table table_begin(const struct terminal *t, const struct table_column *columns, size_t indent);

/* Fills the next cell, row by row. table_add() copies the text, and table_take() frees it. */
void table_add(struct table *table, enum style style, const char *text);
void table_take(struct table *table, enum style style, char *text);

/* Prints the rows and releases them. More may follow, and get headings anew only if the columns had to change. */
void table_flush(struct table *table);

/* Releases the rows without printing them. */
void table_discard(struct table *table);

#endif
