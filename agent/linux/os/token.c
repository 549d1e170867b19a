#include "agent/linux/os/token.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/linux/launch/handover.h"
#include "proto/base/text.h"

#define START HANDOVER_VARIABLE "="

enum { PATH_BYTES = 64, VARIABLE_BYTES = sizeof START + PATH_BYTES + WIRE_MAX_NAME_BYTES + 1 };

static char whole[VARIABLE_BYTES], bare[sizeof START + PATH_BYTES];
static char in_environment[VARIABLE_BYTES]; /* As `whole`, with a terminator in place of the colon unless exposed. */

void token_take(const char *const *environment)
{
    const char *const *slot = environment;
    while (slot && *slot && !text_starts_with(*slot, START)) slot++;
    if (!slot || !*slot || whole[0]) return;
    char *original = (char *)*slot;
    size_t length = strlen(original), bare_length = strcspn(original, ":");
    if (length < sizeof whole && bare_length < sizeof bare) {
        memcpy(whole, original, length);
        memcpy(bare, original, bare_length);
        memcpy(in_environment, original, length);
        in_environment[bare_length] = '\0';
        *(const char **)slot = in_environment;
    }
    /* Crash reporters send /proc/self/environ, which shows the original. */
    memset(original + bare_length, 0, length - bare_length);
}

/* If the launcher is gone, another process may have its id. */
static void read_file(const char *path, char *token)
{
    char target[64] = "";
    syscall(SYS_readlinkat, AT_FDCWD, path, target, sizeof target - 1);
    if (!text_starts_with(target, "/memfd:" HANDOVER_FILE_NAME)) return;
    long file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (file < 0) return;
    long length = syscall(SYS_read, file, token, (size_t)WIRE_MAX_NAME_BYTES);
    if (length >= 0) token[length] = '\0';
    syscall(SYS_close, file);
}

void token_read(char token[WIRE_MAX_NAME_BYTES + 1])
{
    const char *colon = strchr(whole, ':');
    if (colon)
        *(char *)mempcpy(token, colon + 1, strnlen(colon + 1, WIRE_MAX_NAME_BYTES)) = '\0';
    else if (bare[0])
        read_file(bare + strlen(START), token);
}

const char *token_variable(bool with_token)
{
    if (!whole[0]) return NULL;
    return with_token ? whole : bare;
}

void token_expose(int change)
{
    static atomic_int count;
    size_t at = strlen(bare);
    in_environment[at] = (char)(atomic_fetch_add(&count, change) + change ? whole[at] : '\0');
}
