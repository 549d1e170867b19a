#include "server/net/tls_server.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>

enum {
    RECORD_BYTES = 16 << 10,
    OVERHEAD_BYTES = 5 + 16,                 /* A record's header and tag. */
    OVERHEAD_DIVISOR = 512 / OVERHEAD_BYTES, /* A peer may ask for records as short as that. */
    MAX_HANDSHAKE_BYTES = 16 << 10,          /* Bounds the work and the memory that a stranger can cause. */
};

struct tls_server {
    const struct tls_keys *keys;
    SSL *ssl;
    BIO *input, *output; /* The SSL owns both. */
    size_t handshake_bytes;
    bool is_open, has_failed, is_midway;
    bool has_key, is_forwarding; /* By the identity that the peer gave. */
};

static const char *library_reason(void)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    return reason ? reason : "no reason given";
}

static unsigned find_key(SSL *ssl, const char *identity, unsigned char *key, unsigned room_bytes)
{
    struct tls_server *t = SSL_get_app_data(ssl);
    t->is_forwarding = strcmp(identity, TOKEN_FORWARDING_IDENTITY) == 0;
    const char *text = strcmp(identity, TOKEN_IDENTITY) == 0 ? t->keys->token : NULL;
    if (t->is_forwarding) text = t->keys->forwarding_token;
    t->has_key = text && room_bytes >= TOKEN_KEY_BYTES && EVP_Digest(text, strlen(text), key, NULL, EVP_sha256(), NULL);
    return t->has_key ? TOKEN_KEY_BYTES : 0;
}

/* The machine's configuration is left unread: it is about certificates and the web, and could rule out the one suite.
 */
