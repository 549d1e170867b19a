#include "server/ingest/resolver.h"

#include <uv.h>

#include "proto/wire.h"
#include "server/base/numbers.h"

struct module_ref {
    char *path;
    uint8_t build_id[WIRE_MAX_BUILD_ID_BYTES];
    size_t build_id_bytes;
};

struct code {
    uint64_t address;
    uint32_t module;
};

struct work {
    ARRAY(struct module_ref) modules;
    ARRAY(struct code) codes;
};

struct module {
    bool used;
    const char *saved_source, *saved_problem;
};

struct resolver {
    uv_thread_t thread;
    uv_mutex_t mutex;
    uv_cond_t changed;
    struct work waiting; /* These five are under the mutex. */
    uint64_t added_count, done_count;
    bool closing;
    struct heapwire_error failure;

    struct store *store; /* The rest is the thread's. */
    struct namer namer;
    ARRAY(struct module) modules;
    uint64_t code_count;
    struct chunk_writer rows;
    struct codec codec;
};

static void work_free(struct work *w)
{
    for (size_t i = 0; i < w->modules.count; i++) free(w->modules.items[i].path);
    free(w->modules.items);
    free(w->codes.items);
}

static int open_module(struct resolver *r, const struct module_ref *ref, struct heapwire_error *err)
{
    TRY(namer_add_module(&r->namer, ref->path, ref->build_id, ref->build_id_bytes, err));
    return array_push(&r->modules, err, (struct module){0});
}

static int resolve(struct resolver *r, struct code code, struct heapwire_error *err)
{
    struct symbol_row rows[SYMBOLS_MAX_INLINE_DEPTH];
    size_t count;
    if (code.module) r->modules.items[code.module - 1].used = true;
    TRY(namer_look_up(&r->namer, ++r->code_count, code.module, code.address, rows, &count, err));
    for (size_t i = 0; i < count; i++) TRY(chunk_writer_add(&r->rows, LIST_SYMBOLS, rows[i].values, err));
    return 0;
}

static int save_module(struct resolver *r, size_t index, struct heapwire_error *err)
{
    struct module *module = &r->modules.items[index];
    const struct symbols *symbols = namer_symbols(&r->namer, index + 1);
    const char *source = symbols_source(symbols), *problem = module->used ? symbols_problem(symbols) : NULL;
    if (source == module->saved_source && problem == module->saved_problem) return 0;
    module->saved_source = source;
    module->saved_problem = problem;
    return namer_save_module(r->store, index + 1, source, problem, err);
}

static int save_symbols(struct resolver *r, struct heapwire_error *err)
{
    TRY(symbol_texts_save(&r->namer.texts, r->store, &r->codec, err));
    /* A commit must not come between the symbols and their count. */
    store_lock(r->store);
    int rc = chunk_writer_finish(&r->rows, LIST_SYMBOLS, r->store, &r->codec, err);
    if (rc == 0) rc = store_run(r->store, STMT_SET_RESOLVED, err, VALUES(value_number(r->code_count)));
    store_unlock(r->store);
    return rc;
}

static int do_work(struct resolver *r, const struct work *w, struct heapwire_error *err)
{
    for (size_t i = 0; i < w->modules.count; i++) TRY(open_module(r, &w->modules.items[i], err));
    for (size_t i = 0; i < w->codes.count; i++) {
        TRY(resolve(r, w->codes.items[i], err));
        if (symbol_texts_fill_a_chunk(&r->namer.texts)) TRY(save_symbols(r, err));
    }
    if (!w->codes.count) return 0;
    for (size_t i = 0; i < r->modules.count; i++) TRY(save_module(r, i, err));
    return save_symbols(r, err);
}

static void run(void *resolver)
{
    struct resolver *r = resolver;
    uv_mutex_lock(&r->mutex);
    while (!r->closing && !r->failure.code) {
        if (r->done_count == r->added_count) {
            uv_cond_wait(&r->changed, &r->mutex);
            continue;
        }
        struct work work = r->waiting;
        uint64_t added_count = r->added_count;
        r->waiting = (struct work){0};
        uv_mutex_unlock(&r->mutex);
        struct heapwire_error err;
        int rc = do_work(r, &work, &err);
        work_free(&work);
        uv_mutex_lock(&r->mutex);
        if (rc < 0) r->failure = err;
        r->done_count = added_count;
        uv_cond_broadcast(&r->changed);
    }
    uv_mutex_unlock(&r->mutex);
}

int resolver_open(struct store *store, struct symbol_dirs dirs, struct resolver **out, struct heapwire_error *err)
{
    struct resolver *r = calloc(1, sizeof *r);
    if (!r) return error_no_memory(err);
    r->store = store;
    r->namer.dirs = dirs;
    int result = uv_mutex_init(&r->mutex);
    if (result == 0) result = uv_cond_init(&r->changed);
    if (result == 0) result = uv_thread_create(&r->thread, run, r);
    if (result < 0) {
        free(r);
        return error_set(err, HEAPWIRE_EFAILED, "cannot start a thread for symbols: %s", uv_strerror(result));
    }
    *out = r;
    return 0;
}

