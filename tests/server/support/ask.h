/* ask.h: makes requests from one line of text, and gathers their answers.
 *
 * The line gives fields of a Request by their names in heapwire.proto, between semicolons. A repeated field may come
 * several times, and a bool is 0 or 1:
 *
 *     "tree.invert=1; tree.sort=SORT_NAME; selection.tags=a/b; selection.size_bytes.max=64"
 *     "info; session=latest" */
#ifndef HEAPWIRE_TESTS_SERVER_SUPPORT_ASK_H
#define HEAPWIRE_TESTS_SERVER_SUPPORT_ASK_H

#include "server/query/query.h"

/* It lasts until the next call. */
const Heapwire__Request *request_of(const char *line);

/* Joins the pages in *whole, which starts as NULL. The caller releases it with answer_release(). */
struct query_sink answer_sink(Heapwire__Response **whole);
void answer_release(Heapwire__Response *answer); /* Accepts NULL. */

/* Takes a query or SQL. *out is as for answer_sink(). */
int try_view(struct view *v, const Heapwire__Request *request, Heapwire__Response **out, struct heapwire_error *err);

/* These fail the test if the request fails. */
Heapwire__Response *ask_view(struct view *v, const char *line);
Heapwire__Response *ask_file(const char *path, const char *line);

/* The time that a refusal of something folded names. It fails the test on any other error. */
uint64_t refusal_time_ns(const char *line, const struct heapwire_error *err);

/* It first clears, in both, what differs between two recordings of one script. Either may be NULL. */
bool answers_agree(Heapwire__Response *a, Heapwire__Response *b);

#endif
