#include "server/sessions/route/lookup.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/text.h"
#include "proto/recording/reader.h"
#include "proto/wire/message.h"
#include "proto/wire/naming.h"
#include "proto/wire/wire.h"
#include "server/sessions/directory/directory.h"

enum { HINT_COUNT = 3 };

/* What a search passed over, for the error if it finds nothing. */
struct hints {
    char newest[HINT_COUNT * 96];
    unsigned newest_count, unreadable_count;
    uint64_t unreadable_id; /* The newest such, */
    char problem[600];      /* and why. */
};

static int by_path(const char *path, struct session_ref *out, struct heapwire_error *err)
{
    *out = (struct session_ref){0};
    if (recording_is_at(path))
        return error_set(err, HEAPWIRE_EFAILED,
                         "%.400s is a recording, not a session: run 'heapwire import %.400s' first", path, path);
    int rc = files_real_path(path, out->path);
    if (rc == 0) return 0;
    return error_set(err, rc == UV_ENOENT ? HEAPWIRE_ENOTFOUND : HEAPWIRE_EFAILED, "cannot open the session %.500s: %s",
                     path, uv_strerror(rc));
}

static bool matches(const Heapwire__Session *session, const char *text)
{
    if (text_starts_with(text, NAMING_NAME_PREFIX))
        return strcmp(session->name, text + strlen(NAMING_NAME_PREFIX)) == 0;
    if (!text_starts_with(text, NAMING_LABEL_PREFIX)) return strcmp(session->name, text) == 0;
    for (size_t i = 0; i < session->n_labels; i++)
        if (strcmp(session->labels[i], text + strlen(NAMING_LABEL_PREFIX)) == 0) return true;
    return false;
}

static void note_hint(struct hints *hints, const Heapwire__Session *session)
{
    size_t used = strlen(hints->newest);
    if (*session->problem && !hints->unreadable_count++) {
        hints->unreadable_id = session->id;
        snprintf(hints->problem, sizeof hints->problem, "%s", session->problem);
    } else if (!*session->problem && hints->newest_count++ < HINT_COUNT) {
        snprintf(hints->newest + used, sizeof hints->newest - used, "%s%" PRIu64 " '%.60s'",
                 used ? ", " : "; the newest: ", session->id, session->name);
    }
}

/* A name means the newest session that has it, and that of a file which cannot be read is unknown. */
static void note_ambiguity(struct session_ref *ref, const char *text, const struct hints *hints)
{
    struct heapwire_error ambiguity;
    error_format(&ambiguity, HEAPWIRE_EFAILED,
                 NAMING_AMBIGUITY_PREFIX "'%.200s' is taken to mean session %" PRIu64 ", but the newer session %" PRIu64
                                         " cannot be read: %s",
                 text, ref->id, hints->unreadable_id, hints->problem);
    snprintf(ref->ambiguity, sizeof ref->ambiguity, "%s", message_make_error(&ambiguity).message);
}

static int search(struct job *job, const struct id_list *list, const char *text, struct session_ref *out, bool *found,
                  struct hints *hints, struct heapwire_error *err)
{
    /* Names were made valid in the same way when they were stored. */
    char *wanted = text_to_utf8(text, strlen(text));
    int rc = wanted ? 0 : error_no_memory(err);
    uint64_t id;
    /* A number that is no id is seldom a name, but a program may be called 2048. */
    for (size_t i = list->count; directory_parse_id(text, &id) && !*found && i-- > 0;) {
        *found = list->ids[i] == id;
        if (*found) route_ref_by_id(job->registry, id, out);
    }
    for (size_t i = list->count; rc == 0 && !*found && i-- > 0;) {
        Heapwire__Session *session;
        route_ref_by_id(job->registry, list->ids[i], out);
        rc = route_summary(job, out, &session, err);
        if (rc < 0 || !session) continue;
        *found = !*session->problem && matches(session, wanted);
        note_hint(hints, session);
        heapwire__session__free_unpacked(session, NULL);
    }
    free(wanted);
    return rc;
}

static int not_found(const struct registry *registry, const char *text, const struct hints *hints,
                     struct heapwire_error *err)
{
    if (naming_looks_like_path(text) && !registry->opens_paths)
        return error_set(err, HEAPWIRE_ENOTFOUND,
                         "no session '%.200s': a collector opens no files by path, so leave out --collector", text);
    if (!hints->newest_count && !hints->unreadable_count)
        return error_set(err, HEAPWIRE_ENOTFOUND,
                         "no session '%.200s': the store %s has no sessions; record one with: heapwire run -- PROGRAM",
                         text, registry->store_dir);
    return error_set(err, HEAPWIRE_ENOTFOUND, "no session '%.200s' in %s%s%s%s (see: heapwire sessions)", text,
                     registry->store_dir, hints->newest, hints->unreadable_count ? "; some files cannot be read: " : "",
                     hints->problem);
}

int lookup_session(struct job *job, const char *text, struct session_ref *out, struct heapwire_error *err)
{
    struct registry *registry = job->registry;
    bool is_search = text_starts_with(text, NAMING_NAME_PREFIX) || text_starts_with(text, NAMING_LABEL_PREFIX);
    bool opens_paths = registry->opens_paths && !job->forwarded && !is_search;
    if (!*text) text = "latest";
    if (text_starts_with(text, NAMING_LABEL_PREFIX) && !strchr(text, '='))
        return error_set(err, HEAPWIRE_EINVALID, "'%.200s' is not a label; write label:KEY=VALUE", text);
    if (opens_paths && naming_looks_like_path(text) && files_is_regular(text)) return by_path(text, out, err);

    struct id_list list;
    struct hints hints = {0};
    int rc = directory_list(registry->store_dir, DIRECTORY_SESSION, &list, err);
    if (rc < 0) return rc;
    bool found = list.count && strcmp(text, "latest") == 0;
    if (found)
        route_ref_by_id(registry, list.ids[list.count - 1], out);
    else
        rc = search(job, &list, text, out, &found, &hints, err);
    free(list.ids);
    if (found && hints.unreadable_count) note_ambiguity(out, text, &hints);
    if (rc < 0 || found) return rc;
    if (opens_paths && (naming_looks_like_path(text) || files_is_regular(text))) return by_path(text, out, err);
    return not_found(registry, text, &hints, err);
}

int lookup_and_route(struct job *job, const struct request_kind *kind, const Heapwire__Request *request,
                     struct heapwire_error *err)
{
    struct session_ref ref;
    TRY(lookup_session(job, request->session, &ref, err));
    return route_request(job, &ref, kind, request, err);
}

int lookup_check_name(const char *name, struct heapwire_error *err)
{
    if (!*name) return error_set(err, HEAPWIRE_EINVALID, "a session's name cannot be empty");
    if (strlen(name) > WIRE_MAX_NAME_BYTES)
        return error_set(err, HEAPWIRE_ELIMIT, "a name may have at most %d bytes", WIRE_MAX_NAME_BYTES);
    const char *objection = naming_objection(name);
    return objection ? error_set(err, HEAPWIRE_EINVALID, "'%.200s' cannot be a name: %s", name, objection) : 0;
}
