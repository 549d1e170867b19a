#include "server/finish/relookup.h"

#include <stdio.h>

#include "proto/base/numbers.h"
#include "proto/base/path.h"
#include "proto/base/text.h"
#include "proto/wire/wire.h"
#include "server/store/format.h"

/* How well an address is named, worst first. */
enum grade { GRADE_NONE, GRADE_MANGLED, GRADE_NAME, GRADE_LINES };

struct rows {
    ARRAY_FIELDS(struct symbol_row);
};

/* The rows of one code address. */
struct span {
    const struct symbol_row *first;
    size_t count;
};

struct code {
    uint64_t module, address;
    uint64_t function_start; /* If it has no name, and the session does not have this yet. Otherwise 0. */
};

/* A root of a snapshot that has gained a name. */
struct global {
    uint64_t snapshot, id;
    const char *name;
};

/* For all loads of one file. `gain` has the source and the problem that the file is to have. */
struct file {
    Heapwire__SymbolGain gain;
    bool has_id, improved, has_unnamed_globals;
    const char *stored_source, *stored_problem;
};

struct relookup {
    struct arena arena;
    struct namer namer;
    ARRAY(struct code) codes;
    ARRAY(struct global) globals;
    ARRAY(struct file) files; /* As in the namer. */
    struct rows found, stored, chosen;
    struct symbol_texts texts;     /* Of the stored and the chosen rows. */
    ARRAY(uint64_t) chunk_ends;    /* The last code address in each stored chunk. */
    struct store *store;           /* While its rows are being read. */
    const struct query_sink *sink; /* While addresses are being looked up. */
    struct heapwire_error cancellation;
};

static int add_codes(void *relookup, const struct chunk_reader *rows, size_t row_count, struct heapwire_error *err)
{
    struct relookup *r = relookup;
    for (size_t i = 0; i < row_count; i++) {
        struct code code = {rows->columns[CODE_MODULE][i], rows->columns[CODE_ADDRESS][i], 0};
        if (code.module > r->namer.module_files.count) return store_damaged(r->store, err, "a module is missing");
        TRY(array_push(&r->codes, err, code));
    }
    return 0;
}

static int add_module(struct relookup *r, struct cursor *c)
{
    size_t path_bytes, id_bytes;
    const void *raw_path = cursor_blob(c, 0, &path_bytes);
    const char *path = arena_copy(&r->arena, raw_path ? raw_path : "", min_u64(path_bytes, WIRE_MAX_NAME_BYTES));
    if (!path) return error_no_memory(c->err);
    const void *id = cursor_blob(c, 1, &id_bytes);
    if (id_bytes > WIRE_MAX_BUILD_ID_BYTES) return store_damaged(r->store, c->err, "a build id is too long");
    /* Without an id, what lies at the module's own path by now is likely to be a later build. */
    struct symbols_request request = {
        .path = id_bytes ? path : path_file_name(path), .build_id = id ? id : "", .build_id_bytes = id_bytes};
    TRY(namer_add_module(&r->namer, request, 0, c->err));
    if (r->files.count == r->namer.files.count) return 0;
    return array_push(&r->files, c->err, (struct file){.gain = HEAPWIRE__SYMBOL_GAIN__INIT, .has_id = id_bytes != 0});
}

static bool report_download(void *relookup, const char *activity)
{
    struct relookup *r = relookup;
    return !activity || sink_progress(r->sink, activity, 0, 0, &r->cancellation) == 0;
}

static struct file *file_of(const struct relookup *r, size_t module)
{
    return &r->files.items[r->namer.module_files.items[module - 1]];
}

typedef int global_visit_fn(struct relookup *r, struct global global, size_t module, uint64_t address,
                            struct heapwire_error *err);

