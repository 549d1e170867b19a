/* export.c: writes a session, or a selection of it, for another tool. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/base/path.h"
#include "tools/analysis/base/format.h"
#include "tools/analysis/base/memory.h"
#include "tools/analysis/export/profile.h"
#include "tools/analysis/input/selection.h"
#include "tools/cli/invocation/connection.h"
#include "tools/cli/output/answer.h"
#include "tools/cli/write/destination.h"

enum format { FORMAT_PPROF, FORMAT_FOLDED, FORMAT_CSV, FORMAT_SESSION };
static const struct option_choice formats[] = {
    {"pprof", FORMAT_PPROF}, {"folded", FORMAT_FOLDED}, {"csv", FORMAT_CSV}, {"session", FORMAT_SESSION}, {0}};

static const struct option_choice values[] = {{"allocation_count", PROFILE_ALLOCATION_COUNT},
                                              {"allocated_bytes", PROFILE_ALLOCATED_BYTES},
                                              {"unfreed_count", PROFILE_UNFREED_COUNT},
                                              {"unfreed_bytes", PROFILE_UNFREED_BYTES},
                                              {0}};

static const struct option_choice row_kinds[] = {{"stacks", false}, {"allocations", true}, {0}};

struct export
{
    struct invocation *call;
    Heapwire__Request request;
    char *output;
    int format, per_allocation;
    struct destination destination;
    struct profile profile;
    char *allocator; /* If it was chosen for the user. */
    char **warnings; /* The export's own. */
    size_t warning_count, warning_capacity;
    uint64_t count; /* Of the stacks, allocations or bytes written. */
};

static bool adds_up(const struct export *e)
{
    return e->format == FORMAT_PPROF || e->format == FORMAT_FOLDED;
}

static int parse(struct export *e)
{
    struct invocation *call = e->call;
    struct heapwire_error *err = call->err;
    char *format = NULL, *value_name = NULL, *rows = NULL;
    const struct option_spec options[] = {
        {"format", OPTION_TEXT, &format, "FORMAT", "pprof, folded, csv, or session for the session file itself"},
        {"output", OPTION_TEXT, &e->output, "FILE", "The file to write, or - for stdout"},
        {"value", OPTION_TEXT, &value_name, "COLUMN",
         "What folded counts and pprof shows first: unfreed_bytes (the default), unfreed_count, allocated_bytes or "
         "allocation_count"},
        {"rows", OPTION_TEXT, &rows, "KIND", "What csv has a row for: stacks (the default) or allocations"},
        {0},
    };
    int value = PROFILE_UNFREED_BYTES;
    int rc = selection_parse(call, options, SELECTION_WHOLE, &e->request);
    if (rc == 0 && !format)
        rc = error_set(err, HEAPWIRE_EINVALID, "--format is missing: pprof, folded, csv or session");
    if (rc == 0 && !e->output) rc = error_set(err, HEAPWIRE_EINVALID, "--output is missing: a file, or - for stdout");
    if (rc == 0) rc = options_choose("--format", format, formats, &e->format, err);
    if (rc == 0 && value_name) rc = options_choose("--value", value_name, values, &value, err);
    if (rc == 0 && rows) rc = options_choose("--rows", rows, row_kinds, &e->per_allocation, err);
    if (rc < 0) return rc;
    e->profile.value = value;
    if (value_name && !adds_up(e)) return error_set(err, HEAPWIRE_EINVALID, "--value is for pprof and folded");
    if (rows && e->format != FORMAT_CSV) return error_set(err, HEAPWIRE_EINVALID, "--rows is for csv");
    if (e->format == FORMAT_SESSION && call->selection_options)
        return error_set(err, HEAPWIRE_EINVALID, "--format session copies the whole file, so it cannot take%.500s",
                         call->selection_options);
    return 0;
}

/* Describes the session, and makes the request stay with it even if a newer one starts meanwhile. */
static int find_session(struct export *e)
{
    Heapwire__InfoQuery query = HEAPWIRE__INFO_QUERY__INIT;
    Heapwire__Request info = HEAPWIRE__REQUEST__INIT;
    info.session = e->request.session;
    info.query_case = HEAPWIRE__REQUEST__QUERY_INFO;
    info.info = &query;
    int rc = connection_ask_session(e->call, &info, &e->profile.session);
    if (rc == 0 && !(info.session && access(info.session, F_OK) == 0))
        e->request.session = invocation_keep(e->call, memory_copy(format_id(e->profile.session->id).text));
    return rc;
}

