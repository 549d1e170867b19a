#include "server/sessions/titles/intake.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/path.h"
#include "proto/base/text.h"
#include "proto/wire/naming.h"
#include "server/ingest/capture.h"
#include "server/sessions/directory/directory.h"

struct recorder {
    struct registry *registry;
    struct title title; /* This thread alone writes its ids and capture, so it reads them without the mutex. */
    struct claim title_claim, session_claim;
    bool said_goodbye;
};

struct recorder *recorder_open(struct registry *registry, const Heapwire__Process *process, const char *address,
                               struct title_link link)
{
    struct recorder *r = calloc(1, sizeof *r);
    if (!r) return NULL;
    r->registry = registry;
    r->title = (struct title){.process = process, .address = address, .link = link};
    char *path = text_to_utf8(process->path.data, process->path.len);
    r->title.program = path ? strdup(path_file_name(path)) : NULL;
    free(path);
    r->title.host = text_to_utf8(process->host.data, process->host.len);
    if (!r->title.program || !r->title.host) {
        recorder_close(r);
        return NULL;
    }
    registry_lock(registry);
    r->title.next = registry->titles;
    registry->titles = &r->title;
    registry_unlock_changed(registry);
    return r;
}

void recorder_note_leaving(struct recorder *r)
{
    registry_lock(r->registry);
    r->title.leaving = true;
    registry_unlock_changed(r->registry);
}

int recorder_announce(struct recorder *r, struct heapwire_error *err)
{
    struct registry *registry = r->registry;
    char path[FILES_PATH_BYTES];
    uint64_t id;
    int rc = directory_new_id(registry->store_dir, DIRECTORY_TITLE, &id, err);
    if (rc < 0) return rc;
    directory_path(registry->store_dir, DIRECTORY_TITLE, id, path);
    rc = claim_take(path, &r->title_claim, err);
    if (rc == 0) rc = claim_publish(&r->title_claim, &registry->contact, id, err);
    if (rc < 0) return rc;
    registry_lock(registry);
    r->title.id = id;
    registry_unlock_changed(registry);
    log_line(&registry->log, "title %" PRIu64 " connected from %s: %.200s, process %" PRIu64 " on %.200s", id,
             r->title.address, r->title.program, r->title.process->process_id, r->title.host);
    return 0;
}

/* Meets the oldest expectation of this mark, or with NULL of a new capture. Needs the mutex. */
static void meet_expectation(struct recorder *r, const ProtobufCBinaryData *mark)
{
    for (struct expectation *e = r->registry->expectations; e; e = e->next) {
        if (e->title_id != r->title.id || e->session_id || !e->mark != !mark) continue;
        if (mark && (strlen(e->mark) != mark->len || memcmp(e->mark, mark->data, mark->len) != 0)) continue;
        e->session_id = r->title.session_id;
        uv_cond_broadcast(&r->registry->changed);
        return;
    }
}

static void report_marks(struct recorder *r, const Heapwire__Events *events)
{
    for (size_t i = 0; i < events->n_runs; i++) {
        const Heapwire__EventRun *run = events->runs[i];
        if (!run->n_texts) continue;
        registry_lock(r->registry);
        for (size_t j = 0; j < run->n_texts; j++) meet_expectation(r, &run->texts[j]);
        registry_unlock(r->registry);
    }
}

/* The claim comes before the file and goes after it is whole, so a live file without one is a dead collector's. */
/* A title is recorded whatever its name. */
static void log_misleading_name(const struct recorder *r, const Heapwire__CaptureBegin *begin)
{
    char *given = text_to_utf8(begin->name.data, begin->name.len);
    const char *name = given && *given ? given : r->title.program, *objection = naming_objection(name);
    if (objection)
        log_line(&r->registry->log,
                 "ask for session %" PRIu64 " by its id or as 'name:%.200s', not by its name alone: %s",
                 r->title.session_id, name, objection);
    free(given);
}

