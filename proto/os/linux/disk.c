#include "proto/os/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/os/account.h"

enum { OWNER_MODE = S_IRUSR | S_IWUSR };

static const char *folder_of(const char *path, char room[PATH_MAX])
{
    snprintf(room, PATH_MAX, "%s", path);
    return dirname(room);
}

/* 0755 and 0775 say nothing, since the usual umasks give them. */
static mode_t group_mode(mode_t folder_mode, enum folder_content content)
{
    bool is_for_group = folder_mode & S_ISGID || (folder_mode & (S_IRWXG | S_IRWXO)) == S_IRWXG;
    if (!is_for_group || (content == FOLDER_SECRET && !(folder_mode & S_IWGRP))) return 0;
    return folder_mode & (S_IRGRP | S_IWGRP);
}

void folder_set_access(int file, const char *path, enum folder_content content)
{
    char room[PATH_MAX];
    struct stat folder;
    if (stat(folder_of(path, room), &folder) < 0) return;
    mode_t shared = group_mode(folder.st_mode, content);
    if (shared && account_group_is_ambiguous(folder.st_gid)) shared = 0;
    /* After `sudo heapwire run`, the user could otherwise not read a session in their own store. */
    bool gives_away = geteuid() == 0 && content == FOLDER_DATA && !account_user_is_ambiguous(folder.st_uid);
    uid_t owner = gives_away ? folder.st_uid : (uid_t)-1;
    if (fchown(file, owner, shared ? folder.st_gid : (gid_t)-1) == 0) fchmod(file, OWNER_MODE | shared);
}

int folder_create_file(const char *path, enum folder_content content)
{
    int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, OWNER_MODE);
    if (file < 0) return -errno;
    folder_set_access(file, path, content);
    return file;
}

int folder_sync_entry(const char *path)
{
    char room[PATH_MAX];
    int folder = open(folder_of(path, room), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int cause = folder < 0 || fsync(folder) < 0 ? errno : 0;
    if (folder >= 0) close(folder);
    /* Nothing more can be done in a folder that may only be written to, or where folders cannot be synced. */
    return cause == EACCES || cause == EINVAL ? 0 : -cause;
}
