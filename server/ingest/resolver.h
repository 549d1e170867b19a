/* resolver.h: looks up a session's code addresses on a thread of its own, and writes their symbols to the store.
 * Threads: any may call these, up to resolver_close(). */
#ifndef HEAPWIRE_SERVER_INGEST_RESOLVER_H
#define HEAPWIRE_SERVER_INGEST_RESOLVER_H

#include "server/ingest/namer.h"

struct resolver;

/* Borrows the store and the paths. Release *out with resolver_close(). */
int resolver_open(struct store *store, struct symbol_dirs dirs, struct resolver **out, struct heapwire_error *err);

/* Both copy their arguments. A code's module must have been added, or be 0. */
int resolver_add_module(struct resolver *r, const void *path, size_t path_bytes, const void *build_id,
                        size_t build_id_bytes, struct heapwire_error *err);
int resolver_add_codes(struct resolver *r, const uint32_t *modules, const uint64_t *addresses, size_t count,
                       struct heapwire_error *err);

/* Waits until the symbols of all that was added before the call are in the store. */
int resolver_wait(struct resolver *r, struct heapwire_error *err);

void resolver_close(struct resolver *r); /* Drops the work that is left. Accepts NULL. */

/* Looks up the code addresses of a stored session after the first resolved_count. */
int resolver_catch_up(struct store *store, struct symbol_dirs dirs, uint64_t resolved_count,
                      struct heapwire_error *err);

#endif
