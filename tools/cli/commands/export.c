/* export.c: writes a session, or a selection of it, for another tool. */
#include <stdlib.h>
#include <string.h>

#include "proto/base/path.h"
#include "proto/os/files.h"
#include "tools/analysis/base/format.h"
#include "tools/analysis/export/csv.h"
#include "tools/analysis/export/folded.h"
#include "tools/analysis/export/pprof.h"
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

static struct {
    char *format, *output, *value, *rows;
} given;

static const struct option_spec options[] = {
    {"format", OPTION_TEXT, &given.format, "FORMAT",
     .help = "pprof, folded, csv, or session for the session file itself", .choices = formats},
    {"output", OPTION_TEXT, &given.output, "FILE", .help = "The file to write, or - for stdout"},
    {"value", OPTION_TEXT, &given.value, "COLUMN",
     .help = "What folded counts and pprof shows first: unfreed_bytes (the default), unfreed_count, allocated_bytes or "
             "allocation_count",
     .choices = values},
    {"rows", OPTION_TEXT, &given.rows, "KIND", .help = "What csv has a row for: stacks (the default) or allocations",
     .choices = row_kinds},
    {0},
};

struct export
{
    struct invocation *call;
    int format, per_allocation;
    struct destination destination;
    struct profile profile;
    char *allocator;           /* If it was chosen for the user. */
    struct word_list warnings; /* The collector's and the export's own. */
    uint64_t count;            /* Of the stacks, allocations or bytes written. */
};

static bool adds_up(const struct export *e)
{
    return e->format == FORMAT_PPROF || e->format == FORMAT_FOLDED;
}

static bool selects_beyond_time(const Heapwire__Selection *selection)
{
    Heapwire__Selection rest = *selection;
    rest.from_time = rest.to_time = (char *)protobuf_c_empty_string;
    return heapwire__selection__get_packed_size(&rest) != 0;
}

static int choose_format(struct export *e)
{
    struct invocation *call = e->call;
    struct heapwire_error *err = call->err;
    if (!given.format) return error_set(err, HEAPWIRE_EINVALID, "--format is missing: pprof, folded, csv or session");
    if (!given.output) return error_set(err, HEAPWIRE_EINVALID, "--output is missing: a file, or - for stdout");
    int value = PROFILE_UNFREED_BYTES;
    TRY(option_choose("--format", given.format, formats, &e->format, err));
    TRY(option_choose("--value", given.value, values, &value, err));
    TRY(option_choose("--rows", given.rows, row_kinds, &e->per_allocation, err));
    e->profile.value = value;
    if (given.value && !adds_up(e)) return error_set(err, HEAPWIRE_EINVALID, "--value is for pprof and folded");
    if (given.rows && e->format != FORMAT_CSV) return error_set(err, HEAPWIRE_EINVALID, "--rows is for csv");
    if (e->format == FORMAT_SESSION && selects_beyond_time(call->selection))
        return error_set(err, HEAPWIRE_EINVALID,
                         "--format session can be cut only with --from and --to, so it cannot take%.500s",
                         call->selection_options);
    return 0;
}

/* Describes the session, and makes the invocation stay with it even if a newer one starts meanwhile. */
static int find_session(struct export *e)
{
    struct invocation *call = e->call;
    Heapwire__InfoQuery query = HEAPWIRE__INFO_QUERY__INIT;
    TRY(connection_ask_session(call, &query.base, &e->profile.session));
    if (!call->session || !files_exists(call->session))
        call->session = invocation_keep(call, memory_copy(format_id(e->profile.session->id).text));
    return 0;
}

/* An earlier export of a session may be replaced by a new one. A store's own files are named after their ids. */
static int refuse_other_session(const struct export *e)
{
    const char *name = path_file_name(given.output), *after_id = name + strspn(name, "0123456789");
    if (!connection_is_session_file(given.output)) return 0;
    char path[FILES_PATH_BYTES], own[FILES_PATH_BYTES];
    bool are_found = files_real_path(given.output, path) == 0 && files_real_path(e->profile.session->path, own) == 0;
    size_t folder = are_found ? (size_t)(path_file_name(path) - path) : 0;
    bool is_stored = after_id != name && strcmp(after_id, ".heapwire") == 0 && are_found &&
                     path_file_name(own) == own + folder && strncmp(path, own, folder) == 0;
    if (e->format == FORMAT_SESSION && !is_stored) return 0;
    return error_set(e->call->err, HEAPWIRE_EINVALID, "--output %.800s would overwrite a session: choose another",
                     given.output);
}

static int open_destination(struct export *e)
{
    struct heapwire_error *err = e->call->err;
    int rc =
        destination_open(&e->destination, given.output, e->format == FORMAT_SESSION, e->profile.session->path, err);
    if (rc == 0 && e->destination.is_draft) rc = refuse_other_session(e);
    if (rc < 0) return rc;
    if (e->destination.file == stdout && e->call->json)
        return error_set(err, HEAPWIRE_EINVALID, "--json and the export cannot both go to stdout");
    if ((e->format == FORMAT_PPROF || e->format == FORMAT_SESSION) &&
        uv_guess_handle(fileno(e->destination.file)) == UV_TTY)
        return error_set(err, HEAPWIRE_EINVALID, "--format %s is not text: send it to a file or a pipe",
                         formats[e->format].name);
    return 0;
}

