/* selection.h: the options that choose allocations, the same for every command that takes them. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_INPUT_SELECTION_H
#define HEAPWIRE_TOOLS_ANALYSIS_INPUT_SELECTION_H

#include "heapwire.pb-c.h"
#include "tools/analysis/input/option.h"

enum selection_scope {
    SELECTION_MOMENT, /* --at */
    SELECTION_RANGE,  /* Also --from, --to and --allocator. */
    SELECTION_STACKS, /* Also those that choose whole stacks, such as --filter. */
    SELECTION_WHOLE,
};

/* options_parse() for a command with a selection. It sets the request's selection, which the invocation owns, and its
 * session. */
int selection_parse(struct invocation *call, const struct option_spec *own, enum selection_scope scope,
                    Heapwire__Request *request);

/* For a selection from elsewhere: begin, give values to its options with options_store(), and finish. The invocation
 * owns all of it. */
struct selection_draft *selection_begin(struct invocation *call);
const struct option_spec *selection_options(const struct selection_draft *d);
int selection_finish(struct invocation *call, struct selection_draft *d, Heapwire__Selection **out);

#endif
