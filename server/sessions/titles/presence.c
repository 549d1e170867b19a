#include "server/sessions/titles/presence.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/path.h"
#include "proto/base/text.h"
#include "proto/os/pages.h"
#include "proto/os/system.h"
#include "proto/wire/message.h"
#include "proto/wire/naming.h"
#include "server/finish/finish.h"
#include "server/sessions/directory/directory.h"

/* A title in a container may share the host's name, and have an id that is another process's here. It is then awaited
 * for as long as that one runs, or else its session ends early and is opened again. Neither loses anything. */
static uint64_t find_birth(const struct title *title)
{
    char host[UV_MAXHOSTNAMESIZE];
    size_t size_bytes = sizeof host;
    bool is_here = uv_os_gethostname(host, &size_bytes) == 0 && strcmp(host, title->host) == 0;
    return is_here ? system_process_birth(title->process->process_id) : 0;
}

int presence_open(struct registry *registry, const Heapwire__Process *process, const char *address,
                  struct title_link link, struct presence **out, struct heapwire_error *err)
{
    struct presence *r = calloc(1, sizeof *r);
    if (!r) return error_no_memory(err);
    r->registry = registry;
    r->process = message_copy(&process->base);
    r->title = (struct title){.process = r->process, .link = link};
    snprintf(r->title.address, sizeof r->title.address, "%s", address);
    char *path = text_to_utf8(process->path.data, process->path.len);
    r->title.program = path ? strdup(path_file_name(path)) : NULL;
    free(path);
    r->title.host = text_to_utf8(process->host.data, process->host.len);
    if (!r->process || !r->title.program || !r->title.host) {
        presence_close(r);
        return error_no_memory(err);
    }
    r->process_birth = find_birth(&r->title); /* Before the title is welcomed, while it is sure to be alive. */

    registry_lock(registry);
    r->title.next = registry->titles;
    registry->titles = &r->title;
    registry_unlock_changed(registry);
    *out = r;
    return 0;
}

int presence_announce(struct presence *r, struct heapwire_error *err)
{
    struct registry *registry = r->registry;
    char path[FILES_PATH_BYTES];
    uint64_t id;
    TRY(directory_new_id(registry->store_dir, DIRECTORY_TITLE, &id, err));
    directory_path(registry->store_dir, DIRECTORY_TITLE, id, path);
    TRY(lock_file_take(path, &r->title_lock, err));
    TRY(lock_file_publish(&r->title_lock, &registry->contact, id, err));
    registry_lock(registry);
    r->title.id = id;
    registry_unlock_changed(registry);
    log_line(&registry->log, "title %" PRIu64 " connected from %s: %.200s, process %" PRIu64 " on %.200s", id,
             r->title.address, r->title.program, r->process->process_id, r->title.host);
    return 0;
}

void presence_meet_expectation(struct presence *r, const ProtobufCBinaryData *mark)
{
    registry_lock(r->registry);
    for (struct expectation *e = r->registry->expectations; e; e = e->next) {
        if (e->title_id != r->title.id || e->session_id || !e->mark != !mark) continue;
        if (mark && (strlen(e->mark) != mark->len || memcmp(e->mark, mark->data, mark->len) != 0)) continue;
        e->session_id = r->title.session_id;
        uv_cond_broadcast(&r->registry->changed);
        break;
    }
    registry_unlock(r->registry);
}

/* A title is recorded whatever its name. */
static void log_misleading_name(const struct presence *r, const Heapwire__CaptureBegin *begin)
{
    char *given = text_to_utf8(begin->name.data, begin->name.len);
    const char *name = given && *given ? given : r->title.program, *objection = naming_objection(name);
    if (objection)
        log_line(&r->registry->log,
                 "ask for session %" PRIu64 " by its id or as 'name:%.200s', not by its name alone: %s",
                 r->title.session_id, name, objection);
    free(given);
}

static int check_is_running(void *registry, struct heapwire_error *err)
{
    registry_lock(registry);
    bool is_stopping = ((struct registry *)registry)->is_stopping;
    registry_unlock(registry);
    return is_stopping ? error_set(err, HEAPWIRE_EFAILED, "the collector is stopping") : 0;
}

