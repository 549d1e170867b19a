#include "tools/viewer/server/server.h"

#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/numbers.h"
#include "proto/os/socket.h"
#include "proto/wire/wire.h"
#include "tools/analysis/base/memory.h"
#include "tools/viewer/server/comparison.h"
#include "tools/viewer/server/loopback.h"
#include "tools/viewer/server/page.h"
#include "tools/viewer/server/relay.h"

#define QUERY_PATH "/api/query"
#define COMPARE_PATH "/api/compare"
#define ANSWER_TYPE "application/x-protobuf"
#define TEXT_TYPE "text/plain; charset=utf-8"

enum { USUAL_PORT = 7720, MAX_CONNECTIONS = 64, IDLE_LIMIT_S = 120, CHUNK_BYTES = 64 << 10 };
enum { STATUS_TOO_LARGE = 413 }; /* libmicrohttpd has renamed it twice. */

static const char *const common_headers[][2] = {
    {"Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
                                "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
                                "require-trusted-types-for 'script'"},
    {"Cross-Origin-Opener-Policy", "same-origin"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {"X-Content-Type-Options", "nosniff"},
    {"Referrer-Policy", "same-origin"},
    {"Cache-Control", "no-store"},
};

struct viewer_server {
    struct MHD_Daemon *daemon;
    struct upstream upstream;
    struct comparer *comparer;
    char *url;
};

/* The body of a POST, so far. */
struct upload {
    uint8_t *bytes;
    size_t size_bytes, capacity;
};

static enum MHD_Result respond(struct MHD_Connection *c, unsigned status, const char *type,
                               struct MHD_Response *response)
{
    memory_check(response);
    bool has_headers = MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type) == MHD_YES;
    for (size_t i = 0; i < COUNT_OF(common_headers); i++)
        has_headers &= MHD_add_response_header(response, common_headers[i][0], common_headers[i][1]) == MHD_YES;
    enum MHD_Result result = has_headers ? MHD_queue_response(c, status, response) : MHD_NO;
    MHD_destroy_response(response);
    return result;
}

static struct MHD_Response *of_bytes(const void *bytes, size_t size_bytes)
{
    return MHD_create_response_from_buffer(size_bytes, (void *)bytes, MHD_RESPMEM_PERSISTENT);
}

static enum MHD_Result respond_text(struct MHD_Connection *c, unsigned status, const char *text)
{
    return respond(c, status, TEXT_TYPE, of_bytes(text, strlen(text)));
}

static enum MHD_Result get(const struct viewer_server *s, struct MHD_Connection *c, const char *path)
{
    if (strcmp(path, "/api/first-session") == 0) return respond_text(c, MHD_HTTP_OK, s->upstream.first_session);
    for (const struct page_file *file = page_files; file->path; file++)
        if (strcmp(path, file->path) == 0)
            return respond(c, MHD_HTTP_OK, file->media_type, of_bytes(file->bytes, file->size_bytes));
    return respond_text(c, MHD_HTTP_NOT_FOUND, "There is no such file.\n");
}

static ssize_t read_answer(void *relay, uint64_t position, char *buffer, size_t capacity)
{
    (void)position;
    size_t size_bytes = relay_read(relay, buffer, capacity);
    return size_bytes ? (ssize_t)size_bytes : MHD_CONTENT_READER_END_OF_STREAM;
}

static void close_answer(void *relay)
{
    relay_close(relay);
}

static uv_os_sock_t socket_of(struct MHD_Connection *c)
{
    const union MHD_ConnectionInfo *info = MHD_get_connection_info(c, MHD_CONNECTION_INFO_CONNECTION_FD);
    return info ? info->connect_fd : MHD_INVALID_SOCKET;
}

static enum MHD_Result refuse_account(struct MHD_Connection *c, const struct heapwire_error *why)
{
    char *text = memory_format("The viewer answers only its owner, but %s.\n", why->message);
    return respond(c, MHD_HTTP_FORBIDDEN, TEXT_TYPE,
                   MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_FREE));
}

static enum MHD_Result answer(const struct viewer_server *s, struct MHD_Connection *c, const char *path,
                              const struct upload *question)
{
    uv_os_sock_t socket = socket_of(c);
    if (strcmp(path, COMPARE_PATH) == 0) {
        size_t size_bytes;
        uint8_t *bytes = comparer_answer(s->comparer, socket, question->bytes, question->size_bytes, &size_bytes);
        return respond(c, MHD_HTTP_OK, ANSWER_TYPE,
                       MHD_create_response_from_buffer(size_bytes, bytes, MHD_RESPMEM_MUST_FREE));
    }
    struct relay *relay = relay_open(&s->upstream, socket, question->bytes, question->size_bytes);
    return respond(c, MHD_HTTP_OK, ANSWER_TYPE,
                   MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, CHUNK_BYTES, read_answer, relay, close_answer));
}

