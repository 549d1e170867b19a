#include "agent/send/channel.h"

#include "agent/base/warning.h"
#include "agent/platform.h"
#include "agent/send/tls_memory.h"
#include "proto/tls/tls_client.h"

enum { MAX_STEPS_PER_CALL = 16 };

static struct {
    struct token token;
    struct tls_client *tls; /* NULL until the first step of the handshake, and on a plain connection. */
    unsigned timeout_ms;    /* Of the call that is under way. */
    bool has_moved;         /* Whether the socket has sent or received anything in this step of the handshake. */

    /* A title may shut itself off from the OS's random bytes, so each connection leaves a seed for the next. A forked
     * child must not use its parent's. */
    uint8_t seed[TLS_SEED_BYTES];
    bool has_seed;
    long seed_process_key;
} channel;

static ptrdiff_t send_to_socket(void *unused, const void *bytes, size_t size_bytes)
{
    (void)unused;
    ptrdiff_t count = platform_send(bytes, size_bytes, channel.timeout_ms);
    channel.has_moved = count > 0;
    return count;
}

static ptrdiff_t receive_from_socket(void *unused, void *bytes, size_t room_bytes)
{
    (void)unused;
    ptrdiff_t count = platform_receive(bytes, room_bytes, channel.timeout_ms);
    channel.has_moved = count > 0;
    return count;
}

void channel_begin(const struct settings *settings)
{
    channel.token = token_parse(settings->token);
    channel.tls = NULL;
    tls_memory_reset();
}

static bool find_seed(void)
{
    uint8_t fresh[TLS_SEED_BYTES];
    if (!platform_random(fresh, sizeof fresh))
        return channel.has_seed && channel.seed_process_key == platform_process_key();
    memcpy(channel.seed, fresh, sizeof fresh);
    channel.seed_process_key = platform_process_key();
    return channel.has_seed = true;
}

/* Only the first warning is printed, so this takes the place of the sender's, which would blame the collector. */
static enum channel_state give_up(const char *cause, const char **why)
{
    WARN("not recording: ", cause);
    *why = cause;
    return CHANNEL_REFUSED;
}

static enum channel_state start_handshake(const char **why)
{
    if (channel.token.length < TOKEN_MIN_BYTES && !platform_peer_is_loopback())
        return give_up(TOKEN_TOO_SHORT "; make one with 'heapwire token'", why);
    if (!find_seed()) return give_up("encryption needs random bytes, and the title is allowed none by the system", why);
    struct tls_transport socket = {send_to_socket, receive_from_socket, NULL};
    channel.tls = tls_client_new(channel.token, TOKEN_IDENTITY, channel.seed, socket);
    *why = "out of memory";
    return channel.tls ? CHANNEL_PENDING : CHANNEL_FAILED;
}

enum channel_state channel_negotiate(unsigned timeout_ms, const char **why)
{
    static const enum channel_state states[] = {[TLS_OPEN] = CHANNEL_OPEN,
                                                [TLS_PENDING] = CHANNEL_PENDING,
                                                [TLS_BROKEN] = CHANNEL_BROKEN,
                                                [TLS_FAILED] = CHANNEL_FAILED,
                                                [TLS_REFUSED] = CHANNEL_REFUSED};
    *why = NULL;
    if (!token_is_key(channel.token)) return CHANNEL_OPEN;
    enum channel_state state = channel.tls ? CHANNEL_PENDING : start_handshake(why);
    /* It goes as far as it can, but only the first step may wait. */
    channel.has_moved = true;
    for (unsigned step = 0; state == CHANNEL_PENDING && channel.has_moved && step < MAX_STEPS_PER_CALL; step++) {
        channel.timeout_ms = step ? 0 : timeout_ms;
        state = states[tls_client_negotiate(channel.tls, why)];
    }
    return state;
}

ptrdiff_t channel_send(const void *bytes, size_t size_bytes, unsigned timeout_ms)
{
    if (!token_is_key(channel.token)) return platform_send(bytes, size_bytes, timeout_ms);
    channel.timeout_ms = timeout_ms;
    return channel.tls ? tls_client_send(channel.tls, bytes, size_bytes) : -1;
}

ptrdiff_t channel_receive(void *bytes, size_t size_bytes, unsigned timeout_ms)
{
    if (!token_is_key(channel.token)) return platform_receive(bytes, size_bytes, timeout_ms);
    channel.timeout_ms = timeout_ms;
    return channel.tls ? tls_client_receive(channel.tls, bytes, size_bytes) : -1;
}

const char *channel_hello_token(void)
{
    return token_for_hello(channel.token);
}
