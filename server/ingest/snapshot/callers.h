/* callers.h: the modules and functions of a few stacks, for a snapshot that cannot wait for a query to name them.
 * For the ingest thread, once the definitions are in the store. */
#ifndef HEAPWIRE_SERVER_INGEST_SNAPSHOT_CALLERS_H
#define HEAPWIRE_SERVER_INGEST_SNAPSHOT_CALLERS_H

#include "server/ingest/names/resolver.h"
#include "server/ingest/snapshot/radix_sort.h"
#include "server/store/chunks.h"

/* Starts as zeros, but for the first two. It reads only the chunks that it needs. */
struct callers {
    struct store *store;
    struct resolver *resolver;
    struct arena arena; /* Holds all the names that it gives. */
    ARRAY(const char *) module_names;
    struct chunk_reader reader;
    struct callers_list {
        struct chunk_directory chunks;
        struct {
            uint64_t *words;
        } * loaded; /* By chunk, in the arena. */
    } nodes, codes;
};

void callers_free(struct callers *c);

int callers_check_module(struct callers *c, uint64_t module, struct heapwire_error *err); /* That it is known, or 0. */

/* The symbol that covers an address of a module. Without one, it is named "module+0xoffset" and *is_named is false. */
int callers_name_address(struct callers *c, uint64_t module, uint64_t address, struct covering_symbol *out,
                         bool *is_named, struct heapwire_error *err);

int callers_name_innermost(struct callers *c, uint32_t stack, const char **out, struct heapwire_error *err);

/* Whether the stack ends in the code of an allocator such as jemalloc, as when that sets itself up. */
int callers_end_in_allocator(struct callers *c, uint32_t stack, bool *out, struct heapwire_error *err);

#endif
