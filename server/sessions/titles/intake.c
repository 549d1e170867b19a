#include "server/sessions/titles/intake.h"

#include <inttypes.h>
#include <stdlib.h>

#include "proto/wire/message.h"
#include "server/hooks/find.h"
#include "server/sessions/directory/agent_token.h"
#include "server/sessions/titles/reopening.h"
#include "server/sessions/titles/reunion.h"

struct intake {
    struct registry *registry;
    const char *agent_token;
    struct inbox inbox;
    struct title_files files;
    /* It changes under the registry's mutex, and is NULL once a newer connection has it. */
    struct presence *presence;
    bool is_given_up; /* The connection is being closed, and its other messages are to be ignored. */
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
    int rc = presence_open(registry, process, address, link, &in->presence, err);
    if (rc < 0) {
        intake_close(in);
        return rc;
    }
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
    in->presence->title.leaving = true;
    registry_unlock_changed(in->registry);
    inbox_close(&in->inbox, cause, detail);
}

static void send_command(struct intake *in, const Heapwire__AgentCommand *command)
{
    in->inbox.link.command(in->inbox.link.context, command);
}

/* Without an error, so that the agent connects again. */
static void give_up(struct intake *in, const char *reason)
{
    log_line(&in->registry->log, "title %" PRIu64 " must try again: %s", in->presence->title.id, reason);
    in->is_given_up = true;
    in->inbox.link.end(in->inbox.link.context);
}

/* The beginning of one capture can arrive twice, on a connection that has broken and on the next. */
static int begin(struct intake *in, const Heapwire__CaptureBegin *given, struct heapwire_error *err)
{
    struct presence *r = in->presence;
    inbox_begin_capture(&in->inbox, given->key.len);
    if (!given->key.len) return presence_begin_session(r, given, err);
    struct capture_key key;
    TRY(capture_key_read(given->key, &key, err));
    registry_lock(in->registry);
    r->has_key = !presence_with_key(in->registry, &key);
    r->key = key;
    registry_unlock(in->registry);
    if (r->has_key) return presence_begin_session(r, given, err);
    give_up(in, "another connection has begun its capture");
    return 0;
}

static void send_resumed(struct intake *in, uint64_t session_id, uint64_t message_count, char *refusal)
{
    Heapwire__CaptureResumed resumed = HEAPWIRE__CAPTURE_RESUMED__INIT;
    resumed.session_id = session_id;
    resumed.message_count = message_count;
    resumed.refusal = refusal;
    Heapwire__AgentCommand command = HEAPWIRE__AGENT_COMMAND__INIT;
    command.command_case = HEAPWIRE__AGENT_COMMAND__COMMAND_RESUMED;
    command.resumed = &resumed;
    send_command(in, &command);
}

/* The goodbye is the last of so many messages, which are all committed. */
static void confirm_goodbye(struct intake *in, uint64_t message_count)
{
    inbox_acknowledge(&in->inbox, message_count);
    inbox_send_receipt(&in->inbox);
}

static void go_on(struct intake *in)
{
    const struct title *title = &in->presence->title;
    uint64_t count = capture_count_messages(title->capture).applied;
    send_resumed(in, title->session_id, count, "");
    if (capture_has_goodbye(title->capture)) {
        confirm_goodbye(in, count);
        return;
    }
    Heapwire__AgentCommand stop = HEAPWIRE__AGENT_COMMAND__INIT;
    stop.command_case = HEAPWIRE__AGENT_COMMAND__COMMAND_STOP;
    registry_lock(in->registry);
    stop.stop = title->stop_wanted;
    registry_unlock(in->registry);
    if (stop.stop) send_command(in, &stop);
}

static void reopen(struct intake *in, const Heapwire__ResumeCapture *given)
{
    struct reopening attempt;
    reopening_try(in->presence, given, &attempt);
    if (attempt.outcome != REOPENING_DONE) presence_end_session(in->presence, END_DISCONNECTED, NULL);
    switch (attempt.outcome) {
    case REOPENING_DONE: go_on(in); break;
    case REOPENING_ABSENT: send_resumed(in, 0, 0, ""); break;
    case REOPENING_LATER: give_up(in, attempt.reason.message); break;
    case REOPENING_FINISHED:
        send_resumed(in, attempt.session_id, attempt.message_count, "");
        confirm_goodbye(in, attempt.message_count);
        break;
    case REOPENING_REFUSED:
        log_line(&in->registry->log, "title %" PRIu64 " cannot go on with session %" PRIu64 ": %s",
                 in->presence->title.id, given->session_id, attempt.reason.message);
        send_resumed(in, 0, 0, message_make_error(&attempt.reason).message);
    }
}

static int resume(struct intake *in, const Heapwire__ResumeCapture *given, struct heapwire_error *err)
{
    struct capture_key key;
    TRY(capture_key_read(given->key, &key, err));
    inbox_begin_capture(&in->inbox, true);
    if (!reunion_claim(&in->presence, &key)) {
        in->is_given_up = true;
        return 0;
    }
    const struct capture *capture = in->presence->title.capture;
    if (capture && given->dropped_count > capture_count_messages(capture).applied)
        return error_set(err, HEAPWIRE_EPROTO, "the agent has dropped messages that never arrived");
    if (capture)
        go_on(in);
    else
        reopen(in, given);
    return 0;
}

