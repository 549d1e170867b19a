#include "server/ingest/snapshot/callers.h"

#include <inttypes.h>

#include "proto/base/path.h"
#include "proto/base/text.h"
#include "server/hooks/known_allocators.h"

void callers_free(struct callers *c)
{
    arena_free(&c->arena);
    free(c->module_names.items);
    free(c->nodes.chunks.items);
    free(c->codes.chunks.items);
    chunk_reader_free(&c->reader);
}

int callers_check_module(struct callers *c, uint64_t module, struct heapwire_error *err)
{
    if (module <= c->module_names.count) return 0;
    c->module_names.count = 0;
    struct cursor rows = store_query(c->store, STMT_SELECT_MODULES, err, NO_VALUES);
    while (cursor_next(&rows)) {
        const char *name = path_file_name(cursor_text(&rows, 0, &c->arena));
        if (rows.rc == 0) rows.rc = array_push(&c->module_names, err, name);
    }
    TRY(cursor_close(&rows));
    if (module <= c->module_names.count) return 0;
    return error_set(err, HEAPWIRE_EPROTO, "a snapshot names the unknown module %" PRIu64, module);
}

int callers_name_address(struct callers *c, uint64_t module, uint64_t address, struct covering_symbol *out,
                         bool *is_named, struct heapwire_error *err)
{
    *out = (struct covering_symbol){.address = address, .size_bytes = 1};
    TRY(callers_check_module(c, module, err));
    if (module) TRY(resolver_find_symbol(c->resolver, (uint32_t)module, address, &c->arena, out, err));
    *is_named = out->name != NULL;
    if (!out->name && module)
        out->name = arena_printf(&c->arena, "%s+0x%" PRIx64, c->module_names.items[module - 1], address);
    else if (!out->name)
        out->name = arena_printf(&c->arena, "0x%" PRIx64, address);
    return out->name ? 0 : error_no_memory(err);
}

/* Nodes come by the million, so both values of one share a word. */
static int copy_nodes(void *words, const struct chunk_reader *rows, size_t row_count, struct heapwire_error *err)
{
    (void)err;
    uint64_t *out = (uint64_t *)words + rows->first_row;
    for (size_t i = 0; i < row_count; i++)
        out[i] = rows->columns[NODE_PARENT_DISTANCE][i] << 32 | (uint32_t)rows->columns[NODE_CODE][i];
    return 0;
}

static int copy_codes(void *words, const struct chunk_reader *rows, size_t row_count, struct heapwire_error *err)
{
    (void)err;
    uint64_t *out = (uint64_t *)words + 2 * rows->first_row;
    for (size_t i = 0; i < row_count; i++) {
        *out++ = rows->columns[CODE_MODULE][i];
        *out++ = rows->columns[CODE_ADDRESS][i];
    }
    return 0;
}

static int load_rows(struct callers *c, enum list list, const struct chunk *chunk, uint64_t **out,
                     struct heapwire_error *err)
{
    TRY(arena_new(&c->arena, *out, chunk->row_count * (list == LIST_NODES ? 1 : 2), err));
    return chunk_visit(&c->reader, chunk, list, CHUNK_ALL_COLUMNS, c->store,
                       list == LIST_NODES ? copy_nodes : copy_codes, *out, err);
}

/* Gives the two values of a row of either list, or zeros if there is no such row. */
static int read_row(struct callers *c, enum list list, uint64_t number, struct keyed *out, struct heapwire_error *err)
{
    struct callers_list *l = list == LIST_NODES ? &c->nodes : &c->codes;
    if (!l->chunks.count) {
        TRY(chunk_directory_load(&l->chunks, list, c->store, err));
        TRY(arena_new(&c->arena, l->loaded, l->chunks.count, err));
    }
    *out = (struct keyed){0};
    uint64_t index = number - 1;
    for (size_t i = 0; i < l->chunks.count; index -= l->chunks.items[i++].row_count) {
        if (index >= l->chunks.items[i].row_count) continue;
        if (!l->loaded[i].words) TRY(load_rows(c, list, &l->chunks.items[i], &l->loaded[i].words, err));
        const uint64_t *words = l->loaded[i].words;
        *out = list == LIST_NODES ? (struct keyed){words[index] >> 32, (uint32_t)words[index]}
                                  : (struct keyed){words[2 * index], words[2 * index + 1]};
        break;
    }
    return 0;
}

/* Gives the module and the address of a stack's innermost node, and turns the stack into its caller's. */
static int take_innermost(struct callers *c, uint32_t *stack, struct keyed *code, struct heapwire_error *err)
{
    struct keyed node;
    TRY(read_row(c, LIST_NODES, *stack, &node, err));
    *stack = node.key ? (uint32_t)(*stack - node.key) : 0;
    return read_row(c, LIST_CODES, node.value, code, err);
}

int callers_name_innermost(struct callers *c, uint32_t stack, const char **out, struct heapwire_error *err)
{
    struct keyed code;
    struct covering_symbol symbol;
    bool is_named;
    TRY(take_innermost(c, &stack, &code, err));
    TRY(callers_name_address(c, code.key, code.value, &symbol, &is_named, err));
    *out = symbol.name;
    return 0;
}

/* A title's own functions may start with "mi_" or "tc_" too, and what they map has to stay a root. */
static bool maps_for_allocator(const char *name)
{
    if (text_starts_with(name, "mi_"))
        return text_starts_with(name, "mi_os_") || text_starts_with(name, "mi_unix_mmap");
    return !text_starts_with(name, "tc_") && known_allocator_has_function(name);
}

/* The function that makes the call is often one of the allocator's static ones, whose names tell nothing. */
int callers_end_in_allocator(struct callers *c, uint32_t stack, bool *out, struct heapwire_error *err)
{
    enum { MAX_DEPTH = 3 };
    *out = false;
    for (int depth = 0; depth < MAX_DEPTH && stack && !*out; depth++) {
        struct keyed code;
        struct covering_symbol symbol;
        bool is_named;
        TRY(take_innermost(c, &stack, &code, err));
        TRY(callers_name_address(c, code.key, code.value, &symbol, &is_named, err));
        *out = is_named && maps_for_allocator(symbol.name);
        if (code.key) *out |= known_allocator_is_module(c->module_names.items[code.key - 1]);
    }
    return 0;
}
