#include "tools/cli/invocation/connection.h"

#include <stdlib.h>
#include <string.h>

#include "proto/os/files.h"
#include "proto/wire/message.h"
#include "proto/wire/naming.h"
#include "proto/wire/token.h"
#include "server/collector.h"
#include "tools/analysis/base/format.h"
#include "tools/analysis/session/query.h"

/* A command that goes on to ask by id would lose the warning that came with the search for a name. */
struct name_warning {
    uint64_t session_id;
    char *warning;
};

struct connection {
    struct collector *collector; /* NULL if it is another process's. */
    struct client_options peer;
    struct client *client;
    struct progress progress; /* Of the current request. */
    connection_watch_fn *watch;
    void *watch_context;
    Heapwire__Response **answers;
    size_t answer_count, answer_capacity;
    struct name_warning *name_warnings;
    size_t name_warning_count, name_warning_capacity;
    struct connection *other; /* The local one beside a remote one, or the reverse. */
};

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

const char *connection_remote_address(const struct invocation *call)
{
    if (call->collector) return call->collector;
    return call->store ? NULL : variable("HEAPWIRE_COLLECTOR");
}

int connection_store_dir(struct invocation *call, const char **out)
{
    *out = call->store ? call->store : variable("HEAPWIRE_STORE");
    if (*out) return 0;

    /* The XDG specification has a relative path ignored. */
    const char *data_home = variable("XDG_DATA_HOME");
    if (data_home && data_home[0] == '/') {
        *out = invocation_keep(call, memory_format("%s/heapwire", data_home));
        return 0;
    }
    const char *home = variable("HOME");
    uv_passwd_t user;
    if (!home && uv_os_get_passwd(&user) == 0) {
        home = invocation_keep(call, memory_copy(user.homedir));
        uv_os_free_passwd(&user);
    }
    if (!home) return error_set(call->err, HEAPWIRE_EINVALID, "HOME is not set, so name a store with --store DIR");
    *out = invocation_keep(call, memory_format("%s/.local/share/heapwire", home));
    return 0;
}

bool connection_is_session_file(const char *session)
{
    static const char magic[] = "SQLite format 3";
    char start[sizeof magic];
    return session && files_is_regular(session) && files_read_start(session, start, sizeof start) == sizeof start &&
           memcmp(start, magic, sizeof magic) == 0;
}

static int on_idle(void *context, struct heapwire_error *err)
{
    struct connection *c = context;
    struct progress_wait wait = progress_idle(&c->progress);
    return c->watch ? c->watch(c->watch_context, wait, err) : 0;
}

static const char *as_private(struct invocation *call, const char *token)
{
    return invocation_keep(call, memory_format(TOKEN_PRIVATE_PREFIX "%s", token));
}

/* `options` holds what depends on the purpose. */
static int find_collector(struct invocation *call, struct collector_options options)
{
    struct connection *c = call->connection = memory_zeroed(1, sizeof *c);
    c->progress = progress_begin(&call->log);
    c->peer.on_idle = on_idle;
    c->peer.idle_context = c;
    c->peer.address = connection_remote_address(call);
    c->peer.token = variable("HEAPWIRE_TOKEN");
    if (c->peer.address && !connection_is_session_file(call->asked_session)) return 0;

    options.listen = "127.0.0.1:0";
    char token[WIRE_TOKEN_BYTES];
    TRY(connection_store_dir(call, &options.store_dir));
    TRY(collector_make_token(token, call->err));
    options.token = c->peer.token = as_private(call, token);
    TRY(collector_start(&options, &c->collector, call->err));
    c->peer.address = collector_address(c->collector);
    return 0;
}

/* Makes the invocation's connection the one that reaches its session. */
static int choose_connection(struct invocation *call)
{
    struct connection *last = call->connection;
    if (last &&
        (!connection_remote_address(call) || connection_is_session_file(call->asked_session) == !!last->collector))
        return 0;
    call->connection = last ? last->other : NULL;
    int rc = call->connection ? 0 : find_collector(call, (struct collector_options){.opens_paths = true});
    if (last) last->other = NULL;
    call->connection->other = last;
    return rc;
}

static int begin_request(struct invocation *call, const Heapwire__Request *request)
{
    if (call->command->role != COMMAND_LAUNCHES && *request->session)
        call->asked_session = invocation_keep(call, strdup(request->session));
    TRY(choose_connection(call));
    struct connection *c = call->connection;
    c->progress = progress_begin(&call->log);
    return c->client ? 0 : client_connect(&c->peer, &c->client, call->err);
}

static void disconnect(struct connection *c)
{
    client_close(c->client);
    c->client = NULL;
}

int connection_open_for_recording(struct invocation *call, const struct word_list *symbol_dirs, const char **address,
                                  const char **token)
{
    /* A script among the title's processes may run commands such as `mark`, and has no token for them. */
    TRY(find_collector(call, (struct collector_options){.records = true,
                                                        .admits_owner = true,
                                                        .symbol_dirs = (const char *const *)symbol_dirs->items,
                                                        .symbol_dir_count = symbol_dirs->count}));
    struct connection *c = call->connection;
    *address = c->peer.address;
    *token = c->collector ? as_private(call, collector_agent_token(c->collector)) : c->peer.token;
    if (c->collector) return 0;

    /* Only a trial: a title can run for hours, and an idle connection may not last that long. */
    int rc = client_connect(&c->peer, &c->client, call->err);
    if (rc == 0 && client_agent_token(c->client)) *token = as_private(call, client_agent_token(c->client));
    progress_end(&c->progress);
    disconnect(c);
    return rc;
}

