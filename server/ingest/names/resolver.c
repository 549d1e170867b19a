#include "server/ingest/names/resolver.h"

#include <stdio.h>
#include <uv.h>

#include "proto/base/numbers.h"
#include "proto/base/text.h"
#include "proto/os/files.h"
#include "proto/os/symbol_file.h"
#include "proto/os/title_files.h"
#include "proto/wire/wire.h"

enum {
    WAIT_STEP_NS = 50000000,
    /* For the modules that wait to be opened. */
    MAX_HELD_FILES = 256,
    MAX_WAITING_TABLE_BYTES = 64 << 20,
    /* For the whole session. */
    MAX_SENT_FILE_BYTES = 64 << 20,
};

struct module_ref {
    char *path;
    uint8_t build_id[WIRE_MAX_BUILD_ID_BYTES];
    size_t build_id_bytes;
    uint64_t inode;
    int held_fd;                     /* Or negative. */
    struct symbols_table_copy table; /* Its parts follow the path, in the same block. */
};

struct code {
    uint64_t address;
    uint32_t module;
};

struct work {
    ARRAY(struct module_ref) modules;
    ARRAY(struct code) codes;
    ARRAY(uint32_t) used_modules; /* By code addresses that an earlier resolver has looked up. */
    size_t held_count, table_bytes;
};

struct module {
    bool used;
    const char *saved_source, *saved_problem;
};

struct resolver {
    uv_thread_t thread;
    uv_mutex_t mutex;
    uv_cond_t changed;
    struct work waiting; /* From here to `failure` is under the mutex. */
    uint64_t added_count, done_count;
    bool closing, downloads_stopped;
    char activity[SYMBOLS_ACTIVITY_BYTES]; /* Of a download, or empty. */
    struct heapwire_error failure;

    struct title_files title; /* These four are for the thread that adds modules. */
    size_t sent_file_bytes;
    struct state_stream *loads;
    uint64_t stored_code_count; /* Looked up before this resolver was opened. */

    struct store *store; /* The rest is the thread's, but see resolver_find_symbol(). */
    struct namer namer;
    ARRAY(struct module) modules;
    struct map table_counts; /* By a hash of the path and inode of a module without a build id. */
    uint64_t code_count;
    struct chunk_writer rows, function_starts;
    struct codec codec;
};

static void module_ref_free(const struct module_ref *ref)
{
    free(ref->path);
    files_close(ref->held_fd);
}

static void work_free(struct work *w)
{
    for (size_t i = 0; i < w->modules.count; i++) module_ref_free(&w->modules.items[i]);
    free(w->modules.items);
    free(w->codes.items);
    free(w->used_modules.items);
}

/* Builds without an id can follow each other at one path and inode. The agent sends a table with the first load of
 * each. */
static int identify_file(struct resolver *r, const struct module_ref *ref, uint64_t *out, struct heapwire_error *err)
{
    *out = ref->inode;
    if (ref->build_id_bytes) return 0;
    uint64_t key = mix_u64(mix_u64(ref->inode) + text_hash(ref->path, strlen(ref->path)));
    uint64_t count = map_get(&r->table_counts, key) + (ref->table.entries_bytes != 0);
    *out = key + count;
    return count ? map_put(&r->table_counts, key, count, err) : 0;
}

static int open_module(struct resolver *r, const struct module_ref *ref, struct heapwire_error *err)
{
    char held_path[SYMBOL_FILE_PATH_BYTES];
    symbol_file_path(ref->held_fd, held_path);
    struct symbols_request request = {.path = ref->path,
                                      .build_id = ref->build_id,
                                      .build_id_bytes = ref->build_id_bytes,
                                      .mapped_path = ref->held_fd < 0 ? NULL : held_path,
                                      .table = ref->table};
    uint64_t file;
    TRY(identify_file(r, ref, &file, err));
    TRY(namer_add_module(&r->namer, request, file, err));
    return array_push(&r->modules, err, (struct module){0});
}

