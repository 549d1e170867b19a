/* privileges.h: reads a thread's ids and capabilities, and compares them with another's.
 * Threads: one at a time. */
#ifndef HEAPWIRE_AGENT_LINUX_CONFINE_PRIVILEGES_H
#define HEAPWIRE_AGENT_LINUX_CONFINE_PRIVILEGES_H

#include <stdbool.h>
#include <stdint.h>

enum { ID_REAL, ID_EFFECTIVE, ID_SAVED, ID_FOR_FILES, ID_COUNT };

struct privileges {
    bool is_known; /* False without /proc. Such privileges are within no others, and no others within them. */
    bool has_no_new_privs;
    uint32_t users[ID_COUNT], groups[ID_COUNT];
    uint64_t further_groups; /* A hash, or 0 if there are none. */
    uint64_t permitted, inheritable, bounding;
};

struct privileges privileges_of_caller(void);

/* Whether `inner` has nothing that `outer` lacks. */
bool privileges_are_within(const struct privileges *inner, const struct privileges *outer);

/* Likewise, for a thread that has gone from `before` to `after`. Ids do not matter while it can take up any and has
 * kept its real and saved ones, as a server does that acts for a client. */
bool privileges_are_in_reach(const struct privileges *inner, const struct privileges *before,
                             const struct privileges *after);

/* Gives `own` each id that differs between `before` and `after`. */
void privileges_follow_ids(struct privileges *own, const struct privileges *before, const struct privileges *after);

#endif
