#include "server/ingest/write/session_row.h"

#include <uv.h>

#include "proto/base/path.h"
#include "proto/wire/naming.h"
#include "server/ingest/decode/definitions.h"

int opening_add_note(struct store *s, const char *kind, ProtobufCBinaryData text, struct heapwire_error *err)
{
    char *valid = catalog_name(text);
    int rc =
        valid ? store_run(s, STMT_INSERT_NOTE, err, VALUES(value_text(kind), value_text(valid))) : error_no_memory(err);
    free(valid);
    return rc;
}

static int insert_session(struct store *s, const struct capture_options *options, struct heapwire_error *err)
{
    const Heapwire__Process *process = options->process;
    const Heapwire__CaptureBegin *begin = options->begin;
    enum { NAME, PATH, HOST, OS, ARCHITECTURE, RUN_ID, TEXTS };
    ProtobufCBinaryData name = begin->name.len ? begin->name : process->started_as;
    char *texts[TEXTS] = {
        catalog_name(name),          catalog_name(process->path),           catalog_name(process->host),
        catalog_string(process->os), catalog_string(process->architecture), catalog_string(process->run_id)};
    int rc = 0;
    for (int i = 0; i < TEXTS; i++)
        if (!texts[i]) rc = error_no_memory(err);
    if (rc == 0) {
        const char *program = path_file_name(texts[PATH]);
        uv_timeval64_t now = {0};
        uv_gettimeofday(&now);
        rc = store_run(s, STMT_INSERT_SESSION, err,
                       VALUES(value_number(options->session_id), value_text(*texts[NAME] ? texts[NAME] : program),
                              value_text(program), value_text(texts[PATH]), value_text(texts[HOST]),
                              value_text(texts[OS]), value_text(texts[ARCHITECTURE]), value_number(process->process_id),
                              value_text(texts[RUN_ID]),
                              value_number((uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_usec * 1000),
                              value_number(begin->kinds), value_number(!begin->no_free_stacks),
                              value_number(begin->late != 0), value_number(begin->previous_session_id)));
    }
    for (int i = 0; i < TEXTS; i++) free(texts[i]);
    return rc;
}

int opening_create(const struct capture_options *options, struct store **out, struct heapwire_error *err)
{
    if (options->begin->n_labels > NAMING_MAX_LABELS)
        return error_set(err, HEAPWIRE_ELIMIT, "a session has %zu labels, and the limit is %d",
                         options->begin->n_labels, NAMING_MAX_LABELS);
    TRY(store_open(options->path, STORE_CREATE, out, err));
    struct store *s = *out;
    TRY(insert_session(s, options, err));
    TRY(store_run(s, STMT_INSERT_EVIDENCE, err, VALUES(value_number(options->process->has_other_malloc != 0))));
    if (options->process->started_as.len) TRY(opening_add_note(s, "started_as", options->process->started_as, err));
    for (size_t i = 0; i < options->process->n_arguments; i++)
        TRY(opening_add_note(s, "argument", options->process->arguments[i], err));
    for (size_t i = 0; i < options->begin->n_labels; i++)
        TRY(opening_add_note(s, "label", options->begin->labels[i], err));
    TRY(store_commit(s, false, err));
    /* Only now, so that the file's own header and first pages always say what it is. */
    return store_run(s, STMT_JOURNAL_WAL, err, NO_VALUES);
}