/* An earlier export of a session may be replaced by a new one. A store's own files are named after their ids. */
static int refuse_other_session(const struct export *e)
{
    const char *name = path_file_name(e->output), *after_id = name + strspn(name, "0123456789");
    if (!connection_is_session_file(e->output)) return 0;
    char *path = realpath(e->output, NULL), *own = realpath(e->profile.session->path, NULL);
    size_t folder = path ? (size_t)(path_file_name(path) - path) : 0;
    bool is_stored = after_id != name && strcmp(after_id, ".heapwire") == 0 && path && own &&
                     path_file_name(own) == own + folder && strncmp(path, own, folder) == 0;
    free(path);
    free(own);
    if (e->format == FORMAT_SESSION && !is_stored) return 0;
    return error_set(e->call->err, HEAPWIRE_EINVALID, "--output %.800s would overwrite a session: choose another",
                     e->output);
}

static int open_destination(struct export *e)
{
    struct heapwire_error *err = e->call->err;
    int rc = destination_open(&e->destination, e->output, e->format == FORMAT_SESSION, e->profile.session->path, err);
    if (rc == 0 && e->destination.draft_path) rc = refuse_other_session(e);
    if (rc < 0) return rc;
    if (e->destination.file == stdout && e->call->json)
        return error_set(err, HEAPWIRE_EINVALID, "--json and the export cannot both go to stdout");
    if ((e->format == FORMAT_PPROF || e->format == FORMAT_SESSION) && isatty(fileno(e->destination.file)))
        return error_set(err, HEAPWIRE_EINVALID, "--format %s is not text: send it to a file or a pipe",
                         formats[e->format].name);
    return 0;
}

/* The tools that read these formats add everything up, so they get one allocator: the first that has allocations. */
static void choose_allocator(struct export *e)
{
    Heapwire__Selection *selection = e->request.selection;
    const Heapwire__Session *session = e->profile.session;
    e->allocator = selection->n_user_data ? "custom" : "heap";
    for (size_t i = 0; i < session->n_allocators && !selection->n_user_data; i++) {
        if (!session->allocators[i]->allocation_count) continue;
        e->allocator = session->allocators[i]->allocator;
        break;
    }
    selection->allocators = &e->allocator;
    selection->n_allocators = 1;
}

static void add_warning(struct export *e, char *text)
{
    e->warnings = memory_reserve(e->warnings, &e->warning_capacity, e->warning_count + 1, sizeof(char *));
    e->warnings[e->warning_count++] = text;
}

static void gather_warnings(struct export *e, const Heapwire__Status *status)
{
    for (size_t i = 0; i < status->n_warnings; i++) add_warning(e, status->warnings[i]);
    if (e->profile.has_several_allocators)
        add_warning(e, "allocators overlap, so a total over several means nothing: each is the outermost frame of "
                       "its stacks");
    if (!e->count) add_warning(e, "the selection has no allocations");
}

static char *describe(const struct export *e, const Heapwire__Status *status)
{
    const char *state = status->live ? "live so far" : status->complete ? "complete" : "incomplete";
    char *text = memory_format("session %s (%s), %s", format_id(status->session_id).text, status->session_name, state);
    if (e->allocator || e->call->selection_options)
        memory_append(&text, ", with%s%s%s", e->allocator ? " --allocator " : "", e->allocator ? e->allocator : "",
                      answer_selection(e->call));
    return invocation_keep(e->call, text);
}

static void emit_report(const struct export *e, const Heapwire__Status *status)
{
    struct json_writer w = {.file = stdout};
    Heapwire__Status with_warnings = *status;
    with_warnings.warnings = e->warnings;
    with_warnings.n_warnings = e->warning_count;
    emit_object(&w, NULL);
    emit_string(&w, "format", formats[e->format].name);
    emit_string(&w, "output", e->output);
    emit_number(&w,
                e->format == FORMAT_SESSION ? "file_bytes"
                : e->per_allocation         ? "allocation_count"
                                            : "stack_count",
                e->count);
    if (e->profile.answer) answer_emit_allocators(&w, e->profile.answer->allocators, e->profile.answer->n_allocators);
    answer_emit_status(&w, &with_warnings);
    emit_object_end(&w);
}

/* On stderr, since stdout may have the export. */
static void print_report(const struct export *e, const Heapwire__Status *status)
{
    const struct terminal *t = &e->call->log;
    struct formatted amount = e->format == FORMAT_SESSION
                                  ? format_size(e->count)
                                  : format_counted(e->count, e->per_allocation ? "allocation" : "stack");
    terminal_paragraph(t, STYLE_PLAIN, 0, "Wrote %s to %s: %s.", amount.text,
                       e->destination.file == stdout ? "stdout" : e->output, describe(e, status));
    if (e->allocator)
        terminal_paragraph(t, STYLE_DIM, 0, "Allocators overlap, so only %s is in it. --allocator chooses another.",
                           e->allocator);
    for (size_t i = 0; i < e->warning_count; i++) answer_print_warning(t, e->warnings[i]);
}

