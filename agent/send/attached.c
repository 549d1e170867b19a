#include "agent/send/attached.h"

#include <stdio.h>
#include <string.h>

#include "agent/base/clock.h"
#include "agent/base/warning.h"
#include "agent/send/sender.h"

static struct attachment *attachment;
static uint32_t heartbeat;
static uint64_t heartbeat_ns;

enum attach_result attached_begin(struct attachment *shared, const struct attach_request *request,
                                  const struct settings *own)
{
    if (request->version != ATTACH_VERSION) return ATTACH_OTHER_VERSION;
    if (own) {
        snprintf(shared->message, sizeof shared->message, "%.2000s", own->output[0] ? own->output : own->collector);
        return ATTACH_HAS_SETTINGS;
    }
    uint32_t state = shared->state;
    if (state == ATTACH_STARTING || state == ATTACH_RECORDING ||
        !atomic_compare_exchange_strong(&shared->state, &state, ATTACH_STARTING))
        return ATTACH_BUSY;
    attachment = shared;
    shared->session_id = 0;
    shared->serial = request->serial;
    warning_divert(shared->message, sizeof shared->message);
    heartbeat_ns = platform_now_ns();
    return ATTACH_BEGUN;
}

bool attached_read_settings(const struct attach_request *request, struct settings *out)
{
    enum { MAX_VARIABLES = 64 };
    const char *variables[MAX_VARIABLES + 1] = {NULL};
    size_t count = 0;
    for (const char *at = (const char *)(uintptr_t)request->variables; *at && count < MAX_VARIABLES;
         at += strlen(at) + 1)
        variables[count++] = at;
    /* As an environment, in which the names of a later release do no harm. */
    if (!settings_read(out, NULL, variables)) return false;
    out->children = false;
    out->only[0] = '\0';
    if (!settings_have_target(out)) WARN("the launcher has named no collector");
    return settings_have_target(out);
}

void attached_watch(void)
{
    uint64_t now_ns = platform_now_ns();
    if (attachment->heartbeat != heartbeat) {
        heartbeat = attachment->heartbeat;
        heartbeat_ns = now_ns;
    }
    if (attachment->stop == attachment->serial || now_ns - heartbeat_ns > ATTACH_LEASE_MS * NS_PER_MS) sender_stop();
    if (attachment->state != ATTACH_STARTING || !sender_session_id()) return;
    attachment->session_id = sender_session_id();
    attachment->state = ATTACH_RECORDING;
}

void attached_end(bool has_had_sender)
{
    if (has_had_sender) attachment->session_id = sender_session_id();
    attachment->state = has_had_sender && sender_has_stopped() ? ATTACH_ENDED : ATTACH_FAILED;
}