static int visit_unnamed_globals(struct relookup *r, global_visit_fn *visit, struct heapwire_error *err)
{
    bool has_table;
    TRY(format_has_table(r->store, "snapshot_roots", &has_table, err));
    if (!has_table) return 0;
    struct cursor c = store_query(r->store, STMT_SELECT_UNNAMED_GLOBALS, err, NO_VALUES);
    while (cursor_next(&c)) {
        struct global global = {cursor_number(&c, 0), cursor_number(&c, 1), NULL};
        uint64_t module = cursor_number(&c, 2), address = cursor_number(&c, 3);
        if (module > r->namer.module_files.count)
            c.rc = store_damaged(r->store, err, "a module is missing");
        else if (module && c.rc == 0)
            c.rc = visit(r, global, module, address, err);
    }
    return cursor_close(&c);
}

static int note_global(struct relookup *r, struct global global, size_t module, uint64_t address,
                       struct heapwire_error *err)
{
    (void)global, (void)address, (void)err;
    file_of(r, module)->has_unnamed_globals = true;
    return 0;
}

/* Downloads and reads what names the globals, which a module with no frames has had no other cause to. */
static int prepare_globals(struct relookup *r, struct heapwire_error *err)
{
    TRY(visit_unnamed_globals(r, note_global, err));
    for (size_t i = 0; i < r->files.count; i++) {
        if (!r->files.items[i].has_unnamed_globals) continue;
        struct symbol unused[SYMBOLS_MAX_INLINE_DEPTH];
        symbols_lookup(r->namer.files.items[i], 0, unused);
        if (r->cancellation.code) return (*err = r->cancellation).code;
        symbols_find_extent(r->namer.files.items[i], 0);
        TRY(sink_progress(r->sink, "naming globals", i, r->files.count, err));
    }
    return 0;
}

static int look_up(struct relookup *r, const struct query_sink *sink, struct heapwire_error *err)
{
    struct cursor c = store_query(r->store, STMT_SELECT_MODULE_FILES, err, NO_VALUES);
    while (cursor_next(&c)) {
        c.rc = add_module(r, &c);
        if (c.rc == 0) c.rc = sink_progress(sink, "finding symbols", 0, 0, err);
    }
    TRY(cursor_close(&c));
    TRY(chunk_read_list(LIST_CODES, MAX_CODES, r->store, add_codes, r, err));

    for (size_t i = 0; i < r->codes.count; i++) {
        struct code code = r->codes.items[i];
        size_t count;
        TRY(array_reserve(&r->found, r->found.count + SYMBOLS_MAX_INLINE_DEPTH, err));
        TRY(namer_look_up(&r->namer, i + 1, code.module, code.address, r->found.items + r->found.count, &count, err));
        if (r->cancellation.code) return (*err = r->cancellation).code;
        r->found.count += count;
        if (code.module && !count)
            r->codes.items[i].function_start =
                symbols_function_start(namer_symbols(&r->namer, code.module), code.address);
        TRY(sink_progress(sink, "naming frames", i, r->codes.count, err));
    }
    return prepare_globals(r, err);
}

int relookup_open(struct store *session, struct symbol_dirs dirs, const struct query_sink *sink, struct relookup **out,
                  struct heapwire_error *err)
{
    struct relookup *r = *out = calloc(1, sizeof *r);
    if (!r) return error_no_memory(err);
    r->namer.dirs = dirs;
    r->namer.downloads = (struct symbols_downloads){.progress = report_download, .context = r, .asks_again = true};
    r->sink = sink;
    r->store = session;
    return look_up(r, sink, err);
}

static const int text_columns[] = {SYMBOL_NAME, SYMBOL_FILE, SYMBOL_FUNCTION_FILE};

