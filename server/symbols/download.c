#include "server/symbols/download.h"

#include "proto/units.h"
#include "server/base/path.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Linked in, the library and its dozens of others for HTTP and TLS would slow the start of every command. */
#define CALL(library, function, ...) ((__typeof__(function) *)dlsym(library, #function))(__VA_ARGS__)

struct transfer {
    const struct symbols_request *request;
    bool cancelled;
};

bool download_is_possible(const struct symbols_request *request)
{
    const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR);
    return request->downloads && request->build_id_bytes && urls && urls[strspn(urls, " ")];
}

static void *open_library(void)
{
    return dlopen(DEBUGINFOD_SONAME, RTLD_LAZY | RTLD_NODELETE);
}

static bool report(struct transfer *t, long done_bytes, long total_bytes)
{
    char text[SYMBOLS_ACTIVITY_BYTES], done[UNITS_TEXT_BYTES], total[UNITS_TEXT_BYTES];
    size_t length =
        (size_t)snprintf(text, sizeof text, "downloading symbols of %.64s", path_file_name(t->request->path));
    /* The path is the title's, and a message holds only UTF-8. */
    for (char *at = text; *at; at++)
        if (*at < ' ' || *at > '~') *at = '?';
    if (done_bytes > 0 && total_bytes > 0)
        snprintf(text + length, sizeof text - length, " (%s of %s)", units_format_size(done, (uint64_t)done_bytes),
                 units_format_size(total, (uint64_t)total_bytes));
    struct symbols_downloads *downloads = t->request->downloads;
    t->cancelled = t->cancelled || !downloads->progress(downloads->context, text);
    return !t->cancelled;
}

static int on_progress(debuginfod_client *client, long done_bytes, long total_bytes)
{
    void *library = open_library();
    struct transfer *t = CALL(library, debuginfod_get_user_data, client);
    /* With no URL yet, the client is tidying its cache and counts files. */
    if (!CALL(library, debuginfod_get_url, client)) total_bytes = 0;
    dlclose(library);
    return !report(t, done_bytes, total_bytes);
}

/* Returns a descriptor or a negative errno. */
static int fetch(void *library, struct transfer *t, enum download_kind kind, char **path)
{
    debuginfod_client *client = report(t, 0, 0) ? CALL(library, debuginfod_begin, ) : NULL;
    if (!client) return -ENOMEM;
    CALL(library, debuginfod_set_user_data, client, t);
    CALL(library, debuginfod_set_progressfn, client, on_progress);
    const uint8_t *id = t->request->build_id;
    int id_bytes = (int)t->request->build_id_bytes;
    int fd = kind == DOWNLOAD_DEBUG_INFO ? CALL(library, debuginfod_find_debuginfo, client, id, id_bytes, path)
                                         : CALL(library, debuginfod_find_executable, client, id, id_bytes, path);
    CALL(library, debuginfod_end, client);
    return fd;
}

char *download(const struct symbols_request *request, enum download_kind kind)
{
    struct symbols_downloads *downloads = request->downloads;
    if (downloads->failure[0]) return NULL;
    void *library = open_library();
    if (!library) {
        snprintf(downloads->failure, sizeof downloads->failure, "%s is not installed", DEBUGINFOD_SONAME);
        return NULL;
    }
    struct transfer t = {.request = request};
    char *path = NULL;
    int fd = fetch(library, &t, kind, &path);
    dlclose(library);
    downloads->progress(downloads->context, NULL);
    if (fd >= 0) {
        close(fd);
        return path;
    }
    /* A server that cannot be reached would cost every other module the same timeout. */
    if (t.cancelled || (fd != -ENOENT && fd != -EFBIG))
        snprintf(downloads->failure, sizeof downloads->failure, "%s",
                 t.cancelled ? "the download was cancelled" : strerror(-fd));
    return NULL;
}
