#include "server/sessions/route/roster.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/text.h"
#include "proto/os/clock.h"
#include "proto/wire/message.h"
#include "server/sessions/directory/directory.h"
#include "server/sessions/route/forward.h"
#include "server/sessions/route/lookup.h"

enum {
    COMMAND_PATIENCE_MS = 30000, /* The answer queues behind all the events that the title has yet to deliver. */
};

struct roster {
    Heapwire__Title **titles;
    size_t count;
};

static void roster_free(struct roster *roster)
{
    for (size_t i = 0; i < roster->count; i++) heapwire__title__free_unpacked(roster->titles[i], NULL);
    free(roster->titles);
}

static int roster_add(struct roster *roster, const Heapwire__Title *title, struct heapwire_error *err)
{
    Heapwire__Title **titles = realloc(roster->titles, (roster->count + 1) * sizeof *titles);
    if (!titles) return error_no_memory(err);
    roster->titles = titles;
    Heapwire__Title *copy = message_copy(&title->base);
    if (!copy) return error_no_memory(err);
    size_t place = roster->count++;
    for (; place && titles[place - 1]->id > copy->id; place--) titles[place] = titles[place - 1];
    titles[place] = copy;
    return 0;
}

static int add_page(void *context, Heapwire__Response *page, struct heapwire_error *err)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < page->n_titles; i++) rc = roster_add(context, page->titles[i], err);
    return rc;
}

static int ignore_progress(void *context, const Heapwire__Progress *progress, struct heapwire_error *err)
{
    (void)context, (void)progress, (void)err;
    return 0;
}

static bool has_title_without_id(const struct registry *registry)
{
    for (const struct title *title = registry->titles; title; title = title->next)
        if (!title->id) return true;
    return false;
}

static int gather_own(struct job *job, struct roster *roster, struct heapwire_error *err)
{
    int rc = 0;
    registry_lock(job->registry);
    /* A title that has been welcomed is in the list. */
    while (rc == 0 && has_title_without_id(job->registry)) rc = job_await_change(job, NULL, err);
    for (const struct title *title = job->registry->titles; rc == 0 && title; title = title->next) {
        if (title->leaving) continue;
        Heapwire__Title entry = HEAPWIRE__TITLE__INIT;
        entry.id = title->id;
        entry.program = title->program;
        entry.process_id = title->process->process_id;
        entry.host = title->host;
        entry.address = (char *)title->address;
        entry.session_id = title->session_id;
        entry.kinds = title->kinds;
        entry.started_as = text_to_utf8(title->process->started_as.data, title->process->started_as.len);
        rc = entry.started_as ? roster_add(roster, &entry, err) : error_no_memory(err);
        free(entry.started_as);
    }
    registry_unlock(job->registry);
    return rc;
}

/* True if another collector has the title. Clears away what a dead one left. */
static bool find_holder(const struct registry *registry, uint64_t title_id, struct contact *out)
{
    char path[FILES_PATH_BYTES];
    directory_path(registry->store_dir, DIRECTORY_TITLE, title_id, path);
    enum claim_state state = claim_look(path, out, &title_id);
    if (state == CLAIM_ABANDONED) {
        struct claim claim;
        struct heapwire_error ignored;
        if (claim_try(path, &claim, &ignored) == 0) claim_release(&claim);
    }
    return state == CLAIM_PUBLISHED && strcmp(out->token, registry->contact.token) != 0;
}