static int add_stored(void *relookup, const struct chunk_reader *rows, size_t row_count, struct heapwire_error *err)
{
    struct relookup *r = relookup;
    uint64_t last_code = r->chunk_ends.count ? r->chunk_ends.items[r->chunk_ends.count - 1] : 0;
    r->chunk_ends.count -= rows->first_row != 0; /* The chunk goes on. */
    for (size_t i = 0; i < row_count; i++) {
        struct symbol_row row;
        for (int column = 0; column < SYMBOL_COLUMNS; column++) row.values[column] = rows->columns[column][i];
        uint64_t code = row.values[SYMBOL_CODE];
        bool sound = code >= last_code + (rows->first_row + i == 0) && code <= r->codes.count;
        for (size_t k = 0; k < COUNT_OF(text_columns); k++)
            sound &= row.values[text_columns[k]] <= r->texts.table.ends.count;
        if (!sound) return store_damaged(r->store, err, "a symbol makes no sense");
        last_code = code;
        TRY(array_push(&r->stored, err, row));
    }
    return array_push(&r->chunk_ends, err, last_code);
}

static int skip_stored_starts(void *relookup, const struct chunk_reader *rows, size_t row_count,
                              struct heapwire_error *err)
{
    struct relookup *r = relookup;
    for (size_t i = 0; i < row_count; i++) {
        uint64_t code = rows->columns[START_CODE][i];
        if (!code || code > r->codes.count) return store_damaged(r->store, err, "a code address is missing");
        r->codes.items[code - 1].function_start = 0;
    }
    return 0;
}

static int read_modules(struct relookup *r, struct heapwire_error *err)
{
    struct cursor c = store_query(r->store, STMT_SELECT_MODULES, err, NO_VALUES);
    size_t module = 0;
    while (module < r->namer.module_files.count && cursor_next(&c)) {
        struct file *f = file_of(r, ++module);
        /* Only a load that has frames has the problem. */
        if (f->stored_problem && *f->stored_problem) continue;
        f->gain.module = cursor_text(&c, 0, &r->arena);
        f->stored_source = cursor_text(&c, 2, &r->arena);
        f->stored_problem = cursor_text(&c, 3, &r->arena);
    }
    TRY(cursor_close(&c));
    return module == r->namer.module_files.count ? 0 : store_damaged(r->store, err, "a module is missing");
}

static struct span take_span(const struct rows *rows, size_t *next, uint64_t code)
{
    struct span span = {*next < rows->count ? &rows->items[*next] : NULL, 0};
    for (; *next < rows->count && rows->items[*next].values[SYMBOL_CODE] == code; ++*next) span.count++;
    return span;
}

static const char *function_of(struct span span, const struct symbol_texts *texts)
{
    return span.count ? symbol_texts_get(texts, span.first[span.count - 1].values[SYMBOL_NAME]) : "";
}

static enum grade grade_of(struct span span, const struct symbol_texts *texts)
{
    for (size_t i = 0; i < span.count; i++)
        if (span.first[i].values[SYMBOL_LINE]) return GRADE_LINES;
    return !span.count ? GRADE_NONE : *function_of(span, texts) == '?' ? GRADE_MANGLED : GRADE_NAME;
}

static bool is_better(const struct relookup *r, const struct file *f, struct span found, struct span stored)
{
    const struct symbol_texts *found_texts = &r->namer.texts;
    if (!f->has_id && stored.count && strcmp(function_of(found, found_texts), function_of(stored, &r->texts)) != 0)
        return false;
    enum grade now = grade_of(found, found_texts), before = grade_of(stored, &r->texts);
    return now > before || (now == before && found.count > stored.count);
}

static int choose_found(struct relookup *r, struct symbol_row row, struct heapwire_error *err)
{
    for (size_t k = 0; k < COUNT_OF(text_columns); k++) {
        uint64_t *value = &row.values[text_columns[k]];
        const char *text = symbol_texts_get(&r->namer.texts, *value);
        uint32_t number = 0;
        if (*value) TRY(intern_add(&r->texts.table, text, strlen(text) + 1, &number, err));
        *value = number;
    }
    return array_push(&r->chosen, err, row);
}

