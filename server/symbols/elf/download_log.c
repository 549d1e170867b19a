#include "server/symbols/elf/download_log.h"

#include "proto/base/text.h"

#include <elfutils/debuginfod.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct reader {
    struct download_log *log;
    char response[DOWNLOAD_LOG_TEXT_BYTES]; /* From the line before, or empty. */
};

static const char *after(const char *line, const char *start)
{
    return text_starts_with(line, start) ? line + strlen(start) : NULL;
}

/* Both texts are libcurl's: that of its error code, and the message, which may be NULL. */
static void note_response(struct download_log *log, const char *response, const char *message)
{
    const char *status = message ? after(message, "The requested URL returned error: ") : NULL;
    bool is_miss = status ? text_starts_with(status, "404") : strstr(response, "file://") != NULL;
    if (is_miss || log->failure[0]) return;
    if (status)
        snprintf(log->failure, sizeof log->failure, "the server answered HTTP %s", status);
    else if (strcmp(response, "No error") == 0)
        snprintf(log->failure, sizeof log->failure, "the server answered without a file");
    else
        snprintf(log->failure, sizeof log->failure, "%s", message ? message : response);
}

/* "server response TEXT" may be followed by "url NUMBER MESSAGE". */
static void read_line(struct reader *r, const char *line)
{
    const char *url = after(line, "url "), *message = url ? strchr(url, ' ') : NULL;
    if (r->response[0]) note_response(r->log, r->response, message ? message + 1 : NULL);
    const char *response = after(line, "server response "), *folder = after(line, "checking cache dir ");
    snprintf(r->response, sizeof r->response, "%s", response ? response : "");
    if (folder && !r->log->cache_folder[0]) snprintf(r->log->cache_folder, sizeof r->log->cache_folder, "%s", folder);
    r->log->asked_a_server |= url != NULL;
}

void download_log_finish(int fd, struct download_log *out)
{
    *out = (struct download_log){0};
    uv_stat_t status;
    char *text = fd >= 0 && files_stat_open(fd, &status) == 0 ? malloc(status.st_size + 1) : NULL;
    if (text) files_read_text(fd, text, status.st_size + 1);
    files_close(fd);
    if (!text) return;
    if (getenv(DEBUGINFOD_VERBOSE_ENV_VAR)) fputs(text, stderr);
    struct reader r = {.log = out};
    for (char *rest = text; rest;) read_line(&r, text_split(&rest, '\n'));
    read_line(&r, "");
    free(text);
}