static SSL_CTX *start_library(void)
{
    if (!OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL)) return NULL;
    SSL_CTX *library = SSL_CTX_new(TLS_server_method());
    if (!library || !SSL_CTX_set_min_proto_version(library, TLS1_2_VERSION) ||
        !SSL_CTX_set_max_proto_version(library, TLS1_2_VERSION) ||
        !SSL_CTX_set_cipher_list(library, "ECDHE-PSK-CHACHA20-POLY1305") ||
        !SSL_CTX_set1_groups_list(library, "X25519")) {
        SSL_CTX_free(library);
        return NULL;
    }
    SSL_CTX_set_options(library, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
    SSL_CTX_set_session_cache_mode(library, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_psk_server_callback(library, find_key);
    return library;
}

void tls_keys_release(struct tls_keys *keys)
{
    SSL_CTX_free(keys->library);
    keys->library = NULL;
}

int tls_server_open(struct tls_keys *keys, struct tls_server **out, struct heapwire_error *err)
{
    if (!keys->library && !(keys->library = start_library()))
        return error_set(err, HEAPWIRE_EFAILED, "OpenSSL cannot be set up: %s", library_reason());
    struct tls_server *t = malloc(sizeof *t);
    if (!t) return error_no_memory(err);
    *t = (struct tls_server){
        .keys = keys, .ssl = SSL_new(keys->library), .input = BIO_new(BIO_s_mem()), .output = BIO_new(BIO_s_mem())};
    if (!t->ssl || !t->input || !t->output || !SSL_set_app_data(t->ssl, t)) {
        BIO_free(t->input);
        BIO_free(t->output);
        tls_server_close(t);
        return error_no_memory(err);
    }
    SSL_set_bio(t->ssl, t->input, t->output);
    SSL_set_accept_state(t->ssl);
    *out = t;
    return 0;
}

void tls_server_close(struct tls_server *t)
{
    if (t) SSL_free(t->ssl);
    free(t);
}

static int explain_handshake(const struct tls_server *t, struct heapwire_error *err)
{
    int reason = ERR_GET_REASON(ERR_peek_error());
    if (reason == SSL_R_PSK_IDENTITY_NOT_FOUND)
        return error_set(err, HEAPWIRE_EUNAUTHORIZED, "%s",
                         t->keys->token ? "its PSK identity is not \"" TOKEN_IDENTITY "\""
                                        : "it has a token, and this collector has none");
    if (t->has_key && reason == SSL_R_DECRYPTION_FAILED_OR_BAD_RECORD_MAC)
        return error_set(err, HEAPWIRE_EUNAUTHORIZED, "the %stoken is wrong", t->is_forwarding ? "forwarding " : "");
    return error_set(err, HEAPWIRE_EPROTO, "the TLS handshake failed: %s", library_reason());
}

int tls_server_put(struct tls_server *t, const void *bytes, size_t size_bytes, struct heapwire_error *err)
{
    t->is_midway = true;
    size_t done = 0;
    if (!t->is_open) {
        done = MAX_HANDSHAKE_BYTES - t->handshake_bytes;
        if (done > size_bytes) done = size_bytes;
        t->handshake_bytes += done;
        if (BIO_write(t->input, bytes, (int)done) < 0) return error_no_memory(err);
        ERR_clear_error();
        int rc = SSL_do_handshake(t->ssl);
        t->is_open = rc == 1;
        if (!t->is_open && SSL_get_error(t->ssl, rc) != SSL_ERROR_WANT_READ) return explain_handshake(t, err);
        if (!t->is_open && t->handshake_bytes == MAX_HANDSHAKE_BYTES)
            return error_set(err, HEAPWIRE_ELIMIT, "the TLS handshake is past the limit of %d bytes",
                             MAX_HANDSHAKE_BYTES);
        t->is_midway = done < size_bytes || BIO_pending(t->input);
    }
    if (done < size_bytes && BIO_write(t->input, (const char *)bytes + done, (int)(size_bytes - done)) < 0)
        return error_no_memory(err);
    return 0;
}

int tls_server_read(struct tls_server *t, void *bytes, size_t room_bytes, size_t *count, struct heapwire_error *err)
{
    *count = 0;
    if (!t->is_open) return 0;
    ERR_clear_error();
    int outcome = SSL_get_error(t->ssl, SSL_read_ex(t->ssl, bytes, room_bytes, count));
    if (outcome == SSL_ERROR_NONE || outcome == SSL_ERROR_ZERO_RETURN) t->is_midway = BIO_pending(t->input) > 0;
    if (outcome == SSL_ERROR_ZERO_RETURN) return TLS_SERVER_CLOSED;
    /* TLS itself has something to say only to a peer that asks for another handshake, which could do so without end. */
    if (outcome == SSL_ERROR_NONE || outcome == SSL_ERROR_WANT_READ)
        return tls_server_has_output(t) ? error_set(err, HEAPWIRE_EPROTO, "it asked for a second TLS handshake") : 0;
    t->has_failed = true;
    return error_set(err, HEAPWIRE_EPROTO, "what came cannot be decrypted: %s", library_reason());
}

int tls_server_write(struct tls_server *t, const void *bytes, size_t size_bytes, uint8_t **out, size_t *out_bytes,
                     struct heapwire_error *err)
{
    if (!t->is_open || t->has_failed) size_bytes = 0;
    /* The library's buffer never shrinks, so it gets a record at a time. */
    size_t capacity = (size_t)BIO_pending(t->output) + size_bytes + size_bytes / OVERHEAD_DIVISOR + OVERHEAD_BYTES;
    *out_bytes = 0;
    *out = malloc(capacity);
    for (size_t done = 0, count; *out; done += count) {
        if (BIO_read_ex(t->output, *out + *out_bytes, capacity - *out_bytes, &count)) *out_bytes += count;
        if (done == size_bytes) return 0;
        size_t part_bytes = size_bytes - done < RECORD_BYTES ? size_bytes - done : RECORD_BYTES;
        if (!SSL_write_ex(t->ssl, (const char *)bytes + done, part_bytes, &count)) break;
    }
    t->has_failed = true; /* The peer would take later bytes for the missing ones. */
    free(*out);
    *out = NULL;
    return error_no_memory(err);
}

bool tls_server_has_output(const struct tls_server *t)
{
    return BIO_pending(t->output) > 0;
}

void tls_server_say_goodbye(struct tls_server *t)
{
    if (t->is_open && !t->has_failed) SSL_shutdown(t->ssl);
}

bool tls_server_is_midway(const struct tls_server *t)
{
    return t->is_midway;
}

bool tls_server_is_forwarding(const struct tls_server *t)
{
    return t->is_forwarding;
}
