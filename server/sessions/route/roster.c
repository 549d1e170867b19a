#include "server/sessions/route/roster.h"

#include <stdlib.h>
#include <string.h>

#include "proto/base/text.h"
#include "proto/wire/message.h"
#include "server/sessions/directory/directory.h"
#include "server/sessions/route/forward.h"

void roster_free(struct roster *roster)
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
        entry.away_ns = title_away_ns(title);
        entry.started_as = text_to_utf8(title->process->started_as.data, title->process->started_as.len);
        rc = entry.started_as ? roster_add(roster, &entry, err) : error_no_memory(err);
        free(entry.started_as);
    }
    registry_unlock(job->registry);
    return rc;
}

bool roster_find_holder(const struct registry *registry, uint64_t title_id, struct contact *out)
{
    char path[FILES_PATH_BYTES];
    directory_path(registry->store_dir, DIRECTORY_TITLE, title_id, path);
    enum lock_state state = lock_file_look(path, out, &title_id);
    if (state == LOCK_ABANDONED) {
        struct lock_file lock;
        struct heapwire_error ignored;
        if (lock_file_try(path, &lock, &ignored) == 0) lock_file_release(&lock);
    }
    return state == LOCK_PUBLISHED && strcmp(out->token, registry->contact.token) != 0;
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
        if (!roster_find_holder(job->registry, list.ids[i], holder)) continue;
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

int roster_gather(struct job *job, struct roster *roster, struct heapwire_error *err)
{
    int rc = gather_own(job, roster, err);
    return rc < 0 || job->forwarded ? rc : gather_others(job, roster, err);
}
