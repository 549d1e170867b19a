#include "agent/send/channel.h"

#include "agent/platform.h"

static const char *token;

void channel_begin(const struct settings *settings)
{
    token = settings->token;
}

enum channel_state channel_negotiate(unsigned timeout_ms, const char **why)
{
    (void)timeout_ms;
    *why = NULL;
    return CHANNEL_OPEN;
}

ptrdiff_t channel_send(const void *bytes, size_t size_bytes, unsigned timeout_ms)
{
    return platform_send(bytes, size_bytes, timeout_ms);
}

ptrdiff_t channel_receive(void *bytes, size_t size_bytes, unsigned timeout_ms)
{
    return platform_receive(bytes, size_bytes, timeout_ms);
}

const char *channel_hello_token(void)
{
    return token;
}
