/* connection.h: takes a command's requests to a collector: the one that the user named, or else one that it starts in
 * this process. The invocation owns the connection, which opens with the first request. A command may ask about both
 * a session file and a collector's session: each request goes where its session is. */
#ifndef HEAPWIRE_TOOLS_CLI_INVOCATION_CONNECTION_H
#define HEAPWIRE_TOOLS_CLI_INVOCATION_CONNECTION_H

#include "proto/client/client.h"
#include "tools/cli/invocation/invocation.h"
#include "tools/cli/write/progress.h"

/* The address of the collector that the options or the environment name, or NULL. */
const char *connection_remote_address(const struct invocation *call);

/* The store that they name, or the default one. The invocation owns *out. */
int connection_store_dir(struct invocation *call, const char **out);

/* By its contents, because a session is often named after an executable in the current folder. Accepts NULL. */
bool connection_is_session_file(const char *session);

/* Makes sure that a collector is there for a title to connect to, under any account. The address and the token, which
 * may be NULL, are valid until connection_close(). */
int connection_open_for_recording(struct invocation *call, const struct word_list *symbol_dirs, const char **address,
                                  const char **token);

/* As client_ask(), and shows progress on a terminal. The connection owns *out until it is closed. */
int connection_ask(struct invocation *call, Heapwire__Request *request, const Heapwire__Response **out);

/* As connection_ask(), but the caller owns *out. It is a source_ask_fn whose context is the invocation. */
int connection_ask_for_source(void *invocation, Heapwire__Request *request, Heapwire__Response **out,
                              struct heapwire_error *err);

/* connection_ask() for a query that is answered with a status. */
int connection_ask_range(struct invocation *call, Heapwire__Request *request, const Heapwire__Response **out);

/* connection_ask() for a query that is answered with one session. */
int connection_ask_session(struct invocation *call, Heapwire__Request *request, const Heapwire__Session **out);

/* The warning that the session may not be the one whose name was given, or NULL. Later answers repeat it. */
const char *connection_doubt(const Heapwire__Session *session);

/* As client_stream(), but shows progress on a terminal instead of handing it over, and stops when stdout fails. */
int connection_stream(struct invocation *call, Heapwire__Request *request, client_page_fn *on_page, void *context);

/* Ends the open connection, and says where its collector is for others to ask. The address and the token, which may be
 * NULL, are valid until connection_close(). */
void connection_hand_over(struct invocation *call, const char **address, const char **token);

/* Has `watch` called now and then while the open connection is silent. A failure ends the
 * request with that error. */
typedef int connection_watch_fn(void *context, struct progress_wait wait, struct heapwire_error *err);
void connection_watch(struct invocation *call, connection_watch_fn *watch, void *context);

/* Also stops a collector that it started. Does nothing if no connection is open. */
void connection_close(struct invocation *call);

#endif