static int gather_others(struct job *job, struct roster *roster, struct heapwire_error *err)
{
    Heapwire__TitlesQuery query = HEAPWIRE__TITLES_QUERY__INIT;
    Heapwire__Request request = HEAPWIRE__REQUEST__INIT;
    request.query_case = HEAPWIRE__REQUEST__QUERY_TITLES;
    request.titles = &query;
    struct query_sink sink = {add_page, ignore_progress, roster};
    struct id_list list;
    int rc = directory_list(job->registry->store_dir, DIRECTORY_TITLE, &list, err);
    if (rc < 0) return rc;
    size_t asked_count = 0;
    struct contact *asked = calloc(list.count + 1, sizeof *asked);
    if (!asked) rc = error_no_memory(err);
    for (size_t i = 0; rc >= 0 && i < list.count; i++) {
        struct contact *holder = &asked[asked_count];
        if (!find_holder(job->registry, list.ids[i], holder)) continue;
        const struct contact *first = asked;
        while (strcmp(first->token, holder->token) != 0) first++;
        if (first != holder) continue;
        asked_count++;
        rc = forward_request(job, holder, FORWARD_LIST_PATIENCE_MS, &request, &sink, err);
        if (rc == FORWARD_UNREACHABLE) log_line(&job->registry->log, "left out some titles: %s", err->message);
    }
    free(asked);
    free(list.ids);
    return rc < 0 ? rc : 0;
}

static int gather(struct job *job, struct roster *roster, struct heapwire_error *err)
{
    int rc = gather_own(job, roster, err);
    return rc < 0 || job->forwarded ? rc : gather_others(job, roster, err);
}

int titles_list(struct job *job, struct heapwire_error *err)
{
    struct roster roster = {0};
    int rc = gather(job, &roster, err);
    Heapwire__Response page = HEAPWIRE__RESPONSE__INIT;
    page.last = true;
    page.n_titles = roster.count;
    page.titles = roster.titles;
    if (rc == 0) rc = job->sink.send(job->sink.context, &page, err);
    roster_free(&roster);
    return rc;
}

static const char *started_name(const Heapwire__Title *title)
{
    return *title->started_as ? title->started_as : title->program;
}

static bool has_title_started_as(const struct roster *roster, const char *name)
{
    for (size_t i = 0; i < roster->count; i++)
        if (strcmp(started_name(roster->titles[i]), name) == 0) return true;
    return false;
}

/* The name that a title was started by goes before its file's, which may serve several programs. Of several titles
 * with one name, the only one that waits is meant. */
static int choose(const struct roster *roster, const char *text, uint64_t *out, struct heapwire_error *err)
{
    char known[400] = "";
    uint64_t id = 0, waiting_id = 0;
    unsigned named_count = 0, waiting_count = 0;
    directory_parse_id(text, &id);
    bool by_file = !has_title_started_as(roster, text);
    for (size_t i = 0; i < roster->count; i++) {
        const Heapwire__Title *title = roster->titles[i];
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%" PRIu64 " '%.60s'", i ? ", " : "", title->id,
                 started_name(title));
        if (title->id != id && strcmp(by_file ? title->program : started_name(title), text) != 0) continue;
        *out = title->id;
        if (title->id == id) return 0;
        named_count++;
        waiting_count += !title->session_id;
        if (!title->session_id) waiting_id = title->id;
    }
    if (!roster->count)
        return error_set(err, HEAPWIRE_ENOTFOUND,
                         "no title '%.200s': none is connected; launch one with HEAPWIRE_CAPTURE=none", text);
    if (!named_count) return error_set(err, HEAPWIRE_ENOTFOUND, "no title '%.200s'; connected: %s", text, known);
    if (waiting_count > 1)
        return error_set(err, HEAPWIRE_EINVALID, "%u waiting titles are called '%.200s', so give an id; connected: %s",
                         waiting_count, text, known);
    if (waiting_id) *out = waiting_id;
    return 0;
}

