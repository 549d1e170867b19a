#include "tests/server/support/fake_agent.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/sessions/requests/requests.h"
#include "tests/server/support/ask.h"
#include "tests/server/support/failing_malloc.h"
#include "tests/server/support/fixture.h"

struct raw_message *raw_message_of(const Heapwire__AgentMessage *message)
{
    failing_malloc_spare(true);
    struct raw_message *raw = calloc(1, sizeof *raw + heapwire__agent_message__get_packed_size(message));
    failing_malloc_spare(false);
    raw->size_bytes = heapwire__agent_message__pack(message, raw->bytes);
    return raw;
}

static int deliver(void *agent, const Heapwire__AgentMessage *message, struct heapwire_error *err)
{
    (void)err;
    inbox_put(intake_inbox(((struct fake_agent *)agent)->intake), raw_message_of(message));
    return 0;
}

/* It finds every block lost. */
static void answer_blocks(struct fake_agent *a, const Heapwire__SnapshotBlocks *blocks)
{
    enum { MAX_BLOCKS = 4096 };
    uint8_t verdicts[MAX_BLOCKS];
    if (!blocks->last && !blocks->refused) return;
    memset(verdicts, WIRE_VERDICT_LOST, sizeof verdicts);
    if (!blocks->refused)
        deliver(a,
                AGENT_MESSAGE(SNAPSHOT_PART, snapshot_part, SnapshotPart, snapshot_part,
                              .verdicts = {blocks->block_count, verdicts}),
                NULL);
    deliver(a,
            AGENT_MESSAGE(SNAPSHOT_END, snapshot_end, SnapshotEnd, snapshot_end, .begin = &a->snapshot,
                          .failure = blocks->refused ? "the collector was out of memory" : "", .doubt = ""),
            NULL);
}

static void obey(void *agent, const Heapwire__AgentCommand *command)
{
    struct fake_agent *a = agent;
    char name[64];
    switch (command->command_case) {
    case HEAPWIRE__AGENT_COMMAND__COMMAND_START: deliver(a, BEGIN(.name = command->start->name), NULL); break;
    case HEAPWIRE__AGENT_COMMAND__COMMAND_STOP: deliver(a, GOODBYE(STOPPED), NULL); break;
    case HEAPWIRE__AGENT_COMMAND__COMMAND_MARK:
        snprintf(name, sizeof name, "%.*s", (int)command->mark.len, (const char *)command->mark.data);
        uint64_t time_ns = atomic_fetch_add(&a->now_ns, 10) + 10;
        struct scripted mark = {.kind = EVENT(MARK), .thread = 1, .time_ns = time_ns, .mark = name};
        script_send_events((struct script_sink){deliver, a}, &mark, 1, NULL);
        break;
    case HEAPWIRE__AGENT_COMMAND__COMMAND_TAKE_SNAPSHOT:
        heapwire__snapshot_begin__init(&a->snapshot);
        a->snapshot.id = a->snapshot.command = command->take_snapshot;
        deliver(a,
                AGENT_MESSAGE(SNAPSHOT_BEGIN, snapshot_begin, SnapshotBegin, snapshot_begin, .id = a->snapshot.id,
                              .command = a->snapshot.command),
                NULL);
        break;
    case HEAPWIRE__AGENT_COMMAND__COMMAND_SNAPSHOT_BLOCKS: answer_blocks(a, command->snapshot_blocks); return;
    default: return;
    }
    a->command_count++;
}

static void ignore(void *agent)
{
    (void)agent;
}

static void run_intake(void *agent)
{
    struct fake_agent *a = agent;
    struct heapwire_error err;
    int rc = intake_run(a->intake, &err);
    a->is_refused = rc < 0;
    if (rc < 0) intake_finish(a->intake, end_cause_of_error(rc), err.message);
    a->has_left = true;
}

static void await_idle_intake(struct fake_agent *a)
{
    struct inbox *box = intake_inbox(a->intake);
    for (bool is_idle = false; !is_idle && !a->has_left; usleep(100)) {
        registry_lock(a->registry);
        bool has_id = a->registry->titles && a->registry->titles->id;
        registry_unlock(a->registry);
        uv_mutex_lock(&box->mutex);
        is_idle = has_id && !box->queue && !box->busy_since_ms;
        uv_mutex_unlock(&box->mutex);
    }
}

void fake_agent_open(struct fake_agent *a)
{
    struct heapwire_error err;
    *a = (struct fake_agent){0};
    MUST(registry_open(fixture_folder(), (struct symbol_dirs){0}, &a->registry, &err));
    a->registry->contact = (struct contact){"nowhere", "token"};
}

void fake_agent_connect(struct fake_agent *a)
{
    struct heapwire_error err;
    struct title_link link = {obey, ignore, ignore, a, ignore};
    a->has_left = false;
    MUST(intake_open(a->registry, &script_process, "here", NULL, link, &a->intake, &err));
    if (uv_thread_create(&a->thread, run_intake, a) < 0) ck_abort_msg("cannot start a thread");
    await_idle_intake(a);
}

void fake_agent_record(struct fake_agent *a, const char *name, const struct script *script)
{
    deliver(a, BEGIN(.name = bytes_of(name), .takes_snapshots = true), NULL);
    script_send_definitions((struct script_sink){deliver, a}, NULL);
    script_send_events((struct script_sink){deliver, a}, script->events, script->count, NULL);
    a->now_ns = script->events[script->count - 1].time_ns;
    await_idle_intake(a);
}

void fake_agent_disconnect(struct fake_agent *a)
{
    intake_note_leaving(a->intake, END_DISCONNECTED, NULL);
    uv_thread_join(&a->thread);
    intake_close(a->intake);
    a->intake = NULL;
}

void fake_agent_close(struct fake_agent *a)
{
    if (a->intake) fake_agent_disconnect(a);
    registry_close(a->registry);
}

struct waiter {
    Heapwire__Response *answer; /* First, since the sink and the waiting share one context. */
    struct fake_agent *agent;
};

/* A heartbeat shows the intake at once that its capture has failed. Before the first event, one would change the
 * session's duration. */
static int beat(void *waiter, const char *activity, struct heapwire_error *err)
{
    (void)activity;
    struct fake_agent *a = ((struct waiter *)waiter)->agent;
    return a->intake && a->now_ns ? deliver(a, HEARTBEAT(0), err) : 0;
}

int fake_agent_request(struct fake_agent *a, const Heapwire__Request *request, Heapwire__Response **out,
                       struct heapwire_error *err)
{
    struct waiter w = {.agent = a};
    struct job job = {.registry = a->registry, .sink = answer_sink(&w.answer), .waiting = beat};
    int rc = requests_answer(&job, request, err);
    *out = w.answer;
    return rc;
}
