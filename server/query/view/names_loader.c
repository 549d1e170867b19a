#include "server/query/view/names_loader.h"

#include "proto/base/intern.h"
#include "proto/base/numbers.h"
#include "proto/base/path.h"
#include "proto/base/text.h"
#include "proto/wire/wire.h"
#include "server/query/view/runtime_modules.h"
#include "server/store/chunks.h"
#include "server/symbols/common/symbol.h"

struct stored_code {
    uint64_t module, address, function_start;
};

struct stored_symbol {
    uint32_t values[SYMBOL_COLUMNS];
};

struct module_name {
    const char *file_name;
    uint32_t file;  /* The same for all loads of one build from one path. */
    uint32_t frame; /* That stands for it, or 0 until there is one. */
};

struct loader {
    struct store *store;
    struct names *names;
    struct heapwire_error *err;
    ARRAY(uint16_t) depths;
    ARRAY(struct stored_code) codes;
    ARRAY(struct stored_symbol) symbols;
    ARRAY(const char *) texts;
    ARRAY(struct module_name) modules;
    struct intern paths, builds, files;
    struct map functions, places, starts, file_names; /* By a hash of what makes them one: the first frame plus 1. */
};

static int add_nodes(void *loader, const struct chunk_reader *rows, size_t row_count, struct heapwire_error *err)
{
    struct loader *l = loader;
    struct names *n = l->names;
    TRY(array_reserve(&n->nodes, rows->list_row_count + 1, err));
    TRY(array_reserve(&l->depths, rows->list_row_count + 1, err));
    for (size_t i = 0; i < row_count; i++) {
        uint64_t back = rows->columns[NODE_PARENT_DISTANCE][i], code = rows->columns[NODE_CODE][i];
        size_t node = n->nodes.count++, parent = back ? node - back : 0;
        if (back >= node || code > MAX_CODES || l->depths.items[parent] > WIRE_MAX_STACK_DEPTH)
            return store_damaged(l->store, err, "a stack node makes no sense");
        n->nodes.items[node] = (struct stack_node){(uint32_t)parent, (uint32_t)code};
        l->depths.items[node] = l->depths.items[parent] + 1;
    }
    return 0;
}

static int add_codes(void *loader, const struct chunk_reader *rows, size_t row_count, struct heapwire_error *err)
{
    struct loader *l = loader;
    TRY(array_reserve(&l->codes, rows->list_row_count, err));
    for (size_t i = 0; i < row_count; i++)
        TRY(array_push(&l->codes, err,
                       (struct stored_code){rows->columns[CODE_MODULE][i], rows->columns[CODE_ADDRESS][i], 0}));
    return 0;
}

static int add_symbols(void *loader, const struct chunk_reader *rows, size_t row_count, struct heapwire_error *err)
{
    struct loader *l = loader;
    for (size_t i = 0; i < row_count; i++) {
        struct stored_symbol symbol;
        for (int column = 0; column < SYMBOL_COLUMNS; column++)
            symbol.values[column] = (uint32_t)rows->columns[column][i];
        TRY(array_push(&l->symbols, err, symbol));
    }
    return 0;
}

/* A live session may have rows for codes that came after the codes were read. */
static int add_function_starts(void *loader, const struct chunk_reader *rows, size_t row_count,
                               struct heapwire_error *err)
{
    (void)err;
    struct loader *l = loader;
    for (size_t i = 0; i < row_count; i++) {
        uint64_t index = rows->columns[START_CODE][i] - 1;
        if (index < l->codes.count) l->codes.items[index].function_start = rows->columns[START_ADDRESS][i];
    }
    return 0;
}

static int read_texts(struct loader *l)
{
    struct bytes *texts = &l->names->texts;
    TRY(chunk_read_texts(texts, l->store, l->err));
    TRY(array_push(&l->texts, l->err, ""));
    for (size_t at = 0; at < texts->count; at++) {
        const char *text = (const char *)texts->items + at;
        size_t length = strlen(text);
        if (length > MAX_TEXT_BYTES || !text_is_utf8(text, length))
            return store_damaged(l->store, l->err, "a name makes no sense");
        TRY(array_push(&l->texts, l->err, text));
        at += length;
    }
    return 0;
}

