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

/* Asks about the invocation's session and selection, and shows progress on a terminal. `query` is as for
 * query_request(). The connection owns *out until it is closed. */
int connection_ask(struct invocation *call, ProtobufCMessage *query, const Heapwire__Response **out);

/* The same for a query that is answered with a status. */
int connection_ask_range(struct invocation *call, ProtobufCMessage *query, const Heapwire__Response **out);

/* The same for a query that takes no selection and is answered with one session: the invocation's, or any other. */
int connection_ask_session(struct invocation *call, ProtobufCMessage *query, const Heapwire__Session **out);
int connection_ask_by_id(struct invocation *call, uint64_t id, ProtobufCMessage *query, const Heapwire__Session **out);

/* connection_ask_range() for an answer of any length. `on_page` gets each page that has contents, and the last has a
 * status. It stops when stdout fails. */
int connection_stream(struct invocation *call, ProtobufCMessage *query, client_page_fn *on_page, void *context);

/* A source_ask_fn whose context is the invocation. */
int connection_ask_for_source(void *invocation, Heapwire__Request *request, Heapwire__Response **out,
                              struct heapwire_error *err);

/* The warning that the session may not be the one whose name was given, or NULL. Later answers repeat it. */
const char *connection_name_warning(const Heapwire__Session *session);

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
