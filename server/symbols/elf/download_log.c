#include "server/symbols/elf/download_log.h"

#include "proto/base/text.h"

#include <elfutils/debuginfod.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct reader {
    struct download_log *log;
    char response[DOWNLOAD_LOG_TEXT_BYTES]; /* From the line before, or empty. */
};

int download_log_open(void)
{
    return memfd_create("debuginfod log", MFD_CLOEXEC);
}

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
    FILE *file = fd >= 0 && lseek(fd, 0, SEEK_SET) == 0 ? fdopen(fd, "r") : NULL;
    if (!file) {
        if (fd >= 0) close(fd);
        return;
    }
    struct reader r = {.log = out};
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, file) > 0;) {
        if (getenv(DEBUGINFOD_VERBOSE_ENV_VAR)) fputs(line, stderr);
        line[strcspn(line, "\n")] = '\0';
        read_line(&r, line);
    }
    read_line(&r, "");
    free(line);
    fclose(file);
}