static int choose(struct relookup *r, struct heapwire_error *err)
{
    size_t next_found = 0, next_stored = 0;
    for (size_t i = 0; i < r->codes.count; i++) {
        struct span found = take_span(&r->found, &next_found, i + 1),
                    stored = take_span(&r->stored, &next_stored, i + 1);
        struct file *f = r->codes.items[i].module ? file_of(r, r->codes.items[i].module) : NULL;
        bool better = f && is_better(r, f, found, stored);
        for (size_t k = 0; k < (better ? found : stored).count; k++)
            TRY(better ? choose_found(r, found.first[k], err) : array_push(&r->chosen, err, stored.first[k]));
        if (!f) continue;
        enum grade before = grade_of(stored, &r->texts), after = better ? grade_of(found, &r->namer.texts) : before;
        f->gain.address_count++;
        f->gain.improved_count += better;
        f->gain.named_before += before != GRADE_NONE;
        f->gain.named_after += after != GRADE_NONE;
        f->gain.lines_before += before == GRADE_LINES;
        f->gain.lines_after += after == GRADE_LINES;
    }
    return 0;
}

static int name_global(struct relookup *r, struct global global, size_t module, uint64_t address,
                       struct heapwire_error *err)
{
    struct covering_symbol symbol;
    TRY(namer_find_symbol(&r->namer, module, address, &r->arena, &symbol, err));
    if (!symbol.name) return 0;
    global.name = symbol.name;
    file_of(r, module)->gain.named_global_count++;
    return array_push(&r->globals, err, global);
}

static char *keep_valid(struct relookup *r, const char *text)
{
    char *valid = text_to_utf8(text, strlen(text)), *kept = valid ? arena_copy(&r->arena, valid, strlen(valid)) : NULL;
    free(valid);
    return kept;
}

/* A file that is no longer there is no problem for a module whose frames have been named from it. */
static int judge(struct relookup *r, struct file *f, const struct symbols *symbols, struct heapwire_error *err)
{
    const char *source = symbols_source(symbols), *problem = symbols_problem(symbols);
    int rank = symbols_source_rank(source), stored_rank = symbols_source_rank(f->stored_source);
    bool gained = f->gain.improved_count || f->gain.named_global_count;
    f->improved = gained || (f->has_id && f->gain.address_count &&
                             (rank > stored_rank || (rank && rank == stored_rank && !problem && *f->stored_problem)));
    f->gain.symbols = (char *)(f->improved && rank > stored_rank ? source : f->stored_source);
    bool lacks = f->gain.lines_after < f->gain.address_count && (rank > stored_rank || !f->gain.lines_before);
    lacks |= f->has_unnamed_globals && stored_rank < SYMBOLS_TABLE;
    if (!f->improved && !lacks && !*f->stored_problem) problem = NULL;
    char text[512];
    if (gained && !f->has_id) {
        snprintf(text, sizeof text, "%.255s has no build id, so its names may be from a file of another build",
                 path_file_name(f->gain.module));
        problem = text;
    }
    f->gain.problem = keep_valid(r, problem ? problem : "");
    return f->gain.problem ? 0 : error_no_memory(err);
}

int relookup_compare(struct relookup *r, struct store *session, bool *changes, struct heapwire_error *err)
{
    r->store = session;
    TRY(chunk_directory_check(session, err));
    TRY(symbol_texts_load(&r->texts, session, err));
    TRY(chunk_read_list(LIST_SYMBOLS, MAX_SYMBOLS, session, add_stored, r, err));
    TRY(read_modules(r, err));
    TRY(chunk_read_list(LIST_FUNCTION_STARTS, MAX_CODES, session, skip_stored_starts, r, err));
    TRY(choose(r, err));
    TRY(visit_unnamed_globals(r, name_global, err));
    *changes = false;
    for (size_t i = 0; i < r->files.count; i++) {
        TRY(judge(r, &r->files.items[i], r->namer.files.items[i], err));
        *changes |= r->files.items[i].improved;
    }
    return 0;
}

