#include "tools/cli/write/destination.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/base/numbers.h"
#include "proto/os/folder.h"
#include "tools/analysis/base/memory.h"
#include "tools/cli/write/terminal.h"

static const char *const side_suffixes[] = {"-wal", "-shm", ".lock"};
enum { SIDE_SUFFIXES = COUNT_OF(side_suffixes) };

static const char *volatile draft_to_remove;

static void on_signal(int number)
{
    if (draft_to_remove) unlink(draft_to_remove);
    signal(number, SIG_DFL);
    raise(number);
}

static void remove_draft_on_signals(const char *path)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    draft_to_remove = path;
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (signal(numbers[i], on_signal) == SIG_IGN) signal(numbers[i], SIG_IGN);
}

static int fail(const struct destination *d, struct heapwire_error *err)
{
    return error_set(err, HEAPWIRE_EFAILED, "cannot write %.800s: %s", d->name, strerror(errno));
}

static bool is_at(const struct stat *file, const char *path, const char *suffix)
{
    struct stat other;
    char *whole = memory_format("%s%s", path, suffix);
    bool is_same =
        stat(whole, &other) == 0 && (!file || (other.st_dev == file->st_dev && other.st_ino == file->st_ino));
    free(whole);
    return is_same;
}

static int refuse_session(const struct destination *d, const struct stat *file, const char *session_path,
                          struct heapwire_error *err)
{
    bool is_session = is_at(file, session_path, "");
    for (size_t i = 0; i < SIDE_SUFFIXES; i++) is_session |= is_at(file, session_path, side_suffixes[i]);
    if (!is_session) return 0;
    return error_set(err, HEAPWIRE_EINVALID, "--output %.800s is the session's own file: choose another", d->name);
}

/* A new file under that name would be read together with the old one's log. */
static int refuse_database_in_use(const struct destination *d, struct heapwire_error *err)
{
    if (!is_at(NULL, d->path, "-wal")) return 0;
    return error_set(err, HEAPWIRE_EINVALID, "--output %.800s is a database in use, with a -wal file: choose another",
                     d->name);
}

static mode_t usual_mode(void)
{
    mode_t mask = umask(S_IWGRP | S_IWOTH);
    umask(mask);
    return 0666 & ~mask;
}

static int open_draft(struct destination *d, const struct stat *replaced, struct heapwire_error *err)
{
    const char *slash = strrchr(d->path, '/');
    char *draft_path = memory_format("%.*s.heapwire-XXXXXX", slash ? (int)(slash + 1 - d->path) : 0, d->path);
    remove_draft_on_signals(draft_path);
    int fd = mkstemp(draft_path);
    if (fd < 0) {
        int rc = fail(d, err);
        draft_to_remove = NULL;
        free(draft_path);
        return rc;
    }
    d->draft_path = draft_path;
    if (!replaced && d->is_session)
        folder_set_access(fd, draft_path, FOLDER_DATA);
    else
        fchmod(fd, replaced ? replaced->st_mode & 0777 : usual_mode()); /* Some file systems have no modes. */
    d->file = memory_check(fdopen(fd, "wb"));
    return 0;
}

int destination_open(struct destination *d, const char *name, bool is_session, const char *session_path,
                     struct heapwire_error *err)
{
    *d = (struct destination){.name = name, .is_session = is_session};
    signal(SIGXFSZ, SIG_IGN);
    struct stat file, out;
    bool is_dash = strcmp(name, "-") == 0, has_stdout = fstat(STDOUT_FILENO, &out) == 0;
    bool exists = is_dash ? fstat(STDOUT_FILENO, &file) == 0 : stat(name, &file) == 0;
    if (!exists && errno != ENOENT) return fail(d, err);
    TRY(exists ? refuse_session(d, &file, session_path, err) : 0);
    /* Such as /dev/stdout. To replace the file behind it would cut the shell off from it. */
    if (exists && has_stdout && file.st_dev == out.st_dev && file.st_ino == out.st_ino) {
        d->file = stdout;
        return 0;
    }
    if (exists && !S_ISREG(file.st_mode)) {
        d->file = fopen(name, "wbe");
        return d->file ? 0 : fail(d, err);
    }
    if (exists && access(name, W_OK) < 0) return fail(d, err);
    d->path = exists ? realpath(name, NULL) : memory_copy(name);
    int rc = d->path ? refuse_database_in_use(d, err) : fail(d, err);
    return rc < 0 ? rc : open_draft(d, exists ? &file : NULL, err);
}

int destination_check(const struct destination *d, struct heapwire_error *err)
{
    if (d->file == stdout) return terminal_check_stdout(err);
    return ferror(d->file) ? fail(d, err) : 0;
}

int destination_commit(struct destination *d, struct heapwire_error *err)
{
    fflush(d->file);
    int rc = destination_check(d, err);
    struct stat file;
    if (rc < 0) return rc;
    /* The shell may have made stdout a file, whose name is unknown here. */
    if (!d->draft_path)
        return fstat(fileno(d->file), &file) == 0 && S_ISREG(file.st_mode) && fsync(fileno(d->file)) < 0 ? fail(d, err)
                                                                                                         : 0;
    if (fsync(fileno(d->file)) < 0 || rename(d->draft_path, d->path) < 0) return fail(d, err);
    draft_to_remove = NULL;
    errno = -folder_sync_entry(d->path);
    return errno ? fail(d, err) : 0;
}

void destination_close(struct destination *d)
{
    if (d->file && d->file != stdout) fclose(d->file);
    if (draft_to_remove) unlink(draft_to_remove);
    draft_to_remove = NULL;
    free(d->draft_path);
    free(d->path);
}
