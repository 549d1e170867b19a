#include "tools/launcher/summary/summary.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "heapwire.pb-c.h"
#include "proto/base/text.h"
#include "proto/base/units.h"
#include "proto/tls/blocking/tls_stream.h"
#include "proto/wire/wire.h"

static int send_message(struct tls_stream *link, const ProtobufCMessage *message, struct heapwire_error *err)
{
    size_t size_bytes = protobuf_c_message_get_packed_size(message);
    uint8_t *bytes = malloc(WIRE_HEADER_BYTES + size_bytes);
    if (!bytes) return error_no_memory(err);
    wire_put_length(bytes, (uint32_t)size_bytes);
    protobuf_c_message_pack(message, bytes + WIRE_HEADER_BYTES);
    int rc = tls_stream_write(link, bytes, WIRE_HEADER_BYTES + size_bytes, err);
    free(bytes);
    return rc;
}

/* The caller releases the message. NULL after a failure. */
static void *receive_message(struct tls_stream *link, const ProtobufCMessageDescriptor *type,
                             struct heapwire_error *err)
{
    uint8_t header[WIRE_HEADER_BYTES];
    if (tls_stream_read(link, header, sizeof header, err) < 0) return NULL;
    size_t size_bytes = wire_get_length(header);
    uint8_t *bytes = size_bytes <= WIRE_MAX_MESSAGE_BYTES ? malloc(size_bytes + 1) : NULL;
    error_format(err, HEAPWIRE_EPROTO, "its answer cannot be read");
    void *message = bytes && tls_stream_read(link, bytes, size_bytes, err) == 0
                        ? protobuf_c_message_unpack(type, NULL, size_bytes, bytes)
                        : NULL;
    free(bytes);
    return message;
}

static int take_error(const Heapwire__Error *error, struct heapwire_error *err)
{
    if (!error) return 0;
    char *printable = text_printable(error->message);
    error_format(err, HEAPWIRE_EFAILED, "%.900s", printable ? printable : "");
    free(printable);
    return HEAPWIRE_EFAILED;
}

static int say_hello(struct tls_stream *link, struct token token, struct heapwire_error *err)
{
    Heapwire__Hello hello = HEAPWIRE__HELLO__INIT;
    hello.version = WIRE_VERSION;
    hello.role = HEAPWIRE__ROLE__ROLE_CLIENT;
    hello.token = (char *)token_for_hello(token);
    TRY(send_message(link, &hello.base, err));
    Heapwire__Welcome *welcome = receive_message(link, &heapwire__welcome__descriptor, err);
    if (!welcome) return err->code;
    int rc = take_error(welcome->error, err);
    heapwire__welcome__free_unpacked(welcome, NULL);
    return rc;
}

static void print_text(const char *before, const char *text, const char *after)
{
    char *printable = text_printable(text);
    fprintf(stderr, "%s%s%s", before, printable ? printable : "", after);
    free(printable);
}

static void print_size(uint64_t size_bytes, uint64_t error, const char *after)
{
    char text[UNITS_TEXT_BYTES];
    fprintf(stderr, "%s%s", error ? "~" : "", units_format_size(text, size_bytes));
    if (error) fprintf(stderr, " +/-%s", units_format_size(text, error));
    fputs(after, stderr);
}

static void print_session(const Heapwire__Session *s)
{
    char duration[UNITS_TEXT_BYTES];
    fprintf(stderr, "heapwire-run: Session %" PRIu64, s->id);
    print_text(" (", s->name, "): ");
    fprintf(stderr, "%" PRIu64 " event%s in %s, %s\n", s->event_count, s->event_count == 1 ? "" : "s",
            units_format_duration(duration, s->duration_ns), s->complete ? "complete" : "incomplete");
    for (size_t i = 0; i < s->n_allocators; i++) {
        const Heapwire__AllocatorSummary *a = s->allocators[i];
        print_text("  ", a->allocator, ": ");
        print_size(a->unfreed_bytes, a->unfreed_bytes_error, " unfreed, of ");
        print_size(a->allocated_bytes, a->allocated_bytes_error, " allocated\n");
    }
    for (size_t i = 0; i < s->n_warnings; i++) print_text("warning: ", s->warnings[i], "\n");
}

static int wait_and_print(struct tls_stream *link, uint64_t session_id, struct heapwire_error *err)
{
    char id[24];
    snprintf(id, sizeof id, "%" PRIu64, session_id);
    Heapwire__WaitQuery wait = HEAPWIRE__WAIT_QUERY__INIT;
    Heapwire__Request request = HEAPWIRE__REQUEST__INIT;
    request.session = id;
    request.query_case = HEAPWIRE__REQUEST__QUERY_WAIT;
    request.wait = &wait;
    int rc = send_message(link, &request.base, err);
    for (bool is_last = false; rc == 0 && !is_last;) {
        Heapwire__Response *page = receive_message(link, &heapwire__response__descriptor, err);
        if (!page) return err->code;
        rc = take_error(page->error, err);
        if (rc == 0 && page->n_sessions) print_session(page->sessions[0]);
        is_last = page->last;
        heapwire__response__free_unpacked(page, NULL);
    }
    return rc;
}

int summary_print(struct summary_link *link, const char *token_text, uint64_t session_id, struct heapwire_error *err)
{
    struct token token = token_parse(token_text);
    struct tls_stream stream = {.write = link->send, .read_some = link->receive_some, .socket = link};
    uint8_t seed[TLS_SEED_BYTES];
    int rc = 0;
    if (token_is_key(token))
        rc = link->random(seed, sizeof seed)
                 ? tls_stream_encrypt(&stream, token, TOKEN_IDENTITY, seed, err)
                 : error_set(err, HEAPWIRE_EFAILED, "encryption needs random bytes, and the system gives none");
    if (rc == 0) rc = say_hello(&stream, token, err);
    if (rc == 0) rc = wait_and_print(&stream, session_id, err);
    tls_stream_release(&stream);
    return rc;
}
