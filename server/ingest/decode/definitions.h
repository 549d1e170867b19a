/* definitions.h: checks and stores what a Definitions message defines. A zeroed one is empty. */
#ifndef HEAPWIRE_SERVER_INGEST_DECODE_DEFINITIONS_H
#define HEAPWIRE_SERVER_INGEST_DECODE_DEFINITIONS_H

#include "heapwire.pb-c.h"
#include "server/ingest/decode/tag_table.h"
#include "server/ingest/names/resolver.h"
#include "server/ingest/write/recorder.h"

struct definitions {
    uint64_t module_count, code_count;
    ARRAY(uint16_t) depths; /* By node, from 0 for the first. A tag node has depth 0. */
    struct tag_table tags;
    struct chunk_writer new_codes, new_nodes;
};

int definitions_add(struct definitions *c, const Heapwire__Definitions *d, struct recorder *r,
                    struct resolver *resolver, struct heapwire_error *err);
int definitions_flush(struct definitions *c, struct recorder *r, struct heapwire_error *err);
void definitions_free(struct definitions *c);

#endif