/* Ends an addition, and unlocks. */
static int added(struct resolver *r, int rc, struct heapwire_error *err)
{
    r->added_count++;
    if (r->failure.code) rc = (*err = r->failure).code;
    uv_cond_broadcast(&r->changed);
    uv_mutex_unlock(&r->mutex);
    return rc;
}

int resolver_add_module(struct resolver *r, const void *path, size_t path_bytes, const void *build_id,
                        size_t build_id_bytes, struct heapwire_error *err)
{
    struct module_ref ref = {.path = strndup(path ? path : "", path_bytes),
                             .build_id_bytes = min_u64(build_id_bytes, WIRE_MAX_BUILD_ID_BYTES)};
    if (!ref.path) return error_no_memory(err);
    if (build_id_bytes) memcpy(ref.build_id, build_id, ref.build_id_bytes);
    uv_mutex_lock(&r->mutex);
    int rc = array_push(&r->waiting.modules, err, ref);
    if (rc < 0) free(ref.path);
    return added(r, rc, err);
}

int resolver_add_codes(struct resolver *r, const uint32_t *modules, const uint64_t *addresses, size_t count,
                       struct heapwire_error *err)
{
    uv_mutex_lock(&r->mutex);
    int rc = 0;
    for (size_t i = 0; i < count && rc == 0; i++)
        rc = array_push(&r->waiting.codes, err, (struct code){addresses[i], modules[i]});
    return added(r, rc, err);
}

int resolver_wait(struct resolver *r, struct heapwire_error *err)
{
    uv_mutex_lock(&r->mutex);
    for (uint64_t goal = r->added_count; r->done_count < goal && !r->failure.code;)
        uv_cond_wait(&r->changed, &r->mutex);
    int rc = r->failure.code ? (*err = r->failure).code : 0;
    uv_mutex_unlock(&r->mutex);
    return rc;
}

void resolver_close(struct resolver *r)
{
    if (!r) return;
    uv_mutex_lock(&r->mutex);
    r->closing = true;
    uv_cond_broadcast(&r->changed);
    uv_mutex_unlock(&r->mutex);
    uv_thread_join(&r->thread);
    uv_cond_destroy(&r->changed);
    uv_mutex_destroy(&r->mutex);
    work_free(&r->waiting);
    namer_free(&r->namer);
    free(r->modules.items);
    chunk_writer_free(&r->rows);
    codec_free(&r->codec);
    free(r);
}

struct catch_up {
    struct resolver *resolver;
    uint64_t module_count, skip_count;
};

static int add_stored_codes(void *context, const struct chunk_reader *rows, size_t row_count,
                            struct heapwire_error *err)
{
    struct catch_up *c = context;
    size_t first = min_u64(c->skip_count, row_count);
    c->skip_count -= first;
    uv_mutex_lock(&c->resolver->mutex);
    int rc = 0;
    for (size_t i = first; i < row_count && rc == 0; i++) {
        uint64_t module = rows->columns[CODE_MODULE][i];
        struct code code = {rows->columns[CODE_ADDRESS][i], module <= c->module_count ? (uint32_t)module : 0};
        rc = array_push(&c->resolver->waiting.codes, err, code);
    }
    return added(c->resolver, rc, err);
}

int resolver_catch_up(struct store *store, struct symbol_dirs dirs, uint64_t resolved_count, struct heapwire_error *err)
{
    struct catch_up c = {.skip_count = resolved_count};
    TRY(resolver_open(store, dirs, &c.resolver, err));
    struct resolver *r = c.resolver;

    /* The thread has had no work yet, so its part is ours to set up. */
    int rc = symbol_texts_load(&r->namer.texts, store, err);
    r->code_count = resolved_count;

    struct cursor modules = store_query(store, STMT_SELECT_MODULE_FILES, err, NO_VALUES);
    for (; rc == 0 && cursor_next(&modules); c.module_count++) {
        size_t path_bytes, build_id_bytes;
        const void *path = cursor_blob(&modules, 0, &path_bytes), *build_id = cursor_blob(&modules, 1, &build_id_bytes);
        rc = resolver_add_module(r, path, path_bytes, build_id, build_id_bytes, err);
    }
    if (cursor_close(&modules) < 0) rc = err->code;
    if (rc == 0) rc = chunk_read_list(LIST_CODES, MAX_CODES, store, add_stored_codes, &c, err);
    if (rc == 0) rc = resolver_wait(r, err);
    resolver_close(r);
    return rc;
}
