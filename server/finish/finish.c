#include "server/finish/finish.h"

#include "proto/base/error.h"
#include "server/finish/summary.h"
#include "server/ingest/decode/definitions.h"

static int end(const char *path, enum store_mode mode, const char *cause, struct symbol_dirs dirs,
               struct heapwire_error *err)
{
    struct store *s;
    TRY(store_open(path, mode, &s, err));
    int rc = ending_from_store(s, dirs, cause, NULL, err);
    store_release(s);
    return rc;
}

int session_file_end(const char *path, const char *cause, const char *const *symbol_dirs, size_t symbol_dir_count,
                     struct heapwire_error *err)
{
    return end(path, STORE_SCRATCH, cause, (struct symbol_dirs){symbol_dirs, symbol_dir_count}, err);
}

int session_file_recover(const char *path, const char *const *symbol_dirs, size_t symbol_dir_count,
                         struct heapwire_error *err)
{
    return end(path, STORE_WRITE, "collector_crashed", (struct symbol_dirs){symbol_dirs, symbol_dir_count}, err);
}

int session_file_rename(const char *path, const char *name, struct heapwire_error *err)
{
    struct store *s;
    TRY(store_open(path, STORE_WRITE, &s, err));
    char *valid = catalog_string(name);
    int rc = valid ? store_run(s, STMT_RENAME, err, VALUES(value_text(valid))) : error_no_memory(err);
    free(valid);
    store_release(s);
    return rc;
}

int session_file_set_exit(const char *path, const Heapwire__ExitStatus *status, struct heapwire_error *err)
{
    struct store *s;
    TRY(store_open(path, STORE_WRITE, &s, err));
    int rc = store_run(s, STMT_SET_EXIT, err, VALUES(ending_exit_code(status), ending_signal(status)));
    if (rc == 0) rc = store_run(s, STMT_SET_FINAL_GAP_KILLED, err, NO_VALUES);
    store_release(s);
    return rc;
}
