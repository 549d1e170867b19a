/* fixture.h: a temporary folder for each test, and session files in it that are made from scripts. */
#ifndef HEAPWIRE_TESTS_SERVER_SUPPORT_FIXTURE_H
#define HEAPWIRE_TESTS_SERVER_SUPPORT_FIXTURE_H

#include "proto/base/numbers.h"
#include "server/finish/finish.h"
#include "tests/server/support/script.h"
#include "tests/suite.h"

/* Fails the test with the error's message. It needs a `struct heapwire_error err` in scope. */
#define MUST(call)                                                                                                     \
    do {                                                                                                               \
        if ((call) < 0) ck_abort_msg("%s: %s", #call, err.message);                                                    \
    } while (0)

/* Adds a test case whose tests each find fixture_folder() empty. It is in memory where the system has such a place. */
TCase *fixture_add_case(Suite *suite, const char *name);
const char *fixture_folder(void);
void fixture_empty_folder(void);

/* Of the session with this id, when the folder is taken as a store. It lasts until the next call with that id. */
const char *fixture_path(unsigned id);

struct recording {
    unsigned id;                 /* Up to 7. */
    const char *name, *label;    /* Either may be NULL. */
    const struct script *script; /* NULL for no events. */
    uint32_t block_records;
    bool began_late;
    struct keep keep;
};

/* Opens a capture with no definitions yet. */
int fixture_open_capture(struct recording r, struct capture **out, struct heapwire_error *err);
struct script_sink fixture_sink(struct capture *c);

/* Gives a live capture of the whole script, for one of the next two to close. */
struct capture *fixture_record(struct recording r);
void fixture_finish(struct capture *c);  /* The title exits. */
void fixture_abandon(struct capture *c); /* The collector commits all, and dies. */

#endif
