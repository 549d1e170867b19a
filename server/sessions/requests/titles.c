/* Lists the connected titles. */
#include "server/sessions/requests/handlers.h"
#include "server/sessions/route/roster.h"

int request_titles(struct job *job, const Heapwire__Request *request, struct heapwire_error *err)
{
    (void)request;
    struct roster roster = {0};
    int rc = roster_gather(job, &roster, err);
    Heapwire__Response page = HEAPWIRE__RESPONSE__INIT;
    page.last = true;
    page.n_titles = roster.count;
    page.titles = roster.titles;
    if (rc == 0) rc = sink_send(&job->sink, &page, err);
    roster_free(&roster);
    return rc;
}
