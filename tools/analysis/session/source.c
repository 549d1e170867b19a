#include "tools/analysis/session/source.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/text.h"
#include "proto/os/files.h"
#include "tools/analysis/base/memory.h"
#include "tools/analysis/session/query.h"

/* A file's id is that of the store which recorded it, so only its path finds it again. */
static bool names_the_file(const char *word, const Heapwire__Session *session)
{
    char path[FILES_PATH_BYTES];
    char *valid = files_real_path(word, path) == 0 ? memory_check(text_to_utf8(path, strlen(path))) : NULL;
    bool same = valid && strcmp(valid, session->path) == 0;
    free(valid);
    return same;
}

int source_open(struct source *s, source_ask_fn *ask, void *context, const char *word, struct heapwire_error *err)
{
    *s = (struct source){.ask = ask, .context = context, .word = memory_copy(word && *word ? word : "latest")};
    Heapwire__InfoQuery query = HEAPWIRE__INFO_QUERY__INIT;
    Heapwire__Request request = query_request(s->word, NULL, &query.base);
    TRY(ask(context, &request, &s->info, err));
    TRY(query_check_session(s->info, err));
    s->session = s->info->sessions[0];
    s->chosen_by = SOURCE_BY_PATH;
    if (names_the_file(s->word, s->session)) return 0;
    s->chosen_by = !s->word[strspn(s->word, "0123456789")]  ? SOURCE_BY_ID
                   : strcmp(s->word, s->session->name) == 0 ? SOURCE_BY_NAME
                                                            : SOURCE_AS_NEWEST;
    free(s->word);
    s->word = memory_format("%" PRIu64, s->session->id);
    return 0;
}

void source_close(struct source *s)
{
    source_release(s->info);
    free(s->word);
    *s = (struct source){0};
}

int source_ask(const struct source *s, const Heapwire__Selection *selection, ProtobufCMessage *query,
               Heapwire__Response **out, struct heapwire_error *err)
{
    Heapwire__Response *answer = NULL;
    Heapwire__Request request = query_request(s->word, selection, query);
    TRY(s->ask(s->context, &request, &answer, err));
    int rc = query_check_status(answer, err);
    if (rc < 0)
        source_release(answer);
    else
        *out = answer;
    return rc;
}

void source_release(Heapwire__Response *answer)
{
    if (answer) heapwire__response__free_unpacked(answer, NULL);
}

int source_ask_peaks(const struct source *s, const Heapwire__Selection *selection, Heapwire__Response **out,
                     struct heapwire_error *err)
{
    Heapwire__CountersQuery query = HEAPWIRE__COUNTERS_QUERY__INIT;
    query.bucket_count = 1;
    return source_ask(s, selection, &query.base, out, err);
}

bool source_is_same(const struct source *a, const struct source *b)
{
    const Heapwire__Session *x = a->session, *y = b->session;
    return x->started_unix_ns == y->started_unix_ns && x->process_id == y->process_id && strcmp(x->host, y->host) == 0;
}

const Heapwire__AllocatorSummary *source_allocator(const struct source *s, const char *allocator)
{
    for (size_t i = 0; i < s->session->n_allocators; i++)
        if (strcmp(s->session->allocators[i]->allocator, allocator) == 0) return s->session->allocators[i];
    return NULL;
}
