/* token.h: what every peer must agree on about a token's text, and about the TLS that it keys. docs/encryption.md is
 * the specification. It uses no allocator, so the agent may include it. */
#ifndef HEAPWIRE_PROTO_WIRE_TOKEN_H
#define HEAPWIRE_PROTO_WIRE_TOKEN_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* The PSK identities. Each tells the collector which of its tokens the key is made of. */
#define TOKEN_IDENTITY "heapwire"
#define TOKEN_FORWARDING_IDENTITY "heapwire-forwarding"

/* Goes before a token that heapwire made up for its own use on this machine. Such a *private* token keys nothing. It is
 * sent in a plain Hello, which a collector takes only on loopback. */
#define TOKEN_PRIVATE_PREFIX "heapwire-private:"

/* A false collector can test guesses at its leisure, so beyond loopback a token must be at least this long. */
#define TOKEN_MIN_BYTES 16
#define TOKEN_TOO_SHORT "the token is too short to be a key beyond loopback, where it needs at least 16 bytes"

enum { TOKEN_KEY_BYTES = 32 }; /* The SHA-256 of its text. */

/* Points into the text that it was read from, and is not terminated. With a length of 0 there is none. */
struct token {
    const char *text;
    size_t length;
    bool is_private;
};

static inline bool token_is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

/* Editors and shells add a byte order mark and a line end, which nobody means as part of a token. Accepts NULL. */
static inline struct token token_parse(const char *text)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (!text) text = "";
    if (strncmp(text, byte_order_mark, sizeof byte_order_mark - 1) == 0) text += sizeof byte_order_mark - 1;
    while (token_is_space(*text)) text++;
    bool is_private = strncmp(text, TOKEN_PRIVATE_PREFIX, sizeof TOKEN_PRIVATE_PREFIX - 1) == 0;
    if (is_private) text += sizeof TOKEN_PRIVATE_PREFIX - 1;
    size_t length = strlen(text);
    while (length && token_is_space(text[length - 1])) length--;
    return (struct token){text, length, is_private};
}

static inline bool token_is_key(struct token token)
{
    return token.length && !token.is_private;
}

/* Whether a stream's first four bytes begin a TLS handshake or alert. As a length, they would be past a Hello's limit.
 */
static inline bool token_starts_tls(const unsigned char *bytes)
{
    enum { ALERT = 21, HANDSHAKE = 22, MAJOR_VERSION = 3 };
    return (bytes[0] == ALERT || bytes[0] == HANDSHAKE) && bytes[1] == MAJOR_VERSION && bytes[2] >= 1 && bytes[2] <= 3;
}

/* What a peer puts into Hello.token. */
static inline const char *token_for_hello(struct token token)
{
    return token.is_private ? token.text : "";
}

#endif