static int begin_session(struct recorder *r, const Heapwire__CaptureBegin *begin, struct heapwire_error *err)
{
    struct registry *registry = r->registry;
    char path[FILES_PATH_BYTES];
    struct capture *capture = NULL;
    struct capture_options options = {
        .path = path,
        .process = r->title.process,
        .begin = begin,
        .symbol_dirs = (const char *const *)registry->symbol_dirs,
        .symbol_dir_count = registry->symbol_dir_count,
        .max_file_bytes = registry->max_session_bytes,
        .max_memory_bytes = registry->max_session_memory_bytes,
    };
    int rc = directory_new_id(registry->store_dir, DIRECTORY_SESSION, &options.session_id, err);
    if (rc < 0) return rc;
    uint64_t id = options.session_id;
    directory_path(registry->store_dir, DIRECTORY_SESSION, id, path);
    rc = claim_take(path, &r->session_claim, err);
    if (rc < 0) return rc;
    rc = claim_publish(&r->session_claim, &registry->contact, id, err);
    if (rc == 0) rc = capture_open(&options, &capture, err);
    if (rc < 0) {
        struct heapwire_error ignored;
        directory_remove_session(path, &ignored);
        claim_release(&r->session_claim);
        return rc;
    }

    registry_lock(registry);
    r->title.session_id = id;
    r->title.kinds = begin->kinds;
    r->title.capture = capture;
    /* A run that goes on after a broken connection may have begun under an earlier collector. */
    if (begin->previous_session_id) registry->first_run_session_id = 0;
    if (id < registry->first_run_session_id) registry->first_run_session_id = id;
    meet_expectation(r, NULL);
    registry_unlock_changed(registry);

    r->said_goodbye = false;
    log_line(&registry->log, "session %" PRIu64 " began: title %" PRIu64 ", %s", id, r->title.id, path);
    log_misleading_name(r, begin);
    Heapwire__AgentCommand answer = HEAPWIRE__AGENT_COMMAND__INIT;
    answer.command_case = HEAPWIRE__AGENT_COMMAND__COMMAND_SESSION_ID;
    answer.session_id = id;
    r->title.link.command(r->title.link.context, &answer);
    return 0;
}

static void end_session(struct recorder *r, const char *cause, const char *detail)
{
    struct registry *registry = r->registry;
    struct capture *capture = r->title.capture;
    struct heapwire_error err;
    if (!capture) return;
    if (capture_finish(capture, cause, detail, &err) < 0)
        log_line(&registry->log, "session %" PRIu64 " could not be finished: %s", r->title.session_id, err.message);
    else
        log_line(&registry->log, "session %" PRIu64 " ended: %s", r->title.session_id,
                 r->said_goodbye ? "the title said goodbye" : cause);

    registry_lock(registry);
    r->title.capture = NULL;
    while (r->title.borrower_count) uv_cond_wait(&registry->changed, &registry->mutex);
    registry_unlock(registry);
    capture_close(capture);
    claim_release(&r->session_claim);
    registry_lock(registry);
    r->title.session_id = 0;
    r->title.kinds = 0;
    registry_unlock_changed(registry);
    registry_trim_memory();
}

int recorder_apply(struct recorder *r, const Heapwire__AgentMessage *message, struct heapwire_error *err)
{
    struct capture *capture = r->title.capture;
    switch (message->message_case) {
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE__NOT_SET: return 0; /* From a newer agent. */
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_BEGIN:
        if (capture) return error_set(err, HEAPWIRE_EPROTO, "a capture began before the last one had ended");
        return begin_session(r, message->begin, err);
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_HEARTBEAT:
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_GOODBYE:
        if (!capture) return 0;
        break;
    default:
        if (!capture) return error_set(err, HEAPWIRE_EPROTO, "a capture's data came before its CaptureBegin");
    }
    int rc = capture_apply(capture, message, err);
    if (rc < 0) return rc;
    if (message->message_case == HEAPWIRE__AGENT_MESSAGE__MESSAGE_EVENTS) {
        r->said_goodbye = false;
        report_marks(r, message->events);
    } else if (message->message_case == HEAPWIRE__AGENT_MESSAGE__MESSAGE_GOODBYE) {
        r->said_goodbye = true;
        if (message->goodbye->cause == HEAPWIRE__GOODBYE__CAUSE__CAUSE_STOPPED) end_session(r, "disconnected", NULL);
    }
    return 0;
}

int recorder_tick(struct recorder *r, struct heapwire_error *err)
{
    return r->title.capture ? capture_tick(r->title.capture, err) : 0;
}

void recorder_finish(struct recorder *r, const char *cause, const char *detail)
{
    struct registry *registry = r->registry;
    end_session(r, cause, detail);
    claim_release(&r->title_claim);
    if (r->title.id) log_line(&registry->log, "title %" PRIu64 " disconnected", r->title.id);
    registry_lock(registry);
    struct title **link = &registry->titles;
    while (*link != &r->title) link = &(*link)->next;
    *link = r->title.next;
    registry_unlock_changed(registry);
}

void recorder_close(struct recorder *r)
{
    if (!r) return;
    free(r->title.program);
    free(r->title.host);
    free(r);
}