int titles_command(struct job *job, struct title *title, const Heapwire__AgentCommand *command, const char *mark,
                   uint64_t *session_id, struct heapwire_error *err)
{
    const char *deed = mark ? "made the mark" : "began a capture";
    struct expectation expectation = {.title_id = title->id, .mark = mark};
    uint64_t id = title->id, running_id = title->session_id, since_ms = clock_now_ms();
    registry_add_expectation(job->registry, &expectation);
    title->link.command(title->link.context, command);
    int rc = 0;
    while (rc == 0 && !expectation.session_id) {
        title = registry_title(job->registry, id);
        if (!title || title->session_id != running_id)
            rc = error_set(err, HEAPWIRE_EFAILED, "title %" PRIu64 " %s before it %s", id,
                           title ? "ended its capture" : "disconnected", deed);
        else if (clock_now_ms() - since_ms > COMMAND_PATIENCE_MS)
            rc = error_set(err, HEAPWIRE_EFAILED, "%d s passed before title %" PRIu64 " %s", COMMAND_PATIENCE_MS / 1000,
                           id, deed);
        else
            rc = job_await_change(job, "waiting for the title", err);
    }
    registry_remove_expectation(job->registry, &expectation);
    *session_id = expectation.session_id;
    return *session_id ? 0 : rc;
}

static bool is_starting(const struct registry *registry, uint64_t title_id)
{
    for (const struct expectation *e = registry->expectations; e; e = e->next)
        if (e->title_id == title_id && !e->mark && !e->session_id) return true;
    return false;
}

static int start_here(struct job *job, uint64_t id, const Heapwire__Request *request, struct heapwire_error *err)
{
    Heapwire__StartCapture start = HEAPWIRE__START_CAPTURE__INIT;
    Heapwire__AgentCommand command = HEAPWIRE__AGENT_COMMAND__INIT;
    start.name = (ProtobufCBinaryData){strlen(request->start->name), (uint8_t *)request->start->name};
    start.kinds = request->start->kinds ? request->start->kinds : MESSAGE_ALL_KINDS;
    command.command_case = HEAPWIRE__AGENT_COMMAND__COMMAND_START;
    command.start = &start;

    int rc;
    uint64_t session_id = 0;
    registry_lock(job->registry);
    struct title *title = registry_title(job->registry, id);
    if (!title)
        rc = error_set(err, HEAPWIRE_ENOTFOUND, "title %" PRIu64 " has disconnected", id);
    else if (title->session_id)
        rc = error_set(err, HEAPWIRE_EFAILED,
                       "title %" PRIu64 " is already recording session %" PRIu64 "; end it: heapwire stop %" PRIu64, id,
                       title->session_id, title->session_id);
    else if (is_starting(job->registry, id))
        rc = error_set(err, HEAPWIRE_EFAILED, "title %" PRIu64 " is already starting a capture", id);
    else
        rc = titles_command(job, title, &command, NULL, &session_id, err);
    registry_unlock(job->registry);
    if (rc < 0) return rc;
    struct session_ref ref;
    route_ref_by_id(job->registry, session_id, &ref);
    return route_request(job, &ref, request, err);
}

int titles_start(struct job *job, const Heapwire__Request *request, struct heapwire_error *err)
{
    if (request->start->kinds & ~(uint32_t)MESSAGE_ALL_KINDS)
        return error_set(err, HEAPWIRE_EUNSUPPORTED, "this collector does not know the capture kinds 0x%x; update it",
                         request->start->kinds & ~(uint32_t)MESSAGE_ALL_KINDS);
    struct roster roster = {0};
    uint64_t id = 0;
    int rc = *request->start->name ? lookup_check_name(request->start->name, err) : 0;
    if (rc == 0) rc = gather(job, &roster, err);
    if (rc == 0) rc = choose(&roster, request->start->title, &id, err);
    roster_free(&roster);
    if (rc < 0) return rc;

    struct contact holder;
    if (job->forwarded || !find_holder(job->registry, id, &holder)) return start_here(job, id, request, err);
    char id_text[24];
    snprintf(id_text, sizeof id_text, "%" PRIu64, id);
    Heapwire__StartQuery query = *request->start;
    Heapwire__Request by_id = *request;
    query.title = id_text;
    by_id.start = &query;
    rc = forward_request(job, &holder, FORWARD_PATIENCE_MS, &by_id, &job->sink, err);
    return rc == FORWARD_UNREACHABLE ? err->code : rc;
}
