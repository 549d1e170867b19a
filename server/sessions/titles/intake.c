#include "server/sessions/titles/intake.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/path.h"
#include "proto/base/text.h"
#include "proto/os/pages.h"
#include "proto/wire/message.h"
#include "proto/wire/naming.h"
#include "server/finish/finish.h"
#include "server/hooks/find.h"
#include "server/sessions/directory/agent_token.h"
#include "server/sessions/directory/directory.h"

struct intake {
    struct registry *registry;
    Heapwire__Process *process;
    const char *agent_token;
    struct inbox inbox;
    struct title title; /* This thread alone writes its ids and capture, so it reads them without the mutex. */
    struct lock_file title_lock, session_lock;
    struct title_files files;
    bool said_goodbye;
    bool awaits_hook_reports; /* So whoever began the capture has not been answered. */
};

int intake_open(struct registry *registry, const Heapwire__Process *process, const char *address,
                const char *agent_token, struct title_link link, struct intake **out, struct heapwire_error *err)
{
    struct intake *in = calloc(1, sizeof *in);
    if (!in || inbox_init(&in->inbox, link, err) < 0) {
        free(in);
        return error_no_memory(err);
    }
    in->registry = registry;
    in->agent_token = agent_token;
    in->files.process_id = message_live_process_id(process);
    in->process = message_copy(&process->base);
    in->title = (struct title){.process = in->process, .address = address, .link = link};
    char *path = text_to_utf8(process->path.data, process->path.len);
    in->title.program = path ? strdup(path_file_name(path)) : NULL;
    free(path);
    in->title.host = text_to_utf8(process->host.data, process->host.len);
    if (!in->process || !in->title.program || !in->title.host) {
        intake_close(in);
        return error_no_memory(err);
    }

    registry_lock(registry);
    in->title.next = registry->titles;
    registry->titles = &in->title;
    registry_unlock_changed(registry);
    *out = in;
    return 0;
}

struct inbox *intake_inbox(struct intake *in)
{
    return &in->inbox;
}

void intake_note_leaving(struct intake *in, enum end_cause cause, const struct heapwire_error *detail)
{
    registry_lock(in->registry);
    in->title.leaving = true;
    registry_unlock_changed(in->registry);
    inbox_close(&in->inbox, cause, detail);
}

/* Gives the title its id. */
static int announce(struct intake *in, struct heapwire_error *err)
{
    struct registry *registry = in->registry;
    char path[FILES_PATH_BYTES];
    uint64_t id;
    int rc = directory_new_id(registry->store_dir, DIRECTORY_TITLE, &id, err);
    if (rc < 0) return rc;
    directory_path(registry->store_dir, DIRECTORY_TITLE, id, path);
    rc = lock_file_take(path, &in->title_lock, err);
    if (rc == 0) rc = lock_file_publish(&in->title_lock, &registry->contact, id, err);
    if (rc < 0) return rc;
    registry_lock(registry);
    in->title.id = id;
    registry_unlock_changed(registry);
    log_line(&registry->log, "title %" PRIu64 " connected from %s: %.200s, process %" PRIu64 " on %.200s", id,
             in->title.address, in->title.program, in->title.process->process_id, in->title.host);
    if (in->agent_token && agent_token_save(registry->store_dir, in->agent_token, err) < 0)
        log_line(&registry->log, "%s", err->message);
    return 0;
}

/* Meets the oldest expectation of this mark, or with NULL of a new capture. Needs the mutex. */
static void meet_expectation(struct intake *in, const ProtobufCBinaryData *mark)
{
    for (struct expectation *e = in->registry->expectations; e; e = e->next) {
        if (e->title_id != in->title.id || e->session_id || !e->mark != !mark) continue;
        if (mark && (strlen(e->mark) != mark->len || memcmp(e->mark, mark->data, mark->len) != 0)) continue;
        e->session_id = in->title.session_id;
        uv_cond_broadcast(&in->registry->changed);
        return;
    }
}

static void report_marks(struct intake *in, const Heapwire__Events *events)
{
    for (size_t i = 0; i < events->n_runs; i++) {
        const Heapwire__EventRun *run = events->runs[i];
        if (!run->n_texts) continue;
        registry_lock(in->registry);
        for (size_t j = 0; j < run->n_texts; j++) meet_expectation(in, &run->texts[j]);
        registry_unlock(in->registry);
    }
}

/* A title is recorded whatever its name. */
static void log_misleading_name(const struct intake *in, const Heapwire__CaptureBegin *begin)
{
    char *given = text_to_utf8(begin->name.data, begin->name.len);
    const char *name = given && *given ? given : in->title.program, *objection = naming_objection(name);
    if (objection)
        log_line(&in->registry->log,
                 "ask for session %" PRIu64 " by its id or as 'name:%.200s', not by its name alone: %s",
                 in->title.session_id, name, objection);
    free(given);
}

