/* units.h: reads the times and sizes that users type. Failures are HEAPWIRE_EINVALID and quote the text.
 *
 * Units may be in any letter case, and may follow a space. A bare K, M, G or T is a power of 1,024. The arithmetic is
 * exact, and rounds down to whole nanoseconds or bytes. */
#ifndef HEAPWIRE_PROTO_BASE_UNITS_H
#define HEAPWIRE_PROTO_BASE_UNITS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "proto/base/error.h"

/* A moment, before it is looked up in a session. */
struct time_spec {
    enum time_spec_kind {
        TIME_AFTER_START, /* value: nanoseconds */
        TIME_BEFORE_END,  /* value: nanoseconds */
        TIME_START,
        TIME_END,
        TIME_PEAK,          /* Of `allocator` */
        TIME_FRAME,         /* value: the frame's number */
        TIME_FAILURE,       /* value: which failed allocation, from 1 */
        TIME_MARK,          /* value: which use of the mark, from 1 */
        TIME_SNAPSHOT,      /* value: its number, from 1 */
        TIME_PEAK_RESIDENT, /* Of the process, as is the next */
        TIME_PEAK_PRIVATE,
        TIME_WINDOW, /* From where the session has all its detail */
    } kind;
    uint64_t value;
    const char *mark; /* Points into the text, and is not terminated where a "#N" follows. */
    size_t mark_length;
    const char *allocator; /* The rest of the text after "peak:". NULL for a plain "peak". */
};

int units_parse_time(const char *text, struct time_spec *out, struct heapwire_error *err);
int units_parse_duration(const char *text, uint64_t *out_ns, struct heapwire_error *err);
int units_parse_size(const char *text, uint64_t *out_bytes, struct heapwire_error *err);

/* Whether all of the text is a number, in decimal or after 0x. */
bool units_read_id(const char *text, uint64_t *out);

enum { UNITS_TEXT_BYTES = 32 };

/* For people, such as "1.37 GiB" and "250 ms". Both return text. */
const char *units_format_size(char text[UNITS_TEXT_BYTES], uint64_t size_bytes);
const char *units_format_duration(char text[UNITS_TEXT_BYTES], uint64_t duration_ns);

/* In seconds, with all the digits that it takes to read back as the same time. Returns text. */
const char *units_format_exact_time(char text[UNITS_TEXT_BYTES], uint64_t time_ns);

#endif
