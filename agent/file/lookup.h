/* lookup.h: finds the functions of --hook among a module's own symbols, where there is no collector to ask.
 * It takes a symbol, or a C++ name that has no parameters, template arguments or operator in it. */
#ifndef HEAPWIRE_AGENT_FILE_LOOKUP_H
#define HEAPWIRE_AGENT_FILE_LOOKUP_H

#include "heapwire.pb-c.h"
#include "proto/wire/hook_spec.h"

enum { LOOKUP_PROBLEM_BYTES = 400 };

struct lookup {
    Heapwire__FoundFunctions answer; /* It points into the rest. */
    Heapwire__FoundFunction entries[HOOK_SPEC_MAX_COUNT], *list[HOOK_SPEC_MAX_COUNT];
    char problems[HOOK_SPEC_MAX_COUNT][LOOKUP_PROBLEM_BYTES];
};

void lookup_answer(const Heapwire__FindFunctions *question, struct lookup *out);

#endif
