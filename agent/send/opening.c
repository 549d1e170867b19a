#include "agent/send/opening.h"

#include "agent/base/clock.h"
#include "agent/file/file_link.h"
#include "agent/send/channel.h"
#include "agent/send/inbox.h"
#include "agent/send/link.h"
#include "agent/send/outbox.h"

enum { CONNECT_MS = 2000 };

static const char no_collector[] = "it did not answer as a collector does";

static struct {
    const struct settings *settings;
    enum { CONNECTING, NEGOTIATING, AWAITING_WELCOME } step;
    uint64_t step_os_ns;
} opening;

static bool add_hello(void)
{
    const struct platform_process *own = platform_process();
    ProtobufCBinaryData arguments[PLATFORM_MAX_ARGUMENTS];
    for (size_t i = 0; i < own->argument_count; i++) arguments[i] = link_text(own->arguments[i]);

    Heapwire__Process process = HEAPWIRE__PROCESS__INIT;
    process.path = link_text(own->path);
    process.has_other_malloc = own->has_other_malloc;
    if (own->started_as) process.started_as = link_text(own->started_as);
    process.arguments = arguments;
    process.n_arguments = own->argument_count;
    process.process_id = own->id;
    process.host = link_text(own->host);
    process.os = (char *)own->os;
    process.architecture = (char *)own->architecture;
    process.page_bytes = own->page_bytes;
    process.run_id = (char *)opening.settings->run_id;

    Heapwire__Hello hello = HEAPWIRE__HELLO__INIT;
    hello.version = WIRE_VERSION;
    hello.role = HEAPWIRE__ROLE__ROLE_AGENT;
    if (!file_link_is_open()) hello.token = (char *)channel_hello_token();
    hello.process = &process;
    return outbox_add(&hello.base);
}

void opening_begin(const struct settings *settings, bool looks_up_name)
{
    opening.settings = settings;
    opening.step = CONNECTING;
    inbox_clear();
    outbox_clear();
    if (!settings->output[0]) platform_connect_begin(settings, looks_up_name, CONNECT_MS);
}

void opening_disconnect(void)
{
    if (file_link_is_open())
        file_link_close();
    else
        platform_disconnect();
}

static enum opening_result connect_socket(unsigned timeout_ms, const char **why)
{
    if (opening.settings->output[0]) {
        *why = "the file cannot be written";
        return file_link_open(opening.settings) ? OPENING_DONE : OPENING_REFUSED;
    }
    if (!platform_connect_is_over(timeout_ms, why)) return OPENING_PENDING;
    if (*why) return OPENING_UNREACHABLE;
    channel_begin(opening.settings);
    return OPENING_DONE;
}

static enum opening_result negotiate(unsigned timeout_ms, const char **why)
{
    switch (file_link_is_open() ? CHANNEL_OPEN : channel_negotiate(timeout_ms, why)) {
    case CHANNEL_PENDING: return OPENING_PENDING;
    case CHANNEL_BROKEN: return OPENING_BROKEN;
    case CHANNEL_FAILED: return OPENING_UNREACHABLE;
    case CHANNEL_REFUSED: return OPENING_REFUSED;
    default: *why = "out of memory"; return add_hello() ? OPENING_DONE : OPENING_UNREACHABLE;
    }
}

static enum opening_result await_welcome(unsigned timeout_ms, const Heapwire__Welcome **welcome, const char **why)
{
    bool is_broken = outbox_send(false, timeout_ms) < 0;
    is_broken |= inbox_fill(outbox_is_empty() ? timeout_ms : 0) < 0;
    const void *message;
    *why = no_collector;
    if (!inbox_take(&heapwire__welcome__descriptor, &message)) return OPENING_UNREACHABLE;
    if (!(*welcome = message)) return is_broken ? OPENING_BROKEN : OPENING_PENDING;
    if (!(*welcome)->error) {
        *why = "it is too old for --sample, and would take the sample for the whole heap";
        return opening.settings->sample_bytes && !(*welcome)->weighs_samples ? OPENING_REFUSED : OPENING_DONE;
    }

    /* A collector that is busy now may have room later. A wrong token or version stays wrong. */
    *why = (*welcome)->error->message;
    Heapwire__ErrorCode code = (*welcome)->error->code;
    bool lasting = code == HEAPWIRE__ERROR_CODE__ERROR_UNAUTHORIZED || code == HEAPWIRE__ERROR_CODE__ERROR_UNSUPPORTED;
    return lasting ? OPENING_REFUSED : OPENING_UNREACHABLE;
}

enum opening_result opening_go_on(unsigned timeout_ms, uint64_t patience_ns, const Heapwire__Welcome **welcome,
                                  const char **why)
{
    enum opening_result result;
    for (;; opening.step++, opening.step_os_ns = platform_now_ns()) {
        result = opening.step == CONNECTING    ? connect_socket(timeout_ms, why)
                 : opening.step == NEGOTIATING ? negotiate(timeout_ms, why)
                                               : await_welcome(timeout_ms, welcome, why);
        if (result != OPENING_DONE) break;
        if (opening.step == AWAITING_WELCOME) return result;
    }
    if (result == OPENING_PENDING) {
        if (opening.step == CONNECTING || platform_now_ns() - opening.step_os_ns < patience_ns) return result;
        *why = no_collector;
        result = OPENING_UNREACHABLE;
    }
    if (opening.step != CONNECTING) opening_disconnect();
    inbox_clear();
    return result;
}