static int read_modules(struct loader *l)
{
    TRY(array_push(&l->modules, l->err, (struct module_name){.file_name = ""}));
    struct cursor c = store_query(l->store, STMT_SELECT_MODULES, l->err, NO_VALUES);
    while (cursor_next(&c)) {
        const char *path = cursor_text(&c, 0, &l->names->arena);
        struct module_name module = {.file_name = path_file_name(path)};
        const char *build_id = cursor_text(&c, 1, &l->names->arena);
        uint32_t key[2] = {0};
        if (c.rc == 0) c.rc = intern_add(&l->paths, path, strlen(path), &key[0], l->err);
        if (c.rc == 0) c.rc = intern_add(&l->builds, build_id, strlen(build_id) + 1, &key[1], l->err);
        if (c.rc == 0) c.rc = intern_add(&l->files, key, sizeof key, &module.file, l->err);
        if (c.rc == 0) c.rc = array_push(&l->modules, l->err, module);
    }
    return cursor_close(&c);
}

static int first_with(struct map *m, uint64_t hash, uint32_t frame, uint32_t *out, struct heapwire_error *err)
{
    uint64_t first_plus_1 = map_get(m, hash);
    *out = first_plus_1 ? (uint32_t)first_plus_1 - 1 : frame;
    return first_plus_1 ? 0 : map_put(m, hash, (uint64_t)frame + 1, err);
}

/* `function` tells the function from the module's others. */
static uint64_t function_hash(uint32_t module_file, uint64_t function, bool is_named)
{
    return mix_u64(mix_u64(function) + 2 * (uint64_t)module_file + is_named);
}

/* `place` tells the line from the function's others. */
static int add_frame(struct loader *l, struct stack_frame frame, uint32_t module_file, uint64_t function,
                     uint64_t place)
{
    uint32_t index = (uint32_t)l->names->frames.count;
    function = function_hash(module_file, function, frame.name != NULL);
    TRY(first_with(&l->functions, function, index, &frame.function, l->err));
    frame.place = frame.function;
    if (place) TRY(first_with(&l->places, function + mix_u64(place), index, &frame.place, l->err));
    return array_push(&l->names->frames, l->err, frame);
}

static int add_named_frame(struct loader *l, struct stack_frame frame, uint32_t module_file, const uint32_t *symbol)
{
    if (max_u64(symbol[SYMBOL_NAME], max_u64(symbol[SYMBOL_FILE], symbol[SYMBOL_FUNCTION_FILE])) >= l->texts.count)
        return store_damaged(l->store, l->err, "a symbol has an unknown name");
    frame.name = l->texts.items[symbol[SYMBOL_NAME]];
    frame.file = l->texts.items[symbol[SYMBOL_FILE]];
    frame.line = symbol[SYMBOL_LINE];
    frame.inlined = symbol[SYMBOL_INLINED];
    uint64_t place = ((uint64_t)symbol[SYMBOL_FILE] << 32 | frame.line) + 1;
    return add_frame(l, frame, module_file, (uint64_t)symbol[SYMBOL_NAME] << 32 | symbol[SYMBOL_FUNCTION_FILE], place);
}

static const char *special_name(struct stored_code code)
{
    if (code.module) return NULL;
    if (code.address == WIRE_CODE_TOO_DEEP) return "[stack cut: too deep]";
    return code.address == WIRE_CODE_UNWALKABLE ? "[stack cut: no unwind information]" : NULL;
}

static int make_frames(struct loader *l)
{
    struct names *n = l->names;
    TRY(map_reserve(&l->functions, l->codes.count - min_u64(l->symbols.count, l->codes.count), l->err));
    TRY(array_reserve(&n->frames, max_u64(l->symbols.count, l->codes.count) + 1, l->err));
    TRY(array_push(&n->code_starts, l->err, 0));
    TRY(add_frame(l, (struct stack_frame){.name = "[no stack]", .module = "", .file = ""}, 0, 0, 0));
    const struct stored_symbol *symbol = l->symbols.items,
                               *symbols_end = l->symbols.count ? symbol + l->symbols.count : symbol;
    for (size_t i = 0; i < l->codes.count; i++) {
        struct stored_code code = l->codes.items[i];
        struct stored_code later = l->codes.items[min_u64(i + MAP_LOOKAHEAD, l->codes.count - 1)];
        map_prefetch(&l->functions, function_hash(l->modules.items[later.module].file, later.address, false));
        struct module_name module = l->modules.items[code.module];
        struct stack_frame frame = {
            .name = special_name(code), .module = module.file_name, .file = "", .address = code.address};
        size_t start = n->frames.count;
        TRY(array_push(&n->code_starts, l->err, (uint32_t)start));
        for (; symbol != symbols_end && symbol->values[SYMBOL_CODE] == i + 1; symbol++)
            if (n->frames.count - start < SYMBOLS_MAX_INLINE_DEPTH)
                TRY(add_named_frame(l, frame, module.file, symbol->values));
        if (n->frames.count == start) TRY(add_frame(l, frame, module.file, code.address, 0));
    }
    return array_push(&n->code_starts, l->err, (uint32_t)n->frames.count);
}

