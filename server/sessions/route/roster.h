/* roster.h: lists the titles that are connected to any collector on the store. */
#ifndef HEAPWIRE_SERVER_SESSIONS_ROUTE_ROSTER_H
#define HEAPWIRE_SERVER_SESSIONS_ROUTE_ROSTER_H

#include "server/sessions/route/job.h"

struct roster {
    Heapwire__Title **titles; /* By id. */
    size_t count;
};

/* Fills a zeroed roster. Release it with roster_free(), also after a failure. */
int roster_gather(struct job *job, struct roster *roster, struct heapwire_error *err);
void roster_free(struct roster *roster);

/* True if another collector has the title. Clears away what a dead one left. */
bool roster_find_holder(const struct registry *registry, uint64_t title_id, struct contact *out);

#endif
