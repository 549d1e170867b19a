#include "tools/analysis/gate/other_processes.h"

#include <inttypes.h>
#include <string.h>

#include "proto/base/error.h"
#include "tools/analysis/base/memory.h"
#include "tools/cli/recording/main_session.h"

static int list_sessions(const struct source *source, Heapwire__Response **out, struct heapwire_error *err)
{
    Heapwire__SessionsQuery query = HEAPWIRE__SESSIONS_QUERY__INIT;
    Heapwire__Request request = HEAPWIRE__REQUEST__INIT;
    request.query_case = HEAPWIRE__REQUEST__QUERY_SESSIONS;
    request.sessions = &query;
    return source->ask(source->context, &request, out, err);
}

/* An image that was replaced by exec has a later session of the same process. */
static bool is_relative(const Heapwire__Session *s, const Heapwire__Session *other)
{
    return strcmp(other->run_id, s->run_id) == 0 && other->process_id != s->process_id &&
           strcmp(other->end_cause, "exec") != 0;
}

/* The words that chose the session fit this process just as well. */
static bool is_rival(const struct source *source, const Heapwire__Session *other, const Heapwire__Session *judged)
{
    if (source->chosen_by == SOURCE_BY_ID || (judged && !main_session_is_same_program(other, judged))) return false;
    return source->chosen_by != SOURCE_BY_NAME || strcmp(other->name, source->session->name) == 0;
}

static char *flaw_of_wrapper(const Heapwire__Session *s, const Heapwire__Session *title)
{
    const char *escape = "or add --allow-wrapper if that is what you mean to judge";
    if (title)
        return memory_format("is of %s, which started other programs: check one of those, such as session %" PRIu64
                             " (%s), %s",
                             s->program, title->id, title->name, escape);
    if (*s->wrapper_evidence)
        return memory_format("is of %s, which seems to be a launcher (%s): record the title's own program, as with "
                             "run --only PROGRAM, %s",
                             s->program, s->wrapper_evidence, escape);
    if (!s->unrecorded_child_count) return NULL;
    return memory_format("is of %s, whose children ran unrecorded: record with run --only PROGRAM, %s", s->program,
                         escape);
}

int relatives_examine(const struct source *source, const Heapwire__Session *judged, bool allows_wrapper,
                      struct relatives *out, struct heapwire_error *err)
{
    *out = (struct relatives){0};
    const Heapwire__Session *s = source->session, *title = NULL, *rival = NULL;
    Heapwire__Response *answer = NULL;
    if (*s->run_id && source->chosen_by != SOURCE_BY_PATH) TRY(list_sessions(source, &answer, err));
    for (size_t i = 0; answer && i < answer->n_sessions; i++) {
        const Heapwire__Session *other = answer->sessions[i];
        if (!is_relative(s, other)) continue;
        if (main_session_is_wrapper(other) && !main_session_is_same_program(other, s)) continue;
        out->count++;
        if (!title || other->event_count > title->event_count) title = other;
        if (is_rival(source, other, judged) && (!rival || other->event_count > rival->event_count)) rival = other;
    }
    if ((*s->wrapper_evidence || main_session_is_wrapper(s)) && !allows_wrapper) out->flaw = flaw_of_wrapper(s, title);
    if (rival && !out->flaw)
        out->flaw = memory_format("is one of several processes of its run, beside session %" PRIu64
                                  " (%s): choose by id, or by a name that only one has",
                                  rival->id, rival->name);
    source_release(answer);
    return 0;
}
