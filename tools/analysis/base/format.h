/* format.h: numbers and words as people read and type them. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_BASE_FORMAT_H
#define HEAPWIRE_TOOLS_ANALYSIS_BASE_FORMAT_H

#include <stdint.h>

/* Returned by value, so `format_size(n).text` lasts until the end of the statement that it stands in. */
struct formatted {
    char text[64];
};

struct formatted format_id(uint64_t id);                           /* 1234567 */
struct formatted format_count(uint64_t count);                     /* 1,234,567 */
struct formatted format_counted(uint64_t count, const char *noun); /* 1 stack, 2 stacks */
struct formatted format_hex(uint64_t value);                       /* 0x12d687 */
struct formatted format_size(uint64_t size_bytes);                 /* 1.37 GiB */
struct formatted format_exact_size(uint64_t size_bytes);           /* 1.37 GiB (1,468,006,400 bytes) */
struct formatted format_duration(uint64_t duration_ns);            /* 250 ms */
struct formatted format_time(uint64_t time_ns);                    /* 1.250000s, cut to microseconds, for columns */
struct formatted format_exact_time(uint64_t time_ns);              /* 1.25s, which reads back as the same moment */
struct formatted format_date(uint64_t unix_ns);                    /* 2026-03-01 14:05, in local time */
struct formatted format_kinds(uint64_t kinds);                     /* heap,virtual or none, from CaptureKind bits */

/* format_size() or format_count() with a sign, unless it is 0: +1.37 GiB, -12 */
typedef struct formatted format_fn(uint64_t value);
struct formatted format_change(int64_t change, format_fn *format);

/* Puts a tilde before a figure whose error is not 0: ~1.37 GiB */
struct formatted format_estimate(struct formatted figure, uint64_t error);

/* Quoted for a POSIX shell if it needs that. The caller frees it. */
char *format_shell_word(const char *word);

/* An allocator with the name that the title gave it, such as "custom:7 Particles". The caller frees it. */
char *format_allocator(const char *allocator, const char *name);

#endif
