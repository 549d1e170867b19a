#include "proto/os/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/os/linux/account.h"

enum { OWNER_MODE = S_IRUSR | S_IWUSR };

static const char *folder_of(const char *path, char room[PATH_MAX])
{
    snprintf(room, PATH_MAX, "%s", path);
    return dirname(room);
}

/* 0755 and 0775 say nothing, since the usual umasks give them. */
static mode_t group_mode(mode_t folder_mode, enum disk_content content)
{
    bool is_for_group = folder_mode & S_ISGID || (folder_mode & (S_IRWXG | S_IRWXO)) == S_IRWXG;
    if (!is_for_group || (content == DISK_SECRET && !(folder_mode & S_IWGRP))) return 0;
    return folder_mode & (S_IRGRP | S_IWGRP);
}

/* For a file that has just been made with OWNER_MODE. It stays so where the file system has no modes or groups. */
static void set_access(int file, const char *path, enum disk_content content)
{
    char room[PATH_MAX];
    struct stat folder;
    if (stat(folder_of(path, room), &folder) < 0) return;
    mode_t shared = group_mode(folder.st_mode, content);
    if (shared && account_group_is_ambiguous(folder.st_gid)) shared = 0;
    /* After `sudo heapwire run`, the user could otherwise not read a session in their own store. */
    bool gives_away = geteuid() == 0 && content == DISK_DATA && !account_user_is_ambiguous(folder.st_uid);
    uid_t owner = gives_away ? folder.st_uid : (uid_t)-1;
    if (fchown(file, owner, shared ? folder.st_gid : (gid_t)-1) == 0) fchmod(file, OWNER_MODE | shared);
}

uv_file disk_create_file(const char *path, enum disk_content content)
{
    int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, OWNER_MODE);
    if (file < 0) return -errno;
    set_access(file, path, content);
    return file;
}

/* Only root can keep the owner. The mode is not kept without the group, which it was meant for. */
void disk_copy_access(uv_file file, const uv_stat_t *replaced)
{
    uid_t owner = geteuid() == 0 ? (uid_t)replaced->st_uid : (uid_t)-1;
    if (fchown(file, owner, (gid_t)replaced->st_gid) == 0) fchmod(file, replaced->st_mode & 0777);
}

int disk_own_account(uint64_t *out)
{
    *out = geteuid();
    return account_user_is_ambiguous(geteuid()) ? UV_EPERM : 0;
}

int disk_sync_entry(const char *path)
{
    char room[PATH_MAX];
    int folder = open(folder_of(path, room), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int cause = folder < 0 || fsync(folder) < 0 ? errno : 0;
    if (folder >= 0) close(folder);
    /* Nothing more can be done in a folder that may only be written to, or where folders cannot be synced. */
    return cause == EACCES || cause == EINVAL ? 0 : -cause;
}

int disk_try_lock(uv_file file, enum disk_lock mode)
{
    return flock(file, LOCK_NB | (mode == DISK_LOCK_SHARED ? LOCK_SH : LOCK_EX)) < 0 ? -errno : 0;
}

void disk_unlock(uv_file file)
{
    flock(file, LOCK_UN);
}

static char draft_path[PATH_MAX + 32];
static volatile sig_atomic_t has_draft;

static void remove_draft(void)
{
    if (has_draft) unlink(draft_path);
    has_draft = false;
}

static void on_stop_signal(int number)
{
    remove_draft();
    signal(number, SIG_DFL);
    raise(number);
}

static mode_t usual_mode(void)
{
    mode_t mask = umask(S_IWGRP | S_IWOTH);
    umask(mask);
    return 0666 & ~mask;
}

int disk_open_draft(const char *path, const uv_stat_t *replaced, bool is_private, FILE **out)
{
    static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};
    const char *slash = strrchr(path, '/');
    snprintf(draft_path, sizeof draft_path, "%.*s.heapwire-XXXXXX", slash ? (int)(slash + 1 - path) : 0, path);
    has_draft = true;
    for (size_t i = 0; i < sizeof stop_signals / sizeof *stop_signals; i++)
        if (signal(stop_signals[i], on_stop_signal) == SIG_IGN) signal(stop_signals[i], SIG_IGN);
    int file = mkostemp(draft_path, O_CLOEXEC);
    has_draft = file >= 0;
    if (file < 0) return -errno;
    if (!replaced && is_private)
        set_access(file, draft_path, DISK_DATA);
    else
        fchmod(file, replaced ? replaced->st_mode & 0777 : usual_mode()); /* Some file systems have no modes. */
    if ((*out = fdopen(file, "wb"))) return 0;
    close(file);
    remove_draft();
    return UV_ENOMEM;
}

int disk_commit_draft(FILE *draft, const char *path)
{
    if (fsync(fileno(draft)) < 0 || rename(draft_path, path) < 0) return -errno;
    has_draft = false;
    return disk_sync_entry(path);
}

void disk_close_draft(FILE *draft)
{
    fclose(draft);
    remove_draft();
}
