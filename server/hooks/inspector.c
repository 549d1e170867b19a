#include "server/hooks/inspector.h"

#include <uv.h>

#include "proto/base/intern.h"
#include "proto/os/clock.h"
#include "proto/wire/hook_spec.h"
#include "proto/wire/message.h"
#include "server/hooks/copies.h"

enum {
    MAX_HEAP_FUNCTIONS = 1024,
    MAX_WAITING_JOBS = 16,
    MAX_WARNINGS = 64,
    MAX_REMEMBERED_BYTES = 1 << 20,
    /* An agent tells of its hooks as a capture begins, so after this long the executable has none. */
    PATIENCE_MS = 1000,
};

struct job {
    struct job *next;
    struct hook_module module;
    struct copies_search search;
};

struct warning {
    char *text;
    bool is_custom;
};

struct inspector {
    struct symbol_dirs dirs;
    struct bytes executable_path;
    struct title_files title;
    struct intern searched; /* The messages so far, so that a module that is loaded again is searched once. */
    bool has_met_executable, has_thread;
    struct job *executable; /* Held back until executable_due_ms. */
    uint64_t executable_due_ms;
    size_t collected_count;

    uv_thread_t thread;
    uv_mutex_t mutex; /* For the rest. */
    uv_cond_t changed;
    struct job *jobs; /* The first is under way. */
    size_t job_count;
    bool closing;
    struct warning warnings[MAX_WARNINGS];
    size_t warning_count;
    struct heapwire_error failure;
};

static void job_free(struct job *job)
{
    if (job) hook_module_close(&job->module);
    free(job);
}

static int keep_warning(void *inspector, const char *text, bool is_custom, struct heapwire_error *err)
{
    struct inspector *in = inspector;
    char *copy = strdup(text);
    if (!copy) return error_no_memory(err);
    uv_mutex_lock(&in->mutex);
    bool is_new = true;
    for (size_t i = 0; i < in->warning_count; i++) is_new &= strcmp(in->warnings[i].text, text) != 0;
    if (is_new && in->warning_count < MAX_WARNINGS)
        in->warnings[in->warning_count++] = (struct warning){copy, is_custom};
    else
        free(copy);
    uv_mutex_unlock(&in->mutex);
    return 0;
}

static bool goes_on(void *inspector)
{
    struct inspector *in = inspector;
    uv_mutex_lock(&in->mutex);
    bool closing = in->closing;
    uv_mutex_unlock(&in->mutex);
    return !closing;
}

static void run(void *inspector)
{
    struct inspector *in = inspector;
    uv_mutex_lock(&in->mutex);
    while (!in->closing) {
        struct job *job = in->jobs;
        if (!job) {
            uv_cond_wait(&in->changed, &in->mutex);
            continue;
        }
        uv_mutex_unlock(&in->mutex);
        struct heapwire_error err;
        int rc = copies_find(&job->module, in->dirs, &job->search, &err);
        hook_module_close(&job->module);
        uv_mutex_lock(&in->mutex);
        if (rc < 0) in->failure = err;
        in->jobs = job->next;
        in->job_count--;
        free(job);
        uv_cond_broadcast(&in->changed);
    }
    uv_mutex_unlock(&in->mutex);
}

/* Takes the job over, also on failure. */
static int submit(struct inspector *in, struct job *job, struct heapwire_error *err)
{
    int result = in->has_thread ? 0 : uv_thread_create(&in->thread, run, in);
    if (result < 0) {
        job_free(job);
        return error_set(err, HEAPWIRE_EFAILED, "cannot start a thread for symbols: %s", uv_strerror(result));
    }
    in->has_thread = true;
    uv_mutex_lock(&in->mutex);
    while (in->job_count >= MAX_WAITING_JOBS) uv_cond_wait(&in->changed, &in->mutex);
    struct job **last = &in->jobs;
    while (*last) last = &(*last)->next;
    *last = job;
    in->job_count++;
    uv_cond_broadcast(&in->changed);
    uv_mutex_unlock(&in->mutex);
    return 0;
}

static int submit_executable(struct inspector *in, struct heapwire_error *err)
{
    struct job *job = in->executable;
    in->executable = NULL;
    return job ? submit(in, job, err) : 0;
}

/* The caller frees *out, also after a failure. */
static int make_job(struct inspector *in, const Heapwire__ModuleLoad *load, struct job **out,
                    struct heapwire_error *err)
{
    if (!(*out = calloc(1, sizeof **out))) return error_no_memory(err);
    (*out)->search = (struct copies_search){.warn = keep_warning, .goes_on = goes_on, .context = in};
    return hook_module_take(&(*out)->module, load, &in->title, err);
}

static bool is_executable(const struct inspector *in, const Heapwire__ModuleLoad *load)
{
    return load->path.len && load->path.len == in->executable_path.count &&
           memcmp(load->path.data, in->executable_path.items, load->path.len) == 0;
}

