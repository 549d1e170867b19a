/* replay.c: feeds a stream that record.py saved through the collector's ingest, and prints the cost as JSON.
 *
 *   bench-replay [--ask] STREAM_FILE [SESSION_FILE]
 *
 * A SESSION_FILE must be new, and is kept. cpu_s covers every thread.
 * --ask puts live queries to the capture after the last event. holds_s has a figure for each, as in hold.h. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "proto/base/error.h"
#include "proto/wire/wire.h"
#include "server/finish/finish.h"
#include "server/ingest/capture.h"
#include "server/query/view/view.h"
#include "server/store/store.h"
#include "tools/dev/bench/replay/hold.h"

enum { PATH_BYTES = 4096, QUERY_COUNT = 9 };

static size_t query_count;

struct replay {
    FILE *stream;
    const char *session_path;
    uint8_t *message; /* WIRE_MAX_MESSAGE_BYTES of room. */
    uint64_t wire_bytes;
    Heapwire__Hello *hello;
    struct capture *capture;
    double holds_s[QUERY_COUNT];
};

static double cpu_seconds(void)
{
    struct timespec t;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &t);
    return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

/* *out is NULL at the end of the stream. */
static int read_message(struct replay *r, const ProtobufCMessageDescriptor *type, ProtobufCMessage **out,
                        struct heapwire_error *err)
{
    uint8_t header[WIRE_HEADER_BYTES];
    *out = NULL;
    size_t header_bytes = fread(header, 1, sizeof header, r->stream);
    if (!header_bytes && feof(r->stream)) return 0;
    if (header_bytes == sizeof header) {
        size_t size_bytes = wire_get_length(header);
        if (size_bytes <= WIRE_MAX_MESSAGE_BYTES && fread(r->message, 1, size_bytes, r->stream) == size_bytes)
            *out = protobuf_c_message_unpack(type, NULL, size_bytes, r->message);
        if (*out) r->wire_bytes += sizeof header + size_bytes;
    }
    if (*out) return 0;
    return error_set(err, HEAPWIRE_EPROTO, "the stream has no whole %s at byte %" PRIu64, type->short_name,
                     r->wire_bytes);
}

static int apply(struct replay *r, const Heapwire__AgentMessage *message, struct heapwire_error *err)
{
    if (message->message_case == HEAPWIRE__AGENT_MESSAGE__MESSAGE_BEGIN) {
        if (r->capture) return error_set(err, HEAPWIRE_EINVALID, "the stream has more than one capture");
        struct capture_options options = {
            .path = r->session_path, .session_id = 1, .process = r->hello->process, .begin = message->begin};
        return capture_open(&options, &r->capture, err);
    }
    if (!r->capture) return 0;
    TRY(capture_apply(r->capture, message, err));
    return capture_tick(r->capture, err);
}

static int ingest(struct replay *r, struct heapwire_error *err)
{
    ProtobufCMessage *message;
    TRY(read_message(r, &heapwire__hello__descriptor, &message, err));
    r->hello = (Heapwire__Hello *)message;
    if (!r->hello || !r->hello->process) return error_set(err, HEAPWIRE_EPROTO, "the stream is not an agent's");
    for (;;) {
        TRY(read_message(r, &heapwire__agent_message__descriptor, &message, err));
        if (!message) break;
        int rc = apply(r, (Heapwire__AgentMessage *)message, err);
        protobuf_c_message_free_unpacked(message, NULL);
        if (rc < 0) return rc;
    }
    if (!r->capture) return error_set(err, HEAPWIRE_EINVALID, "the stream has no capture");
    for (size_t i = 0; i < query_count; i++) TRY(hold_measure(r->capture, &r->holds_s[i], err));
    return finish_capture(r->capture, END_DISCONNECTED, NULL, (struct symbol_dirs){0}, err);
}

static int report(const struct replay *r, double cpu_s, struct heapwire_error *err)
{
    struct view *view;
    struct stat file;
    if (stat(r->session_path, &file) < 0)
        return error_set(err, HEAPWIRE_EFAILED, "%s: %s", r->session_path, strerror(errno));
    TRY(view_open(r->session_path, &view, err));
    const Heapwire__Session *session = &view->session;
    double events = session->event_count ? (double)session->event_count : 1;
    printf("{\"event_count\":%" PRIu64 ", \"complete\":%s, \"cpu_s\":%.4f, "
           "\"events_per_cpu_s\":%.0f, \"wire_bytes_per_event\":%.3f, \"file_bytes_per_event\":%.3f, \"holds_s\":[",
           session->event_count, session->complete ? "true" : "false", cpu_s, (double)session->event_count / cpu_s,
           (double)r->wire_bytes / events, (double)file.st_size / events);
    for (size_t i = 0; i < query_count; i++) printf("%s%.6f", i ? "," : "", r->holds_s[i]);
    puts("]}");
    view_close(view);
    return 0;
}

static int replay(const char *stream_path, const char *session_path, struct heapwire_error *err)
{
    struct replay r = {.session_path = session_path, .stream = fopen(stream_path, "rb")};
    if (!r.stream) return error_set(err, HEAPWIRE_EFAILED, "%s: %s", stream_path, strerror(errno));
    r.message = malloc(WIRE_MAX_MESSAGE_BYTES);
    double start_s = cpu_seconds();
    int rc = r.message ? ingest(&r, err) : error_no_memory(err);
    capture_close(r.capture);
    if (rc == 0) rc = report(&r, cpu_seconds() - start_s, err);
    if (r.hello) heapwire__hello__free_unpacked(r.hello, NULL);
    free(r.message);
    fclose(r.stream);
    return rc;
}

static int replay_and_discard(const char *stream_path, struct heapwire_error *err)
{
    const char *parent = getenv("TMPDIR");
    char folder[PATH_BYTES], path[2 * PATH_BYTES];
    snprintf(folder, sizeof folder, "%s/heapwire-replay-XXXXXX", parent && *parent ? parent : "/tmp");
    if (!mkdtemp(folder)) return error_set(err, HEAPWIRE_EFAILED, "%s: %s", folder, strerror(errno));
    snprintf(path, sizeof path, "%s/1.heapwire", folder);
    int rc = replay(stream_path, path, err);
    unlink(path);
    store_remove_side_files(path);
    rmdir(folder);
    return rc;
}

int main(int argc, char **argv)
{
    struct heapwire_error err;
    int rc;
    if (argc > 1 && strcmp(argv[1], "--ask") == 0) {
        query_count = QUERY_COUNT;
        argc--;
        argv++;
    }
    if (argc == 2)
        rc = replay_and_discard(argv[1], &err);
    else if (argc != 3)
        rc = error_set(&err, HEAPWIRE_EINVALID, "usage: bench-replay [--ask] STREAM_FILE [SESSION_FILE]");
    else if (access(argv[2], F_OK) == 0)
        rc = error_set(&err, HEAPWIRE_EINVALID, "%s exists already", argv[2]);
    else
        rc = replay(argv[1], argv[2], &err);
    if (rc < 0) fprintf(stderr, "bench-replay: %s\n", err.message);
    return rc < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