/* The tools that read these formats add everything up, so they get one allocator: the first that has allocations. */
static void choose_allocator(struct export *e)
{
    Heapwire__Selection *selection = e->call->selection;
    const Heapwire__Session *session = e->profile.session;
    e->allocator = selection->n_user_data ? "custom" : "heap";
    for (size_t i = 0; i < session->n_allocators && !selection->n_user_data; i++) {
        if (!session->allocators[i]->allocation_count && !session->allocators[i]->allocation_count_error) continue;
        e->allocator = session->allocators[i]->allocator;
        break;
    }
    selection->allocators = &e->allocator;
    selection->n_allocators = 1;
}

static void gather_warnings(struct export *e, const Heapwire__Status *status)
{
    for (size_t i = 0; i < status->n_warnings; i++) word_list_add(&e->call->owner, &e->warnings, status->warnings[i]);
    if (e->profile.has_several_allocators)
        word_list_add(&e->call->owner, &e->warnings,
                      "allocators overlap, so a total over several means nothing: each is the outermost frame of "
                      "its stacks");
    if (!e->count) word_list_add(&e->call->owner, &e->warnings, "the selection has no allocations");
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
    with_warnings.warnings = e->warnings.items;
    with_warnings.n_warnings = e->warnings.count;
    emit_object(&w, NULL);
    emit_string(&w, "format", formats[e->format].name);
    emit_string(&w, "output", given.output);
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
                       e->destination.file == stdout ? "stdout" : given.output, describe(e, status));
    if (e->allocator)
        terminal_paragraph(t, STYLE_DIM, 0, "Allocators overlap, so only %s is in it. --allocator chooses another.",
                           e->allocator);
    for (size_t i = 0; i < e->warnings.count; i++) answer_print_warning(t, e->warnings.items[i]);
}

static int finish(struct export *e, const Heapwire__Status *status)
{
    TRY(destination_commit(&e->destination, e->call->err));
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
    if (adds_up(e) && !e->call->selection->n_allocators) choose_allocator(e);
    TRY(connection_ask_range(e->call, &query.base, &p->answer));

    stack_frames_add(&p->stack_frames, p->answer);
    e->count = p->answer->n_stacks;
    for (size_t i = 1; i < p->answer->n_stacks && adds_up(e); i++)
        p->has_several_allocators |=
            strcmp(profile_allocator(p->answer->stacks[i]), profile_allocator(p->answer->stacks[0])) != 0;
    gather_warnings(e, p->answer->status);
    p->description = describe(e, p->answer->status);
    p->warnings = e->warnings.items;
    p->warning_count = e->warnings.count;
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
    stack_frames_add(&e->profile.stack_frames, page);
    if (e->per_allocation && !e->count && (page->n_allocations || page->last))
        csv_write_allocation_headings(file, &e->profile);
    for (size_t i = 0; i < page->n_allocations; i++, e->count++)
        csv_write_allocation(file, &e->profile, page->allocations[i]);
    TRY(destination_check(&e->destination, err));
    if (!page->last) return 0;
    gather_warnings(e, page->status);
    return finish(e, page->status);
}

/* These can be of any length, so they are written as they arrive. */
static int export_pages(struct export *e)
{
    Heapwire__CopyQuery copy = HEAPWIRE__COPY_QUERY__INIT;
    Heapwire__AllocationsQuery allocations = HEAPWIRE__ALLOCATIONS_QUERY__INIT;
    allocations.stacks = true;
    return connection_stream(e->call, e->per_allocation ? &allocations.base : &copy.base, take_page, e);
}

static int run(struct invocation *call)
{
    struct export e = {.call = call};
    int rc = choose_format(&e);
    if (rc == 0) rc = find_session(&e);
    if (rc == 0) rc = open_destination(&e);
    if (rc == 0) rc = e.format == FORMAT_SESSION || e.per_allocation ? export_pages(&e) : export_stacks(&e);
    destination_close(&e.destination);
    stack_frames_release(&e.profile.stack_frames);
    return rc;
}

const struct command command_export = {
    .name = "export",
    .arguments = "[S] --format FORMAT --output FILE",
    .max_words = 1,
    .summary = "Write pprof, folded stacks, CSV or a copy of the session file",
    .details =
        "Allocators overlap, so without --allocator, pprof and folded have only the heap, or else the first "
        "allocator that was used. CSV has them all. With --from or --to, session cuts that range out as a small "
        "session, which is folded before the range and ends with it. FILE is replaced only once the export is whole.",
    .examples = "heapwire export --format pprof --output heap.pb.gz\n"
                "heapwire export --format folded --value allocation_count --from mark:level2 --output -\n"
                "heapwire export --format session --output today.heapwire\n"
                "heapwire export --format session --from -30s --output crash.heapwire",
    .options = options,
    .selection = SELECTION_WHOLE,
    .run = run,
};
