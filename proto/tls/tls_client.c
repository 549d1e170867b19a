#include "proto/tls/tls_client.h"

#include <mbedtls/hmac_drbg.h>
#include <mbedtls/md.h>
#include <mbedtls/platform_util.h>
#include <mbedtls/ssl.h>

#include "proto/wire/wire.h"

enum {
    RECORD_BYTES = 16 << 10,
    RECORD_OVERHEAD_BYTES = 5 + 16, /* The header and the tag. */
    RECORDS_PER_SEND = 4,
    INPUT_BYTES = 16 << 10,
};

struct tls_client {
    mbedtls_ssl_context ssl;
    mbedtls_ssl_config config;
    mbedtls_hmac_drbg_context random;
    struct tls_transport transport;
    bool speaks_tls, has_failed;

    size_t input_begin, input_end, output_begin, output_end;
    size_t owed_bytes; /* Of the caller's. They are in `output`, but are not yet reported as sent. */
    uint8_t input[INPUT_BYTES];
    uint8_t output[RECORDS_PER_SEND * (RECORD_BYTES + RECORD_OVERHEAD_BYTES)];
};

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static int put_output(void *client, const unsigned char *bytes, size_t size_bytes)
{
    struct tls_client *t = client;
    if (size_bytes > sizeof t->output - t->output_end) return MBEDTLS_ERR_SSL_BUFFER_TOO_SMALL;
    memcpy(t->output + t->output_end, bytes, size_bytes);
    t->output_end += size_bytes;
    return (int)size_bytes;
}

static int take_input(void *client, unsigned char *bytes, size_t room_bytes)
{
    struct tls_client *t = client;
    size_t count = least(room_bytes, t->input_end - t->input_begin);
    if (!count) return MBEDTLS_ERR_SSL_WANT_READ;
    memcpy(bytes, t->input + t->input_begin, count);
    t->input_begin += count;
    return (int)count;
}

static ptrdiff_t send_output(struct tls_client *t)
{
    ptrdiff_t count =
        t->transport.send(t->transport.context, t->output + t->output_begin, t->output_end - t->output_begin);
    if (count > 0) t->output_begin += (size_t)count;
    if (t->output_begin == t->output_end) t->output_begin = t->output_end = 0;
    return count;
}

static ptrdiff_t receive_input(struct tls_client *t)
{
    if (t->input_begin == t->input_end) t->input_begin = t->input_end = 0;
    ptrdiff_t count = t->transport.receive(t->transport.context, t->input + t->input_end, INPUT_BYTES - t->input_end);
    if (count > 0) t->input_end += (size_t)count;
    return count;
}

static bool configure(struct tls_client *t, struct token token, const char *identity, uint8_t seed[TLS_SEED_BYTES])
{
    static const int suites[] = {MBEDTLS_TLS_ECDHE_PSK_WITH_CHACHA20_POLY1305_SHA256, 0};
    static const mbedtls_ecp_group_id curves[] = {MBEDTLS_ECP_DP_CURVE25519, MBEDTLS_ECP_DP_NONE};
    const mbedtls_md_info_t *sha256 = mbedtls_md_info_from_type(MBEDTLS_MD_SHA256);
    if (mbedtls_hmac_drbg_seed_buf(&t->random, sha256, seed, TLS_SEED_BYTES) ||
        mbedtls_hmac_drbg_random(&t->random, seed, TLS_SEED_BYTES) ||
        mbedtls_ssl_config_defaults(&t->config, MBEDTLS_SSL_IS_CLIENT, MBEDTLS_SSL_TRANSPORT_STREAM,
                                    MBEDTLS_SSL_PRESET_DEFAULT))
        return false;
    mbedtls_ssl_conf_rng(&t->config, mbedtls_hmac_drbg_random, &t->random);
    mbedtls_ssl_conf_min_version(&t->config, MBEDTLS_SSL_MAJOR_VERSION_3, MBEDTLS_SSL_MINOR_VERSION_3);
    mbedtls_ssl_conf_max_version(&t->config, MBEDTLS_SSL_MAJOR_VERSION_3, MBEDTLS_SSL_MINOR_VERSION_3);
    mbedtls_ssl_conf_ciphersuites(&t->config, suites);
    mbedtls_ssl_conf_curves(&t->config, curves);
#ifdef MBEDTLS_SSL_SESSION_TICKETS
    mbedtls_ssl_conf_session_tickets(&t->config, MBEDTLS_SSL_SESSION_TICKETS_DISABLED);
#endif
    uint8_t key[TOKEN_KEY_BYTES];
    bool is_keyed = !mbedtls_md(sha256, (const uint8_t *)token.text, token.length, key) &&
                    !mbedtls_ssl_conf_psk(&t->config, key, sizeof key, (const uint8_t *)identity, strlen(identity));
    mbedtls_platform_zeroize(key, sizeof key);
    return is_keyed;
}

struct tls_client *tls_client_new(struct token token, const char *identity, uint8_t seed[TLS_SEED_BYTES],
                                  struct tls_transport transport)
{
    struct tls_client *t = tls_calloc(1, sizeof *t);
    if (!t) return NULL;
    t->transport = transport;
    mbedtls_ssl_init(&t->ssl);
    mbedtls_ssl_config_init(&t->config);
    mbedtls_hmac_drbg_init(&t->random);
    if (!configure(t, token, identity, seed) || mbedtls_ssl_setup(&t->ssl, &t->config)) {
        tls_client_free(t);
        return NULL;
    }
    mbedtls_ssl_set_bio(&t->ssl, t, put_output, take_input, NULL);
    return t;
}