static int finish(struct export *e, const Heapwire__Status *status)
{
    int rc = destination_commit(&e->destination, e->call->err);
    if (rc < 0) return rc;
    if (e->call->json)
        emit_report(e, status);
    else
        print_report(e, status);
    return 0;
}

static int export_stacks(struct export *e)
{
    struct profile *p = &e->profile;
    Heapwire__UnfreedQuery query = HEAPWIRE__UNFREED_QUERY__INIT;
    query.all_stacks = query.by_tag = true;
    e->request.query_case = HEAPWIRE__REQUEST__QUERY_UNFREED;
    e->request.unfreed = &query;
    if (adds_up(e) && !e->request.selection->n_allocators) choose_allocator(e);
    int rc = connection_ask_range(e->call, &e->request, &p->answer);
    if (rc != 0) return rc;

    frames_add(&p->frames, p->answer);
    e->count = p->answer->n_stacks;
    for (size_t i = 1; i < p->answer->n_stacks && adds_up(e); i++)
        p->has_several_allocators |=
            strcmp(profile_allocator(p->answer->stacks[i]), profile_allocator(p->answer->stacks[0])) != 0;
    gather_warnings(e, p->answer->status);
    p->description = describe(e, p->answer->status);
    p->warnings = e->warnings;
    p->warning_count = e->warning_count;
    static void (*const writers[])(FILE *, const struct profile *) = {
        [FORMAT_PPROF] = pprof_write, [FORMAT_FOLDED] = folded_write, [FORMAT_CSV] = csv_write_stacks};
    writers[e->format](e->destination.file, p);
    return finish(e, p->answer->status);
}

static int take_page(void *context, const Heapwire__Response *page, struct heapwire_error *err)
{
    struct export *e = context;
    FILE *file = e->destination.file;
    for (size_t i = 0; i < page->n_file_pieces; i++)
        e->count += fwrite(page->file_pieces[i].data, 1, page->file_pieces[i].len, file);
    frames_add(&e->profile.frames, page);
    if (e->per_allocation && !e->count && (page->n_allocations || page->last)) csv_write_allocation_headings(file);
    for (size_t i = 0; i < page->n_allocations; i++, e->count++)
        csv_write_allocation(file, &e->profile.frames, page->allocations[i]);
    int rc = destination_check(&e->destination, err);
    if (rc < 0 || !page->last) return rc;
    rc = answer_check_status(page, err);
    if (rc == 0) gather_warnings(e, page->status);
    return rc < 0 ? rc : finish(e, page->status);
}

/* These can be of any length, so they are written as they arrive. */
static int export_pages(struct export *e)
{
    Heapwire__CopyQuery copy = HEAPWIRE__COPY_QUERY__INIT;
    Heapwire__AllocationsQuery allocations = HEAPWIRE__ALLOCATIONS_QUERY__INIT;
    allocations.stacks = true;
    if (e->per_allocation) {
        e->request.query_case = HEAPWIRE__REQUEST__QUERY_ALLOCATIONS;
        e->request.allocations = &allocations;
    } else {
        e->request.query_case = HEAPWIRE__REQUEST__QUERY_COPY;
        e->request.copy = &copy;
    }
    return connection_stream(e->call, &e->request, take_page, e);
}

static int run(struct invocation *call)
{
    struct export e = {.call = call, .request = HEAPWIRE__REQUEST__INIT};
    int rc = parse(&e);
    if (rc == 0) rc = find_session(&e);
    if (rc == 0) rc = open_destination(&e);
    if (rc == 0) rc = e.format == FORMAT_SESSION || e.per_allocation ? export_pages(&e) : export_stacks(&e);
    destination_close(&e.destination);
    frames_release(&e.profile.frames);
    free(e.warnings);
    return rc;
}

const struct command command_export = {
    .name = "export",
    .arguments = "[S] --format FORMAT --output FILE",
    .max_words = 1,
    .summary = "Write pprof, folded stacks, CSV or a copy of the session file",
    .details = "Allocators overlap, so without --allocator, pprof and folded have only the heap, or else the first "
               "allocator that was used. CSV has them all. FILE is replaced only once the export is whole.",
    .examples = "heapwire export --format pprof --output heap.pb.gz\n"
                "heapwire export --format folded --value allocation_count --from mark:level2 --output -\n"
                "heapwire export --format session --output today.heapwire",
    .run = run,
};
