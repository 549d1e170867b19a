#include "tools/analysis/gate/other_processes.h"

#include <inttypes.h>
#include <string.h>

#include "proto/wire/end_cause.h"
#include "tools/analysis/base/memory.h"
#include "tools/analysis/session/program.h"
#include "tools/analysis/session/query.h"

static int list_sessions(const struct source *source, Heapwire__Response **out, struct heapwire_error *err)
{
    Heapwire__SessionsQuery query = HEAPWIRE__SESSIONS_QUERY__INIT;
    Heapwire__Request request = query_request(NULL, NULL, &query.base);
    return source->ask(source->context, &request, out, err);
}

/* An image that was replaced by exec has a later session of the same process. */
static bool is_other_process(const Heapwire__Session *s, const Heapwire__Session *other)
{
    return strcmp(other->run_id, s->run_id) == 0 && other->process_id != s->process_id &&
           end_cause_of(other) != END_EXEC;
}

/* The words that chose the session fit this process just as well. */
static bool could_be_meant(const struct source *source, const Heapwire__Session *other, const Heapwire__Session *judged)
{
    if (source->chosen_by == SOURCE_BY_ID || (judged && !program_is_same(other, judged))) return false;
    return source->chosen_by != SOURCE_BY_NAME || strcmp(other->name, source->session->name) == 0;
}

static char *problem_of_wrapper(const Heapwire__Session *s, const Heapwire__Session *title)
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

int other_processes_examine(const struct source *source, const Heapwire__Session *judged, bool allows_wrapper,
                            struct other_processes *out, struct heapwire_error *err)
{
    *out = (struct other_processes){0};
    const Heapwire__Session *s = source->session, *title = NULL, *also_meant = NULL;
    Heapwire__Response *answer = NULL;
    if (*s->run_id && source->chosen_by != SOURCE_BY_PATH) TRY(list_sessions(source, &answer, err));
    for (size_t i = 0; answer && i < answer->n_sessions; i++) {
        const Heapwire__Session *other = answer->sessions[i];
        if (!is_other_process(s, other)) continue;
        if (program_is_wrapper(other) && !program_is_same(other, s)) continue;
        out->count++;
        if (!title || other->event_count > title->event_count) title = other;
        if (could_be_meant(source, other, judged) && (!also_meant || other->event_count > also_meant->event_count))
            also_meant = other;
    }
    if ((*s->wrapper_evidence || program_is_wrapper(s)) && !allows_wrapper) out->problem = problem_of_wrapper(s, title);
    if (also_meant && !out->problem)
        out->problem = memory_format("is one of several processes of its run, beside session %" PRIu64
                                     " (%s): choose by id, or by a name that only one has",
                                     also_meant->id, also_meant->name);
    source_release(answer);
    return 0;
}