/* The lock comes before the file and goes after it is whole, so a live file without one is a dead collector's. */
static int begin_session(struct intake *in, const Heapwire__CaptureBegin *begin, struct heapwire_error *err)
{
    struct registry *registry = in->registry;
    char path[FILES_PATH_BYTES];
    struct capture *capture = NULL;
    struct capture_options options = {
        .path = path,
        .process = in->title.process,
        .begin = begin,
        .symbol_dirs = registry->symbol_dirs,
        .max_file_bytes = registry->max_session_bytes,
        .max_memory_bytes = registry->max_session_memory_bytes,
        .keep = registry->keep,
        .command = in->title.link.command,
        .command_context = in->title.link.context,
    };
    int rc = directory_new_id(registry->store_dir, DIRECTORY_SESSION, &options.session_id, err);
    if (rc < 0) return rc;
    uint64_t id = options.session_id;
    directory_path(registry->store_dir, DIRECTORY_SESSION, id, path);
    TRY(lock_file_take(path, &in->session_lock, err));
    rc = lock_file_publish(&in->session_lock, &registry->contact, id, err);
    if (rc == 0) rc = capture_open(&options, &capture, err);
    if (rc < 0) {
        struct heapwire_error ignored;
        directory_remove_session(path, &ignored);
        lock_file_release(&in->session_lock);
        return rc;
    }

    registry_lock(registry);
    in->title.session_id = id;
    in->title.kinds = begin->kinds;
    in->title.capture = capture;
    /* A run that goes on after a broken connection may have begun under an earlier collector. */
    if (begin->previous_session_id) registry->first_run_session_id = 0;
    if (id < registry->first_run_session_id) registry->first_run_session_id = id;
    in->awaits_hook_reports = begin->reports_hooks;
    if (!in->awaits_hook_reports) meet_expectation(in, NULL);
    registry_unlock_changed(registry);

    in->said_goodbye = false;
    log_line(&registry->log, "session %" PRIu64 " began: title %" PRIu64 ", %s", id, in->title.id, path);
    log_misleading_name(in, begin);
    Heapwire__AgentCommand answer = HEAPWIRE__AGENT_COMMAND__INIT;
    answer.command_case = HEAPWIRE__AGENT_COMMAND__COMMAND_SESSION_ID;
    answer.session_id = id;
    in->title.link.command(in->title.link.context, &answer);
    return 0;
}

static void end_session(struct intake *in, enum end_cause cause, const char *detail)
{
    struct registry *registry = in->registry;
    struct capture *capture = in->title.capture;
    struct heapwire_error err;
    if (!capture) return;
    if (finish_capture(capture, cause, detail, registry->symbol_dirs, &err) < 0)
        log_line(&registry->log, "session %" PRIu64 " could not be finished: %s", in->title.session_id, err.message);
    else
        log_line(&registry->log, "session %" PRIu64 " ended: %s", in->title.session_id,
                 in->said_goodbye ? "the title said goodbye" : end_cause_name(cause));

    registry_lock(registry);
    in->title.capture = NULL;
    while (in->title.borrower_count) uv_cond_wait(&registry->changed, &registry->mutex);
    registry_unlock(registry);
    capture_close(capture);
    lock_file_release(&in->session_lock);
    registry_lock(registry);
    in->title.session_id = 0;
    in->title.kinds = 0;
    registry_unlock_changed(registry);
    pages_trim_heap();
}

static int answer_question(struct intake *in, const Heapwire__FindFunctions *question, struct heapwire_error *err)
{
    struct arena arena = {0};
    Heapwire__FoundFunctions found;
    Heapwire__AgentCommand answer = HEAPWIRE__AGENT_COMMAND__INIT;
    answer.command_case = HEAPWIRE__AGENT_COMMAND__COMMAND_FOUND_FUNCTIONS;
    answer.found_functions = &found;
    int rc = find_functions(question, &in->files, in->registry->symbol_dirs, &arena, &found, err);
    if (rc == 0) in->title.link.command(in->title.link.context, &answer);
    arena_free(&arena);
    return rc;
}

static int apply(struct intake *in, const Heapwire__AgentMessage *message, struct heapwire_error *err)
{
    struct capture *capture = in->title.capture;
    switch (message->message_case) {
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE__NOT_SET: return 0; /* From a newer agent. */
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_FIND_FUNCTIONS: return answer_question(in, message->find_functions, err);
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_BEGIN:
        if (capture) return error_set(err, HEAPWIRE_EPROTO, "a capture began before the last one had ended");
        return begin_session(in, message->begin, err);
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
        in->said_goodbye = false;
        report_marks(in, message->events);
    } else if (message->message_case == HEAPWIRE__AGENT_MESSAGE__MESSAGE_HEARTBEAT && in->awaits_hook_reports) {
        in->awaits_hook_reports = false;
        registry_lock(in->registry);
        meet_expectation(in, NULL);
        registry_unlock(in->registry);
    } else if (message->message_case == HEAPWIRE__AGENT_MESSAGE__MESSAGE_GOODBYE) {
        in->said_goodbye = true;
        if (message->goodbye->cause == HEAPWIRE__GOODBYE__CAUSE__CAUSE_STOPPED) end_session(in, END_STOPPED, NULL);
    }
    return 0;
}

int intake_run(struct intake *in, struct heapwire_error *err)
{
    struct inbox *box = &in->inbox;
    TRY(announce(in, err));
    for (;;) {
        const Heapwire__AgentMessage *message;
        bool over;
        int rc = inbox_take(box, &message, &over, err);
        if (message) rc = apply(in, message, err);
        inbox_done(box, rc == 0);
        TRY(rc);
        if (over) break;
        if (in->title.capture) TRY(capture_tick(in->title.capture, err));
    }
    intake_finish(in, box->end_cause, *box->detail.message ? box->detail.message : NULL);
    return 0;
}

void intake_finish(struct intake *in, enum end_cause cause, const char *detail)
{
    struct registry *registry = in->registry;
    end_session(in, cause, detail);
    lock_file_release(&in->title_lock);
    if (in->title.id) log_line(&registry->log, "title %" PRIu64 " disconnected", in->title.id);
    registry_lock(registry);
    struct title **link = &registry->titles;
    while (*link != &in->title) link = &(*link)->next;
    *link = in->title.next;
    registry_unlock_changed(registry);
}

void intake_close(struct intake *in)
{
    inbox_free(&in->inbox);
    if (in->process) heapwire__process__free_unpacked(in->process, NULL);
    free(in->title.program);
    free(in->title.host);
    free(in);
}
