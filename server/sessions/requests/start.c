/* Begins a capture of a title that is connected and waiting. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "proto/base/keep.h"
#include "proto/base/text.h"
#include "proto/wire/hook_spec.h"
#include "proto/wire/message.h"
#include "proto/wire/pool_list.h"
#include "server/sessions/directory/directory.h"
#include "server/sessions/requests/handlers.h"
#include "server/sessions/route/forward.h"
#include "server/sessions/route/roster.h"
#include "server/sessions/route/title_command.h"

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

static bool is_starting(const struct registry *registry, uint64_t title_id)
{
    for (const struct expectation *e = registry->expectations; e; e = e->next)
        if (e->title_id == title_id && !e->mark && !e->session_id) return true;
    return false;
}

/* Those of a StartCapture, once they are checked. */
struct lists {
    char hooks[HOOK_SPEC_LIST_BYTES], scan_pools[POOL_LIST_BYTES];
};

static int list_hooks(const Heapwire__StartQuery *query, char list[HOOK_SPEC_LIST_BYTES], struct heapwire_error *err)
{
    if (query->n_hooks > HOOK_SPEC_MAX_COUNT)
        return error_set(err, HEAPWIRE_EINVALID, "there are %zu hooks, and the limit is %d", query->n_hooks,
                         HOOK_SPEC_MAX_COUNT);
    char *end = text_append(list, "");
    for (size_t i = 0; i < query->n_hooks; i++) {
        const char *hook = query->hooks[i];
        struct hook_spec spec;
        const char *problem = hook_spec_parse(hook, strlen(hook), &spec);
        if (problem) return error_set(err, HEAPWIRE_EINVALID, "bad hook '%.200s': %s", hook, problem);
        if ((size_t)(end - list) + strlen(hook) + 1 >= HOOK_SPEC_LIST_BYTES)
            return error_set(err, HEAPWIRE_EINVALID, "the hooks together are over the limit of %d bytes",
                             HOOK_SPEC_LIST_BYTES - 1);
        end = text_append(text_append(end, hook), "\n");
    }
    return 0;
}

static int list_pools(const Heapwire__StartQuery *query, char list[POOL_LIST_BYTES], struct heapwire_error *err)
{
    list[0] = '\0';
    for (size_t i = 0; i < query->n_scan_pools; i++) {
        const char *pool = query->scan_pools[i], *problem = pool_list_add(list, pool, strlen(pool));
        if (problem) return error_set(err, HEAPWIRE_EINVALID, "cannot take '%.200s' as a pool: %s", pool, problem);
    }
    return 0;
}

static int start_here(struct job *job, uint64_t id, const Heapwire__Request *request, struct lists *lists,
                      struct heapwire_error *err)
{
    Heapwire__StartCapture start = HEAPWIRE__START_CAPTURE__INIT;
    Heapwire__AgentCommand command = HEAPWIRE__AGENT_COMMAND__INIT;
    start.name = (ProtobufCBinaryData){strlen(request->start->name), (uint8_t *)request->start->name};
    start.hooks = (ProtobufCBinaryData){strlen(lists->hooks), (uint8_t *)lists->hooks};
    start.scan_pools = (ProtobufCBinaryData){strlen(lists->scan_pools), (uint8_t *)lists->scan_pools};
    start.sample_bytes = request->start->sample_bytes;
    start.keep = (ProtobufCBinaryData){strlen(request->start->keep), (uint8_t *)request->start->keep};
    start.no_snapshot = request->start->no_snapshot;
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
        rc = title_command(job, title, &command, NULL, &session_id, err);
    registry_unlock(job->registry);
    if (rc < 0) return rc;
    static const struct request_kind kind = {
        .extent = VIEW_DESCRIPTION, .has_begun_session = true, .answer = session_request_describe};
    struct session_ref ref;
    route_ref_by_id(job->registry, session_id, &ref);
    return route_request(job, &ref, &kind, request, err);
}

int request_start(struct job *job, const Heapwire__Request *request, struct heapwire_error *err)
{
    if (request->start->kinds & ~(uint32_t)MESSAGE_ALL_KINDS)
        return error_set(err, HEAPWIRE_EUNSUPPORTED, "this collector does not know the capture kinds 0x%x; update it",
                         request->start->kinds & ~(uint32_t)MESSAGE_ALL_KINDS);
    if (request->start->sample_bytes > WIRE_MAX_SAMPLE_BYTES)
        return error_set(err, HEAPWIRE_EINVALID, "the interval of a sample may be at most 1 GiB");
    if (*request->start->keep) TRY(keep_parse("keep", request->start->keep, &(struct keep){0}, err));
    struct lists lists;
    TRY(list_hooks(request->start, lists.hooks, err));
    TRY(list_pools(request->start, lists.scan_pools, err));
    struct roster roster = {0};
    uint64_t id = 0;
    int rc = *request->start->name ? lookup_check_name(request->start->name, err) : 0;
    if (rc == 0) rc = roster_gather(job, &roster, err);
    if (rc == 0) rc = choose(&roster, request->start->title, &id, err);
    roster_free(&roster);
    if (rc < 0) return rc;

    struct contact holder;
    if (job->forwarded || !roster_find_holder(job->registry, id, &holder))
        return start_here(job, id, request, &lists, err);
    char id_text[24];
    snprintf(id_text, sizeof id_text, "%" PRIu64, id);
    Heapwire__StartQuery query = *request->start;
    Heapwire__Request by_id = *request;
    query.title = id_text;
    by_id.start = &query;
    rc = forward_request(job, &holder, FORWARD_PATIENCE_MS, &by_id, &job->sink, err);
    return rc == FORWARD_UNREACHABLE ? err->code : rc;
}
