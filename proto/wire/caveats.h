/* caveats.h: the codes of Status.caveats and Session.caveats. */
#ifndef HEAPWIRE_PROTO_WIRE_CAVEATS_H
#define HEAPWIRE_PROTO_WIRE_CAVEATS_H

#include <stdbool.h>
#include <string.h>

#define CAVEAT_BEGAN_LATE "began_late"
#define CAVEAT_SAMPLED "sampled"
#define CAVEAT_FOLDED "folded"
#define CAVEAT_CONTINUED "continued"
#define CAVEAT_EVENTS_LOST "events_lost"
#define CAVEAT_CUT_SHORT "cut_short"
#define CAVEAT_CONFINED "confined"
#define CAVEAT_CALLS_UNSEEN "calls_unseen"
#define CAVEAT_FREES_AMBIGUOUS "frees_ambiguous"

static inline bool caveat_is_among(const char *code, char *const *codes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(codes[i], code) == 0) return true;
    return false;
}

/* `holder` points to a Session or a Status. */
#define caveat_applies(code, holder) caveat_is_among((code), (holder)->caveats, (holder)->n_caveats)

#endif