void connection_hand_over(struct invocation *call, const char **address, const char **token)
{
    disconnect(call->connection);
    *address = call->connection->peer.address;
    *token = call->connection->peer.token;
}

void connection_watch(struct invocation *call, connection_watch_fn *watch, void *context)
{
    call->connection->watch = watch;
    call->connection->watch_context = context;
}

const char *connection_name_warning(const Heapwire__Session *session)
{
    return session->n_warnings && text_starts_with(session->warnings[0], NAMING_AMBIGUITY_PREFIX) ? session->warnings[0]
                                                                                                  : NULL;
}

static void note_name_warning(struct connection *c, const Heapwire__Response *answer)
{
    const char *warning = answer->n_sessions ? connection_name_warning(answer->sessions[0]) : NULL;
    if (!warning) return;
    c->name_warnings = memory_reserve(c->name_warnings, &c->name_warning_capacity, c->name_warning_count + 1,
                                      sizeof *c->name_warnings);
    c->name_warnings[c->name_warning_count++] = (struct name_warning){answer->sessions[0]->id, memory_copy(warning)};
}

static void repeat_name_warning(const struct connection *c, Heapwire__Status *status)
{
    if (!status || (status->n_warnings && text_starts_with(status->warnings[0], NAMING_AMBIGUITY_PREFIX))) return;
    for (size_t i = 0; i < c->name_warning_count; i++) {
        if (c->name_warnings[i].session_id != status->session_id) continue;
        status->warnings = memory_check(realloc(status->warnings, (status->n_warnings + 1) * sizeof(char *)));
        status->warnings[status->n_warnings++] = memory_copy(c->name_warnings[i].warning);
        return;
    }
}

struct receiver {
    struct connection *connection;
    client_page_fn *on_page;
    void *context;
};

static int take_page(void *context, const Heapwire__Response *page, struct heapwire_error *err)
{
    struct receiver *r = context;
    if (!r->on_page || !message_page_has_content(page)) {
        if (page->progress) progress_show(&r->connection->progress, page->progress);
        return 0;
    }
    progress_end(&r->connection->progress);
    repeat_name_warning(r->connection, page->status);
    if (page->last) TRY(query_check_status(page, err));
    TRY(r->on_page(r->context, page, err));
    return terminal_check_stdout(err);
}

static int end_request(struct invocation *call, int rc)
{
    if (!call->connection) return rc;
    progress_end(&call->connection->progress);
    if (rc < 0) disconnect(call->connection);
    return rc;
}

int connection_stream(struct invocation *call, ProtobufCMessage *query, client_page_fn *on_page, void *context)
{
    Heapwire__Request request = query_request(call->session, call->selection, query);
    int rc = begin_request(call, &request);
    struct receiver receiver = {call->connection, on_page, context};
    if (rc == 0) rc = client_stream(call->connection->client, &request, take_page, &receiver, call->err);
    return end_request(call, rc);
}

int connection_ask_for_source(void *invocation, Heapwire__Request *request, Heapwire__Response **out,
                              struct heapwire_error *err)
{
    struct invocation *call = invocation;
    int rc = begin_request(call, request);
    struct connection *c = call->connection;
    if (rc >= 0) rc = client_ask(c->client, request, take_page, &(struct receiver){.connection = c}, out, call->err);
    if (rc == 0) {
        repeat_name_warning(c, (*out)->status);
        note_name_warning(c, *out);
    }
    if (rc < 0 && err != call->err) *err = *call->err;
    return end_request(call, rc);
}

static int ask(struct invocation *call, Heapwire__Request request, const Heapwire__Response **out)
{
    Heapwire__Response *answer = NULL;
    TRY(connection_ask_for_source(call, &request, &answer, call->err));
    struct connection *c = call->connection;
    c->answers = memory_reserve(c->answers, &c->answer_capacity, c->answer_count + 1, sizeof(Heapwire__Response *));
    *out = c->answers[c->answer_count++] = answer;
    return 0;
}

int connection_ask(struct invocation *call, ProtobufCMessage *query, const Heapwire__Response **out)
{
    return ask(call, query_request(call->session, call->selection, query), out);
}

int connection_ask_range(struct invocation *call, ProtobufCMessage *query, const Heapwire__Response **out)
{
    TRY(connection_ask(call, query, out));
    return query_check_status(*out, call->err);
}

static int ask_session(struct invocation *call, const char *word, ProtobufCMessage *query,
                       const Heapwire__Session **out)
{
    const Heapwire__Response *answer = NULL;
    TRY(ask(call, query_request(word, NULL, query), &answer));
    TRY(query_check_session(answer, call->err));
    call->description = answer;
    *out = answer->sessions[0];
    return 0;
}

int connection_ask_session(struct invocation *call, ProtobufCMessage *query, const Heapwire__Session **out)
{
    return ask_session(call, call->session, query, out);
}

int connection_ask_by_id(struct invocation *call, uint64_t id, ProtobufCMessage *query, const Heapwire__Session **out)
{
    return ask_session(call, format_id(id).text, query, out);
}

void connection_close(struct invocation *call)
{
    while (call->connection) {
        struct connection *c = call->connection;
        call->connection = c->other;
        disconnect(c);
        collector_stop(c->collector);
        for (size_t i = 0; i < c->answer_count; i++) heapwire__response__free_unpacked(c->answers[i], NULL);
        free(c->answers);
        for (size_t i = 0; i < c->name_warning_count; i++) free(c->name_warnings[i].warning);
        free(c->name_warnings);
        free(c);
    }
}
