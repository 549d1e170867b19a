#include "server/sessions/directory/agent_token.h"

#include <inttypes.h>
#include <string.h>

#include "proto/os/files.h"

/* Each account in a group's store has its own. Fails with UV_EPERM if another may have made that file. */
static uv_file open_own(const char *store_dir, bool creates)
{
    char path[FILES_PATH_BYTES];
    uint64_t account;
    uv_stat_t status;
    TRY(disk_own_account(&account));
    files_path(path, "%s/.agent-token-%" PRIu64, store_dir, account);
    uv_file file = creates ? files_open_or_create(path, DISK_SECRET) : files_open(path, UV_FS_O_RDONLY);
    if (file < 0 || (files_stat_open(file, &status) == 0 && status.st_uid == account)) return file;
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
    files_close(file);
    return rc < 0
               ? error_set(err, HEAPWIRE_EFAILED, "cannot keep the agent token in %s: %s", store_dir, uv_strerror(rc))
               : 0;
}