struct writer {
    struct chunk_directory stored;
    struct chunk_writer rows, function_starts;
    struct codec codec;
};

/* A file's chunks are numbered without holes, so each is written over. None gets empty, since no address loses its
 * symbols. Those after the last one make a new chunk. */
static int write_symbols(struct relookup *r, struct writer *w, struct store *s, struct heapwire_error *err)
{
    TRY(symbol_texts_save(&r->texts, s, &w->codec, err));
    TRY(chunk_directory_load(&w->stored, LIST_SYMBOLS, s, err));
    if (w->stored.count != r->chunk_ends.count) return store_damaged(s, err, "it changed while it was being copied");
    size_t next = 0;
    for (size_t i = 0; i <= w->stored.count; i++) {
        uint64_t end = i < w->stored.count ? r->chunk_ends.items[i] : UINT64_MAX;
        for (; next < r->chosen.count && r->chosen.items[next].values[SYMBOL_CODE] <= end; next++)
            TRY(chunk_writer_add(&w->rows, LIST_SYMBOLS, r->chosen.items[next].values, err));
        w->rows.chunk.id = i < w->stored.count ? w->stored.items[i].id : 0;
        TRY(chunk_writer_finish(&w->rows, LIST_SYMBOLS, s, &w->codec, err));
    }
    return store_run(s, STMT_SET_RESOLVED, err, VALUES(value_number(r->codes.count)));
}

static int write_function_starts(const struct relookup *r, struct writer *w, struct store *s,
                                 struct heapwire_error *err)
{
    for (size_t i = 0; i < r->codes.count; i++) {
        struct code code = r->codes.items[i];
        if (code.function_start && file_of(r, code.module)->improved)
            TRY(chunk_writer_add(&w->function_starts, LIST_FUNCTION_STARTS, (uint64_t[]){i + 1, code.function_start},
                                 err));
    }
    return chunk_writer_finish(&w->function_starts, LIST_FUNCTION_STARTS, s, &w->codec, err);
}

int relookup_write(struct relookup *r, struct store *copy, struct heapwire_error *err)
{
    struct writer w = {0};
    int rc = write_symbols(r, &w, copy, err);
    if (rc == 0) rc = write_function_starts(r, &w, copy, err);
    for (const struct global *g = r->globals.items; rc == 0 && g < array_end(&r->globals); g++)
        rc = store_run(copy, STMT_NAME_SNAPSHOT_ROOT, err,
                       VALUES(value_text(g->name), value_number(g->snapshot), value_number(g->id)));
    for (size_t module = 1; rc == 0 && module <= r->namer.module_files.count; module++) {
        const struct file *f = file_of(r, module);
        if (f->improved)
            rc = namer_save_module(copy, module, f->gain.symbols, *f->gain.problem ? f->gain.problem : NULL, err);
    }
    free(w.stored.items);
    chunk_writer_free(&w.rows);
    chunk_writer_free(&w.function_starts);
    codec_free(&w.codec);
    return rc;
}

int relookup_send_gains(struct relookup *r, const struct query_sink *sink, struct heapwire_error *err)
{
    for (size_t i = 0; i < r->files.count; i++) {
        Heapwire__SymbolGain *gain = &r->files.items[i].gain;
        Heapwire__Response page = HEAPWIRE__RESPONSE__INIT;
        page.n_symbol_gains = 1;
        page.symbol_gains = &gain;
        if (gain->address_count || gain->named_global_count || *gain->problem) TRY(sink_send(sink, &page, err));
    }
    return 0;
}

void relookup_close(struct relookup *r)
{
    if (!r) return;
    namer_free(&r->namer);
    intern_free(&r->texts.table);
    free(r->codes.items);
    free(r->globals.items);
    free(r->files.items);
    free(r->found.items);
    free(r->stored.items);
    free(r->chosen.items);
    free(r->chunk_ends.items);
    arena_free(&r->arena);
    free(r);
}
