#include "server/sessions/directory/agent_token.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/os/account.h"
#include "proto/os/files.h"

/* Each account in a group's store has its own. Fails with UV_EPERM if another may have made that file. */
static uv_file open_own(const char *store_dir, bool creates)
{
    char path[FILES_PATH_BYTES];
    struct stat status;
    if (account_user_is_ambiguous(geteuid())) return UV_EPERM;
    files_path(path, "%s/.agent-token-%u", store_dir, geteuid());
    uv_file file = creates ? files_open_or_create(path, FOLDER_SECRET) : files_open(path, UV_FS_O_RDONLY);
    if (file < 0 || (fstat(file, &status) == 0 && status.st_uid == geteuid())) return file;
    files_close(file);
    return UV_EPERM;
}

void agent_token_load(const char *store_dir, char token[WIRE_TOKEN_BYTES])
{
    char saved[WIRE_TOKEN_BYTES];
    uv_file file = open_own(store_dir, false);
    if (file < 0) return;
    if (files_read_text(file, saved, sizeof saved) == 0 && strspn(saved, "0123456789abcdef") == sizeof saved - 1)
        memcpy(token, saved, sizeof saved);
    files_close(file);
}

int agent_token_save(const char *store_dir, const char *token, struct heapwire_error *err)
{
    uv_file file = open_own(store_dir, true);
    int rc = file < 0 ? file : files_write_text(file, token);
    if (file >= 0) files_close(file);
    return rc < 0
               ? error_set(err, HEAPWIRE_EFAILED, "cannot keep the agent token in %s: %s", store_dir, uv_strerror(rc))
               : 0;
}
