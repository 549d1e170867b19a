/* The tables `stacks` and `stack_frames`, of the stacks that the session's events have. */
#include "proto/base/numbers.h"
#include "server/sql/tables/table.h"

struct stack_cursor {
    struct table_cursor base;
    uint64_t next_node, end_node, max_depth;
    uint32_t node, frame, depth;
    struct stack_walk walk;
};

static const struct names *names_of(const struct stack_cursor *c)
{
    return c->base.source->q->view->names;
}

static int start(struct table_cursor *base, const struct conditions *conditions)
{
    struct stack_cursor *c = (struct stack_cursor *)base;
    TRY(source_need_stacks(base->source));
    c->next_node = conditions->id.min;
    c->end_node = min_u64(conditions->id.max + 1, names_of(c)->nodes.count);
    c->max_depth = conditions->depth.max;
    c->walk = (struct stack_walk){0};
    return 0;
}

static int next_stack(struct table_cursor *base)
{
    struct stack_cursor *c = (struct stack_cursor *)base;
    while (c->next_node < c->end_node && !base->source->used_stacks[c->next_node]) c->next_node++;
    base->at_end = c->next_node >= c->end_node;
    base->row_id = c->node = (uint32_t)c->next_node++;
    return 0;
}

static int next_frame(struct table_cursor *base)
{
    struct stack_cursor *c = (struct stack_cursor *)base;
    for (c->depth++; c->depth > c->max_depth || !stack_walk_next(&c->walk, &c->frame); c->depth = 0) {
        next_stack(base);
        if (base->at_end) return 0;
        c->walk = stack_walk_at(names_of(c), c->node);
    }
    base->row_id = (uint64_t)c->node << 32 | c->depth;
    return 0;
}

static int give_stack_column(struct table_cursor *base, int column, sqlite3_context *out)
{
    struct stack_cursor *c = (struct stack_cursor *)base;
    if (column == 0) {
        table_give_number(out, c->node);
        return 0;
    }
    sqlite3_str *text = sqlite3_str_new(sqlite3_context_db_handle(out));
    struct stack_walk walk = stack_walk_at(names_of(c), c->node);
    for (uint32_t frame, depth = 0; !sqlite3_str_errcode(text) && stack_walk_next(&walk, &frame); depth++) {
        char scratch[STACK_FRAME_NAME_BYTES];
        if (depth) sqlite3_str_appendall(text, " < ");
        sqlite3_str_appendall(text, stack_frame_name(&names_of(c)->frames.items[frame], scratch));
    }
    int result = sqlite3_str_errcode(text), length = sqlite3_str_length(text);
    sqlite3_result_text(out, sqlite3_str_finish(text), length, sqlite3_free);
    if (result != SQLITE_OK) sqlite3_result_error_code(out, result);
    return 0;
}

static int give_frame_column(struct table_cursor *base, int column, sqlite3_context *out)
{
    enum { STACK_ID, DEPTH, NAME, MODULE, FILE_NAME, LINE, INLINED };
    struct stack_cursor *c = (struct stack_cursor *)base;
    const struct stack_frame *f = &names_of(c)->frames.items[c->frame];
    char scratch[STACK_FRAME_NAME_BYTES];
    switch (column) {
    case STACK_ID: table_give_number(out, c->node); break;
    case DEPTH: table_give_number(out, c->depth); break;
    case NAME:
        sqlite3_result_text(out, stack_frame_name(f, scratch), -1, f->name ? SQLITE_STATIC : SQLITE_TRANSIENT);
        break;
    case MODULE: sqlite3_result_text(out, f->module, -1, SQLITE_STATIC); break;
    case FILE_NAME: table_give_known_text(out, f->file); break;
    case LINE:
        if (f->line) table_give_number(out, f->line);
        break;
    default: table_give_number(out, f->inlined);
    }
    return 0;
}

const struct table table_stacks = {
    .name = "stacks",
    .declaration = "CREATE TABLE x (stack_id INTEGER, stack TEXT)",
    .roles = {ROLE_ID},
    .row_count = 1e5,
    .rows_per_id = 1,
    .cursor_bytes = sizeof(struct stack_cursor),
    .start = start,
    .next = next_stack,
    .column = give_stack_column,
};

const struct table table_stack_frames = {
    .name = "stack_frames",
    .declaration = "CREATE TABLE x (stack_id INTEGER, depth INTEGER, name TEXT, module TEXT, file TEXT, line INTEGER, "
                   "inlined INTEGER)",
    .roles = {ROLE_ID, ROLE_DEPTH},
    .row_count = 1e6,
    .rows_per_id = 16,
    .cursor_bytes = sizeof(struct stack_cursor),
    .start = start,
    .next = next_frame,
    .column = give_frame_column,
};