static int resolve(struct resolver *r, struct code code, struct heapwire_error *err)
{
    struct symbol_row rows[SYMBOLS_MAX_INLINE_DEPTH];
    size_t count;
    if (code.module) r->modules.items[code.module - 1].used = true;
    TRY(namer_look_up(&r->namer, ++r->code_count, code.module, code.address, rows, &count, err));
    for (size_t i = 0; i < count; i++) TRY(chunk_writer_add(&r->rows, LIST_SYMBOLS, rows[i].values, err));
    uint64_t start =
        code.module && !count ? symbols_function_start(namer_symbols(&r->namer, code.module), code.address) : 0;
    if (!start) return 0;
    return chunk_writer_add(&r->function_starts, LIST_FUNCTION_STARTS, (uint64_t[]){r->code_count, start}, err);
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
    if (rc == 0) rc = chunk_writer_finish(&r->function_starts, LIST_FUNCTION_STARTS, r->store, &r->codec, err);
    if (rc == 0) rc = store_run(r->store, STMT_SET_RESOLVED, err, VALUES(value_number(r->code_count)));
    store_unlock(r->store);
    return rc;
}

static int do_work(struct resolver *r, const struct work *w, struct heapwire_error *err)
{
    for (size_t i = 0; i < w->modules.count; i++) TRY(open_module(r, &w->modules.items[i], err));
    for (size_t i = 0; i < w->used_modules.count; i++) r->modules.items[w->used_modules.items[i] - 1].used = true;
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

static bool note_download(void *resolver, const char *activity)
{
    struct resolver *r = resolver;
    uv_mutex_lock(&r->mutex);
    snprintf(r->activity, sizeof r->activity, "%s", activity ? activity : "");
    uv_cond_broadcast(&r->changed);
    bool goes_on = !r->closing && !r->downloads_stopped;
    uv_mutex_unlock(&r->mutex);
    return goes_on;
}

int resolver_open(struct store *store, struct symbol_dirs dirs, struct resolver **out, struct heapwire_error *err)
{
    struct resolver *r = calloc(1, sizeof *r);
    if (!r) return error_no_memory(err);
    r->store = store;
    r->namer.dirs = dirs;
    r->namer.downloads = (struct symbols_downloads){.progress = note_download, .context = r};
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

void resolver_follow_process(struct resolver *r, uint64_t process_id)
{
    r->title.process_id = process_id;
}

static uint8_t *put_bytes(uint8_t *to, ProtobufCBinaryData bytes)
{
    return bytes.len ? (uint8_t *)memcpy(to, bytes.data, bytes.len) + bytes.len : to;
}

static bool copy_load(const Heapwire__ModuleLoad *load, bool with_table, struct module_ref *ref)
{
    *ref = (struct module_ref){
        .build_id_bytes = min_u64(load->build_id.len, WIRE_MAX_BUILD_ID_BYTES), .inode = load->inode, .held_fd = -1};
    put_bytes(ref->build_id, (ProtobufCBinaryData){ref->build_id_bytes, load->build_id.data});
    ref->path = calloc(load->path.len + 1 + (with_table ? load->symbols.len + load->symbol_names.len : 0), 1);
    if (!ref->path) return false;
    uint8_t *entries = put_bytes((uint8_t *)ref->path, load->path) + 1;
    if (!with_table) return true;
    uint8_t *names = put_bytes(entries, load->symbols);
    put_bytes(names, load->symbol_names);
    ref->table = (struct symbols_table_copy){entries, (const char *)names, load->symbols.len, load->symbol_names.len,
                                             load->only_exports};
    return true;
}

/* Returns a descriptor, or a negative number. */
static int hold_sent_file(struct resolver *r, ProtobufCBinaryData file)
{
    if (!file.len || r->sent_file_bytes + file.len > MAX_SENT_FILE_BYTES) return -1;
    r->sent_file_bytes += file.len;
    int fd = symbol_file_create("module");
    if (fd < 0 || files_write(fd, 0, file.data, file.len) == 0) return fd;
    files_close(fd);
    return -1;
}

void resolver_keep_loads(struct resolver *r, struct state_stream *loads)
{
    r->loads = loads;
}

/* A file that could be reached through the title's process can be again, so the copy of its table is left out. */
static void keep_load(struct resolver *r, Heapwire__ModuleLoad load, bool is_reachable)
{
    if (is_reachable) load.symbols = load.symbol_names = (ProtobufCBinaryData){0};
    Heapwire__ModuleLoad *list = &load;
    Heapwire__Definitions definitions = HEAPWIRE__DEFINITIONS__INIT;
    definitions.n_modules = 1;
    definitions.modules = &list;
    Heapwire__AgentMessage message = HEAPWIRE__AGENT_MESSAGE__INIT;
    message.message_case = HEAPWIRE__AGENT_MESSAGE__MESSAGE_DEFINITIONS;
    message.definitions = &definitions;
    state_put_message(r->loads, &message);
}

int resolver_add_load(struct resolver *r, const Heapwire__ModuleLoad *load, struct heapwire_error *err)
{
    uv_mutex_lock(&r->mutex);
    bool may_hold = r->waiting.held_count < MAX_HELD_FILES, may_copy = r->waiting.table_bytes < MAX_WAITING_TABLE_BYTES;
    uv_mutex_unlock(&r->mutex);
    struct module_ref ref;
    if (!copy_load(load, may_copy, &ref)) return error_no_memory(err);
    /* The title may be gone by the time that the thread gets to this module. */
    if (may_hold) ref.held_fd = title_files_hold(&r->title, ref.path, ref.inode);
    if (r->loads) keep_load(r, *load, ref.held_fd >= 0 && load->build_id.len);
    if (may_hold && ref.held_fd < 0) ref.held_fd = hold_sent_file(r, load->file);
    uv_mutex_lock(&r->mutex);
    r->waiting.held_count += ref.held_fd >= 0;
    r->waiting.table_bytes += ref.table.entries_bytes + ref.table.names_bytes;
    int rc = array_push(&r->waiting.modules, err, ref);
    if (rc < 0) module_ref_free(&ref);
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

static int open_waiting_modules(struct resolver *r, struct heapwire_error *err)
{
    int rc = 0;
    for (size_t i = 0; i < r->waiting.modules.count; i++) {
        if (rc == 0) rc = open_module(r, &r->waiting.modules.items[i], err);
        module_ref_free(&r->waiting.modules.items[i]);
    }
    r->waiting.modules.count = r->waiting.held_count = r->waiting.table_bytes = 0;
    if (rc < 0) r->waiting.codes.count = r->waiting.used_modules.count = 0; /* Their modules may be missing. */
    return rc;
}

int resolver_find_symbol(struct resolver *r, uint32_t module, uint64_t address, struct arena *arena,
                         struct covering_symbol *out, struct heapwire_error *err)
{
    /* The namer is free while the thread is idle, and while it is in a download, which may take minutes. To go on from
     * either, the thread needs the mutex. */
    uv_mutex_lock(&r->mutex);
    while (r->done_count < r->added_count && !r->failure.code && !r->activity[0]) uv_cond_wait(&r->changed, &r->mutex);
    if (!r->failure.code && open_waiting_modules(r, err) < 0) r->failure = *err;
    int rc =
        r->failure.code ? (*err = r->failure).code : namer_find_symbol(&r->namer, module, address, arena, out, err);
    uv_mutex_unlock(&r->mutex);
    return rc;
}

bool resolver_describe_download(struct resolver *r, char activity[SYMBOLS_ACTIVITY_BYTES])
{
    uv_mutex_lock(&r->mutex);
    memcpy(activity, r->activity, sizeof r->activity);
    uv_mutex_unlock(&r->mutex);
    return activity[0] != '\0';
}

int resolver_await(struct resolver *r, resolver_waiting_fn *waiting, void *context, struct heapwire_error *err)
{
    int rc = 0;
    uv_mutex_lock(&r->mutex);
    for (uint64_t goal = r->added_count; rc == 0 && r->done_count < goal && !r->failure.code;) {
        (void)uv_cond_timedwait(&r->changed, &r->mutex, WAIT_STEP_NS);
        if (r->done_count >= goal) break;
        uv_mutex_unlock(&r->mutex);
        char activity[SYMBOLS_ACTIVITY_BYTES];
        rc = waiting(context, resolver_describe_download(r, activity) ? activity : "naming frames", err);
        uv_mutex_lock(&r->mutex);
    }
    uv_mutex_unlock(&r->mutex);
    return rc;
}

void resolver_stop_downloads(struct resolver *r)
{
    uv_mutex_lock(&r->mutex);
    r->downloads_stopped = true;
    uv_mutex_unlock(&r->mutex);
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
    map_free(&r->table_counts);
    chunk_writer_free(&r->rows);
    chunk_writer_free(&r->function_starts);
    codec_free(&r->codec);
    free(r);
}

struct stored_codes {
    struct resolver *resolver;
    uint64_t module_count, count;
};

static int add_stored_codes(void *context, const struct chunk_reader *rows, size_t row_count,
                            struct heapwire_error *err)
{
    struct stored_codes *c = context;
    struct resolver *r = c->resolver;
    uv_mutex_lock(&r->mutex);
    int rc = 0;
    for (size_t i = 0; i < row_count && rc == 0; i++) {
        const uint64_t *modules = rows->columns[CODE_MODULE];
        struct code code = {rows->columns[CODE_ADDRESS][i], modules[i] <= c->module_count ? (uint32_t)modules[i] : 0};
        if (c->count++ >= r->stored_code_count)
            rc = array_push(&r->waiting.codes, err, code);
        else if (code.module && (!i || modules[i - 1] != code.module))
            rc = array_push(&r->waiting.used_modules, err, code.module);
    }
    return added(r, rc, err);
}

/* The thread has had no work yet, so its part is ours to set up. */
int resolver_restore_texts(struct resolver *r, struct heapwire_error *err)
{
    TRY(store_select_number(r->store, STMT_SELECT_RESOLVED, &r->stored_code_count, err, NO_VALUES));
    r->code_count = r->stored_code_count;
    return symbol_texts_load(&r->namer.texts, r->store, err);
}

int resolver_restore_codes(struct resolver *r, uint64_t module_count, uint64_t *code_count, struct heapwire_error *err)
{
    struct stored_codes c = {.resolver = r, .module_count = module_count};
    TRY(chunk_read_list(LIST_CODES, MAX_CODES, r->store, add_stored_codes, &c, err));
    *code_count = c.count;
    return 0;
}

int resolver_catch_up(struct store *store, struct symbol_dirs dirs, struct heapwire_error *err)
{
    struct resolver *r;
    uint64_t module_count = 0, code_count;
    TRY(resolver_open(store, dirs, &r, err));
    int rc = resolver_restore_texts(r, err);

    struct cursor modules = store_query(store, STMT_SELECT_MODULE_FILES, err, NO_VALUES);
    for (; rc == 0 && cursor_next(&modules); module_count++) {
        Heapwire__ModuleLoad load = HEAPWIRE__MODULE_LOAD__INIT;
        load.path.data = (uint8_t *)cursor_blob(&modules, 0, &load.path.len);
        load.build_id.data = (uint8_t *)cursor_blob(&modules, 1, &load.build_id.len);
        rc = resolver_add_load(r, &load, err);
    }
    if (cursor_close(&modules) < 0) rc = err->code;
    if (rc == 0) rc = resolver_restore_codes(r, module_count, &code_count, err);
    if (rc == 0) rc = resolver_wait(r, err);
    resolver_close(r);
    return rc;
}
