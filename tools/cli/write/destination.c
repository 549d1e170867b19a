#include "tools/cli/write/destination.h"

#include <errno.h>
#include <string.h>

#include "proto/base/numbers.h"
#include "proto/os/signals.h"
#include "proto/os/system.h"
#include "tools/cli/write/terminal.h"

static int fail(const struct destination *d, const char *cause, struct heapwire_error *err)
{
    return error_set(err, HEAPWIRE_EFAILED, "cannot write %.800s: %s", d->name, cause);
}

static int check(const struct destination *d, int code, struct heapwire_error *err)
{
    return code < 0 ? fail(d, system_error_text(code), err) : 0;
}

/* Whether that name is the file's, or for NULL any file's. */
static bool is_at(const uv_stat_t *file, const char *path, const char *suffix)
{
    char whole[FILES_PATH_BYTES];
    uv_stat_t other;
    return files_path(whole, "%s%s", path, suffix) == 0 && files_stat(whole, &other) == 0 &&
           (!file || (other.st_dev == file->st_dev && other.st_ino == file->st_ino));
}

static int refuse_session(const struct destination *d, const uv_stat_t *file, const char *session_path,
                          struct heapwire_error *err)
{
    static const char *const suffixes[] = {"", "-wal", "-shm", ".lock"};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        if (is_at(file, session_path, suffixes[i]))
            return error_set(err, HEAPWIRE_EINVALID, "--output %.800s is the session's own file: choose another",
                             d->name);
    return 0;
}

/* A new file under that name would be read together with the old one's log. */
static int refuse_database_in_use(const struct destination *d, struct heapwire_error *err)
{
    if (!is_at(NULL, d->path, "-wal")) return 0;
    return error_set(err, HEAPWIRE_EINVALID, "--output %.800s is a database in use, with a -wal file: choose another",
                     d->name);
}

int destination_open(struct destination *d, const char *name, bool is_session, const char *session_path,
                     struct heapwire_error *err)
{
    *d = (struct destination){.name = name};
    signals_ignore_size_limit();
    uv_stat_t file;
    bool is_dash = strcmp(name, "-") == 0;
    int code = is_dash ? files_stat_open(fileno(stdout), &file) : files_stat(name, &file);
    bool exists = code != UV_ENOENT;
    if (exists) {
        TRY(check(d, code, err));
        TRY(refuse_session(d, &file, session_path, err));
        /* Such as /dev/stdout. To replace the file behind it would cut the shell off from it. */
        if (is_dash || files_is_at(fileno(stdout), name)) {
            d->file = stdout;
            return 0;
        }
        if ((file.st_mode & S_IFMT) != S_IFREG) return check(d, files_open_output(name, &d->file), err);
        TRY(check(d, files_check_writable(name), err));
    }
    TRY(check(d, exists ? files_real_path(name, d->path) : files_path(d->path, "%s", name), err));
    TRY(refuse_database_in_use(d, err));
    TRY(check(d, disk_open_draft(d->path, exists ? &file : NULL, is_session, &d->file), err));
    d->is_draft = true;
    return 0;
}

int destination_check(const struct destination *d, struct heapwire_error *err)
{
    if (d->file == stdout) return terminal_check_stdout(err);
    return ferror(d->file) ? fail(d, strerror(errno), err) : 0;
}

int destination_commit(struct destination *d, struct heapwire_error *err)
{
    fflush(d->file);
    TRY(destination_check(d, err));
    if (d->is_draft) return check(d, disk_commit_draft(d->file, d->path), err);
    /* The shell may have made stdout a file, whose name is unknown here. */
    uv_stat_t file;
    bool is_regular = files_stat_open(fileno(d->file), &file) == 0 && (file.st_mode & S_IFMT) == S_IFREG;
    return is_regular ? check(d, files_sync(fileno(d->file)), err) : 0;
}

void destination_close(struct destination *d)
{
    if (d->is_draft)
        disk_close_draft(d->file);
    else if (d->file && d->file != stdout)
        fclose(d->file);
}
