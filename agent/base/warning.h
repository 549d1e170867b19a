/* warning.h: what the agent says when something is wrong. Any thread may call these. */
#ifndef HEAPWIRE_AGENT_BASE_WARNING_H
#define HEAPWIRE_AGENT_BASE_WARNING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Joins its strings into the one line that the agent may put on the title's stderr. Later ones are left out, and give
 * false. */
#define WARN(...) warning_print((const char *const[]){__VA_ARGS__, NULL})
bool warning_print(const char *const *parts);

/* Lets one more line through. The caller sees to it that this happens no more than once for its cause. */
void warning_allow_another(void);

enum { WARNING_NUMBER_BYTES = 21 };
const char *warning_number(char digits[WARNING_NUMBER_BYTES], uint64_t number); /* Returns its text. */

/* From now on nothing is printed. The next warning is written there, and later ones are left out. */
void warning_divert(char *text, size_t capacity);

/* Prints that line now, if the thread that made it could not. */
void warning_flush(void);

/* A notice goes to the collector in every capture that has one of `kinds`, and from there into every answer. The text
 * must last. The same text is added only once. */
void warning_add_notice(unsigned kinds, const char *text);

/* A notice that the title makes heap calls which are not recorded. It leaves a capture of the heap incomplete. */
void warning_add_unseen_calls(const char *text);

struct notice {
    const char *text;
    unsigned kinds;
    bool calls_unseen;
};
bool warning_notice_at(unsigned index, struct notice *out); /* False past the last. */

#endif