static const char *header(struct MHD_Connection *c, const char *name)
{
    return MHD_lookup_connection_value(c, MHD_HEADER_KIND, name);
}

/* No form can send this type, and another site's script would need a CORS preflight, which is refused. */
static enum MHD_Result begin_post(struct MHD_Connection *c, const char *path, void **upload)
{
    const char *type = header(c, MHD_HTTP_HEADER_CONTENT_TYPE), *length = header(c, MHD_HTTP_HEADER_CONTENT_LENGTH);
    if (strcmp(path, QUERY_PATH) != 0 && strcmp(path, COMPARE_PATH) != 0)
        return respond_text(c, MHD_HTTP_NOT_FOUND, "There is no such question.\n");
    if (!type || strcmp(type, ANSWER_TYPE) != 0)
        return respond_text(c, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE, "A question has the type " ANSWER_TYPE ".\n");
    if (length && strtoull(length, NULL, 10) > WIRE_MAX_REQUEST_BYTES)
        return respond_text(c, STATUS_TOO_LARGE, "A question may have at most 1 MiB.\n");
    *upload = memory_zeroed(1, sizeof(struct upload));
    return MHD_YES;
}

static enum MHD_Result handle(void *server, struct MHD_Connection *c, const char *path, const char *method,
                              const char *version, const char *data, size_t *data_bytes, void **state)
{
    (void)version;
    struct upload *upload = *state;
    if (!upload) {
        struct heapwire_error why;
        if (socket_check_owner(socket_of(c), &why) < 0) return refuse_account(c, &why);
        if (!loopback_admits(header(c, MHD_HTTP_HEADER_HOST), header(c, "Origin")))
            return respond_text(c, MHD_HTTP_FORBIDDEN, "The viewer answers only its own page, on localhost.\n");
        if (strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0) return get(server, c, path);
        if (strcmp(method, "POST") == 0) return begin_post(c, path, state);
        return respond_text(c, MHD_HTTP_NOT_IMPLEMENTED, "The viewer takes GET, HEAD and POST.\n");
    }
    if (!*data_bytes) return answer(server, c, path, upload);
    if (*data_bytes > WIRE_MAX_REQUEST_BYTES - upload->size_bytes) return MHD_NO;
    upload->bytes = memory_reserve(upload->bytes, &upload->capacity, upload->size_bytes + *data_bytes, 1);
    memcpy(upload->bytes + upload->size_bytes, data, *data_bytes);
    upload->size_bytes += *data_bytes;
    *data_bytes = 0;
    return MHD_YES;
}

static void end_request(void *server, struct MHD_Connection *c, void **state, enum MHD_RequestTerminationCode why)
{
    (void)server, (void)c, (void)why;
    struct upload *upload = *state;
    if (upload) free(upload->bytes);
    free(upload);
    *state = NULL;
}

/* A port that stays the same keeps the URLs in bug reports working. */
static int listen_at(const char *listen, struct address *address, uv_os_sock_t *listener, struct heapwire_error *err)
{
    *address = (struct address){.host = "127.0.0.1", .port = USUAL_PORT};
    if (listen) TRY(address_parse(listen, address, err));
    const char *colon = listen ? strrchr(listen, ':') : NULL;
    if (!colon || strchr(colon, ']')) address->port = USUAL_PORT;
    int rc = loopback_listen(address, listener, err);
    if (rc == 0 || listen) return rc;
    address->port = 0;
    return loopback_listen(address, listener, err);
}

int viewer_server_start(const char *listen, struct upstream upstream, struct viewer_server **out,
                        struct heapwire_error *err)
{
    struct address address;
    char text[ADDRESS_TEXT_BYTES];
    uv_os_sock_t listener;
    if (page_absence) return error_set(err, HEAPWIRE_EFAILED, VIEWER_SERVER_ABSENT "%s", page_absence);
    TRY(listen_at(listen, &address, &listener, err));
    struct viewer_server *s = memory_zeroed(1, sizeof *s);
    s->upstream = upstream;
    s->comparer = comparer_open(&s->upstream);
    s->url = memory_format("http://%s/", address_format(text, &address));
    s->daemon = MHD_start_daemon(MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL,
                                 NULL, handle, s, MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_NOTIFY_COMPLETED,
                                 end_request, NULL, MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
                                 MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_LIMIT_S, MHD_OPTION_END);
    if (!s->daemon) {
        viewer_server_stop(s);
        return error_set(err, HEAPWIRE_EFAILED, "cannot start the viewer's server on %s", text);
    }
    *out = s;
    return 0;
}

const char *viewer_server_url(const struct viewer_server *s)
{
    return s->url;
}

void viewer_server_stop(struct viewer_server *s)
{
    if (s->daemon) MHD_stop_daemon(s->daemon);
    comparer_close(s->comparer);
    free(s->url);
    free(s);
}
