/* allocation.h: what the lists and `show` both say about one allocation. */
#ifndef HEAPWIRE_TOOLS_CLI_OUTPUT_ALLOCATION_H
#define HEAPWIRE_TOOLS_CLI_OUTPUT_ALLOCATION_H

#include "heapwire.pb-c.h"
#include "tools/cli/write/json.h"

/* Its fields but for the stack, into an object that is open. */
void allocation_emit_fields(struct json_writer *w, const Heapwire__Allocation *a);

bool allocation_has_user_data(const Heapwire__Allocation *a);

/* The id, and the name if there is one. The caller frees it. */
char *allocation_thread_text(uint32_t id, const char *name);

#endif
