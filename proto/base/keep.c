#include "proto/base/keep.h"

#include <string.h>

#include "proto/base/units.h"

enum { MIN_SIZE_BYTES = 4 << 20, MIN_DURATION_NS = 1000000000, MAX_TEXT_BYTES = 63 };

int keep_parse(const char *what, const char *text, struct keep *out, struct heapwire_error *err)
{
    uint64_t size_bytes = 0, duration_ns = 0;
    bool fits = strlen(text) <= MAX_TEXT_BYTES;
    bool is_size = fits && units_parse_size(text, &size_bytes, err) == 0;
    bool is_time = fits && units_parse_duration(text, &duration_ns, err) == 0;
    if (!is_size && !is_time)
        return error_set(err, HEAPWIRE_EINVALID, "%s: '%.200s' is neither a time such as 10m nor a size such as 2GiB",
                         what, text);
    /* Both readers take a bare number, 10m and 10M. Only the second of those is a time. */
    if (is_size && is_time) is_size = !strchr(text, 'm');
    if (is_size ? size_bytes < MIN_SIZE_BYTES : duration_ns < MIN_DURATION_NS)
        return error_set(err, HEAPWIRE_EINVALID, "%s: '%.200s' is too little: give at least 4MiB, or 1s with its unit",
                         what, text);
    *out = is_size ? (struct keep){.size_bytes = size_bytes} : (struct keep){.duration_ns = duration_ns};
    return 0;
}
