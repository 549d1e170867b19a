/* answer.h: what every answer about a session has around its contents: what it covers, how far it can be trusted, and
 * the commands to try next. */
#ifndef HEAPWIRE_TOOLS_CLI_OUTPUT_ANSWER_H
#define HEAPWIRE_TOOLS_CLI_OUTPUT_ANSWER_H

#include "tools/cli/invocation/invocation.h"
#include "tools/cli/write/json.h"

/* The four fields and the errors of estimates, into an object that is open. */
void answer_emit_totals(struct json_writer *w, const Heapwire__Totals *totals);

/* The field "allocators", with the name and totals of each. */
void answer_emit_allocators(struct json_writer *w, Heapwire__AllocatorTotals *const *allocators, size_t count);

/* The status's fields, into an object that is open. */
void answer_emit_status(struct json_writer *w, const Heapwire__Status *status);

/* A line with the session and the range. The heading is that and an empty line. */
void answer_print_scope(const struct terminal *t, const Heapwire__Status *status);
void answer_print_heading(const struct terminal *t, const Heapwire__Status *status);

/* What text calls the memory that is not freed. Under --at it is live, since it may well be freed later. */
struct answer_words {
    const char *word, *capitalized;      /* "unfreed", "Unfreed" */
    const char *heading, *count_heading; /* "UNFREED", "UNFREED #" */
};
struct answer_words answer_unfreed_words(const struct invocation *call);

void answer_print_warning(const struct terminal *t, const char *text);

/* An empty line and the warnings, if there are any. They belong last, where they do not scroll away. */
void answer_print_warnings(const struct terminal *t, const Heapwire__Status *status);

/* Says that there are no `things`, and what to try about it. */
void answer_print_empty(struct invocation *call, const Heapwire__Status *status, const char *things);

/* A command line about the same session and store, such as "heapwire tree 3 --unfreed --store s". `rest` is empty or
 * starts with a space. The invocation owns the result. */
const char *answer_command(struct invocation *call, const char *name, uint64_t session_id, const char *rest);

/* The invocation's selection options, fit for `rest`. */
const char *answer_selection(const struct invocation *call);

/* A reason and a command, on one line if they fit. The command is never broken or shortened. */
void answer_print_next(const struct terminal *t, const char *reason, const char *command);

#endif
