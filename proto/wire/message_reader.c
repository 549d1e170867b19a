#include "proto/wire/message_reader.h"

#include <stdlib.h>

uint8_t *message_reader_room(struct message_reader *r, size_t *room_bytes)
{
    uint8_t *start = r->message ? r->message->bytes : r->header;
    *room_bytes = (r->message ? r->message->size_bytes : sizeof r->header) - r->filled_bytes;
    return start + r->filled_bytes;
}

int message_reader_advance(struct message_reader *r, size_t read_bytes, size_t max_message_bytes,
                           struct raw_message **out, struct heapwire_error *err)
{
    *out = NULL;
    r->filled_bytes += read_bytes;
    if (!r->message) {
        if (r->filled_bytes < sizeof r->header) return 0;
        r->filled_bytes = 0;
        size_t size_bytes = wire_get_length(r->header);
        if (size_bytes > max_message_bytes)
            return error_set(err, HEAPWIRE_ELIMIT, "a message of %zu bytes is past the limit of %zu", size_bytes,
                             max_message_bytes);
        r->message = malloc(sizeof *r->message + size_bytes);
        if (!r->message) return error_no_memory(err);
        r->message->next = NULL;
        r->message->size_bytes = size_bytes;
    }
    if (r->filled_bytes < r->message->size_bytes) return 0;
    *out = r->message;
    *r = (struct message_reader){0};
    return 0;
}

bool message_reader_is_midway(const struct message_reader *r)
{
    return r->message || r->filled_bytes;
}
