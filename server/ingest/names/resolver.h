/* resolver.h: runs a namer on a thread of its own, so that ingest never waits for symbols. Code addresses are queued
 * here, and their symbols go to the store. Threads: any may call these, up to resolver_close(). */
#ifndef HEAPWIRE_SERVER_INGEST_NAMES_RESOLVER_H
#define HEAPWIRE_SERVER_INGEST_NAMES_RESOLVER_H

#include "heapwire.pb-c.h"
#include "server/ingest/names/namer.h"
#include "server/ingest/state/state.h"

struct resolver;

/* Borrows the store and the paths. Release *out with resolver_close(). */
int resolver_open(struct store *store, struct symbol_dirs dirs, struct resolver **out, struct heapwire_error *err);

/* Names the title's process, in case it is on this machine. Call it before adding modules. */
void resolver_follow_process(struct resolver *r, uint64_t process_id);

/* Has each load from now on written to the stream as a Definitions message, with what it takes to add it again. */
void resolver_keep_loads(struct resolver *r, struct state_stream *loads);

/* To go on with a stored session: call the first while the resolver is new, add the modules, and call the second. That
 * queues the code addresses that have not been looked up, and counts all. */
int resolver_restore_texts(struct resolver *r, struct heapwire_error *err);
int resolver_restore_codes(struct resolver *r, uint64_t module_count, uint64_t *code_count, struct heapwire_error *err);

/* These copy their arguments, and are for one thread at a time. A code's module must have been added, or be 0. */
int resolver_add_load(struct resolver *r, const Heapwire__ModuleLoad *load, struct heapwire_error *err);
int resolver_add_codes(struct resolver *r, const uint32_t *modules, const uint64_t *addresses, size_t count,
                       struct heapwire_error *err);

/* Waits until the symbols of all that was added before the call are in the store. */
int resolver_wait(struct resolver *r, struct heapwire_error *err);

/* The same wait for a client. It calls `waiting` every 50 ms with a line for the user, and fails only if that does. */
typedef int resolver_waiting_fn(void *context, const char *activity, struct heapwire_error *err);
int resolver_await(struct resolver *r, resolver_waiting_fn *waiting, void *context, struct heapwire_error *err);

/* As namer_find_symbol(), for a module that has been added and an address that is given as a code's is. It is for the
 * thread that adds. It waits for the lookups that were queued before, though not for a download, so do not hold the
 * store's lock. */
int resolver_find_symbol(struct resolver *r, uint32_t module, uint64_t address, struct arena *arena,
                         struct covering_symbol *out, struct heapwire_error *err);

/* Gives a line for the user, if symbols are being downloaded. */
bool resolver_describe_download(struct resolver *r, char activity[SYMBOLS_ACTIVITY_BYTES]);

/* Ends the download that is under way, and begins no other. */
void resolver_stop_downloads(struct resolver *r);

void resolver_close(struct resolver *r); /* Drops the work that is left. Accepts NULL. */

/* Looks up the code addresses of a stored session that have not been looked up. */
int resolver_catch_up(struct store *store, struct symbol_dirs dirs, struct heapwire_error *err);

#endif
