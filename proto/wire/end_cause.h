/* end_cause.h: the causes for which a session ends or has a gap, and the words for each. */
#ifndef HEAPWIRE_PROTO_END_CAUSE_H
#define HEAPWIRE_PROTO_END_CAUSE_H

#include <stdbool.h>

#include "heapwire.pb-c.h"

/* The Session.end_cause that follows from this goodbye. */
const char *end_cause_of_goodbye(Heapwire__Goodbye__Cause cause);
bool end_cause_has_goodbye(const char *cause);

/* Ends a sentence such as "events were lost, because …". It gives a cause that it does not know as it is. */
const char *end_cause_reason(const char *cause);

/* How the session ended, with its exit status, such as "exited with status 1". Returns text. */
enum { END_CAUSE_TEXT_BYTES = 256 };
const char *end_cause_describe(char text[END_CAUSE_TEXT_BYTES], const Heapwire__Session *s);

#endif