static int copy_functions(struct job *job, const Heapwire__HookedFunctions *hooked, struct heapwire_error *err)
{
    struct hooked_function *all;
    size_t count = hooked->n_custom + hooked->n_heap;
    TRY(arena_new(&job->module.arena, all, count, err));
    for (size_t i = 0; i < count; i++) {
        bool is_custom = i < hooked->n_custom;
        const Heapwire__FunctionSymbol *s = is_custom ? hooked->custom[i] : hooked->heap[i - hooked->n_custom];
        const char *name = hook_module_keep(&job->module, s->name);
        if (!name) return error_no_memory(err);
        all[i] = (struct hooked_function){name, s->address, is_custom};
    }
    job->search.hooked = all;
    job->search.hooked_count = count;
    return 0;
}

static int was_searched(struct inspector *in, const Heapwire__HookedFunctions *hooked, bool *out,
                        struct heapwire_error *err)
{
    const Heapwire__ModuleLoad *load = hooked->module;
    *out = false;
    if (!load->build_id.len || in->searched.keys.count + load->path.len > MAX_REMEMBERED_BYTES) return 0;
    size_t counts[] = {hooked->n_heap, hooked->n_custom}, count_before = in->searched.ends.count;
    struct bytes key = {0};
    uint32_t number = 0;
    int rc = bytes_append(&key, counts, sizeof counts, err);
    if (rc == 0) rc = bytes_append(&key, load->build_id.data, load->build_id.len, err);
    if (rc == 0) rc = bytes_append(&key, load->path.data, load->path.len, err);
    if (rc == 0) rc = intern_add(&in->searched, key.items, key.count, &number, err);
    free(key.items);
    *out = number <= count_before;
    return rc;
}

int inspector_add_hooked(struct inspector *in, const Heapwire__HookedFunctions *hooked, struct heapwire_error *err)
{
    if (hooked->n_heap > MAX_HEAP_FUNCTIONS || hooked->n_custom > HOOK_SPEC_MAX_COUNT)
        return error_set(err, HEAPWIRE_EPROTO,
                         "a module has %zu hooked heap functions and %zu custom ones; the limits are %d and %d",
                         hooked->n_heap, hooked->n_custom, MAX_HEAP_FUNCTIONS, HOOK_SPEC_MAX_COUNT);
    struct job *job;
    bool is_repeat = false;
    int rc = make_job(in, hooked->module, &job, err);
    if (rc == 0) rc = copy_functions(job, hooked, err);
    if (rc == 0) rc = was_searched(in, hooked, &is_repeat, err);
    if (rc < 0 || is_repeat) {
        job_free(job);
        return rc;
    }
    if (hooked->n_heap && is_executable(in, hooked->module)) {
        job->search.is_executable = in->has_met_executable = true;
        job_free(in->executable);
        in->executable = NULL;
    }
    return submit(in, job, err);
}

int inspector_note_module(struct inspector *in, const Heapwire__ModuleLoad *load, struct heapwire_error *err)
{
    if (in->has_met_executable || !is_executable(in, load)) return 0;
    struct job *job;
    int rc = make_job(in, load, &job, err);
    if (rc < 0) {
        job_free(job);
        return rc;
    }
    job->search.is_executable = in->has_met_executable = true;
    in->executable = job;
    in->executable_due_ms = clock_now_ms() + PATIENCE_MS;
    return 0;
}

int inspector_finish(struct inspector *in, struct heapwire_error *err)
{
    TRY(submit_executable(in, err));
    uv_mutex_lock(&in->mutex);
    while (in->job_count) uv_cond_wait(&in->changed, &in->mutex);
    uv_mutex_unlock(&in->mutex);
    return 0;
}

int inspector_collect(struct inspector *in, inspector_warn_fn *warn, void *context, struct heapwire_error *err)
{
    if (in->executable && clock_now_ms() >= in->executable_due_ms) TRY(submit_executable(in, err));
    uv_mutex_lock(&in->mutex);
    size_t count = in->warning_count;
    int rc = in->failure.code ? (*err = in->failure).code : 0;
    uv_mutex_unlock(&in->mutex);
    while (rc == 0 && in->collected_count < count) {
        const struct warning *w = &in->warnings[in->collected_count++];
        rc = warn(context, w->text, w->is_custom, err);
    }
    return rc;
}

int inspector_open(const Heapwire__Process *process, struct symbol_dirs dirs, struct inspector **out,
                   struct heapwire_error *err)
{
    struct inspector *in = calloc(1, sizeof *in);
    if (!in || uv_mutex_init(&in->mutex) || uv_cond_init(&in->changed) ||
        bytes_append(&in->executable_path, process->path.data, process->path.len, err) < 0) {
        free(in);
        return error_no_memory(err);
    }
    in->dirs = dirs;
    in->title.process_id = message_live_process_id(process);
    *out = in;
    return 0;
}

void inspector_close(struct inspector *in)
{
    if (!in) return;
    uv_mutex_lock(&in->mutex);
    in->closing = true;
    uv_cond_broadcast(&in->changed);
    uv_mutex_unlock(&in->mutex);
    if (in->has_thread) uv_thread_join(&in->thread);
    for (struct job *job; (job = in->jobs); job_free(job)) in->jobs = job->next;
    job_free(in->executable);
    for (size_t i = 0; i < in->warning_count; i++) free(in->warnings[i].text);
    uv_cond_destroy(&in->changed);
    uv_mutex_destroy(&in->mutex);
    intern_free(&in->searched);
    free(in->executable_path.items);
    free(in);
}