static int open_capture(struct presence *r, uint64_t id, const char *path, const Heapwire__CaptureBegin *begin,
                        const struct delivery *stored, struct heapwire_error *err)
{
    struct registry *registry = r->registry;
    struct capture *capture = NULL;
    struct capture_options options = {
        .path = path,
        .session_id = id,
        .process = r->process,
        .begin = begin,
        .symbol_dirs = registry->symbol_dirs,
        .max_file_bytes = registry->max_session_bytes,
        .max_memory_bytes = registry->max_session_memory_bytes,
        .keep = registry->keep,
        .command = r->title.link.command,
        .command_context = r->title.link.context,
        .stored = stored,
        .progress = check_is_running,
        .progress_context = registry,
    };
    TRY(lock_file_publish(&r->session_lock, &registry->contact, id, err));
    TRY(capture_open(&options, &capture, err));

    registry_lock(registry);
    r->title.session_id = id;
    r->title.kinds = begin->kinds;
    r->title.capture = capture;
    r->title.stop_wanted = stored && stored->stop_wanted;
    /* A run that goes on after a broken connection may have begun under an earlier collector. */
    if (stored || begin->previous_session_id) registry->first_run_session_id = 0;
    if (id < registry->first_run_session_id) registry->first_run_session_id = id;
    r->awaits_hook_reports = !stored && begin->reports_hooks;
    registry_unlock_changed(registry);
    return 0;
}

/* The lock comes before the file and goes after it is whole, so a live file without one is a dead collector's. */
int presence_begin_session(struct presence *r, const Heapwire__CaptureBegin *begin, struct heapwire_error *err)
{
    struct registry *registry = r->registry;
    char path[FILES_PATH_BYTES];
    uint64_t id;
    TRY(directory_new_id(registry->store_dir, DIRECTORY_SESSION, &id, err));
    directory_path(registry->store_dir, DIRECTORY_SESSION, id, path);
    TRY(lock_file_take(path, &r->session_lock, err));
    int rc = open_capture(r, id, path, begin, NULL, err);
    if (rc < 0) {
        struct heapwire_error ignored;
        directory_remove_session(path, &ignored);
        lock_file_release(&r->session_lock);
        return rc;
    }
    if (!r->awaits_hook_reports) presence_meet_expectation(r, NULL);

    log_line(&registry->log, "session %" PRIu64 " began: title %" PRIu64 ", %s", id, r->title.id, path);
    log_misleading_name(r, begin);
    Heapwire__AgentCommand answer = HEAPWIRE__AGENT_COMMAND__INIT;
    answer.command_case = HEAPWIRE__AGENT_COMMAND__COMMAND_SESSION_ID;
    answer.session_id = id;
    r->title.link.command(r->title.link.context, &answer);
    return 0;
}

int presence_reopen_session(struct presence *r, uint64_t id, const struct delivery *stored, struct heapwire_error *err)
{
    char path[FILES_PATH_BYTES];
    directory_path(r->registry->store_dir, DIRECTORY_SESSION, id, path);
    struct symbol_dirs dirs = r->registry->symbol_dirs;
    if (stored->end_cause == END_COLLECTOR_CRASHED && dirs.count && finish_name_frames_again(path, dirs, err) < 0)
        log_line(&r->registry->log, "the frames of session %" PRIu64 " keep their names: %s", id, err->message);
    TRY(open_capture(r, id, path, stored->begin, stored, err));
    log_line(&r->registry->log, "session %" PRIu64 " was opened again: title %" PRIu64 ", %s", id, r->title.id, path);
    return 0;
}

static void finish(struct presence *r, enum end_cause cause, const char *detail)
{
    struct registry *registry = r->registry;
    struct capture *capture = r->title.capture;
    struct heapwire_error err;
    bool said_goodbye = capture_has_goodbye(capture);
    if (finish_capture(capture, cause, detail, registry->symbol_dirs, &err) < 0)
        log_line(&registry->log, "session %" PRIu64 " could not be finished: %s", r->title.session_id, err.message);
    else
        log_line(&registry->log, "session %" PRIu64 " ended: %s", r->title.session_id,
                 said_goodbye ? "the title said goodbye" : end_cause_name(cause));

    registry_lock(registry);
    r->title.capture = NULL;
    while (r->title.borrower_count) uv_cond_wait(&registry->changed, &registry->mutex);
    registry_unlock(registry);
    capture_close(capture);
}

void presence_end_session(struct presence *r, enum end_cause cause, const char *detail)
{
    bool has_session = r->title.capture;
    if (has_session) finish(r, cause, detail);
    lock_file_release(&r->session_lock);
    registry_lock(r->registry);
    r->title.session_id = 0;
    r->title.kinds = 0;
    r->title.stop_wanted = r->has_key = false;
    r->heir = NULL;
    registry_unlock_changed(r->registry);
    if (has_session) pages_trim_heap();
}

struct presence *presence_with_key(struct registry *registry, const struct capture_key *key)
{
    for (struct title *title = registry->titles; title; title = title->next) {
        struct presence *r = (struct presence *)title;
        if (r->has_key && capture_keys_match(&r->key, key)) return r;
    }
    return NULL;
}

void presence_unlist(struct presence *r)
{
    struct title **link = &r->registry->titles;
    while (*link != &r->title) link = &(*link)->next;
    *link = r->title.next;
}

void presence_close(struct presence *r)
{
    if (!r) return;
    if (r->process) heapwire__process__free_unpacked(r->process, NULL);
    free(r->title.program);
    free(r->title.host);
    free(r);
}
