/* warning.h: what the agent says when something is wrong. Any thread may call these. */
#ifndef HEAPWIRE_AGENT_WARNING_H
#define HEAPWIRE_AGENT_WARNING_H

#include <stddef.h>

/* Joins its strings into the one line that the agent may put on the title's stderr. Later ones are left out. */
#define WARN(...) warning_print((const char *const[]){__VA_ARGS__, NULL})
void warning_print(const char *const *parts);

/* Prints that line now, if the thread that made it could not. */
void warning_flush(void);

/* A notice goes to the collector in every capture that has one of `kinds`, and from there into every answer. The text
 * must last. The same pointer is added only once. */
void warning_add_notice(unsigned kinds, const char *text);
const char *warning_notice_at(unsigned index, unsigned *kinds); /* NULL past the last. */

#endif
