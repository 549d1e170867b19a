/* verdict.h: writes what `check` found, for people and as JSON. */
#ifndef HEAPWIRE_TOOLS_CLI_OUTPUT_VERDICT_H
#define HEAPWIRE_TOOLS_CLI_OUTPUT_VERDICT_H

#include "tools/analysis/gate/judge.h"
#include "tools/cli/output/stack.h"

struct verdict_report {
    const struct verdict *verdict;
    const Heapwire__Session *session, *baseline; /* The baseline may be NULL. */
    const struct suppressions *suppressions;
    size_t max_stacks; /* Per finding. 0 for all. */
    struct stack_style style;
};

void verdict_print(const struct terminal *t, const struct verdict_report *r);
void verdict_emit(struct json_writer *w, const struct verdict_report *r);

/* The stacks responsible for a finding that is over. */
void verdict_print_causes(const struct terminal *t, const struct verdict_report *r, const struct finding *f);

/* Such as "[level 2] heap peak", and what was measured or why nothing was. The caller frees them. */
char *verdict_subject(const struct finding *f);
char *verdict_statement(const struct finding *f);

/* The first reason why the verdict is unjudged. The caller frees it. */
char *verdict_first_reason(const struct verdict *v);

#endif
