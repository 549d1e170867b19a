#include "tools/launcher/identity/extent.h"

#include <stdlib.h>

#include "proto/base/keep.h"
#include "proto/base/units.h"
#include "proto/wire/wire.h"

int extent_parse_sample(const char *what, const char *text, uint64_t *out_bytes, struct heapwire_error *err)
{
    if (units_parse_size(text, out_bytes, err) < 0)
        return error_set(err, HEAPWIRE_EINVALID, "%s: %.900s", what, err->message);
    if (*out_bytes >= 1 && *out_bytes <= WIRE_MAX_SAMPLE_BYTES) return 0;
    return error_set(err, HEAPWIRE_EINVALID, "%s: give a size from 1 byte to 1GiB, such as 512KiB", what);
}

int extent_check(const struct launch_settings *settings, struct heapwire_error *err)
{
    const char *sample = settings->sample ? settings->sample : getenv("HEAPWIRE_SAMPLE");
    const char *keep = settings->keep ? settings->keep : getenv("HEAPWIRE_KEEP");
    if (settings->sample || (sample && *sample))
        TRY(extent_parse_sample(settings->sample ? "--sample" : "HEAPWIRE_SAMPLE", sample, &(uint64_t){0}, err));
    if (settings->keep || (keep && *keep))
        TRY(keep_parse(settings->keep ? "--keep" : "HEAPWIRE_KEEP", keep, &(struct keep){0}, err));
    return 0;
}
