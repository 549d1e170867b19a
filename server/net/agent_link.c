/* agent_link.c: joins an agent's connection to its intake, which has a thread of its own. */
#include <stdlib.h>

#include "proto/wire/message.h"
#include "server/net/roles.h"
#include "server/sessions/titles/intake.h"

/* Counts are repeated so often. A title that stands still does not read them, so they end once it has been silent. */
enum { REPEAT_MS = 100, MAX_UNANSWERED_REPEATS = 50 };

struct agent_link {
    struct connection *connection;
    struct intake *intake;
    uv_timer_t *repeater; /* It may be closed after the link is freed. */
    unsigned unanswered_count;
};

static void send_command(void *connection, const Heapwire__AgentCommand *command)
{
    struct heapwire_error ignored; /* An agent that reads no commands is still recorded. */
    connection_post(connection, &command->base, &ignored);
}

static void resume_input(void *connection)
{
    connection_resume_input(connection);
}

static void expect_end(void *connection)
{
    connection_expect_end(connection);
}

static void request_end(void *connection)
{
    connection_request_end(connection);
}

static void on_repeat(uv_timer_t *repeater)
{
    struct agent_link *link = repeater->data;
    if (link->unanswered_count++ < MAX_UNANSWERED_REPEATS || connection_is_receiving(link->connection))
        inbox_repeat_count(intake_inbox(link->intake));
}

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

static void send_error(struct agent_link *link, struct heapwire_error *err)
{
    Heapwire__Error error = message_make_error(err);
    Heapwire__AgentCommand command = HEAPWIRE__AGENT_COMMAND__INIT;
    command.command_case = HEAPWIRE__AGENT_COMMAND__COMMAND_ERROR;
    command.error = &error;
    send_command(link->connection, &command);
}

static void give_up(struct agent_link *link, struct heapwire_error *err)
{
    log_line(&link->connection->hub->registry->log, "dropped %s: %s", link->connection->peer_address, err->message);
    send_error(link, err);
    connection_request_end(link->connection);
    intake_finish(link->intake, end_cause_of_error(err->code), err->message);
}

static void run_intake(void *state)
{
    struct agent_link *link = state;
    struct heapwire_error err;
    if (intake_run(link->intake, &err) < 0) give_up(link, &err);
}

static void on_message(void *state, struct raw_message *message)
{
    struct agent_link *link = state;
    link->unanswered_count = 0;
    if (inbox_put(intake_inbox(link->intake), message)) connection_pause_input(link->connection);
}

static void on_paused(void *state)
{
    struct agent_link *link = state;
    link->unanswered_count = 0;
    inbox_check_room(intake_inbox(link->intake));
}

static void on_end(void *state, enum connection_end how, struct heapwire_error *reason)
{
    static const enum end_cause causes[] = {
        [CONNECTION_CLOSED] = END_DISCONNECTED,
        [CONNECTION_LOST] = END_DISCONNECTED,
        [CONNECTION_REFUSED] = END_PROTOCOL_ERROR,
        [CONNECTION_STOPPED] = END_COLLECTOR_STOPPED,
    };
    struct agent_link *link = state;
    /* After the other ends, the agent should try again as it does for any broken connection. */
    if (how == CONNECTION_REFUSED) send_error(link, reason);
    /* The thread may wait long for the title, which must see meanwhile that it has to connect again. */
    if (how == CONNECTION_LOST && inbox_has_key(intake_inbox(link->intake))) connection_end_output(link->connection);
    uv_close((uv_handle_t *)link->repeater, free_handle);
    intake_note_leaving(link->intake, causes[how], how == CONNECTION_STOPPED ? NULL : reason);
}

static void release(void *state)
{
    struct agent_link *link = state;
    intake_close(link->intake);
    free(link);
}

static const struct connection_role agent_role = {PEER_AGENT, WIRE_MAX_MESSAGE_BYTES, on_message, on_end, release,
                                                  on_paused};

int agent_link_open(struct connection *c, const Heapwire__Process *process, bool saves_token,
                    struct heapwire_error *err)
{
    struct agent_link *link = malloc(sizeof *link);
    uv_timer_t *repeater = link ? malloc(sizeof *repeater) : NULL;
    if (!repeater) {
        free(link);
        return error_no_memory(err);
    }
    *link = (struct agent_link){.connection = c, .repeater = repeater};
    struct title_link way_back = {send_command, resume_input, expect_end, c, request_end};
    int rc = intake_open(c->hub->registry, process, c->peer_address, saves_token ? c->hub->agent_token : NULL, way_back,
                         &link->intake, err);
    if (rc < 0) {
        free(repeater);
        free(link);
        return rc;
    }
    uv_timer_init(&c->hub->loop, repeater);
    repeater->data = link;
    uv_timer_start(repeater, on_repeat, REPEAT_MS, REPEAT_MS);
    connection_set_role(c, &agent_role, link);
    return 0;
}

void agent_link_start(struct connection *c)
{
    struct heapwire_error err;
    struct agent_link *link = c->state;
    if (connection_add_worker(c, run_intake, link, &err) < 0) give_up(link, &err);
}