void tls_client_free(struct tls_client *t)
{
    if (!t) return;
    mbedtls_ssl_free(&t->ssl);
    mbedtls_ssl_config_free(&t->config);
    mbedtls_hmac_drbg_free(&t->random);
    tls_free(t);
}

static bool input_contains(const struct tls_client *t, const char *text)
{
    for (size_t at = 0, length = strlen(text); at + length <= t->input_end; at++)
        if (memcmp(t->input + at, text, length) == 0) return true;
    return false;
}

/* A collector from before encryption takes the start of TLS for a message's length, and says so in a plain Welcome. One
 * that is only busy may answer in plain too, before it has read anything. Nobody vouches for either, so their words
 * are not shown. */
static enum tls_state judge_plain_answer(const struct tls_client *t, const char **why)
{
    enum { MAX_REFUSAL_BYTES = 255 };
    size_t size_bytes = wire_get_length(t->input);
    if (size_bytes <= MAX_REFUSAL_BYTES && t->input_end < WIRE_HEADER_BYTES + size_bytes) return TLS_PENDING;
    if (!input_contains(t, "bytes is past the limit of")) return TLS_FAILED;
    *why = "it is too old to encrypt, and a token is never sent in the clear; update heapwire on its machine";
    return TLS_REFUSED;
}

/* An alert of the handshake is in the clear, and its cause is the last byte that the library has read. */
static enum tls_state judge_alert(const struct tls_client *t, const char **why)
{
    switch (t->input_begin ? t->input[t->input_begin - 1] : 0) {
    case MBEDTLS_SSL_ALERT_MSG_BAD_RECORD_MAC:
    case MBEDTLS_SSL_ALERT_MSG_DECRYPT_ERROR:
        *why = "the token is wrong; set HEAPWIRE_TOKEN to the collector's token";
        return TLS_REFUSED;
    case MBEDTLS_SSL_ALERT_MSG_UNKNOWN_PSK_IDENTITY:
        *why = "it has no token, and a peer that has one speaks only encrypted; unset HEAPWIRE_TOKEN, or start the "
               "collector with that token";
        return TLS_REFUSED;
    default: return TLS_FAILED;
    }
}

/* Takes the handshake as far as the input allows. */
static enum tls_state read_handshake(struct tls_client *t, const char **why)
{
    if (!t->speaks_tls && t->input_end) {
        if (t->input_end < WIRE_HEADER_BYTES) return TLS_PENDING;
        t->speaks_tls = token_starts_tls(t->input);
        if (!t->speaks_tls) return judge_plain_answer(t, why);
    }
    int rc = mbedtls_ssl_handshake(&t->ssl);
    if (rc == MBEDTLS_ERR_SSL_FATAL_ALERT_MESSAGE) return judge_alert(t, why);
    if (rc == MBEDTLS_ERR_SSL_WANT_READ) return TLS_PENDING;
    return rc == 0 ? TLS_OPEN : TLS_FAILED;
}

enum tls_state tls_client_negotiate(struct tls_client *t, const char **why)
{
    *why = "it did not answer as a collector does";
    enum tls_state state = t->output_end ? TLS_PENDING : read_handshake(t, why);
    if (state != TLS_PENDING) return state;
    return (t->output_end ? send_output(t) : receive_input(t)) < 0 ? TLS_BROKEN : TLS_PENDING;
}

ptrdiff_t tls_client_send(struct tls_client *t, const void *bytes, size_t size_bytes)
{
    if (t->has_failed) return -1;
    if (!size_bytes) return 0;
    size_t record_count = t->owed_bytes ? 0 : RECORDS_PER_SEND;
    for (; record_count && t->owed_bytes < size_bytes; record_count--) {
        int count = mbedtls_ssl_write(&t->ssl, (const uint8_t *)bytes + t->owed_bytes,
                                      least(size_bytes - t->owed_bytes, RECORD_BYTES));
        t->has_failed = count <= 0;
        if (t->has_failed) return -1;
        t->owed_bytes += (size_t)count;
    }
    ptrdiff_t count = t->output_end ? send_output(t) : 0;
    if (count < 0) return -1;
    /* The caller sees progress on a slow link, and comes back as long as anything is left. */
    size_t sent_bytes = least(size_bytes, t->output_end ? least((size_t)count, t->owed_bytes - 1) : t->owed_bytes);
    t->owed_bytes -= sent_bytes;
    return (ptrdiff_t)sent_bytes;
}

/* Reads all the whole records that fit. */
static ptrdiff_t decrypt_input(struct tls_client *t, uint8_t *bytes, size_t room_bytes)
{
    size_t done = 0;
    while (!t->has_failed && done < room_bytes) {
        int count = mbedtls_ssl_read(&t->ssl, bytes + done, room_bytes - done);
        if (count == MBEDTLS_ERR_SSL_WANT_READ) break;
        t->has_failed = count <= 0;
        if (count > 0) done += (size_t)count;
    }
    return t->has_failed && !done ? -1 : (ptrdiff_t)done;
}

ptrdiff_t tls_client_receive(struct tls_client *t, void *bytes, size_t room_bytes)
{
    ptrdiff_t count = decrypt_input(t, bytes, room_bytes);
    if (count || !room_bytes) return count;
    count = receive_input(t);
    return count > 0 ? decrypt_input(t, bytes, room_bytes) : count;
}
