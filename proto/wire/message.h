/* message.h: what clients and the collector both do with the generated messages. */
#ifndef HEAPWIRE_PROTO_WIRE_MESSAGE_H
#define HEAPWIRE_PROTO_WIRE_MESSAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "heapwire.pb-c.h"
#include "proto/base/error.h"

enum {
    MESSAGE_ALL_KINDS = HEAPWIRE__CAPTURE_KIND__CAPTURE_HEAP | HEAPWIRE__CAPTURE_KIND__CAPTURE_VIRTUAL |
                        HEAPWIRE__CAPTURE_KIND__CAPTURE_CUSTOM
};

/* The id by which the title's files may be looked for on this machine, or 0. */
static inline uint64_t message_live_process_id(const Heapwire__Process *process)
{
    return process->is_recorded ? 0 : process->process_id;
}

/* Packs the message behind its length. Fails with HEAPWIRE_ELIMIT past max_bytes. The caller frees *out. */
int message_pack(const ProtobufCMessage *message, size_t max_bytes, uint8_t **out, size_t *out_bytes,
                 struct heapwire_error *err);

/* A deep copy, to be released with protobuf_c_message_free_unpacked(copy, NULL). NULL if memory ran out. */
void *message_copy(const ProtobufCMessage *message);

/* False for a page that only reports progress. */
bool message_page_has_content(const Heapwire__Response *page);

/* Moves a later page's content into whole. Both came from an unpack, and both must still be released. */
int message_merge_page(Heapwire__Response *whole, Heapwire__Response *page, struct heapwire_error *err);

/* Fails with HEAPWIRE_EUNSUPPORTED if there is an unknown field or enum value at any depth. */
int message_refuse_unknown(const ProtobufCMessage *message, struct heapwire_error *err);

/* Fills err from a peer's error and returns its code. */
int message_take_error(const Heapwire__Error *error, struct heapwire_error *err);

/* The other way. The result points into err, whose message this makes valid UTF-8. */
Heapwire__Error message_make_error(struct heapwire_error *err);

#endif
