#include "proto/wire/message_reader.h"

#include <stdlib.h>

uv_buf_t framer_room(struct framer *f)
{
    uint8_t *start = f->frame ? f->frame->bytes : f->header;
    size_t size_bytes = f->frame ? f->frame->size_bytes : sizeof f->header;
    return uv_buf_init((char *)start + f->filled_bytes, (unsigned)(size_bytes - f->filled_bytes));
}

int framer_advance(struct framer *f, size_t read_bytes, size_t max_frame_bytes, struct frame **out,
                   struct heapwire_error *err)
{
    *out = NULL;
    f->filled_bytes += read_bytes;
    if (!f->frame) {
        if (f->filled_bytes < sizeof f->header) return 0;
        f->filled_bytes = 0;
        size_t size_bytes = wire_get_length(f->header);
        if (size_bytes > max_frame_bytes)
            return error_set(err, HEAPWIRE_ELIMIT, "a message of %zu bytes is past the limit of %zu", size_bytes,
                             max_frame_bytes);
        f->frame = malloc(sizeof *f->frame + size_bytes);
        if (!f->frame) return error_no_memory(err);
        f->frame->next = NULL;
        f->frame->size_bytes = size_bytes;
    }
    if (f->filled_bytes < f->frame->size_bytes) return 0;
    *out = f->frame;
    *f = (struct framer){0};
    return 0;
}

bool framer_is_midway(const struct framer *f)
{
    return f->frame || f->filled_bytes;
}