/* Adds a frame that is in no stack, unless the map has one for the hash. */
static int add_shared_frame(struct loader *l, struct map *m, uint64_t hash, struct stack_frame frame, uint32_t *out)
{
    frame.function = frame.place = (uint32_t)l->names->frames.count;
    TRY(first_with(m, hash, frame.place, out, l->err));
    return *out == frame.place ? array_push(&l->names->frames, l->err, frame) : 0;
}

static uint64_t start_hash(const struct loader *l, size_t code_index)
{
    struct stored_code code = l->codes.items[code_index];
    return mix_u64(mix_u64(code.function_start) + l->modules.items[code.module].file);
}

static int merge_unnamed_functions(struct loader *l)
{
    struct names *n = l->names;
    for (size_t i = 0; i < l->codes.count; i++) {
        map_prefetch(&l->starts, start_hash(l, min_u64(i + MAP_LOOKAHEAD, l->codes.count - 1)));
        struct stored_code code = l->codes.items[i];
        uint32_t call = n->code_starts.items[i + 1], function;
        if (!code.function_start || n->frames.items[call].name) continue;
        struct module_name module = l->modules.items[code.module];
        struct stack_frame frame = {.module = module.file_name, .file = "", .address = code.function_start};
        TRY(add_shared_frame(l, &l->starts, start_hash(l, i), frame, &function));
        n->frames.items[call].function = function;
    }
    return 0;
}

static int make_module_frames(struct loader *l)
{
    struct names *n = l->names;
    TRY(array_extend(&n->code_modules, l->codes.count + 1, l->err));
    for (size_t i = 0; i < l->codes.count; i++) {
        if (special_name(l->codes.items[i])) continue;
        struct module_name *module = &l->modules.items[l->codes.items[i].module];
        const char *name = module->file_name;
        if (!module->frame) {
            struct stack_frame frame = {.name = *name ? name : "[no module]",
                                        .module = name,
                                        .file = "",
                                        .is_runtime = runtime_modules_has(name)};
            TRY(add_shared_frame(l, &l->file_names, text_hash(name, strlen(name)), frame, &module->frame));
        }
        n->code_modules.items[i + 1] = module->frame;
    }
    return 0;
}

/* On a live session the lists grow meanwhile. Each is read before those that it refers to. */
static int load(struct loader *l)
{
    struct names *n = l->names;
    TRY(array_push(&n->nodes, l->err, (struct stack_node){0, 0}));
    TRY(array_push(&l->depths, l->err, 0));
    TRY(chunk_read_list(LIST_NODES, MAX_NODES, l->store, add_nodes, l, l->err));
    TRY(chunk_read_list(LIST_CODES, MAX_CODES, l->store, add_codes, l, l->err));
    TRY(chunk_read_list(LIST_SYMBOLS, MAX_SYMBOLS, l->store, add_symbols, l, l->err));
    TRY(chunk_read_list(LIST_FUNCTION_STARTS, MAX_CODES, l->store, add_function_starts, l, l->err));
    TRY(read_texts(l));
    TRY(read_modules(l));
    for (size_t i = 0; i < n->nodes.count; i++)
        if (n->nodes.items[i].code > l->codes.count)
            return store_damaged(l->store, l->err, "a code address is missing");
    for (size_t i = 0; i < l->codes.count; i++)
        if (l->codes.items[i].module >= l->modules.count) return store_damaged(l->store, l->err, "a module is missing");
    TRY(make_frames(l));
    TRY(merge_unnamed_functions(l));
    return make_module_frames(l);
}

int names_load(struct store *s, struct names **out, struct heapwire_error *err)
{
    struct loader l = {.store = s, .names = calloc(1, sizeof *l.names), .err = err};
    int rc = l.names ? load(&l) : error_no_memory(err);
    free(l.depths.items);
    free(l.codes.items);
    free(l.symbols.items);
    free(l.texts.items);
    free(l.modules.items);
    intern_free(&l.paths);
    intern_free(&l.builds);
    intern_free(&l.files);
    map_free(&l.functions);
    map_free(&l.places);
    map_free(&l.starts);
    map_free(&l.file_names);
    if (rc < 0) names_free(l.names);
    *out = rc < 0 ? NULL : l.names;
    return rc;
}
