#include "server/ingest/write/session_row.h"

#include <inttypes.h>
#include <stdio.h>
#include <uv.h>

#include "proto/base/numbers.h"
#include "proto/base/path.h"
#include "proto/base/text.h"
#include "proto/os/files.h"
#include "proto/wire/naming.h"
#include "proto/wire/wire.h"
#include "server/ingest/state/delivery.h"
#include "server/ingest/write/title_text.h"
#include "server/store/sampling.h"

int session_row_add_note(struct store *s, const char *kind, ProtobufCBinaryData text, struct heapwire_error *err)
{
    char *valid = title_text(text);
    int rc =
        valid ? store_run(s, STMT_INSERT_NOTE, err, VALUES(value_text(kind), value_text(valid))) : error_no_memory(err);
    free(valid);
    return rc;
}

static int insert_session(struct store *s, uint64_t session_id, const Heapwire__Process *process,
                          const Heapwire__CaptureBegin *begin, struct heapwire_error *err)
{
    enum { NAME, PATH, HOST, OS, ARCHITECTURE, RUN_ID, TEXTS };
    ProtobufCBinaryData name = begin->name.len ? begin->name : process->started_as;
    char *texts[TEXTS] = {
        title_text(name),          title_text(process->path),           title_text(process->host),
        title_string(process->os), title_string(process->architecture), title_string(process->run_id)};
    int rc = 0;
    for (int i = 0; i < TEXTS; i++)
        if (!texts[i]) rc = error_no_memory(err);
    if (rc == 0) {
        const char *program = path_file_name(texts[PATH]);
        uv_timeval64_t now = {0};
        uv_gettimeofday(&now);
        uint64_t started_unix_ns = process->is_recorded
                                       ? min_u64(begin->started_unix_ns, INT64_MAX)
                                       : (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_usec * 1000;
        rc = store_run(s, STMT_INSERT_SESSION, err,
                       VALUES(value_number(session_id), value_text(*texts[NAME] ? texts[NAME] : program),
                              value_text(program), value_text(texts[PATH]), value_text(texts[HOST]),
                              value_text(texts[OS]), value_text(texts[ARCHITECTURE]), value_number(process->process_id),
                              value_text(texts[RUN_ID]), value_number(started_unix_ns), value_number(begin->kinds),
                              value_number(!begin->no_free_stacks), value_number(begin->late != 0),
                              value_number(begin->previous_session_id)));
    }
    for (int i = 0; i < TEXTS; i++) free(texts[i]);
    return rc;
}

static int add_own_note(struct store *s, const char *kind, const char *text, struct heapwire_error *err)
{
    return store_run(s, STMT_INSERT_NOTE, err, VALUES(value_text(kind), value_text(text)));
}

static int add_what_is_known(struct store *s, const Heapwire__Process *process, const Heapwire__CaptureBegin *begin,
                             struct heapwire_error *err)
{
    if (begin->realloc_kinds & HEAPWIRE__CAPTURE_KIND__CAPTURE_HEAP) TRY(add_own_note(s, "reallocs", "heap", err));
    if (begin->realloc_kinds & HEAPWIRE__CAPTURE_KIND__CAPTURE_CUSTOM) TRY(add_own_note(s, "reallocs", "custom", err));
    char digits[sizeof "4294967295"];
    snprintf(digits, sizeof digits, "%" PRIu32, process->page_bytes);
    return process->page_bytes ? add_own_note(s, "page_bytes", digits, err) : 0;
}

/* The seed comes from the agent's messages alone, so that the same messages make the same session. */
static struct sampling sampling_of(const Heapwire__Process *process, const Heapwire__CaptureBegin *begin)
{
    uint64_t seed = mix_u64(process->process_id);
    for (size_t i = 0; i < begin->key.len; i++) seed = mix_u64(seed + begin->key.data[i]);
    return (struct sampling){begin->kinds & HEAPWIRE__CAPTURE_KIND__CAPTURE_HEAP ? begin->sample_bytes : 0, seed};
}

static int fill_draft(struct store *s, uint64_t session_id, const Heapwire__Process *process,
                      const Heapwire__CaptureBegin *begin, struct heapwire_error *err)
{
    TRY(insert_session(s, session_id, process, begin, err));
    TRY(store_run(s, STMT_INSERT_EVIDENCE, err, VALUES(value_number(process->has_other_malloc != 0))));
    if (process->started_as.len) TRY(session_row_add_note(s, "started_as", process->started_as, err));
    for (size_t i = 0; i < process->n_arguments; i++)
        TRY(session_row_add_note(s, "argument", process->arguments[i], err));
    for (size_t i = 0; i < begin->n_labels; i++) TRY(session_row_add_note(s, "label", begin->labels[i], err));
    TRY(add_what_is_known(s, process, begin, err));
    TRY(delivery_create(s, begin, err));
    TRY(sampling_write(s, sampling_of(process, begin), err));
    TRY(store_commit(s, false, err));
    /* Only after that commit, so that the file's own header and first pages always say what it is. */
    TRY(store_run(s, STMT_JOURNAL_WAL, err, NO_VALUES));
    return store_sync(s, err);
}

int session_row_create(const char *path, const char *draft_path, uint64_t session_id, const Heapwire__Process *process,
                       const Heapwire__CaptureBegin *begin, struct heapwire_error *err)
{
    if (begin->n_labels > NAMING_MAX_LABELS)
        return error_set(err, HEAPWIRE_ELIMIT, "a session has %zu labels, and the limit is %d", begin->n_labels,
                         NAMING_MAX_LABELS);
    if (begin->sample_bytes > WIRE_MAX_SAMPLE_BYTES)
        return error_set(err, HEAPWIRE_EPROTO, "a sampling interval of %" PRIu64 " bytes is above the limit of %d",
                         begin->sample_bytes, WIRE_MAX_SAMPLE_BYTES);
    struct store *draft = NULL;
    int rc = store_open(draft_path, STORE_CREATE, &draft, err);
    if (rc == 0) rc = fill_draft(draft, session_id, process, begin, err);
    store_release(draft);

    int result = rc == 0 ? files_rename(draft_path, path) : 0;
    if (result < 0) rc = error_set(err, HEAPWIRE_EFAILED, "cannot make %s: %s", path, uv_strerror(result));
    if (rc < 0) files_remove(draft_path);
    return rc;
}

int session_row_rename(struct store *s, const char *name, struct heapwire_error *err)
{
    char *valid = title_string(name);
    int rc = valid ? store_run(s, STMT_RENAME, err, VALUES(value_text(valid))) : error_no_memory(err);
    free(valid);
    return rc;
}

static struct value exit_code_of(const Heapwire__ExitStatus *status)
{
    bool known = status && status->how_case == HEAPWIRE__EXIT_STATUS__HOW_EXIT_CODE;
    return value_number_if(known, known ? (uint64_t)status->exit_code : 0);
}

static struct value signal_of(const Heapwire__ExitStatus *status)
{
    bool known = status && status->how_case == HEAPWIRE__EXIT_STATUS__HOW_SIGNAL;
    return value_number_if(known, known ? status->signal : 0);
}

static struct value name_of(enum end_cause cause)
{
    return value_text(end_cause_name(cause));
}

int session_row_end_with_goodbye(struct store *s, const Heapwire__Goodbye *goodbye, struct heapwire_error *err)
{
    TRY(store_run(s, STMT_SET_CHILDREN, err,
                  VALUES(value_number(goodbye->peak_resident_bytes), value_number(goodbye->child_peak_resident_bytes),
                         value_number(goodbye->running_child_count))));
    return store_run(s, STMT_END_WITH_GOODBYE, err,
                     VALUES(name_of(end_cause_of_goodbye(goodbye->cause)), exit_code_of(goodbye->status),
                            signal_of(goodbye->status), value_number(goodbye->unrecorded_child_count)));
}

int session_row_end(struct store *s, enum end_cause cause, const char *detail, struct heapwire_error *err)
{
    TRY(store_run(s, STMT_INSERT_FINAL_GAP, err, VALUES(name_of(cause))));
    char *valid = detail ? text_to_utf8(detail, strlen(detail)) : NULL;
    if (detail && !valid) return error_no_memory(err);
    int rc = store_run(s, STMT_END_WITHOUT_GOODBYE, err, VALUES(name_of(cause), value_text(valid)));
    free(valid);
    return rc;
}

int session_row_set_exit(struct store *s, const Heapwire__ExitStatus *status, struct heapwire_error *err)
{
    TRY(store_begin(s, err));
    TRY(store_run(s, STMT_SET_EXIT, err,
                  VALUES(exit_code_of(status), signal_of(status), name_of(END_EXEC), name_of(END_STOPPED))));
    if (status->how_case == HEAPWIRE__EXIT_STATUS__HOW_SIGNAL) {
        TRY(store_run(s, STMT_REPLACE_END_CAUSE, err, VALUES(name_of(END_DISCONNECTED), name_of(END_KILLED))));
        TRY(store_run(s, STMT_REPLACE_FINAL_GAP_CAUSE, err, VALUES(name_of(END_DISCONNECTED), name_of(END_KILLED))));
    }
    return store_commit(s, false, err);
}