static int answer_question(struct intake *in, const Heapwire__FindFunctions *question, struct heapwire_error *err)
{
    struct arena arena = {0};
    Heapwire__FoundFunctions found;
    Heapwire__AgentCommand answer = HEAPWIRE__AGENT_COMMAND__INIT;
    answer.command_case = HEAPWIRE__AGENT_COMMAND__COMMAND_FOUND_FUNCTIONS;
    answer.found_functions = &found;
    int rc = find_functions(question, &in->files, in->registry->symbol_dirs, &arena, &found, err);
    if (rc == 0) send_command(in, &answer);
    arena_free(&arena);
    return rc;
}

static void report_marks(struct presence *r, const Heapwire__Events *events)
{
    for (size_t i = 0; i < events->n_runs; i++)
        for (size_t j = 0; j < events->runs[i]->n_texts; j++) presence_meet_expectation(r, &events->runs[i]->texts[j]);
}

static int store(struct intake *in, const Heapwire__AgentMessage *message, struct heapwire_error *err)
{
    struct presence *r = in->presence;
    struct capture *capture = r->title.capture;
    TRY(capture_apply(capture, message, err));
    if (message->message_case == HEAPWIRE__AGENT_MESSAGE__MESSAGE_EVENTS) {
        report_marks(r, message->events);
    } else if (message->message_case == HEAPWIRE__AGENT_MESSAGE__MESSAGE_HEARTBEAT && r->awaits_hook_reports) {
        r->awaits_hook_reports = false;
        presence_meet_expectation(r, NULL);
    } else if (message->message_case == HEAPWIRE__AGENT_MESSAGE__MESSAGE_GOODBYE && r->has_key) {
        TRY(capture_commit_now(capture, err));
        confirm_goodbye(in, capture_count_messages(capture).applied);
    }
    return 0;
}

static int apply(struct intake *in, const Heapwire__AgentMessage *message, struct heapwire_error *err)
{
    bool has_capture = in->presence->title.capture;
    switch (message->message_case) {
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_FIND_FUNCTIONS: return answer_question(in, message->find_functions, err);
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_BEGIN:
        if (has_capture) return error_set(err, HEAPWIRE_EPROTO, "a capture began before the last one had ended");
        return begin(in, message->begin, err);
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_RESUME:
        if (has_capture) return error_set(err, HEAPWIRE_EPROTO, "a capture was resumed while another was running");
        return resume(in, message->resume, err);
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE__NOT_SET: /* From a newer agent. */
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_HEARTBEAT:
    case HEAPWIRE__AGENT_MESSAGE__MESSAGE_GOODBYE: return has_capture ? store(in, message, err) : 0;
    default:
        if (!has_capture) return error_set(err, HEAPWIRE_EPROTO, "a capture's data came before its CaptureBegin");
        return store(in, message, err);
    }
}

static int keep_up(struct intake *in, struct heapwire_error *err)
{
    struct presence *r = in->presence;
    if (capture_has_stopped(r->title.capture)) {
        presence_end_session(r, END_STOPPED, NULL);
        return 0;
    }
    TRY(capture_tick(r->title.capture, err));
    if (r->has_key) inbox_acknowledge(&in->inbox, capture_count_messages(r->title.capture).acknowledged);
    return 0;
}

int intake_run(struct intake *in, struct heapwire_error *err)
{
    struct inbox *box = &in->inbox;
    TRY(presence_announce(in->presence, err));
    if (in->agent_token && agent_token_save(in->registry->store_dir, in->agent_token, err) < 0)
        log_line(&in->registry->log, "%s", err->message);
    for (bool over = false; !over;) {
        const Heapwire__AgentMessage *message;
        int rc = inbox_take(box, &message, &over, err);
        if (message && !in->is_given_up) rc = apply(in, message, err);
        inbox_done(box, rc == 0);
        TRY(rc);
        if (in->presence->title.capture) TRY(keep_up(in, err));
    }
    if (in->presence->has_key && delivery_awaits_title(box->end_cause)) TRY(reunion_await(&in->presence, err));
    if (in->presence) intake_finish(in, box->end_cause, *box->detail.message ? box->detail.message : NULL);
    return 0;
}

void intake_finish(struct intake *in, enum end_cause cause, const char *detail)
{
    struct presence *r = in->presence;
    presence_end_session(r, cause, detail);
    lock_file_release(&r->title_lock);
    if (r->title.id) log_line(&in->registry->log, "title %" PRIu64 " disconnected", r->title.id);
    registry_lock(in->registry);
    presence_unlist(r);
    registry_unlock_changed(in->registry);
}

void intake_close(struct intake *in)
{
    inbox_free(&in->inbox);
    presence_close(in->presence);
    free(in);
}
